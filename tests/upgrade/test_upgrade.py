"""An earlier release does some work, and this one takes over its data directory."""

import json
import os
import shutil
import signal

import pytest

from support.builds import Build, run
from support.lan import Hosts, only
from support.server import AIRLOCK, Server
from support.stores import await_uploads
from support.waiting import eventually

SECRET = "sk-of-the-earlier-release"
WRITE = "echo $NOTE | tee file >/dev/shm/file"
READ = "cat file /dev/shm/file; echo $NOTE"


def noted(server, note, **fields):
    sandbox = server.create(envVars={"NOTE": note}, timeout=3600, **fields)
    server.output(sandbox, WRITE)
    return sandbox


def assert_whole(server, sandbox, note):
    assert server.output(sandbox, READ) == f"{note}\n" * 3
    assert not server.state(sandbox).get("lastCrash")


def until_it_boots(step):
    """Machine version 2 can die of a timer's tick as it boots, and on a fast host mostly does."""
    eventually(step, seconds=600)


class Upgrade:
    def __init__(self, server, hosts):
        self.server = server
        self.origin = hosts.add_mock("a.test")
        server.program = os.environ["AIRLOCK_TEST_EARLIER"]
        until_it_boots(lambda: server.start(hosts.settings()))
        self.keys = server.access
        self.work()
        server.end(signal.SIGTERM)
        server.program = AIRLOCK
        server.start_again()

    def work(self):
        server = self.server
        secret = {"value": SECRET, "hosts": ["a.test"]}
        server.api("PUT", "/airlock/v1/secrets/token", secret).expect(200)
        networked = {"network": only("a.test"), "secrets": ["token"]}
        self.running = noted(server, "running", **networked)
        self.vmm = server.vm_of(self.running).pid
        self.checkpoint = server.checkpoint(self.running)

        self.paused = noted(server, "paused", **networked)
        self.uploaded = noted(server, "uploaded")
        for each in (self.paused, self.uploaded):
            server.pause(each).expect(204)
        self.uploads = await_uploads(server, self.uploaded)

        steps = [run("echo built >/built", "root")]
        recipe = {"fromTemplate": "base", "steps": steps}
        until_it_boots(lambda: Build.declare(server, "earlier").start(**recipe).succeed())

    def assert_lends_its_secret(self, sandbox):
        self.origin.forget()
        header = "Authorization: Bearer airlock-secret-token"
        self.server.output(sandbox, f"curl -sSf -H '{header}' https://a.test/")
        assert self.origin.got(SECRET)


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    with Server() as server:
        try:
            yield Upgrade(server, Hosts(tmp_path_factory.mktemp("hosts")))
        finally:
            print(server.log_tail())


@pytest.fixture
def server(upgrade):
    return upgrade.server


def test_keys_stay_and_nothing_is_set_aside(server, upgrade):
    assert server.access == upgrade.keys
    assert not list(server.data.glob("pool/set-aside/*"))


def test_a_running_sandbox_runs_on_and_can_be_forked_paused_and_rolled_back(server, upgrade):
    sandbox = upgrade.running
    assert server.vm_of(sandbox).pid == upgrade.vmm
    assert_whole(server, sandbox, "running")
    upgrade.assert_lends_its_secret(sandbox)
    assert_whole(server, server.cli("fork", sandbox).stdout.decode().strip(), "running")

    server.pause(sandbox).expect(204)
    server.resume(sandbox).expect(201)
    assert_whole(server, sandbox, "running")
    server.output(sandbox, "rm file /dev/shm/file")
    server.roll_back(sandbox, upgrade.checkpoint).expect(200)
    assert_whole(server, sandbox, "running")


def test_a_paused_sandbox_resumes_with_its_memory_again_and_again(server, upgrade):
    for _ in range(2):
        server.resume(upgrade.paused).expect(201)
        assert_whole(server, upgrade.paused, "paused")
        upgrade.assert_lends_its_secret(upgrade.paused)
        server.pause(upgrade.paused).expect(204)


def test_a_sandbox_resumes_from_the_object_store_and_after_a_crash_boots_as_a_new_one(
    server, upgrade
):
    def machine_of(sandbox):
        return json.loads((server.vm_of(sandbox).folder / "record.json").read_text())["machine"]

    sandbox = upgrade.uploaded
    server.end(signal.SIGTERM)
    for each in upgrade.uploads:
        shutil.rmtree(server.data / "pool/checkpoints" / each["checkpointID"])
    server.start_again().resume(sandbox).expect(201)
    assert_whole(server, sandbox, "uploaded")

    server.output(sandbox, "sync")
    os.kill(server.vm_of(sandbox).pid, signal.SIGKILL)

    def has_crashed():
        assert server.state(sandbox).get("lastCrash")

    eventually(has_crashed)
    assert server.output(sandbox, "cat file") == "uploaded\n"
    assert machine_of(sandbox) == machine_of(server.create())


def test_a_template_starts_sandboxes_and_can_be_built_on(server):
    assert server.output(server.create(templateID="earlier"), "cat /built") == "built\n"
    steps = [run("echo more >>/built", "root")]
    Build.declare(server, "later").start(fromTemplate="earlier", steps=steps).succeed()
    assert server.output(server.create(templateID="later"), "cat /built") == "built\nmore\n"
