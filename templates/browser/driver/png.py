"""Paints boxes on the PNGs that Chromium makes: 8 bits a channel, not interlaced."""

import struct
import zlib

from .geometry import Box

SIGNATURE = b"\x89PNG\r\n\x1a\n"
PAINT = {2: b"\0\0\0", 6: b"\0\0\0\xff"}  # Black, by colour type.
NONE, SUB, UP, AVERAGE, PAETH = range(5)


def chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def contents(png: bytes, kind: bytes) -> bytes:
    found = []
    at = len(SIGNATURE)
    while at < len(png):
        size, its_kind = struct.unpack_from(">I4s", png, at)
        if its_kind == kind:
            found.append(png[at + 8 : at + 8 + size])
        at += size + 12
    return b"".join(found)


def add_bytewise(first: bytes, second: bytes) -> bytes:
    """As two long numbers, with no carry between bytes. A loop takes seconds for a picture."""
    a, b = int.from_bytes(first), int.from_bytes(second)
    low = int.from_bytes(b"\x7f" * len(first))
    return (((a & low) + (b & low)) ^ ((a ^ b) & ~low)).to_bytes(len(first))


def predict(method: int, left: int, above: int, corner: int) -> int:
    if method == SUB:
        return left
    if method == AVERAGE:
        return (left + above) // 2
    return min(left, above, corner, key=lambda each: abs(left + above - corner - each))


def unfilter(method: int, row: bytes, above: bytes, step: int) -> bytes:
    if method == NONE:
        return row
    if method == UP:
        return add_bytewise(row, above)
    plain, above = bytearray(step) + row, bytes(step) + above
    for at in range(step, len(plain)):
        guess = predict(method, plain[at - step], above[at], above[at - step])
        plain[at] = (plain[at] + guess) & 0xFF
    return bytes(plain[step:])


def paint(png: bytes, boxes: list[Box]) -> bytes:
    header = contents(png, b"IHDR")
    width, height, depth, colour, _, _, interlaced = struct.unpack(">IIBBBBB", header)
    assert depth == 8 and not interlaced
    black = PAINT[colour]
    step = len(black)
    stride = 1 + width * step
    filtered = zlib.decompress(contents(png, b"IDAT"))
    pixels = bytearray()
    row = bytes(width * step)
    for at in range(0, height * stride, stride):
        row = unfilter(filtered[at], filtered[at + 1 : at + stride], row, step)
        pixels += bytes([NONE]) + row
    for box in boxes:
        stripe = black * (min(box.right, width) - box.left)
        for y in range(box.top, min(box.bottom, height)):
            at = y * stride + 1 + box.left * step
            pixels[at : at + len(stripe)] = stripe
    data = zlib.compress(pixels, 3)
    return SIGNATURE + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
