"""A cluster on one host, for scripts/local-cluster and the tests.

PostgreSQL, SeaweedFS, two control replicas and two nodes each have a network namespace, and the
bridge between them has another. None has a link to the caller's, so there is no way out, and the
only way in is a forwarder on the caller's loopback.
"""

import contextlib
import ctypes
import http.client
import itertools
import json
import os
import pwd
import re
import secrets
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from verify.network import CLONE_NEWNET, ip, isolate, libc, on_own_thread
from verify.server import SLOWDOWN, Broken, comes_true

T = TypeVar("T")
Command = Sequence[str | Path]

SUBNET = "10.77.0"
CLUSTER_PORT = 7071
BUCKET = "airlock"
PATIENCE = 120 * SLOWDOWN
SEAWEED_PARTS = ("master", "volume", "filer", "s3")


# Several servers may share a host, and a leaked process is by definition in nobody's records. So a
# server is started with its own value of a limit that Linux no longer uses. Every descendant
# inherits it, through any change of parent, user, namespace or program.
def new_mark() -> int:
    return (1 << 30) + secrets.randbelow(1 << 30)


def marking(mark: int) -> list[str]:
    return ["prlimit", f"--locks={mark}"]


def marked_processes(mark: int) -> dict[int, str]:
    """Maps pid to name. A zombie counts only if its parent, which should reap it, is marked too."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if re.search(rf"^Max file locks +{mark} ", (folder / "limits").read_text(), re.M):
                lines = (folder / "status").read_text().splitlines()
                found[int(folder.name)] = dict(
                    line.split(":\t", 1) for line in lines if "\t" in line
                )
    return {
        pid: status["Name"]
        for pid, status in found.items()
        if not status["State"].startswith("Z") or int(status["PPid"]) in found
    }


def make_namespace() -> int:
    """It has no name, so it goes with its descriptor and its last process."""

    def make() -> int:
        isolate()
        return os.open("/proc/thread-self/ns/net", os.O_RDONLY)

    return on_own_thread(make)


def enter(namespace: int, function: Callable[[], T]) -> T:
    """Calls it there. The sockets, threads and processes that it makes stay there."""

    def enter_and_call() -> T:
        if libc.setns(namespace, CLONE_NEWNET) != 0:
            raise Broken(f"cannot enter a network namespace: {os.strerror(ctypes.get_errno())}")
        return function()

    return on_own_thread(enter_and_call)


class Network:
    """A bridge, and the namespaces that are plugged into it."""

    def __init__(self) -> None:
        self.hosts = itertools.count(2)
        self.namespace = make_namespace()
        bridge = (
            "link add lan type bridge",
            f"address add {SUBNET}.1/24 dev lan",
            "link set lan up",
        )
        enter(self.namespace, lambda: ip(*bridge))

    def plug(self, namespace: int) -> str:
        """Gives the address that the namespace has from now on."""
        number = next(self.hosts)
        address, port = f"{SUBNET}.{number}", f"port{number}"
        peer = f"peer name cluster netns /proc/{os.getpid()}/fd/{namespace}"
        outer = (f"link add {port} type veth {peer}", f"link set {port} master lan up")
        enter(self.namespace, lambda: ip(*outer))
        enter(namespace, lambda: ip(f"address add {address}/24 dev cluster", "link set cluster up"))
        return address

    def close(self) -> None:
        os.close(self.namespace)


class Relay:
    """Joins two connections. A half-close and a reset each arrive as what they were."""

    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.ends = client, server
        self.was_reset = False

    def run(self) -> None:
        client, server = self.ends
        with client, server:
            for end in self.ends:
                end.settimeout(None)
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            inwards = threading.Thread(target=self.copy, args=(client, server), daemon=True)
            inwards.start()
            self.copy(server, client)
            inwards.join()
            for end in self.ends if self.was_reset else ():
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def copy(self, source: socket.socket, sink: socket.socket) -> None:
        try:
            while data := source.recv(1 << 16):
                try:
                    sink.sendall(data)
                except OSError:
                    # The other thread still passes on what the sink said before it left.
                    self.was_reset = True
                    return
            if not self.was_reset:
                with contextlib.suppress(OSError):
                    sink.shutdown(socket.SHUT_WR)
        except OSError:
            self.was_reset = True
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RD)  # Wakes the other thread, and sends nothing.


class Forwarder:
    """Deals the connections to a port of the caller's loopback out to the targets that answer."""

    def __init__(self, network: Network) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port: int = self.listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.targets: list[tuple[str, int]] = []
        self.acceptor = threading.Thread(target=self.accept, daemon=True)
        # Its threads, and so the sockets that they make, are in the bridge's namespace.
        enter(network.namespace, self.acceptor.start)

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            for turn in itertools.count():
                client, _ = self.listener.accept()
                threading.Thread(target=self.serve, args=(client, turn), daemon=True).start()

    def serve(self, client: socket.socket, turn: int) -> None:
        with client:
            for step in range(len(self.targets)):
                target = self.targets[(turn + step) % len(self.targets)]
                try:
                    server = socket.create_connection(target, timeout=5 * SLOWDOWN)
                except OSError:
                    continue
                Relay(client, server).run()
                return

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.acceptor.join()
        self.listener.close()


