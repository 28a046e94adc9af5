"""Policies as users set them: by E2B's SDK and routes, and by the command."""

import json
import shlex
import socket
import ssl

import pytest
from e2b import ALL_TRAFFIC

from support.lan import only
from support.sdk import run
from support.waiting import wait_for
from verify.origin import ECHO_PORT, Origin, in_background

CURL = "curl -sS --max-time 600"


def reaches(server, sandbox, url):
    return server.exec(sandbox, f"{CURL} -f {url}")["stdout"].endswith("END\n")


def put(server, sandbox, network, key=None):
    return server.api("PUT", f"/sandboxes/{sandbox}/network", network, key=key)


def test_e2bs_sandbox_is_open_and_its_tls_untouched(create, a):
    sandbox = create()
    assert "Authority of origins" in run(sandbox, f"{CURL} -kv https://a.test 2>&1").stdout
    assert run(sandbox, "getent hosts a.test").stdout.split()[0] == a.address
    assert run(sandbox, "getent hosts absent.test || echo none").stdout == "none\n"
    assert sandbox.get_info().allow_internet_access


def test_the_sdk_sets_changes_and_shows_a_policy(create, a, b):
    sandbox = create(network={"allow_out": ["a.test"], "deny_out": [ALL_TRAFFIC]})
    assert run(sandbox, f"{CURL} https://a.test").stdout == "a.test END\n"
    assert sandbox.get_info().network["allow_out"] == ["a.test"]
    sandbox.update_network({"deny_out": [a.address]})
    assert run(sandbox, f"{CURL} http://b.test").stdout == "b.test END\n"
    assert "does not allow" in run(sandbox, f"{CURL} http://a.test").stdout

    closed = create(allow_internet_access=False)
    assert "does not allow" in run(closed, f"{CURL} http://b.test/closed").stdout
    assert not closed.get_info().allow_internet_access
    assert not b.got("closed")


@pytest.mark.parametrize(
    ("request_", "rule"),
    [
        ("http://b.test/", "b.test"),
        ("https://b.test/", "b.test"),
        ("--http1.1 https://b.test/", "b.test"),
        ("http://b.test:8080/", "b.test:8080"),
        ("-d x https://a.test/v1/x", "POST a.test /v1/x"),
        ("http://a.test:8080/v2", "GET a.test:8080 /v2"),
    ],
)
def test_a_refusal_is_a_403_that_names_the_rule_which_then_works(
    server, make, a, b, request_, rule
):
    sandbox = make(only("GET a.test:443,8080 /v1"))
    refusal = server.output(sandbox, f"{CURL} -w '%{{http_code}}' {request_}")
    assert refusal.endswith(f'lacks the rule "{rule}".\n403')
    assert not a.requests + b.requests
    put(server, sandbox, only(rule)).expect(204)
    assert reaches(server, sandbox, request_)


def test_an_outage_is_told_from_a_refusal(server, make, hosts):
    hosts.add("down.test")
    sandbox = make(only("down.test", "absent.test"))
    for url, cause in (("https://down.test", "refused"), ("http://absent.test", "no host named")):
        reply = server.output(sandbox, f"{CURL} -w '%{{http_code}}' {url}")
        assert "The policy allows" in reply and cause in reply and reply.endswith("502")


def test_a_header_rule_sets_its_headers_in_place_of_the_guests(server, make, web):
    def sets(value):
        return [{"transform": {"headers": {"X-Team": value}}}]

    sandbox = make(
        {"rules": {"*.test": sets("wide"), "Web.Test": sets("exact")}}, allow_internet_access=True
    )
    for url, value in (("https://web.test", "exact"), ("http://git.test", "wide")):
        seen = json.loads(server.output(sandbox, f"{CURL} -H 'x-team: mine' {url}/inspect"))
        assert seen["headers"]["x-team"] == value
    put(server, sandbox, only(rules={"web.test": sets("exact")})).expect(204)
    assert "does not allow" in server.output(sandbox, f"{CURL} https://web.test/inspect")


def test_a_real_address_that_the_guest_still_uses_comes_under_its_names_new_rule(
    server, make, a, b
):
    sandbox = make(allow_internet_access=True)
    chat = f"exec 3<>/dev/tcp/a.test/{ECHO_PORT}; echo before >&3; cat go >&3"
    server.output(sandbox, f"getent hosts b.test; mkfifo go; ({chat}; sleep 999) &>/dev/null &")
    wait_for(lambda: a.got("before"))
    rules = {"a.test": [{"transform": {"headers": {"X-Team": "ours"}}}]}
    put(server, sandbox, {"rules": rules}).expect(204)
    assert reaches(server, sandbox, f"--resolve a.test:80:{a.address} http://a.test")
    assert a.got("X-Team: ours")

    assert (
        b"header rules"
        in server.cli("network", sandbox, "--allow", f"a.test:443,{ECHO_PORT}").stderr
    )
    server.output(sandbox, "echo after >go")
    wait_for(lambda: a.got("after"))
    assert reaches(server, sandbox, f"--resolve a.test:443:{a.address} https://a.test")
    for address in (a.address, b.address):
        assert not reaches(server, sandbox, f"--resolve b.test:443:{address} https://b.test")


