"""Hooks for schemathesis, which runs in an environment of its own.

They aim its calls at things that the test has made, so that it gets past "not found", harms nothing
of another test's, and has the server dial nobody. A value that is malformed on purpose is kept.
"""

import json
import os
import re

import schemathesis

OWN = json.loads(os.environ["AIRLOCK_TEST_OWN"])
WELL_FORMED = {
    "sandboxID": r"[a-z0-9]{1,40}",
    "checkpointID": r"[a-z0-9]{1,40}",
    "keyID": r"[a-z0-9]{1,40}",
    "project": r"[a-z0-9][a-z0-9_-]{0,62}",
    "secret": r"[A-Za-z0-9_-]{1,128}",
    "node": r"(?s).+",
    "pid": r"[1-9][0-9]{0,8}",
}

links = []


def path_values(case):
    name = case.operation.definition.raw["operationId"]
    # A browser and a tunnel connect to what they are told to, so they get no sandbox.
    dials = "/browser/" in case.path or "/ports/" in case.path
    return OWN["paths"] | OWN["pathsOf"].get(name, {}) | ({"sandboxID": "absent"} if dials else {})


def steer_path(case):
    values = path_values(case)
    for name, value in case.path_parameters.items():
        if name in WELL_FORMED and re.fullmatch(WELL_FORMED[name], str(value)):
            case.path_parameters[name] = values[name]


def steer_scope(fields):
    sandbox = fields.get("sandbox")
    if isinstance(sandbox, str) and re.fullmatch(WELL_FORMED["sandboxID"], sandbox):
        fields["sandbox"] = OWN["paths"]["sandboxID"]
        # OpenAPI cannot say that two parameters exclude each other.
        fields.pop("organization", None)


def steer_body(name, body):
    if name == "createSandbox":
        # Another template or size would be downloaded or booted.
        for field, value in {"templateID": "base", "cpuCount": 1, "memoryMB": 1024}.items():
            if body.get(field) and type(body[field]) is type(value):
                body[field] = value
        if isinstance(body.get("network"), dict):
            body["network"].pop("egressProxy", None)
    elif name == "setProjectKey" and ":" in str(body.get("key")):
        body["key"] = "local"
    elif name == "createApiKey" and isinstance(body.get("project"), str):
        body["project"] = OWN["paths"]["project"]
    elif name == "signIn" and isinstance(body.get("link"), str) and links:
        body["link"] = links.pop()


@schemathesis.hook
def before_call(context, case, kwargs):
    name = case.operation.definition.raw["operationId"]
    steer_path(case)
    steer_scope(case.query)
    if isinstance(case.body, dict):
        steer_scope(case.body)
        steer_body(name, case.body)
    # What cannot be guessed, or is slow, is given to the operation's first call alone.
    for part, value in OWN["once"].pop(name, {}).items():
        setattr(case, part, value)


@schemathesis.hook
def after_call(context, case, response):
    name = case.operation.definition.raw["operationId"]
    if name == "makeConsoleLink" and response.status_code == 201:
        links.append(response.json()["url"].split("#link=")[1])
    if response.request.method == case.operation.method.upper():
        with open("calls", "a") as calls:
            print(name, response.status_code, file=calls)
