import os

import pytest
from e2b import Sandbox, SandboxException, SandboxNotFoundException, SandboxQuery, SandboxState

from support.sdk import is_alive, run, start
from support.waiting import patience, wait_for


def state_of(sandbox):
    return sandbox.get_info().state


def pause(sandbox):
    return sandbox.pause(request_timeout=patience())


@pytest.mark.parametrize("cycles", [4, pytest.param(100, marks=pytest.mark.soak)])
def test_pauses_lose_no_unsynced_write_and_a_chatty_server_keeps_its_pid(create, cycles):
    s = create()
    chatty = (
        "import itertools, time\nfor n in itertools.count(): print(n, flush=True); time.sleep(.01)"
    )
    handle = start(s, f"exec python3 -c '{chatty}'", timeout=0)
    handle.disconnect()
    last = -1
    for cycle in range(cycles):
        run(s, f"echo {cycle} >>unsynced; echo {cycle} >>/dev/shm/memory")
        pause(s)
        assert not s.is_running()
        s.connect(timeout=patience(600), request_timeout=patience())

        again = s.commands.connect(handle.pid, timeout=patience())
        text = ""
        for stdout, _, _ in again:
            text += stdout or ""
            if text.count("\n") > 2:
                break
        again.disconnect()
        number = int(text.split("\n")[-2])
        assert number > last
        last = number
    lines = "".join(f"{cycle}\n" for cycle in range(cycles))
    assert run(s, "cat unsynced /dev/shm/memory").stdout == lines * 2


def test_a_paused_sandbox_is_listed_holds_no_vm_and_can_be_killed(server, create):
    tag = {"tag": os.urandom(6).hex()}
    s = create(metadata=tag)
    vm = server.vm_of(s.sandbox_id)
    pause(s)
    assert vm.pid not in server.processes()
    listed = Sandbox.list(SandboxQuery(metadata=tag, state=[SandboxState.PAUSED])).next_items()
    assert [each.sandbox_id for each in listed] == [s.sandbox_id]
    with pytest.raises(SandboxException):
        run(s, "true")
    assert state_of(s) == SandboxState.PAUSED
    assert s.kill()
    with pytest.raises(SandboxNotFoundException):
        s.connect()


def test_a_sandbox_pauses_at_its_timeout_and_wakes_on_access_every_time(create):
    s = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    sleeper = start(s, "sleep 9999", timeout=0)
    sleeper.disconnect()
    for _ in range(2):
        s.set_timeout(1)
        wait_for(lambda: state_of(s) == SandboxState.PAUSED)
        s.get_metrics()
        assert state_of(s) == SandboxState.PAUSED
        assert is_alive(s, sleeper.pid)


def test_a_snapshot_is_a_template_that_outlives_its_sandbox(create):
    source = create(envs={"A": "source", "B": "source"})
    run(source, "echo disk >file; echo memory >/dev/shm/file")
    snapshot = source.create_snapshot(request_timeout=patience()).snapshot_id
    assert [each.snapshot_id for each in source.list_snapshots().next_items()] == [snapshot]
    source.kill()

    child = create(template=snapshot, envs={"B": "child"})
    assert Sandbox.delete_snapshot(snapshot)
    assert not Sandbox.delete_snapshot(snapshot)
    assert run(child, "cat file /dev/shm/file; echo $A $B").stdout == "disk\nmemory\nsource child\n"
