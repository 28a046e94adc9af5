"""flood.py AIRLOCK: what an idle gateway costs, and what a guest's flood costs its neighbour."""

import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from verify.server import Guest, Server
from verify.trial import request
from verify.world import World

ROUNDS = 5
REQUESTS = 200
MOST_IDLE_MIB = 3
MOST_SLOWDOWN = 1.25


def private_mib(pid: int) -> float:
    sizes = re.findall(r"Private_\w+: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
    return sum(map(int, sizes)) / 1024


def time_requests(guest: Guest) -> float:
    began = time.monotonic()
    replies = guest(
        "talk", host="c.test", port=443, sni="c.test", messages=[request("c.test")] * REQUESTS
    )
    if replies.count("END") != REQUESTS:
        raise SystemExit(f"the neighbour was not served: {replies[-200:]!r}")
    return time.monotonic() - began


def measure(world: World, server: Server) -> bool:
    noisy, neighbour = (Guest(server, world.policies()["allowlist"]) for _ in range(2))
    idle = private_mib(neighbour.pid_of(".gateway"))
    time_requests(neighbour)

    # A flood also takes its guest's processor, so the floor is a guest that only computes.
    computing, flooding = [], []
    for _ in range(ROUNDS):
        noisy.run("while :; do :; done >/dev/null 2>&1 & echo $! >/run/spinner", "")
        computing.append(time_requests(neighbour))
        noisy.run("kill $(cat /run/spinner)", "")
        noisy("flood", host="a.test", connections=1200)
        flooding.append(time_requests(neighbour))
        noisy("rest")

    floor, flooded = statistics.median(computing), statistics.median(flooding)
    print(f"an idle gateway's own memory: {idle:.2f} MiB; at most {MOST_IDLE_MIB}")
    print(
        f"{REQUESTS} requests beside a flood: {flooded * 1000:.0f} ms, and beside a busy guest "
        f"{floor * 1000:.0f} ms: {flooded / floor:.2f}; at most {MOST_SLOWDOWN}"
    )
    return idle <= MOST_IDLE_MIB and flooded / floor <= MOST_SLOWDOWN


def main() -> int:
    folder = Path(tempfile.mkdtemp(prefix="airlock-bench-", dir="/var/tmp"))
    folder.chmod(0o755)
    world = World(folder)
    (folder / "airlock.toml").write_text(world.settings())
    server = Server(sys.argv[1], [f"--config={folder}/airlock.toml"], folder)
    try:
        server.wait_until_ready()
        return 0 if measure(world, server) else 1
    finally:
        server.stop()
        shutil.rmtree(folder)


if __name__ == "__main__":
    sys.exit(main())
