"""The console's links and sessions, and the headers of its files, with no browser."""

import json

import pytest

from support.http import request
from support.waiting import in_parallel
from support.web_console import link_of, sign_in

SESSION = "/airlock/v1/console/session"
NODES = "/airlock/v1/console/nodes"


def test_a_link_is_no_key_and_works_once_however_many_try(server):
    link = link_of(server.cli("console").stdout.decode())
    server.api("GET", "/v2/sandboxes", key=link).expect(401)
    replies = in_parallel(lambda _: sign_in(server, link), range(8))
    assert sorted(reply.status for reply in replies) == [201] + [401] * 7
    (session,) = (reply.json for reply in replies if reply.status == 201)
    server.api("GET", "/v2/sandboxes", key=session["token"]).expect(200)
    sign_in(server, session["token"]).expect(401)


def test_a_session_has_nothing_of_the_administrators_but_the_list_of_nodes(server):
    made = json.loads(server.cli("console", "--json").stdout)
    session = sign_in(server, link_of(made["url"])).expect(201).json
    assert (session["project"], session["seesNodes"]) == ("default", True)
    token = session["token"]
    server.api("GET", NODES, key=token).expect(200)
    for method, path in [("GET", "api-keys"), ("GET", "nodes"), ("POST", "console/links")]:
        server.api(method, f"/airlock/v1/{path}", key=token).expect(403)
    server.api("DELETE", SESSION, key=token).expect(204)
    server.api("GET", "/v2/sandboxes", key=token).expect(401)


def test_a_keys_link_is_for_its_own_project_and_ends_with_the_key(server, sandbox):
    server.admin("POST", "/projects", {"name": "visitors"}).expect(201)
    key = server.admin("POST", "/api-keys", {"project": "visitors"}).expect(201).json
    remote = {"E2B_API_URL": server.url, "E2B_API_KEY": key["key"]}
    first, second = (link_of(server.cli("console", env=remote).stdout.decode()) for _ in "12")
    session = sign_in(server, first).expect(201).json
    assert (session["project"], session["seesNodes"]) == ("visitors", False)
    server.api("GET", NODES, key=session["token"]).expect(403)
    server.api("GET", f"/sandboxes/{sandbox.sandbox_id}", key=session["token"]).expect(404)
    other = {"project": "default"}
    server.api("POST", "/airlock/v1/console/links", other, key=key["key"]).expect(403)

    server.admin("DELETE", f"/api-keys/{key['id']}").expect(204)
    server.api("GET", SESSION, key=session["token"]).expect(401)
    sign_in(server, second).expect(401)
    server.admin("DELETE", "/projects/visitors").expect(204)
    assert b"visitors" in server.cli("console", "--project", "visitors", expect=1).stderr


@pytest.mark.parametrize("path", ["", "/", "/index.html", "/icon.svg", "/xterm/xterm.js"])
def test_nothing_may_frame_the_console_or_run_inline_in_it(server, path):
    headers = request("GET", f"{server.url}/console{path}").expect(200).headers
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and "Set-Cookie" not in headers


@pytest.mark.parametrize("path", ["absent.js", "../openapi.json", "%2e%2e/openapi.json", "lib"])
def test_only_the_consoles_files_are_served(server, path):
    request("GET", f"{server.url}/console/{path}").expect(404)
