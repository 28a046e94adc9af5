"""Each part of a cluster fails in turn, under steady load.

AIRLOCK_TEST_SEED picks the order of the faults, their victims and moments, and the load's steps.
"""

import contextlib
import os
import random
import signal
import socket
import time

import pytest
from beacons import PORT
from leaks import OBJECTS, check_nothing_leaks
from ledger import Loss, await_upload_since
from load import Churner, Load, Writer

from support.waiting import eventually, wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.heavy]

# Each fault lasts until it has had its effect, and gives what sandboxes may suffer from it.
NO_HARM = {}
RECENT_WORK = {"may_lose": True}


def replica_killed(cluster, load, dice, _):
    dice.choice(cluster.replicas).crash()
    load.await_progress()
    return NO_HARM


def database_killed(cluster, *_):
    cluster.database.crash()
    wait_for(lambda: not any(node.is_ready() for node in cluster.nodes))
    return NO_HARM


def store_killed(cluster, load, *_):
    cluster.store.crash()
    wait_for(lambda: any(each["waitingUploads"] for each in cluster.listed_nodes()))
    # One that is paused, and whose checkpoint has to be fetched, waits for the store.
    goal = load.steps_done() + 10
    wait_for(lambda: load.steps_done() >= goal)
    return NO_HARM


def node_killed(_, load, __, node):
    node.crash()
    node.await_state("lost")
    load.await_progress()
    return RECENT_WORK


def node_cut_off(cluster, load, dice, node):
    """With the store in reach, the loser can still upload."""
    node.cut_off_from(*cluster.replicas, *dice.choice([[], [cluster.store]]))
    node.await_state("lost")
    load.await_progress()
    load.await_beacons()
    node.reconnect()
    return RECENT_WORK


def node_restarted(_, __, dice, node):
    """At any moment from well within its lease to just past the margin."""
    dice.choice([node.crash, lambda: node.end(signal.SIGKILL)])()
    time.sleep(dice.random() * 1.6 * node.cluster.lease)
    return RECENT_WORK


def node_drained(cluster, _, dice, node):
    cluster.admin("PUT", f"/nodes/{node.id}/drain").expect(204)
    time.sleep(dice.random())
    dice.choice(cluster.replicas).crash()
    node.await_state("drained")
    cluster.admin("DELETE", f"/nodes/{node.id}/drain").expect(204)
    return NO_HARM


FAULTS = (replica_killed, database_killed, store_killed, node_killed, node_cut_off)
MORE_FAULTS = (*FAULTS, node_restarted, node_drained)


@pytest.mark.parametrize(
    ("kinds", "rounds"),
    [(FAULTS, 5), pytest.param(MORE_FAULTS, 70, marks=pytest.mark.soak)],
    ids=["short", "long"],
)
def test_no_fault_loses_more_than_is_stated_doubles_a_sandbox_or_leaks(
    cluster, small, beacons, capsys, kinds, rounds
):
    seed = int(os.environ.get("AIRLOCK_TEST_SEED", "1"))
    with capsys.disabled():
        print(f"\nAIRLOCK_TEST_SEED={seed}")
    dice, faults, lost = random.Random(seed), [], 0

    with Load(cluster, beacons, dice, small) as load:
        load.await_progress()
        for writer in load.writers:
            await_upload_since(cluster, writer.sandbox, 0)
        for number in range(rounds):
            faults = faults or dice.sample(kinds, len(kinds))
            fault, victim, moment = faults.pop(), dice.choice(load.writers), dice.random()
            own_dice = random.Random(dice.random())
            load.note_promises()
            node = victim.find_node()
            time.sleep(moment)
            print(f"{time.strftime('%T')} round {number}: {fault.__name__}, with {node} in use")
            harm = fault(cluster, load, own_dice, node)

            cluster.start_what_is_down()
            cluster.await_nodes()
            load.await_progress()
            load.await_beacons()
            lost += load.check_promises(**harm)
            beacons.check_one_copy_at_a_time()
            if harm == RECENT_WORK:
                node.remove_what_is_set_aside()

    cluster.clear()
    eventually(lambda: check_nothing_leaks(cluster), seconds=120)
    with capsys.disabled():
        written = sum(len(each.acknowledged) for each in load.writers) + lost
        print(f"Steps: {load.outcomes()}. Of {written} writes, {lost} were lost as stated.")


