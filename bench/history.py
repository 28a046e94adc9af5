"""What checkpoints cost a sandbox that has a hundred, beside one that has ten."""

from collections.abc import Iterator
from functools import partial

from rig import Options, server
from rows import Row, Samples, at_most
from sandboxes import Sandbox, timed

FEW, MANY, TURNS = 10, 100, 5


def with_history(sandbox: Sandbox, length: int) -> str:
    """Gives its oldest checkpoint."""
    oldest = sandbox.checkpoint()
    for _ in range(length - 1):
        sandbox.client.call("POST", f"{sandbox.own}/checkpoints", {"memory": False})
    return oldest


def measure(options: Options) -> Iterator[Row]:
    with server(options.folder, warm_vms=0) as client:
        few, many = Sandbox.create(client), Sandbox.create(client)
        oldest = {few: with_history(few, FEW - TURNS), many: with_history(many, MANY - TURNS)}

        def list_all(sandbox: Sandbox) -> None:
            client.call("GET", f"{sandbox.own}/checkpoints")

        def roll_back(sandbox: Sandbox) -> None:
            client.call("POST", f"{sandbox.own}/rollback", {"checkpointID": oldest[sandbox]})

        calls = [("Checkpoint", Sandbox.checkpoint, 1.5), ("List", list_all, 10)]
        for name, call, bound in [*calls, ("Rollback", roll_back, 1.5)]:
            costs = {few: Samples(), many: Samples()}
            for sandbox in [few, many] * TURNS:
                for each in costs:
                    each.newest_once_uploaded()
                costs[sandbox].values.append(timed(partial(call, sandbox)))
            what = f"{name}, with {MANY} checkpoints"
            yield Row(what, "ms", costs[many], f"with {FEW}", costs[few], at_most(bound))
