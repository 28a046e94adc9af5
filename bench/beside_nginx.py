"""A sandbox's gateway, with TLS terminated, beside nginx as a proxy from TLS to TLS.

An emulated guest could keep neither busy, so the client is on the host. It has a namespace of its
own, with the guest's address, and one veth pair to each proxy. Another nginx is the origin.
"""

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from rig import Options, ms_since, server, wait_until
from rows import Row, Samples, Target, at_least, at_most, not_run
from sandboxes import Sandbox
from wiring import GATEWAY, GUEST, ip_beside

from verify.certificates import Authority
from verify.network import Lan, ip, isolate
from verify.resolver import Resolver

NAME = "origin.test"
HOST, ORIGIN, RESOLVER = "203.0.113.1", "203.0.113.10", "203.0.113.53"
NGINX, CLIENT = "203.0.113.2", "203.0.113.20"
BULK_MIB = 64
TURNS = 9
USUAL_RULES = 100

COMMON = """
daemon off;
master_process off;
pid {folder}/{role}.pid;
events {{}}
http {{
  access_log off;
  {temporary}
  keepalive_requests 1000000000;
  ssl_protocols TLSv1.3;
  ssl_session_tickets off;
  ssl_certificate {certificate};
  ssl_certificate_key {key};
  {servers}
}}
"""

ORIGIN_SERVER = f"""
  server {{{{
    listen {ORIGIN}:443 ssl;
    location = /small {{{{ return 200 hello; }}}}
    location = /bulk {{{{ root {{folder}}; }}}}
  }}}}
"""

# As with the gateway, a connection to the origin is verified, has a full handshake, and ends with
# the client's.
PROXY_SERVER = f"""
  upstream origin {{{{
    server {ORIGIN}:443;
    keepalive 64;
    keepalive_requests 1000000000;
  }}}}
  server {{{{
    listen {NGINX}:443 ssl;
    proxy_http_version 1.1;
    proxy_set_header Host {NAME};
    proxy_set_header Connection $http_connection;
    proxy_buffer_size 64k;
    proxy_buffers 8 64k;
    proxy_max_temp_file_size 0;
    proxy_ssl_protocols TLSv1.3;
    proxy_ssl_session_reuse off;
    proxy_ssl_server_name on;
    proxy_ssl_name {NAME};
    proxy_ssl_verify on;
    proxy_ssl_trusted_certificate {{roots}};
    location / {{{{ proxy_pass https://origin; }}}}
  }}}}
"""


@dataclass(frozen=True)
class Load:
    name: str
    target: Target
    requests: int
    connections: int = 1
    path: str = "/small"
    closes: bool = False


BULK = Load("Gateway, TLS terminated: bulk", at_least(1), 4, path="/bulk")
KEPT = Load("Gateway: requests on a kept connection", at_least(1), 2000)
LOADS = [
    BULK,
    KEPT,
    Load("Gateway: requests on 16 kept connections", at_least(1), 8000, connections=16),
    Load("Gateway: new connections", at_least(0.8), 200, connections=4, closes=True),
]