# The checks of that test, each against a fault that is planted where the cluster cannot know of it.


def test_the_checks_notice_lost_state(cluster, small, monkeypatch):
    writer = Writer(cluster, 1, small)
    writer.step()
    await_upload_since(cluster, writer.sandbox, time.time())

    def expect(complaint, command="true", stated=(), **harm):
        writer.step()
        writer.note_promises()
        writer.run_command(command.format(writer.written))
        with monkeypatch.context() as patch, pytest.raises(AssertionError, match=complaint):
            patch.setattr("load.stated_losses", lambda *_: set(stated))
            writer.check_promises(**harm)

    later = time.time() + 3600
    expect("lost write", "rm writes/{}")
    expect("lost write", "rm writes/{}", [Loss(later, later)], **RECENT_WORK)
    expect("went back beyond", stated=[Loss(1, later)], **RECENT_WORK)
    expect("though no node was", stated=[Loss(2, later)])
    expect("lost its memory", "rm /dev/shm/token", **RECENT_WORK)
    with pytest.raises(AssertionError, match="yet listed"):
        Churner(cluster, 1, small).check_promises(others=[])


def test_the_check_notices_a_second_copy(cluster, small, beacons, monkeypatch):
    sandbox = cluster.create(**small | {"durability": "none"})
    node = cluster.node_of(sandbox)
    other = cluster.other_than(node)
    beacons.await_from(sandbox, node)
    beacons.check_one_copy_at_a_time()

    monkeypatch.setattr(other, "vms_of", node.vms_of)
    with other.inside(lambda: socket.create_connection((beacons.address, PORT))) as twin:
        twin.sendall(f"{sandbox} kept\n".encode())
    wait_for(lambda: any(word.node is other for word in beacons.words[sandbox]))
    beacons.await_from(sandbox, node)
    with pytest.raises(AssertionError, match="two copies"):
        beacons.check_one_copy_at_a_time()
    beacons.words.clear()


@contextlib.contextmanager
def stray_folder(path):
    path.mkdir()
    yield
    with contextlib.suppress(FileNotFoundError):
        path.rmdir()


@contextlib.contextmanager
def stray_process(node):
    with node.spawn(["sleep", "600"], {}) as process:
        wait_for(lambda: node.processes().get(process.pid) == "sleep")
        yield
        process.kill()


@contextlib.contextmanager
def stray_claim(database):
    database.query("INSERT INTO claims SELECT 'stray', min(id) FROM replicas")
    yield
    database.query("DELETE FROM claims WHERE subject = 'stray'")


@contextlib.contextmanager
def stray_object(store):
    assert store.fetch(store.FILER, "PUT", f"{OBJECTS}projects/stray")[0] == 201
    yield
    store.fetch(store.FILER, "DELETE", f"{OBJECTS}projects/stray")


def test_the_check_notices_each_kind_of_leak(cluster, small):
    node = cluster.nodes[0]
    for leak, complaint in [
        (stray_folder(node.data / "pool/vms/stray"), "stray"),
        (stray_folder(node.data / "pool/checkpoints/stray"), "checkpoints are left"),
        (stray_process(node), "sleep"),
        (stray_claim(cluster.database), "claims are left"),
        (stray_object(cluster.store), "objects are left"),
    ]:

        def is_noticed(complaint=complaint):
            with pytest.raises(AssertionError) as raised:
                check_nothing_leaks(cluster)
            assert complaint in str(raised.value)

        eventually(lambda: check_nothing_leaks(cluster), seconds=120)
        with leak:
            eventually(is_noticed)