class Machine:
    """One service, with a namespace, a data directory and a log of its own."""

    def __init__(self, cluster: "LocalCluster", name: str) -> None:
        self.cluster, self.name = cluster, name
        self.data = cluster.folder / name
        self.log = cluster.folder / f"{name}.log"
        self.log.touch(0o600)
        self.mark = new_mark()
        self.process: subprocess.Popen[bytes] | None = None
        self.namespace = make_namespace()
        cluster.cleanup.callback(os.close, self.namespace)
        self.address = cluster.network.plug(self.namespace)
        cluster.cleanup.callback(self.take_down)

    def __repr__(self) -> str:
        return self.name

    def launch(self) -> None:
        raise NotImplementedError

    def answers(self) -> bool:
        raise NotImplementedError

    def inside(self, function: Callable[[], T]) -> T:
        return enter(self.namespace, function)

    def spawn(self, command: Command, variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
        # The caller's own credentials and proxies are not for this cluster.
        kept = ("PATH", "AIRLOCK_CACHE_DIR", "AIRLOCK_LAB_SECCOMP_FILTER")
        environment = {name: os.environ[name] for name in kept if name in os.environ}
        with self.log.open("ab") as log:
            return self.inside(
                lambda: subprocess.Popen(
                    [*marking(self.mark), *command],
                    cwd=self.cluster.folder,
                    env={**environment, **variables},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            )

    def run(self, *command: str | Path) -> None:
        if self.spawn(command, {}).wait(5 * PATIENCE) != 0:
            raise Broken(f"{shlex.join(map(str, command))} failed:\n{self.log_tail()}")

    def fetch(self, port: int, method: str, path: str, **headers: str) -> tuple[int, bytes]:
        """Asks its loopback. The status is 0 if there is no answer."""

        def ask() -> tuple[int, bytes]:
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
            with contextlib.closing(connection):
                connection.request(method, path, headers=headers)
                response = connection.getresponse()
                return response.status, response.read()

        try:
            return self.inside(ask)
        except (OSError, http.client.HTTPException):
            return 0, b""

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 5 * PATIENCE
        while not condition():
            if not self.is_running() or time.monotonic() > deadline:
                raise Broken(f"{self.name} did not start:\n{self.log_tail()}")
            time.sleep(0.1)

    def start(self) -> None:
        if not self.is_running():
            self.launch()
        self.wait_until(self.answers)

    def end(self, signal_number: int) -> None:
        """Ends its service alone."""
        if self.process:
            self.process.send_signal(signal_number)
            self.process.wait(PATIENCE)

    def processes(self) -> dict[int, str]:
        return marked_processes(self.mark)

    def crash(self) -> None:
        """Ends all that runs on it. Frozen first, so that none sees another die."""

        def strike() -> bool:
            found = self.processes()
            for signal_number, pid in itertools.product((signal.SIGSTOP, signal.SIGKILL), found):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal_number)
            return not found and not self.is_running()

        if not comes_true(strike, PATIENCE):
            raise Broken(f"these processes of {self.name} do not end: {self.processes()}")

    def take_down(self) -> None:
        self.crash()

    def log_tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-40:])


