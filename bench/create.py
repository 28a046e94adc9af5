"""Measures creates over HTTP, beside the bare VMM. docs/performance.md has the method."""

import argparse
import http.client
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).resolve().parent.parent / "build" / "bin"

# The most that a create's p50 may be, as a share of the floor's.
TARGETS = {"hit": 0.15, "miss": 1.3}


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 900
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.02)


def ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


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

    def first_output(self, sandbox: str, start: float) -> float:
        """Runs `echo` in a login shell, as an SDK would."""
        path = f"/airlock/v1/sandboxes/{sandbox}/exec"
        with self.send("POST", path, {"command": "echo hello", "stream": True}) as events:
            times = [ms_since(start) for line in events if "stdout" in json.loads(line)]
        if not times:
            sys.exit("the command printed nothing")
        return times[0]


@contextmanager
def server(folder: Path, warm_vms: int) -> Iterator[Client]:
    data, settings, log = folder / "data", folder / "airlock.toml", folder / "server.log"
    settings.write_text(f'listen = "127.0.0.1:0"\nvmm = "qemu"\n[pool]\nbase = {warm_vms}\n')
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


@dataclass
class Samples:
    floor: list[float] = field(default_factory=list)
    create: list[float] = field(default_factory=list)
    first_output: list[float] = field(default_factory=list)


def measure(client: Client, data: Path, kind: str, rounds: int) -> Samples:
    """The floor and a create take turns, so that a change in the host's load falls on both."""
    samples = Samples()
    counter, warm_vms = ("poolHits", 1) if kind == "hit" else ("poolMisses", 0)
    command = [str(PROGRAMS / "bare_restore"), str(data)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as bare:
        assert bare.stdin and bare.stdout
        for _ in range(rounds):
            wait_until(lambda: client.status()["warmVms"] == warm_vms, "the warm pool")
            bare.stdin.write(b"\n")
            samples.floor.append(float(bare.stdout.readline() or sys.exit(1)))

            start = time.perf_counter()
            sandbox = client.call("POST", "/v2/sandboxes", {"templateID": "base"})["sandboxID"]
            samples.create.append(ms_since(start))
            samples.first_output.append(client.first_output(sandbox, start))
            client.call("DELETE", f"/sandboxes/{sandbox}")
    if client.status()[counter] != rounds:
        sys.exit(f"not every create was a pool {kind}")
    return samples


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]


def report(kind: str, samples: Samples) -> bool:
    floor = percentile(samples.floor, 0.5)
    met = percentile(samples.create, 0.5) / floor <= TARGETS[kind]
    for name, values, note in [
        ("floor: bare restore", samples.floor, ""),
        ("create", samples.create, f"at most {TARGETS[kind]}: {'met' if met else 'MISSED'}"),
        ("create to first output", samples.first_output, ""),
    ]:
        figures = "".join(f"{percentile(values, share):9.1f}" for share in (0.5, 0.9, 0.99))
        ratio = percentile(values, 0.5) / floor
        print(
            f"{kind:6}{name:24}{len(values):5}{figures}{ratio:11.3f}  {note}".rstrip(), flush=True
        )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--rounds", type=int, default=100, help="samples for each row")
    rounds = max(1, parser.parse_args().rounds)

    met = True
    with tempfile.TemporaryDirectory(prefix="airlock-bench-", dir="/var/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        for kind in TARGETS:
            with server(folder, warm_vms=1 if kind == "hit" else 0) as client:
                if kind == "hit":
                    print(f"{client.status()['vmm']} on {os.cpu_count()} cores; times in ms\n")
                    print(f"{'pool':30}{'n':>5}{'p50':>9}{'p90':>9}{'p99':>9}{'p50/floor':>11}")
                met &= report(kind, measure(client, folder / "data", kind, rounds))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
