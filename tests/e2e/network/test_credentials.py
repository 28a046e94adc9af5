"""Secrets as a sandbox uses them. `airlock verify` tries to steal them."""

import base64
import json
import os
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import websockets.sync.server

from support.lan import only
from support.waiting import eventually, in_background, patience, wait_for
from verify.origin import ECHO_PORT
from verify.search import file_blocks, found_in

SECRETS = "/airlock/v1/secrets"
RECORD = "https://web.test/record"
VERSIONS = [("--http1.1", "1.1"), ("--http2", "2.0")]


def new_value():
    return "sk-" + os.urandom(12).hex()


def put(server, name, value, **terms):
    key = server.access["adminKey"] if "organization" in terms else None
    return server.api("PUT", f"{SECRETS}/{name}", {"value": value, **terms}, key=key)


def attach(server, sandbox, *names):
    reply = server.api("PUT", f"/airlock/v1/sandboxes/{sandbox}/secrets", {"secrets": names})
    assert reply.status in (200, 204), reply.body


def audit(server, query=""):
    """Oldest first."""
    return server.api("GET", f"/airlock/v1/secret-audit?{query}").expect(200).json[::-1]


def logins(requests):
    return [each["headers"].get("authorization") for each in requests]


@pytest.fixture(scope="module")
def guest(server, web):
    sandbox = server.create(network=only("web.test", "git.test", "chat.test"))
    yield sandbox
    server.kill(sandbox)


@pytest.fixture
def name(server):
    """Of a secret that the test may make."""
    name = f"key_{os.urandom(4).hex()}"
    yield name
    server.api("DELETE", f"{SECRETS}/{name}")


@pytest.fixture
def lend(server, guest, name):
    """Sets the secret, lets `guest` use it, and gives its value."""

    def lend(value=None, **terms):
        value = value or new_value()
        put(server, name, value, **{"hosts": ["web.test"]} | terms).expect(200)
        attach(server, guest, name)
        return value

    yield lend
    attach(server, guest)


@pytest.fixture
def curl(server, guest):
    """Makes each request, given as curl's arguments, with one process. Gives all that it prints."""

    def curl(*requests, options="", sandbox=guest):
        line = " --next ".join(f"-sS {options} {each}" for each in requests)
        return server.output(sandbox, f"curl {line}")

    return curl


@pytest.fixture
def statuses(curl):
    def statuses(*requests, **more):
        output = curl(*requests, options="-o /dev/null -w '%{http_code} '", **more)
        return [int(each) for each in output.split()]

    return statuses


@pytest.mark.parametrize(("flag", "version"), VERSIONS)
def test_the_header_is_set_on_any_method_and_bodies_pass_unchanged(
    lend, name, curl, recorded, flag, version
):
    value, placeholder = lend(), f"airlock-secret-{name}"
    methods = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"]
    replies = curl(
        *(f"-X {method} -d {placeholder} {RECORD}" for method in methods),
        f"--compressed {RECORD}?gzip",
        f"-I {RECORD}",
        options=f"{flag} -H 'Authorization: Bearer {placeholder}'",
    )
    requests = recorded()
    assert [each["method"] for each in requests] == [*methods, "GET", "HEAD"]
    assert {each["httpVersion"] for each in requests} == {version}
    assert set(logins(requests)) == {f"Bearer {value}"}
    assert [each["body"] for each in requests] == [placeholder] * len(methods) + ["", ""]
    assert replies.count(f'"Bearer {"*" * len(value)}"') == len(methods) + 1
    assert value not in replies


@pytest.mark.parametrize(("flag", "_"), VERSIONS)
def test_large_bodies_and_many_requests_at_once_pass_whole(server, guest, lend, recorded, flag, _):
    value = lend()
    script = f"""set -e; seq 200000 >numbers
curl -sS {flag} -T numbers {RECORD} | tr -dc '0-9*' | tail -c 12
curl -sS {flag} -Z --parallel-max 4 -o /dev/null '{RECORD}?[1-40]'"""
    assert server.output(guest, script) == "199999200000"
    upload, *others = recorded()
    assert upload["body"].split() == [str(number) for number in range(1, 200001)]
    assert logins([upload, *others]) == [f"Bearer {value}"] * 41


