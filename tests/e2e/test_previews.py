"""A guest's ports, by their host names and through `airlock port-forward`."""

import contextlib
import http.client
import os
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
from websockets.sync.client import connect

from support.envd import Envd
from support.http import BROKEN_CONNECTION, Call, request
from support.waiting import eventually, in_background, patience

APP = Path(__file__).with_name("support") / "web_app.py"
TOKEN = "e2b-traffic-access-token"


def serve(server, sandbox, *arguments):
    """The pipe closes once it listens."""
    Envd(server, sandbox).upload("app.py", APP.read_bytes()).expect(200)
    start = "(python3 app.py {} 2>/dev/null &) | cat".format
    server.output(sandbox, "; ".join(map(start, arguments)))


def host_of(server, sandbox, port=8000):
    return f"{port}-{sandbox}.airlock.localhost:{server.port}"


def visit(server, host, path="/", method="GET", body=None, headers=None):
    return request(method, server.url + path, body, {"Host": host} | (headers or {}))


def dial(port):
    return socket.create_connection(("127.0.0.1", port), timeout=patience())


def dial_tls(server, name, root=None):
    context = ssl.create_default_context(cafile=root or server.data / "state/tls-root.crt")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context.wrap_socket(dial(server.port), server_hostname=name)


def openssl(folder, line):
    subprocess.run(["openssl", *line.split()], cwd=folder, check=True, capture_output=True)


def make_certificate(folder, name, options):
    key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout {name}.key"
    openssl(folder, f"req -x509 {key} -subj /CN={name} -out {name}.crt {options}")
    return (folder / f"{name}.crt").read_text()


@pytest.fixture(scope="module")
def app(server):
    """Its program listens on loopback alone."""
    sandbox = server.create(network={"allowPublicTraffic": True})
    serve(server, sandbox, "127.0.0.1 8000")
    yield sandbox
    server.kill(sandbox)


@pytest.fixture
def host(server, app):
    return host_of(server, app)


def test_every_path_and_method_is_the_guests_and_a_key_never_is(server, host):
    key = {"X-API-KEY": server.access["apiKey"], "Authorization": "Bearer mine"}
    for method, path in [("GET", "/v2/sandboxes?a=%20"), ("OPTIONS", "/readyz"), ("PUT", "/100%")]:
        reply = visit(server, host, path, method, headers=key).expect(200)
        assert (reply.json["method"], reply.json["path"]) == (method, path)
        seen = reply.json["headers"]
        assert (seen["Host"], seen["Authorization"]) == (host, "Bearer mine")
        assert server.access["apiKey"].encode() not in reply.body
        assert reply.headers["Set-Cookie"] == "a=b"
        assert "Access-Control-Allow-Origin" not in reply.headers
    assert visit(server, host.replace(":", ".:"), "/readyz").expect(200).json["path"] == "/readyz"
    assert "%" in request("GET", f"{server.url}/100%").expect(400).json["message"]
    assert int(visit(server, host, method="HEAD").expect(200).headers["Content-Length"]) > 0


def test_what_is_named_by_headers_leaves_no_mark_on_the_origin_of_the_api(server, app):
    routing = {"E2b-Sandbox-Id": app, "E2b-Sandbox-Port": "8000"}
    headers = request("GET", f"{server.url}/console", headers=routing).expect(200).headers
    assert "Set-Cookie" not in headers
    assert (headers["Cache-Control"], headers["Content-Security-Policy"]) == ("no-store", "sandbox")


def test_bodies_stream_both_ways_and_one_that_is_cut_is_never_whole(server, app, host):
    data = os.urandom(3 << 20)
    for body in (data, iter([data[:1], data[1:]])):
        assert visit(server, host, "/echo", "POST", body).expect(200).body == data
    with Call("GET", f"{server.url}/stream?go", headers={"Host": host}) as call:
        response = call.connection.getresponse()
        assert response.readline() == b"one\n"
        server.checkpoint(app)
        server.output(app, "touch go")
        assert response.read() == b"two\n"
    with pytest.raises(BROKEN_CONNECTION):
        visit(server, host, "/cut")


