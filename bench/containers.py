"""For scale: container runtimes that start the same command in the same image, with no network."""

import json
import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig import Client, Options, ms_since, server
from rows import Row, Samples
from sandboxes import Sandbox, wait_for_warm_vms

RUNTIMES = {"crun": [], "runsc": ["--network=none"]}
SPECIFICATION = {
    "ociVersion": "1.0.0",
    "root": {"path": "root", "readonly": True},
    "process": {
        "args": ["/bin/bash", "-l", "-c", "echo hello"],
        "cwd": "/",
        "env": ["PATH=/usr/bin", "HOME=/home/user"],
        "user": {"uid": 1000, "gid": 1000},
        "noNewPrivileges": True,
    },
    "mounts": [
        {"destination": "/proc", "type": "proc", "source": "proc"},
        {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
    ],
    "linux": {"namespaces": [{"type": each} for each in ("pid", "network", "ipc", "uts", "mount")]},
}


class Refusal(Exception):
    """The runtime does not run on this host."""


@contextmanager
def bundle_of_base(client: Client, bundle: Path) -> Iterator[Path]:
    """No guest has written this disk, so it is safe to mount."""
    disk, root = client.data / "pool/images/base/disk", bundle / "root"
    root.mkdir(parents=True, exist_ok=True)
    (bundle / "config.json").write_text(json.dumps(SPECIFICATION))
    subprocess.run(["mount", "-o", "loop,ro,nosuid,nodev", disk, root], check=True)
    try:
        yield bundle
    finally:
        subprocess.run(["umount", "--lazy", root], check=True)


def first_output_ms(runtime: str, bundle: Path) -> float:
    if not shutil.which(runtime):
        raise Refusal("it is not installed")
    name, pipe = f"airlock-bench-{secrets.token_hex(4)}", subprocess.PIPE
    command = [runtime, f"--root={bundle}/{runtime}", *RUNTIMES[runtime], "run", name]
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=bundle, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True
    ) as process:
        assert process.stdout
        printed, taken = process.stdout.readline(), ms_since(start)
        complaint = process.communicate()[1]
    if printed != "hello\n":
        raise Refusal(f"it refuses: {complaint.strip()[-200:]}")
    return taken


def measure(options: Options) -> Iterator[Row]:
    ours, peers = Samples(), {runtime: Samples() for runtime in RUNTIMES}
    refusals: dict[str, str] = {}
    with (
        server(options.folder, warm_vms=1) as client,
        bundle_of_base(client, options.folder / "bundle") as bundle,
    ):
        for _ in range(max(options.rounds // 4, 1)):
            wait_for_warm_vms(client, 1)
            for runtime in RUNTIMES.keys() - refusals.keys():
                try:
                    peers[runtime].values.append(first_output_ms(runtime, bundle))
                except Refusal as refusal:
                    peers[runtime].failures += 1
                    refusals[runtime] = str(refusal)
            start = time.perf_counter()
            sandbox = Sandbox.create(client)
            ours.values.append(sandbox.first_output_ms(start))
            sandbox.kill()
    for runtime, peer in peers.items():
        name, note = "Create to first output, pool hit", refusals.get(runtime, "")
        yield Row(name, "ms", ours, f"`{runtime} run`", peer, note=note)
