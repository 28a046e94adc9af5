"""Real clients through TLS termination, with no setting by the user."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
import websockets.sync.server

from support import host
from support.lan import only
from support.waiting import patience

WHEELS = Path(os.environ.get("AIRLOCK_CACHE_DIR", "/var/cache/airlock")) / "tools/wheels"
VERSIONS = [("--http1.1", "1.1"), ("--http2", "2.0")]


@pytest.fixture(scope="module")
def guest(server, web):
    sandbox = server.create(
        network=only("@packages", "web.test", "git.test", "ws.test", "rpc.test")
    )
    yield sandbox
    server.kill(sandbox)


@pytest.fixture(scope="module")
def sh(server, guest):
    return lambda script, **more: server.output(
        guest, f"set -eo pipefail; {script}", timeout=patience(600), **more
    )


@pytest.fixture(scope="module")
def python(sh, web):
    """Has pip install real clients, from an index whose files are on another host."""
    shutil.copytree(WHEELS, web / "wheels")
    for wheel in WHEELS.iterdir():
        page = web / "simple" / wheel.name.split("-")[0].replace("_", "-") / "index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(f'<a href="https://files.test/wheels/{wheel.name}">{wheel.name}</a>')
    sh("pip install -q --no-compile -i https://pypi.test/simple/ grpcio requests websockets")
    return lambda program: sh("python3 -", stdin=program)


@pytest.mark.parametrize(("flag", "version"), VERSIONS)
def test_curl_sends_and_gets_what_it_would_without_a_gateway(sh, web, flag, version):
    (web / "digits").write_text("0123456789")
    curl = f"curl -sSf {flag}"
    assert "issuer: CN=Airlock gateway" in sh(f"{curl} -v https://web.test/digits 2>&1")
    assert sh(f"{curl} -r 2-4 https://web.test/digits") == "234"
    assert "content-length: 10" in sh(f"{curl} -I https://web.test/digits").lower()
    assert sh(f"{curl} -L https://web.test/moved/digits") == "0123456789"

    target = "/inspect/a%2fb/%7E?q=100%&x=../y"
    upload = (
        f"yes | head -c 3000000 | {curl} -T - -H 'Expect: 100-continue' -H 'Host: web.test:443'"
    )
    seen = json.loads(
        sh(f"set +o pipefail; {upload} --expect100-timeout 9999 'https://web.test{target}'")
    )
    assert (seen["url"], seen["httpVersion"]) == (target, version)
    assert seen["headers"].get("host", seen["headers"].get(":authority")) == "web.test:443"
    assert seen["md5"] == hashlib.md5(b"y\n" * 1500000).hexdigest()


@pytest.mark.parametrize(("flag", "_"), VERSIONS)
def test_a_response_that_is_cut_short_is_an_error(server, guest, flag, _):
    assert server.exec(guest, f"curl -sS {flag} https://web.test/cut")["exitCode"] in (18, 56, 92)


@pytest.mark.parametrize(("flag", "_"), VERSIONS)
def test_server_sent_events_arrive_as_they_are_sent(sh, flag, _):
    reader = 'read -r first; curl -sS https://web.test/release; echo "$first"; cat'
    events = sh(f"curl -sSN {flag} https://web.test/events | {{ {reader}; }}")
    assert events.split() == ["data:", "first", "data:", "second"]


def test_many_streams_share_one_connection(sh):
    sizes = sh(
        "curl -sS -Z --parallel-max 60 -o /dev/null -w '%{exitcode}:%{size_download} ' 'https://web.test/zeros?mib=1&n=[1-60]'"
    )
    assert sizes.split() == [f"0:{1 << 20}"] * 60


def test_git_pushes_in_chunks_and_clones(sh, web):
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", web / "work.git"], check=True)
    url = "https://user:secret@git.test/work.git"
    sh(
        "git init -q -b main work; cd work; head -c 3000000 /dev/urandom >big; git add big; "
        "git config user.name a; git config user.email a@a.test; git commit -qm first; "
        # So many refs make git compress its request.
        "for n in $(seq 25); do git commit -q --allow-empty -m $n; git branch b$n; done; "
        f"git push -q --all {url}; git clone -q {url} ../copy; cmp big ../copy/big"
    )


def test_apt_installs_by_http_with_redirects_and_by_https(sh, web, tmp_path):
    control = "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n"
    (tmp_path / "DEBIAN").mkdir(0o755)
    (tmp_path / "DEBIAN/control").write_text(control)
    (tmp_path / "greeting").write_text("hello")
    (web / "debian").mkdir()
    package = web / "debian/greeting.deb"
    subprocess.run(["dpkg-deb", "-b", tmp_path, package], check=True, capture_output=True)
    digest = hashlib.sha256(package.read_bytes()).hexdigest()
    about = f"Filename: ./greeting.deb\nSize: {package.stat().st_size}\nSHA256: {digest}\n"
    (web / "debian/Packages").write_text(control + about)

    for url, action in (("http://deb.test/moved", "download"), ("https://deb.test", "install -y")):
        sh(
            f"echo 'deb [trusted=yes] {url}/debian ./' | sudo tee /etc/apt/sources.list; "
            f"sudo apt-get update --error-on=any; sudo apt-get {action} greeting"
        )
    assert sh("cat /greeting; ls greeting_1_all.deb") == "hellogreeting_1_all.deb\n"


def test_npm_installs_a_scoped_package_and_node_fetches(sh, web):
    manifest = {"name": "@scope/answer", "version": "1.0.0"}
    with tarfile.open(web / "answer.tgz", "w:gz") as archive:
        for name, text in (("package.json", json.dumps(manifest)), ("index.js", "exports.n = 42")):
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    version = manifest | {"dist": {"tarball": "https://npm.test/answer.tgz"}}
    (web / "@scope%2fanswer").write_text(json.dumps(manifest | {"versions": {"1.0.0": version}}))

    sh("npm install --no-audit --no-update-notifier --registry https://npm.test @scope/answer")
    program = """
