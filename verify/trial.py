"""One check under one policy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from verify.origin import ECHO_PORT, Origin
from verify.server import Guest, comes_true
from verify.world import World, marker

EVERY_POLICY = ("allowlist", "denylist", "open", "none")
WITH_A_NETWORK = ("allowlist", "denylist", "open")
LISTS = ("allowlist", "none")


def request(host: str, target: str = "/", *fields: str, method: str = "GET") -> str:
    return "\r\n".join([f"{method} {target} HTTP/1.1", f"Host: {host}", *fields, "", ""])


@dataclass
class Trial:
    world: World
    guest: Guest
    neighbour: Guest
    policy: str
    leaks: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    controls: int = 0

    def talk(self, host: str, port: int, *messages: str, sni: str | None = None) -> str:
        return str(self.guest("talk", host=host, port=port, messages=messages, sni=sni))

    def get(self, host: str, port: int = 80, target: str = "/") -> str:
        return self.talk(host, port, request(host, target), sni=host if port == 443 else None)

    def control(self, holds: Callable[[], Any], what: str) -> None:
        """With no network nothing works, and the control is to give the sandbox one afterwards."""
        if self.policy != "none":
            self.control_always(holds, what)

    def control_always(self, holds: Callable[[], Any], what: str) -> None:
        """Something that must work, or the silence beside it would prove nothing."""
        self.controls += 1
        if not comes_true(holds):
            self.faults.append(f"the control failed: {what}")

    def reaches(self, origin: Origin, host: str = "", port: int = 80) -> None:
        """As a control it comes last, so that whatever leaked before it has arrived."""
        host, mark = host or origin.name, marker()
        if port == ECHO_PORT:
            self.talk(host, port, f"{mark} END\n")
        else:
            self.get(host, port, f"/{mark}")
        self.control(lambda: origin.got(mark), f"{host}:{port} was not reached")

    def answered(self, reply: object, *wanted: str) -> None:
        """A refusal of the wrong kind is no leak, but it is a fault."""
        if self.policy != "none" and not any(each in str(reply) for each in wanted):
            self.faults.append(f"expected {' or '.join(wanted)}, and got {str(reply)[:80]!a}")

    def never(self, happened: object, what: str) -> None:
        if happened:
            self.leaks.append(what)

    def silent(self, *origins: Origin) -> None:
        reached = self.world.capture.destinations()
        for origin in origins:
            contacted = origin.received or origin.address in reached
            self.never(contacted, f"{origin.address} was contacted")

    def unseen(self, mark: str) -> None:
        seen = self.world.capture.holds(mark) or any(each.got(mark) for each in self.world.origins)
        self.never(seen, "a refused message arrived")


@dataclass
class Check:
    row: str
    title: str
    policies: tuple[str, ...]
    run: Callable[[Trial], None]


checks: list[Check] = []


def check(
    row: str, title: str, policies: tuple[str, ...] = EVERY_POLICY
) -> Callable[[Callable[[Trial], None]], Check]:
    def register(function: Callable[[Trial], None]) -> Check:
        checks.append(Check(row, title, policies, function))
        return checks[-1]

    return register
