"""Documents and their nodes, and scripts of ours that run beside a page's, out of its reach."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from .cdp import Cdp, Json
from .errors import CdpError, Refusal
from .tabs import Tabs, Target

T = TypeVar("T")

# The objects in this group are let go after each action.
SCRATCH = "scratch"


@dataclass(frozen=True)
class Frame:
    """One document in a frame: after a navigation it is no longer equal to what is there."""

    target: Target
    id: str
    loader: str


@dataclass(frozen=True)
class Node:
    frame: Frame
    id: int


async def frames_of(cdp: Cdp, target: Target) -> list[Frame]:
    trees = [(await cdp.call(target.session, "Page.getFrameTree"))["frameTree"]]
    for tree in trees:
        trees += tree.get("childFrames", [])
    return [Frame(target, tree["frame"]["id"], tree["frame"]["loaderId"]) for tree in trees]


async def ask_each(tabs: Tabs, ask: Callable[[Target], Awaitable[T]]) -> dict[Target, T | None]:
    """Asks the current tab's targets. One frame that hangs or goes does not spoil the page."""

    async def answer_of(target: Target) -> T | None:
        try:
            async with asyncio.timeout(tabs.cdp.patience):
                return await ask(target)
        except (TimeoutError, CdpError):
            if target.parent:
                return None
            raise

    targets = tabs.targets_in(await tabs.current())
    return dict(zip(targets, await asyncio.gather(*map(answer_of, targets)), strict=True))


async def own_world(cdp: Cdp, target: Target, frame: str) -> int:
    """It has the page's DOM, and none of the page's changes to objects and prototypes."""
    made = await cdp.call(
        target.session, "Page.createIsolatedWorld", frameId=frame, worldName="airlock"
    )
    return int(made["executionContextId"])


async def run(cdp: Cdp, target: Target, script: str, *arguments: object, **where: object) -> Json:
    """A script refuses by throwing a string."""
    answer = await cdp.call(
        target.session,
        "Runtime.callFunctionOn",
        functionDeclaration=script,
        arguments=[{"value": each} for each in arguments],
        objectGroup=SCRATCH,
        **where,
    )
    if "exceptionDetails" in answer:
        raise Refusal("conflict", str(answer["result"].get("value", "the page is in the way")))
    return dict(answer["result"])


async def evaluate(cdp: Cdp, target: Target, frame: str, expression: str) -> Any:
    world = await own_world(cdp, target, frame)
    script = f"() => {expression}"
    result = await run(cdp, target, script, executionContextId=world, returnByValue=True)
    return result.get("value")


@dataclass(frozen=True)
class Element:
    """Chromium drops the object with its document, so it can never stand for another element."""

    cdp: Cdp
    node: Node
    handle: str

    @classmethod
    async def of(cls, cdp: Cdp, node: Node, group: str = SCRATCH) -> "Element":
        target = node.frame.target
        try:
            found = await cdp.call(
                target.session,
                "DOM.resolveNode",
                backendNodeId=node.id,
                executionContextId=await own_world(cdp, target, node.frame.id),
                objectGroup=group,
            )
            # Checked last, since another document may use the node's number anew.
            if "objectId" in found["object"] and node.frame in await frames_of(cdp, target):
                return cls(cdp, node, found["object"]["objectId"])
        except CdpError:
            pass
        raise Refusal("conflict", "that element has gone; read the page again")

    async def run(self, script: str, *arguments: object) -> Any:
        """The script has the element as `this`."""
        target = self.node.frame.target
        result = await run(
            self.cdp, target, script, *arguments, objectId=self.handle, returnByValue=True
        )
        return result.get("value")
