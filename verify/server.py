"""The throw-away server, and its sandboxes."""

import copy
import http.client
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

PORT = 7070
SLOWDOWN = float(os.environ.get("AIRLOCK_TEST_SLOWDOWN", "1"))
PATIENCE = 30 * SLOWDOWN

Network = dict[str, Any]


class Broken(Exception):
    """The suite cannot go on."""


def comes_true(condition: Callable[[], object], seconds: float = PATIENCE) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


class Server:
    def __init__(self, airlock: str, options: list[str], folder: Path) -> None:
        self.airlock = airlock
        self.data = folder / "data"
        self.log = folder / "server.log"
        self.key = ""
        with self.log.open("ab") as log:
            # On every address of its namespace, as a server that others use would be.
            self.process = subprocess.Popen(
                [
                    airlock,
                    "serve",
                    "--data-dir",
                    self.data,
                    "--listen",
                    f"0.0.0.0:{PORT}",
                    *options,
                ],
                # This one would override the settings, and lead to the installation's database.
                env={name: text for name, text in os.environ.items() if name != "AIRLOCK_DATABASE"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_until_ready(self) -> None:
        comes_true(lambda: self.process.poll() is not None or self.is_ready(), 20 * PATIENCE)
        if not self.is_ready():
            raise Broken(f"the server did not start:\n{self.log.read_text(errors='replace')}")
        self.key = json.loads((self.data / "state/access.json").read_text())["apiKey"]

    def is_ready(self) -> bool:
        try:
            return bool(self.call("GET", "/readyz"))
        except (OSError, Broken):
            return False

    def stop(self) -> None:
        if not self.key:
            self.process.terminate()
            self.process.wait()
        elif self.process.poll() is None:
            # Or they would be paused first.
            for each in self.call("GET", "/v2/sandboxes"):
                self.call("DELETE", f"/sandboxes/{each['sandboxID']}")
        if self.data.exists():
            subprocess.run(
                [self.airlock, "stop", "--data-dir", self.data], capture_output=True, check=True
            )
        self.process.wait(PATIENCE)

    def call(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.fetch(method, path, body) or "null")

    def fetch(self, method: str, path: str, body: object = None) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=20 * PATIENCE)
        try:
            text = None if body is None else json.dumps(body)
            connection.request(method, path, text, {"X-API-KEY": self.key})
            response = connection.getresponse()
            reply = response.read()
        finally:
            connection.close()
        if response.status >= 300:
            raise Broken(f"{method} {path}: {reply!r}")
        return reply

    def set_secret(self, name: str, value: str, terms: Mapping[str, object]) -> None:
        self.call("PUT", f"/airlock/v1/secrets/{name}", {"value": value, **terms})


class Guest:
    """A sandbox in which probe.py runs."""

    def __init__(self, server: Server, network: Network, secrets: Iterable[str] = ()) -> None:
        self.server = server
        body = {"templateID": "base", "timeout": 86400, "network": network, "secrets": [*secrets]}
        self.id: str = server.call("POST", "/v2/sandboxes", body)["sandboxID"]
        self.run(
            "cat >/run/probe.py; mkfifo /run/probe.in /run/probe.out; "
            f"python3 /run/probe.py {PATIENCE} >/run/probe.log 2>&1 &",
            Path(__file__).with_name("probe.py").read_text(),
        )

    def run(self, command: str, stdin: str) -> str:
        body = {
            "argv": ["sh", "-c", command],
            "stdin": stdin,
            "user": "root",
            "timeout": round(6 * PATIENCE),
        }
        result = self.server.call("POST", f"/airlock/v1/sandboxes/{self.id}/exec", body)
        if result["exitCode"] != 0:
            raise Broken(f"a guest failed to make an attempt: {result!r}")
        return str(result["stdout"])

    def __call__(self, probe: str, **arguments: object) -> Any:
        command = "cat >/run/probe.in; cat /run/probe.out"
        return json.loads(self.run(command, json.dumps([probe, arguments])))

    def set_network(self, network: Network) -> None:
        self.server.call("PUT", f"/sandboxes/{self.id}/network", network)

    def set_secrets(self, *names: str) -> None:
        self.server.call("PUT", f"/airlock/v1/sandboxes/{self.id}/secrets", {"secrets": names})

    def act(self, action: str, **body: object) -> Any:
        prefix = "" if action == "pause" else "/airlock/v1"
        return self.server.call("POST", f"{prefix}/sandboxes/{self.id}/{action}", body)

    def fork(self, **options: object) -> "Guest":
        child = copy.copy(self)
        child.id = self.act("fork", **options)[0]["sandbox"]["sandboxID"]
        return child

    def audit(self) -> str:
        return json.dumps(self.server.call("GET", f"/airlock/v1/audit?sandbox={self.id}"))

    def kill(self) -> None:
        self.server.call("DELETE", f"/sandboxes/{self.id}")

    def vm_folder(self) -> Path:
        for record in self.server.data.glob("pool/vms/*/record.json"):
            if self.id in record.read_text():
                return record.parent
        raise Broken(f"sandbox {self.id} has no VM")

    def pid_of(self, jail: str = "") -> int:
        """Of its VMM, or with ".gateway" of its gateway."""
        record = self.server.data / "jails" / (self.vm_folder().name + jail)
        return int(record.read_text().split()[0])
