"""A throw-away server, and a client of it."""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).resolve().parent.parent / "build" / "bin"
SETTINGS = """
listen = "127.0.0.1:0"
vmm = "qemu"
[lifecycle]
disk_snapshot_every = "never"
checkpoint_every = "never"
"""


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 900
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.02)


class Client:
    """Keeps one connection open, as the SDKs do."""

    def __init__(self, data: Path) -> None:
        access = json.loads((data / "state" / "access.json").read_text())
        self.connection = http.client.HTTPConnection(access["url"].removeprefix("http://"))
        self.headers = {"X-API-KEY": access["apiKey"], "Content-Type": "application/json"}

    def send(self, method: str, path: str, body: object = None) -> http.client.HTTPResponse:
        text = None if body is None else json.dumps(body).encode()
        self.connection.request(method, path, text, self.headers)
        return self.connection.getresponse()

    def call(self, method: str, path: str, body: object = None) -> Any:
        response = self.send(method, path, body)
        text = response.read()
        if response.status >= 300:
            sys.exit(f"{method} {path} gave {response.status}: {text.decode()}")
        return json.loads(text) if text else None

    def is_ready(self) -> bool:
        response = self.send("GET", "/readyz")
        response.read()
        return response.status == 200

    def status(self) -> Any:
        return self.call("GET", "/airlock/v1/status")


@contextmanager
def server(folder: Path, warm_vms: int) -> Iterator[Client]:
    data, settings, log = folder / "data", folder / "airlock.toml", folder / "server.log"
    settings.write_text(f"{SETTINGS}\n[pool]\nbase = {warm_vms}\n")
    access = data / "state" / "access.json"
    access.unlink(missing_ok=True)
    airlock = [str(PROGRAMS / "airlock"), "--data-dir", str(data)]
    with log.open("w") as output:
        process = subprocess.Popen([*airlock, "serve", "--config", str(settings)], stderr=output)
    try:
        wait_until(lambda: access.exists() or process.poll() is not None, "the server")
        if process.poll() is not None:
            sys.exit(log.read_text())
        client = Client(data)
        wait_until(client.is_ready, "the template")
        yield client
    finally:
        subprocess.run([*airlock, "stop"], check=False)
        process.wait(60)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="airlock-bench-", dir="/var/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)
