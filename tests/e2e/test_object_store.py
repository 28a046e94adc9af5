"""What is restored from the object store, and what is refused."""

import contextlib
import json
import os
import shutil
import signal

import pytest

from support.envd import Envd
from support.seaweed import WEED, Seaweed
from support.stores import await_uploads, store_down, store_of, stored_objects
from support.waiting import wait_for

pytestmark = pytest.mark.heavy

SECRET = os.urandom(16).hex()
WRITE = f"echo {SECRET} | tee file /dev/shm/file; head -c 12M /dev/urandom >big; md5sum big >sum"
READ = "md5sum --quiet -c sum && cat file /dev/shm/file"


def paused_and_uploaded(server):
    """Gives the sandbox, and the folder of its checkpoint."""
    sandbox = server.create()
    server.output(sandbox, WRITE)
    server.pause(sandbox).expect(204)
    return sandbox, server.data / "pool/checkpoints" / await_uploads(server, sandbox)[0][
        "checkpointID"
    ]


def wipe_the_pool(server):
    (server.data / "pool.img").unlink(missing_ok=True)
    shutil.rmtree(server.data / "pool")


@contextlib.contextmanager
def replaced(path, content):
    """None removes it."""
    whole = path.read_bytes()
    aside = path.rename(path.with_name("aside"))
    if content is not None:
        path.write_bytes(content)
        shutil.chown(path, "airlock")
    try:
        yield whole
    finally:
        aside.replace(path)


@pytest.mark.skipif(not WEED, reason="SeaweedFS is not installed")
def test_with_the_pool_wiped_sandboxes_restore_from_s3_and_the_database(empty_server):
    with Seaweed() as store:
        empty_server.variables = store.start().environment()
        server = empty_server.start(f'object_store = "{store.url()}"', warm=0)
        paused, _ = paused_and_uploaded(server)
        running = server.create()
        server.output(running, WRITE)
        server.checkpoint(running)
        await_uploads(server, running)
        vm = server.vm_of(running)
        server.end(signal.SIGKILL)
        os.kill(vm.pid, signal.SIGKILL)
        server.stop()
        wipe_the_pool(server)

        store.stop()
        server.start_again()
        assert "127.0.0.1" in server.resume(paused).expect(503).json["message"]
        store.start()
        server.resume(paused).expect(201)
        assert server.resume(running).status in (200, 201)
        for each in (paused, running):
            assert server.output(each, READ) == f"{SECRET}\n" * 2
        assert "is lost" in server.state(running)["lastCrash"]
        assert stored_objects(server) == []
        server.clear_and_stop()


def test_a_pause_needs_no_store_and_its_upload_goes_on_after_a_crash(start_server):
    server = start_server(warm=0)
    sandbox = server.create()
    server.output(sandbox, WRITE)
    with store_down(server):
        server.pause(sandbox).expect(204)
        wait_for(lambda: "is not uploaded yet" in server.events(sandbox))
        assert server.state(sandbox)["uploadedStateAt"] is None
        server.end(signal.SIGKILL)
    (checkpoint,) = await_uploads(server.start_again(), sandbox)
    assert server.state(sandbox)["uploadedStateAt"] == checkpoint["takenAt"]
    assert not any(SECRET.encode() in each.read_bytes() for each in stored_objects(server))


def test_a_store_that_was_emptied_is_noticed_and_filled_again(start_server):
    server = start_server(warm=0)
    paused, folder = paused_and_uploaded(server)
    shutil.rmtree(store_of(server))
    other = server.create()
    server.checkpoint(other, memory=False)
    await_uploads(server, other)
    await_uploads(server, paused)
    shutil.rmtree(folder)
    server.resume(paused).expect(201)
    assert server.output(paused, READ) == f"{SECRET}\n" * 2


def test_only_new_chunks_are_uploaded(start_server):
    server = start_server(warm=0)
    sandbox = server.create()
    Envd(server, sandbox).upload("big", os.urandom(8 << 20)).expect(200)
    for _ in range(2):
        server.checkpoint(sandbox, memory=False)
        uploaded = await_uploads(server, sandbox)
    second, first = (each["uploadedBytes"] for each in uploaded)
    assert 8 << 20 < first < 10 << 20
    assert second < 1 << 20


def test_a_damaged_missing_or_swapped_object_is_refused_by_name(start_server):
    server = start_server(warm=0)
    wait_for(lambda: not stored_objects(server))
    sandbox, folder = paused_and_uploaded(server)
    shutil.rmtree(folder)
    objects = sorted(stored_objects(server), key=lambda each: -each.stat().st_size)
    pack, other = objects[:2]
    (manifest,) = (each for each in objects if each.parent.name == "manifests")
    flipped = bytearray(pack.read_bytes())
    flipped[len(flipped) // 2] ^= 1

    for path, content, cause in [
        (pack, flipped, "damaged"),
        (pack, other.read_bytes(), "swapped"),
        (pack, pack.read_bytes()[:1000], "damaged"),
        (pack, None, "missing"),
        (manifest, manifest.read_bytes()[:-1], "damaged"),
        (manifest, b"airlock-manifest 2\n", "later format"),
        (manifest, None, "missing"),
    ]:
        with replaced(path, content):
            message = server.resume(sandbox).expect(409).json["message"]
        assert path.name in message
        assert cause in message
        assert (server.state(sandbox)["state"], server.vm_ids()) == ("paused", set())

    with replaced(server.data / "state/master.key", os.urandom(32).hex().encode()):
        server.end(signal.SIGTERM)  # It has the project's key in its cache.
        server.start_again()
        assert "master.key" in server.resume(sandbox).json["message"]
        assert b"master.key" in server.cli("create", expect=1).stderr
    server.cli("kms", "check", "default")
    server.resume(sandbox).expect(201)
    assert server.output(sandbox, READ) == f"{SECRET}\n" * 2


def test_memory_of_another_cpu_or_vmm_is_refused_and_the_disk_is_offered(start_server):
    server = start_server(warm=0)
    sandbox = server.create(durability="none")
    earlier = server.checkpoint(sandbox, memory=False)
    server.output(sandbox, "echo kept >file")
    server.pause(sandbox).expect(204)
    path = (
        server.data / "pool/checkpoints" / server.state(sandbox)["checkpointID"] / "manifest.json"
    )
    manifest = json.loads(path.read_text())
    other_vmm = "qemu-kvm" if manifest["backend"] == "firecracker" else "firecracker"
    for field, value in (("backend", other_vmm), ("cpu", "another processor")):
        path.write_text(json.dumps(manifest | {field: value}))
        message = server.resume(sandbox).expect(409).json["message"]
        assert all(part in message for part in (value, "without its memory", earlier))
    server.resume(sandbox, memory=False).expect(201)
    assert server.output(sandbox, "cat file") == "kept\n"


def test_a_folder_that_the_server_cannot_write_to_is_warned_of_at_its_start(empty_server):
    server = empty_server
    folder = server.folder / "backups/airlock"
    warning = f"until the server's user can write to {folder}"
    server.start(f'object_store = "{folder}"', warm=0)
    assert server.log.read_text().count(warning) == 1

    server.stop()
    folder.parent.mkdir()
    shutil.chown(folder.parent, "airlock")
    server.start_again()
    assert server.log.read_text().count(warning) == 1
