"""Container images made here, and Debian's docker-registry to serve them on loopback."""

import base64
import gzip
import hashlib
import io
import json
import os
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

from support.http import BROKEN_CONNECTION, request
from support.server import free_port
from support.waiting import wait_for

TOOLS = Path(os.environ.get("AIRLOCK_CACHE_DIR", "/var/cache/airlock"), "tools")
DEBIAN = TOOLS / "debian.tar.gz"
OCI = "application/vnd.oci.image"
LOGIN = ("reader", "open sesame")
HTPASSWD = "reader:$2b$04$Lvg4l1NCW27zs2bhttNcq.TiHDojXyGHhi//Cvw8jqx/jHKUcTfk.\n"


def tar_of(files):
    """A value is a file's text or bytes, or a Path for a link. What starts with #! or ELF runs."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, value in files.items():
            member = tarfile.TarInfo(name)
            contents = value.encode() if isinstance(value, str) else value
            if isinstance(value, Path):
                member.type, member.linkname, contents = tarfile.SYMTYPE, str(value), b""
            member.size = len(contents)
            member.mode = 0o755 if contents.startswith((b"#!", b"\x7fELF")) else 0o644
            tar.addfile(member, io.BytesIO(contents))
    return packed.getvalue()


def busybox():
    """One program and its links: no account, no bash and no C library."""
    applets = subprocess.check_output(["/bin/busybox", "--list"], text=True).split()
    links = {f"bin/{name}": Path("busybox") for name in applets if name != "busybox"}
    return gzip.compress(
        tar_of({"bin/busybox": Path("/bin/busybox").read_bytes()} | links), mtime=0
    )


def debian():
    assert DEBIAN.exists(), "`scripts/test e2e` makes this image"
    return DEBIAN.read_bytes()


def describe(kind, contents):
    digest = f"sha256:{hashlib.sha256(contents).hexdigest()}"
    return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(contents)}


@dataclass
class Image:
    layers: list
    settings: dict = field(default_factory=dict)

    @property
    def config(self):
        return json.dumps(
            {"os": "linux", "architecture": "amd64", "config": self.settings}
        ).encode()

    @property
    def manifest(self):
        return {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": describe("config.v1+json", self.config),
            "layers": [describe("layer.v1.tar", each) for each in self.layers],
        }

    def save(self, path):
        """As `docker save` lays it out."""
        layers = {f"{number}/layer.tar": each for number, each in enumerate(self.layers)}
        manifest = [{"Config": "config.json", "RepoTags": ["a:b"], "Layers": list(layers)}]
        path.write_bytes(
            tar_of(layers | {"config.json": self.config, "manifest.json": json.dumps(manifest)})
        )
        return path


class Registry:
    def __init__(self, folder, private=False):
        self.url = f"http://127.0.0.1:{free_port()}"
        self.headers = {
            "Authorization": "Basic " + base64.b64encode(":".join(LOGIN).encode()).decode()
        }
        folder.mkdir()
        (folder / "htpasswd").write_text(HTPASSWD)
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder)}},
            "http": {"addr": self.url.removeprefix("http://")},
        }
        if private:
            config["auth"] = {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}
        (folder / "config.yml").write_text(json.dumps(config))
        with (folder / "log").open("wb") as log:
            command = ["docker-registry", "serve", folder / "config.yml"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def __enter__(self):
        wait_for(self.is_ready)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def is_ready(self):
        assert self.process.poll() is None, "the registry has exited"
        try:
            return request("GET", f"{self.url}/v2/", headers=self.headers).status == 200
        except BROKEN_CONNECTION:
            return False

    def push(self, repository, tag, image):
        base = f"{self.url}/v2/{repository}"
        for blob in (*image.layers, image.config):
            upload = request("POST", f"{base}/blobs/uploads/", b"", self.headers).expect(202)
            target = f"{upload.headers['Location']}&digest={describe('', blob)['digest']}"
            request("PUT", target, blob, self.headers).expect(201)
        headers = self.headers | {"Content-Type": image.manifest["mediaType"]}
        request("PUT", f"{base}/manifests/{tag}", image.manifest, headers).expect(201)
