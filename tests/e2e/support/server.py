"""A real `airlock serve`, on a data directory and a port of its own."""

import contextlib
import functools
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from scripts.lib.local_cluster import marked_processes, marking, new_mark
from support import CHECKOUT, host
from support.http import BROKEN_CONNECTION, Call, request
from support.waiting import SLOWDOWN, eventually, patience, wait_for
from verify.network import isolate

AIRLOCK = shutil.which("airlock") or str(CHECKOUT / "build/bin/airlock")
GATEWAY = "airlock-gateway"
NO_SCHEDULE = '[lifecycle]\ndisk_snapshot_every = "never"\ncheckpoint_every = "never"\n'


@functools.cache
def leave_the_hosts_network():
    """E2B's sandboxes are open by default, so no test server may have an uplink."""
    subprocess.run([AIRLOCK, "prepare"], check=True)
    isolate()


def free_port():
    """One below those that the kernel hands out, so that it is still free after a restart."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(20000, 32000)))
            return probe.getsockname()[1]


def tail_of(log):
    return "\n".join(log.read_text(errors="replace").splitlines()[-40:])


@dataclass
class Vm:
    id: str
    pid: int
    folder: Path
    sandbox: str | None


class Client:
    """Calls to the API at `url`, with the keys of `access` and the data directory `data`."""

    program = AIRLOCK

    def local_environment(self):
        others = {k: v for k, v in os.environ.items() if not k.startswith("E2B_")}
        return others | {"AIRLOCK_DATA_DIR": str(self.data)}

    def sdk_environment(self):
        """What a shell has after `eval "$(airlock env)"`."""
        script = 'eval "$1"; env -0'
        shell = subprocess.check_output(["sh", "-c", script, "sh", self.cli("env").stdout], env={})
        pairs = (entry.split("=", 1) for entry in shell.decode().split("\0") if entry)
        variables = {name: value for name, value in pairs if name.startswith("E2B_")}
        assert variables["E2B_API_URL"] == variables["E2B_SANDBOX_URL"] == self.url
        assert variables["E2B_DOMAIN"] == f"airlock.localhost:{self.port}"
        return variables

    def cli(self, *arguments, stdin=b"", expect=0, env=None, seconds=120):
        result = subprocess.run(
            [self.program, *arguments],
            input=stdin,
            env=self.local_environment() | (env or {}),
            capture_output=True,
            timeout=patience(seconds),
            check=False,
        )
        assert expect is None or result.returncode == expect, result
        return result

    def spawn_cli(self, *arguments, **options):
        return subprocess.Popen([self.program, *arguments], env=self.local_environment(), **options)

    def call(self, method, path, body=None, key=None, headers=None, busy=0):
        headers = {"X-API-KEY": key or self.access["apiKey"]} | (headers or {})
        return Call(method, self.url + path, body, headers, busy)

    def api(self, method, path, body=None, key=None, headers=None, busy=0):
        with self.call(method, path, body, key, headers, busy) as call:
            return call.reply()

    def admin(self, method, path, body=None):
        return self.api(method, f"/airlock/v1{path}", body, key=self.access["adminKey"])

    def status(self):
        return self.api("GET", "/airlock/v1/status").expect(200).json

    def create(self, **fields):
        return self.api("POST", "/airlock/v1/sandboxes", fields).expect(201).json["sandboxID"]

    def prepare(self, template):
        """Its first boot may take longer than a create waits."""
        self.cli("run", "-t", template, "--", "true", seconds=800)

    def kill(self, sandbox_id):
        self.api("DELETE", f"/sandboxes/{sandbox_id}").expect(204)

    def sandboxes(self):
        return {each["sandboxID"] for each in self.api("GET", "/v2/sandboxes").expect(200).json}

    def state(self, sandbox_id):
        return self.api("GET", f"/airlock/v1/sandboxes/{sandbox_id}").expect(200).json

    def events(self, sandbox_id):
        return self.cli("logs", sandbox_id).stdout.decode()

    def pause(self, sandbox_id, **fields):
        return self.api("POST", f"/sandboxes/{sandbox_id}/pause", fields)

    def resume(self, sandbox_id, **fields):
        return self.api("POST", f"/v2/sandboxes/{sandbox_id}/connect", fields, busy=patience())

    def checkpoint(self, sandbox_id, **fields):
        path = f"/airlock/v1/sandboxes/{sandbox_id}/checkpoints"
        return self.api("POST", path, fields).expect(201).json["checkpointID"]

    def checkpoints(self, sandbox_id):
        """Newest first."""
        return self.api("GET", f"/airlock/v1/sandboxes/{sandbox_id}/checkpoints").expect(200).json

    def roll_back(self, sandbox_id, checkpoint):
        path = f"/airlock/v1/sandboxes/{sandbox_id}/rollback"
        return self.api("POST", path, {"checkpointID": checkpoint}, busy=patience())

    def exec(self, sandbox_id, command, **fields):
        body = {"command": command, "timeout": patience()} | fields
        path = f"/airlock/v1/sandboxes/{sandbox_id}/exec"
        return self.api("POST", path, body, busy=body["timeout"]).expect(200).json

    def output(self, sandbox_id, command, **fields):
        result = self.exec(sandbox_id, command, **fields)
        assert result["exitCode"] == 0, result
        return result["stdout"]

    def audit(self, sandbox_id, query=""):
        """Oldest first."""
        reply = self.api("GET", f"/airlock/v1/audit?sandbox={sandbox_id}{query}")
        return reply.expect(200).json[::-1]

    def clear(self):
        for each in self.sandboxes():
            self.api("DELETE", f"/sandboxes/{each}")
        for each in self.api("GET", "/snapshots").expect(200).json:
            self.api("DELETE", f"/templates/{quote(each['snapshotID'], safe='')}")
        return self


class Host:
    """What a service has on its host, found by its `data`, its `process` and its `mark`."""

    cgroups = None

    def processes(self):
        return marked_processes(self.mark)

    def vm_ids(self):
        return {path.name for path in (self.data / "jails").iterdir() if "." not in path.name}

    def pid_in(self, jail):
        """0 while the jail is being made."""
        return int((self.data / "jails" / jail).read_text().split(" ")[0] or 0)

    def vm(self, vm_id):
        pid = self.pid_in(vm_id)
        folder = self.data / "pool/vms" / vm_id
        record = folder / "record.json"
        sandbox = json.loads(record.read_text()).get("sandbox") if record.exists() else None
        return Vm(vm_id, pid, folder, sandbox)

    def vm_of(self, sandbox_id):
        def find():
            (vm,) = [vm for vm in map(self.vm, self.vm_ids()) if vm.sandbox == sandbox_id]
            return vm

        return eventually(find)

    def gateway_of(self, vm):
        return self.pid_in(f"{vm.id}.gateway")

    def check_vms(self, sandboxes, warm, has_cgroups):
        """It has the VMs of these sandboxes and that many warm ones, and no trace of any other."""
        ids = self.vm_ids()
        vms = [self.vm(vm_id) for vm_id in ids]
        assert len(vms) == len(sandboxes) + warm
        assert sorted(vm.sandbox for vm in vms if vm.sandbox) == sorted(sandboxes)
        assert set(os.listdir(self.data / "pool/vms")) == ids
        assert {name.split(".")[0] for name in os.listdir(self.data / "jails")} - {""} == ids
        assert not list(self.data.glob("pool/set-aside/*"))

        # A namespace lasts while a process, a mount or a descriptor holds it.
        others = self.processes()
        for pid in [self.process.pid, *(vm.pid for vm in vms)]:
            assert others.pop(pid, None), f"process {pid} is missing"
        for vm in vms:
            assert others.pop(self.gateway_of(vm), None) == GATEWAY
        assert [name[:13] for name in others.values()] == ["airlock-super"]
        for pid in (self.process.pid, *others):
            assert set(host.mounts_under(self.data, pid)) <= {self.data / "pool"}
            for file in host.open_files(pid):
                assert not file.startswith(("mnt:", "net:", "pid:", "ipc:", "uts:"))
                assert not (file.startswith(str(self.data)) and file.endswith("(deleted)"))

        if has_cgroups and vms:
            self.cgroups = host.cgroup_of(vms[0].pid).parent
        if self.cgroups:
            assert {path.name for path in self.cgroups.iterdir() if path.is_dir()} == ids | {
                f"{each}.gateway" for each in ids
            }


class Server(Client, Host):
    def __init__(self, folder=None):
        assert os.geteuid() == 0, "these tests start VMs, which needs root"
        leave_the_hosts_network()
        self.folder = folder or Path(tempfile.mkdtemp(prefix="airlock-test-", dir="/var/tmp"))
        self.folder.chmod(0o755)
        self.data = self.folder / "data"
        self.log = self.folder / "server.log"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.mark = new_mark()
        self.process = None
        self.settings = ""
        self.warm = 0
        self.variables = {}
        self.access = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            if self.process:
                self.clear_and_stop()
        finally:
            for pid in self.processes():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            if self.process:
                self.process.wait()
            wait_for(lambda: not self.processes())
            for point in reversed(host.mounts_under(self.folder)):
                subprocess.run(["umount", "--lazy", point], check=True)
            shutil.rmtree(self.folder)

    def start(self, settings="", warm=2):
        self.launch(settings, warm)
        return self.await_ready()

    def await_ready(self):
        wait_for(self.is_ready, seconds=600)
        return self.read_access()

    def read_access(self):
        self.access = json.loads((self.data / "state/access.json").read_text())
        return self

    def launch(self, settings="", warm=2):
        self.settings, self.warm = settings, warm
        if "[lifecycle]" not in settings:
            settings += f"\n{NO_SCHEDULE}"
        if "[egress]" not in settings:
            settings += '\n[egress]\nresolvers = ["127.0.0.1"]'
        config = self.folder / "airlock.toml"
        # Tests count warm VMs, and those of these two would outlast the tests that use them.
        pool = f"[pool]\nbase = {warm}\ncode-interpreter-v1 = 0\ndocker = 0\n"
        config.write_text(f"timeout_scale = {SLOWDOWN}\n{settings}\n{pool}")
        vmm = os.environ.get("AIRLOCK_TEST_VMM", "auto")
        options = ["--listen", f"127.0.0.1:{self.port}", "--config", config, "--vmm", vmm]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*marking(self.mark), self.program, "serve", *options],
                env=self.local_environment() | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def is_ready(self):
        assert self.process.poll() is None, f"the server has exited:\n{self.log_tail()}"
        try:
            return request("GET", f"{self.url}/readyz").status == 200
        except BROKEN_CONNECTION:
            return False

    def end(self, signal_number):
        self.process.send_signal(signal_number)
        return self.process.wait(patience())

    def start_again(self):
        return self.start(self.settings, self.warm)

    def stop(self):
        self.cli("stop")
        self.process.wait(patience())

    def clear_and_stop(self):
        """A plain stop would pause the sandboxes, and the next start would find them."""
        if self.access and self.process.poll() is None:
            self.read_access().clear()
        self.stop()

    def log_tail(self):
        return tail_of(self.log)

    def assert_holds_only(self, sandboxes=(), warm=None):
        """Waits until the host has these sandboxes and the warm VMs, and no trace of any other."""
        eventually(lambda: self.check_holdings(sandboxes, warm))

    def check_holdings(self, sandboxes, warm=None):
        sandboxes = sorted(sandboxes)
        status = self.status()
        assert sorted(self.sandboxes()) == sandboxes
        assert status["sandboxes"] == len(sandboxes)
        assert status["memoryAdmittedMB"] == 1024 * len(sandboxes)
        assert status["warmVms"] == (self.warm if warm is None else warm)

        self.check_vms(sandboxes, status["warmVms"], status["cgroupLimits"])
        # The template, what is listed, and at most two that each VM still maps.
        listed = {each["checkpointID"] for one in sandboxes for each in self.checkpoints(one)}
        others = set(os.listdir(self.data / "pool/checkpoints")) - listed
        assert 1 <= len(others) <= 1 + (2 * len(sandboxes) if listed else 0)
