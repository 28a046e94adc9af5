"""A server's pool, and its default object store, which is a folder."""

import contextlib
import os
import shutil
from pathlib import Path

from support.waiting import wait_for


def store_of(server):
    return server.data / "state/objects"


def stored_objects(server):
    """Those of projects: the template's stay."""
    # Unlike a glob, a walk minds no folder that vanishes.
    walk = os.walk(store_of(server) / "projects")
    return sorted(Path(folder, name) for folder, _, names in walk for name in names)


def await_uploads(server, sandbox_id):
    """Gives its checkpoints."""

    def uploaded():
        checkpoints = server.checkpoints(sandbox_id)
        return all(each["uploadedAt"] for each in checkpoints) and checkpoints

    return wait_for(uploaded, seconds=180)


@contextlib.contextmanager
def pool_filled(server, spared=0):
    filler = server.data / "pool/filler"
    with filler.open("wb") as file:
        size = 0
        for step in (1 << 28, 1 << 24, 1 << 20, 1 << 16):
            with contextlib.suppress(OSError):
                while True:
                    os.posix_fallocate(file.fileno(), size, step)
                    size += step
        with contextlib.suppress(OSError):
            file.truncate(max(size - spared, 0))
    try:
        yield
    finally:
        filler.unlink()
        os.sync()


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
