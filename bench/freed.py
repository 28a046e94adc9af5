"""How much of the memory that a guest frees goes back to the host, on Firecracker."""

import json
import subprocess
import sys
from collections.abc import Iterator

from rig import CHECKOUT, VMM, Options, server
from rows import Row, Samples, at_least, not_run
from sandboxes import Sandbox, memory_mib

NAME, TARGET = "Freed memory that goes back to the host", at_least(0.8)
FREED_MIB, TURNS = 128, 3
# The guest reports free pages a few at a time, every two seconds.
REPORT_SECONDS, QUIET_REPORTS = 2, 5


def given_back_mib(sandbox: Sandbox) -> float:
    def run(*words: str) -> None:
        sandbox.client.call("POST", f"{sandbox.own}/exec", {"argv": words, "timeout": 0})

    vmm = sandbox.pids()[0]
    sandbox.run(f"head -c {FREED_MIB}M /dev/zero >/dev/shm/ballast")
    held = [memory_mib(vmm, "Anonymous")]
    run("rm", "/dev/shm/ballast")
    while len(held) <= QUIET_REPORTS or held[-1] < held[-1 - QUIET_REPORTS] - 1:
        run("sleep", str(REPORT_SECONDS))
        held.append(memory_mib(vmm, "Anonymous"))
    return held[0] - held[-1]


def row_of(values: list[float]) -> Row:
    return Row(NAME, "MiB", Samples(values), "what the guest freed", Samples([FREED_MIB]), TARGET)


def measure(options: Options) -> Iterator[Row]:
    if VMM == "firecracker":
        with server(options.folder, warm_vms=0) as client:
            sandbox = Sandbox.create(client)
            yield row_of([given_back_mib(sandbox) for _ in range(TURNS)])
    elif options.firecracker:
        lab = [f"{CHECKOUT}/scripts/kvm-lab", "--firecracker", str(options.firecracker)]
        again = "python3 -B bench/harness.py --only=freed --json=/tmp/rows; cat /tmp/rows"
        command = [*lab, "sh", "-c", again]
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
        reports = [json.loads(line) for line in printed.splitlines() if line.startswith(b"{")]
        if not reports or reports[0]["rows"][0]["verdict"] == "FAILED":
            sys.exit("it failed in the lab")
        yield row_of(reports[0]["rows"][0]["ours"]["values"])
    else:
        yield not_run(NAME, "it takes --firecracker", TARGET)
