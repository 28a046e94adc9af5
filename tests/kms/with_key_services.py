"""Usage: PYTHONPATH=tests/e2e with_key_services.py COMMAND...

Runs the command beside a throw-away Vault and moto, in a network namespace with no way out, and
returns its exit code. The command plays their administrator by the URL in AIRLOCK_TEST_KMS: a post
to /vault/METHOD or /aws/METHOD calls that method of the launcher, with a JSON list of arguments.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from support.key_services import Moto, Vault
from verify.network import isolate

services = {}
outages = contextlib.ExitStack()


def perform(service, method, arguments):
    if method == "begin_outage":
        return outages.enter_context(service.outage())
    if method == "end_outage":
        return outages.close()
    return getattr(service, method)(*arguments)


class Administrator(BaseHTTPRequestHandler):
    def do_POST(self):
        _, name, method = self.path.split("/")
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"result": perform(services[name], method, arguments)}).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    isolate()
    with (
        Vault(isolate=lambda: None) as services["vault"],
        Moto(isolate=lambda: None) as services["aws"],
        HTTPServer(("127.0.0.1", 0), Administrator) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = os.environ | {"AIRLOCK_TEST_KMS": f"http://127.0.0.1:{server.server_port}"}
        status = subprocess.run(sys.argv[1:], env=environment, check=False).returncode
        server.shutdown()
        if status != 0:
            for name, service in services.items():
                print(f"The log of {name} ends:\n{service.log_tail()}", file=sys.stderr)
    sys.exit(status)
