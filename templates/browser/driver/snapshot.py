"""A document as Chromium has laid it out, with closed shadow trees and generated text."""

import re
from functools import cached_property

from .cdp import Cdp, Json
from .frames import Frame, Node, frames_of
from .tabs import Target

ELEMENT = 1
SPACES = re.compile(r"\s+")


class Document:
    """Nodes go by their index, in which a node is followed by all that is inside it."""

    def __init__(self, frame: Frame, raw: Json, strings: list[str]) -> None:
        nodes, layout = raw["nodes"], raw["layout"]
        self.frame = frame
        self.url = strings[raw["documentURL"]]
        self.base_url = strings[raw["baseURL"]]
        self.tags: list[str] = [strings[name].lower() for name in nodes["nodeName"]]
        self.parents: list[int] = nodes["parentIndex"]
        self.checked = {*nodes["inputChecked"]["index"], *nodes["optionSelected"]["index"]}
        self.clickable = set(nodes["isClickable"]["index"])
        self.values: dict[int, str] = {
            index: strings[value]
            for rare in (nodes["inputValue"], nodes["textValue"])
            for index, value in zip(rare["index"], rare["value"], strict=True)
        }
        self._nodes = nodes
        self._strings = strings
        # What is drawn, as (node, display, text).
        self._drawn: list[tuple[int, str, str]] = [
            (index, strings[style[0]], strings[text])
            for index, style, text in zip(
                layout["nodeIndex"], layout["styles"], layout["text"], strict=True
            )
            if style and strings[style[1]] == "visible"
        ]

    def node(self, index: int) -> Node:
        return Node(self.frame, self._nodes["backendNodeId"][index])

    def attributes(self, index: int) -> dict[str, str]:
        words = [self._strings[each] for each in self._nodes["attributes"][index]]
        return dict(zip(words[::2], words[1::2], strict=True))

    def inside(self, index: int) -> range:
        return range(index + 1, self._ends[index])

    def options(self, select: int) -> dict[int, str]:
        """Their labels, which a closed list draws without laying them out."""
        return {
            index: self.attributes(index).get("label") or self._source_text(index)
            for index in self.inside(select)
            if self.tags[index] == "option"
        }

    @cached_property
    def visible_elements(self) -> list[int]:
        kinds = self._nodes["nodeType"]
        return sorted({index for index, _, _ in self._drawn if kinds[index] == ELEMENT})

    @cached_property
    def pieces(self) -> list[tuple[int, str]]:
        """The visible text, each piece with its node. The breaks between blocks have node -1."""
        pieces: list[tuple[int, str]] = []
        open_blocks: list[tuple[int, str]] = []
        for index, display, text in self._drawn:
            while open_blocks and open_blocks[-1][0] <= index:
                pieces.append((-1, open_blocks.pop()[1]))
            if text:
                pieces.append(
                    (index, text if self.tags[index] == "br" else self._flow(index, text))
                )
            elif self._nodes["nodeType"][index] == ELEMENT and display != "inline":
                edge = " " if display.startswith(("inline", "table-cell")) else "\n"
                pieces.append((-1, edge))
                open_blocks.append((self._ends[index], edge))
        return pieces

    def _flow(self, index: int, text: str) -> str:
        holder = self.parents[index]
        is_preformatted = "pre" in (self.tags[holder], self.tags[self.parents[holder]])
        return text if is_preformatted else SPACES.sub(" ", text)

    def _source_text(self, index: int) -> str:
        values = self._nodes["nodeValue"]
        return " ".join("".join(self._strings[values[each]] for each in self.inside(index)).split())

    @cached_property
    def _ends(self) -> list[int]:
        ends = list(range(1, len(self.parents) + 1))
        for index in range(len(ends) - 1, 0, -1):
            ends[self.parents[index]] = max(ends[self.parents[index]], ends[index])
        return ends


async def documents_of(cdp: Cdp, target: Target) -> list[Document]:
    # Asked first: a document that comes in between is then taken for one that has gone.
    frames = {frame.id: frame for frame in await frames_of(cdp, target)}
    snapshot = await cdp.call(
        target.session, "DOMSnapshot.captureSnapshot", computedStyles=["display", "visibility"]
    )
    strings = [*snapshot["strings"], ""]  # Index -1 stands for no text.
    documents = []
    for raw in snapshot["documents"]:
        frame = strings[raw["frameId"]]
        documents.append(Document(frames.get(frame, Frame(target, frame, "")), raw, strings))
    return documents