class Bench:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        (folder / "bulk").write_bytes(os.urandom(BULK_MIB * 2**20))
        self.folder = folder
        self.authority = Authority(folder)
        self.certificate, self.key = self.authority.issue(NAME)

        isolate()
        self.clients = Lan(NGINX, device="clients")
        self.clients.add_host(CLIENT)
        self.hosts = Lan(HOST)
        self.hosts.add_host(ORIGIN)
        self.hosts.add_host(RESOLVER)
        self.resolver = Resolver(self.hosts.bind_udp(RESOLVER, 53), ORIGIN, seconds_to_live=30)

    def settings(self) -> str:
        trust = json.dumps(str(self.authority.certificate))
        return f'[egress]\nbandwidth = 0\nresolvers = ["{RESOLVER}"]\ntrust = [{trust}]\n'

    def start_nginx(self, role: str, servers: str) -> subprocess.Popen[bytes]:
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        settings = self.folder / f"{role}.conf"
        settings.write_text(
            COMMON.format(
                folder=self.folder,
                role=role,
                temporary=" ".join(f"{kind}_temp_path {self.folder}/temp;" for kind in kinds),
                certificate=self.certificate,
                key=self.key,
                servers=servers.format(folder=self.folder, roots=self.authority.certificate),
            )
        )
        # The jailed gateway reads no settings of OpenSSL's, and a host's may choose a slower curve.
        variables = {**os.environ, "OPENSSL_CONF": os.devnull}
        return subprocess.Popen(["nginx", "-e", "stderr", "-c", settings], env=variables)

    @contextmanager
    def nginx(self) -> Iterator[None]:
        with ExitStack() as stack:
            origin = self.hosts.inside(lambda: self.start_nginx("origin", ORIGIN_SERVER))
            stack.enter_context(origin)
            stack.callback(origin.kill)
            proxy = stack.enter_context(self.start_nginx("proxy", PROXY_SERVER))
            stack.callback(proxy.kill)
            wait_until(
                lambda: (
                    len([*self.folder.glob("*.pid")]) == 2 or bool(origin.poll() or proxy.poll())
                ),
                "nginx",
            )
            yield

    def take_the_guests_place(self, sandbox: Sandbox) -> str:
        """Gives the address at which the gateway stands for the origin."""
        address = sandbox.run(f"getent ahostsv4 {NAME}").split()[0]
        namespace = f"/proc/{os.getpid()}/fd/{self.clients.namespace}"
        ip_beside(
            sandbox,
            f"link add stand-in type veth peer name guest netns {namespace}",
            "link set stand-in up",
            f"route add {GUEST} dev stand-in",
        )
        self.clients.inside(
            lambda: ip(
                f"address add {GUEST} peer {GATEWAY} dev guest",
                "link set guest up",
                f"route add {address} via {GATEWAY}",
            )
        )
        return address

    def attempt(self, load: Load, proxy: str, samples: Samples) -> None:
        command = ["h2load", "--h1", f"--connect-to={proxy}:443", "-N", "60"]
        command += ["-n", str(load.requests), "-c", str(load.connections)]
        command += ["-H", "Connection: close"] if load.closes else []
        command += [f"https://{NAME}{load.path}"]
        report = self.clients.inside(lambda: subprocess.check_output(command, text=True))
        took = re.search(r"finished in ([\d.]+)(us|ms|s),", report)
        if (
            not took
            or f"status codes: {load.requests} 2xx" not in report
            or " 0 failed" not in report
        ):
            samples.failures += 1
            return
        seconds = float(took[1]) / {"us": 1e6, "ms": 1e3, "s": 1}[took[2]]
        samples.values.append(load.requests * (BULK_MIB if load is BULK else 1) / seconds)

    def compare(self, load: Load, gateway: str) -> Row:
        ours, peer = Samples(), Samples()
        for _ in range(TURNS):
            self.attempt(load, gateway, ours)
            self.attempt(load, NGINX, peer)
        unit = "MiB/s" if load is BULK else "a second"
        return Row(load.name, unit, ours, "nginx", peer, load.target)


def network(rules: int) -> dict[str, list[str]]:
    """The rule that matters is the last."""
    others = [f"host-{number}.test" for number in range(rules - 1)]
    return {"allowOut": [*others, NAME], "denyOut": ["0.0.0.0/0"]}


def rule_growth(bench: Bench, sandbox: Sandbox, gateway: str) -> Iterator[Row]:
    usual, large = USUAL_RULES, 10 * USUAL_RULES
    changes = {usual: Samples(), large: Samples()}
    rates = {usual: Samples(), large: Samples()}
    for _ in range(TURNS):
        for rules in changes:
            body, start = network(rules), time.perf_counter()
            sandbox.client.call("PUT", f"{sandbox.e2b}/network", body)
            changes[rules].values.append(ms_since(start))
            bench.attempt(KEPT, gateway, rates[rules])
    for samples in rates.values():
        samples.values = [1e6 / rate for rate in samples.values]
    beside, target = f"{usual} rules", at_most(10)
    yield Row(f"Setting {large:,} rules", "ms", changes[large], beside, changes[usual], target)
    yield Row(f"A request under {large:,} rules", "µs", rates[large], beside, rates[usual], target)


def measure(options: Options) -> Iterator[Row]:
    if not (shutil.which("nginx") and shutil.which("h2load")):
        yield from (not_run(load.name, "needs nginx and h2load", load.target) for load in LOADS)
        return
    bench = Bench(options.folder / "nginx")
    with bench.nginx(), server(options.folder, 0, bench.settings()) as client:
        sandbox = Sandbox.create(client, network=network(1))
        gateway = bench.take_the_guests_place(sandbox)
        for load in LOADS:
            yield bench.compare(load, gateway)
        yield from rule_growth(bench, sandbox, gateway)
