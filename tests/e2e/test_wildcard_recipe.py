"""The recipe in docs/e2b.md, as it is written there."""

import os
import re
import signal
import subprocess
import sys

from support import CHECKOUT
from support.waiting import patience

CLIENT = """
import urllib.request
from e2b import Sandbox

sandbox = Sandbox.create(timeout=3600)
sandbox.files.write("index.html", "over TLS")
sandbox.commands.run("python3 -m http.server 8000", background=True)
sandbox.commands.run("until curl -s localhost:8000; do sleep 0.2; done", timeout=0)
print(urllib.request.urlopen(f"https://{sandbox.get_host(8000)}").read().decode())
"""


def test_a_client_needs_only_the_domain_the_root_and_its_key(spare_server, start_server, tmp_path):
    manual = (CHECKOUT / "docs/e2b.md").read_text()
    recipe = re.search(r"## Wildcard DNS and TLS.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
    subprocess.run(
        ["sh", "-ec", recipe.replace("192.168.1.10", "127.0.0.1")], cwd=tmp_path, check=True
    )
    try:
        # The test's server has a port of its own, in place of 443.
        port = spare_server.port
        settings = (tmp_path / "tls.toml").read_text().replace('.internal"', f'.internal:{port}"')
        server = start_server(settings, warm=0)
        (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        variables = {
            "PATH": os.environ["PATH"],
            "E2B_DOMAIN": f"sandboxes.internal:{port}",
            "E2B_API_KEY": server.access["apiKey"],
            "SSL_CERT_FILE": str(tmp_path / "root.crt"),
        }
        script = 'mount --bind resolv.conf /etc/resolv.conf && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", script, "sh", sys.executable, "-c", CLIENT]
        page = subprocess.check_output(command, cwd=tmp_path, env=variables, timeout=patience(180))
        assert page == b"over TLS\n"
    finally:
        os.kill(int((tmp_path / "dnsmasq.pid").read_text()), signal.SIGTERM)
