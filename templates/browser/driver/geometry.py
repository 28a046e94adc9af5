"""Where a node is in its tab's window. Chromium only says where it is in its own target."""

import math
from typing import NamedTuple

from .cdp import Cdp
from .frames import evaluate
from .tabs import HEIGHT, WIDTH, Target

Quad = list[complex]  # Clockwise from what was the top left corner before any transform.


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


def quad_of(numbers: list[float]) -> Quad:
    return [complex(x, y) for x, y in zip(numbers[::2], numbers[1::2], strict=True)]


async def window_of(cdp: Cdp, parent: Target, frame: str) -> Quad:
    """Where the parent shows that frame."""
    owner = await cdp.call(parent.session, "DOM.getFrameOwner", frameId=frame)
    box = await cdp.call(parent.session, "DOM.getBoxModel", backendNodeId=owner["backendNodeId"])
    return quad_of(box["model"]["content"])


async def boxes_in_tab(cdp: Cdp, target: Target, quads: list[Quad], margin: int = 0) -> list[Box]:
    """Leaves out what is outside the tab's window."""
    while quads and target.parent:
        window = await window_of(cdp, target.parent, target.id)
        width, height = await evaluate(cdp, target, target.id, "[innerWidth, innerHeight]")
        corner, across, down = window[0], window[1] - window[0], window[3] - window[0]
        in_perspective = abs(corner + across + down - window[2]) > 1
        if in_perspective or not (width and height):
            quads = [window]
        else:
            quads = [
                [
                    corner + across * point.real / width + down * point.imag / height
                    for point in each
                ]
                for each in quads
            ]
        target = target.parent
    boxes = (
        Box(
            max(math.floor(min(point.real for point in quad)) - margin, 0),
            max(math.floor(min(point.imag for point in quad)) - margin, 0),
            min(math.ceil(max(point.real for point in quad)) + margin, WIDTH),
            min(math.ceil(max(point.imag for point in quad)) + margin, HEIGHT),
        )
        for quad in quads
    )
    return [box for box in boxes if box.left < box.right and box.top < box.bottom]


async def boxes_of(cdp: Cdp, target: Target, node: int, margin: int = 0) -> list[Box]:
    found = await cdp.call(target.session, "DOM.getContentQuads", backendNodeId=node)
    return await boxes_in_tab(cdp, target, [quad_of(each) for each in found["quads"]], margin)
