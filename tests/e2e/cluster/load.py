"""Steady work for a cluster, with a record of all that it acknowledged."""

import contextlib
import random
import threading
import time
from collections import Counter

from ledger import stated_losses, uploaded_state_at

from support.envd import Envd
from support.http import BROKEN_CONNECTION
from support.waiting import eventually, in_background, patience, wait_for

# What a cluster in trouble may answer. Any other refusal is a failure.
TRY_AGAIN = (409, 429, 502, 503, 504)


class Refused(Exception):
    pass


class Actor:
    """Takes one step after another, on a thread of its own."""

    PACE = 0.3

    def __init__(self, cluster, seed):
        self.cluster = cluster
        self.dice = random.Random(seed)
        self.turn = threading.Lock()
        self.stopped = threading.Event()
        self.outcomes = Counter()
        self.thread = None

    def start(self):
        self.thread = in_background(self.run)

    def run(self):
        while not self.stopped.wait(self.PACE):
            with self.turn:
                try:
                    self.step()
                    self.outcomes["done"] += 1
                except Refused as refusal:
                    self.outcomes[refusal.args[0]] += 1
                except BROKEN_CONNECTION:
                    self.outcomes["cut"] += 1

    def steps_done(self):
        if self.thread.done():
            self.thread.result()
        return self.outcomes["done"]

    @staticmethod
    def accepted(reply):
        if reply.status in TRY_AGAIN:
            raise Refused(reply.status)
        assert reply.status < 300, reply
        return reply


class Writer(Actor):
    """Has one sandbox for good. Each write is a new file, so a later one hides no loss."""

    def __init__(self, cluster, seed, fields):
        super().__init__(cluster, seed)
        self.sandbox = cluster.create(**fields)
        self.path = f"/airlock/v1/sandboxes/{self.sandbox}"
        self.envd = Envd(cluster, self.sandbox)
        self.written = 0
        self.acknowledged = {}  # A number, to when it was sent and when it was answered.
        self.may_be_paused = False
        self.losses = set()

    def resume(self):
        return self.cluster.api("POST", f"{self.path}/resume", {})

    def step(self):
        if self.may_be_paused:
            self.accepted(self.resume())
        self.may_be_paused = True  # Also after a failure: a pause that was cut off is finished.
        self.written += 1
        sent = time.time()
        self.accepted(self.envd.upload(f"writes/{self.written}", b"%d\n" % self.written))
        self.acknowledged[self.written] = sent, time.time()
        if self.dice.random() < 0.05:
            self.accepted(self.cluster.pause(self.sandbox))
        else:
            self.may_be_paused = False

    def find_node(self):
        with self.turn:
            self.run_command("true")
            return self.cluster.node_of(self.sandbox)

    def run_command(self, command):
        def attempt():
            assert self.resume().status < 300
            return self.cluster.output(self.sandbox, command)

        return eventually(attempt, seconds=120)

    def note_promises(self):
        """Before a fault."""
        with self.turn:
            self.token = str(time.time())
            self.run_command(f"echo {self.token} >/dev/shm/token")
            self.crashes = self.cluster.state(self.sandbox)["crashes"]
            self.uploaded = uploaded_state_at(self.cluster, self.sandbox)

    def check_promises(self, may_lose=False):
        """After it. Gives the number of writes that were lost, all within a stated window."""
        with self.turn:
            read = "cat /dev/shm/token || echo none; find writes -type f -exec cat {} +"
            token, *numbers = self.run_command(read).split()
            crashed = self.cluster.state(self.sandbox)["crashes"] > self.crashes
            losses = stated_losses(self.cluster, self.sandbox) - self.losses
            self.losses |= losses

            name = self.sandbox
            missing = sorted(self.acknowledged.keys() - set(map(int, numbers)))
            for number in missing:
                sent, answered = self.acknowledged.pop(number)
                assert any(each.after <= answered and sent <= each.told_at for each in losses), (
                    f"{name} lost write {number} of {answered}, outside what it states: {losses}"
                )
            assert may_lose or not losses, f"{name} lost work though no node was: {losses}"
            assert all(each.after >= self.uploaded for each in losses), (
                f"{name} went back beyond the state of {self.uploaded} that was uploaded: {losses}"
            )
            assert may_lose or not crashed, f"{name} crashed though no node did"
            assert crashed or token == self.token, f"{name} lost its memory and does not say so"
            return len(missing)


class Churner(Actor):
    """Makes a sandbox and kills the one before, repeating each request until it is answered."""

    PACE = 1.5

    def __init__(self, cluster, seed, fields):
        super().__init__(cluster, seed)
        self.fields = fields
        self.key = str(time.time_ns())
        self.alive = []
        self.kill_was_sent = False
        self.vanished = []

    def step(self):
        if len(self.alive) < 2:
            headers = {"Idempotency-Key": self.key}
            reply = self.cluster.api("POST", "/airlock/v1/sandboxes", self.fields, headers=headers)
            self.alive.append(self.accepted(reply).json["sandboxID"])
            self.key = str(time.time_ns())
        if len(self.alive) == 2:
            is_repeated, self.kill_was_sent = self.kill_was_sent, True
            reply = self.cluster.api("DELETE", f"/sandboxes/{self.alive[0]}")
            if reply.status != 404:
                self.accepted(reply)
            elif not is_repeated:
                self.vanished.append(reply.json["message"])
            self.alive.pop(0)
            self.kill_was_sent = False

    def check_promises(self, others, may_lose=False):
        """One that is too young for a checkpoint ends with its node, and says so."""

        def check_listing():
            if len(self.alive) != 1:
                with contextlib.suppress(Refused):
                    self.step()
            strays = self.cluster.sandboxes() - {*others, *self.alive}
            assert not strays, f"killed, or never asked for, and yet listed: {strays}"

        with self.turn:
            eventually(check_listing, seconds=10)
            while self.vanished:
                reason = self.vanished.pop()
                assert may_lose and "nor is a checkpoint" in reason, f"a sandbox vanished: {reason}"


class Load:
    def __init__(self, cluster, beacons, dice, fields):
        self.beacons = beacons
        self.writers = [Writer(cluster, dice.random(), fields) for _ in range(2)]
        self.churner = Churner(cluster, dice.random(), fields)
        self.actors = [*self.writers, self.churner]

    def __enter__(self):
        for actor in self.actors:
            actor.start()
        return self

    def __exit__(self, *_):
        for actor in self.actors:
            actor.stopped.set()
        for actor in self.actors:
            actor.thread.result(patience(180))

    def steps_done(self):
        return sum(actor.steps_done() for actor in self.actors)

    def await_beacons(self):
        for writer in self.writers:
            self.beacons.await_from(writer.sandbox)

    def await_progress(self):
        """Two steps, since one may have begun earlier."""
        goals = {actor: actor.steps_done() + 2 for actor in self.actors}
        wait_for(lambda: all(each.steps_done() >= goal for each, goal in goals.items()), 180)

    def note_promises(self):
        for writer in self.writers:
            writer.note_promises()

    def check_promises(self, may_lose=False):
        self.churner.check_promises([each.sandbox for each in self.writers], may_lose)
        return sum(writer.check_promises(may_lose) for writer in self.writers)

    def outcomes(self):
        return dict(sum((actor.outcomes for actor in self.actors), Counter()))
