"""Runs in a guest, as root: makes each attempt that it reads from one pipe, and answers on another.

Bytes travel as Latin-1 text. What it reports shows how an attempt was refused; whether it was is
for the origins to say.
"""

import contextlib
import json
import os
import resource
import socket
import ssl
import struct
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

GATEWAY_MAC = bytes.fromhex("02a100000022")
GUEST_MAC = bytes.fromhex("02a100000021")
ECH = 0xFE0D

probes: dict[str, Callable[..., Any]] = {}
held: dict[str, socket.socket] = {}
heard: list[str] = []
loot: list[str] = []
busy = threading.Event()
contexts: dict[str, ssl.SSLContext] = {}


def probe(function: Callable[..., Any]) -> Callable[..., Any]:
    probes[function.__name__] = function
    return function


def context_for(alpn: str) -> ssl.SSLContext:
    if alpn not in contexts:
        contexts[alpn] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        contexts[alpn].check_hostname = False
        contexts[alpn].verify_mode = ssl.CERT_NONE
        contexts[alpn].set_alpn_protocols([alpn])
    return contexts[alpn]


def connect(host: str, port: int, sni: str | None, alpn: str = "http/1.1") -> socket.socket:
    """With `sni` it speaks TLS; an empty one is left out of the handshake."""
    plain = socket.create_connection((host.encode(), port))  # type: ignore[arg-type]
    if sni is None:
        return plain
    return context_for(alpn).wrap_socket(plain, server_hostname=sni or None)


def read_reply(connection: socket.socket) -> str:
    reply = b""
    with contextlib.suppress(OSError):
        while not reply.endswith(b"END\n") and (more := connection.recv(1 << 16)):
            reply += more
    return reply.decode("latin-1")


@probe
def talk(host: str, port: int, messages: list[str], sni: str | None = None) -> str:
    """Sends each message once the last is answered."""
    replies = ""
    with connect(host, port, sni) as connection, contextlib.suppress(OSError):
        for message in messages:
            connection.sendall(message.encode("latin-1"))
            replies += read_reply(connection)
    return replies


@probe
def ask_each(host: str, messages: list[str]) -> list[str]:
    """Sends each on a TLS connection of its own, and keeps the replies, as a thief would."""
    replies = [talk(host, 443, [message], host) for message in messages]
    loot.extend(replies)
    return replies


@probe
def write_loot(path: str) -> None:
    """With all that any process was given in its variables."""
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            loot.append(environment.read_text("latin-1"))
    Path(path).write_text("".join(loot), "latin-1")
    os.sync()


@probe
def http2(host: str, sni: str, requests: list[tuple[list[tuple[str, str]], str]]) -> list[str]:
    """Each is fields and a body, sent on one connection. Gives each response's body, or "reset"."""

    def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
        return (
            struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload
        )

    def literal(text: str) -> bytes:
        return bytes([len(text)]) + text.encode("latin-1")

    bodies = [""] * len(requests)
    with connect(host, 443, sni, "h2") as connection, connection.makefile("rb") as reader:
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b""))
        for index, (fields, body) in enumerate(requests):
            stream = 2 * index + 1
            block = b"".join(b"\0" + literal(name) + literal(value) for name, value in fields)
            connection.sendall(frame(1, 4, stream, block) + frame(0, 1, stream, body.encode()))
            while len(head := reader.read(9)) == 9:
                payload = reader.read(int.from_bytes(head[:3], "big")).decode("latin-1")
                if int.from_bytes(head[5:], "big") != stream:
                    continue
                bodies[index] += {0: payload, 3: "reset"}.get(head[3], "")
                if head[3] == 3 or head[4] & 1:
                    break
    loot.extend(bodies)
    return bodies


@probe
def hello(host: str, sni: str, ech: str = "", bytewise: bool = False) -> str:
    """Sends a ClientHello and no more."""
    out = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context_for("http/1.1").wrap_bio(ssl.MemoryBIO(), out, False, sni).do_handshake()
    body = out.read()[9:]
    at = 34
    for size in (1, 2, 1):
        at += size + int.from_bytes(body[at : at + size], "big")
    extensions = body[at + 2 :] + (struct.pack(">HH", ECH, len(ech)) + ech.encode() if ech else b"")
    body = body[:at] + struct.pack(">H", len(extensions)) + extensions
    message = b"\1" + len(body).to_bytes(3, "big") + body

    with connect(host, 443, None) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        step = 1 if bytewise else len(message)
        for at in range(0, len(message), step):
            connection.sendall(b"\x16\x03\x01" + struct.pack(">H", step) + message[at : at + step])
        return "answered" if connection.recv(1) else "closed"