def test_failures_say_whose_they_are(server, app, host):
    closed = visit(server, host_of(server, app, 8001)).expect(502).json
    assert (closed["port"], closed["sandboxId"]) == (8001, app)
    assert "port is not open" in closed["message"]
    assert "was not found" in visit(server, host_of(server, "nobody")).expect(502).json["message"]
    assert "not answer in HTTP" in visit(server, host, "/babble").expect(502).json["message"]


@pytest.mark.parametrize("secure", [False, True])
def test_a_websocket_sees_the_same_host(server, host, secure):
    plain = dial_tls(server, host.split(":")[0]) if secure else dial(server.port)
    with connect(f"ws://{host}/", sock=plain, open_timeout=patience()) as talk:
        assert talk.recv(patience()) == host
        talk.send("hello")
        assert talk.recv(patience()) == "hello"


def test_an_upgrade_ends_with_its_visitor_though_the_program_holds_on(server, host):
    with dial(server.port) as visitor, visitor.makefile("rb") as answer:
        upgrade = "Connection: Upgrade\r\nUpgrade: silence"
        visitor.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\n{upgrade}\r\n\r\n".encode())
        assert answer.readline().startswith(b"HTTP/1.1 101")
        visitor.shutdown(socket.SHUT_WR)
        with pytest.raises(ConnectionResetError):
            answer.read()


def test_the_servers_own_root_is_good_for_its_domain_alone(server, host, tmp_path):
    data = os.urandom(1 << 20)
    with contextlib.closing(http.client.HTTPConnection(host)) as connection:
        connection.sock = dial_tls(server, host.split(":")[0])
        connection.request("POST", "/echo", data)
        assert connection.getresponse().read() == data
        connection.request("GET", "/", headers={"Connection": "close"})
        assert b'"X-Forwarded-Proto": "https"' in connection.getresponse().read()

    authority = server.data / "state/tls-ca.pem"
    for name in ("DNS:a.airlock.localhost", "DNS:bank.test", "IP:127.0.0.1"):
        make_certificate(tmp_path, "leaf", f"-CA {authority} -addext subjectAltName={name}")
        refused = pytest.raises(subprocess.CalledProcessError)
        with contextlib.nullcontext() if "airlock" in name else refused:
            openssl(tmp_path, f"verify -CAfile {authority} leaf.crt")


def test_a_given_certificate_is_shown_with_its_chain(start_server, tmp_path):
    make_certificate(tmp_path, "root", "-addext keyUsage=keyCertSign")
    middle = make_certificate(
        tmp_path, "middle", "-CA root.crt -CAkey root.key -addext keyUsage=keyCertSign"
    )
    leaf = make_certificate(
        tmp_path,
        "leaf",
        "-CA middle.crt -CAkey middle.key -addext subjectAltName=DNS:*.given.test"
        " -addext basicConstraints=CA:FALSE",
    )
    (tmp_path / "chain").write_text(leaf + middle, newline="\r\n")
    settings = f'[tls]\ncertificate = "{tmp_path}/chain"\nkey = "{tmp_path}/leaf.key"'
    server = start_server(f'domain = "given.test"\n{settings}', warm=0)
    with dial_tls(server, "api.given.test", tmp_path / "root.crt") as secured:
        secured.sendall(b"GET /readyz HTTP/1.1\r\nHost: api.given.test\r\n\r\n")
        assert secured.recv(12) == b"HTTP/1.1 200"

    (tmp_path / "wrong.toml").write_text(settings.replace("leaf.key", "root.key"))
    refusal = server.cli("serve", "--config", tmp_path / "wrong.toml", expect=1).stderr
    assert b"belong together" in refusal


