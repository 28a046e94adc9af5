"""The VMM's jail as /proc shows it, for whichever backend runs."""

import errno
import os
import pwd
import stat
import subprocess
from pathlib import Path

import pytest

from support import host
from support.sdk import run, start
from support.waiting import eventually, wait_for

FIRST_VMM_UID = 0x70000000
# chown, dac_override, fowner, setgid, setuid, sys_chroot, sys_admin, mknod
JAILERS_CAPABILITIES = sum(1 << bit for bit in (0, 1, 3, 6, 7, 18, 21, 27))


@pytest.fixture
def vm(server, sandbox):
    return server.vm_of(sandbox.sandbox_id)


def threads_of(pid):
    return [host.status_of(f"{pid}/task/{task}") for task in os.listdir(f"/proc/{pid}/task")]


def identity_of(path):
    info = path.stat(follow_symlinks=False)
    return info.st_dev, info.st_ino


def test_each_vmm_has_a_user_of_its_own_and_no_groups(server, vm, create):
    for each in (vm, server.vm_of(create().sandbox_id)):
        status = host.status_of(each.pid)
        own = [str(FIRST_VMM_UID + each.pid)] * 4
        assert (status["Uid"].split(), status["Gid"].split(), status["Groups"]) == (own, own, "")


def test_no_thread_has_a_capability_and_each_is_under_seccomp(server, vm):
    for thread in eventually(lambda: threads_of(vm.pid)):
        # KVM's helper is a thread of the kernel's, and runs none of the VMM's code.
        if thread["Name"].startswith("kvm-"):
            continue
        sets = {name: int(value, 16) for name, value in thread.items() if name.startswith("Cap")}
        if server.status()["vmm"] == "firecracker":
            # Its jailer needs a few in the bounding set, and leaves them there. They grant nothing.
            sets["CapBnd"] &= ~JAILERS_CAPABILITIES
        assert sets == dict.fromkeys(["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"], 0)
        assert (thread["Seccomp"], thread["NoNewPrivs"]) == ("2", "1"), thread["Name"]


@pytest.mark.parametrize("kind", ["mnt", "pid", "net", "ipc", "uts"])
def test_a_vmm_shares_no_namespace(server, vm, kind):
    warm = wait_for(lambda: max(map(server.pid_in, server.vm_ids() - {vm.id}), default=0))
    pids = [os.getpid(), server.process.pid, vm.pid, warm]
    ours, servers, first, second = (os.readlink(f"/proc/{pid}/ns/{kind}") for pid in pids)
    assert first != second
    assert {first, second}.isdisjoint({ours, servers})


def test_a_vmms_root_holds_only_its_runtime_its_checkpoint_and_its_own_files(server, vm):
    folders = [server.data / "runtimes", server.data / "pool/checkpoints", vm.folder]
    allowed = {identity_of(path) for folder in folders for path in folder.rglob("*")}
    strangers = set()
    root = Path(f"/proc/{vm.pid}/root")
    for path in root.rglob("*"):
        mode = path.stat(follow_symlinks=False).st_mode
        holds_nothing = stat.S_ISDIR(mode) or stat.S_ISLNK(mode) or stat.S_ISSOCK(mode)
        if not holds_nothing and identity_of(path) not in allowed:
            strangers.add(str(path.relative_to(root)))
    devices = {f"dev/{name}" for name in ("kvm", "null", "urandom", "net/tun", "userfaultfd")}
    assert strangers <= devices | {"firecracker", "firecracker.pid", "seccomp.bpf"}

    for file in host.open_files(vm.pid):
        assert not file.startswith(str(server.data / "state"))


def test_a_vmm_maps_its_checkpoint_privately_and_cannot_write_to_it(server, vm):
    checkpoint = {identity_of(path) for path in server.data.glob("pool/checkpoints/*/*")}
    process = Path(f"/proc/{vm.pid}")

    visible = [path for path in (process / "root").rglob("*") if identity_of(path) in checkpoint]
    for path in visible:
        with pytest.raises(OSError) as raised:
            os.close(os.open(path, os.O_WRONLY))
        assert raised.value.errno == errno.EROFS

    for link in (process / "fd").iterdir():
        if (link.stat().st_dev, link.stat().st_ino) in checkpoint:
            assert not link.lstat().st_mode & stat.S_IWUSR

    modes = dict(line.split()[:2] for line in (process / "maps").read_text().splitlines())
    sharing = set()
    for link in (process / "map_files").iterdir():
        if (link.stat().st_dev, link.stat().st_ino) in checkpoint:
            sharing.add(modes[link.name][3])
    assert sharing == {"p"}


def test_only_the_supervisor_is_root(server):
    status = host.status_of(server.process.pid)
    assert status["Uid"].split() == [str(pwd.getpwnam("airlock").pw_uid)] * 4
    assert int(status["CapPrm"], 16) == int(status["CapEff"], 16) == 0

    def roots():
        uids = {pid: host.status_of(pid)["Uid"].split() for pid in server.processes()}
        assert [Path(f"/proc/{pid}/exe").resolve().name for pid in uids if "0" in uids[pid]] == [
            "airlock-supervisor"
        ]

    eventually(roots)


def test_a_stranger_on_the_host_can_read_no_key_and_no_disk(server, vm):
    secrets = [server.data / "state", server.data / "pool/checkpoints", vm.folder]
    files = [path for folder in secrets for path in folder.rglob("*") if path.is_file()]
    files += server.data.glob("pool.img")
    script = 'for file; do if [ -r "$file" ]; then echo "$file"; fi; done'
    nobody = {"user": 65534, "group": 65534, "extra_groups": []}
    assert files
    assert subprocess.check_output(["sh", "-c", script, "sh", *files], **nobody) == b""


@pytest.fixture
def cgroup(server):
    if not server.status()["cgroupLimits"]:
        pytest.skip("this host has no cgroup v2 controllers")
    return lambda sandbox: host.cgroup_of(server.vm_of(sandbox.sandbox_id).pid)


def test_a_vmm_has_a_cgroup_with_limits(sandbox, vm, cgroup):
    group = cgroup(sandbox)
    assert group.match(f"/sys/fs/cgroup/airlock-*/{vm.id}")
    assert (group / "cgroup.procs").read_text().split() == [str(vm.pid)]
    assert 1 << 30 < int((group / "memory.max").read_text()) <= 2 << 30
    assert int((group / "pids.current").read_text()) < int((group / "pids.max").read_text())
    quota, period = map(int, (group / "cpu.max").read_text().split())
    assert quota / period <= sandbox.get_info().cpu_count + 1


def test_the_kernel_holds_a_vmm_to_its_cgroups_limits(server, sandbox, cgroup, create):
    # A sound VMM stays below its limits, so they are lowered until they bite.
    hog = create()
    group = cgroup(hog)
    start(hog, "while :; do :; done", timeout=0)

    def throttled():
        return int(dict(map(str.split, (group / "cpu.stat").open()))["nr_throttled"])

    before, limit = throttled(), (group / "cpu.max").read_text()
    (group / "cpu.max").write_text("10000 100000")
    wait_for(lambda: throttled() > before)
    (group / "cpu.max").write_text(limit)

    (group / "memory.max").write_text(str(1 << 20))
    wait_for(lambda: hog.sandbox_id not in server.sandboxes())
    assert run(sandbox, "echo alive").stdout == "alive\n"