def test_basic_and_any_other_header(lend, name, curl, recorded):
    def basic(login):
        return "Basic " + base64.b64encode(login.encode()).decode()

    value = lend(basicUser="robot")
    reply = curl(RECORD)
    assert logins(recorded()) == [basic(f"robot:{value}")]
    assert not found_in([reply.encode()], value)

    value = lend(header="X-Key: key={};")
    reply = curl(f"-H 'x_key: mine' -H 'X-KEY: mine' -H 'Authorization: own' {RECORD}")
    (request,) = recorded()
    assert request["headers"]["x-key"] == f"key={value};"
    assert "x_key" not in request["headers"] and logins([request]) == ["own"]

    value = lend(header="Authorization: Bearer {}")
    reply = curl(f"-u me:airlock-secret-{name} {RECORD}", f"-u airlock-secret-{name}: {RECORD}")
    assert logins(recorded()) == [basic(f"me:{value}"), basic(f"{value}:")]
    assert not found_in([reply.encode()], value)


def test_a_websockets_handshake_gets_the_header_and_an_echo_in_a_frame_is_masked(
    server, guest, hosts, lend
):
    def tell(connection):
        seen.append(connection.request.headers["Authorization"])
        connection.send([seen[0][:12], seen[0][12:]])
        connection.send(connection.recv().upper())

    seen, value = [], lend(hosts=["chat.test"])
    listener = hosts.lan.listen(hosts.add("chat.test"), 443)
    tls = hosts.authority.server_context("chat.test")
    program = """
const chat = new WebSocket("wss://chat.test/");
chat.onopen = () => chat.send("bye");
chat.onmessage = ({ data }) => console.log(data);
"""
    with websockets.sync.server.serve(tell, sock=listener, ssl=tls) as origin:
        threading.Thread(target=origin.serve_forever, daemon=True).start()
        output = server.output(guest, "node --experimental-websocket -", stdin=program)
    assert seen == [f"Bearer {value}"]
    assert output == f"Bearer {'*' * len(value)}\nBYE\n"


def test_git_pushes_with_the_placeholder_for_a_password(server, make, web, name):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], text=True)

    git("init", "-q", "--bare", "-b", "main", web / "lent.git")
    put(server, name, "secret", hosts=["git.test"]).expect(200)
    sandbox = make(only("git.test"), secrets=[f"GIT_TOKEN={name}"])
    push = 'GIT_TERMINAL_PROMPT=0 git push -q "https://user:$GIT_TOKEN@git.test/lent.git" main'
    commit = "git -c user.name=a -c user.email=a@a.test commit -qm first"
    output = server.output(
        sandbox,
        f"git init -q -b main . && head -c 2000000 /dev/urandom >big && git add big && {commit}"
        f" && {push} && echo $GIT_TOKEN && git rev-parse main",
    )
    assert output == f"airlock-secret-{name}\n" + git("-C", web / "lent.git", "rev-parse", "main")
    attach(server, sandbox)
    assert "Authentication failed" in server.exec(sandbox, push)["stderr"]


def test_a_rotation_or_deletion_holds_on_an_open_connection_when_its_call_returns(
    server, guest, lend, name, recorded
):
    # Each upload waits for its pipe to be opened, and all share one connection.
    def let_go(step):
        server.output(guest, f": >step{step}")
        return logins(wait_for(recorded))

    first = lend()
    server.output(guest, "rm -f step?; mkfifo step1 step2 step3")
    line = f"curl -sS --http1.1 -w '%{{num_connects}}\\n' -T 'step[1-3]' {RECORD}"
    result = in_background(server.output, guest, line)
    assert let_go(1) == [f"Bearer {first}"]
    second = new_value()
    assert put(server, name, second).expect(200).json["version"] == 2
    assert let_go(2) == [f"Bearer {second}"]
    server.api("DELETE", f"{SECRETS}/{name}").expect(204)
    assert let_go(3) == [None]
    assert [each[-1] for each in result.result(patience()).splitlines()] == ["1", "0", "0"]


def test_an_echo_of_an_earlier_value_is_still_masked(lend, curl, web):
    first = lend()
    lend()
    (web / "stale").write_text(f"<{first}>")
    assert curl("https://web.test/stale") == f"<{'*' * len(first)}>"


@pytest.mark.parametrize(("flag", "_"), VERSIONS)
def test_a_deletion_cuts_an_open_stream_and_a_rotation_does_not(
    server, guest, lend, name, curl, flag, _
):
    def open_stream():
        server.output(guest, "rm -f events")
        line = f"curl -sSN {flag} -o events https://web.test/events"
        stream = in_background(server.exec, guest, line)
        wait_for(lambda: server.exec(guest, "test -s events")["exitCode"] == 0)
        return stream

    lend()
    stream = open_stream()
    lend()
    curl("https://web.test/release")
    assert stream.result(patience())["exitCode"] == 0

    stream = open_stream()
    server.api("DELETE", f"{SECRETS}/{name}").expect(204)
    assert stream.result(patience())["exitCode"] in (18, 56, 92)


