"""A DNS server that knows only the names that it is given."""

import ipaddress
import socket
import struct
import threading

A, AAAA = 1, 28
NO_SUCH_NAME = 3


def parse_question(packet: bytes) -> tuple[str, int, int]:
    """Returns the name, the type, and where the question ends."""
    labels, at = [], 12
    while length := packet[at]:
        labels.append(packet[at + 1 : at + 1 + length].decode("latin-1"))
        at += 1 + length
    return ".".join(labels).lower(), int.from_bytes(packet[at + 1 : at + 3], "big"), at + 5


class Resolver:
    def __init__(
        self, udp: socket.socket, otherwise: str | None = None, seconds_to_live: int = 0
    ) -> None:
        self.udp = udp
        self.address = "{}:{}".format(*udp.getsockname())
        self.names: dict[str, str] = {}
        self.otherwise = otherwise
        self.seconds_to_live = seconds_to_live
        self.asked: list[str] = []
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self) -> None:
        while True:
            packet, client = self.udp.recvfrom(4096)
            try:
                self.udp.sendto(self.answer(packet), client)
            except IndexError:
                self.asked.append(repr(packet))

    def answer(self, packet: bytes) -> bytes:
        name, kind, end = parse_question(packet)
        self.asked.append(name)
        known = self.names.get(name, self.otherwise)
        address = ipaddress.ip_address(known).packed if known else b""
        record = b""
        if len(address) == {A: 4, AAAA: 16}.get(kind):
            record = struct.pack(">HHHIH", 0xC00C, kind, 1, self.seconds_to_live, len(address))
            record += address
        flags = 0x8180 | (0 if known else NO_SUCH_NAME)
        return (
            packet[:2] + struct.pack(">5H", flags, 1, bool(record), 0, 0) + packet[12:end] + record
        )
