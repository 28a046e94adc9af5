"""What a new sandbox holds, and what it must not share with the others of its template."""

import time

import pytest

from support.sdk import run
from support.waiting import patience


def test_clones_differ_in_random_state_and_identity_and_know_the_time(server, create):
    # More than the warm pool holds, so that both ways of getting a VM are seen.
    clones = [create() for _ in range(4)]
    show = "od -An -N16 -tx8 /dev/urandom; date +%s.%N; hostname; echo $E2B_SANDBOX_ID"
    randoms = set()
    for clone in clones:
        before = time.time()
        random, now, host_name, own_id = server.output(clone.sandbox_id, show).splitlines()
        assert before - patience(2) <= float(now) <= time.time() + 1
        assert host_name == own_id == clone.sandbox_id
        randoms.add(random)
    assert len(randoms) == len(clones)


def test_a_sandboxs_files_and_processes_are_its_own(sandbox, folder, create):
    mine = run(sandbox, "sleep 9999 >/dev/null 2>&1 & echo $!").stdout
    other = create()
    assert not other.files.exists(folder)
    assert run(other, "pgrep -c sleep || true").stdout == "0\n"
    run(sandbox, f"kill {mine}")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("true", ""),
        ("umask", "0022\n"),
        ("sudo id -u", "0\n"),
        ("python -c 'print(6 * 7)'", "42\n"),
        ("pip --version | cut -d' ' -f1", "pip\n"),
        ("node -p '6 * 7'", "42\n"),
        ("npm --version | tr -d 0-9", "..\n"),
        ("echo 'int main() { return 42; }' | g++ -xc++ - && ./a.out; echo $?", "42\n"),
        ("git init -q . && git rev-parse --is-inside-work-tree", "true\n"),
        ("echo 42 >a && curl -s file://$PWD/a", "42\n"),
        ("ss -ltn | cut -c1-5", "State\n"),
        ("pgrep --nslist pid --oldest .", "1\n"),
    ],
)
def test_the_base_template_has_its_tools_and_a_silent_login(sandbox, folder, command, expected):
    result = run(sandbox, command, cwd=folder, timeout=patience(180))
    assert (result.stdout, result.stderr) == (expected, "")


def test_the_base_template_has_its_stated_sizes(server, sandbox):
    show = "nproc; free -m | awk '/Mem/ {print $2}'; df -m --output=size / | tail -n 1"
    cpus, memory_mib, disk_mib = map(int, run(sandbox, show).stdout.split())
    assert cpus == (1 if server.status()["isolation"] == "emulated" else 2)
    assert 900 < memory_mib <= 1024
    assert 9500 < disk_mib <= 10240


def test_a_sandbox_has_loopback_and_a_link_to_its_gateway(sandbox):
    assert run(sandbox, "ls /sys/class/net; ip -6 route show default").stdout == "eth0\nlo\n"
    assert "default via 169.254.0.22" in run(sandbox, "ip route").stdout
    assert "127.0.0.1/8" in run(sandbox, "ip -brief address show up").stdout
