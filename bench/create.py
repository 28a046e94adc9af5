"""Creates over HTTP, beside the bare VMM."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator

from rig import PROGRAMS, Client, Options, ms_since, server, wait_until
from rows import Row, Samples, at_most

TARGETS = {"hit": at_most(0.05), "miss": at_most(1.1)}


def first_output(client: Client, sandbox: str, start: float) -> float:
    """Runs `echo` in a login shell, as an SDK would."""
    path = f"/airlock/v1/sandboxes/{sandbox}/exec"
    with client.send("POST", path, {"command": "echo hello", "stream": True}) as events:
        times = [ms_since(start) for line in events if "stdout" in json.loads(line)]
    if not times:
        sys.exit("the command printed nothing")
    return times[0]


def measure_kind(client: Client, kind: str, rounds: int) -> Iterator[Row]:
    """The floor and a create take turns, so that a change in the host's load falls on both."""
    floor, create, output = Samples(), Samples(), Samples()
    counter, warm_vms = ("poolHits", 1) if kind == "hit" else ("poolMisses", 0)
    command = [str(PROGRAMS / "bare_restore"), str(client.data)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as bare:
        assert bare.stdin and bare.stdout
        for _ in range(rounds):
            wait_until(lambda: client.status()["warmVms"] == warm_vms, "the warm pool")
            bare.stdin.write(b"\n")
            floor.values.append(float(bare.stdout.readline() or sys.exit(1)))

            start = time.perf_counter()
            sandbox = client.call("POST", "/v2/sandboxes", {"templateID": "base"})["sandboxID"]
            create.values.append(ms_since(start))
            output.values.append(first_output(client, sandbox, start))
            client.call("DELETE", f"/sandboxes/{sandbox}")
    if client.status()[counter] != rounds:
        sys.exit(f"not every create was a pool {kind}")
    yield Row(f"Create, pool {kind}", "ms", create, "bare restore", floor, TARGETS[kind])
    yield Row(f"Create to first output, pool {kind}", "ms", output, "bare restore", floor)


def measure(options: Options) -> Iterator[Row]:
    for kind in TARGETS:
        with server(options.folder, warm_vms=1 if kind == "hit" else 0) as client:
            yield from measure_kind(client, kind, options.rounds)
