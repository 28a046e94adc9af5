"""Measures creates over HTTP, beside the bare VMM. docs/performance.md has the method."""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from rig import PROGRAMS, Client, scratch_folder, server, wait_until

# The most that a create's p50 may be, as a share of the floor's.
TARGETS = {"hit": 0.15, "miss": 1.3}


def ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


def first_output(client: Client, sandbox: str, start: float) -> float:
    """Runs `echo` in a login shell, as an SDK would."""
    path = f"/airlock/v1/sandboxes/{sandbox}/exec"
    with client.send("POST", path, {"command": "echo hello", "stream": True}) as events:
        times = [ms_since(start) for line in events if "stdout" in json.loads(line)]
    if not times:
        sys.exit("the command printed nothing")
    return times[0]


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
            samples.first_output.append(first_output(client, sandbox, start))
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
    with scratch_folder() as folder:
        for kind in TARGETS:
            with server(folder, warm_vms=1 if kind == "hit" else 0) as client:
                if kind == "hit":
                    print(f"{client.status()['vmm']} on {os.cpu_count()} cores; times in ms\n")
                    print(f"{'pool':30}{'n':>5}{'p50':>9}{'p90':>9}{'p99':>9}{'p50/floor':>11}")
                met &= report(kind, measure(client, folder / "data", kind, rounds))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
