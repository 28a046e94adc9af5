"""POST /airlock/v1/sandboxes/{id}/exec, and the rest of Airlock's own routes."""

import base64
import json
import signal

import pytest

from support.http import request
from support.sdk import is_alive, run
from support.waiting import patience, wait_for


@pytest.fixture
def path(sandbox):
    return f"/airlock/v1/sandboxes/{sandbox.sandbox_id}"


def test_one_call_takes_input_and_returns_the_whole_result(server, sandbox):
    command = 'cat; echo "$A $USER $PWD" >&2; exit 4'
    fields = {"stdin": "é\n", "env": {"A": "a"}, "user": "root", "cwd": "/tmp"}
    assert server.exec(sandbox.sandbox_id, command, **fields) == {
        "exitCode": 4,
        "stdout": "é\n",
        "stderr": "a root /tmp\n",
        "timedOut": False,
        "outOfMemory": False,
        "truncated": False,
    }


def test_argv_meets_no_shell(server, path):
    reply = server.api("POST", f"{path}/exec", {"argv": ["echo", "$HOME; *"]})
    assert reply.expect(200).json["stdout"] == "$HOME; *\n"


def test_it_returns_when_the_command_exits_though_a_child_holds_the_pipes(server, sandbox):
    child = int(server.output(sandbox.sandbox_id, "sleep 9999 & echo $!"))
    run(sandbox, f"kill {child}")


def test_a_timeout_is_reported_and_ends_the_process_group(server, sandbox):
    result = server.exec(sandbox.sandbox_id, "sleep 9999 & echo $!; wait", timeout=patience(8))
    assert (result["timedOut"], result["exitCode"]) == (True, 128 + signal.SIGKILL)
    wait_for(lambda: not is_alive(sandbox, int(result["stdout"])))


def test_output_that_is_not_text_or_too_long_still_makes_json(server, sandbox):
    assert server.output(sandbox.sandbox_id, r"printf 'a\377b'") == "a\ufffdb"
    result = server.exec(sandbox.sandbox_id, "yes | head -c 6000000")
    assert (result["exitCode"], result["truncated"]) == (0, True)
    assert 0 < len(result["stdout"]) < 6_000_000


def test_a_streamed_command_can_be_signalled(server, path):
    body = {"command": "echo ready; exec sleep 9999", "stream": True}
    with server.call("POST", f"{path}/exec", body) as call:
        lines = filter(None, map(json.loads, call.connection.getresponse()))
        pid = next(lines)["pid"]
        assert base64.b64decode(next(lines)["stdout"]) == b"ready\n"
        server.api("POST", f"{path}/processes/{pid}/signal", {"signal": 10}).expect(204)
        (end,) = lines
    assert end["exitCode"] == 138


def test_the_logs_tell_of_commands(server, sandbox):
    run(sandbox, "true a-word-for-the-log")
    first = server.api("GET", f"/sandboxes/{sandbox.sandbox_id}/logs").expect(200).json
    assert any("a-word-for-the-log" in each["message"] for each in first["logEntries"])
    assert all(isinstance(json.loads(each["line"]), dict) for each in first["logs"])
    second = server.api("GET", f"/v2/sandboxes/{sandbox.sandbox_id}/logs?search=a-word-for")
    assert {"a-word-for" in each["message"] for each in second.expect(200).json["logs"]} == {True}


def test_the_status_and_the_banner_say_which_backend_runs_and_why(server):
    status = server.status()
    isolation = {"firecracker": "hardware", "qemu-kvm": "hardware", "qemu-emulated": "emulated"}
    assert status["isolation"] == isolation[status["vmm"]]
    assert status["vmmReason"] and status["vmmReason"] in server.log.read_text()
    request("GET", f"{server.url}/airlock/v1/status").expect(401)


def test_a_create_takes_a_warm_vm_and_the_pool_refills(server, create):
    wait_for(lambda: server.status()["warmVms"] == server.warm)
    hits, vms = server.status()["poolHits"], server.vm_ids()
    assert server.vm_of(create().sandbox_id).id in vms
    assert server.status()["poolHits"] == hits + 1
    wait_for(lambda: server.status()["warmVms"] == server.warm)
