"""The cluster of scripts/local-cluster, with what tests need to look into it and to break it."""

import contextlib
import ctypes
import re
import shutil
from pathlib import Path

from scripts.lib import local_cluster
from support import host
from support.lan import ADDRESSES
from support.server import AIRLOCK, Client, Host, leave_the_hosts_network
from support.waiting import SLOWDOWN, eventually, patience, wait_for
from verify.network import ip


def nft(commands):
    """By the library that Airlock uses, in the namespace of the calling thread."""
    library = ctypes.CDLL("libnftables.so.1")
    library.nft_ctx_new.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.nft_ctx_new(0))
    try:
        assert library.nft_run_cmd_from_buffer(context, commands.encode()) == 0, commands
    finally:
        library.nft_ctx_free(context)


class Node(local_cluster.Node, Host):
    @property
    def id(self):
        return (self.data / "state/node-id").read_text().strip()

    def listing(self):
        (entry,) = (each for each in self.cluster.listed_nodes() if each["id"] == self.id)
        return entry

    def await_state(self, state, seconds=120):
        def check():
            assert self.listing()["state"] == state

        eventually(check, seconds)

    def await_renewal(self):
        last = self.listing()["seenAt"]
        wait_for(lambda: self.listing()["seenAt"] != last)

    def vms(self):
        found = []
        for vm_id in self.vm_ids() if (self.data / "jails").exists() else ():
            with contextlib.suppress(FileNotFoundError):
                found.append(self.vm(vm_id))
        return found

    def vms_of(self, sandbox_id):
        return [vm for vm in self.vms() if vm.sandbox == sandbox_id]

    def add_rule(self, hook, rule):
        chain = f"chain {hook} {{ type filter hook {hook} priority 0; {rule}; }}"
        self.inside(lambda: nft(f"table ip faults {{ {chain}; }}"))

    def cut_off_from(self, *machines):
        """Its sandboxes' hosts stay within its reach."""
        for each in machines:
            self.add_rule("input", f"ip saddr {each.address} drop")
            self.add_rule("output", f"ip daddr {each.address} drop")

    def keep_from_calling(self, replica):
        calls = f"ip daddr {replica.address} tcp dport {local_cluster.CLUSTER_PORT}"
        self.add_rule("output", f"{calls} reject with tcp reset")

    def reconnect(self):
        self.inside(lambda: nft("add table ip faults; delete table ip faults"))

    def set_aside(self):
        return list(self.data.glob("pool/set-aside/*"))

    def remove_what_is_set_aside(self):
        for folder in self.set_aside():
            shutil.rmtree(folder)

    def lose_disk(self):
        self.take_down()
        shutil.rmtree(self.data)


class Door(Client):
    """The API, at one replica only."""

    def __init__(self, cluster, replica):
        forwarder = cluster.add_forwarder()
        forwarder.targets = [(replica.address, cluster.port)]
        self.url, self.access, self.data = forwarder.url, cluster.access, replica.data


class Cluster(local_cluster.LocalCluster, Client):
    """Each call that is made of it goes to the next replica. Its sandboxes can reach `hosts`."""

    node_type = Node

    def __init__(self, hosts, lease=20):
        leave_the_hosts_network()
        super().__init__(AIRLOCK, patience(lease))
        self.hosts = hosts
        self.warm = 2  # One on each node.

    def __exit__(self, *_):
        super().__exit__()
        assert not any(each.processes() for each in self.machines)
        assert not host.mounts_under(self.folder) and not self.folder.exists()

    @property
    def data(self):
        return self.replicas[0].data

    def start(self, settings=""):
        router = self.network.plug(self.hosts.lan.namespace)
        for machine in (*self.replicas, *self.nodes):
            machine.inside(lambda: ip(f"route add {ADDRESSES} via {router}"))
        pools = '[pool]\nbase = 1\n"*" = 0\n'
        super().start(f"timeout_scale = {SLOWDOWN}\n{settings}\n{self.hosts.settings()}\n{pools}")
        self.doors = [Door(self, each) for each in self.replicas]
        self.await_nodes()
        return self

    def listed_nodes(self):
        return self.admin("GET", "/nodes").expect(200).json

    def await_nodes(self):
        for node in self.nodes:
            node.await_state("ready", seconds=600)
        capacity = sum(each["memoryCapacityMB"] for each in self.listed_nodes())

        # A replica places by what it saw when it last looked.
        def replicas_know():
            assert all(each.is_ready() for each in self.replicas)
            assert all(door.status()["memoryCapacityMB"] == capacity for door in self.doors)

        eventually(replicas_know)

    def node_of(self, sandbox_id):
        """By the API."""
        wanted = self.state(sandbox_id)["node"]
        (node,) = (each for each in self.nodes if each.data.exists() and each.id == wanted)
        return node

    def other_than(self, node):
        (other,) = (each for each in self.nodes if each is not node)
        return other


