"""Mock origins. Each keeps all that it receives, after TLS, and shares no code with the gateway."""

import contextlib
import io
import re
import socket
import ssl
import threading
from collections.abc import Callable

ECHO_PORT = 7000
HEADERS, SETTINGS = 1, 4
END_STREAM, END_HEADERS = 1, 4


def in_background(function: Callable[..., None], *arguments: object) -> None:
    def run() -> None:
        with contextlib.suppress(OSError, ValueError):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return (
        len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload
    )


class Origin:
    def __init__(self, name: str, address: str) -> None:
        self.name, self.address = name, address
        self.received = bytearray()
        self.requests = 0

    def forget(self) -> None:
        self.received.clear()
        self.requests = 0

    def got(self, marker: str) -> bool:
        return marker.encode("latin-1") in self.received

    def serve_tcp(self, listener: socket.socket, tls: ssl.SSLContext | None = None) -> None:
        echoes = listener.getsockname()[1] == ECHO_PORT

        def converse(connection: socket.socket) -> None:
            if tls:
                connection = tls.wrap_socket(connection, server_side=True)
            with connection, connection.makefile("rb") as reader:
                if echoes:
                    self.echo(connection, reader)
                elif (
                    isinstance(connection, ssl.SSLSocket)
                    and connection.selected_alpn_protocol() == "h2"
                ):
                    self.speak_http2(connection, reader)
                else:
                    self.speak_http1(connection, reader)

        def accept() -> None:
            while True:
                in_background(converse, listener.accept()[0])

        in_background(accept)

    def serve_udp(self, udp: socket.socket) -> None:
        def echo() -> None:
            while True:
                data, client = udp.recvfrom(1 << 16)
                udp.sendto(self.keep(data), client)

        in_background(echo)

    def keep(self, data: bytes) -> bytes:
        self.received += data
        return data

    def echo(self, connection: socket.socket, reader: io.BufferedReader) -> None:
        while data := self.keep(reader.read1()):
            connection.sendall(data)

    def speak_http1(self, connection: socket.socket, reader: io.BufferedReader) -> None:
        """As lenient as any server: it takes bare line feeds, and a length over chunks."""
        while head := self.keep(reader.readline()):
            while (line := self.keep(reader.readline())).strip():
                head += line
            self.requests += 1
            if head.split()[1].startswith(b"/switch"):
                protocol = b"websocket" if b"websocket" in head.lower() else b"h2c"
                connection.sendall(
                    b"HTTP/1.1 101 \r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\nEND\n" % protocol
                )
                self.echo(connection, reader)
                return
            if length := re.search(rb"(?i)\ncontent-length: *(\d+)", head):
                self.keep(reader.read(int(length[1])))
            elif b"chunked" in head.lower():
                while self.keep(reader.readline()) not in (b"0\r\n", b""):
                    pass
                reader.readline()
            for piece in self.answer(head):
                connection.sendall(piece)

    def answer(self, head: bytes) -> list[bytes]:
        body = f"{self.name} END\n"
        fields = f'Alt-Svc: h3=":443"\r\nContent-Length: {len(body)}'
        return [f"HTTP/1.1 200 OK\r\n{fields}\r\n\r\n{body}".encode()]

    def answer_by_http2(self) -> list[bytes]:
        """Gives the body, a piece for each frame."""
        return [self.name.encode()]

    def speak_http2(self, connection: socket.socket, reader: io.BufferedReader) -> None:
        """It cannot read headers, so it counts them, and markers travel in bodies."""
        reader.read(24)
        connection.sendall(frame(SETTINGS, 0, 0))
        while len(head := reader.read(9)) == 9:
            kind, flags, stream = head[3], head[4], int.from_bytes(head[5:], "big")
            self.keep(reader.read(int.from_bytes(head[:3], "big")))
            self.requests += kind == HEADERS
            if kind == SETTINGS and not flags:
                connection.sendall(frame(SETTINGS, 1, 0))
            elif kind <= HEADERS and flags & END_STREAM:
                *pieces, last = self.answer_by_http2()
                connection.sendall(frame(HEADERS, END_HEADERS, stream, b"\x88"))
                for piece in pieces:
                    connection.sendall(frame(0, 0, stream, piece))
                connection.sendall(frame(0, END_STREAM, stream, last))
