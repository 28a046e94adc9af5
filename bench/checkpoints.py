"""What checkpoints and forks cost."""

from collections.abc import Iterator

from bare import bare_vmm
from rig import Client, Options, server
from rows import Row, Samples, at_most
from sandboxes import Sandbox, memory_mib

MIB = 1 << 20
WRITTEN_MIB = 16
ROUNDS = 10
FORKS, BOOTED = 10, 3


def measure_checkpoints(client: Client) -> Iterator[Row]:
    source = Sandbox.create(client)
    source.use_a_gibibyte()
    template = client.call("POST", f"{source.e2b}/snapshots", {})["snapshotID"]
    source.newest_once_uploaded()
    source.kill()

    sandbox, taken = Sandbox.create(client, template), []
    for number in range(ROUNDS):
        sandbox.write(f"written-{number}", WRITTEN_MIB)
        sandbox.checkpoint()
        taken.append(sandbox.newest_once_uploaded())

    for name, each in (("first", taken[0]), ("tenth", taken[-1])):
        with bare_vmm(client.data) as bare:
            floor = Samples([bare.full_snapshot_ms(each["checkpointID"]) for _ in range(3)])
        what, stopped = f"The {name} checkpoint's stop", Samples([each["stoppedMs"]])
        yield Row(what, "ms", stopped, "a full snapshot", floor, at_most(0.2))
    uploaded = Samples([each["uploadedBytes"] / MIB for each in taken])
    written = Samples([WRITTEN_MIB])
    yield Row("A checkpoint's upload", "MiB", uploaded, "what was written", written, at_most(3))
    sandbox.kill()


def held_mib(sandboxes: list[Sandbox]) -> float:
    """By their VMMs and gateways, once each has run a command. Then they are killed."""
    for each in sandboxes:
        each.client.call("POST", f"{each.own}/exec", {"argv": ["true"]})
    held = sum(memory_mib(pid) for each in sandboxes for pid in each.pids())
    for each in sandboxes:
        each.kill()
    return held


def measure_forks(client: Client) -> Iterator[Row]:
    source = Sandbox.create(client)
    children = client.call("POST", f"{source.own}/fork", {"count": FORKS})
    source.kill()
    forked = held_mib([Sandbox(client, each["sandbox"]["sandboxID"]) for each in children])

    sandboxes = [Sandbox.create(client) for _ in range(BOOTED)]
    for each in sandboxes:
        client.call("POST", f"{each.e2b}/pause", {"memory": False})
        client.call("POST", f"{each.own}/resume")
    booted = held_mib(sandboxes)
    name, beside = f"Memory of {FORKS} idle forks", f"{BOOTED} booted apart"
    yield Row(name, "MiB", Samples([forked]), beside, Samples([booted]), at_most(1))


def measure(options: Options) -> Iterator[Row]:
    with server(options.folder, warm_vms=0) as client:
        yield from measure_checkpoints(client)
        yield from measure_forks(client)
