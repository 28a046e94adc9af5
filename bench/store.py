"""A resume from S3, on a node that lacks the checkpoint, beside a plain download."""

import os
import secrets
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from local_cluster import (
    BUCKET,
    SEAWEED_PARTS,
    remove_seaweed_sockets,
    seaweed_arguments,
)
from rig import Client, Options, scratch_folder, server, wait_until
from rows import Row, Samples, at_most, not_run
from sandboxes import Sandbox, timed

from verify.network import isolate

NAME, TARGET = "Resume from S3, 1 GiB in use", at_most(1.2)
TURNS = 3
MASTER, FILER, S3 = 9333, 8888, 8333
KEY, SECRET = secrets.token_hex(10), secrets.token_hex(20)
# As many as the node uses.
CONNECTIONS = 4


def status_of(port: int, method: str, path: str) -> int | None:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path)
        return connection.getresponse().status
    return None


def has_bucket() -> bool:
    """A bucket is a folder of the filer's."""
    return (
        status_of(S3, "GET", "/") is not None
        and status_of(FILER, "POST", f"/buckets/{BUCKET}/") in (201, 409)
        and status_of(MASTER, "GET", f"/dir/assign?collection={BUCKET}") == 200
    )


@contextmanager
def seaweed(folder: Path) -> Iterator[None]:
    folder.mkdir()
    # These name its sockets in /tmp, which it shares with any other on the host.
    first = 10_000 + secrets.randbelow(20_000)
    ports = {f"{part}.port.grpc": first + n for n, part in enumerate(SEAWEED_PARTS)}
    ports |= {"master.port": MASTER, "filer.port": FILER, "s3.port": S3}
    command = ["weed", *seaweed_arguments(folder, ports, KEY, SECRET)]
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
    log = folder / "weed.log"
    with log.open("w") as output, subprocess.Popen(command, env=variables, stderr=output) as weed:
        try:
            wait_until(lambda: weed.poll() is not None or has_bucket(), "SeaweedFS")
            if weed.poll() is not None:
                raise OSError(f"SeaweedFS has exited: {log.read_text()[-500:]}")
            yield
        finally:
            weed.kill()
            remove_seaweed_sockets(ports)


def own_packs(client: Client, checkpoint: str) -> list[str]:
    """Those that it does not share with the template, which the node has."""
    query = "SELECT pack FROM pins WHERE archive = ? AND pack LIKE 'projects/%'"
    location = f"file:{client.data}/state/airlock.db?mode=ro"
    with closing(sqlite3.connect(location, uri=True)) as database:
        return [pack for (pack,) in database.execute(query, [checkpoint])]


def download(packs: list[str], folder: Path) -> None:
    command = ["curl", "-fsS", "--no-progress-meter", "--fail-early", "--remote-name-all"]
    command += ["--parallel", "--parallel-immediate", "--parallel-max", str(CONNECTIONS)]
    command += ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY}:{SECRET}"]
    command += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    urls = [f"http://127.0.0.1:{S3}/{BUCKET}/objects/{pack}" for pack in packs]
    subprocess.run([*command, *urls], cwd=folder, check=True)


def sync(folder: Path) -> None:
    subprocess.run(["sync", "--file-system", folder], check=True)


def measure_on(client: Client) -> Iterator[Row]:
    sandbox, pool = Sandbox.create(client), client.data / "pool"
    sandbox.use_a_gibibyte()
    plain, synced, ours = Samples(), Samples(), Samples()
    for _ in range(TURNS):
        client.call("POST", f"{sandbox.e2b}/pause")
        checkpoint = sandbox.newest_once_uploaded()["checkpointID"]
        packs, target = own_packs(client, checkpoint), pool / "download"
        for each in client.call("GET", f"{sandbox.own}/checkpoints"):
            shutil.rmtree(pool / "checkpoints" / each["checkpointID"], ignore_errors=True)
        target.mkdir()
        for each in (client.data, pool):
            sync(each)

        plain.values.append(timed(partial(download, packs, target)) / 1000)
        synced.values.append(plain.values[-1] + timed(partial(sync, pool)) / 1000)
        fetched = sum(each.stat().st_size for each in target.iterdir())
        shutil.rmtree(target)
        sync(pool)
        ours.values.append(timed(lambda: client.call("POST", f"{sandbox.own}/resume")) / 1000)
    yield Row(NAME, "s", ours, f"curl, of the same {fetched / 2**30:.1f} GiB", plain, TARGET)
    yield Row(NAME, "s", ours, "the same, and a sync", synced)


def measure(_: Options) -> Iterator[Row]:
    if not shutil.which("weed"):
        yield not_run(NAME, "it takes SeaweedFS's weed, or micromamba to install that", TARGET)
        return
    isolate()
    for name in [
        each for each in os.environ if each.startswith("AWS_") or each.lower().endswith("_proxy")
    ]:
        del os.environ[name]
    os.environ.update(AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET)
    setting = f'object_store = "s3://{BUCKET}/objects?endpoint=http://127.0.0.1:{S3}"'
    # A data directory keeps to one store, so this is not the folder that the parts share.
    with scratch_folder() as folder, seaweed(folder / "s3"), server(folder, 0, setting) as client:
        yield from measure_on(client)
