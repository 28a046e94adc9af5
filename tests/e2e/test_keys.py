"""A project's key through its whole life, in the key file and in a real Vault."""

import contextlib
import errno
import json
import os

import pytest

from support.key_services import VAULT, Vault
from support.stores import await_uploads, stored_objects
from support.waiting import wait_for

pytestmark = pytest.mark.heavy

SHORT_CACHE = '[kms]\ncache = "6s"\n'


def extents_of(file):
    """Skips the holes, which are most of a pool."""
    end = 0
    while True:
        try:
            start = os.lseek(file.fileno(), end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
        yield start, end


def holders_of(texts, folder):
    """The files that hold each text. The pool's image is one, with the blocks that it has freed."""
    holders = {text: set() for text in texts}
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.isfile(path):
                continue
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                for start, end in extents_of(file):
                    for at in range(start, end, 1 << 24):
                        piece = os.pread(file.fileno(), min(end - at, 1 << 24) + 64, at)
                        for text in texts:
                            if text.encode() in piece:
                                holders[text].add(os.path.relpath(path, folder))
    return {text: paths for text, paths in holders.items() if paths}


def key_of(server):
    (key,) = json.loads(server.cli("kms", "ls", "--json").stdout)
    return key


def store_as_it_is(server):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in stored_objects(server)}


class Customer:
    """Has a sandbox and a snapshot of it, with canaries on disk, in memory and in a secret."""

    def __init__(self, server, hosts):
        self.server = server
        self.origin = hosts.add_mock(f"api-{os.urandom(4).hex()}.test")
        self.canaries = [f"{kind}-{os.urandom(12).hex()}" for kind in ("file", "env", "secret")]
        self.in_file, self.in_variable, self.in_secret = self.canaries
        host = self.origin.name
        server.cli("secret", "set", "TOKEN", "--host", host, stdin=f"{self.in_secret}\n".encode())
        options = ["--allow", host, "--secret", "TOKEN", "-e", f"MINE={self.in_variable}"]
        self.sandbox = server.cli("create", *options).stdout.decode().strip()
        self.run("cat >file; sync", stdin=self.in_file.encode())
        made = server.api("POST", f"/sandboxes/{self.sandbox}/snapshots", {}).expect(201)
        self.snapshot = made.json["snapshotID"]
        self.count = 0

    def run(self, script, sandbox=None, **options):
        command = ["exec", sandbox or self.sandbox, "--", "sh", "-c", script]
        return self.server.cli(*command, **options).stdout.decode()

    def work(self):
        """Leaves in memory what no checkpoint has."""
        self.count += 1
        self.run(f"echo {self.count} >/dev/shm/count")

    def assert_has_everything(self):
        self.origin.forget()
        script = (
            f'cat file; echo " $MINE"; cat /dev/shm/count; curl -sS https://{self.origin.name}/'
        )
        assert self.run(script).splitlines() == [
            f"{self.in_file} {self.in_variable}",
            str(self.count),
            f"{self.origin.name} END",
        ]
        assert self.origin.got(f"Bearer {self.in_secret}")

    def assert_is_readable_on_the_node(self):
        """The control for assert_is_locked(). A secret is never readable there."""
        assert set(holders_of(self.canaries, self.server.folder)) == {
            self.in_file,
            self.in_variable,
        }

    def assert_is_locked(self):
        server = self.server
        assert key_of(server)["state"] == "revoked"
        assert (server.state(self.sandbox)["state"], server.vm_ids()) == ("paused", set())
        assert holders_of(self.canaries, server.folder) == {}
        for command in (
            ["create"],
            ["create", "-t", self.snapshot],
            ["resume", self.sandbox],
            ["secret", "set", "TOKEN"],
            ["kms", "check", "default"],
        ):
            assert b"revoked" in server.cli(*command, stdin=b"new", expect=1).stderr

    def assert_comes_back(self):
        wait_for(lambda: self.server.state(self.sandbox)["state"] == "running", seconds=300)
        self.assert_has_everything()
        clone = self.server.cli("create", "-t", self.snapshot, seconds=300).stdout.decode().strip()
        assert self.run("cat file", clone) == self.in_file
        self.server.cli("rm", clone)


def test_a_revoked_local_key_locks_its_project_until_it_is_enabled(empty_server, hosts):
    server = empty_server.start(hosts.settings(), warm=0)
    customer = Customer(server, hosts)
    customer.work()

    await_uploads(server, customer.sandbox)
    key_file = server.data / "state/master.key"
    old_key, objects = key_file.read_text().strip(), store_as_it_is(server)
    server.cli("kms", "rotate")
    assert old_key not in key_file.read_text()
    assert objects and store_as_it_is(server) == objects

    customer.assert_is_readable_on_the_node()
    server.cli("kms", "revoke", "default", seconds=600)
    customer.assert_is_locked()
    server.cli("kms", "enable", "default")
    customer.assert_comes_back()

    log = server.cli("audit", "--secrets", "--all-projects", "--jsonl").stdout.splitlines()
    actions = [json.loads(line)["action"] for line in log]
    assert [each for each in actions if each.startswith("key-")] == [
        "key-rotate",
        "key-revoked",
        "key-enabled",
    ]


@pytest.mark.skipif(not VAULT, reason="Vault is not installed")
def test_a_key_in_vault_is_rotated_outlasts_an_outage_and_is_revoked(empty_server, hosts):
    with Vault() as vault:
        server = empty_server.start(f"{SHORT_CACHE}{vault.settings}{hosts.settings()}", warm=0)
        customer = Customer(server, hosts)
        customer.work()
        await_uploads(server, customer.sandbox)
        objects = store_as_it_is(server)

        assert b"absent" in server.cli("kms", "set", "default", "vault:absent", expect=1).stderr
        assert key_of(server)["key"] == "local"
        key = vault.make_key()
        server.cli("kms", "set", "default", key)
        vault.rotate(key)
        server.cli("kms", "rotate", "default")
        vault.retire_old_versions(key)
        assert key.encode() in server.cli("kms", "check", "default").stdout
        assert key.encode() in server.cli("kms", "revoke", "default", expect=1).stderr
        assert objects and store_as_it_is(server) == objects

        vm = server.vm_of(customer.sandbox)
        with vault.outage():
            wait_for(lambda: key_of(server)["state"] == "unreachable")
            # Once the cache has run out.
            wait_for(
                lambda: (
                    server.cli(
                        "secret", "set", "B", "--host", "b.test", stdin=b"b", expect=None
                    ).returncode
                )
            )
            assert b"sealed" in server.cli("create", expect=1).stderr
            customer.work()
        wait_for(lambda: key_of(server)["state"] == "active")
        assert server.vm_of(customer.sandbox) == vm
        assert store_as_it_is(server) == objects
        customer.assert_has_everything()

        customer.work()
        customer.assert_is_readable_on_the_node()
        vault.revoke(key)
        wait_for(lambda: key_of(server)["state"] in ("locking", "revoked"), seconds=10)
        wait_for(lambda: key_of(server)["state"] == "revoked", seconds=600)
        customer.assert_is_locked()
        vault.enable(key)
        customer.assert_comes_back()
        server.clear_and_stop()