def test_a_private_preview_takes_its_own_token_and_only_that_wakes_it(server, create):
    sandbox = create(
        network={"allow_public_traffic": False, "mask_request_host": "localhost:${PORT}"},
        lifecycle={"on_timeout": "pause", "auto_resume": True},
    )
    serve(server, sandbox.sandbox_id, "::1 8000")
    host, token = sandbox.get_host(8000), {TOKEN: sandbox.traffic_access_token}
    (child,) = server.cli("fork", sandbox.sandbox_id).stdout.decode().split()
    visit(server, host_of(server, child), headers=token).expect(403)
    server.kill(child)

    server.pause(sandbox.sandbox_id).expect(204)
    for wrong in (None, Envd(server, sandbox.sandbox_id).token):
        assert (
            TOKEN in visit(server, host, headers={TOKEN: wrong}).expect(403).json["message"].lower()
        )
    assert server.state(sandbox.sandbox_id)["state"] == "paused"
    reply = visit(server, host, headers=token).expect(200)
    seen = reply.json["headers"]
    assert (seen["Host"], seen["X-Forwarded-Host"]) == ("localhost:8000", host)
    assert token[TOKEN].encode() not in reply.body


def test_loopback_can_be_hidden_and_a_port_reached_by_tls(server, tmp_path):
    network = {"allowPublicTraffic": True, "exposeLocalhostPorts": False, "httpsPorts": [8443]}
    sandbox = server.create(network=network)
    try:
        identity = make_certificate(tmp_path, "own", "") + (tmp_path / "own.key").read_text()
        Envd(server, sandbox).upload("own.pem", identity.encode()).expect(200)
        serve(server, sandbox, "127.0.0.1 8000", "0.0.0.0 8443 own.pem")
        visit(server, host_of(server, sandbox)).expect(502)
        visit(server, host_of(server, sandbox, 8443)).expect(200)
        detail = server.api("GET", f"/sandboxes/{sandbox}").expect(200).json
        assert network.items() <= detail["network"].items()
    finally:
        server.kill(sandbox)


@pytest.mark.heavy
def test_visitors_cannot_take_the_streams_that_commands_need(server, app, host):
    def hold_one():
        held = visitors.enter_context(dial(server.port))
        held.sendall(f"GET /stream?enough HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        return held.recv(12)

    with contextlib.ExitStack() as visitors:
        assert [hold_one() for _ in range(257)].count(b"HTTP/1.1 200") <= 256
        assert "256" in visit(server, host).expect(429).json["message"]
        server.output(app, "touch enough")
    eventually(lambda: visit(server, host).expect(200))


def test_port_forward_carries_any_bytes_and_half_closes_to_a_private_sandbox(server):
    sandbox = server.create()
    visit(server, host_of(server, sandbox)).expect(403)
    reverse = (
        "import os, socket; s = socket.create_server(('127.0.0.1', 9000)); os.close(1); "
        "c = s.accept()[0]; c.sendall(c.makefile('rb').read()[::-1])"
    )
    server.output(sandbox, f'(python3 -c "{reverse}" 2>/dev/null &) | cat')
    assert b"LOCAL:PORT" in server.cli("port-forward", sandbox, "1:2:3", expect=1).stderr
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with server.spawn_cli("port-forward", sandbox, "0:9000", "0:9001", **pipes) as forward:
        try:
            open_port, closed_port = (
                int(forward.stdout.readline().split()[0].split(b":")[1]) for _ in range(2)
            )
            with pytest.raises(ConnectionResetError), dial(closed_port) as refused:
                refused.recv(1)
            assert b"nothing listens on port 9001" in forward.stderr.readline()

            data = os.urandom(4 << 20)
            with dial(open_port) as connection, connection.makefile("rb") as answer:
                reading = in_background(answer.read)
                connection.sendall(data)
                connection.shutdown(socket.SHUT_WR)
                assert reading.result(patience()) == data[::-1]

            server.pause(sandbox).expect(204)
            dial(open_port).close()
            assert b"paused" in forward.stderr.readline()
            assert forward.poll() is None
            server.kill(sandbox)
            dial(open_port).close()
            assert forward.wait(patience()) == 1
        finally:
            forward.kill()
            server.api("DELETE", f"/sandboxes/{sandbox}")
