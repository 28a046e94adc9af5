"""Checkpoints, forks, rollbacks and the schedule, on real VMs."""

import json
import time

import pytest

from support.envd import Envd
from support.lan import only
from support.stores import await_uploads, pool_filled, stored_objects
from support.waiting import in_background, in_parallel, patience, wait_for
from verify.origin import ECHO_PORT

READ = "cat file /dev/shm/file"


def write(server, sandbox, word):
    server.output(sandbox, f"echo {word} | tee file /dev/shm/file")


def line_of(result):
    return result.stdout.decode().strip()


def test_the_command_line_pauses_checkpoints_rolls_back_and_undoes_that(server, create):
    sandbox = create().sandbox_id
    write(server, sandbox, "before")
    before = line_of(server.cli("checkpoint", sandbox))
    write(server, sandbox, "after")
    undo = line_of(server.cli("rollback", sandbox, before))
    assert server.output(sandbox, READ) == "before\n" * 2

    server.cli("pause", sandbox)
    assert b"paused already" in server.cli("pause", sandbox).stderr
    server.cli("rollback", sandbox, undo)
    assert server.output(sandbox, f"{READ}; hostname") == f"after\nafter\n{sandbox}\n"

    server.cli("checkpoints", sandbox, "--rm", before)
    listed = json.loads(server.cli("checkpoints", sandbox, "--json").stdout)
    assert [each["cause"] for each in listed] == ["rollback", "pause", "rollback"][-len(listed) :]
    assert before.encode() in server.cli("rollback", sandbox, before, expect=1).stderr
    assert server.state(sandbox)["state"] == "running"


@pytest.mark.heavy
def test_a_pause_of_the_disk_alone_keeps_unsynced_files_and_no_process(server, create):
    sandbox = create().sandbox_id
    write(server, sandbox, "unsynced")
    server.cli("pause", sandbox, "--disk-only")
    server.cli("resume", sandbox)
    assert server.output(sandbox, "cat file; ls /dev/shm; hostname") == f"unsynced\n{sandbox}\n"


def test_forks_share_a_past_and_have_their_own_identity_clock_and_randomness(server, create):
    source = create().sandbox_id
    write(server, source, "shared")
    children = server.cli("fork", source, "-n", "3").stdout.decode().split()
    try:
        family = [source, *children]
        began = time.time()
        probe = (
            f"head -c 16 /dev/urandom | base64; hostname; echo $E2B_SANDBOX_ID; date +%s; {READ}"
        )
        answers = in_parallel(lambda each: server.output(each, probe).split(), family)
        for each, (_, hostname, variable, clock, *past) in zip(family, answers, strict=True):
            assert (hostname, variable, past) == (each, each, ["shared"] * 2)
            assert began - patience(2) <= int(clock) <= time.time() + 1
        assert len({answer[0] for answer in answers}) == 4
        assert len({Envd(server, each).token for each in family}) == 4

        write(server, children[0], "own")
        server.kill(source)
        assert server.output(children[1], READ) == "shared\n" * 2
    finally:
        server.cli("rm", *children)


def test_a_fork_of_an_earlier_checkpoint_leaves_the_present_and_outlives_it(server, create):
    source, other = create().sandbox_id, create().sandbox_id
    write(server, source, "then")
    earlier = server.checkpoint(source)
    write(server, source, "now")
    server.checkpoint(source)
    foreign = server.api("POST", f"/airlock/v1/sandboxes/{other}/fork", {"checkpointID": earlier})
    assert "has no checkpoint" in foreign.expect(404).json["message"]

    child = line_of(server.cli("fork", source, "--from", earlier))
    try:
        assert server.output(source, READ) == "now\n" * 2
        assert "fork" not in [each["cause"] for each in server.checkpoints(source)]
        server.kill(source)
        assert server.output(child, READ) == "then\n" * 2
    finally:
        server.kill(child)


@pytest.mark.parametrize("count", [5, pytest.param(100, marks=pytest.mark.soak)])
def test_output_that_is_streamed_across_checkpoints_arrives_whole(server, create, count):
    sandbox = create().sandbox_id
    counter = 'n=0; until [ -e stop ]; do seq $n $((n + 999)); n=$((n + 1000)); done; echo "$n" >&2'
    with Envd(server, sandbox).start(counter) as events:
        output = in_background(events.output)
        for _ in range(count):
            server.checkpoint(sandbox)
        server.output(sandbox, "touch stop")
        stdout, stderr = output.result(patience())
    assert int(stderr) > 0
    assert stdout == b"".join(b"%d\n" % n for n in range(int(stderr)))


