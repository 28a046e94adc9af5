"""A sandbox whose VM dies boots again from its disk."""

import os
import signal
import subprocess

import pytest

from support.crashes import await_crashes, kill_the_vmm
from support.envd import Envd


def as_root(command):
    def crash(server, sandbox):
        body = {"command": command, "user": "root"}
        assert server.api("POST", f"/airlock/v1/sandboxes/{sandbox}/exec", body).status >= 400

    return crash


@pytest.mark.heavy
def test_acknowledged_and_fsynced_writes_survive_each_death_until_it_is_left_paused(
    server, sandbox, create
):
    subject = create().sandbox_id
    envd = Envd(server, subject)
    deaths = [
        (kill_the_vmm, "VM died"),
        (as_root("echo c >/proc/sysrq-trigger"), "panic"),
        (as_root("echo b >/proc/sysrq-trigger"), "VM died"),
    ]
    for number, (die, cause) in enumerate(deaths, 1):
        server.output(subject, f"echo {number} | dd of=synced conv=fsync; touch /dev/shm/memory")
        envd.upload("uploaded", b"%d\n" % number).expect(200)
        die(server, subject)
        state = await_crashes(server, subject, number)
        assert cause in state["lastCrash"]
        assert cause in server.events(subject)
        if number == len(deaths):
            assert (state["state"], state["wakesOnAccess"]) == ("paused", False)
            server.resume(subject).expect(201)
        assert server.output(subject, "cat synced uploaded; ls /dev/shm") == f"{number}\n" * 2
    assert server.output(sandbox.sandbox_id, "echo alive") == "alive\n"


@pytest.mark.heavy
def test_a_guest_that_hangs_is_booted_again(start_server):
    server = start_server('[lifecycle]\nhung_after = "8s"', warm=0)
    subject = server.create()
    Envd(server, subject).upload("file", b"kept").expect(200)
    os.kill(server.vm_of(subject).pid, signal.SIGSTOP)
    assert "answer" in await_crashes(server, subject, 1)["lastCrash"]
    assert server.output(subject, "cat file") == "kept"


@pytest.mark.heavy
def test_an_earlier_vm_that_a_power_cut_brings_back_is_removed(start_server):
    server = start_server(warm=0)
    subject = server.create()
    earlier, kept = server.vm_of(subject).folder, server.data / "pool/kept"
    subprocess.run(["cp", "-a", "--reflink", earlier, kept], check=True)
    server.pause(subject).expect(204)
    server.resume(subject).expect(201)
    server.output(subject, "echo later >file")
    server.end(signal.SIGKILL)
    # Its name sorts first.
    kept.rename(earlier.with_name("2" * len(earlier.name)))
    assert server.start_again().output(subject, "cat file") == "later\n"
    server.assert_holds_only([subject])
