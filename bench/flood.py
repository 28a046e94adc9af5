"""What an idle gateway costs, and what a guest's flood costs its neighbour."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from rig import PROGRAMS, Options
from rows import Row, Samples, at_most

from verify.server import Guest, Server
from verify.trial import request
from verify.world import World

ROUNDS = 5
REQUESTS = 200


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
    return (time.monotonic() - began) * 1000


def measure_on(world: World, server: Server) -> Iterator[Row]:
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

    yield Row("An idle gateway's own memory", "MiB", Samples([idle]), target=at_most(3))
    name, floor = f"{REQUESTS} requests beside a flood", Samples(computing)
    yield Row(name, "ms", Samples(flooding), "beside a busy guest", floor, at_most(1.25))


def measure(options: Options) -> Iterator[Row]:
    folder = options.folder
    world = World(folder)
    (folder / "airlock.toml").write_text(world.settings())
    server = Server(str(PROGRAMS / "airlock"), [f"--config={folder}/airlock.toml"], folder)
    try:
        server.wait_until_ready()
        yield from measure_on(world, server)
    finally:
        server.stop()
