"""A real S3 server that checks signatures: SeaweedFS, on loopback, with one bucket."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from scripts.lib.local_cluster import (
    BUCKET,
    SEAWEED_PARTS,
    remove_seaweed_sockets,
    seaweed_arguments,
)
from support.http import BROKEN_CONNECTION, request
from support.server import free_port, leave_the_hosts_network, tail_of
from support.waiting import wait_for

CACHED = "/var/cache/airlock/tools/seaweedfs/bin/weed"
WEED = shutil.which("weed") or shutil.which(CACHED)


class Seaweed:
    """Give a server `object_store = url()` and environment(). The objects outlast stop()."""

    def __init__(self, isolate=leave_the_hosts_network):
        assert WEED, "SeaweedFS is not installed: `scripts/test objects` installs it"
        isolate()
        self.folder = Path(tempfile.mkdtemp(prefix="airlock-test-", dir="/var/tmp"))
        self.log = self.folder / "weed.log"
        self.key, self.secret = secrets.token_hex(10), secrets.token_hex(20)
        self.process = None
        ports = set()
        while len(ports) < 2 * len(SEAWEED_PARTS):
            ports.add(free_port())
        self.ports = {
            part + kind: ports.pop() for part in SEAWEED_PARTS for kind in (".port", ".port.grpc")
        }
        self.endpoint = f"http://127.0.0.1:{self.ports['s3.port']}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        remove_seaweed_sockets(self.ports)
        shutil.rmtree(self.folder)

    def url(self, prefix="objects"):
        """The `object_store` setting."""
        return f"s3://{BUCKET}/{prefix}?endpoint={self.endpoint}"

    def environment(self):
        return {
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_SESSION_TOKEN": "",
        }

    def start(self):
        arguments = seaweed_arguments(self.folder, self.ports, self.key, self.secret)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [WEED, *arguments],
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "HOME": self.folder, "TMPDIR": self.folder},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_for(self.is_ready)
        return self

    def is_ready(self):
        assert self.process.poll() is None, f"SeaweedFS has exited:\n{self.log_tail()}"
        master, filer = (f"http://127.0.0.1:{self.ports[f'{p}.port']}" for p in ("master", "filer"))
        with contextlib.suppress(BROKEN_CONNECTION):
            socket.create_connection(("127.0.0.1", self.ports["s3.port"])).close()
            # A bucket is a folder of the filer's. 409: it is there from an earlier start.
            made = request("POST", f"{filer}/buckets/{BUCKET}/").status in (201, 409)
            return made and request("GET", f"{master}/dir/assign?collection={BUCKET}").status == 200
        return False

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def log_tail(self):
        return tail_of(self.log)
