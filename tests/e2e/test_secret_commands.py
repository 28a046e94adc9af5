"""`airlock secret`, and `airlock audit --secrets`."""

import json
import os
import select
import termios

import pytest

from support.waiting import patience, wait_for


@pytest.fixture
def name(server):
    name = f"S{os.urandom(4).hex().upper()}"
    yield name
    server.cli("secret", "rm", name, expect=None)


def listed(server, name, *scope):
    everything = json.loads(server.cli("secret", "ls", "--json", *scope).stdout)
    return [each for each in everything if each["name"] == name]


def test_set_keeps_the_terms_that_it_leaves_out_and_lifts_those_it_names(server, name):
    terms = ["--host", "a.test", "--host", "b.test", "--header", "X-Key: {}", "--method", "GET"]
    terms += ["--path", "/v1", "--rate", "sandbox=5/10s", "--expires", "2099-01-02"]
    server.cli("secret", "set", name, *terms, stdin=b"hush-1\n")
    server.cli("secret", "set", name, stdin=b"hush-2\r\n")
    table = server.cli("secret", "ls").stdout.decode()
    (row,) = [line.split() for line in table.splitlines() if line.startswith(name)]
    assert " ".join(row[1:-1]) == (
        "project header 2 a.test,b.test GET /v1 sandbox=5/10s 2099-01-02T00:00:00Z"
    )

    lifted = ["--method", "any", "--path", "/", "--rate", "none", "--expires", "never", "--json"]
    secret = json.loads(server.cli("secret", "set", name, *lifted, stdin=b"hush-3").stdout)
    assert [secret] == listed(server, name)
    assert not any(secret[each] for each in ("methods", "paths", "rateLimits", "expiresAt"))
    assert secret["header"] == "X-Key: {}"

    assert b"absent" in server.cli("secret", "rm", "absent", name, expect=1).stderr
    assert listed(server, name) == []
    export = server.cli("audit", "--secrets", "--jsonl").stdout
    entries = [json.loads(line) for line in export.splitlines()]
    assert [each["action"] for each in entries if each.get("secret") == name] == [
        *["set"] * 3,
        "delete",
    ]
    newest = server.cli("audit", "--secrets", "-n", "1").stdout.decode().splitlines()[1:]
    assert [line.split()[1:4] for line in newest] == [["delete", name, "allowed"]]
    assert b"hush" not in export + table.encode()


@pytest.mark.parametrize(
    ("arguments", "value", "status", "cause"),
    [
        (["A", "hush", "--host", "a.test"], b"", 2, b"stdin"),
        (["A", "--value=hush"], b"", 2, b"--value"),
        (["A=hush", "--host", "a.test"], b"hush", 1, b"name"),
        (["A", "--host", "a.test"], b"", 1, b"empty"),
        (["A", "--host", "a.test"], b"hush\nhush\n", 1, b"line break"),
        (["A", "--host", "a.test"], b"hush\xff", 1, b"UTF-8"),
        (["A"], b"hush", 1, b"host"),
        (["A", "--host", "a.test", "--header", "Host: {}"], b"hush", 1, b"Host"),
        (["A", "--host", "a.test", "--expires", "soon"], b"hush", 1, b"--expires"),
        (["A", "--host", "a.test", "--rate", "often"], b"hush", 1, b"often"),
    ],
)
def test_set_names_a_fault_and_never_quotes_the_value(server, arguments, value, status, cause):
    said = server.cli("secret", "set", *arguments, stdin=value, expect=status).stderr
    assert cause in said
    assert b"hush" not in said
    assert listed(server, "A") == []


def typed_into(server, arguments, keys):
    """Gives the exit code, and all that the terminal showed."""
    ours, theirs = os.openpty()
    modes = termios.tcgetattr(theirs)
    screen = bytearray()

    def shown():
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 4096))
        return screen

    with server.spawn_cli(*arguments, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            wait_for(lambda: b"Value of" in shown())
            os.write(ours, keys)
            status = process.wait(patience())
        finally:
            process.kill()
    assert termios.tcgetattr(theirs) == modes
    shown()
    os.close(ours)
    os.close(theirs)
    return status, bytes(screen)


def test_a_value_that_is_typed_unseen_is_used_while_it_is_attached(server, hosts, name):
    origin = hosts.add_mock(f"{name.lower()}.test")
    command = ["secret", "set", name, "--host", origin.name]
    assert typed_into(server, command, b"hush\x03")[0] == 130
    assert typed_into(server, command, b"hush\rhush\r")[0] == 1
    assert listed(server, name) == []
    long = "hush" * 1500  # More than a terminal's own editing takes.
    status, screen = typed_into(server, command, f"wrong\x15{long}é\x7f!\r".encode())
    assert (status, b"hush" in screen) == (0, False)

    def sends_the_value(sandbox):
        origin.forget()
        server.cli("exec", sandbox, "--", "curl", "-sS", f"https://{origin.name}/")
        return origin.got(f"Bearer {long}!\r\n")

    def attached(*arguments):
        return server.cli("secret", *arguments).stdout.decode().split()

    made = server.cli("create", "--allow", origin.name, "--secret", f"V={name}").stdout.split()
    try:
        assert sends_the_value(made[0])
        made += server.cli("fork", made[0]).stdout.split()
        made += server.cli("fork", made[0], "--inherit-secrets").stdout.split()
        assert [attached("attach", each) for each in made] == [[f"V={name}"], [], [f"V={name}"]]
        assert attached("attach", made[1], name) == [name]
        assert sends_the_value(made[1])
        assert attached("detach", made[0], name.lower()) == []
        assert not sends_the_value(made[0])
        assert name.encode() in server.cli("secret", "detach", made[0], name, expect=1).stderr

        own, wide = ["--sandbox", made[1]], ["--organization", "default"]
        for scope in (own, wide):
            server.cli(*command, *scope, stdin=b"other")
        scopes = [each["scope"] for each in listed(server, name, *own)]
        assert scopes == ["sandbox", "project", "organization"]
        assert not sends_the_value(made[1])
        for scope in (own, wide):
            server.cli("secret", "rm", name, *scope)
        assert sends_the_value(made[1])
    finally:
        server.cli("rm", *made)
