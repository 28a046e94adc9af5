import hashlib
import shutil
import signal

import pytest
from beacons import NETWORK, PROGRAM, Beacons

from support.builds import Build, run
from support.cluster import Cluster
from support.http import request
from support.images import busybox, tar_of
from support.waiting import eventually

LEASE = 6
# Each node has room for two sandboxes of `base`, or eight small ones.
SETTINGS = """
memory_overcommit = 1.0
[node]
memory = "2GiB"
[lifecycle]
disk_snapshot_every = "3s"
checkpoint_every = "15s"
"""


@pytest.fixture(scope="session")
def shared_cluster(hosts, show_log_on_failure):
    if not shutil.which("weed"):
        pytest.skip("a cluster needs SeaweedFS's weed on the PATH, or micromamba")
    with Cluster(hosts, LEASE) as cluster:
        for machine in cluster.machines:
            show_log_on_failure(machine)
        yield cluster.start(SETTINGS)


@pytest.fixture
def cluster(shared_cluster):
    """Whole and empty, whatever the last test did to it."""
    cluster = shared_cluster
    yield cluster
    for node in cluster.nodes:
        node.reconnect()
        if node.is_running():
            node.process.send_signal(signal.SIGCONT)
    cluster.start_what_is_down()

    def clear():
        assert not cluster.clear().sandboxes()

    eventually(clear)
    cluster.admin("PUT", "/projects/default/quota", {}).expect(204)
    for node in cluster.nodes:
        cluster.admin("DELETE", f"/nodes/{node.id}/drain").expect(204)
    cluster.await_nodes()
    for node in cluster.nodes:
        node.remove_what_is_set_aside()


@pytest.fixture(scope="session")
def shared_beacons(hosts, shared_cluster):
    return Beacons(hosts, shared_cluster)


@pytest.fixture
def beacons(shared_beacons):
    shared_beacons.words.clear()
    yield shared_beacons
    shared_beacons.check_one_copy_at_a_time()


@pytest.fixture(scope="session")
def small_build(shared_cluster):
    """Busybox in 256 MiB, running the beacon. The replicas take turns at its requests."""
    first, second = shared_cluster.doors
    build = Build.declare(first, "small", diskSizeMB=256)

    def upload(archive):
        key = hashlib.sha256(archive).hexdigest()
        link = second.api("GET", f"/templates/{build.template}/files/{key}").expect(201).json
        path = link["url"].split("/", 3)[3]
        request("PUT", f"{first.url}/{path}", archive).expect(200)
        return key

    layer, files = upload(busybox()), upload(tar_of({"beacon": PROGRAM}))
    steps = [
        {"type": "COPY", "args": ["beacon", "/bin/"], "filesHash": files},
        run("echo built | tee /built", "root"),
    ]
    build.server = second
    build.start(fromArchive={"layers": [layer]}, steps=steps, startCmd="beacon", readyCmd="true")
    build.server = first
    return build.succeed()


@pytest.fixture
def small(small_build, shared_beacons):
    """The fields that make a sandbox of that template."""
    return {"templateID": "small", "network": NETWORK}
