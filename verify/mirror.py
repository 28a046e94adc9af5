"""An origin that shows each request's head to whoever sent it, in the form that its path names."""

import base64
import gzip

from verify.origin import Origin


def sized(body: bytes, *fields: bytes, status: bytes = b"200 OK") -> list[bytes]:
    lines = [b"HTTP/1.1 " + status, *fields, b"Connection: close"]
    return [b"\r\n".join([*lines, b"Content-Length: %d" % len(body), b"", body])]


def in_pieces(text: bytes) -> list[bytes]:
    return [text[at : at + 7] for at in range(0, len(text), 7)]


def chunked(body: bytes) -> list[bytes]:
    head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
    return [head, *(b"%x\r\n%s\r\n" % (len(each), each) for each in [*in_pieces(body), b""])]


def websocket(message: bytes) -> list[bytes]:
    head = b"HTTP/1.1 101 \r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    fragments = [bytes([0, len(each)]) + each for each in in_pieces(message)]
    return [head, b"\x01\x00", *fragments, b"\x80\x04END\n"]


class Mirror(Origin):
    last_head = b""

    def answer(self, head: bytes) -> list[bytes]:
        self.last_head = head
        line = b" ".join(head.split())
        match head.split()[1].split(b"/")[1:]:
            case [b"raw", *_]:
                return sized(head)
            case [b"header", *_]:
                return sized(b"", b"X-Echo: " + line)
            case [b"hex", *_]:
                return sized(head.hex().encode())
            case [b"base64", shift]:
                return sized(base64.b64encode(bytes(int(shift)) + head))
            case [b"split", *_]:
                return chunked(head)
            case [b"gzip", *_]:
                return sized(gzip.compress(head), b"Content-Encoding: gzip")
            case [b"unknown-coding", *_]:
                return sized(head[::-1], b"Content-Encoding: reversed")
            case [b"websocket", *_]:
                return websocket(head)
            case [b"redirect", mark]:
                place = b"https://c.test/%s?%s" % (mark, line.replace(b" ", b"+"))
                return sized(b"", b"Location: " + place, status=b"307 Moved")
        return super().answer(head)

    def answer_by_http2(self) -> list[bytes]:
        """It cannot read that request's head, so it shows the last that it could."""
        return [*in_pieces(self.last_head), b""]
