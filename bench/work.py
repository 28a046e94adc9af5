"""What a VM costs on real work: the same programs in a sandbox, and on the host itself."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from containers import bundle_of_base
from rig import Options, ms_since, server
from rows import Row, Samples
from sandboxes import Sandbox

TURNS = 3
SOURCE = r"#include <regex>\nbool has(char* a, char* b) { return regex_search(a, std::regex(b)); }"
ROUND_TRIPS = "sum(len(json.loads(json.dumps(dict(enumerate(range(n)))))) for n in range(1500))"
SORTING = "Array.from({length: 500000}, (_, n) => n * 7919 % 500009).sort((a, b) => a - b)[9]"
JOBS = {
    "Compiling C++": f"printf '{SOURCE}' | g++ -O1 -x c++ -S -o - - | wc -l",
    "JSON in Python": f"python3 -c 'import json; print({ROUND_TRIPS})'",
    "Sorting in Node": f"node -p '{SORTING}'",
    "gzip": "gzip </usr/bin/python3 | wc -c",
}


def run_on_host(root: Path, job: str) -> str:
    command = ["chroot", "--userspec=1000:1000", str(root), "/bin/bash", "-c", job]
    variables = {"PATH": "/usr/sbin:/usr/bin"}
    return subprocess.check_output(command, env=variables, stdin=subprocess.DEVNULL, text=True)


def take_turns(sandbox: Sandbox, root: Path, job: str) -> tuple[Samples, Samples]:
    ours, peer = Samples(), Samples()
    # These fill both page caches.
    if sandbox.run(job) != run_on_host(root, job):
        sys.exit(f"the sandbox and the host disagree on: {job}")
    for _ in range(TURNS):
        start = time.perf_counter()
        sandbox.run(job)
        ours.values.append(ms_since(start))
        start = time.perf_counter()
        run_on_host(root, job)
        peer.values.append(ms_since(start))
    return ours, peer


def measure(options: Options) -> Iterator[Row]:
    with (
        server(options.folder, warm_vms=0) as client,
        bundle_of_base(client, options.folder / "bundle") as bundle,
    ):
        sandbox = Sandbox.create(client)
        for name, job in JOBS.items():
            ours, peer = take_turns(sandbox, bundle / "root", job)
            yield Row(name, "ms", ours, "the same on the host", peer)
