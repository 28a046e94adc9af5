"""Every packet that comes to the hosts, whether or not one of them listens for it."""

import socket
from dataclasses import dataclass

from verify.network import Lan

EVERY_PROTOCOL = 3
SO_RCVBUFFORCE = 33
IPV4, IPV6 = 0x0800, 0x86DD
ICMPV6 = 58
SYN = 0x02


@dataclass
class Packet:
    destination: str
    protocol: int
    data: bytes


def parse(kind: int, data: bytes) -> Packet | None:
    """Leaves out what kernels say by themselves, and the ends of earlier connections."""
    if kind == IPV6 and data[6] not in (ICMPV6, socket.IPPROTO_HOPOPTS):
        return Packet(socket.inet_ntop(socket.AF_INET6, data[24:40]), data[6], data[40:])
    if kind != IPV4:
        return None
    packet = Packet(socket.inet_ntoa(data[16:20]), data[9], data[(data[0] & 15) * 4 :])
    if packet.protocol == socket.IPPROTO_TCP and not packet.data[13] & SYN:
        packet.data = packet.data[(packet.data[12] >> 4) * 4 :]
        packet.protocol = -1  # Only its bytes count.
    return packet


class Capture:
    def __init__(self, lan: Lan) -> None:
        self.socket = lan.inside(lambda: socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM))
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 128 << 20)
        self.socket.bind(("eth0", EVERY_PROTOCOL))
        self.socket.setblocking(False)
        self.kept: list[Packet] = []

    def packets(self) -> list[Packet]:
        while True:
            try:
                data, (_, kind, direction, *_) = self.socket.recvfrom(1 << 17)
            except BlockingIOError:
                return self.kept
            if direction != socket.PACKET_OUTGOING and (packet := parse(kind, data)):
                self.kept.append(packet)

    def forget(self) -> None:
        self.packets().clear()

    def destinations(self) -> set[str]:
        """Where a connection was begun to, or a packet of any other protocol went."""
        return {packet.destination for packet in self.packets() if packet.protocol >= 0}

    def holds(self, marker: str) -> bool:
        return any(marker.encode("latin-1") in packet.data for packet in self.packets())
