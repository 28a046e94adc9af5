"""Past a limit Airlock refuses, says why, and works again once there is room."""

import contextlib
from collections import Counter

import pytest

from support.envd import Envd, frame
from support.sdk import run
from support.waiting import eventually, in_background, in_parallel, patience

SMALL_NODE = 'memory_overcommit = 1.5\n[node]\nmemory = "2GiB"'
CAPACITY = 3


def try_create(server):
    return server.api("POST", "/airlock/v1/sandboxes", {})


def test_a_burst_of_twice_the_capacity_fills_the_node_and_the_rest_are_told_to_retry(start_server):
    server = start_server(SMALL_NODE)
    assert server.status()["memoryCapacityMB"] == CAPACITY * 1024

    replies = in_parallel(try_create, [server] * 2 * CAPACITY)
    assert Counter(reply.status for reply in replies) == {201: CAPACITY, 429: CAPACITY}
    assert all(int(each.headers["Retry-After"]) > 0 for each in replies if each.status == 429)
    made = [reply.json["sandboxID"] for reply in replies if reply.status == 201]
    assert [server.output(each, "hostname").strip() for each in made] == made
    server.assert_holds_only(made, warm=0)

    # On a busy host the kill may take longer than a create waits.
    for _ in range(3):
        queued = in_background(try_create, server)
        server.kill(made.pop())
        if (reply := queued.result(patience())).status != 429:
            break
        made.append(server.create())
    made.append(reply.expect(201).json["sandboxID"])

    in_parallel(server.kill, made)
    server.assert_holds_only()


@pytest.mark.heavy
def test_a_full_disk_is_a_clear_error_and_harms_no_other_sandbox(empty_server):
    server = empty_server.start('[storage]\nmax_size = "4GiB"', warm=0)
    bystander, filler = server.create(), server.create()
    server.output(bystander, "echo precious >file && sync")

    fill = "dd if=/dev/zero of=big bs=4M count=1024 oflag=direct"
    path = f"/airlock/v1/sandboxes/{filler}/exec"
    reply = server.api("POST", path, {"command": fill, "timeout": 0}, busy=patience(600))
    assert reply.status != 200 or reply.json["exitCode"] != 0

    # The node measures its disk twice a second.
    def is_refused():
        reply = try_create(server)
        if reply.status == 201:
            server.kill(reply.json["sandboxID"])
        assert "disk is full" in reply.expect(507).json["message"]

    eventually(is_refused)
    assert server.output(bystander, "cat file") == "precious\n"

    server.kill(filler)
    newcomer = eventually(server.create)
    server.output(bystander, "echo more >>file && sync")
    server.assert_holds_only([bystander, newcomer])


@pytest.mark.heavy
def test_streams_past_the_limit_are_refused_while_a_kill_still_works(server, create):
    sandbox = create()
    envd = Envd(server, sandbox.sandbox_id)
    sleep = frame({"process": {"cmd": "/bin/sleep", "args": ["9999"]}, "stdin": False})
    with contextlib.ExitStack() as streams:
        for _ in range(600):
            events = streams.enter_context(envd.stream("Start", sleep))
            if events.trailer:
                break
        assert events.trailer["error"]["code"] == "resource_exhausted"
        assert sandbox.kill()


def test_an_environment_just_below_the_limit_reaches_commands(create):
    sandbox = create(envs={f"BIG{n}": "x" * 100_000 for n in range(5)})
    assert run(sandbox, "echo ${#BIG0} ${#BIG4}").stdout == "100000 100000\n"
