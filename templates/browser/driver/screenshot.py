"""Pictures a tab. Values are painted over afterwards, where no page can interfere."""

import base64
import contextlib

from .errors import CdpError, Refusal
from .filling import Filler
from .frames import ask_each
from .geometry import Box, boxes_in_tab, boxes_of, window_of
from .masks import Masks
from .png import paint
from .snapshot import Document, documents_of
from .tabs import Tabs, Target

ATTEMPTS = 3
MARGIN = 3  # Glyphs reach past their boxes.
DRAWN_ATTRIBUTES = ("placeholder", "alt")


def nodes_to_cover(document: Document, masks: Masks, filler: Filler) -> set[int]:
    texts = [text for _, text in document.pieces]
    pairs = zip(document.pieces, masks.hide_across(texts), strict=True)
    found = {index for (index, text), hidden in pairs if index >= 0 and hidden != text}
    for index in document.visible_elements:
        attributes = document.attributes(index)
        drawn = [attributes[name] for name in DRAWN_ATTRIBUTES if name in attributes]
        if document.tags[index] == "select":
            drawn += document.options(index).values()
        if filler.is_secret(document, index) or any(map(masks.find, drawn)):
            found.add(index)
    return found


async def boxes_to_cover(tabs: Tabs, masks: Masks, filler: Filler) -> list[Box]:
    cdp = tabs.cdp

    async def search(target: Target) -> list[Box]:
        return [
            box
            for document in await documents_of(cdp, target)
            for index in nodes_to_cover(document, masks, filler)
            for box in await boxes_of(cdp, target, document.node(index).id, MARGIN)
        ]

    answers = await ask_each(tabs, search)
    boxes = [box for each in answers.values() for box in each or []]
    # A frame that cannot be searched is covered whole, unless it is not shown at all.
    for target, answer in answers.items():
        if answer is None and target.parent and answers.get(target.parent) is not None:
            try:
                window = await window_of(cdp, target.parent, target.id)
            except CdpError:
                continue
            boxes += await boxes_in_tab(cdp, target.parent, [window], MARGIN)
    return sorted(boxes)


async def capture(tabs: Tabs, quickly: bool) -> bytes:
    """One that is encoded quickly is larger, and quick to decode too."""
    tab = await tabs.current()
    tabs.cdp.send(tab.session, "Page.bringToFront")
    taken = await tabs.cdp.call(tab.session, "Page.captureScreenshot", optimizeForSpeed=quickly)
    return base64.b64decode(taken["data"])


async def screenshot(tabs: Tabs, masks: Masks, filler: Filler) -> bytes:
    if not masks:
        return await capture(tabs, quickly=False)
    for _ in range(ATTEMPTS):
        with contextlib.suppress(CdpError):
            before = await tabs.current(), await boxes_to_cover(tabs, masks, filler)
            png = await capture(tabs, quickly=True)
            if before == (await tabs.current(), await boxes_to_cover(tabs, masks, filler)):
                return paint(png, before[1])
    raise Refusal("conflict", "the page will not keep still, so its values cannot be covered")
