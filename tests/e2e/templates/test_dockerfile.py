"""From a Dockerfile to a page in a browser."""

import re
import shutil
import subprocess

import pytest

from support.waiting import patience

DOCKERFILE = """\
from busybox
ARG WHO=nobody
workdir /srv
COPY . .
COPY data /opt/.
run echo ran-$((40 + 1)) && ! grep :1000: /etc/passwd && mkdir /run/app && \\
    # A comment in the middle.
    sed -i "s/WHO/$WHO/" index.html
RUN echo ran-$((40 + {last})) && cp /opt/data /run/app/
HEALTHCHECK CMD wget -q -O /dev/null http://localhost:8000
CMD ["httpd", "-f", "-p", "8000"]
"""
PAGE = """<p id=a></p>
<script>fetch('data').then(r => r.text()).then(text => a.innerText = 'WHO ' + text)</script>"""


def build(server, folder, last):
    """Returns what the steps that were run printed."""
    text = "\ufeff" + DOCKERFILE.format(last=last).replace("\n", "\r\n")
    (folder / "Dockerfile").write_bytes(text.encode())
    options = ["--memory", "256MiB", "--build-arg", "WHO=hello"]
    log = server.cli("template", "build", "site", folder, *options, seconds=600).stderr.decode()
    return re.findall(r"ran-\d+", log)


@pytest.fixture(scope="module")
def site(works, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text(PAGE)
    (folder / "data").write_text("from the guest")
    (folder / "secret.env").write_text("")
    (folder / ".dockerignore").write_bytes(b"*.env\r\nDockerfile\r\n")
    assert build(works, folder, last=2) == ["ran-41", "ran-42"]
    return folder


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
@pytest.mark.usefixtures("site")
def test_a_browser_wakes_a_paused_sandbox_and_gets_its_page(works, tmp_path):
    options = {"autoPause": True, "autoResume": {"enabled": True}, "timeout": patience(600)}
    sandbox = (
        works.api("POST", "/v2/sandboxes", {"templateID": "site"} | options)
        .expect(201)
        .json["sandboxID"]
    )
    show = "id -un; ls; ls /run/app; grep -c BEGIN $SSL_CERT_FILE"
    *shown, roots = works.output(sandbox, show).split()
    assert shown == ["user", "data", "index.html", "data"]
    assert int(roots) > 1
    works.pause(sandbox).expect(204)

    flags = ["--headless", "--no-sandbox", "--no-proxy-server", "--disable-background-networking"]
    only_ours = "--host-resolver-rules=MAP *.airlock.localhost 127.0.0.1, MAP * ~NOTFOUND"
    load = [f"--user-data-dir={tmp_path}", "--virtual-time-budget=60000", "--dump-dom"]
    url = f"http://8000-{sandbox}.airlock.localhost:{works.port}/"
    browser = subprocess.run(
        ["chromium", *flags, only_ours, *load, url],
        capture_output=True,
        text=True,
        timeout=patience(300),
        check=True,
    )
    assert '<p id="a">hello from the guest</p>' in browser.stdout
    assert works.state(sandbox)["state"] == "running"


def test_a_rebuild_runs_only_the_step_that_changed(works, site):
    assert build(works, site, last=3) == ["ran-43"]
