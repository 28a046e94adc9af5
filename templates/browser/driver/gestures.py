"""The mouse and the keyboard. There is one button and no modifier, so nothing can be copied."""

import asyncio
import contextlib
from collections.abc import Awaitable

from .cdp import Cdp
from .errors import CdpError, Refusal
from .frames import Element
from .geometry import boxes_of
from .tabs import Target

KEY_CODES = {
    "Backspace": 8,
    "Tab": 9,
    "Enter": 13,
    "Escape": 27,
    "PageUp": 33,
    "PageDown": 34,
    "End": 35,
    "Home": 36,
    "ArrowLeft": 37,
    "ArrowUp": 38,
    "ArrowRight": 39,
    "ArrowDown": 40,
    "Delete": 46,
}
ERASING_KEYS = ("Backspace", "Delete")
LOOKS = 20

FOCUS = """function () {
  this.focus();
  if (this.getRootNode().activeElement !== this) throw "that element does not take the keyboard";
}"""

SELECT_ALL = """function () {
  if (!this.matches(":read-write")) throw "that element does not take text";
  if (this.select) this.select(); else getSelection().selectAllChildren(this);
}"""

CHOOSE = """function (wanted) {
  if (!(this instanceof HTMLSelectElement)) throw "that element is not a <select>";
  const options = [...this.options].filter((each) => !each.matches(":disabled"));
  const option = options.find((each) => each.label === wanted) ??
      options.find((each) => each.value === wanted);
  if (!option || this.matches(":disabled")) throw "there is no such option to choose";
  this.selectedIndex = option.index;
  this.dispatchEvent(new Event("input", {bubbles: true, composed: true}));
  this.dispatchEvent(new Event("change", {bubbles: true}));
}"""


async def bring_into_view(element: Element) -> complex:
    """Gives its middle, once that has come to rest: the frames around it scroll in their time."""
    cdp, target = element.cdp, element.node.frame.target
    last = None
    try:
        await cdp.call(target.session, "DOM.scrollIntoViewIfNeeded", objectId=element.handle)
        for _ in range(LOOKS):
            boxes = await boxes_of(cdp, target, element.node.id)
            if boxes and boxes == last:
                break
            last = boxes
            await asyncio.sleep(0.05)
    except CdpError:
        last = None
    if not last:
        raise Refusal("conflict", "that element is not visible")
    return complex(last[0].left + last[0].right, last[0].top + last[0].bottom) / 2


async def mouse(cdp: Cdp, tab: Target, kind: str, point: complex, **more: object) -> None:
    await cdp.call(
        tab.session, "Input.dispatchMouseEvent", type=kind, x=point.real, y=point.imag, **more
    )


async def click(element: Element) -> None:
    cdp, target = element.cdp, element.node.frame.target
    point = await bring_into_view(element)
    if target.parent:
        # Chromium picks the frame for a click by what it last drew.
        await cdp.call(target.tab.session, "Page.captureScreenshot", format="jpeg", quality=0)
    await mouse(cdp, target.tab, "mouseMoved", point)
    await mouse(cdp, target.tab, "mousePressed", point, button="left", clickCount=1)
    await finish(mouse(cdp, target.tab, "mouseReleased", point, button="left", clickCount=1))


async def press(cdp: Cdp, tab: Target, key: str) -> None:
    which = {"key": key, "code": key, "windowsVirtualKeyCode": KEY_CODES[key]}
    text = "\r" if key == "Enter" else ""
    method = "Input.dispatchKeyEvent"
    await finish(cdp.call(tab.session, method, type="keyDown", text=text, **which))
    await finish(cdp.call(tab.session, method, type="keyUp", **which))


async def replace_text(element: Element, text: str) -> None:
    """The element has the focus."""
    tab = element.node.frame.target.tab
    await element.run(SELECT_ALL)
    if text:
        await element.cdp.call(tab.session, "Input.insertText", text=text)
    else:
        await press(element.cdp, tab, "Delete")


async def finish(gesture: Awaitable[object]) -> None:
    """It may close its own tab."""
    with contextlib.suppress(CdpError):
        await gesture
