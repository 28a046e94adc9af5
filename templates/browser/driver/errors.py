from typing import Literal

# src/api/browser/replies.cpp gives each a status.
Reason = Literal["invalid", "conflict", "busy", "timeout"]


class Refusal(Exception):
    """Why an action was not done, in words for the caller."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class CdpError(Refusal):
    """Chromium would not do it, mostly because a document or a node has gone meanwhile."""

    def __init__(self, message: str) -> None:
        super().__init__("conflict", message)