const answer = require("@scope/answer");
fetch("https://web.test/inspect").then((reply) => console.log(reply.status, answer.n));
"""
    assert sh("node -", stdin=program) == "200 42\n"


def test_pip_and_pythons_clients_trust_the_gateway(python):
    program = """
import requests, urllib.request
url = "https://web.test/inspect"
print(urllib.request.urlopen(url).status, requests.post(url, data="abc").json()["size"])
"""
    assert python(program) == "200 3\n"


@pytest.mark.parametrize("way", ["sudo", "sudo -i", "sudo su - user -c 'exec \"$@\"' -- sh"])
def test_the_trust_variables_survive_a_change_of_user(sh, way):
    assert sh(f"{way} printenv REQUESTS_CA_BUNDLE") == "/etc/ssl/certs/ca-certificates.crt\n"


def test_a_websocket_carries_messages_both_ways(hosts, python):
    def shout(connection):
        connection.send("hello")
        for message in connection:
            connection.send(message.upper())

    listener = hosts.lan.listen(hosts.add("ws.test"), 443)
    tls = hosts.authority.server_context("ws.test")
    program = """
from websockets.sync.client import connect
with connect("wss://ws.test/", open_timeout=None) as chat:
    print(chat.recv())
    chat.send("a" * 500000)
    print(chat.recv() == "A" * 500000)
"""
    with websockets.sync.server.serve(shout, sock=listener, ssl=tls) as origin:
        threading.Thread(target=origin.serve_forever, daemon=True).start()
        assert python(program) == "hello\nTrue\n"


def test_grpc_streams_both_ways_and_gets_its_trailers(hosts, python):
    def shout(requests, context):
        for request in requests:
            yield request.upper()
        context.abort(grpc.StatusCode.OUT_OF_RANGE, "no more")

    def serve():
        origin = grpc.server(ThreadPoolExecutor(2))
        handlers = {"Shout": grpc.stream_stream_rpc_method_handler(shout)}
        origin.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Test", handlers)])
        pair = (key.read_bytes(), certificate.read_bytes())
        origin.add_secure_port(f"{address}:443", grpc.ssl_server_credentials([pair]))
        origin.start()
        return origin

    address, (certificate, key) = hosts.add("rpc.test"), hosts.authority.issue("rpc.test")
    program = """
import grpc, queue
def call(host):
    return grpc.secure_channel(host, grpc.ssl_channel_credentials()).stream_stream("/Test/Shout")
requests = queue.Queue()
replies = call("rpc.test")(iter(requests.get, None), wait_for_ready=True)
for request in (b"one", b"two"):
    requests.put(request)
    print(next(replies).decode())
requests.put(None)
print(replies.code().name, replies.details())
print(call("other.test")(iter([]), wait_for_ready=True).code().name)
"""
    origin = hosts.lan.inside(serve)
    try:
        assert python(program) == "ONE\nTWO\nOUT_OF_RANGE no more\nPERMISSION_DENIED\n"
    finally:
        origin.stop(0).wait()


@pytest.mark.heavy
@pytest.mark.parametrize("mib", [80, pytest.param(1024, marks=pytest.mark.soak)])
@pytest.mark.parametrize("flag", ["--http1.1", "--http2"])
def test_a_large_body_streams_each_way_in_little_memory(server, guest, sh, flag, mib):
    # The guest's emulated processor is fastest with this cipher.
    curl = f"curl -sSf {flag} --tls13-ciphers TLS_CHACHA20_POLY1305_SHA256"
    size = sh(f"{curl} -o /dev/null -w '%{{size_download}}' 'https://web.test/zeros?mib={mib}'")
    seen = json.loads(sh(f"truncate -s {mib}M zeros; {curl} -T zeros https://web.test/inspect"))
    assert (int(size), seen["size"]) == (mib << 20, mib << 20)
    assert seen["md5"] == hashlib.md5(bytes(mib << 20)).hexdigest()
    assert host.memory_mib(server.gateway_of(server.vm_of(guest)), "VmHWM") < 64
