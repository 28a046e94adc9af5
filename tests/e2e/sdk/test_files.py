import random

import pytest
from e2b import (
    FileNotFoundException,
    FilesystemEventType,
    FileType,
    InvalidArgumentException,
    NotEnoughSpaceException,
)

from support.http import request
from support.sdk import run
from support.waiting import patience, wait_for


@pytest.mark.parametrize(
    "options",
    [{}, {"use_octet_stream": True}, {"use_octet_stream": True, "gzip": True}],
    ids=["multipart", "octet-stream", "gzip"],
)
def test_a_file_comes_back_as_it_was_written(sandbox, folder, options):
    path = f"{folder}/new/parents/é ?&%20.bin"
    for data in (random.Random(1).randbytes(1_000_003), b"\r\n--shorter\r\n", b""):
        assert sandbox.files.write(path, data, **options).path == path
        assert sandbox.files.read(path, format="bytes") == data


def test_a_rewritten_file_stays_the_one_that_programs_have_open(sandbox, folder):
    path = f"{folder}/log"
    sandbox.files.write(path, "a long first text")
    inode = run(sandbox, f"stat -c %i {path}").stdout
    sandbox.files.write(path, "short")
    assert run(sandbox, f"stat -c %i {path}; cat {path}").stdout == f"{inode}short"


def test_a_program_that_is_running_can_be_rewritten(sandbox, folder):
    path = f"{folder}/program"
    running = f"until [ /proc/$!/exe -ef {path} ]; do sleep 0.1; done"
    pid = run(sandbox, f"cp /bin/sleep {path}; {path} 999 &>/dev/null & {running}; echo $!").stdout
    sandbox.files.write(path, "#!/bin/sh\necho new")
    assert run(sandbox, f"{path}; kill {pid}").stdout == "new\n"


def test_several_files_go_in_one_call(sandbox, folder):
    files = [{"path": f"{folder}/{name}", "data": name} for name in ("a", "sub/b", "sub/c")]
    assert [each.name for each in sandbox.files.write_files(files)] == ["a", "b", "c"]
    assert run(sandbox, "cat a sub/*", cwd=folder).stdout == "asub/bsub/c"


@pytest.mark.parametrize(("user", "home"), [("user", "/home/user"), ("root", "/root")])
def test_a_relative_path_starts_at_the_home_of_the_user_who_owns_the_file(sandbox, user, home):
    sandbox.files.write("owned", "12345", user=user)
    info = sandbox.files.get_info("~/owned", user=user)
    assert (info.path, info.owner, info.group) == (f"{home}/owned", user, user)
    assert (info.type, info.size, info.permissions) == (FileType.FILE, 5, "-rw-r--r--")


def test_a_listing_is_sorted_and_stops_at_its_depth(sandbox, folder):
    run(sandbox, "mkdir -p b/c/d && touch a z && ln -s a link", cwd=folder)
    entries = {each.path[len(folder) + 1 :]: each for each in sandbox.files.list(folder, depth=2)}
    assert list(entries) == ["a", "b", "b/c", "link", "z"]
    assert entries["b"].type == FileType.DIR
    assert entries["link"].symlink_target == f"{folder}/a"


def test_folders_can_be_made_moved_and_removed(sandbox, folder):
    assert sandbox.files.make_dir(f"{folder}/a/b")
    assert not sandbox.files.make_dir(f"{folder}/a/b")
    assert sandbox.files.rename(f"{folder}/a", f"{folder}/x/y").path == f"{folder}/x/y"
    assert sandbox.files.exists(f"{folder}/x/y/b")
    sandbox.files.remove(f"{folder}/x")
    assert sandbox.files.list(folder) == []


def test_a_missing_file_or_a_folder_cannot_be_read(sandbox, folder):
    with pytest.raises(FileNotFoundException, match="missing"):
        sandbox.files.read(f"{folder}/missing")
    with pytest.raises(InvalidArgumentException, match=folder):
        sandbox.files.read(folder)


def test_a_file_whose_size_lies_is_read_to_its_end(sandbox):
    assert sandbox.files.read("/proc/version") == run(sandbox, "cat /proc/version").stdout


def test_a_write_that_does_not_fit_says_so_and_keeps_the_old_file(sandbox, folder):
    run(sandbox, f"mount -t tmpfs -o size=256k small {folder}", user="root")
    sandbox.files.write(f"{folder}/file", "old")
    with pytest.raises(NotEnoughSpaceException):
        sandbox.files.write(f"{folder}/file", bytes(1 << 20))
    assert sandbox.files.read(f"{folder}/file") == "old"
    assert [each.name for each in sandbox.files.list(folder)] == ["file"]


@pytest.mark.newest_sdk
def test_metadata_is_kept_until_the_next_write_replaces_it(sandbox, folder):
    sandbox.files.write(f"{folder}/a", "1", metadata={"Colour": "red"})
    assert sandbox.files.get_info(f"{folder}/a").metadata == {"colour": "red"}
    sandbox.files.write(f"{folder}/a", "2")
    assert not sandbox.files.get_info(f"{folder}/a").metadata


def test_a_recursive_watch_follows_new_folders(sandbox, folder):
    watch = sandbox.files.watch_dir(folder, recursive=True)
    seen = set()

    def has_seen(name, kind):
        seen.update((event.name, event.type) for event in watch.get_new_events())
        return (name, kind) in seen

    sandbox.files.make_dir(f"{folder}/sub")
    wait_for(lambda: has_seen("sub", FilesystemEventType.CREATE))
    sandbox.files.write(f"{folder}/sub/a", "1")
    wait_for(lambda: has_seen("sub/a", FilesystemEventType.WRITE))
    sandbox.files.remove(f"{folder}/sub/a")
    wait_for(lambda: has_seen("sub/a", FilesystemEventType.REMOVE))
    watch.stop()
    assert {name for name, _ in seen} == {"sub", "sub/a"}


def test_a_signed_url_opens_one_file_for_one_purpose_until_it_expires(sandbox, folder):
    path = f"{folder}/a b+c"
    upload = sandbox.upload_url(path, use_signature_expiration=patience(600))
    download = sandbox.download_url(path)
    binary = {"Content-Type": "application/octet-stream"}
    request("POST", upload, b"signed", binary).expect(200)
    assert request("GET", download).expect(200).body == b"signed"

    request("POST", download, b"other", binary).expect(401)
    request("GET", download.replace("path=", "path=x")).expect(401)
    expired = request("GET", sandbox.download_url(path, use_signature_expiration=-10))
    assert expired.json == {"code": 401, "message": "signature is already expired"}
    assert sandbox.files.read(path) == "signed"
