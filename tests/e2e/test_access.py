"""How a request finds its sandbox, and who may reach which."""

import os
from pathlib import Path

import pytest

from support.envd import Envd
from support.http import request
from support.waiting import in_parallel


def test_a_sandbox_is_found_in_each_of_the_four_ways(server, sandbox, create):
    for each in (sandbox, create()):
        each.files.write("/tmp/who", each.sandbox_id)
        envd = Envd(server, each.sandbox_id)
        url = f"{server.url}/files?path=/tmp/who"
        token = {"X-Access-Token": envd.token}
        replies = {
            "headers": request("GET", url, headers=envd.headers),
            "token": request("GET", url, headers=token),
            "signature": request("GET", each.download_url("/tmp/who")),
            "host": request("GET", url, headers=token | {"Host": each.get_host(49983)}),
        }
        found = {way: reply.body.decode() for way, reply in replies.items()}
        assert found == dict.fromkeys(replies, each.sandbox_id)


def test_a_token_opens_only_its_own_sandbox(server, sandbox, envd, create):
    stranger = Envd(server, create().sandbox_id).token
    for token in (None, "wrong", stranger, server.access["apiKey"]):
        envd.request("GET", "/envs", headers={"X-Access-Token": token}).expect(401)
        by_host = {"X-Access-Token": token, "Host": sandbox.get_host(49983)}
        request("GET", f"{server.url}/envs", headers=by_host).expect(401)
    assert envd.request("GET", "/envs").expect(200).json["FROM_CREATE"] == "create"


@pytest.mark.parametrize("key", [None, "", "e2b_" + "0" * 40])
def test_the_api_always_wants_a_key(server, key):
    for method, path in [("GET", "/v2/sandboxes"), ("POST", "/airlock/v1/sandboxes")]:
        reply = request(method, server.url + path, {}, {"X-API-KEY": key})
        assert reply.expect(401).json["code"] == 401


@pytest.fixture
def other_key(server):
    project = server.admin("POST", "/projects", {"name": f"p{os.urandom(4).hex()}"}).json
    yield server.admin("POST", "/api-keys", {"project": project["name"]}).json
    server.admin("DELETE", f"/projects/{project['id']}").expect(204)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/sandboxes/{}", None),
        ("GET", "/sandboxes/{}/metrics", None),
        ("GET", "/sandboxes/{}/logs", None),
        ("POST", "/sandboxes/{}/timeout", {"timeout": 1}),
        ("POST", "/v2/sandboxes/{}/connect", {}),
        ("POST", "/airlock/v1/sandboxes/{}/exec", {"command": "true"}),
        ("POST", "/airlock/v1/sandboxes/{}/processes/1/signal", {"signal": 9}),
        ("DELETE", "/sandboxes/{}", None),
    ],
)
def test_another_projects_sandbox_looks_like_a_missing_one(
    server, sandbox, other_key, method, path, body
):
    def answer(sandbox_id):
        reply = server.api(method, path.format(sandbox_id), body, key=other_key["key"])
        return reply.expect(404).body.replace(sandbox_id.encode(), b"ID")

    assert answer(sandbox.sandbox_id) == answer("z" * len(sandbox.sandbox_id))
    assert server.api("GET", "/v2/sandboxes", key=other_key["key"]).json == []
    assert sandbox.is_running()


def test_a_key_is_shown_once_stored_nowhere_and_dead_once_deleted(server, other_key):
    key = other_key["key"]
    server.api("GET", "/v2/sandboxes", key=key).expect(200)
    assert key.encode() not in server.admin("GET", "/api-keys").expect(200).body
    for file in [server.log, *filter(Path.is_file, (server.data / "state").iterdir())]:
        assert key.encode() not in file.read_bytes()
    server.admin("DELETE", f"/api-keys/{other_key['id']}").expect(204)
    server.api("GET", "/v2/sandboxes", key=key).expect(401)


def test_revoking_the_key_of_airlock_env_gives_it_a_new_one(start_server):
    server = start_server(warm=0)
    (key,) = server.admin("GET", "/api-keys?project=default").json
    server.cli("api-key", "rm", key["id"])
    server.api("GET", "/v2/sandboxes").expect(401)
    server.api("GET", "/v2/sandboxes", key=server.sdk_environment()["E2B_API_KEY"]).expect(200)


def test_airlocks_own_create_refuses_a_field_that_it_does_not_know(server):
    reply = server.api("POST", "/airlock/v1/sandboxes", {"template": "python"}).expect(400)
    assert "template is not a known field" in reply.json["message"]


def test_a_projects_key_does_not_administer(server):
    assert server.api("GET", "/airlock/v1/projects").status in (401, 403)
    assert server.api("POST", "/airlock/v1/api-keys", {"project": "default"}).status in (401, 403)


def test_an_idempotency_key_makes_one_sandbox_however_often_it_is_sent(server):
    before = server.sandboxes()
    headers = {"Idempotency-Key": os.urandom(8).hex()}

    def send(timeout):
        body = {"templateID": "base", "timeout": timeout}
        return server.api("POST", "/v2/sandboxes", body, headers=headers)

    racing = in_parallel(send, [9000] * 4)
    replay = send(9000).expect(201).json
    for reply in racing:
        assert reply.json == replay or reply.json["error_code"] == "idempotency_in_progress"
    assert send(9001).expect(409).json["error_code"] == "idempotency_request_mismatch"
    assert server.sandboxes() - before == {replay["sandboxID"]}
    server.kill(replay["sandboxID"])
