"""Turns Jupyter's messages into the lines that the SDKs read."""

import json
from datetime import UTC, datetime
from typing import Any

Event = dict[str, Any]

FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "application/vnd.airlock.table+json": "data",
    "application/vnd.airlock.chart+json": "chart",
}


def error(name: str, value: str, traceback: str = "") -> Event:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def result(bundle: dict[str, Any], *, is_main: bool) -> Event:
    known = {FORMATS[kind]: value for kind, value in bundle.items() if kind in FORMATS}
    extra = {kind: value for kind, value in bundle.items() if kind not in FORMATS}
    return {"type": "result", "is_main_result": is_main, **known, "extra": extra}


def from_message(kind: str, content: dict[str, Any]) -> Event | None:
    match kind:
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
        case "stream":
            now = datetime.now(UTC).isoformat()
            return {"type": content["name"], "text": content["text"], "timestamp": now}
        case "execute_result" | "display_data" | "update_display_data" if content["data"]:
            return result(content["data"], is_main=kind == "execute_result")
        case "error":
            return error(content["ename"], content["evalue"], "\n".join(content["traceback"]))
    return None


def encode(event: Event) -> bytes:
    """In ASCII, since Python's SDK also takes U+2028 and the like for the end of a line."""
    return json.dumps(event).encode() + b"\n"
