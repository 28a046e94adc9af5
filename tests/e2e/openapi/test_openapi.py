"""The OpenAPI document, against the routes in the source and against the server."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from support import CHECKOUT
from support.http import request
from support.server import Client
from support.waiting import patience
from support.web_console import link_of, sign_in

HERE = Path(__file__).parent
ROUTE = re.compile(r'\{"([A-Z]+)",\s+"(/airlock/v1/[^"]*)",\s+\w+(?:,\s+Key::(\w+))?\}')
PATH = re.compile(r'"(/airlock/v1/[^"]*)"')
SCHEMES = {
    "project": {"projectKey"},
    "admin": {"adminKey"},
    "either": {"projectKey", "adminKey"},
    "session": {"consoleSession"},
    "none": set(),
}


@pytest.fixture(scope="module")
def document(server):
    return request("GET", f"{server.url}/airlock/v1/openapi.json").expect(200).json


def operations_in(document):
    """By the method and the path's pattern, as the server's tables spell them."""
    for path, item in document["paths"].items():
        pattern = re.sub(r"{\w+}|(?<=/browser/)\w+", "{}", path)
        for method in item.keys() - {"parameters"}:
            yield (method.upper(), pattern), item[method]


def test_it_has_every_route_with_its_kind_of_key_and_no_other(document):
    source = "".join(path.read_text() for path in CHECKOUT.glob("src/api/**/*.[ch]*"))
    in_tables = {(method, path): key or "project" for method, path, key in ROUTE.findall(source)}
    operations = list(operations_in(document))
    described = {route for route, _ in operations}
    assert in_tables.keys() <= described
    # A few routes are in no table, and have one method each.
    assert set(PATH.findall(source)) == {path for _, path in described}
    assert not {path for _, path in described - in_tables.keys()} & {path for _, path in in_tables}
    for route, operation in operations:
        if route in in_tables:
            schemes = set().union(*operation.get("security", document["security"]))
            assert schemes == SCHEMES[in_tables[route]], route


def test_it_has_the_servers_version_and_every_action_of_the_browser(server, document):
    assert document["info"]["version"] == server.status()["version"]
    refusal = server.api("POST", "/airlock/v1/sandboxes/absent/browser/absent").expect(400).json
    actions = {path.split("/browser/")[1] for path in document["paths"] if "/browser/" in path}
    assert actions == set(refusal["message"].split("those are ")[1].split(", "))


@pytest.fixture
def tenant(server):
    """A client of a project of its own. Every project that appears meanwhile is removed."""

    def projects():
        return {each["name"] for each in server.admin("GET", "/projects").expect(200).json}

    before = projects()
    for name in ("fuzzed", "managed", "locked", "doomed"):
        server.admin("POST", "/projects", {"name": name, "organization": "fuzzers"}).expect(201)
    server.admin("PUT", "/projects/fuzzed/quota", {"sandboxes": 4}).expect(204)
    server.admin("PUT", "/projects/fuzzed/durability", {"durability": "none"}).expect(204)
    client = Client()
    key = server.admin("POST", "/api-keys", {"project": "fuzzed"}).expect(201).json["key"]
    client.url, client.access = server.url, server.access | {"apiKey": key}
    yield client
    client.clear()
    for name in projects() - before:
        server.admin("DELETE", f"/projects/{name}").expect(204)


def new_session(client):
    made = client.admin("POST", "/console/links", {"project": "fuzzed"}).expect(201).json
    return sign_in(client, link_of(made["url"])).expect(201).json["token"]


def things_to_aim_at(client):
    """Generated commands run in one sandbox, and generated hosts are allowed for another."""
    runner, subject = client.create(), client.create()
    spare, kept = client.checkpoint(subject, memory=False), client.checkpoint(subject)
    sleep = {"argv": ["sleep", "infinity"], "stream": True}
    with client.call("POST", f"/airlock/v1/sandboxes/{runner}/exec", sleep) as call:
        pid = json.loads(call.connection.getresponse().readline())["pid"]
    upload = urlsplit(client.api("GET", "/templates/base/files/abc").expect(201).json["url"])
    secret = {"value": "swordfish", "hosts": ["api.test"]}
    client.api("PUT", "/airlock/v1/secrets/known", secret).expect(200)
    key = client.admin("POST", "/api-keys", {"project": "managed"}).expect(201).json["id"]
    return {
        "paths": {"sandboxID": subject, "checkpointID": spare, "pid": pid, "secret": "known"}
        | {"project": "managed", "keyID": key, "node": "absent"},
        "pathsOf": {
            "exec": {"sandboxID": runner},
            "signalCommand": {"sandboxID": runner},
            "revokeProjectKey": {"project": "locked"},
            "enableProjectKey": {"project": "locked"},
            "deleteProject": {"project": "doomed"},
        },
        "once": {
            "rollBack": {"body": {"checkpointID": kept}},
            "makeConsoleLink": {"body": {}},
            "putUpload": {
                "path_parameters": {"projectID": upload.path.split("/")[-2], "hash": "abc"},
                "query": dict(parse_qsl(upload.query)),
            },
        },
    }


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("schemathesis"), reason="schemathesis is not on the PATH")
def test_schemathesis_finds_nothing(tenant, document, tmp_path):
    variables = {
        "SCHEMATHESIS_HOOKS": str(HERE / "steering.py"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "AIRLOCK_TEST_OWN": json.dumps(things_to_aim_at(tenant)),
        "AIRLOCK_TEST_KEY": tenant.access["apiKey"],
        "AIRLOCK_TEST_ADMIN_KEY": tenant.access["adminKey"],
        "AIRLOCK_TEST_SESSION": new_session(tenant),
    }
    command = ["schemathesis", "--config-file", HERE / "schemathesis.toml", "run"]
    command += [f"{tenant.url}/airlock/v1/openapi.json", f"--request-timeout={patience()}"]
    command += [f"--seed={os.environ.get('AIRLOCK_TEST_SEED', '1')}"]
    ran = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=False)
    assert ran.returncode == 0

    # Refusals alone would show nothing of the answers' schemas.
    calls = map(str.split, (tmp_path / "calls").read_text().splitlines())
    succeeded = {name for name, status in calls if status.startswith("2")}
    for (_, path), operation in operations_in(document):
        if not re.search(r"/(browser/|ports/|nodes/|stop$|openapi)", path):
            assert operation["operationId"] in succeeded
