"""What the host can ask for. src/api/browser/actions.cpp has checked the fields."""

import asyncio
import base64
import contextlib
from collections.abc import Awaitable, Callable

from . import gestures
from .cdp import Json
from .errors import CdpError, Refusal
from .filling import Filler
from .finding import find
from .frames import SCRATCH, Element, Frame, Node, evaluate
from .masks import Masks
from .reading import MAX_VALUE, Reader
from .screenshot import screenshot
from .tabs import HEIGHT, WIDTH, Tabs

SECONDS_BETWEEN_LOOKS = 0.05


def has_element(call: Json) -> bool:
    return "ref" in call or "selector" in call


class Actions:
    def __init__(self, tabs: Tabs, masks: Masks) -> None:
        self._cdp = tabs.cdp
        self._tabs = tabs
        self._masks = masks
        self._filler = Filler(tabs.cdp, masks)
        self._reader = Reader(tabs, masks, self._filler)

    async def perform(self, call: Json) -> Json:
        actions: dict[str, Callable[[Json], Awaitable[Json]]] = {
            "navigate": self._navigate,
            "back": self._back,
            "read": self._read,
            "screenshot": self._screenshot,
            "click": self._click,
            "type": self._type,
            "select": self._select,
            "scroll": self._scroll,
            "aim": self._aim,
            "fill": self._fill,
        }
        if call["action"] not in actions:
            raise Refusal("invalid", "there is no such action")
        self._tabs.accepts_dialogs = call.get("acceptDialogs", False)
        tab = await self._tabs.current()
        if call["action"] != "navigate":
            tab.check_alive()
        try:
            return await actions[call["action"]](call)
        except TimeoutError:
            self._tabs.stop_loading()
            raise
        finally:
            self._tabs.accepts_dialogs = False
            for target in self._tabs.targets_in(tab):
                self._cdp.send(target.session, "Runtime.releaseObjectGroup", objectGroup=SCRATCH)

    async def _navigate(self, call: Json) -> Json:
        if not call["url"].startswith(("http://", "https://")):
            raise Refusal("invalid", "url must start with http:// or https://")
        tab = await self._tabs.current()
        if tab.is_loading(tab.id):
            self._tabs.stop_loading()
        try:
            tab.check_alive()
            await evaluate(self._cdp, tab, tab.id, "0")
        except (TimeoutError, CdpError):  # It has hung or crashed.
            tab = await self._tabs.replace(tab)
        try:
            async with asyncio.timeout(call["wait"]) as waiting:
                went = await self._cdp.call_without_deadline(
                    tab.session, "Page.navigate", url=call["url"]
                )
        except TimeoutError:
            self._tabs.stop_loading()
            raise Refusal("timeout", "the site did not answer in time") from None
        left = (waiting.when() or 0) - asyncio.get_running_loop().time()
        outcome = await self._settle({"wait": left})
        if went.get("errorText"):
            raise Refusal("conflict", f"the page could not be loaded: {went['errorText']}")
        return outcome

    async def _back(self, call: Json) -> Json:
        tab = await self._tabs.current()
        history = await self._cdp.call(tab.session, "Page.getNavigationHistory")
        if history["currentIndex"] > 0:
            entry = history["entries"][history["currentIndex"] - 1]
            await self._cdp.call(tab.session, "Page.navigateToHistoryEntry", entryId=entry["id"])
        elif len(self._tabs.all()) > 1:
            self._tabs.close(tab)
        else:
            raise Refusal("conflict", "there is no page to go back to")
        return await self._settle(call)

    async def _read(self, _: Json) -> Json:
        contents = await self._reader.read()
        return await self._summary() | contents

    async def _screenshot(self, _: Json) -> Json:
        png = await screenshot(self._tabs, self._masks, self._filler)
        return {"png": base64.b64encode(png).decode()}

    async def _click(self, call: Json) -> Json:
        element = await self._element(call)
        await gestures.click(element)
        return await self._settle(call, element.node.frame)

    async def _type(self, call: Json) -> Json:
        key = call.get("key")
        if key is not None and key not in gestures.KEY_CODES:
            raise Refusal("invalid", "there is no such key")
        if not has_element(call):
            if "text" in call or key in gestures.ERASING_KEYS:
                raise Refusal("invalid", "that needs a ref or a selector")
            await gestures.press(self._cdp, await self._tabs.current(), call["key"])
            return await self._settle(call)

        element = await self._element(call)
        await element.run(gestures.FOCUS)
        if "text" in call:
            await gestures.replace_text(element, call["text"])
        elif key in gestures.ERASING_KEYS and await self._holds_a_value(element):
            # All of it goes: what was left would no longer be recognised when the page shows it.
            await element.run(gestures.SELECT_ALL)
        if key:
            await gestures.press(self._cdp, element.node.frame.target.tab, key)
        return await self._settle(call, element.node.frame)

    async def _select(self, call: Json) -> Json:
        element = await self._element(call)
        await element.run(gestures.CHOOSE, call["option"])
        return await self._settle(call, element.node.frame)

    async def _scroll(self, call: Json) -> Json:
        point = complex(WIDTH, HEIGHT) / 2
        if has_element(call):
            point = await gestures.bring_into_view(await self._element(call))
        turn = {"deltaX": call.get("right", 0), "deltaY": call.get("down", 0)}
        if any(turn.values()):
            await gestures.mouse(self._cdp, await self._tabs.current(), "mouseWheel", point, **turn)
        return await self._settle(call)

    async def _aim(self, call: Json) -> Json:
        return await self._filler.aim(await self._node(call))

    async def _fill(self, call: Json) -> Json:
        return await self._settle(call, await self._filler.fill(call["handle"], call["value"]))

    async def _node(self, call: Json) -> Node:
        if "selector" in call:
            return await find(self._tabs, self._masks, call["selector"])
        node = self._reader.node(call["ref"])
        if node.frame.target.tab is not await self._tabs.current():
            raise Refusal("conflict", "that element is in another tab; read the page again")
        return node

    async def _element(self, call: Json) -> Element:
        return await Element.of(self._cdp, await self._node(call))

    async def _holds_a_value(self, element: Element) -> bool:
        text = await element.run("function () { return String(this.value ?? this.textContent); }")
        return self._filler.was_filled(element.node) or bool(self._masks.find(text))

    async def _settle(self, call: Json, frame: Frame | None = None) -> Json:
        """Waits for what the action has set off to load, and stops what takes too long."""
        try:
            async with asyncio.timeout(call["wait"]):
                # Twice in a row, since a page takes a moment to act on a click.
                while not (await self._is_at_rest(frame) and await self._is_at_rest(frame)):
                    pass
        except TimeoutError:
            self._tabs.stop_loading()
            return await self._summary() | {"loaded": False}
        return await self._summary() | {"loaded": True}

    async def _is_at_rest(self, frame: Frame | None) -> bool:
        await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
        tab = await self._tabs.current()
        tab.check_alive()
        if frame and frame.target in self._tabs.targets_in(tab):
            if frame.target is not tab:
                with contextlib.suppress(TimeoutError, CdpError):  # For the events before it.
                    await evaluate(self._cdp, frame.target, frame.id, "0")
            if tab.is_loading(frame.id):
                return False
        if tab.is_loading(tab.id):
            return False
        try:
            state = await evaluate(self._cdp, tab, tab.id, "document.readyState")
        except (TimeoutError, CdpError):
            return False
        return state == "complete" and not tab.is_loading(tab.id)

    async def _summary(self) -> Json:
        """The browser's process knows all this, so a page that hangs does not hold it up."""
        tab = await self._tabs.current()
        info = (await self._cdp.call("", "Target.getTargetInfo", targetId=tab.id))["targetInfo"]
        hide = self._masks.hide
        dialogs = [
            {"kind": it["type"], "text": hide(it["message"], MAX_VALUE), "accepted": it["accepted"]}
            for it in self._tabs.dialogs
        ]
        self._tabs.dialogs.clear()
        return {
            "url": hide(info["url"], MAX_VALUE),
            "title": hide(info["title"], MAX_VALUE),
            "tabs": len(self._tabs.all()),
            "dialogs": dialogs,
        }
