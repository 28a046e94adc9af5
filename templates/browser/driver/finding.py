"""Finds the element that a CSS selector names, in any frame."""

import re

from .errors import CdpError, Refusal
from .frames import Node, ask_each, frames_of, own_world, run
from .masks import Masks
from .tabs import Tabs, Target

# Pages copy values into attributes, and [value^="a"] would spell one out. A comment ends in `/`.
MATCHES_A_PART = re.compile(r"[\^$*|~/]\s*=")

FIRST_VISIBLE = """(selector) => {
  try { document.createDocumentFragment().querySelector(selector); } catch { return false; }
  const roots = [document];
  for (const root of roots) {
    for (const each of root.querySelectorAll(selector)) {
      if (each.checkVisibility({visibilityProperty: true})) return each;
    }
    for (const each of root.querySelectorAll("*")) if (each.shadowRoot) roots.push(each.shadowRoot);
  }
  return null;
}"""


async def find(tabs: Tabs, masks: Masks, selector: str) -> Node:
    if masks and MATCHES_A_PART.search(selector):
        raise Refusal("invalid", "after a fill, a selector may only match attributes whole")
    cdp = tabs.cdp

    async def search(target: Target) -> Node | None:
        for frame in await frames_of(cdp, target):
            try:
                world = await own_world(cdp, target, frame.id)
                found = await run(cdp, target, FIRST_VISIBLE, selector, executionContextId=world)
            except CdpError:
                continue
            if found.get("value") is False:
                raise Refusal("invalid", "selector is not a CSS selector")
            if handle := found.get("objectId"):
                described = await cdp.call(target.session, "DOM.describeNode", objectId=handle)
                return Node(frame, described["node"]["backendNodeId"])
        return None

    # The top page is asked alone first, so that it need not wait for a frame that hangs.
    if node := await search(await tabs.current()):
        return node
    for node in (await ask_each(tabs, search)).values():
        if node:
            return node
    raise Refusal("conflict", "no visible element matches the selector")