def test_a_connection_survives_a_checkpoint_and_is_reset_by_a_resume(server, hosts, create):
    origin = hosts.add_mock("checkpoints.test")
    sandbox = create(network={"allow_out": [origin.address], "deny_out": ["0.0.0.0/0"]}).sandbox_id
    talk = f"exec 3<>/dev/tcp/{origin.address}/{ECHO_PORT}; echo one >&3; "
    talk += "until [ -e go ]; do sleep .1; done; echo two >&3; cat <&3; touch cut"
    with Envd(server, sandbox).start(f"bash -c '{talk}' 2>errors"):
        wait_for(lambda: origin.got("one"))
    server.checkpoint(sandbox)
    server.output(sandbox, "touch go")
    wait_for(lambda: origin.got("two"))
    server.pause(sandbox).expect(204)
    server.resume(sandbox).expect(201)
    server.output(sandbox, "until [ -e cut ]; do sleep .1; done")


def test_a_rollback_keeps_the_network_policy_of_today(server, hosts, create):
    origin = hosts.add_mock("rollback.test")
    sandbox = create(network={"allow_out": ["rollback.test"], "deny_out": ["0.0.0.0/0"]}).sandbox_id
    server.output(sandbox, "curl -fsS rollback.test/allowed")
    allowed = server.checkpoint(sandbox)
    server.api("PUT", f"/sandboxes/{sandbox}/network", only("other.test")).expect(204)
    server.roll_back(sandbox, allowed).expect(200)
    assert server.exec(sandbox, "curl -fsS rollback.test/revoked")["exitCode"] != 0
    assert not origin.got("revoked")


@pytest.mark.heavy
def test_the_schedule_takes_what_changed_and_a_kill_frees_it(start_server):
    server = start_server(
        '[lifecycle]\ndisk_snapshot_every = "1s"\ncheckpoint_every = "4s"', warm=0
    )
    sandbox, throw_away = server.create(), server.create(durability="none")
    wait_for(lambda: {each["contents"] for each in server.checkpoints(sandbox)} == {"disk", "full"})
    write(server, throw_away, "nothing")
    write(server, sandbox, "scheduled")
    written = server.checkpoint(sandbox, memory=False)
    # A full one may have come just before it, and then only a use calls for another.
    server.output(sandbox, "true")

    def full_one_since():
        for each in server.checkpoints(sandbox):
            if each["checkpointID"] == written:
                return None
            if each["contents"] == "full":
                return each["checkpointID"]
        return None

    scheduled = wait_for(full_one_since)
    wait_for(lambda: server.state(sandbox)["uploadedStateAt"], seconds=180)
    write(server, sandbox, "later")
    server.roll_back(sandbox, scheduled).expect(200)
    assert server.output(sandbox, READ) == "scheduled\n" * 2
    assert server.checkpoints(throw_away) == []

    server.clear().assert_holds_only()
    wait_for(lambda: not stored_objects(server))


@pytest.mark.heavy
def test_only_a_sandbox_that_is_neither_watched_nor_busy_is_idle(start_server):
    server = start_server('[lifecycle]\nidle_pause = "4s"', warm=0)
    watched = server.create()
    with Envd(server, watched).start("sleep 9999"):
        busy = server.create()
        server.output(busy, "while :; do :; done >/dev/null 2>&1 &")
        idle = server.create()
        write(server, idle, "kept")
        # Asking after it is no use of it.
        wait_for(lambda: server.events(idle) and server.state(idle)["state"] == "paused")
        assert [server.checkpoints(each) for each in (watched, busy)] == [[], []]
    assert server.state(idle)["pausedBecause"] == "it was idle"
    assert server.output(idle, READ) == "kept\n" * 2


@pytest.mark.heavy
def test_a_full_pool_fails_a_pause_safely_and_evicts_only_what_is_uploaded(empty_server):
    server = empty_server.start('[storage]\nmax_size = "4GiB"', warm=0)
    uploaded, running = server.create(), server.create()
    write(server, uploaded, "uploaded")
    server.pause(uploaded).expect(204)
    (copy,) = await_uploads(server, uploaded)
    local = server.create(durability="none")
    server.pause(local).expect(204)
    # A booted VM has no checkpoint behind its memory.
    server.pause(running, memory=False).expect(204)
    server.resume(running).expect(201)
    server.output(
        running, "head -c 200M /dev/urandom >/dev/shm/file; md5sum /dev/shm/file >sum; sync"
    )

    with pool_filled(server):
        wait_for(lambda: not (server.data / "pool/checkpoints" / copy["checkpointID"]).exists())
        assert "space" in server.pause(running).expect(507).json["message"].lower()
        server.output(running, "head -c 100M /dev/zero >/dev/shm/more")
        assert server.state(running)["crashes"] == 0
    server.output(running, "md5sum -c sum")
    server.resume(local).expect(201)
    server.resume(uploaded).expect(201)
    assert server.output(uploaded, READ) == "uploaded\n" * 2
