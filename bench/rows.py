"""What a benchmark reports: rows, each of Airlock's samples beside those of a peer."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Samples:
    """An attempt that failed is counted, and has no value."""

    values: list[float] = field(default_factory=list)
    failures: int = 0

    def percentile(self, share: float) -> float:
        return sorted(self.values)[max(math.ceil(share * len(self.values)), 1) - 1]

    @property
    def median(self) -> float:
        return statistics.median(self.values)


@dataclass(frozen=True)
class Target:
    relation: Literal["at most", "at least"]
    bound: float

    def holds_for(self, figure: float) -> bool:
        return figure <= self.bound if self.relation == "at most" else figure >= self.bound


def at_most(bound: float) -> Target:
    return Target("at most", bound)


def at_least(bound: float) -> Target:
    return Target("at least", bound)


@dataclass
class Row:
    """The target is for the ratio of the two medians, or for their difference.

    With no peer it is for our own median. A row with no target is shown for scale.
    """

    name: str
    unit: str = ""
    ours: Samples = field(default_factory=Samples)
    beside: str = ""
    peer: Samples | None = None
    target: Target | None = None
    by: Literal["ratio", "difference"] = "ratio"
    note: str = ""

    @property
    def figure(self) -> float | None:
        if not self.ours.values:
            return None
        if self.peer is None:
            return self.ours.median
        if not self.peer.values:
            return None
        if self.by == "difference":
            return self.ours.median - self.peer.median
        # A time less another can come out below zero, and then says nothing.
        is_telling = self.ours.median >= 0 and self.peer.median > 0
        return self.ours.median / self.peer.median if is_telling else None

    @property
    def verdict(self) -> Literal["met", "MISSED", "FAILED", "not run", ""]:
        if self.ours.failures or (self.target and self.peer and self.peer.failures):
            return "FAILED"
        if self.figure is None:
            return "not run"
        if self.target is None:
            return ""
        return "met" if self.target.holds_for(self.figure) else "MISSED"


def not_run(name: str, why: str, target: Target | None = None) -> Row:
    """For a row whose peer is absent, or refuses to run."""
    return Row(name, target=target, note=why)
