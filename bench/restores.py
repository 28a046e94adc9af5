"""Forks, rollbacks and resumes, each to its first output, beside the bare VMM."""

import time
from collections.abc import Iterator

from bare import bare_vmm
from rig import Options, server
from rows import Row, Samples, at_most
from sandboxes import Sandbox, template_checkpoint


def fork(sandbox: Sandbox) -> float:
    start = time.perf_counter()
    (outcome,) = sandbox.client.call("POST", f"{sandbox.own}/fork", {"count": 1})
    child = Sandbox(sandbox.client, outcome["sandbox"]["sandboxID"])
    taken = child.first_output_ms(start)
    child.kill()
    return taken


def roll_back(sandbox: Sandbox) -> float:
    body = {"checkpointID": sandbox.checkpoint()}
    sandbox.run("echo more >>file")
    sandbox.newest_once_uploaded()
    start = time.perf_counter()
    sandbox.client.call("POST", f"{sandbox.own}/rollback", body)
    return sandbox.first_output_ms(start)


def resume(sandbox: Sandbox) -> float:
    sandbox.client.call("POST", f"{sandbox.e2b}/pause")
    sandbox.newest_once_uploaded()
    start = time.perf_counter()
    sandbox.client.call("POST", f"{sandbox.own}/resume")
    return sandbox.first_output_ms(start)


def measure(options: Options) -> Iterator[Row]:
    moves = {"Fork": fork, "Rollback": roll_back, "Resume from the local pool": resume}
    with server(options.folder, warm_vms=0) as client, bare_vmm(client.data) as bare:
        template, sandbox = template_checkpoint(client), Sandbox.create(client)
        for name, move in moves.items():
            floor, ours = Samples(), Samples()
            for _ in range(max(options.rounds // 4, 1)):
                sandbox.run("echo work >>file")
                floor.values.append(bare.restore_ms(template, "run"))
                ours.values.append(move(sandbox))
                sandbox.newest_once_uploaded()
            beside = "bare restore and command"
            yield Row(f"{name}, to first output", "ms", ours, beside, floor, at_most(1.5))
