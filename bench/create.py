"""Creates and connects over HTTP, beside the bare VMM and the cheapest request."""

import itertools
import time
from collections.abc import Iterator

from bare import bare_vmm
from rig import Client, Options, ms_since, server
from rows import Row, Samples, at_most
from sandboxes import Sandbox, template_checkpoint, timed, wait_for_warm_vms

CONNECTS_IN_A_ROUND = 10


def create_once(client: Client, counter: str, create: Samples, output: Samples) -> None:
    before, start = client.status()[counter], time.perf_counter()
    sandbox = Sandbox.create(client)
    create.values.append(ms_since(start))
    output.values.append(sandbox.first_output_ms(start))
    sandbox.kill()
    if client.status()[counter] != before + 1:
        raise ValueError(f"a create was not among the server's {counter}")


def measure_hits(client: Client, rounds: int) -> Iterator[Row]:
    floor, create, output, usual = (Samples() for _ in range(4))
    template, in_use = template_checkpoint(client), Sandbox.create(client)
    for _ in range(3):
        in_use.run("echo hello")
    with bare_vmm(client.data) as bare:
        for _ in range(rounds):
            wait_for_warm_vms(client, 1)
            floor.values.append(bare.restore_ms(template, "ping"))
            usual.values.append(in_use.first_output_ms(time.perf_counter()))
            create_once(client, "poolHits", create, output)
    yield Row("Create, pool hit", "ms", create, "bare restore", floor, at_most(0.05))
    tail, middle = Samples([create.percentile(0.9)]), Samples([create.median])
    yield Row("Create, pool hit: p90", "ms", tail, "our p50", middle, at_most(1.4))
    beside = "the command in a sandbox in use"
    yield Row("Create to first output, pool hit", "ms", output, beside, usual, at_most(1.25))


def measure_misses(client: Client, rounds: int) -> Iterator[Row]:
    floor, floor_output, create, output = (Samples() for _ in range(4))
    template = template_checkpoint(client)
    with bare_vmm(client.data) as bare:
        for number in range(rounds):
            if number % 4 == 0:
                floor_output.values.append(bare.restore_ms(template, "run"))
            floor.values.append(bare.restore_ms(template, "ping"))
            create_once(client, "poolMisses", create, output)
    yield Row("Create, pool miss", "ms", create, "bare restore", floor, at_most(1.1))
    beside = "bare restore and command"
    yield Row("Create to first output, pool miss", "ms", output, beside, floor_output)


def measure_connects(client: Client, rounds: int) -> Iterator[Row]:
    path = f"/v2{Sandbox.create(client).e2b}/connect"
    wait_for_warm_vms(client, 1)

    def beside_readyz(name: str, timeouts: Iterator[int]) -> Row:
        floor, ours = Samples(), Samples()
        for _ in range(rounds * CONNECTS_IN_A_ROUND):
            floor.values.append(timed(lambda: client.call("GET", "/readyz")))
            ours.values.append(
                timed(lambda: client.call("POST", path, {"timeout": next(timeouts)}))
            )
        return Row(name, "ms", ours, "GET /readyz", floor, at_most(2))

    yield beside_readyz("Connect", itertools.repeat(300))
    yield beside_readyz("Connect that extends the timeout", itertools.count(7200))


def measure(options: Options) -> Iterator[Row]:
    with server(options.folder, warm_vms=1) as client:
        yield from measure_connects(client, options.rounds)
        yield from measure_hits(client, options.rounds)
    with server(options.folder, warm_vms=0) as client:
        yield from measure_misses(client, options.rounds)
