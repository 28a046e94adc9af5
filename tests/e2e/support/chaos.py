"""A sandbox whose every acknowledged state is known, and operations on it that may be cut off."""

from dataclasses import dataclass, field

from support.envd import Envd
from support.http import BROKEN_CONNECTION
from support.waiting import eventually

ON_DISK = "/home/user/state"
IN_MEMORY = "/dev/shm/state"
LINES = 20_000


def text_of(number):
    return f"{number}\n".encode() * LINES


def read_number(server, sandbox_id, path):
    """None if there is no such file. One that is torn fails."""
    reply = Envd(server, sandbox_id).request("GET", f"/files?path={path}")
    if reply.status == 404:
        return None
    number = int(reply.expect(200).body.split(b"\n")[0])
    assert reply.body == text_of(number)
    return number


@dataclass
class Ledger:
    """What the server has promised. It is plain data, so that it can be kept across a power cut."""

    sandbox: str
    written: int = 0
    possible: list = field(default_factory=list)  # Its state is one of these.
    memory_is_safe: bool = False  # A pause was acknowledged.
    checkpoints: dict = field(default_factory=dict)
    forks: dict = field(default_factory=dict)
    snapshots: dict = field(default_factory=dict)


class Subject:
    OPERATIONS = ("write", "pause", "resume", "checkpoint", "roll_back", "fork", "snapshot")

    def __init__(self, server, ledger=None):
        self.server = server
        self.ledger = ledger or Ledger(server.create())
        self.e2b = f"/sandboxes/{self.ledger.sandbox}"
        self.own = f"/airlock/v1{self.e2b}"

    def attempt(self, operation, dice):
        """Gives whether it was acknowledged. A refusal must say why."""
        try:
            reply = getattr(self, operation)(dice)
        except (*BROKEN_CONNECTION, OSError):
            return False
        assert reply.status < 300 or reply.json["message"]
        return reply.status < 300

    # Each of these notes what may come of it, and then what was acknowledged.

    def write(self, _=None):
        ledger = self.ledger
        ledger.written += 1
        ledger.possible.append(ledger.written)
        for path in (IN_MEMORY, ON_DISK):
            reply = self.envd.upload(path, text_of(ledger.written))
        if reply.status == 200:
            ledger.possible = [ledger.written]
        return reply

    def pause(self, _=None):
        reply = self.server.pause(self.ledger.sandbox)
        self.ledger.memory_is_safe = reply.status == 204
        return reply

    def resume(self, _=None, **fields):
        self.ledger.memory_is_safe = False
        return self.server.resume(self.ledger.sandbox, **fields)

    def checkpoint(self, dice):
        reply = self.server.api("POST", f"{self.own}/checkpoints", {"memory": dice.random() < 0.8})
        if reply.status == 201:
            self.ledger.checkpoints[reply.json["checkpointID"]] = self.present
        return reply

    def roll_back(self, dice):
        ledger, present = self.ledger, self.present
        target = dice.choice(sorted(ledger.checkpoints))
        ledger.possible.append(ledger.checkpoints[target])
        reply = self.server.roll_back(ledger.sandbox, target)
        if reply.status == 200:
            ledger.possible = [ledger.checkpoints[target]]
            self.undo = (reply.json["undoCheckpointID"], present)
        return reply

    def fork(self, _=None):
        reply = self.server.api("POST", f"{self.own}/fork", {"count": 1})
        for each in reply.json if reply.status == 201 else []:
            if "sandbox" in each:
                self.ledger.forks[each["sandbox"]["sandboxID"]] = self.present
        return reply

    def snapshot(self, _=None):
        reply = self.server.api("POST", f"{self.e2b}/snapshots", {})
        if reply.status == 201:
            self.ledger.snapshots[reply.json["snapshotID"]] = self.present
        return reply

    @property
    def present(self):
        (only,) = self.ledger.possible
        return only

    def get_ready_for(self, operation):
        """Leaves the sandbox with a state that it has never had."""
        self.envd = Envd(self.server, self.ledger.sandbox)
        self.undo = None
        if self.write().status != 200:
            # Its filesystem has met a full pool, and gone read-only.
            self.pause().expect(204)
            self.resume(memory=False).expect(201)
            self.write().expect(200)
        self.ledger.memory_is_safe = False
        if operation == "resume":
            self.pause().expect(204)

    def check_promises(self, memory_may_be_lost):
        """Once the fault is over. Then removes all but the sandbox and a few checkpoints."""
        server, ledger = self.server, self.ledger

        def read_state():
            assert self.resume().status in (200, 201)
            return [read_number(server, ledger.sandbox, path) for path in (ON_DISK, IN_MEMORY)]

        on_disk, in_memory = eventually(read_state, seconds=180)
        assert on_disk in ledger.possible
        if len(ledger.possible) == 1 and not memory_may_be_lost:
            assert in_memory == on_disk
        ledger.possible = [on_disk]
        assert set(ledger.checkpoints) <= self.listed()

        while ledger.snapshots:
            name, number = ledger.snapshots.popitem()
            ledger.forks[eventually(lambda name=name: server.create(templateID=name))] = number
        while ledger.forks:
            child, number = ledger.forks.popitem()
            assert eventually(lambda c=child: read_number(server, c, ON_DISK), 180) == number

        for other in server.sandboxes() - {ledger.sandbox}:
            server.api("DELETE", f"/sandboxes/{other}")
        for each in server.api("GET", "/snapshots").expect(200).json:
            server.api("DELETE", f"/templates/{each['snapshotID']}").expect(204)

    def listed(self):
        return {each["checkpointID"] for each in self.server.checkpoints(self.ledger.sandbox)}

    def check_checkpoint(self, checkpoint, number):
        self.server.roll_back(self.ledger.sandbox, checkpoint).expect(200)
        assert read_number(self.server, self.ledger.sandbox, ON_DISK) == number
        self.ledger.possible = [number]

    def forget_checkpoints(self, keep):
        """Each is restored once before it goes."""
        while len(self.ledger.checkpoints) > keep:
            oldest = next(iter(self.ledger.checkpoints))
            self.check_checkpoint(oldest, self.ledger.checkpoints.pop(oldest))

    def check_nothing_leaks(self):
        self.server.check_holdings([self.ledger.sandbox])
