"""Faults at random points of the operations that keep state.

AIRLOCK_TEST_SEED picks the operations, the faults and their moments.
"""

import contextlib
import os
import random
import signal
import time
from collections import Counter

import pytest

from support.chaos import Subject
from support.stores import pool_filled, store_down, stored_objects
from support.waiting import eventually, in_background, patience, wait_for

SETTINGS = """
[storage]
max_size = "6GiB"
[lifecycle]
disk_snapshot_every = "3s"
checkpoint_every = "10s"
"""


@contextlib.contextmanager
def server_killed(subject, _):
    subject.server.end(signal.SIGKILL)
    yield
    subject.server.start_again()


@contextlib.contextmanager
def supervisor_killed(subject, _):
    server = subject.server
    for pid, name in server.processes().items():
        # One that is about to become a VMM has this name too.
        if name.startswith("airlock-super"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    server.process.wait(patience(120))
    yield
    server.start_again()


@contextlib.contextmanager
def vmms_killed(subject, _):
    server = subject.server
    for vm_id in server.vm_ids():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (pid := server.pid_in(vm_id)) in server.processes():
                os.kill(pid, signal.SIGKILL)
    yield


@contextlib.contextmanager
def store_failed(subject, _):
    with store_down(subject.server):
        yield


@contextlib.contextmanager
def disk_filled(subject, dice):
    with pool_filled(subject.server, spared=dice.choice([0, 1, 16]) << 20):
        yield


FAULTS = (server_killed, supervisor_killed, vmms_killed, store_failed, disk_filled)


@pytest.mark.heavy
@pytest.mark.parametrize("rounds", [5, pytest.param(200, marks=pytest.mark.soak)])
def test_no_fault_loses_an_acknowledged_state_or_leaks(empty_server, rounds):
    dice = random.Random(int(os.environ.get("AIRLOCK_TEST_SEED", "1")))
    server = empty_server.start(SETTINGS, warm=0)
    subject = Subject(server)
    subject.get_ready_for("checkpoint")
    subject.checkpoint(random.Random(1)).expect(201)
    takes = dict.fromkeys(Subject.OPERATIONS, 0.5)
    tally = Counter()

    faults = []
    for number in range(rounds):
        faults = faults or dice.sample(FAULTS, len(FAULTS))
        operation, fault, moment = dice.choice(Subject.OPERATIONS), faults.pop(), dice.random()
        own_dice, faults_dice = random.Random(dice.random()), random.Random(dice.random())
        print(f"round {number}: {fault.__name__} at {moment:.2f} of {operation}")
        subject.get_ready_for(operation)

        began = time.monotonic()
        attempt = in_background(subject.attempt, operation, own_dice)
        # The point is to strike at any moment, up to a little after the operation usually ends.
        with contextlib.suppress(TimeoutError):
            attempt.exception(timeout=1.2 * moment * takes[operation])
            takes[operation] = time.monotonic() - began
        with fault(subject, faults_dice):
            acknowledged = attempt.result(patience(300))
        takes[operation] *= 1 if acknowledged else 1.2
        tally[fault.__name__, acknowledged] += 1

        # A pause that was acknowledged has no VMM left to kill.
        died = fault is vmms_killed and not (operation == "pause" and acknowledged)
        booted = operation == "roll_back"
        subject.check_promises(memory_may_be_lost=died or booted)
        if subject.undo:
            subject.check_checkpoint(*subject.undo)
        subject.forget_checkpoints(keep=3)
        eventually(subject.check_nothing_leaks)

    print("Faults, and whether the operation was acknowledged:", dict(sorted(tally.items())))
    subject.forget_checkpoints(keep=0)
    server.kill(subject.ledger.sandbox)
    server.assert_holds_only()
    wait_for(lambda: not stored_objects(server), seconds=180)
