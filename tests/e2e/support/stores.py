"""A server's default object store, which is a folder."""

import contextlib
import shutil


def store_of(server):
    return server.data / "state/objects"


def stored_objects(server):
    return sorted(path for path in store_of(server).rglob("*") if path.is_file())


@contextlib.contextmanager
def store_down(server):
    folder = store_of(server)
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        shutil.chown(folder, "airlock", "airlock")
    folder.chmod(0)
    try:
        yield
    finally:
        folder.chmod(0o700)