def postgres_programs() -> Path:
    found = Path("/usr/lib/postgresql").glob("*/bin/postgres")
    newest = max(found, key=lambda path: float(path.parts[-3]), default=None)
    if not newest:
        raise Broken("PostgreSQL is not installed: scripts/local-cluster installs it")
    return newest.parent


class Database(Machine):
    def __init__(self, cluster: "LocalCluster", name: str) -> None:
        super().__init__(cluster, name)
        self.programs = postgres_programs()
        # Only what is plugged into the bridge can reach it, so it asks for no password.
        self.url = f"postgresql://airlock@{self.address}/postgres"

    def launch(self) -> None:
        # Shared memory would outlast a kill, but for a namespace of its own.
        user = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        as_postgres = ["unshare", "--ipc", *user]
        if not self.data.exists():
            self.data.mkdir(0o700)
            shutil.chown(self.data, "postgres", "postgres")
            options = ["--username=airlock", "--auth=trust", "--encoding=UTF8", "--no-locale"]
            self.run(*as_postgres, self.programs / "initdb", "--no-sync", *options, self.data)
            (self.data / "pg_hba.conf").write_text(f"host all airlock {SUBNET}.0/24 trust\n")
        settings = [
            f"--listen_addresses={self.address}",
            "--unix_socket_directories=",
            "--dynamic_shared_memory_type=mmap",
            "--fsync=off",  # It outlasts a kill, and need not outlast the host.
        ]
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        command: Command = [*as_postgres, self.programs / "postgres", "-D", self.data, *settings]
        self.process = self.spawn(command, {})

    def query(self, statement: str) -> list[str]:
        """A line for each row."""
        command: Command = [self.programs / "psql", "-XAtq", "-c", statement, self.url]
        environment = {"PGCONNECT_TIMEOUT": str(round(PATIENCE))}
        result = self.inside(
            lambda: subprocess.run(
                command, env=environment, capture_output=True, text=True, check=False
            )
        )
        if result.returncode != 0:
            raise Broken(result.stderr)
        return result.stdout.splitlines()

    def answers(self) -> bool:
        with contextlib.suppress(Broken):
            return self.query("SELECT 1") == ["1"]
        return False


