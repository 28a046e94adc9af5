"""When a sandbox ends, whatever waits on it fails, and nothing else notices."""

import os
import signal

import pytest

from support.envd import Envd
from support.http import BROKEN_CONNECTION
from support.sdk import run
from support.waiting import eventually, in_background, patience, wait_for


def by_the_api(server, vm):
    server.kill(vm.sandbox)


def by_the_death_of_its_vmm(_, vm):
    os.kill(vm.pid, signal.SIGKILL)


def by_the_api_while_its_vmm_is_frozen(server, vm):
    os.kill(vm.pid, signal.SIGSTOP)
    server.kill(vm.sandbox)


@pytest.mark.parametrize(
    "end", [by_the_api, by_the_death_of_its_vmm, by_the_api_while_its_vmm_is_frozen]
)
def test_waiting_calls_fail_within_two_seconds_and_neighbours_run_on(server, sandbox, end):
    doomed = server.create(durability="none")
    envd, vm = Envd(server, doomed), server.vm_of(doomed)
    with envd.start("sleep 9999") as events:
        streaming = in_background(events.output)
        path = f"/airlock/v1/sandboxes/{doomed}/exec"
        waiting = in_background(server.api, "POST", path, {"command": "touch began; sleep 9999"})
        wait_for(lambda: envd.request("GET", "/files?path=began").status == 200)

        end(server, vm)
        assert isinstance(streaming.exception(patience(2)), BROKEN_CONNECTION)
        assert waiting.result(patience(2)).status >= 400

    assert "was not found" in envd.request("GET", "/health").expect(502).json["message"]
    wait_for(lambda: doomed not in server.sandboxes())
    wait_for(lambda: vm.pid not in server.processes() and vm.id not in server.vm_ids())
    assert run(sandbox, "echo alive").stdout == "alive\n"


def test_warm_vms_that_died_are_replaced_and_never_handed_out(start_server):
    server = start_server()
    server.assert_holds_only()
    for vm in map(server.vm, server.vm_ids()):
        os.kill(vm.pid, signal.SIGKILL)
    sandbox = server.create()
    assert server.output(sandbox, "echo alive") == "alive\n"
    server.assert_holds_only([sandbox])


def test_a_vm_that_dies_as_it_boots_fails_its_call_with_the_cause_and_loses_nothing(server, create):
    source = create().sandbox_id
    server.output(source, "echo kept >file")
    disk = server.checkpoint(source, memory=False)
    before = server.vm_ids()

    def find_booting():
        """A warm VM has an origin, and a gateway is started after its VMM."""
        new = map(server.vm, server.vm_ids() - before)
        booting = [vm for vm in new if '"origin"' not in (vm.folder / "record.json").read_text()]
        assert booting
        assert server.gateway_of(booting[0])
        return booting[0]

    forking = in_background(lambda: server.cli("fork", source, "--from", disk, expect=1))
    first = eventually(find_booting)
    os.kill(first.pid, signal.SIGKILL)
    assert b"the VMM was killed by signal 9" in forking.result(patience(120)).stderr
    wait_for(lambda: first.id not in server.vm_ids() and not first.folder.exists())

    child = server.cli("fork", source, "--from", disk).stdout.decode().strip()
    try:
        assert server.output(child, "cat file") == "kept\n"
    finally:
        server.kill(child)
