"""Looks for values in replies, files and the memory of processes."""

import base64
import errno
import gzip
import http.client
import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

BLOCK = 1 << 20
OVERLAP = 256  # More than any spelling, so that none is missed where two blocks meet.


def spellings(value: str) -> list[bytes]:
    """As it is, in hex, and in base64 wherever in a text it begins."""
    raw = value.encode()
    return [raw, raw.hex().encode(), *(base64.b64encode(raw[at:])[:-4] for at in range(3))]


def found_in(blocks: Iterable[bytes], *values: str) -> set[str]:
    wanted = {each: value for value in values for each in spellings(value)}
    found = set()
    for block in blocks:
        if block.count(0) < len(block):
            found |= {value for each, value in wanted.items() if each in block}
            wanted = {each: value for each, value in wanted.items() if value not in found}
    return found


def decoded(reply: str) -> bytes:
    """An HTTP/1.1 reply with its body's chunks, frames and compression undone."""
    stream = io.BytesIO(reply.encode("latin-1"))
    status, fields = stream.readline(), http.client.parse_headers(stream)
    body = b""
    if b" 101 " in status:
        while len(head := stream.read(2)) == 2:
            body += stream.read(head[1])
    elif fields["Transfer-Encoding"]:
        while size := int(stream.readline().strip() or b"0", 16):
            body += stream.read(size + 2)[:size]
    else:
        body = stream.read()
    if fields["Content-Encoding"]:
        body = gzip.decompress(body) if fields["Content-Encoding"] == "gzip" else body[::-1]
    return status + str(fields.items()).encode() + body


def blocks_between(descriptor: int, start: int, end: int) -> Iterator[bytes]:
    for at in range(start, end, BLOCK):
        yield os.pread(descriptor, min(BLOCK + OVERLAP, end - at), at)


def file_blocks(*paths: Path) -> Iterator[bytes]:
    """Of all that is in or under the paths, but for holes."""
    for path in paths:
        if path.is_dir():
            yield from file_blocks(*path.iterdir())
        elif path.is_file():
            with path.open("rb", buffering=0) as file:
                for start, end in extents_of(file.fileno()):
                    yield from blocks_between(file.fileno(), start, end)


def extents_of(descriptor: int) -> Iterator[tuple[int, int]]:
    end = 0
    while True:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return
        end = os.lseek(descriptor, start, os.SEEK_HOLE)
        yield start, end


def memory_blocks(pid: int) -> Iterator[bytes]:
    """Of a VMM's large mappings, which hold its guest's memory."""
    maps = re.findall(r"^(\w+)-(\w+) rw-", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    spans = [(int(start, 16), int(end, 16)) for start, end in maps]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in spans:
            if end - start >= 64 * BLOCK:
                yield from blocks_between(memory.fileno(), start, end)
