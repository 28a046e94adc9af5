"""Any node restores any sandbox."""

import json
import time

import pytest
from ledger import await_upload_since, stated_losses, uploaded_state_at

from support.envd import Envd
from support.waiting import eventually, patience, wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.heavy]


def start_counter(cluster, sandbox):
    """A process whose count is only in its memory. Gives a function that asks for the next."""
    loop = (
        "n=0; while :; do n=$((n + 1)); echo $$ $n >/dev/shm/count; read -r _ </dev/shm/next; done"
    )
    cluster.output(sandbox, f"mkfifo /dev/shm/count /dev/shm/next; sh -c '{loop}' &>/dev/null &")
    return lambda: cluster.output(sandbox, "cat /dev/shm/count; echo >/dev/shm/next").split()


def test_a_drain_moves_a_running_sandbox_with_its_memory(cluster, small, beacons):
    sandbox = cluster.create(**small)
    first = cluster.node_of(sandbox)
    second = cluster.other_than(first)
    count = start_counter(cluster, sandbox)
    pid, _ = count()
    beacons.await_from(sandbox, first)

    cluster.cli("node", "drain", first.name)
    first.await_state("drained")
    listed = {each["name"]: each for each in json.loads(cluster.cli("node", "ls", "--json").stdout)}
    assert (listed[first.name]["sandboxes"], listed[first.name]["waitingUploads"]) == (0, 0)
    assert not first.vms_of(sandbox)
    beacons.await_from(sandbox, second)
    assert count() == [pid, "2"]
    state = cluster.state(sandbox)
    assert (state["state"], state["node"], state["crashes"]) == ("running", second.id, 0)
    assert cluster.node_of(cluster.create(**small)) is second


def test_a_lost_nodes_sandbox_comes_back_elsewhere_and_says_how_old_it_is(cluster, small, beacons):
    sandbox = cluster.create(**small)
    loser = cluster.node_of(sandbox)
    winner = cluster.other_than(loser)
    envd, old = Envd(cluster, sandbox), loser.vm_of(sandbox)
    envd.upload("notes/kept", b"text").expect(200)
    await_upload_since(cluster, sandbox, time.time())
    beacons.await_from(sandbox, loser)

    loser.cut_off_from(cluster.store)
    promised, written = uploaded_state_at(cluster, sandbox), time.time()
    envd.upload("notes/doomed", b"only the loser has this").expect(200)
    loser.cut_off_from(*cluster.replicas)
    loser.await_state("lost")
    beacons.await_from(sandbox, winner)
    assert old.pid in loser.processes()

    assert cluster.output(sandbox, "ls notes") == "kept\n"
    (loss,) = stated_losses(cluster, sandbox)
    assert promised <= loss.after <= written
    state = cluster.state(sandbox)
    assert state["node"] == winner.id and "is lost" in state["lastCrash"]

    loser.reconnect()
    wait_for(loser.is_ready)
    assert old.pid not in loser.processes()
    disks = [disk for folder in loser.set_aside() for disk in folder.glob("files/disk")]
    assert [b"only the loser has this" in disk.read_bytes() for disk in disks] == [True]
    assert cluster.node_of(sandbox) is winner
    assert cluster.output(sandbox, "ls notes") == "kept\n"


def test_a_paused_sandbox_resumes_elsewhere_with_its_processes_and_its_nodes_disk_gone(cluster):
    sandbox = cluster.create()
    first = cluster.node_of(sandbox)
    first_id = first.id
    count = start_counter(cluster, sandbox)
    pid, _ = count()
    cluster.output(sandbox, "echo unsynced >file")
    cluster.pause(sandbox).expect(204)
    wait_for(lambda: cluster.checkpoints(sandbox)[0]["uploadedAt"], seconds=300)

    first.lose_disk()
    # A call that gives up leaves its wish, so the next may find it running.
    wait_for(lambda: cluster.resume(sandbox).status in (200, 201), seconds=120)
    assert cluster.node_of(sandbox) is cluster.other_than(first)
    assert count() == [pid, "2"]
    assert cluster.output(sandbox, "cat file") == "unsynced\n"
    assert cluster.state(sandbox)["crashes"] == 0

    # An empty machine takes its place.
    eventually(lambda: cluster.cli("node", "rm", first_id))
    first.start()
    assert {each["id"] for each in cluster.listed_nodes()} == {each.id for each in cluster.nodes}
    assert first.id != first_id


def test_a_node_that_is_stopped_hands_over_its_sandbox_and_takes_new_ones_on_its_return(
    cluster, small
):
    sandbox = cluster.create(**small)
    node = cluster.node_of(sandbox)
    count = start_counter(cluster, sandbox)
    pid, _ = count()

    node.run(cluster.airlock, "stop", "--data-dir", node.data)
    assert node.process.wait(patience()) == 0, node.log_tail()
    assert not node.processes()
    assert count() == [pid, "2"]
    assert cluster.node_of(sandbox) is cluster.other_than(node)

    node.start()
    node.await_state("ready")
