"""The parts of scripts/quickstart that can run without compiling Airlock."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


@pytest.fixture
def checkout():
    with tempfile.TemporaryDirectory() as parent:
        os.chmod(parent, 0o755)
        shutil.copytree(SCRIPTS, f"{parent}/checkout/scripts")
        subprocess.run(["chmod", "-R", "a+rX", parent], check=True)
        yield Path(parent) / "checkout"


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def test_a_dry_run_needs_no_root_and_changes_nothing(checkout):
    before = sorted(checkout.parent.rglob("*"))
    data = checkout.parent / "data"
    environment = os.environ | {"AIRLOCK_DATA_DIR": str(data)}
    command = [checkout / "scripts/quickstart", "--dry-run", "--listen", "127.0.0.1:9"]
    result = run(*command, env=environment, cwd="/", **NOBODY)
    assert (result.returncode, result.stderr) == (0, "")
    for fact in ("Would install", "Would download", f"{data}/pool.img", "--listen 127.0.0.1:9"):
        assert fact in result.stdout
    assert sorted(checkout.parent.rglob("*")) == before


@pytest.mark.parametrize(("arguments", "cause"), [([], "sudo"), (["--fast"], "--fast")])
def test_a_wrong_call_is_refused_with_its_cause(checkout, arguments, cause):
    result = run(checkout / "scripts/quickstart", *arguments, cwd="/", **NOBODY)
    assert result.returncode == 1
    assert cause in result.stderr


def test_only_packages_that_are_absent_count_as_missing():
    script = f"""source {SCRIPTS}/lib/packages.sh
        some_packages() {{ echo bash airlock-absent coreutils; }}
        missing_packages some"""
    assert run("bash", "-euo", "pipefail", "-c", script).stdout == "airlock-absent\n"


def test_a_failed_download_of_firecracker_is_told_and_is_not_the_end(checkout):
    script = f"""source {checkout}/scripts/lib/common.sh
        source {checkout}/scripts/lib/firecracker.sh
        kvm_works() {{ true; }}
        firecracker_is_installed() {{ false; }}
        offer_firecracker"""
    environment = {"AIRLOCK_FIRECRACKER_URL": f"file://{checkout}/absent", "DESTDIR": checkout}
    result = run("bash", "-euo", "pipefail", "-c", script, env=os.environ | environment)
    assert result.returncode == 0
    assert "cannot download" in result.stderr
    assert "Going on with QEMU" in result.stderr


@pytest.mark.parametrize("closed", ["parent", "checkout", "neither"])
def test_a_checkout_of_roots_is_built_unprivileged_and_stays_roots(checkout, closed):
    (checkout / "source").write_text("text")
    (checkout / "source").chmod(0o600)
    if closed != "neither":
        (checkout.parent if closed == "parent" else checkout).chmod(0o700)

    step = "id -un; pwd -P; cp source build/object; echo changed >source; exit 3"
    result = run(SCRIPTS / "lib/run-as", "nobody", checkout, "sh", "-c", step)
    assert (result.returncode, result.stdout) == (3, f"nobody\n{checkout}\n"), result.stderr
    assert (checkout / "build/object").read_text() == (checkout / "source").read_text() == "text"
    assert {path.owner() for path in (checkout / "build", checkout / "build/object")} == {"root"}
