"""Measures what checkpoints and forks cost. docs/performance.md has the method."""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from rig import PROGRAMS, Client, scratch_folder, server, wait_until

MIB = 1 << 20
WRITTEN_MIB = 16
ROUNDS = 10
MAX_STOP_SHARE = 0.2
MAX_UPLOAD_RATIO = 3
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


def full_snapshot_ms(data: Path, checkpoint: str) -> float:
    command = [str(PROGRAMS / "bare_restore"), str(data), checkpoint]
    times = subprocess.check_output(command, input=b"\n" * 3)
    return statistics.median(map(float, times.split()))


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def measure_checkpoints(client: Client, data: Path) -> bool:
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

    met = True
    print(f"A checkpoint after {WRITTEN_MIB} MiB were written, on a template with 1 GiB in use")
    for name, each in (("first", taken[0]), ("tenth", taken[-1])):
        floor = full_snapshot_ms(data, each["checkpointID"])
        share, uploaded = each["stoppedMs"] / floor, each["uploadedBytes"] / MIB
        ratio = uploaded / WRITTEN_MIB
        print(
            f"{name}: stopped {each['stoppedMs']:.0f} ms / full snapshot {floor:.0f} ms"
            f" = {share:.3f}, at most {MAX_STOP_SHARE}: {verdict(share <= MAX_STOP_SHARE)}\n"
            f"{name}: uploaded {uploaded:.1f} MiB = {ratio:.2f} times what was written,"
            f" at most {MAX_UPLOAD_RATIO}: {verdict(ratio <= MAX_UPLOAD_RATIO)}"
        )
        met &= share <= MAX_STOP_SHARE and ratio <= MAX_UPLOAD_RATIO
    print("All ten, stopped ms:", *(f"{each['stoppedMs']:.0f}" for each in taken))
    print("All ten, uploaded MiB:", *(f"{each['uploadedBytes'] / MIB:.1f}" for each in taken))
    client.call("DELETE", sandbox.e2b)
    return met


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


def measure_forks(client: Client, data: Path) -> bool:
    source = Sandbox(client)
    children = client.call("POST", f"{source.own}/fork", {"count": FORKS})
    client.call("DELETE", source.e2b)
    forked = memory_mib(client, data, [each["sandbox"]["sandboxID"] for each in children])

    sandboxes = [Sandbox(client) for _ in range(BOOTED)]
    for each in sandboxes:
        client.call("POST", f"{each.e2b}/pause", {"memory": False})
        client.call("POST", f"{each.own}/resume")
    booted = memory_mib(client, data, [each.id for each in sandboxes])
    print(
        f"{FORKS} idle forks {forked:.0f} MiB / {BOOTED} booted apart {booted:.0f} MiB"
        f" = {forked / booted:.2f}, below 1: {verdict(forked < booted)}"
    )
    return forked < booted


def main() -> int:
    with scratch_folder() as folder, server(folder, warm_vms=0) as client:
        met = [each(client, folder / "data") for each in (measure_checkpoints, measure_forks)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
