"""Usage: scripts/kvm-lab --power-cuts python3 tests/e2e/power_cuts.py

Cuts the lab's power the moment that an operation is acknowledged, or in the middle of one, and
checks at the next boot that every promise holds. Killing a process would hide a missing fsync.
"""

import dataclasses
import json
import os
import random
import sys
import time
from pathlib import Path

from support.chaos import Ledger, Subject
from support.server import Server
from support.waiting import eventually, in_background

# This folder is outside the lab's VM.
JOB = Path("/lab/job")
NOTES = JOB / "notes.json"

# Before each cut: the operations that are acknowledged, and one that is under way.
PLAN = [
    (["checkpoint", "snapshot", "write"], None),
    (["fork", "write", "pause"], None),
    (["roll_back"], "checkpoint"),
    (["write", "pause", "resume", "write"], "pause"),
]


def cut_the_power(server, ledger, cuts):
    notes = {"folder": str(server.folder), "ledger": dataclasses.asdict(ledger), "cuts": cuts}
    NOTES.write_text(json.dumps(notes))
    (JOB / "cut-power").touch()
    time.sleep(600)
    sys.exit("the power was not cut: use scripts/kvm-lab --power-cuts")


def main():
    notes = json.loads(NOTES.read_text()) if NOTES.exists() else {"cuts": 0}
    cuts = notes["cuts"]
    dice = random.Random(int(os.environ.get("AIRLOCK_TEST_SEED", "1")) + cuts)
    server = Server(Path(notes["folder"]) if cuts else None)
    try:
        if not cuts:
            server.launch(warm=0)
            os.sync()  # The test's own folder.
            server.await_ready()
        else:
            server.start(warm=0)
        subject = Subject(server, Ledger(**notes["ledger"]) if cuts else None)
        if cuts:
            subject.check_promises(memory_may_be_lost=not subject.ledger.memory_is_safe)
            eventually(subject.check_nothing_leaks)
            print(f"after cut {cuts}, {PLAN[cuts - 1]}: every promise holds", flush=True)
        if cuts == len(PLAN):
            subject.forget_checkpoints(keep=0)
            print(f"{cuts} power cuts on {server.status()['vmm']}: nothing was lost")
            return

        acknowledged, under_way = PLAN[cuts]
        subject.get_ready_for(acknowledged[0])
        for operation in acknowledged:
            assert subject.attempt(operation, dice), operation
        if under_way:
            in_background(subject.attempt, under_way, dice)
            time.sleep(dice.uniform(0, 1.5))
        cut_the_power(server, subject.ledger, cuts + 1)
    except BaseException:
        print(f"The server's log ends:\n{server.log_tail()}", file=sys.stderr)
        raise


if __name__ == "__main__":
    main()
