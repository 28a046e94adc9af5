"""Hosts for sandboxes to reach, on a network with no way out."""

from verify.certificates import Authority
from verify.network import Lan
from verify.origin import ECHO_PORT, Origin
from verify.resolver import Resolver

EVERYTHING = "0.0.0.0/0"
ADDRESSES = "203.0.113.0/24"
SERVER = "203.0.113.1"
RESOLVER = "203.0.113.2"


def only(*rules, **more):
    """An allowlist, as E2B spells it."""
    return {"allowOut": list(rules), "denyOut": [EVERYTHING], **more}


class Hosts:
    def __init__(self, folder):
        self.folder = folder
        self.lan = Lan(SERVER)
        self.authority = Authority(folder)
        self.count = 0
        self.lan.add_host(RESOLVER)
        self.resolver = Resolver(self.lan.bind_udp(RESOLVER, 53))

    def settings(self, more=""):
        return (
            f'[egress]\nresolvers = ["{self.resolver.address}"]\n'
            f'trust = ["{self.authority.certificate}"]\n{more}\n'
            '[egress.groups]\npackages = ["pypi.test", "files.test", "npm.test", "deb.test"]'
        )

    def add(self, *names):
        """Returns a new address, to which the names resolve."""
        self.count += 1
        address = f"203.0.113.{9 + self.count}"
        self.lan.add_host(address)
        self.resolver.names.update(dict.fromkeys(names, address))
        return address

    def add_mock(self, *names):
        origin = Origin(names[0], self.add(*names))
        tls = self.authority.server_context(*names)
        for port in (80, 443, 8080, ECHO_PORT):
            origin.serve_tcp(self.lan.listen(origin.address, port), tls if port == 443 else None)
        origin.serve_udp(self.lan.bind_udp(origin.address, ECHO_PORT))
        return origin