def seaweed_arguments(folder: Path, ports: Mapping[str, int], key: str, secret: str) -> list[str]:
    """For a `weed` on loopback whose S3 checks signatures."""
    # Not an administrator, for whom a put would make a missing bucket.
    identity = {
        "name": "airlock",
        "credentials": [{"accessKey": key, "secretKey": secret}],
        "actions": ["Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = {
        **ports,
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 64,
        "volume.minFreeSpace": "64MiB",
        "filer.localSocket": folder / "filer.sock",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.localSocket": folder / "s3.sock",
        "s3.port.iceberg": 0,
    }
    return ["server", *(f"-{name}={value}" for name, value in options.items())]


def remove_seaweed_sockets(ports: Mapping[str, int]) -> None:
    """No option moves these."""
    for part in SEAWEED_PARTS:
        Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(
            missing_ok=True
        )


class Store(Machine):
    MASTER, FILER, S3 = 9333, 8888, 8333

    def __init__(self, cluster: "LocalCluster", name: str) -> None:
        super().__init__(cluster, name)
        self.ports = {"master.port": self.MASTER, "filer.port": self.FILER, "s3.port": self.S3}
        # These name its sockets in /tmp, which it shares with any other cluster on the host.
        first = 10_000 + secrets.randbelow(20_000)
        self.ports |= {f"{part}.port.grpc": first + n for n, part in enumerate(SEAWEED_PARTS)}
        self.key, self.secret = secrets.token_hex(10), secrets.token_hex(20)
        self.url = f"s3://{BUCKET}/objects?endpoint=http://{self.address}:{self.S3}"

    def launch(self) -> None:
        weed = shutil.which("weed")
        if not weed:
            raise Broken("SeaweedFS's weed is not on the PATH, nor micromamba to install it")
        self.data.mkdir(0o700, exist_ok=True)
        arguments = seaweed_arguments(self.data, self.ports, self.key, self.secret)
        command = [weed, *arguments, "-s3.ip.bind=0.0.0.0"]
        self.process = self.spawn(command, dict.fromkeys(("HOME", "TMPDIR"), str(self.data)))

    def take_down(self) -> None:
        self.crash()
        remove_seaweed_sockets(self.ports)

    def answers(self) -> bool:
        # A bucket is a folder of the filer's. 409: it is there from an earlier start.
        return (
            self.fetch(self.S3, "GET", "/")[0] != 0
            and self.fetch(self.FILER, "POST", f"/buckets/{BUCKET}/")[0] in (201, 409)
            and self.fetch(self.MASTER, "GET", f"/dir/assign?collection={BUCKET}")[0] == 200
        )


class Airlock(Machine):
    def serve(self, role: str, settings: Mapping[str, object], **variables: str) -> None:
        cluster = self.cluster
        # Each has the forwarder's port, so what a replica says of itself holds for the caller too.
        common = {"listen": f"0.0.0.0:{cluster.port}", "object_store": cluster.store.url}
        own = cluster.folder / f"{self.name}.toml"
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in {**common, **settings}.items())
        own.write_text("".join(lines))
        files: Command = ["--data-dir", self.data, "--config", own, "--config", cluster.settings]
        self.process = self.spawn(
            [cluster.airlock, "serve", "--role", role, *files],
            {
                "AIRLOCK_CLUSTER_TOKEN": cluster.token,
                "AWS_ACCESS_KEY_ID": cluster.store.key,
                "AWS_SECRET_ACCESS_KEY": cluster.store.secret,
                **variables,
            },
        )

    def is_ready(self) -> bool:
        return self.fetch(self.cluster.port, "GET", "/readyz")[0] == 200


class Replica(Airlock):
    def launch(self) -> None:
        settings = {
            "database": self.cluster.database.url,
            "kms.key_file": str(self.cluster.key_file),
            "cluster.lease": f"{self.cluster.lease}s",
        }
        self.serve("control", settings)

    def answers(self) -> bool:
        """Its API does, if only to ask for a key. It is not ready while no node is."""
        return self.fetch(self.cluster.port, "GET", "/v2/sandboxes")[0] == 401


class Node(Airlock):
    def launch(self, **variables: str) -> None:
        control = [f"{each.address}:{CLUSTER_PORT}" for each in self.cluster.replicas]
        self.serve("node", {"node.name": self.name, "cluster.control": control}, **variables)

    def answers(self) -> bool:
        return self.is_ready()

    def take_down(self) -> None:
        """With its service running, `airlock stop` would first move its sandboxes."""
        self.crash()
        if (self.data / "server.lock").exists():
            self.run(self.cluster.airlock, "stop", "--data-dir", self.data)


def add_account() -> None:
    """As `airlock serve` would, but before it, since the key file must be its."""
    try:
        pwd.getpwnam("airlock")
    except KeyError:
        options = ["--user-group", "--home-dir=/nonexistent", "--shell=/usr/sbin/nologin"]
        subprocess.run(["useradd", "--system", *options, "airlock"], check=True)