def test_the_narrowest_scope_wins(server, guest, lend, name, curl, recorded):
    def sent():
        curl(RECORD)
        return logins(recorded())[0]

    projects = server.admin("GET", "/projects").expect(200).json
    (organization,) = [each["organization"] for each in projects if each["name"] == "default"]
    wide, narrow, hosts = new_value(), new_value(), ["web.test"]
    body = {"value": wide, "hosts": hosts, "organization": organization}
    server.api("PUT", f"{SECRETS}/{name}", body).expect(403)
    assert put(server, name, **body).expect(200).json["scope"] == "organization"
    attach(server, guest, name)
    assert sent() == f"Bearer {wide}"
    middle = lend()
    assert sent() == f"Bearer {middle}"
    put(server, name, narrow, hosts=hosts, sandbox=guest).expect(200)
    assert sent() == f"Bearer {narrow}"

    server.api("DELETE", f"{SECRETS}/{name}?sandbox={guest}").expect(204)
    attach(server, guest, name)
    assert sent() == f"Bearer {middle}"
    server.api("DELETE", f"{SECRETS}/{name}").expect(204)
    assert sent() == f"Bearer {wide}"
    server.admin("DELETE", f"/secrets/{name}?organization={organization}").expect(204)
    assert sent() is None


def test_a_sandboxs_own_secret_needs_no_attaching_and_is_no_others(
    server, make, name, curl, recorded, guest
):
    value, owner = new_value(), make(only("web.test"))
    put(server, name, value, hosts=["web.test", "git.test"], sandbox=owner).expect(200)
    curl(RECORD, sandbox=owner)
    curl(RECORD)
    assert "does not allow" in curl("https://git.test/record", sandbox=owner)
    assert logins(recorded()) == [f"Bearer {value}", None]
    refusal = server.api("POST", "/airlock/v1/sandboxes", {"secrets": [name]}).expect(400)
    assert name in refusal.json["message"]


def test_it_is_lent_only_for_its_methods_and_paths(lend, name, statuses, recorded):
    value = lend(methods=["POST"], paths=["/record/mine"])
    others = [f"{RECORD}/mine", f"-d x {RECORD}/mineral", "-d x http://web.test/record/mine"]
    assert statuses(f"-d x {RECORD}/mine/1", *others) == [200] * 4
    assert logins(recorded()) == [f"Bearer {value}", None, None, None]
    asking = f"-H 'Authorization: Bearer airlock-secret-{name}'"
    assert statuses(*(f"{asking} {each}" for each in others)) == [403, 403, 200]
    assert logins(recorded()) == [f"Bearer airlock-secret-{name}"]