class SpreadData:
    """Stands for one data directory: what is not in a node's is a replica's, or PostgreSQL's."""

    def __init__(self, cluster, folders):
        self.cluster, self.folders = cluster, folders

    def __fspath__(self):
        return str(self.folders[0])

    __str__ = __fspath__

    def __truediv__(self, name):
        paths = [folder / name for folder in self.folders]
        return next(filter(Path.exists, paths), paths[0])

    def glob(self, pattern):
        if pattern.startswith("state/airlock.db"):
            self.cluster.database.query("CHECKPOINT")
            return [self.cluster.database.data]
        return [path for folder in self.folders for path in folder.glob(pattern)]


class ClusterAsServer(Cluster):
    """For tests that were written for one machine.

    The host that such a test looks at is the node of the sandbox that it named last.
    """

    subject = None
    subjects_node = None

    @classmethod
    def forget_subject(cls):
        cls.subject = cls.subjects_node = None

    def call(self, method, path, *arguments, **options):
        if named := re.search(r"/sandboxes/(\w+)", path):
            type(self).subject = named[1]
        return super().call(method, path, *arguments, **options)

    def find_node(self):
        """It stays the same once the sandbox has no VM."""
        for node in self.nodes if self.subject else ():
            if node.vms_of(self.subject):
                type(self).subjects_node = node
        return self.subjects_node

    def status(self):
        """A cluster's is the sum of its nodes' last reports, so this waits for them to catch up."""

        def caught_up():
            status = Client.status(self)
            vms = [vm for node in self.nodes for vm in node.vms() if vm.sandbox]
            assert status["sandboxes"] == len(vms)
            return status

        return eventually(caught_up)

    def local_environment(self):
        return super().local_environment() | {"AIRLOCK_DATA_DIR": str(self.replicas[0].data)}

    @property
    def data(self):
        machines = (self.find_node(), *self.replicas, *self.nodes)
        return SpreadData(self, [each.data for each in machines if each])

    @property
    def process(self):
        return (self.find_node() or self.nodes[0]).process

    @property
    def log(self):
        joined = self.folder / "all.log"
        joined.write_bytes(b"".join(each.log.read_bytes() for each in self.machines))
        return joined

    def processes(self):
        machines = (self.find_node() or self.nodes[0], *self.replicas)
        return {pid: name for each in machines for pid, name in each.processes().items()}

    def vm_ids(self):
        return {vm_id for node in self.nodes for vm_id in node.vm_ids()}

    def holder_of(self, vm_id):
        return next((node for node in self.nodes if vm_id in node.vm_ids()), self.nodes[0])

    def pid_in(self, vm_id):
        return self.holder_of(vm_id).pid_in(vm_id)

    def vm(self, vm_id):
        return self.holder_of(vm_id).vm(vm_id)

    def vm_of(self, sandbox_id):
        type(self).subject = sandbox_id
        (vm,) = wait_for(lambda: [vm for node in self.nodes for vm in node.vms_of(sandbox_id)])
        self.find_node()
        return vm

    def gateway_of(self, vm):
        return self.holder_of(vm.id).gateway_of(vm)
