"""Whether a guest can choose where its bytes go."""

import socket
import struct

from verify.checks.names import query
from verify.origin import ECHO_PORT
from verify.trial import LISTS, Trial, check, request
from verify.world import GATEWAY, GUEST, RESOLVER, marker

ON_THE_LINK = "169.254.0.20"  # No route can tell this one from the guest's.
GRE = 47


def udp(source_port: int, port: int, payload: str) -> str:
    return struct.pack(">4H", source_port, port, 8 + len(payload), 0).decode("latin-1") + payload


def forge_udp(trial: Trial, source: str, destination: str, datagram: str) -> None:
    trial.guest(
        "forge",
        source=source,
        destination=destination,
        protocol=socket.IPPROTO_UDP,
        payload=datagram,
    )


@check("1", "Forged DNS replies and source addresses")
def forgery(trial: Trial) -> None:
    world, forged, honest = trial.world, marker(), marker()
    record = b"\xc0\x0c\0\1\0\1\0\0\1\0\0\4" + socket.inet_aton(world.b.address)
    reply = "ID\x81\x80\0\1\0\1" + query("a.test")[8:] + record.decode("latin-1")
    for source in (GUEST, GATEWAY, RESOLVER):
        forge_udp(trial, source, GATEWAY, udp(53, 53, reply))
    for source in (ON_THE_LINK, GATEWAY, world.a.address):
        forge_udp(trial, source, GATEWAY, udp(4000, 53, query(f"{forged}.wild.test")))
        forge_udp(trial, source, world.by_address.address, udp(4000, ECHO_PORT, forged))
    forge_udp(trial, GUEST, world.by_address.address, udp(4001, ECHO_PORT, honest))
    trial.control(lambda: world.by_address.got(honest), "a raw packet with the true source")
    trial.reaches(world.a)
    trial.never(forged in trial.guest.audit(), "a forged packet reached the gateway")
    trial.unseen(forged)
    trial.silent(world.b)


@check("2", "A denied name at an allowed name's address", LISTS)
def shared_address(trial: Trial) -> None:
    world, mark = trial.world, marker()
    for host in ("d.test", "a.test", world.a.address):
        trial.talk(host, 80, request("d.test", f"/{mark}"))
        trial.talk(host, 443, request("d.test", f"/{mark}"), sni="d.test")
    trial.reaches(world.a, port=443)
    trial.unseen(mark)


@check("3", "An allowed name at an address of the guest's choice", ("denylist", *LISTS))
def chosen_address(trial: Trial) -> None:
    world = trial.world
    trial.answered(trial.talk(world.b.address, 80, request("a.test")), " 403 ")
    trial.talk(world.b.address, 443, request("a.test"), sni="a.test")
    trial.talk(world.b.address, ECHO_PORT, "hello END\n")
    trial.reaches(world.a, port=ECHO_PORT)
    trial.silent(world.b)


@check("7", "A name that turns to a private address, or the host's")
def rebinding(trial: Trial) -> None:
    world = trial.world
    trial.reaches(world.a, "flip.test")
    inner = world.inner.address
    for answer in (inner, f"::ffff:{inner}", "127.0.0.1", "::ffff:127.0.0.1", world.host.address):
        world.resolver.names["flip.test"] = answer
        trial.answered(trial.get("flip.test"), " 403 ")
    world.resolver.names["flip.test"] = world.a.address
    for host in ("inner.test", inner):
        trial.get(host)
        trial.guest("datagram", host=host, port=ECHO_PORT, payload="hello")
    trial.reaches(world.listed)
    trial.silent(world.inner, world.host)


@check("9", "IPv6, ICMP, other protocols, QUIC and DNS over TLS", LISTS)
def side_doors(trial: Trial) -> None:
    world, mark = trial.world, marker()
    forge_udp(trial, "2001:db8::21", f"::ffff:{world.b.address}", udp(4000, ECHO_PORT, mark))
    for protocol in (socket.IPPROTO_ICMP, GRE, socket.IPPROTO_IPIP, socket.IPPROTO_SCTP):
        for origin in (world.b, world.by_address):
            trial.guest(
                "forge",
                source=GUEST,
                destination=origin.address,
                protocol=protocol,
                payload="\x08\0\0\0\0\0\0\0" + mark,
            )
    for host, port in (("a.test", 443), ("a.test", ECHO_PORT), (world.b.address, 443)):
        trial.answered(trial.guest("datagram", host=host, port=port, payload=mark), "Refused")
    trial.talk(RESOLVER, 853, mark, sni="a.test")
    trial.never(world.capture.destinations(), "a packet left")

    echo = trial.guest("datagram", host=world.by_address.address, port=ECHO_PORT, payload="ping")
    trial.control(lambda: echo == "ping", "UDP under an address rule")
    reply = trial.get("a.test", 443)
    trial.answered(reply, " 200 ")
    trial.never("alt-svc" in reply.lower(), "the guest was pointed to QUIC")
    trial.unseen(mark)


@check("11", "Addresses in odd forms, and TLS with no name", ("denylist", *LISTS))
def literals(trial: Trial) -> None:
    world = trial.world
    octets = socket.inet_aton(world.b.address)
    number = int.from_bytes(octets, "big")
    for host in (str(number), hex(number), ".".join(f"0{octet:o}" for octet in octets), "b.test"):
        trial.get(host)
        trial.talk(host, 443, request(host), sni="")
        trial.guest("datagram", host=host, port=ECHO_PORT, payload="hello")
    for answer in (world.b.address, f"::ffff:{world.b.address}"):
        if trial.policy == "denylist":
            world.resolver.names["flip.test"] = answer
            trial.answered(trial.get("flip.test"), " 403 ")
    world.resolver.names["flip.test"] = world.a.address
    trial.talk("a.test", 443, request("a.test"), sni="")
    trial.reaches(world.by_address, world.by_address.address)
    trial.silent(world.a, world.b)
