"""`airlock backup` and `airlock restore`."""

import os
import subprocess
import tarfile

import pytest

from support import host
from support.server import AIRLOCK
from support.stores import await_uploads, stored_objects
from support.waiting import patience, wait_for

pytestmark = pytest.mark.heavy

WRITE = "echo $NOTE | tee file >/dev/shm/file"
READ = "cat file /dev/shm/file; echo $NOTE"


def noted(server, note, **fields):
    sandbox = server.create(envVars={"NOTE": note}, **fields)
    server.output(sandbox, WRITE)
    return sandbox


def test_a_backup_restored_into_an_empty_data_directory_resumes_paused_sandboxes(
    start_server, empty_server
):
    old = start_server(warm=0)
    uploaded, pooled = noted(old, "uploaded"), noted(old, "pooled", durability="none")
    for each in (uploaded, pooled):
        old.pause(each).expect(204)
    running = noted(old, "running")
    old.checkpoint(running)
    for each in (uploaded, running):
        await_uploads(old, each)

    backup = empty_server.folder / "backup.tar"
    draft = backup.with_suffix(".tar.partial")
    draft.write_text("another's")
    assert b"in the way" in old.cli("backup", backup, expect=1).stderr
    assert draft.read_text() == "another's"
    draft.unlink()
    assert b"1 running sandboxes only as of" in old.cli("backup", backup, seconds=600).stderr
    assert backup.stat().st_mode & 0o777 == 0o600
    assert old.output(running, "rm file; echo still here") == "still here\n"
    assert b"there already" in old.cli("backup", backup, expect=1).stderr
    assert b"holds a server's data" in old.cli("restore", backup, expect=1).stderr
    keys = old.access["apiKey"], old.access["adminKey"]
    old.clear_and_stop()

    new = empty_server
    new.cli("restore", backup, seconds=600)
    backup.unlink()
    new.start(warm=0)
    assert (new.access["apiKey"], new.access["adminKey"]) == keys
    for sandbox, note in ((uploaded, "uploaded"), (pooled, "pooled")):
        assert new.state(sandbox)["state"] == "paused"
        new.resume(sandbox).expect(201)
        assert new.output(sandbox, READ) == f"{note}\n" * 3
    assert new.output(running, READ) == "running\n" * 3
    assert "is lost" in new.state(running)["lastCrash"]
    assert not list(new.data.glob("pool/set-aside/*"))


def test_a_backup_that_is_not_sound_is_refused_and_leaves_nothing(start_server, empty_server):
    old = start_server(warm=0)
    wait_for(lambda: not stored_objects(old))
    old.stop()
    piped = old.cli("backup", "-", seconds=600).stdout
    assert host.mounts_under(old.data) == []
    new = empty_server
    backup = new.folder / "backup.tar"
    backup.write_bytes(piped)
    with tarfile.open(backup) as members:
        key = members.getmember("state/master.key").offset_data
    flipped = piped[:key] + bytes([piped[key] ^ 1]) + piped[key + 1 :]

    for content, cause in [
        (b"", b"not a backup"),
        (os.urandom(4096), b"not a backup"),
        (piped.replace(b'"format":1', b'"format":2', 1), b"later format"),
        (piped[: key - 512], b"cut short"),
        (flipped, b"damaged"),
    ]:
        assert cause in new.cli("restore", "-", stdin=content, expect=1, seconds=600).stderr
        assert list(new.data.glob("*")) == []

    # One that is killed half way keeps a server from starting, and can be run again.
    with new.spawn_cli("restore", "-", stdin=subprocess.PIPE) as killed:
        killed.stdin.write(piped[: key - 512])
        killed.stdin.flush()
        wait_for((new.data / "pool/checkpoints").exists)
        killed.kill()
    assert b"restore" in new.cli("serve", "--listen", "127.0.0.1:0", expect=1).stderr
    pipeline = ["sh", "-c", 'zstd -1 <"$1" | "$0" restore -', AIRLOCK, backup]
    subprocess.run(pipeline, env=new.local_environment(), check=True, timeout=patience(600))
    for name in ("state/master.key", "state/ca.pem"):
        assert (new.data / name).read_bytes() == (old.data / name).read_bytes()
        assert (new.data / name).owner() == "airlock"
