"""A throw-away server, and a client of it."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parent.parent
PROGRAMS = CHECKOUT / "build" / "bin"
# scripts/kvm-lab sets both variables.
VMM = os.environ.get("AIRLOCK_TEST_VMM", "qemu")
SLOWDOWN = int(os.environ.get("AIRLOCK_TEST_SLOWDOWN", "1"))
PATIENCE_SECONDS = 900 * SLOWDOWN
SETTINGS = f"""
listen = "127.0.0.1:0"
vmm = "{VMM}"
timeout_scale = {SLOWDOWN}
[lifecycle]
disk_snapshot_every = "never"
checkpoint_every = "never"
"""


@dataclass(frozen=True)
class Options:
    """What each part is given."""

    # All parts share it, so that only the first server in it boots the template.
    folder: Path
    rounds: int
    envd: Path | None
    firecracker: Path | None


def ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.02 * SLOWDOWN**2)


class Client:
    """Keeps one connection open, as the SDKs do."""

    def __init__(self, data: Path) -> None:
        access = json.loads((data / "state" / "access.json").read_text())
        self.data, self.url, self.key = data, access["url"], access["apiKey"]
        address = self.url.removeprefix("http://")
        self.connection = http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)
        self.headers = {"X-API-KEY": self.key, "Content-Type": "application/json"}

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

    def kill_all(self) -> None:
        while page := self.call("GET", "/v2/sandboxes"):
            for each in page:
                self.call("DELETE", f"/sandboxes/{each['sandboxID']}")


@contextmanager
def server(folder: Path, warm_vms: int, more_settings: str = "") -> Iterator[Client]:
    """Its sandboxes are killed at the end."""
    data, log = folder / "data", folder / "server.log"
    settings = {
        folder / "airlock.toml": f"{SETTINGS}[pool]\nbase = {warm_vms}\n",
        folder / "more.toml": more_settings,
    }
    for path, text in settings.items():
        path.write_text(text)
    serve = ["serve", *(f"--config={path}" for path in settings)]
    access = data / "state" / "access.json"
    access.unlink(missing_ok=True)
    airlock = [str(PROGRAMS / "airlock"), "--data-dir", str(data)]
    with log.open("w") as output:
        process = subprocess.Popen([*airlock, *serve], stderr=output, start_new_session=True)
    try:
        wait_until(lambda: access.exists() or process.poll() is not None, "the server")
        if process.poll() is not None:
            sys.exit(log.read_text())
        client = Client(data)
        wait_until(client.is_ready, "the template")
        yield client
    finally:
        with suppress(OSError, SystemExit):
            Client(data).kill_all()
        subprocess.run([*airlock, "stop"], stdout=subprocess.DEVNULL, check=False)
        process.wait(60)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="airlock-bench-", dir="/var/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)
