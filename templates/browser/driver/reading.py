"""A page as text, with a list of what can be clicked or typed in."""

import itertools
import re
from collections.abc import Iterator
from urllib.parse import urljoin

from .cdp import Json
from .errors import Refusal
from .filling import Filler
from .frames import Node, ask_each
from .masks import MASK, Masks
from .snapshot import Document, documents_of
from .tabs import Tabs

MAX_TEXT = 200_000
MAX_ELEMENTS = 1000
MAX_OPTIONS = 300
MAX_NAME = 200
MAX_VALUE = 2048

BUTTONS = {"button", "submit", "reset", "image"}
ROLES = {"link", "button", "checkbox", "radio", "switch", "tab", "menuitem", "option", "textbox"}
# Pages listen for clicks on these without making buttons of them.
NOT_BUTTONS = {"html", "body", "label", "form"}


def tidy(text: str) -> str:
    return re.sub(r"\s*\n\s*", "\n", re.sub(" +", " ", text)).strip()


class Listing:
    """One document. All that it gives out is masked."""

    def __init__(self, document: Document, masks: Masks, filler: Filler) -> None:
        self._document = document
        self._masks = masks
        self._filler = filler
        hidden = masks.hide_across([text for _, text in document.pieces])
        self.text = tidy("".join(hidden))
        self._texts: dict[int, str] = {}
        for (index, _), text in zip(document.pieces, hidden, strict=True):
            if index >= 0:
                self._texts[index] = self._texts.get(index, "") + text
        labels = (index for index in document.visible_elements if document.tags[index] == "label")
        self._labels = {document.attributes(index).get("for"): index for index in labels}

    def elements(self) -> Iterator[tuple[Node, Json]]:
        for index in self._document.visible_elements:
            attributes = self._document.attributes(index)
            if kind := self._kind(index, attributes):
                yield self._document.node(index), self._describe(index, kind, attributes)

    def _kind(self, index: int, attributes: dict[str, str]) -> str | None:
        tag = self._document.tags[index]
        if tag == "input":
            kind = attributes.get("type", "").lower() or "text"
            return "button" if kind in BUTTONS else self._masks.hide(kind, MAX_NAME)
        if tag in ("button", "select", "textarea"):
            return tag
        if attributes.get("role") in ROLES:
            return attributes["role"]
        if tag == "a" and "href" in attributes:
            return "link"
        if attributes.get("contenteditable", "false") != "false":
            return "textbox"
        is_button = tag == "summary" or (
            index in self._document.clickable and tag not in NOT_BUTTONS
        )
        return "button" if is_button else None

    def _describe(self, index: int, kind: str, attributes: dict[str, str]) -> Json:
        document, hide = self._document, self._masks.hide
        about: Json = {"kind": kind, "name": hide(self._name(index, kind, attributes), MAX_NAME)}
        if kind == "link" and "href" in attributes:
            about["url"] = hide(self._address(hide(attributes["href"], MAX_VALUE)), MAX_VALUE)
        elif kind in ("checkbox", "radio", "switch"):
            about["checked"] = index in document.checked or attributes.get("aria-checked") == "true"
        elif kind == "select":
            options = document.options(index)
            chosen = [label for each, label in options.items() if each in document.checked]
            about["value"] = hide(", ".join(chosen), MAX_VALUE)
            about["options"] = [hide(label, MAX_NAME) for label in options.values()][:MAX_OPTIONS]
        elif kind != "button" and document.tags[index] in ("input", "textarea"):
            value = document.values.get(index, "")
            is_secret = (value and kind == "password") or self._filler.is_secret(document, index)
            about["value"] = MASK if is_secret else value[:MAX_VALUE]
        if "disabled" in attributes:
            about["disabled"] = True
        return about

    def _address(self, link: str) -> str:
        try:
            return urljoin(self._document.base_url, link)
        except ValueError:
            return link

    def _name(self, index: int, kind: str, attributes: dict[str, str]) -> str:
        document = self._document
        label = self._labels.get(attributes.get("id", ""))
        if label is None and document.tags[document.parents[index]] == "label":
            label = document.parents[index]
        is_value_shown = kind == "button" and not self._filler.is_secret(document, index)
        names = (
            attributes.get("aria-label"),
            None if label is None else self._text_in(label),
            self._text_in(index),
            document.values.get(index) if is_value_shown else None,
            *(attributes.get(each) for each in ("placeholder", "title", "alt", "name")),
        )
        return next(filter(None, names), "")

    def _text_in(self, index: int) -> str:
        texts = (self._texts[each] for each in self._document.inside(index) if each in self._texts)
        return " ".join(" ".join(texts).split())


class Reader:
    def __init__(self, tabs: Tabs, masks: Masks, filler: Filler) -> None:
        self._tabs = tabs
        self._masks = masks
        self._filler = filler
        self._numbers = itertools.count(1)
        self._refs: dict[Node, str] = {}

    def node(self, ref: str) -> Node:
        for node, its_ref in self._refs.items():
            if its_ref == ref:
                return node
        raise Refusal("conflict", "the last read gave no such ref; read the page again")

    async def read(self) -> Json:
        answers = await ask_each(self._tabs, lambda target: documents_of(self._tabs.cdp, target))
        documents = [document for each in answers.values() for document in each or []]
        texts = []
        elements = []
        refs: dict[Node, str] = {}
        for document in documents:
            listing = Listing(document, self._masks, self._filler)
            texts.append(listing.text)
            is_top = document is documents[0]
            frame = {} if is_top else {"frame": self._masks.hide(document.url, MAX_VALUE)}
            for node, about in itertools.islice(listing.elements(), MAX_ELEMENTS + 1 - len(refs)):
                refs[node] = self._refs.get(node) or f"e{next(self._numbers)}"
                elements.append({"ref": refs[node]} | about | frame)
        self._refs = refs
        text = "\n\n".join(filter(None, texts))
        is_cut = len(text) > MAX_TEXT or len(elements) > MAX_ELEMENTS or None in answers.values()
        return {"text": text[:MAX_TEXT], "elements": elements[:MAX_ELEMENTS], "truncated": is_cut}