def test_mutual_tls_works_under_a_pass_through_rule(server, make, hosts):
    address = hosts.add("bank.test")
    tls = hosts.authority.server_context("bank.test")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(hosts.authority.certificate)

    Origin("bank.test", address).serve_tcp(hosts.lan.listen(address, 443), tls)
    pem = "".join(
        path.read_text()
        for path in (*hosts.authority.issue("client.test"), hosts.authority.certificate)
    )
    sandbox = make(only("bank.test"))
    server.output(sandbox, "cat >all.pem", stdin=pem)
    request = "--cert all.pem --cacert all.pem --capath /nonexistent https://bank.test"
    assert not reaches(server, sandbox, request)
    put(server, sandbox, only("bank.test pass-through")).expect(204)
    assert reaches(server, sandbox, request)


def test_a_name_rule_carries_a_protocol_in_which_the_server_speaks_first(server, make, hosts):
    listener = hosts.lan.listen(hosts.add("mail.test"), 25)
    in_background(lambda: listener.accept()[0].sendall(b"220 hello\n"))
    sandbox = make(only("mail.test:25"))
    assert server.output(sandbox, "head -n 1 </dev/tcp/mail.test/25") == "220 hello\n"
    assert server.exec(sandbox, "head -n 1 </dev/tcp/mail.test/26")["exitCode"] == 1


def test_udp_larger_than_the_link_comes_back_whole(server, make, a):
    program = f"""
import os, socket
udp, data = socket.socket(type=socket.SOCK_DGRAM), os.urandom(9000)
udp.sendto(data, ("a.test", {ECHO_PORT}))
print(udp.recvfrom(9999) == (data, ("{a.address}", {ECHO_PORT})))
"""
    assert server.output(make(allow_internet_access=True), "python3 -", stdin=program) == "True\n"


class Socks:
    """A proxy that wants a password, and keeps what it was asked to connect to."""

    def __init__(self, hosts, name, tls):
        self.hosts, self.asked = hosts, []
        self.tls = hosts.authority.server_context(name) if tls else None
        self.listener = hosts.lan.listen(hosts.add(name), 1080)
        in_background(self.accept)

    def accept(self):
        while True:
            in_background(self.serve, self.listener.accept()[0])

    def serve(self, client):
        with self.tls.wrap_socket(client, server_side=True) if self.tls else client as client:
            client.recv(99)
            client.sendall(b"\5\2")
            refused = client.recv(999) != b"\1\4user\6secret"
            client.sendall(bytes([1, refused]))
            if refused:
                return
            request = client.recv(999)
            host = request[5:-2].decode() if request[3] == 3 else socket.inet_ntoa(request[4:8])
            self.asked.append(host)
            to = (self.hosts.resolver.names.get(host, host), int.from_bytes(request[-2:]))
            with self.hosts.lan.inside(lambda: socket.create_connection(to)) as origin:
                client.sendall(b"\5\0\0\1" + bytes(6))
                origin.sendall(client.recv(9999))
                client.sendall(origin.recv(9999))


@pytest.mark.parametrize("tls", [False, True])
def test_what_is_allowed_goes_through_the_proxy_or_not_at_all(server, make, hosts, a, b, tls):
    name = f"proxy{tls:d}.test"
    socks = Socks(hosts, name, tls)
    proxy = {
        "address": f"{name}:1080",
        "username": "user",
        "password": "secret",
        "tls": {"enabled": tls},
    }
    sandbox = make(only("a.test", b.address, egressProxy=proxy))
    assert reaches(server, sandbox, "http://a.test") and reaches(server, sandbox, b.address)
    assert not reaches(server, sandbox, "http://b.test")
    assert socks.asked == ["a.test", b.address]
    assert "secret" not in json.dumps(server.api("GET", f"/sandboxes/{sandbox}").json)

    for wrong, cause in (
        ({"password": "wrong"}, "password"),
        ({"address": f"127.0.0.1:{server.port}"}, "private"),
    ):
        put(server, sandbox, only("a.test", egressProxy=proxy | wrong)).expect(204)
        assert cause in server.output(sandbox, f"{CURL} http://a.test/direct")
    assert not a.got("direct")


