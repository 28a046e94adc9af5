"""A sandbox of the throw-away server: by HTTP, and as the host sees it."""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rig import Client, ms_since, wait_until

# Each MiB is the last one shifted by a byte, so no page repeats and no chunk can be compressed.
# An emulated guest takes several times as long to draw as much from /dev/urandom.
WRITE_A_GIBIBYTE = """
import os, sys
noise = memoryview(os.urandom(2**20 + 1024))
for shift in range(1024):
    sys.stdout.buffer.write(noise[shift : shift + 2**20])
"""


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return ms_since(start)


def memory_mib(pid: int, kind: str = "Pss") -> float:
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.findall(rf"^{kind}: +(\d+)", rollup, re.MULTILINE)[0]) / 1024


class Sandbox:
    def __init__(self, client: Client, sandbox_id: str) -> None:
        self.client, self.id = client, sandbox_id
        self.e2b = f"/sandboxes/{self.id}"
        self.own = f"/airlock/v1{self.e2b}"

    @classmethod
    def create(cls, client: Client, template: str = "base", **options: object) -> "Sandbox":
        """By the route that E2B's SDKs take."""
        body = {"templateID": template, "timeout": 3600, **options}
        return cls(client, client.call("POST", "/v2/sandboxes", body)["sandboxID"])

    def kill(self) -> None:
        self.client.call("DELETE", self.e2b)

    def run(self, command: str) -> str:
        result = self.client.call("POST", f"{self.own}/exec", {"command": command, "timeout": 0})
        if result["exitCode"] != 0:
            sys.exit(result["stderr"])
        return str(result["stdout"])

    def write(self, name: str, mebibytes: int) -> None:
        self.run(f"head -c {mebibytes}M /dev/urandom >{name}")

    def use_a_gibibyte(self) -> None:
        self.run(f"python3 -IS -c '{WRITE_A_GIBIBYTE}' >in-use")

    def first_output_ms(self, start: float) -> float:
        """Runs `echo` in a login shell, as an SDK would."""
        body = {"command": "echo hello", "stream": True}
        with self.client.send("POST", f"{self.own}/exec", body) as events:
            times = [ms_since(start) for line in events if "stdout" in json.loads(line)]
        if not times:
            sys.exit("the command printed nothing")
        return times[0]

    def checkpoint(self) -> str:
        return str(self.client.call("POST", f"{self.own}/checkpoints")["checkpointID"])

    def newest_once_uploaded(self) -> Any:
        def newest() -> Any:
            return self.client.call("GET", f"{self.own}/checkpoints")[0]

        wait_until(lambda: newest()["uploadedAt"], "an upload")
        return newest()

    def record(self) -> Path:
        for path in self.client.data.glob("pool/vms/*/record.json"):
            if json.loads(path.read_text()).get("sandbox") == self.id:
                return path
        sys.exit(f"sandbox {self.id} has no VM")

    def origin(self) -> str:
        """The checkpoint that its VM was restored from."""
        return str(json.loads(self.record().read_text())["origin"])

    def pids(self) -> list[int]:
        """Of its VMM and its gateway."""
        jail = self.client.data / "jails" / self.record().parent.name
        return [int(each.read_text().split()[0]) for each in (jail, jail.with_suffix(".gateway"))]


def template_checkpoint(client: Client, template: str = "base") -> str:
    sandbox = Sandbox.create(client, template)
    checkpoint = sandbox.origin()
    sandbox.kill()
    return checkpoint


def wait_for_warm_vms(client: Client, count: int) -> None:
    wait_until(lambda: client.status()["warmVms"] == count, "the warm pool")
