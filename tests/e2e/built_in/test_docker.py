"""The `docker` template."""

import pytest

from support import sdk
from support.waiting import patience

pytestmark = pytest.mark.heavy

DOCKERFILE = """
FROM scratch
COPY busybox /bin/
RUN ["/bin/busybox", "sh", "-c", "echo made by a step >/index.html"]
CMD ["/bin/busybox", "httpd", "-f", "-h", "/"]
"""


def test_user_builds_an_image_and_reaches_its_published_port(server, create):
    server.prepare("docker")
    sandbox = create(template="docker", request_timeout=patience(600))
    sandbox.files.write("site/Dockerfile", DOCKERFILE)
    sdk.run(sandbox, "cp /bin/busybox site && docker build -t site site", timeout=patience(300))
    sdk.run(sandbox, "docker run --detach --publish 8080:80 site", timeout=patience(120))
    fetch = "curl -fsS --retry 30 --retry-delay 1 --retry-all-errors 127.0.0.1:8080"
    assert sdk.run(sandbox, fetch).stdout == "made by a step\n"