def test_a_ceiling_narrows_running_sandboxes_and_cannot_be_widened(server, a, b):
    server.cli("project", "create", "capped")
    key = server.cli("api-key", "create", "--project", "capped").stdout.decode().strip()
    env = {"E2B_API_URL": server.url, "E2B_API_KEY": key}
    sandbox = server.cli("create", "--internet", env=env).stdout.decode().strip()

    def get(url):
        return server.cli("exec", sandbox, "--", "curl", "-sS", url, env=env).stdout.decode()

    assert get("http://b.test") == "b.test END\n"
    server.cli("project", "ceiling", "capped", "--allow", "a.test")
    assert server.cli("project", "ceiling", "capped").stdout == b"--allow a.test\n"
    assert get("https://a.test") == "a.test END\n"
    assert "ceiling" in get("http://b.test") and "ceiling" in get(f"http://{b.address}")
    assert "b.test" in put(server, sandbox, only("b.test"), key).expect(403).json["message"]
    assert b"ceiling" in server.cli("create", "--allow", "b.test", env=env, expect=1).stderr
    server.api("PUT", "/airlock/v1/projects/capped/ceiling", {}, key=key).expect(403)
    put(server, sandbox, {}).expect(404)
    server.api("GET", f"/airlock/v1/audit?sandbox={sandbox}").expect(404)

    server.cli("project", "ceiling", "capped", "--internet")
    assert get("http://b.test") == "b.test END\n"
    server.cli("rm", sandbox, env=env)
    server.cli("project", "rm", "capped")


def test_run_has_no_network_and_ends_with_flags_that_work(server, a, b):
    command = ["--", "sh", "-c", "curl -sf https://a.test; curl -sf http://b.test:8080"]
    refused = server.cli("run", *command, expect=22)
    flags = shlex.split(refused.stderr.decode().splitlines()[-1].split("add: ")[1])
    assert flags == ["--allow", "a.test", "--allow", "b.test:8080"]
    allowed = server.cli("run", *flags, *command)
    assert (allowed.stdout, allowed.stderr) == (b"a.test END\nb.test END\n", b"")


def test_hosts_as_people_type_them_mean_the_host(server, a):
    typed = [" HTTPS://Bücher.Test./ ", "@Packages", "[2001:DB8::1]", "*.github.io"]
    created = server.cli("create", *(word for rule in typed for word in ("--allow", rule)))
    sandbox = created.stdout.decode().strip()
    assert b"anybody can rent" in created.stderr
    assert reaches(server, sandbox, "https://xn--bcher-kva.test")
    shown = shlex.split(server.cli("network", sandbox).stdout.decode())
    assert shown[1::2][:2] == ["xn--bcher-kva.test", "pypi.test"] and "2001:db8::1" in shown
    server.cli("network", sandbox, "--none")
    assert not reaches(server, sandbox, "https://xn--bcher-kva.test")
    server.kill(sandbox)


def test_a_malformed_rule_is_refused_by_name_and_changes_nothing(server, make, a):
    before = server.sandboxes()
    for rule in ("a.test:99999", "*.*.test", "@absent", "0x7f.1"):
        assert rule.encode() in server.cli("create", "--allow", rule, expect=1).stderr
    assert server.sandboxes() == before
    sandbox = make(only("a.test"))
    assert "allow_out" in put(server, sandbox, {"allow_out": []}).expect(400).json["message"]
    assert reaches(server, sandbox, "http://a.test")


def test_the_audit_keeps_each_decision_as_plain_text_after_the_sandbox_ends(server, make, a):
    sandbox = make(only("a.test"))
    server.exec(sandbox, f"{CURL} 'https://a.test/page?token=secret' http://b.test")
    query = r"ID\1\0\0\1\0\0\0\0\0\0\7\033[2J\013\377x\0\0\1\0\1"
    server.output(sandbox, f"exec 3<>/dev/udp/169.254.0.22/53; printf '{query}' >&3; head -c 1 <&3")
    server.kill(sandbox)

    lines = [
        (each["protocol"], each["host"], each["path"], each["reason"])
        for each in server.audit(sandbox)
    ]
    assert lines[:4] == [
        ("dns", "a.test", "", "allowed"),
        ("http", "a.test", "/page", "allowed"),
        ("dns", "b.test", "", "not-listed"),
        ("tcp", "b.test", "", "not-listed"),
    ]
    table = server.cli("audit", "--sandbox", sandbox, "--refused").stdout.decode("ascii")
    assert len(table.splitlines()) == 4 and "\x1b" not in table and "refused (malformed)" in table