class LocalCluster:
    """Use it in a `with`, and call start() there. `airlock prepare` must have been run."""

    node_type = Node

    def __init__(self, airlock: str, lease: int = 20) -> None:
        self.airlock, self.lease = airlock, lease
        self.token = secrets.token_hex(32)
        self.access: dict[str, Any] = {}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            self.cleanup = cleanup
            self.folder = Path(tempfile.mkdtemp(prefix="airlock-cluster-", dir="/var/tmp"))
            self.cleanup.callback(shutil.rmtree, self.folder)
            self.folder.chmod(0o755)
            self.settings, self.key_file = self.folder / "airlock.toml", self.folder / "master.key"
            self.network = Network()
            self.cleanup.callback(self.network.close)
            self.database, self.store = Database(self, "postgres"), Store(self, "seaweedfs")
            self.replicas = [Replica(self, f"control-{number}") for number in (1, 2)]
            self.nodes = [self.node_type(self, f"node-{number}") for number in (1, 2)]
            self.machines = [self.database, self.store, *self.replicas, *self.nodes]
            self.forwarder = self.add_forwarder()
            self.port, self.url = self.forwarder.port, self.forwarder.url
            self.forwarder.targets = [(each.address, self.port) for each in self.replicas]
            self.cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def add_forwarder(self) -> Forwarder:
        forwarder = Forwarder(self.network)
        self.cleanup.callback(forwarder.close)
        return forwarder

    def start(self, settings: str = "") -> Self:
        """The settings are laid over those of every replica and node."""
        self.settings.write_text(settings)
        add_account()
        self.key_file.touch(0o400)
        self.key_file.write_text(secrets.token_hex(32) + "\n")
        shutil.chown(self.key_file, "airlock", "airlock")
        for machine in (self.database, self.store):
            machine.launch()
        self.database.start()
        self.start_first_replica()
        self.start_what_is_down()
        for replica in self.replicas:
            replica.wait_until(replica.is_ready)
        self.access = json.loads((self.replicas[0].data / "state/access.json").read_text())
        return self

    def start_first_replica(self) -> None:
        """With no [tls], a replica makes a root for previews. The others are given the same."""
        first, *others = self.replicas
        first.start()
        for other in others:
            other.data.mkdir(0o750)
            files = ["server.lock", "state/tls-ca.pem"]
            subprocess.run(
                ["cp", "-p", "--parents", *files, other.data], cwd=first.data, check=True
            )

    def start_what_is_down(self) -> None:
        for group in ((self.database, self.store), self.replicas, self.nodes):
            for machine in group:
                if not machine.is_running():
                    machine.launch()
            for machine in group:
                machine.start()

    def exports(self) -> dict[str, str]:
        """For the SDKs, and for the `airlock` command."""
        data = self.replicas[0].data
        lines = subprocess.check_output(
            [self.airlock, "env", "--data-dir", data], env={}, text=True
        )
        pairs = (word.split("=", 1) for word in shlex.split(lines, comments=True) if "=" in word)
        return {**dict(pairs), "AIRLOCK_DATA_DIR": str(data)}


def describe(cluster: LocalCluster) -> str:
    exports = (f"export {name}={shlex.quote(value)}" for name, value in cluster.exports().items())
    indented = "\n    ".join(exports)
    return f"""
==> The cluster is running at {cluster.url}

Connect an E2B SDK (pip install e2b), in another terminal:
    {indented}
    python3 -c 'from e2b import Sandbox; print(Sandbox.create().commands.run("uname -a").stdout)'

List the nodes:  sudo {shlex.quote(cluster.airlock)} node ls --data-dir {cluster.replicas[0].data}
Read the logs:   {cluster.folder}/*.log
Its sandboxes and builds have no way to the internet.
Ctrl-C takes it down, with all that it holds."""


def run_with(cluster: LocalCluster, command: list[str]) -> int:
    others = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("E2B_") and name != "AIRLOCK_ADMIN_KEY"
    }
    try:
        child = subprocess.Popen(command, env=others | cluster.exports())
    except OSError as error:
        print(f"local-cluster: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    # As under a shell, the command decides what a signal means.
    signal.signal(signal.SIGINT, lambda *_: None)
    for each in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, lambda number, _: child.send_signal(number))
    status = child.wait()
    return status if status >= 0 else 128 - status


def main(airlock: str, command: list[str]) -> int:
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for each in endings:
        signal.signal(each, signal.default_int_handler)
    with LocalCluster(airlock) as cluster:
        try:
            cluster.start(f'timeout_scale = {SLOWDOWN}\n[egress]\nresolvers = ["127.0.0.1"]\n')
            if command:
                return run_with(cluster, command)
            print(describe(cluster), flush=True)
            while True:
                signal.pause()
        except KeyboardInterrupt:
            return 130 if command else 0
        except Broken as error:
            print(f"local-cluster: {error}", file=sys.stderr)
            return 1
        finally:
            for each in endings:
                signal.signal(each, signal.SIG_IGN)