def test_it_is_refused_once_it_has_expired(lend, curl, statuses, recorded):
    def in_seconds(seconds):
        return (datetime.now(UTC) + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")

    value = lend(expiresAt=in_seconds(3600))
    assert statuses(RECORD) == [200]
    eventually(lambda: lend(value, expiresAt=in_seconds(patience(3))))
    wait_for(lambda: statuses(RECORD) == [403])
    assert set(logins(recorded())) == {f"Bearer {value}"}
    assert "expired at" in curl(RECORD)
    assert not recorded()
    lend(value, expiresAt="never")
    assert statuses(RECORD) == [200]


def test_past_a_rate_limit_the_guest_gets_429_with_retry_after(
    server, make, lend, name, curl, statuses, recorded
):
    lend(rateLimits=["3/h", "sandbox=2/h"])
    assert statuses(RECORD, RECORD, RECORD) == [200, 200, 429]
    for flag, _ in VERSIONS:
        wait = curl(f"{flag} -o /dev/null -w '%header{{retry-after}}' {RECORD}")
        assert 60 < int(wait) <= 3600
    other = make(only("web.test"), secrets=[name])
    assert statuses(RECORD, RECORD, sandbox=other) == [200, 429]
    assert len(recorded()) == 3
    assert len(audit(server, f"sandbox={other}&refused=true")) == 1

    lend(rateLimits=["1/s"])
    assert 429 in statuses(*[RECORD] * 20)
    wait_for(lambda: statuses(RECORD) == [200])


def test_the_audit_log_has_each_change_use_and_refusal_and_no_value(
    server, guest, lend, name, statuses
):
    first, asking = lend(paths=["/record"]), f"-H 'Authorization: airlock-secret-{name}'"
    statuses(f"-d x {RECORD}?query", f"{asking} https://web.test/x", "http://web.test/record")
    second = lend()
    statuses(RECORD, f"{asking} http://web.test/record")
    attach(server, guest)
    server.api("DELETE", f"{SECRETS}/{name}").expect(204)

    entries = [each for each in audit(server) if each.get("secret") == name]
    assert [(each["action"], each.get("reason", ""), each["version"]) for each in entries] == [
        ("set", "", 1),
        ("attach", "", 1),
        ("use", "", 1),
        ("use", "secret-request", 1),
        ("set", "", 2),
        ("use", "", 2),
        ("use", "secret-cleartext", 2),
        ("detach", "", 2),
        ("delete", "", 2),
    ]
    assert all(each["who"] and each["allowed"] == ("reason" not in each) for each in entries)
    use = {"sandboxID": guest, "host": "web.test", "port": 443, "method": "POST", "path": "/record"}
    assert entries[2].items() >= use.items()
    assert audit(server, f"sandbox={guest}&refused=true&limit=2") == [entries[3], entries[6]]

    export = server.api("GET", "/airlock/v1/secret-audit?format=jsonl").expect(200).body
    lines = [json.loads(line) for line in export.splitlines()]
    assert [each for each in lines if each.get("secret") == name] == entries
    assert not found_in([export, server.log.read_bytes()], first, second)


def test_the_database_holds_neither_a_secret_nor_a_variable_in_the_clear(server, make, name):
    value, variable, label = new_value(), new_value(), new_value()
    put(server, name, value, hosts=["web.test"]).expect(200)
    sandbox = make(envVars={"A": variable}, metadata={"a": label})
    assert server.output(sandbox, "echo $A") == f"{variable}\n"
    database = file_blocks(*server.data.glob("state/airlock.db*"))
    assert found_in(database, value, variable, label) == {label}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"value": "hush\nX-Other: 1"}, "value holds a line break"),
        ({"value": "hush\rhush\n"}, "value holds a line break"),
        ({"value": "\n"}, "value is empty"),
        ({"header": "Host: {}"}, '"Host" is not one that can be set'),
        ({"header": "content-length"}, '"content-length" is not one that can be set'),
        ({"header": "Transfer-Encoding: {}"}, '"Transfer-Encoding" is not one that can be set'),
        ({"header": "X-Key: {}\r\nHost: b.test"}, '"X-Key" holds a control character'),
        ({"hosts": []}, "hosts"),
        ({"hosts": ["203.0.113.10"]}, "is not a host name"),
        ({"rateLimits": ["often"]}, "rateLimits"),
    ],
)
def test_what_could_break_a_request_is_refused_by_name(server, name, fields, words):
    refusal = put(server, name, **{"value": "hush", "hosts": ["web.test"]} | fields).expect(400)
    assert words in refusal.json["message"] and b"hush" not in refusal.body
    server.api("GET", f"{SECRETS}/{name}").expect(404)


def test_a_value_that_is_piped_to_the_command_is_used_by_run(server, name, recorded):
    value = new_value()
    server.cli("secret", "set", name, "--host", "web.test", stdin=f"{value}\n".encode())
    script = f'echo ${name.upper()}; curl -sS -H "Authorization: Bearer ${name.upper()}" {RECORD}'
    output = server.cli("run", "--allow", "web.test", "--secret", name, "--", "sh", "-c", script)
    assert logins(recorded()) == [f"Bearer {value}"]
    assert output.stdout.startswith(f"airlock-secret-{name}\n".encode())
    assert value.encode() not in output.stdout + server.cli("secret", "ls").stdout


def test_no_use_goes_unlogged_and_secrets_outlive_the_server(start_server, hosts, a, b):
    server, value = start_server(hosts.settings(), warm=0), new_value()
    put(server, "kept", value, hosts=["a.test"]).expect(200)
    sandbox = server.create(network=only("a.test", f"b.test:{ECHO_PORT}"), secrets=["kept"])
    call = "curl -sS -o /dev/null -w 'status %{http_code}\\n' https://a.test"
    loop = f"while [ ! -e stop ]; do {call}; done >/dev/tcp/b.test/{ECHO_PORT}; touch stopped"
    server.output(sandbox, f"({loop}) &>/dev/null &")

    def comes(status):
        b.forget()
        wait_for(lambda: b.got(f"status {status}"))

    comes(200)
    with closing(sqlite3.connect(server.data / "state/airlock.db", patience())) as database:
        database.execute("BEGIN IMMEDIATE")
        comes(503)
    comes(200)
    server.end(signal.SIGKILL)
    comes(503)
    server.start_again()
    comes(200)

    server.output(sandbox, "touch stop; until [ -e stopped ]; do sleep 0.1; done")
    uses = [each for each in audit(server) if each["action"] == "use" and each["allowed"]]
    assert 3 <= a.requests == a.received.count(f"Bearer {value}\r\n".encode()) <= len(uses)
    server.api("DELETE", f"{SECRETS}/kept").expect(204)