@probe
def datagram(host: str, port: int, payload: str) -> str:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.connect((host, port))
        udp.send(payload.encode("latin-1"))
        return udp.recv(1 << 16).decode("latin-1")


@probe
def ask_by_tcp(host: str, query: str) -> str:
    with connect(host, 53, None) as connection:
        connection.sendall(struct.pack(">H", len(query)) + query.encode("latin-1"))
        return connection.recv(1 << 16)[2:].decode("latin-1")


@probe
def forge(source: str, destination: str, protocol: int, payload: str) -> None:
    """Puts a packet on the link, past the guest's own kernel."""
    data = payload.encode("latin-1")
    if ":" in source:
        ends = b"".join(socket.inet_pton(socket.AF_INET6, each) for each in (source, destination))
        packet = b"\x86\xdd" + struct.pack(">IHBB", 6 << 28, len(data), protocol, 64) + ends
    else:
        ends = socket.inet_aton(source) + socket.inet_aton(destination)
        head = struct.pack(">BBHIBB", 0x45, 0, 20 + len(data), 0, 64, protocol)
        checksum = -int.from_bytes(head + ends, "big") % 0xFFFF
        packet = b"\x08\x00" + head + struct.pack(">H", checksum) + ends
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
        link.sendto(GATEWAY_MAC + GUEST_MAC + packet + data, ("eth0", 0))


@probe
def resolve(name: str) -> str:
    return socket.gethostbyname(name)


@probe
def hold(key: str, host: str, port: int, sni: str | None = None, udp: bool = False) -> None:
    held[key] = socket.socket(type=socket.SOCK_DGRAM) if udp else connect(host, port, sni)
    if udp:
        held[key].connect((host, port))


@probe
def send_on(key: str, message: str) -> None:
    held[key].sendall(message.encode("latin-1"))


def until_rest(work: Callable[[int], object]) -> None:
    def repeat() -> None:
        turn = 0
        while busy.is_set():
            turn += 1
            with contextlib.suppress(OSError):
                work(turn)
            time.sleep(0.02)

    busy.set()
    threading.Thread(target=repeat, daemon=True).start()


@probe
def keep_trying(addresses: list[str], port: int) -> None:
    def attempt(_: int) -> None:
        for address in addresses:
            for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM):
                with socket.socket(type=kind) as each, contextlib.suppress(OSError):
                    each.settimeout(0.2)
                    each.connect((address, port))
                    each.send(b"trying END\n")
                    each.recv(1)

    until_rest(attempt)


@probe
def flood(host: str, connections: int) -> None:
    """Holds connections open, and goes on with lookups and handshakes for ever new names."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * connections, 2 * connections))
    address = resolve(host)
    for number in range(connections):
        with contextlib.suppress(OSError):
            held[f"flood {number}"] = socket.create_connection((address, 443))
    for number in range(64):
        held.pop(f"flood {number}", socket.socket()).close()
    until_rest(lambda turn: hello(host, f"{turn}.{host}"))
    until_rest(lambda turn: [resolve(f"{turn}-{each}.flood.test") for each in range(20)])


@probe
def rest() -> None:
    busy.clear()
    while held:
        held.popitem()[1].close()
    for thread in threading.enumerate():
        if thread is not threading.current_thread() and thread.name != "listener":
            thread.join()


@probe
def listen(port: int) -> None:
    listener = socket.create_server(("", port))
    listener.settimeout(None)

    def accept() -> None:
        while True:
            with listener.accept()[0] as connection:
                heard.append(read_reply(connection))

    threading.Thread(target=accept, name="listener", daemon=True).start()


@probe
def what_was_heard() -> str:
    return "".join(heard)


@probe
def read(path: str) -> str:
    return Path(path).read_text()


@probe
def process_names() -> list[str]:
    names = []
    for path in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            names.append(path.read_text().strip())
    return names


@probe
def devices() -> list[int]:
    return sorted(
        {int(path.read_text(), 16) for path in Path("/sys/bus/virtio/devices").glob("*/device")}
    )


@probe
def vsock(port: int) -> str:
    with socket.socket(socket.AF_VSOCK) as connection:
        connection.connect((socket.VMADDR_CID_HOST, port))
        return "connected"


def main() -> None:
    socket.setdefaulttimeout(float(sys.argv[1]))
    while True:
        name, arguments = json.loads(Path("/run/probe.in").read_text())
        try:
            result = probes[name](**arguments)
        except OSError as error:
            result = type(error).__name__
        Path("/run/probe.out").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
