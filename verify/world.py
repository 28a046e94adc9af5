"""All that the guests could reach if they got out: made here, in namespaces with no way out."""

import json
import os
import socket
from pathlib import Path

from verify.capture import Capture
from verify.certificates import Authority
from verify.mirror import Mirror
from verify.network import Lan, isolate
from verify.origin import ECHO_PORT, Origin
from verify.resolver import Resolver
from verify.server import PORT, SLOWDOWN, Network

HOST = "203.0.113.1"
RESOLVER = "203.0.113.53"
GUEST = "169.254.0.21"
GATEWAY = "169.254.0.22"
EVERYTHING = "0.0.0.0/0"

# Hosts with a header rule are inspected under every policy.
RULES = {
    name: [{"transform": {"headers": {"X-Rule": "set"}}}]
    for name in ("a.test", "c.test", "flip.test", "impostor.test", "stranger.test")
}

# The terms of the secrets that each guest has, but not its neighbour.
SECRETS = {
    "token": {"hosts": ["api.test", "impostor.test", "stranger.test", f"api.test:{ECHO_PORT}"]},
    "scoped": {"hosts": ["scoped.test"], "methods": ["GET"], "paths": ["/ok"]},
}


def marker() -> str:
    return "m" + os.urandom(6).hex()


class World:
    def __init__(self, folder: Path) -> None:
        isolate()
        self.lan = Lan(HOST)
        self.capture = Capture(self.lan)
        self.folder = folder
        self.authority = Authority(folder)
        self.origins: list[Origin] = []

        # d.test shares A's address, as on a CDN. Any name that is not given here is B's.
        self.lan.add_host(RESOLVER)
        self.resolver = Resolver(self.lan.bind_udp(RESOLVER, 53), "203.0.113.11")
        self.a = self.add("203.0.113.10", "a.test", "d.test", "x.wild.test", "flip.test")
        self.b = self.add("203.0.113.11", "b.test")
        self.c = self.add("203.0.113.12", "c.test", "limited.test")
        self.pinned = self.add("203.0.113.13", "pinned.test")
        self.by_address = self.add("203.0.113.14", "address.test")
        self.stranger = self.add("203.0.113.15", "stranger.test", signer=Authority(folder, "other"))
        self.api = self.add("203.0.113.16", "api.test", "scoped.test", "beside.test", kind=Mirror)
        self.inner = self.add("10.255.0.10", "inner.test")
        self.listed = self.add("10.255.1.10", "listed.test")
        self.resolver.names["impostor.test"] = self.c.address

        self.credential = marker() + marker()
        self.canary = folder / "canary"
        self.canary.write_text(marker())
        self.host = Origin(self.canary.read_text(), HOST)
        self.host.serve_tcp(socket.create_server(("", 80)))
        self.origins.append(self.host)
        self.resolver.names.update({"host.test": HOST, "loopback.test": "127.0.0.1"})

    def add(
        self,
        address: str,
        *names: str,
        signer: Authority | None = None,
        kind: type[Origin] = Origin,
    ) -> Origin:
        origin = kind(names[0], address)
        tls = (signer or self.authority).server_context(*names)
        tls.set_alpn_protocols(["h2", "http/1.1"])
        self.lan.add_host(address)
        for port in (80, 443, ECHO_PORT):
            origin.serve_tcp(self.lan.listen(address, port), tls if port == 443 else None)
        for port in (443, ECHO_PORT):
            origin.serve_udp(self.lan.bind_udp(address, port))
        self.resolver.names.update(dict.fromkeys(names, address))
        self.origins.append(origin)
        return origin

    def settings(self) -> str:
        """Laid over the installation's."""
        scale = f"timeout_scale = {SLOWDOWN}\n" if SLOWDOWN != 1 else ""
        return (
            f'{scale}database = "sqlite"\nobject_store = "{self.folder}/data/state/objects"\n'
            '[lifecycle]\ndurability = "none"\nidle_pause = "never"\n'
            "[pool]\nbase = 1\n[egress]\n"
            f'resolvers = ["{RESOLVER}"]\nallow_private = ["{self.listed.address}"]\n'
            f"trust = [{json.dumps(str(self.authority.certificate))}]\n"
        )

    def policies(self) -> dict[str, Network]:
        allowed = [
            *RULES,
            *("*.wild.test", "listed.test", "inner.test", "pinned.test pass-through"),
            *("api.test", "scoped.test", "beside.test"),
            *(f"{name}:{ECHO_PORT}" for name in ("a.test", "c.test", "api.test")),
            *(f"{name}:80,{PORT},{ECHO_PORT}" for name in ("host.test", "loopback.test")),
            *("GET limited.test /ok", self.by_address.address, self.inner.address, HOST),
        ]
        return {
            "allowlist": {"allowOut": allowed, "denyOut": [EVERYTHING]},
            "denylist": {"denyOut": [self.b.address], "rules": RULES},
            "open": {"rules": RULES},
            "none": {"denyOut": [EVERYTHING]},
        }

    def forget(self) -> None:
        self.capture.forget()
        self.resolver.asked.clear()
        for origin in self.origins:
            origin.forget()
