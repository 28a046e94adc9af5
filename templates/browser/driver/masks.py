"""Finds the filled values in text, as pages and URLs commonly spell them.

Only whole values are sought. If a part were masked too, a caller could show itself guesses and
learn a value a character at a time. The search runs here so that no other site's renderer is ever
told a value.
"""

import base64
import re
from html.entities import codepoint2name

from .errors import Refusal

MASK = "[hidden]"
MAX_VALUES = 128

# Layout may break a value anywhere.
GAP = r"[\s\u00ad\u200b]*+"
PERCENT = "%(?:25)*"
SHORTEST_BASE64 = 4

Span = tuple[int, int]


def spellings(character: str) -> str:
    number = ord(character)
    units = character.encode("utf-16-be").hex(" ", 2).split()
    escaped = [
        "".join(f"{PERCENT}{byte:02x}" for byte in character.encode()),
        "".join(rf"\\u{unit}" for unit in units),
        f"&#0*{number};",
        f"&#x0*{number:x};",
    ]
    if 0x80 <= number <= 0xFF:
        escaped.append(f"{PERCENT}{number:02x}")
    if number in codepoint2name:
        escaped.append(f"&{codepoint2name[number]};")
    if character.isspace():
        return rf"(?:{'|'.join(escaped)}|\+|{PERCENT}2b)?"
    if character in "\"'\\/":
        escaped.append(re.escape("\\" + character))
    cases = sorted({character, character.upper(), character.lower()})
    return f"(?:{'|'.join([*escaped, *map(re.escape, cases)])})"


def plain_pattern(value: str) -> re.Pattern[str]:
    return re.compile(GAP.join(map(spellings, value)), re.IGNORECASE)


def base64_patterns(value: str) -> list[re.Pattern[str]]:
    """One for each place that the value can have among the groups of three bytes."""
    others = {"+": rf"(?:[+ -]|{PERCENT}2b)", "/": rf"(?:\\?/|_|{PERCENT}2f)"}
    patterns = []
    for before in range(3):
        data = bytes(before) + value.encode()
        # The digits that depend on the value alone.
        digits = base64.b64encode(data).decode()[(before * 8 + 5) // 6 : len(data) * 8 // 6]
        if len(digits) >= SHORTEST_BASE64:
            pattern = r"\n?".join(others.get(digit, digit) for digit in digits)
            patterns.append(re.compile(rf"[\w+/-]?{pattern}[\w+/-]?", re.IGNORECASE))
    return patterns


class Masks:
    def __init__(self) -> None:
        self._patterns: dict[str, list[re.Pattern[str]]] = {}

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def check_room(self) -> None:
        """No value can be forgotten, since a page may still hold it."""
        if len(self._patterns) >= MAX_VALUES:
            raise Refusal("conflict", f"this browser holds {MAX_VALUES} values; close it first")

    def add(self, value: str) -> None:
        if value not in self._patterns:
            self.check_room()
            self._patterns[value] = [plain_pattern(value), *base64_patterns(value)]

    def find(self, text: str) -> list[Span]:
        """In order, and apart from each other."""
        found = sorted(
            match.span()
            for patterns in self._patterns.values()
            for pattern in patterns
            for match in pattern.finditer(text)
            if match.group()
        )
        spans: list[Span] = []
        for start, end in found:
            if spans and start <= spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
            else:
                spans.append((start, end))
        return spans

    def hide_across(self, pieces: list[str]) -> list[str]:
        """Masks the text that the pieces make together, and gives it back in the same pieces."""
        text = "".join(pieces)
        spans = self.find(text)[::-1]
        hidden = []
        end = 0
        for piece in pieces:
            at, end = end, end + len(piece)
            kept = ""
            while spans and spans[-1][0] < end:
                start, stop = spans[-1]
                kept += text[at:start] + MASK if start >= at else ""
                at = min(stop, end)
                if stop > end:
                    break
                spans.pop()
            hidden.append(kept + text[at:end])
        return hidden

    def hide(self, text: str, limit: int) -> str:
        """Cuts after masking, or the cut could leave a part of a value."""
        return self.hide_across([text])[0][:limit] if text else ""
