"""Bad input gets a 4xx that names the cause, and leaves nothing behind."""

import struct

import pytest

from support.envd import frame

JSON = {"Content-Type": "application/json"}


@pytest.fixture(autouse=True)
def nothing_is_left_behind(server, sandbox):
    before = server.sandboxes(), server.status()["memoryAdmittedMB"]
    yield
    assert (server.sandboxes(), server.status()["memoryAdmittedMB"]) == before
    assert sandbox.commands.list() == []


def assert_refused(reply, name):
    assert 400 <= reply.status < 500, reply
    assert name in reply.json["message"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("volumeMounts", [{"name": "a", "path": "/a"}]),
        ("mcp", {"server": {}}),
        ("iam", {"tokens": {"a": {"audience": "b"}}}),
        ("cpuCount", 9),
        ("memoryMB", 16384),
    ],
)
@pytest.mark.parametrize("path", ["/sandboxes", "/v2/sandboxes"])
def test_an_option_that_is_not_built_is_refused_by_name(server, path, name, value):
    assert_refused(server.api("POST", path, {"templateID": "base", name: value}), name)


@pytest.mark.parametrize(
    ("route", "name", "value"),
    [
        ("/sandboxes/{}/pause", "memory", "no"),
        ("/sandboxes/{}/fork", "count", 0),
        ("/sandboxes/{}/fork", "count", 101),
        ("/sandboxes/{}/snapshots", "name", "a b"),
        ("/sandboxes/{}/snapshots", "name", "base"),
        ("/airlock/v1/sandboxes/{}/checkpoints", "memroy", False),
        ("/airlock/v1/sandboxes/{}/rollback", "checkpointID", None),
    ],
)
def test_a_bad_field_about_a_checkpoint_is_named(server, sandbox, route, name, value):
    assert_refused(server.api("POST", route.format(sandbox.sandbox_id), {name: value}), name)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("templateID", None),
        ("templateID", 7),
        ("timeout", -1),
        ("timeout", "soon"),
        ("timeout", 1 << 62),
        ("autoPauseMemory", False),
        ("pausedRetentionSeconds", -1),
        ("durability", "some"),
        ("metadata", ["a"]),
        ("metadata", {"a": 1}),
        ("metadata", {str(n): "" for n in range(257)}),
        ("envVars", {"A=B": "c"}),
        ("envVars", {"A": "nul\0"}),
        ("envVars", {"A": "x" * (128 << 10)}),
        ("envVars", {f"A{n}": "x" * 100_000 for n in range(6)}),
    ],
    ids=lambda value: str(value)[:16].replace("\0", ""),
)
def test_a_bad_field_of_a_create_is_named(server, name, value):
    assert_refused(server.api("POST", "/v2/sandboxes", {"templateID": "base", name: value}), name)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b'{"templateID": ', 400),
        (b"[]", 400),
        (b'{"templateID": "\xff"}', 400),
        (b'{"templateID": "base", "a": ' + b"[" * 9999 + b"]" * 9999 + b"}", 400),
        (b'{"templateID": "base"' + b" " * (32 << 20) + b"}", 413),
    ],
    ids=["cut short", "not an object", "not UTF-8", "too deep", "too long"],
)
def test_a_bad_body_is_refused(server, body, status):
    reply = server.api("POST", "/v2/sandboxes", body, headers=JSON)
    assert reply.expect(status).json["code"] == status


def test_bad_headers_are_refused(server):
    server.api("GET", "/v2/sandboxes", headers={"X-Long": "x" * 70_000}).expect(431)
    headers = {"Idempotency-Key": "not allowed!"}
    reply = server.api("POST", "/v2/sandboxes", {"templateID": "base"}, headers=headers)
    assert_refused(reply, "Idempotency-Key")


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=x", "state=asleep", "nextToken=%00", "order=up"]
)
def test_a_bad_query_is_named(server, query):
    assert_refused(server.api("GET", f"/v2/sandboxes?{query}"), query.split("=")[0])


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ({}, "command"),
        ({"command": "true", "argv": ["true"]}, "argv"),
        ({"argv": []}, "argv"),
        ({"command": "true", "timeout": -1}, "timeout"),
        ({"command": "true", "env": {"A": 1}}, "env"),
        ({"command": "true", "cwd": "/nowhere"}, "/nowhere"),
        ({"command": "true", "user": "stranger"}, "stranger"),
        ({"argv": ["no-such-program"]}, "no-such-program"),
    ],
)
def test_a_bad_exec_is_named(server, sandbox, body, name):
    path = f"/airlock/v1/sandboxes/{sandbox.sandbox_id}/exec"
    assert_refused(server.api("POST", path, body), name)


@pytest.mark.parametrize(
    "body",
    [b"", b"\0\0", struct.pack(">BI", 0, 0xFFFFFFFF), frame([]), frame({"process": {"cmd": 1}})],
    ids=["empty", "cut short", "too long", "not an object", "wrong type"],
)
def test_a_bad_frame_ends_its_stream_with_an_error(envd, body):
    with envd.stream("Start", body) as events:
        assert events.trailer["error"]["code"] in ("invalid_argument", "resource_exhausted")


@pytest.mark.parametrize("path", ["nul\0", "x" * 5000, "/proc/version/below"], ids=range(3))
def test_a_path_that_cannot_be_is_refused(envd, path):
    assert 400 <= envd.upload(path, b"data").status < 500
