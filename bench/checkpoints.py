"""Measures what checkpoints and forks cost. docs/performance.md has the method."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rig import PROGRAMS, Client, Options, server, wait_until
from rows import Row, Samples, at_most

MIB = 1 << 20
WRITTEN_MIB = 16
ROUNDS = 10
FORKS, BOOTED = 10, 3


class Sandbox:
    def __init__(self, client: Client, template: str = "base") -> None:
        self.client = client
        self.id = client.call("POST", "/airlock/v1/sandboxes", {"templateID": template})[
            "sandboxID"
        ]
        self.e2b = f"/sandboxes/{self.id}"
        self.own = f"/airlock/v1{self.e2b}"

    def write(self, name: str, mebibytes: int) -> None:
        command = f"head -c {mebibytes}M /dev/urandom >{name}"
        result = self.client.call("POST", f"{self.own}/exec", {"command": command, "timeout": 0})
        if result["exitCode"] != 0:
            sys.exit(result["stderr"])

    def newest_once_uploaded(self) -> Any:
        def newest() -> Any:
            return self.client.call("GET", f"{self.own}/checkpoints")[0]

        wait_until(lambda: newest()["uploadedAt"], "an upload")
        return newest()


def full_snapshot_ms(data: Path, checkpoint: str) -> Samples:
    command = [str(PROGRAMS / "bare_restore"), str(data), checkpoint]
    times = subprocess.check_output(command, input=b"\n" * 3)
    return Samples([float(each) for each in times.split()])


def measure_checkpoints(client: Client, data: Path) -> Iterator[Row]:
    source = Sandbox(client)
    source.write("in-use", 1024)
    template = client.call("POST", f"{source.e2b}/snapshots", {})["snapshotID"]
    source.newest_once_uploaded()
    client.call("DELETE", source.e2b)

    sandbox, taken = Sandbox(client, template), []
    for number in range(ROUNDS):
        sandbox.write(f"written-{number}", WRITTEN_MIB)
        client.call("POST", f"{sandbox.own}/checkpoints")
        taken.append(sandbox.newest_once_uploaded())

    for name, each in (("first", taken[0]), ("tenth", taken[-1])):
        stopped, floor = Samples([each["stoppedMs"]]), full_snapshot_ms(data, each["checkpointID"])
        yield Row(
            f"The {name} checkpoint's stop", "ms", stopped, "a full snapshot", floor, at_most(0.2)
        )
    uploaded = Samples([each["uploadedBytes"] / MIB for each in taken])
    written = Samples([WRITTEN_MIB])
    yield Row("A checkpoint's upload", "MiB", uploaded, "what was written", written, at_most(3))
    client.call("DELETE", sandbox.e2b)


def memory_mib(client: Client, data: Path, sandboxes: list[str]) -> float:
    """Of their VMMs and gateways, once each has run a command. Then they are killed."""
    for each in sandboxes:
        client.call("POST", f"/airlock/v1/sandboxes/{each}/exec", {"argv": ["true"]})
    records = data.glob("pool/vms/*/record.json")
    by_sandbox = {json.loads(each.read_text()).get("sandbox"): each for each in records}
    kibibytes = 0
    for record in (by_sandbox[each] for each in sandboxes):
        for jail in (record.parent.name, f"{record.parent.name}.gateway"):
            pid = (data / "jails" / jail).read_text().split()[0]
            words = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
            kibibytes += int(words[words.index("Pss:") + 1])
    for each in sandboxes:
        client.call("DELETE", f"/sandboxes/{each}")
    return kibibytes / 1024


def measure_forks(client: Client, data: Path) -> Iterator[Row]:
    source = Sandbox(client)
    children = client.call("POST", f"{source.own}/fork", {"count": FORKS})
    client.call("DELETE", source.e2b)
    forked = memory_mib(client, data, [each["sandbox"]["sandboxID"] for each in children])

    sandboxes = [Sandbox(client) for _ in range(BOOTED)]
    for each in sandboxes:
        client.call("POST", f"{each.e2b}/pause", {"memory": False})
        client.call("POST", f"{each.own}/resume")
    booted = memory_mib(client, data, [each.id for each in sandboxes])
    name, beside = f"Memory of {FORKS} idle forks", f"{BOOTED} booted apart"
    yield Row(name, "MiB", Samples([forked]), beside, Samples([booted]), at_most(1))


def measure(options: Options) -> Iterator[Row]:
    with server(options.folder, warm_vms=0) as client:
        yield from measure_checkpoints(client, client.data)
        yield from measure_forks(client, client.data)
