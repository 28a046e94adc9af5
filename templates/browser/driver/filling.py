"""Puts a credential in one element, and remembers which fields hold one."""

import contextlib
import secrets
from dataclasses import dataclass

from .cdp import Cdp, Json
from .errors import CdpError, Refusal
from .frames import Element, Frame, Node
from .masks import Masks
from .snapshot import Document, documents_of

MAX_AIMS = 16
OPAQUE = "null"

# Not `email`: Chromium quotes such a field in a bubble that a screenshot would show.
KIND = """function () {
  if (!(this instanceof HTMLInputElement)) return "other";
  if (this.type === "password") return "password";
  return ["text", "tel", "number", "search"].includes(this.type) ? "text" : "other";
}"""

DESCRIBE = f"""function () {{
  if (!this.isConnected || this.ownerDocument !== document) throw "that element has gone";
  if (this.matches(":disabled") || this.readOnly) throw "that field cannot be changed";
  return [self.origin, ({KIND}).call(this)];
}}"""

# No script of the page can run between the checks and the assignment, and focus plays no part.
PUT = f"""function (origin, kind, value) {{
  this.focus();
  const now = ({DESCRIBE}).call(this);
  if (now[0] !== origin || now[1] !== kind) throw "the field has changed";
  this.value = value;
  const event = {{bubbles: true, composed: true, inputType: "insertReplacementText"}};
  this.dispatchEvent(new InputEvent("input", event));
  this.dispatchEvent(new Event("change", {{bubbles: true}}));
}}"""


@dataclass(frozen=True)
class Aim:
    element: Element
    origin: str
    kind: str


async def origin_of(cdp: Cdp, frame: Frame) -> str:
    """The browser's process answers this one, and not the frame's renderer."""
    for method in ("Storage.getStorageKey", "Storage.getStorageKeyForFrame"):  # Newer, older.
        with contextlib.suppress(CdpError):
            key: str = (await cdp.call(frame.target.session, method, frameId=frame.id))[
                "storageKey"
            ]
            return "/".join(key.split("/")[:3])
    return OPAQUE


class Filler:
    def __init__(self, cdp: Cdp, masks: Masks) -> None:
        self._cdp = cdp
        self._masks = masks
        self._aims: dict[str, Aim] = {}
        self._filled: set[Node] = set()

    def was_filled(self, node: Node) -> bool:
        return node in self._filled

    def is_secret(self, document: Document, index: int) -> bool:
        """Whether all that this field holds is to be hidden, whatever has become of it."""
        value = document.values.get(index, "")
        return bool(value and (self.was_filled(document.node(index)) or self._masks.find(value)))

    async def aim(self, node: Node) -> Json:
        """Tells the host what it is about to fill."""
        self._masks.check_room()
        handle = secrets.token_hex(16)
        element = await Element.of(self._cdp, node, group=handle)
        origin = await origin_of(self._cdp, node.frame)
        # The document is still there, so that origin was its own.
        own_origin, kind = await element.run(DESCRIBE)
        self._aims[handle] = aim = Aim(element, origin if origin == own_origin else OPAQUE, kind)
        for oldest in list(self._aims)[:-MAX_AIMS]:
            self._release(oldest, self._aims.pop(oldest))
        return {"handle": handle, "origin": aim.origin, "field": kind}

    async def fill(self, handle: str, value: str) -> Frame:
        aim = self._aims.pop(handle, None)
        if not aim or aim.origin == OPAQUE:
            raise Refusal("conflict", "no field is waiting for a value")
        node = aim.element.node
        self._masks.add(value)
        try:
            before = await self._values_beside(node)
            self._filled.add(node)
            await aim.element.run(PUT, aim.origin, aim.kind, value)
        except CdpError:
            raise Refusal("conflict", "the field has gone") from None
        finally:
            self._release(handle, aim)
        # A page may deal a code out to a row of fields, or leave as soon as it has one.
        with contextlib.suppress(CdpError):
            after = await self._values_beside(node)
            self._filled.update(each for each in after if after[each] != before.get(each, ""))
        return node.frame

    async def _values_beside(self, node: Node) -> dict[Node, str]:
        return {
            document.node(index): value
            for document in await documents_of(self._cdp, node.frame.target)
            if document.frame == node.frame
            for index, value in document.values.items()
        }

    def _release(self, handle: str, aim: Aim) -> None:
        session = aim.element.node.frame.target.session
        self._cdp.send(session, "Runtime.releaseObjectGroup", objectGroup=handle)
