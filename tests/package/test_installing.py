"""The two ways to install, and `airlock uninstall`. What needs systemd is in lab-job."""

import os
import subprocess

from support import CHECKOUT
from support.waiting import SLOWDOWN

NOTHING_LEFT = "/root/assert-nothing-left /run /tmp /var"

START = f"""
mkdir /var/lib/airlock
cat >/var/lib/airlock/airlock.toml <<END
timeout_scale = {SLOWDOWN}
storage.max_size = "3GiB"
pool.base = 0
lifecycle.durability = "none"
egress.resolvers = ["127.0.0.1"]
END
airlock serve --vmm {os.environ.get("AIRLOCK_TEST_VMM", "auto")} &
until curl --silent --fail http://127.0.0.1:7070/readyz; do kill -0 $!; sleep 0.2; done
"""


def install_from_build(root):
    environment = os.environ | {"DESTDIR": str(root.changes)}
    command = ["cmake", "--install", CHECKOUT / "build", "--prefix", "/usr/local"]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)


def test_the_package_runs_a_sandbox_with_no_checkout_and_uninstall_leaves_nothing(root):
    command = [CHECKOUT / "scripts/build-deb", "--as-built", "--output", root.path / "root"]
    subprocess.run(command, check=True)
    output = root.run(f"""
        test ! -e '{CHECKOUT}'
        dpkg --install /root/airlock_*.deb
        test -L /etc/systemd/system/multi-user.target.wants/airlock.service
        {START}
        id=$(airlock create)
        airlock exec $id -- python3 -c 'print("the answer is", 6 * 7)'
        [[ $(airlock __complete exec '') == $id* ]]
        if {NOTHING_LEFT} 2>/dev/null; then exit 1; fi
        echo yes | airlock uninstall
        wait
        {NOTHING_LEFT} /etc/systemd
    """)
    assert "the answer is 42" in output
    assert root.changed_programs() == []


def test_cmake_installs_all_that_is_needed_and_uninstall_removes_only_that(root):
    install_from_build(root)
    unit = (root.changes / "usr/local/lib/systemd/system/airlock.service").read_text()
    assert 'ExecStart="/usr/local/bin/airlock" serve' in unit
    for recipe in (CHECKOUT / "templates").rglob("*"):
        if recipe.is_file() and recipe.stat().st_mode & 0o100:
            installed = root.changes / "usr/local/share/airlock" / recipe.relative_to(CHECKOUT)
            assert installed.stat().st_mode & 0o777 == 0o755

    # With no network, `prepare` passes only if the installed recipes are the checkout's.
    output = root.run("""
        airlock prepare
        mkdir -p /var/lib/airlock/state /opt/cache/base-0123456789ab /opt/cache/base-camp
        touch /var/lib/airlock/{server.lock,backup.tar} /usr/local/bin/other
        AIRLOCK_CACHE_DIR=/opt/cache airlock uninstall --yes
    """)
    assert "/var/lib/airlock stays" in output
    assert os.listdir(root.path / "var/lib/airlock") == ["backup.tar"]
    assert os.listdir(root.path / "opt/cache") == ["base-camp"]
    assert not (root.path / "var/cache/airlock").exists()
    assert root.changed_programs() == [root.changes / "usr/local/bin/other"]


def test_uninstall_removes_nothing_unasked_or_while_another_server_runs(root):
    install_from_build(root)
    root.run("getent passwd airlock || useradd --system airlock")
    before = sorted([*root.path.rglob("*"), *root.changed_programs()])

    assert "/var/cache/airlock" in root.run("airlock uninstall --dry-run --yes")
    assert "--yes" in root.run("airlock uninstall", expect=1)
    assert "nothing was removed" in root.run("echo no | airlock uninstall", expect=1)
    assert "sudo" in root.run("setpriv --reuid 65534 airlock uninstall --yes", expect=1)
    other = """setpriv --reuid airlock sleep infinity &
        until [[ $(</proc/$!/comm) == sleep ]]; do sleep 0.05; done
        airlock uninstall --yes"""
    assert "stop it first" in root.run(other, expect=1)
    assert sorted([*root.path.rglob("*"), *root.changed_programs()]) == before

    root.run("mkdir -p /home/state; touch /home/state/file; airlock uninstall -y --data-dir /home")
    assert (root.path / "home/state/file").exists()
