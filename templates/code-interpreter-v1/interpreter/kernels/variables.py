"""The variables that the service sends with each cell, in its request's metadata."""

from dataclasses import dataclass
from typing import Any

ID = "E2B_SANDBOX_ID"


@dataclass(frozen=True)
class Preparation:
    # Of the sandbox's variables, only what has changed: what cells have set stays otherwise.
    changed: dict[str, str]
    removed: list[str]
    for_this_cell: dict[str, str]

    @property
    def is_new_sandbox(self) -> bool:
        return ID in self.changed


class Variables:
    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def prepare(self, request: dict[str, Any]) -> Preparation:
        metadata = request["metadata"]
        before, self._known = self._known, metadata.get("sandbox_variables", {})
        return Preparation(
            changed={k: v for k, v in self._known.items() if before.get(k) != v},
            removed=[name for name in before if name not in self._known],
            for_this_cell=metadata.get("cell_variables", {}),
        )
