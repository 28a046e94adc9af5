import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import CHECKOUT
from support.waiting import patience

CACHE = Path(os.environ.get("AIRLOCK_CACHE_DIR", "/var/cache/airlock"))
BORROWED = ("usr", "etc", "var/lib/dpkg")

MOUNT_AND_ENTER = f"""
ip link set lo up
for folder in {" ".join(BORROWED)}; do
  mount -t overlay overlay -o lowerdir=/$folder,upperdir=changes/$folder,workdir=work/$folder \\
    root/$folder
done
exec "$0" "$PWD/root" bash -euo pipefail -c "$1"
"""


class PrivateRoot:
    """This host's programs, with no checkout and no network. What it changes stays in `folder`."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "root"
        self.changes = folder / "changes"
        for top in ("root", "changes", "work"):
            for name in BORROWED:
                (folder / top / name).mkdir(parents=True)
        for name in ("dev", "mnt", "proc", "root", "run", "sys", "tmp", "var/log", "var/cache"):
            (self.path / name).mkdir()
        for name in ("bin", "sbin", "lib", "lib64"):
            (self.path / name).symlink_to(f"usr/{name}")
        shutil.copy(CHECKOUT / "tests/package/assert-nothing-left", self.path / "root")

        cache = self.path / "var/cache/airlock"
        cache.mkdir()
        assets = [*CACHE.glob("runtime-" + "?" * 12), *CACHE.glob("base-" + "?" * 12)]
        linked = ["--link"] if CACHE.stat().st_dev == cache.stat().st_dev else []
        subprocess.run(["cp", "--archive", *linked, *assets, cache], check=True)

    def run(self, script, expect=0):
        """Every process and mount of the script's ends with it."""
        shell = ["bash", "-euc", MOUNT_AND_ENTER, CHECKOUT / "scripts/lib/in-root", script]
        result = subprocess.run(
            ["unshare", "--mount", "--net", *shell],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=patience(900),
            check=False,
        )
        assert result.returncode == expect, result.stdout
        return result.stdout

    def changed_programs(self):
        return [path for path in (self.changes / "usr").rglob("*") if path.is_file()]


@pytest.fixture
def root():
    with tempfile.TemporaryDirectory(prefix="package-test-", dir="/var/tmp") as folder:
        yield PrivateRoot(Path(folder))
