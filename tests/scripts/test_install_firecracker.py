"""scripts/install-firecracker, against a server on loopback that stands in for the release page."""

import hashlib
import http.server
import io
import os
import subprocess
import tarfile
import threading
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
PINNED = "06094a1108ae9e82aa4c23a775aa92758f53f1175d422270d9d6162cb9ade558"


def archive_of(*programs):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for program in programs:
            text = f"#!/bin/sh\necho {program.title()} v1.17.0\n".encode()
            member = tarfile.TarInfo(f"release-v1.17.0-x86_64/{program}-v1.17.0-x86_64")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    return packed.getvalue()


GOOD = archive_of("firecracker", "jailer", "snapshot-editor")
NO_JAILER = archive_of("firecracker")


class Releases(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/moved":
            self.answer(302, b"", Location="/good")
        elif self.path == "/good":
            self.answer(200, GOOD)
        elif self.path == "/no-jailer":
            self.answer(200, NO_JAILER)
        elif self.path == "/cut":
            self.answer(200, GOOD, sent=len(GOOD) // 2)
        else:
            self.answer(404, b"no such release")

    def answer(self, status, body, sent=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:sent])

    def log_message(self, *_):
        pass


class Host:
    """An empty root to install into, with a temporary folder of its own."""

    def __init__(self, root, server):
        self.root = root
        self.server = server
        self.folder = root / "usr/local/lib/airlock/firecracker"

    def run(self, command, path, expected):
        environment = {
            "PATH": os.environ["PATH"],
            "DESTDIR": str(self.root),
            "TMPDIR": str(self.root),
            "AIRLOCK_FIRECRACKER_URL": f"http://127.0.0.1:{self.server.server_port}{path}",
        }
        if expected is not None:
            environment["AIRLOCK_FIRECRACKER_SHA256"] = hashlib.sha256(expected).hexdigest()
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=120, check=False
        )

    def install(self, path, *arguments, expected=GOOD):
        return self.run([SCRIPTS / "install-firecracker", *arguments], path, expected)

    def quickstart_step(self, path):
        """As on a host where KVM works and no Firecracker is on the PATH."""
        script = """
            set -euo pipefail
            source "$1/lib/common.sh"
            source "$1/lib/firecracker.sh"
            kvm_works() { true; }
            command() { [[ $* != "-v firecracker" ]] && builtin command "$@"; }
            offer_firecracker
            echo "the next step"
        """
        return self.run(["bash", "-c", script, "quickstart", SCRIPTS], path, GOOD)

    def contents(self):
        return sorted(str(path.relative_to(self.root)) for path in self.root.rglob("*"))


@pytest.fixture
def host(tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), Releases) as server:
        server.requests = []
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield Host(tmp_path, server)
        server.shutdown()
        thread.join()


def test_installs_both_programs_and_nothing_else(host):
    assert host.install("/moved").returncode == 0
    assert [path.name for path in host.root.iterdir()] == ["usr"]
    assert [path.name for path in host.folder.parent.iterdir()] == ["firecracker"]
    assert sorted(path.name for path in host.folder.iterdir()) == ["firecracker", "jailer"]
    assert host.folder.stat().st_mode & 0o777 == 0o755
    for program in ["firecracker", "jailer"]:
        printed = subprocess.check_output([host.folder / program], text=True)
        assert printed == f"{program.title()} v1.17.0\n"


def test_a_second_run_downloads_nothing(host):
    assert host.install("/good").returncode == 0
    assert host.install("/good").returncode == 0
    assert host.server.requests == ["/good"]


def test_refuses_an_archive_that_is_not_the_pinned_one(host):
    result = host.install("/good", expected=None)
    assert result.returncode == 1
    assert f"has SHA-256 {hashlib.sha256(GOOD).hexdigest()}, not {PINNED}" in result.stderr
    assert host.contents() == []


@pytest.mark.parametrize(
    ("path", "expected", "cause"),
    [
        ("/missing", GOOD, "error: 404"),
        ("/cut", GOOD, "curl: (18)"),
        ("/no-jailer", NO_JAILER, "cannot unpack jailer"),
    ],
    ids=["not found", "cut connection", "incomplete archive"],
)
def test_a_failure_names_its_cause_and_leaves_nothing(host, path, expected, cause):
    result = host.install(path, expected=expected)
    assert result.returncode == 1
    assert "Firecracker was not installed" in result.stderr
    assert cause in result.stderr
    assert host.contents() == []


def test_an_earlier_installation_is_replaced_whole_or_not_at_all(host):
    host.folder.mkdir(parents=True)
    (host.folder / "earlier").touch()

    assert host.install("/no-jailer", expected=NO_JAILER).returncode == 1
    assert [path.name for path in host.folder.iterdir()] == ["earlier"]

    assert host.install("/good").returncode == 0
    assert sorted(path.name for path in host.folder.iterdir()) == ["firecracker", "jailer"]
    assert [path.name for path in host.folder.parent.iterdir()] == ["firecracker"]


def test_a_dry_run_says_what_it_would_do_and_does_none_of_it(host):
    result = host.install("/good", "--dry-run", expected=None)
    assert result.returncode == 0
    assert PINNED in result.stdout
    assert str(host.folder) in result.stdout
    assert host.server.requests == []
    assert host.contents() == []


def test_quickstart_installs_it_where_kvm_works(host):
    result = host.quickstart_step("/good")
    assert (result.returncode, result.stderr) == (0, "")
    assert (host.folder / "firecracker").exists()


def test_quickstart_says_why_it_could_not_and_goes_on(host):
    result = host.quickstart_step("/missing")
    assert result.returncode == 0
    assert "error: 404" in result.stderr
    assert "Going on with QEMU on KVM" in result.stderr
    assert result.stdout == "the next step\n"
    assert host.contents() == []
