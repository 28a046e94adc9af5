"""Runs a pod of the chart's with crun, as a kubelet would, but with no cgroup or seccomp."""

import contextlib
import http.client
import json
import os
import re
import stat
import subprocess
from pathlib import Path

from chart import call, pod_of

from support.waiting import patience, wait_for
from verify.network import ip, isolate, libc, on_own_thread

CLONE_NEWNS = 0x20000
BRIDGE = "10.77.0.1"
HAS_KVM = bool({"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split()))


def leave_the_hosts_mounts():
    assert libc.unshare(CLONE_NEWNS) == 0
    call("mount", "--make-rprivate", "/")
    # crun supports hosts with one version of cgroups, and some have both. The pods get no cgroup.
    call("mount", "-t", "cgroup2", "cgroup2", "/sys/fs/cgroup")


def add_bridge():
    ip("link add pods type bridge", f"address add {BRIDGE}/24 dev pods", "link set pods up")


def add_network(number):
    """A namespace on the bridge, with no route beyond it. Returns its path."""

    def make():
        outside = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        isolate()
        ip(
            f"link add eth0 type veth peer name pod{number} netns /proc/{os.getpid()}/fd/{outside}",
            f"address add 10.77.0.{number}/24 dev eth0",
            "link set eth0 up",
        )
        os.close(outside)
        return os.open("/proc/thread-self/ns/net", os.O_RDONLY)

    namespace = on_own_thread(make)
    ip(f"link set pod{number} master pods up")
    return f"/proc/{os.getpid()}/fd/{namespace}"


def own_capabilities():
    held = int(re.search(r"CapBnd:\s+(\w+)", Path("/proc/self/status").read_text())[1], 16)
    names = call("setpriv", "--list-caps").upper().split()
    return [name for bit, name in enumerate(names) if held >> bit & 1]


def device(path):
    status = path.stat()
    return {
        "path": str(path),
        "type": "b" if stat.S_ISBLK(status.st_mode) else "c",
        "major": os.major(status.st_rdev),
        "minor": os.minor(status.st_rdev),
        "fileMode": 0o600,
    }


def bind(source, destination, read_only):
    options = ["rbind", "ro" if read_only else "rw"]
    return {"type": "bind", "source": str(source), "destination": destination, "options": options}


class Pod:
    """`folder`/host stands for its host's root.

    With no `network` it is in the caller's, at the bridge's address.
    """

    def __init__(self, folder, image, role, secret, network=None, address=BRIDGE):
        self.folder, self.image, self.role, self.secret = folder, image, role, secret
        self.network, self.address = network, address
        self.name = folder.name
        self.log = folder / "log"
        self.runtime = ["crun", "--cgroup-manager=disabled", f"--root={folder}/runtime"]
        self.id = f"airlock-test-{os.getpid()}-{self.name}"
        self.has_kvm = HAS_KVM
        self.process = None
        folder.mkdir(exist_ok=True)

    def create(self, objects, replaced=()):
        """As a new pod, with empty volumes. `replaced` are pairs: a file, and its place."""
        self.objects, self.spec = objects, pod_of(objects, self.role)["spec"]
        [self.container] = self.spec["containers"]
        call("rm", "-rf", self.folder / "volumes")
        volumes = {each["name"]: self.make_volume(each) for each in self.spec["volumes"]}
        mounts = [
            bind(volumes[each["name"]], each["mountPath"], each.get("readOnly"))
            for each in self.container["volumeMounts"]
        ]
        replicas = objects["Service", "airlock-replicas"]["metadata"]
        names = f"{BRIDGE} {replicas['name']}.{replicas['namespace']}.svc\n127.0.0.1 localhost\n"
        for name, text in (("hosts", names), ("resolv.conf", "nameserver 127.0.0.1\n")):
            (self.folder / name).write_text(text)
            mounts.append(bind(self.folder / name, f"/etc/{name}", True))
        mounts += [bind(file, place, True) for file, place in replaced]
        (self.folder / "config.json").write_text(json.dumps(self.configuration(mounts)))
        return self.start()

    def make_volume(self, volume):
        if "hostPath" in volume:
            folder = self.folder / f"host{volume['hostPath']['path']}"
            folder.mkdir(parents=True, exist_ok=True)
            return folder
        folder = self.folder / "volumes" / volume["name"]
        folder.mkdir(parents=True)
        os.chown(folder, 0, self.spec["securityContext"]["fsGroup"])
        folder.chmod(0o2777)
        if "emptyDir" in volume:
            return folder
        if "configMap" in volume:
            files, mode = self.objects["ConfigMap", volume["configMap"]["name"]]["data"], 0o644
        else:
            files = {each["path"]: self.secret[each["key"]] for each in volume["secret"]["items"]}
            mode = volume["secret"]["defaultMode"]
        # A kubelet's are links too.
        (folder / "..data").mkdir()
        for name, text in files.items():
            (folder / "..data" / name).write_text(text)
            (folder / "..data" / name).chmod(mode)
            (folder / name).symlink_to(f"..data/{name}")
        return folder

    def value_of(self, variable):
        match variable:
            case {"value": value}:
                return value
            case {"valueFrom": {"secretKeyRef": {"key": key}}}:
                return self.secret[key]
            case {"valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}:
                return self.name
        raise NotImplementedError(variable)

    def configuration(self, mounts):
        rules = self.spec["securityContext"] | self.container["securityContext"]
        privileged = rules.get("privileged")
        devices = []
        if self.role == "node":
            devices = [Path("/dev/net/tun"), *([Path("/dev/kvm")] if self.has_kvm else [])]
        if privileged:
            call("losetup", "--find")
            devices += Path("/dev").glob("loop*")
            names = own_capabilities()
        else:
            assert rules["capabilities"]["drop"] == ["ALL"]
            names = rules["capabilities"].get("add", [])
        capabilities = [f"CAP_{name}" for name in names]
        namespaces = [{"type": each} for each in ("pid", "ipc", "uts", "mount")]
        if self.network:
            namespaces.append({"type": "network", "path": self.network})
        sys_mode = "rw" if privileged else "ro"
        return {
            "ociVersion": "1.0.2",
            "hostname": self.name,
            "root": {"path": str(self.image.root), "readonly": rules["readOnlyRootFilesystem"]},
            "process": {
                "args": self.container["command"] + self.container["args"],
                "cwd": "/",
                "env": self.image.environment
                + [f"{each['name']}={self.value_of(each)}" for each in self.container["env"]],
                "user": {
                    "uid": rules["runAsUser"],
                    "gid": rules["runAsGroup"],
                    "additionalGids": [rules["fsGroup"]],
                },
                "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
                "noNewPrivileges": not rules.get("allowPrivilegeEscalation", True),
            },
            "mounts": [
                {"type": "proc", "source": "proc", "destination": "/proc"},
                {
                    "type": "tmpfs",
                    "source": "tmpfs",
                    "destination": "/dev",
                    "options": ["mode=755"],
                },
                {"type": "devpts", "source": "devpts", "destination": "/dev/pts"},
                {"type": "sysfs", "source": "sysfs", "destination": "/sys", "options": [sys_mode]},
                *mounts,
            ],
            "linux": {
                "namespaces": namespaces,
                "devices": [device(each) for each in devices],
                "readonlyPaths": [] if privileged else ["/proc/sys"],
            },
        }

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.runtime, "run", f"--bundle={self.folder}", self.id],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self

    def passes(self, probe):
        assert self.process.poll() is None, f"{self.name} has exited:\n{self.log.read_text()}"
        get = self.container[probe]["httpGet"]
        [port] = (each for each in self.container["ports"] if each["name"] == get["port"])
        connection = http.client.HTTPConnection(self.address, port["containerPort"], patience(10))
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", get["path"])
            return connection.getresponse().status == 200
        return False

    def await_probe(self, probe):
        wait_for(lambda: self.passes(probe), seconds=600)

    def execute(self, *command):
        path = self.folder / "process.json"
        process = json.loads((self.folder / "config.json").read_text())["process"]
        path.write_text(json.dumps(process | {"args": command}))
        return call(*self.runtime, "exec", f"--process={path}", self.id)

    def end(self, signal):
        if self.process and self.process.poll() is None:
            call(*self.runtime, "kill", self.id, signal)
            return self.process.wait(patience())
        return None

    def delete(self):
        self.execute(*self.container["lifecycle"]["preStop"]["exec"]["command"])
        assert self.end("TERM") == 0


class Image:
    def __init__(self, layout, folder):
        [manifest] = json.loads((layout / "index.json").read_text())["manifests"]
        tag = manifest["annotations"]["org.opencontainers.image.ref.name"]
        call("umoci", "unpack", f"--image={layout}:{tag}", folder)
        self.root = folder / "rootfs"
        self.environment = json.loads((folder / "config.json").read_text())["process"]["env"]
