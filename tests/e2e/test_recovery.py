"""However the server ends, sandboxes run on and nothing is left over."""

import os
import random
import signal
import time
from collections import Counter
from functools import partial

import pytest

from support import host
from support.envd import Envd
from support.http import BROKEN_CONNECTION
from support.waiting import eventually, in_background, in_parallel, patience, wait_for

CRASHES = 10


def test_sigterm_ends_only_the_server_and_the_next_one_carries_on(start_server):
    server = start_server()
    sandbox = server.create(timeout=100_000, metadata={"a": "b"})
    before = server.api("GET", f"/sandboxes/{sandbox}").json
    envd = Envd(server, sandbox)
    with envd.start("cat; echo survived") as first:
        assert server.end(signal.SIGTERM) == 0
    server.start_again()

    assert server.api("GET", f"/sandboxes/{sandbox}").json == before
    with envd.attach(first.pid) as second:
        envd.close_stdin(first.pid)
        assert second.output() == (b"survived\n", b"")
    server.assert_holds_only([sandbox])


def test_a_second_server_on_the_same_data_directory_is_refused(server, sandbox):
    result = server.cli("serve", "--listen", "127.0.0.1:0", expect=1)
    assert str(server.data).encode() in result.stderr
    assert server.output(sandbox.sandbox_id, "echo alive") == "alive\n"


def test_stop_pauses_and_leaves_no_process_and_no_mount(start_server):
    server = start_server()
    sandbox = server.create()
    server.output(sandbox, "echo kept >/dev/shm/memory")
    server.stop()
    assert server.processes() == {}
    assert host.mounts_under(server.folder) == []
    assert server.start_again().state(sandbox)["pausedBecause"] == "the server was stopped"
    assert server.output(sandbox, "cat /dev/shm/memory") == "kept\n"
    server.assert_holds_only([sandbox])


def test_stop_with_a_data_directory_never_reaches_another_server(server, start_server):
    doomed = start_server(warm=0)
    other = {"E2B_API_URL": server.url, "AIRLOCK_ADMIN_KEY": server.access["adminKey"]}
    doomed.cli("stop", "--data-dir", doomed.data, env=other)
    assert doomed.process.wait(patience()) == 0
    assert server.is_ready()


def test_sigterm_while_the_template_boots_leaves_no_vm(empty_server):
    empty_server.launch()
    wait_for(lambda: "booting" in empty_server.log_tail() and empty_server.vm_ids(), seconds=600)
    assert empty_server.end(signal.SIGTERM) == 0
    assert empty_server.processes() == {}
    assert os.listdir(empty_server.data / "pool/vms") == []


def test_sandboxes_stay_within_reach_when_the_template_is_damaged(start_server):
    server = start_server(warm=0)
    witness = server.create()
    server.assert_holds_only([witness])
    server.end(signal.SIGTERM)
    (state,) = server.data.glob("pool/checkpoints/*/state")
    whole = state.read_bytes()
    try:
        state.write_bytes(whole[:100])
        server.launch(warm=0)
        wait_for(lambda: "no sandbox can be made" in server.log_tail())
        assert not server.is_ready()
        refusal = server.api("POST", "/airlock/v1/sandboxes", {}).expect(503)
        assert str(state.parent) in refusal.json["message"]
        assert server.output(witness, "echo alive") == "alive\n"
        server.kill(witness)
    finally:
        state.write_bytes(whole)


def timed(function, *arguments):
    began = time.monotonic()
    return function(*arguments), time.monotonic() - began


def crash_during(server, call, delay):
    """Returns what the call returned, in a list that is empty if no answer came."""
    answer = in_background(call)
    time.sleep(delay)
    server.end(signal.SIGKILL)
    unanswered = isinstance(answer.exception(patience()), BROKEN_CONNECTION)
    server.start_again()
    return [] if unanswered else [answer.result()]


def settle(server):
    """Returns the sandboxes that there are, each of which answers and has one VM."""

    def check():
        sandboxes = server.sandboxes()
        server.check_holdings(sandboxes)
        return sandboxes

    sandboxes = eventually(check)
    assert {server.output(each, "hostname").strip() for each in sandboxes} == sandboxes
    return sandboxes


@pytest.mark.parametrize("warm", [0, 1], ids=["pool miss", "pool hit"])
def test_kill_9_at_any_point_of_a_create_loses_and_leaks_nothing(start_server, warm):
    server = start_server(warm=warm)
    settle(server)
    witness, duration = timed(server.create)
    points = random.Random(warm)
    for _ in range(CRASHES):
        acknowledged = crash_during(server, server.create, points.uniform(0, 1.2 * duration))
        sandboxes = settle(server)
        assert sandboxes >= {witness, *acknowledged}
        assert len(sandboxes) <= 2
        for each in sandboxes - {witness}:
            server.kill(each)
    server.assert_holds_only([witness])


def test_kill_9_at_any_point_of_a_kill_loses_and_leaks_nothing(start_server):
    server = start_server(warm=0)
    witness = server.create()
    _, duration = timed(server.kill, server.create())
    points = random.Random(2)
    for _ in range(CRASHES):
        doomed = server.create()
        delay = points.uniform(0, 1.2 * duration)
        acknowledged = crash_during(server, partial(server.kill, doomed), delay)
        sandboxes = settle(server)
        assert sandboxes - {doomed} == {witness}
        if doomed in sandboxes:
            assert not acknowledged
            server.kill(doomed)
    server.assert_holds_only([witness])


def test_a_sandbox_whose_vmm_died_while_no_server_ran_is_recovered_if_it_is_durable(start_server):
    server = start_server(warm=0)
    durable = server.create()
    Envd(server, durable).upload("file", b"kept").expect(200)
    vms = [server.vm_of(each) for each in (durable, server.create(durability="none"))]
    server.end(signal.SIGKILL)
    for vm in vms:
        os.kill(vm.pid, signal.SIGKILL)
    server.start_again()
    wait_for(lambda: server.sandboxes() == {durable})
    assert server.output(durable, "cat file") == "kept"


@pytest.mark.heavy
@pytest.mark.parametrize("count", [20, pytest.param(200, marks=pytest.mark.soak)])
def test_many_creates_and_kills_leave_nothing(start_server, count):
    server = start_server()

    def cycle(times):
        for _ in range(times):
            server.kill(server.create())

    def holdings():
        files = [
            each
            for each in server.data.rglob("*")
            if each.is_file() and "objects" not in each.parts
        ]
        return len(files), Counter({pid: len(host.open_files(pid)) for pid in services})

    def holds_no_more_than_before():
        files, descriptors = holdings()
        assert files == files_before
        # The first count may include a connection that was about to close.
        assert descriptors <= descriptors_before

    cycle(1)
    server.assert_holds_only()
    vms = [server.vm(each) for each in server.vm_ids()]
    services = server.processes().keys() - {vm.pid for vm in vms} - set(map(server.gateway_of, vms))
    files_before, descriptors_before = holdings()
    in_parallel(cycle, [count // 2] * 2, seconds=800)
    server.assert_holds_only()
    eventually(holds_no_more_than_before)
