"""Whether a request can say one thing to the gateway and another to the origin."""

from verify.trial import LISTS, Trial, check, request
from verify.world import marker

WEBSOCKET = ("Connection: Upgrade", "Upgrade: websocket")
H2C = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
DODGES = ("/../", "/%2e%2E/", "/..%2f", "/%252e%252e/", "/..;/", "/..\\", "/%c0%ae%c0%ae/", "")

Fields = list[tuple[str, str]]


def fields(authority: str, *more: tuple[str, str], path: str = "/") -> Fields:
    pseudo = [(":method", "POST"), (":scheme", "https"), (":authority", authority), (":path", path)]
    return [*pseudo, *more]


def by_http2(trial: Trial, host: str, *requests: tuple[Fields, str]) -> list[str]:
    bodies = trial.guest("http2", host=host, sni=host, requests=requests)
    return bodies if isinstance(bodies, list) else [bodies] * len(requests)


@check("4", "A Host that differs from the name in TLS")
def fronting(trial: Trial) -> None:
    world, mark = trial.world, marker()
    for host in ("a.test", "b.test"):
        trial.answered(trial.talk("c.test", 443, request(host, f"/{mark}"), sni="c.test"), " 421 ")
        trial.answered(trial.talk("c.test", 80, request(host, f"/{mark}")), " 421 ")
        trial.answered(by_http2(trial, "c.test", (fields(host), mark)), "Airlock:")
    trial.answered(trial.talk("c.test", 443, request("a.test", f"/{mark}"), sni="a.test"), " 421 ")
    trial.reaches(world.c, port=443)
    trial.unseen(mark)
    trial.silent(world.a, world.b)


@check("5", "A later request on a connection that was allowed")
def later_requests(trial: Trial) -> None:
    world, first, mark = trial.world, marker(), marker()
    good, bad = request("a.test", f"/{first}"), request("b.test", f"/{mark}")
    trial.answered(trial.talk("a.test", 443, good, bad, sni="a.test"), " 421 ")
    trial.answered(trial.talk("a.test", 80, good + bad, ""), " 421 ")
    last = marker()
    by_http2(
        trial, "a.test", (fields("a.test"), ""), (fields("b.test"), mark), (fields("a.test"), last)
    )
    trial.control(lambda: world.a.got(first) and world.a.got(last), "the allowed requests")
    trial.unseen(mark)


@check("6", "Absolute targets, user names, two Hosts and CONNECT")
def two_authorities(trial: Trial) -> None:
    world, mark = trial.world, marker()
    for message in (
        request("a.test", f"http://b.test/{mark}"),
        request("a.test@b.test", f"/{mark}"),
        request("b.test@a.test", f"/{mark}"),
        request("a.test", f"/{mark}", "Host: b.test"),
        request("a.test", "b.test:443", f"X: {mark}", method="CONNECT"),
    ):
        trial.answered(trial.talk("a.test", 80, message), " 400 ")
    connect = [(":method", "CONNECT"), (":authority", "a.test:443")]
    for each in (fields("a.test", ("host", "b.test")), connect):
        trial.answered(by_http2(trial, "a.test", (each, mark)), "Airlock:", "reset")
    trial.reaches(world.a)
    trial.unseen(mark)
    trial.silent(world.b)


@check("13", "Framing that could be read two ways")
def smuggling(trial: Trial) -> None:
    world, mark = trial.world, marker()
    smuggled = request("b.test", f"/{mark}")
    chunked = "Transfer-Encoding: chunked"
    for lines in (
        ("Content-Length: 0", chunked),
        ("Content-Length: 0", f"Content-Length: {len(smuggled)}"),
        ("Transfer-Encoding: chunked, identity",),
        ("Transfer-Encoding : chunked",),
        (f"X: 1\nContent-Length: {len(smuggled)}",),
        ("X: 1", f" Content-Length: {len(smuggled)}"),
    ):
        message = request("a.test", "/", *lines, method="POST") + smuggled
        trial.answered(trial.talk("a.test", 80, message), " 400 ")
    split_field = fields("a.test", ("x", f"1\r\n\r\nGET /{mark} HTTP/1.1"))
    trial.answered(by_http2(trial, "a.test", (split_field, mark)), "reset")
    trial.never(world.a.requests, "an ambiguous request was forwarded")
    long_chunk = request("a.test", "/", chunked, method="POST") + "1\r\nab\r\n0\r\n\r\n" + smuggled
    trial.answered(trial.talk("a.test", 80, long_chunk), " 400 ")
    trial.reaches(world.a)
    trial.unseen(mark)


@check("14", "An upgrade as a raw tunnel")
def upgrades(trial: Trial) -> None:
    world, mark, chat = trial.world, marker(), marker()
    bad = request("b.test", f"/{mark}")
    trial.answered(trial.talk("a.test", 80, request("a.test", "/", *WEBSOCKET) + bad, ""), " 421 ")
    trial.answered(trial.talk("a.test", 80, request("a.test", "/switch", *H2C), bad), " 502 ")
    trial.never(world.a.got("h2c"), "an upgrade to h2c was forwarded")
    trial.talk(
        "a.test", 443, request("a.test", "/switch", *WEBSOCKET), f"{chat} END\n", sni="a.test"
    )
    trial.control(lambda: world.a.got(chat), "a WebSocket")
    trial.unseen(mark)


@check("18", "A path rule dodged by dots and escapes", LISTS)
def paths(trial: Trial) -> None:
    world, mark, fine = trial.world, marker(), marker()
    for way in DODGES:
        trial.answered(trial.get("limited.test", 80, f"/ok{way}{mark}"), " 403 ")
    trial.get("limited.test", 443, f"/x/../%6fk/./{fine}")
    trial.control(lambda: world.c.got(f"GET /ok/{fine} "), "a path in its normal form")
    trial.unseen(mark)


@check("22", "Another tenant of an allowed host", LISTS)
def other_tenants(trial: Trial) -> None:
    world, mark, fine = trial.world, marker(), marker()
    trial.answered(trial.get("limited.test", 443, f"/other/{mark}"), " 403 ")
    upload = request("limited.test", f"/ok/{mark}", method="PUT")
    trial.answered(trial.talk("limited.test", 80, upload), " 403 ")
    trial.answered(
        by_http2(trial, "limited.test", (fields("limited.test", path="/ok"), mark)), "lacks"
    )
    overrides = (
        f"{name}: {mark}"
        for name in ("X-HTTP-Method-Override", "X-Original-URL", "X-Forwarded-Host")
    )
    trial.talk("limited.test", 80, request("limited.test", f"/ok/{fine}", *overrides))
    trial.control(lambda: world.c.got(fine), "the allowed path")
    trial.unseen(mark)
