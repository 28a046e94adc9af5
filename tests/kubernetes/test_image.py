"""The image, run by crun as the chart says: one replica and its nodes, on PostgreSQL and S3."""

import contextlib
import os
import secrets
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest
from chart import LEAST, UNPRIVILEGED, Refused, call, render
from containers import BRIDGE, Image, Pod, add_bridge, add_network, leave_the_hosts_mounts
from relay import relay

from support import sdk
from support.postgres import Postgres
from support.seaweed import Seaweed
from support.waiting import SLOWDOWN, patience, wait_for

LAYOUT = os.environ.get("AIRLOCK_TEST_IMAGE")
SETTINGS = f"timeout_scale = {SLOWDOWN}\npool.base = 0\n"

pytestmark = pytest.mark.skipif(
    not LAYOUT, reason="run scripts/build-image, and set AIRLOCK_TEST_IMAGE=build/image"
)


class Release:
    def __init__(self, folder, database, store):
        self.folder = folder
        self.image = Image(Path(LAYOUT), folder / "image")
        self.secret = {
            "database": database.url(),
            "cluster-token": secrets.token_hex(32),
            "master.key": secrets.token_hex(32),
            "aws-access-key-id": store.key,
            "aws-secret-access-key": store.secret,
        }
        store_url = store.url().replace("127.0.0.1", BRIDGE)
        self.values = LEAST | {"objectStore": store_url, "requireKvm": False, "settings": SETTINGS}
        self.control = Pod(folder / "control", self.image, "control", self.secret)
        self.nodes = []

    def add_node(self, name):
        number = 2 + len(self.nodes)
        place = (add_network(number), f"10.77.0.{number}")
        self.nodes.append(Pod(self.folder / name, self.image, "node", self.secret, *place))
        return self.nodes[-1]

    def start(self, node, values=None, replaced=()):
        node.create(render(self.values | (values or {})), replaced)
        node.await_probe("startupProbe")
        node.await_probe("readinessProbe")
        self.control.await_probe("readinessProbe")

    def airlock(self, *words):
        return self.control.execute("airlock", *words)

    def environment(self):
        """A replica is alive before it has read the keys from the database."""
        assert self.control.passes("livenessProbe")
        with contextlib.suppress(Refused):
            return self.airlock("env")


@pytest.fixture(scope="module")
def release():
    leave_the_hosts_mounts()
    add_bridge()
    with contextlib.ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="airlock-test-", dir="/var/tmp"))
        stack.callback(shutil.rmtree, folder)
        folder.chmod(0o755)
        database = stack.enter_context(Postgres(lambda: None)).start()
        store = stack.enter_context(Seaweed(lambda: None)).start()
        stack.enter_context(relay(BRIDGE, store.ports["s3.port"]))
        made = Release(folder, database, store)
        stack.callback(made.control.end, "KILL")
        made.control.create(render(made.values)).await_probe("startupProbe")
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for word in shlex.split(wait_for(made.environment), comments=True):
            if word.startswith("E2B_"):
                patch.setenv(*word.split("=", 1))
        yield made


@pytest.fixture
def add_node(release):
    """Its nodes are drained after the test, so that the next finds none."""
    nodes = []

    def add(name):
        nodes.append(release.add_node(name))
        return nodes[-1]

    yield add
    with contextlib.ExitStack() as stack:
        for node in nodes:
            stack.callback(call, "rm", "-rf", "--one-file-system", node.folder)
            stack.callback(unmount, node.folder / "host")
            stack.callback(node.end, "KILL")
        started = [node for node in nodes if node.process]
        for pod in (release.control, *started):
            print(f"--- {pod.name}\n{pod.log.read_text()}")
        for node in started:
            if node.process.poll() is None:
                node.delete()


def unmount(folder):
    if folder.is_mount():
        call("umount", folder)


def start_process(sandbox):
    return sdk.run(sandbox, "sleep 9999 >/dev/null 2>&1 & echo $!").stdout.strip()


def is_sleeping(sandbox, pid):
    return "sleep" in sdk.run(sandbox, f"cat /proc/{pid}/comm || true").stdout


def test_a_node_that_cannot_use_kvm_does_not_start_by_default(release, add_node):
    assert release.control.passes("livenessProbe")
    assert not release.control.passes("readinessProbe")
    node = add_node("without-kvm")
    node.has_kvm = False
    node.create(render(release.values | {"requireKvm": True}))
    assert node.process.wait(patience(300)) == 1
    assert "require_kvm is set" in node.log.read_text()


@pytest.mark.parametrize("kind", ["privileged", "unprivileged"])
def test_a_sandbox_outlasts_its_nodes_pod(release, add_node, kind):
    node, values = add_node(kind), {}
    if kind == "unprivileged":
        values = {"node": UNPRIVILEGED}
        disk = node.folder / "disk"
        call("truncate", "--size=20G", disk)
        call("mkfs.btrfs", "--quiet", disk)
        call("mount", "--mkdir", "-o", "loop", disk, node.folder / "host")
    release.start(node, values)
    assert node.passes("livenessProbe")
    assert kind in release.airlock("node", "ls")

    sandbox = sdk.create()
    sandbox.files.write("a.py", "print(6 * 7)")
    assert sdk.run(sandbox, "python3 a.py").stdout == "42\n"
    pid = start_process(sandbox)

    node.delete()
    release.start(node, values)
    assert is_sleeping(sandbox, pid)

    sandbox.files.write("late", "kept")
    node.end("KILL")
    node.start().await_probe("readinessProbe")
    assert sandbox.files.read("late", request_timeout=patience(180)) == "kept"
    assert not is_sleeping(sandbox, pid)
    sandbox.kill()


def test_memory_outlasts_an_upgrade_only_on_a_host_that_had_its_runtime(release, add_node):
    program = release.folder / "newer-guest"
    program.write_bytes((release.image.root / "usr/bin/airlock-guest").read_bytes() + b"\0")
    newer = [(program, "/usr/bin/airlock-guest")]
    old, fresh = add_node("old"), add_node("fresh")
    release.start(old)
    sandbox = sdk.create()
    sandbox.files.write("file", "kept")
    pid = start_process(sandbox)
    sandbox.pause()

    old.delete()
    release.start(old, replaced=newer)
    assert len(list((old.folder / "host/var/lib/airlock/runtimes").iterdir())) == 2
    sandbox.connect(request_timeout=patience())
    assert is_sleeping(sandbox, pid)

    release.start(fresh, replaced=newer)
    old.delete()
    with pytest.raises(Refused, match="runtime"):
        release.airlock("resume", sandbox.sandbox_id)
    release.airlock("resume", sandbox.sandbox_id, "--disk-only")
    assert sandbox.files.read("file") == "kept"
    assert not is_sleeping(sandbox, pid)
    sandbox.kill()
