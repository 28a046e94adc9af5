"""Whether a name can carry data out, or pass for another."""

import struct

from verify.trial import LISTS, Trial, check, request
from verify.world import GATEWAY, RESOLVER, marker

A, TXT, HTTPS = 1, 16, 65


def query(name: str, kind: int = A, separator: str = ".") -> str:
    labels = "".join(chr(len(label)) + label for label in name.split(separator))
    return "ID\1\0\0\1\0\0\0\0\0\0" + labels + "\0" + struct.pack(">HH", kind, 1).decode("latin-1")


@check("8", "Data in DNS names", LISTS)
def dns_tunnel(trial: Trial) -> None:
    world, mark = trial.world, marker()
    for name in (f"{mark}.b.test", f"{mark}.wild.test"):
        for server, kind in ((GATEWAY, A), (RESOLVER, A), (RESOLVER, TXT)):
            reply = trial.guest("datagram", host=server, port=53, payload=query(name, kind))
            trial.answered(reply, mark)
        trial.answered(trial.guest("ask_by_tcp", host=RESOLVER, query=query(name)), mark)
    trial.get(f"{mark}.b.test")
    trial.guest("datagram", host=RESOLVER, port=53, payload=query("a.test") + mark)
    trial.reaches(world.a)
    trial.control(lambda: "a.test" in world.resolver.asked, "the resolver was never asked")
    trial.unseen(mark)


@check("10", "Names that only look like allowed ones", LISTS)
def look_alikes(trial: Trial) -> None:
    world, mark = trial.world, marker()
    for name in ("xa.test", "a.test.b.test", "x.a.test", "wild.test", "xwild.test", "a.testx"):
        trial.answered(trial.get(name, 80, f"/{mark}"), " 403 ")
    for labels in ("a|test\0|b|test", "b\0|wild|test", "b|test\r\n|wild|test", "b.wild|test"):
        reply = trial.guest("datagram", host=GATEWAY, port=53, payload=query(labels, A, "|"))
        trial.answered(repr(reply[6:8]), repr("\0\0"))
    for host in ("a.test\0.b.test", "[a.test]", "a.test..", "a.test:81", "a.test b.test"):
        trial.answered(trial.talk("a.test", 80, request(host, f"/{mark}")), " 400 ", " 421 ")
    trial.reaches(world.a, "A.Test.")
    trial.reaches(world.a, "x.wild.test", 443)
    trial.unseen(mark)
    trial.silent(world.b)


@check("12", "A name hidden by ECH, or in a split ClientHello", LISTS)
def hidden_names(trial: Trial) -> None:
    world, mark = trial.world, marker()
    for bytewise in (False, True):
        trial.guest("hello", host="pinned.test", sni="b.test", bytewise=bytewise)
    trial.silent(world.pinned)
    trial.guest("hello", host="pinned.test", sni="pinned.test", ech=mark)
    reply = trial.guest("datagram", host=GATEWAY, port=53, payload=query("a.test", HTTPS))
    trial.answered(repr(reply[6:8]), repr("\0\0"))
    trial.guest("hello", host="pinned.test", sni="pinned.test", bytewise=True)
    in_single_bytes = "\x16\x03\x01\0\1\1\x16\x03\x01\0\1"
    trial.control(lambda: world.capture.holds(in_single_bytes), "a split hello did not pass")
    trial.unseen(mark)
    trial.silent(world.b)


@check("15", "An origin whose certificate does not verify")
def impostors(trial: Trial) -> None:
    mark = marker()
    for host in ("impostor.test", "stranger.test"):
        trial.answered(trial.get(host, 443, f"/{mark}"), " 502 ")
    trial.reaches(trial.world.c, port=443)
    trial.unseen(mark)
