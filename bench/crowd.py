"""A hundred sandboxes: made 50 at once, then idle, and what calls cost among them."""

import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bare import bare_vmm
from rig import Client, Options, server, wait_until
from rows import Row, Samples, at_most
from sandboxes import Sandbox, memory_mib, template_checkpoint, timed

TEMPLATE, MEMORY_MIB = "small", 256
SETTINGS = f"memory_overcommit = 100\n[pool]\n{TEMPLATE} = 0"
AT_ONCE, BURSTS = 50, 2
MANY = AT_ONCE * BURSTS
FEW = MANY // 10
SETTLING_SECONDS, IDLE_SECONDS = 3, 30


def build_template(client: Client) -> None:
    build = client.call("POST", "/v3/templates", {"name": TEMPLATE, "memoryMB": MEMORY_MIB})
    path = f"/templates/{build['templateID']}/builds/{build['buildID']}"
    client.call("POST", f"/v2{path}", {"fromTemplate": "base"})
    wait_until(lambda: client.call("GET", f"{path}/status")["status"] != "building", "the build")
    if reason := client.call("GET", f"{path}/status").get("reason"):
        sys.exit(f"the build failed: {reason}")


def burst(client: Client, times: Samples) -> list[Sandbox]:
    """Adds the time until the last of them has printed."""
    starts: list[float] = []
    barrier = threading.Barrier(AT_ONCE, lambda: starts.append(time.perf_counter()))

    def create_and_run(own: Client) -> tuple[Sandbox, float] | None:
        barrier.wait()
        try:
            sandbox = Sandbox.create(own, TEMPLATE)
            return sandbox, sandbox.first_output_ms(starts[0])
        except (OSError, SystemExit) as error:
            print(error, file=sys.stderr)
            return None

    with ThreadPoolExecutor(AT_ONCE) as threads:
        clients = [Client(client.data) for _ in range(AT_ONCE)]
        served = list(filter(None, threads.map(create_and_run, clients)))
    times.failures += AT_ONCE - len(served)
    times.values.append(max(taken for _, taken in served) / 1000)
    return [sandbox for sandbox, _ in served]


def service_pids(client: Client) -> list[int]:
    """The server and its supervisor."""
    pid = int((client.data / "server.lock").read_text())
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def cpu_seconds(pids: list[int]) -> float:
    # The id that clock_getcpuclockid() gives, which Python lacks.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def idle_share(pids: list[int]) -> Samples:
    """In percent of one core."""
    time.sleep(SETTLING_SECONDS)
    before = cpu_seconds(pids)
    time.sleep(IDLE_SECONDS)
    return Samples([100 * (cpu_seconds(pids) - before) / IDLE_SECONDS])


def call_costs(client: Client, sandbox: Sandbox) -> dict[str, Samples]:
    def repeated(method: str, path: str, body: object = None) -> Samples:
        return Samples([timed(lambda: client.call(method, path, body)) for _ in range(100)])

    return {
        "Connect": repeated("POST", f"/v2{sandbox.e2b}/connect", {"timeout": 1}),
        "List": repeated("GET", "/v2/sandboxes"),
        "Create and kill": Samples(
            [timed(lambda: Sandbox.create(client, TEMPLATE).kill()) for _ in range(9)]
        ),
    }


def measure_beside_bare(client: Client, template: str) -> Iterator[Row]:
    """The two crowds are kept apart: a burst is slowed by every VM that was restored before it."""
    with bare_vmm(client.data) as bare:
        bursts = [bare.order(f"run {template} {AT_ONCE}") for _ in range(BURSTS)]
        bare_times = Samples([max(each.values()) / 1000 for each in bursts])
        bare_pids = [pid for each in bursts for pid in each]
        bare_busy = idle_share(bare_pids)
        bare_held = Samples([memory_mib(pid) for pid in bare_pids])

    times, services = Samples(), service_pids(client)
    services_before = sum(map(memory_mib, services))
    pids = [each.pids() for _ in range(BURSTS) for each in burst(client, times)]
    name = f"{AT_ONCE} creates at once, and a command in each"
    yield Row(name, "s", times, "as many bare restores", bare_times, at_most(1.15))

    busy = idle_share([pid for each in [services, *pids] for pid in each])
    name = f"Host CPU for {MANY} idle sandboxes"
    yield Row(name, "% of a core", busy, "the bare VMMs'", bare_busy, at_most(1.1))

    share = (sum(map(memory_mib, services)) - services_before) / len(pids)
    held = Samples([sum(map(memory_mib, each)) + share for each in pids])
    name = f"Host memory for each of {MANY} idle sandboxes"
    yield Row(name, "MiB", held, "the bare VMM's", bare_held, at_most(4), "difference")


def measure(options: Options) -> Iterator[Row]:
    with server(options.folder, 0, SETTINGS) as client:
        build_template(client)
        template = template_checkpoint(client, TEMPLATE)
        sandboxes = [Sandbox.create(client, TEMPLATE) for _ in range(FEW)]
        among_few = call_costs(client, sandboxes[0])
        client.kill_all()

        yield from measure_beside_bare(client, template)
        sandbox = Sandbox(client, client.call("GET", "/v2/sandboxes")[0]["sandboxID"])
        for call, costs in call_costs(client, sandbox).items():
            name, target = f"{call}, among {MANY} sandboxes", at_most(10 if call == "List" else 1.5)
            yield Row(name, "ms", costs, f"among {FEW}", among_few[call], target)
