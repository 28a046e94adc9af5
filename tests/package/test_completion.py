"""Each shell's script, in that shell, with Tab typed on a terminal."""

import os
import pty
import select
import subprocess

import pytest

from support import CHECKOUT
from support.waiting import wait_for

SCRIPTS = CHECKOUT / "deploy/completion"
SHELLS = {
    "bash": (["bash", "--norc"], f"source {SCRIPTS}/airlock.bash"),
    "zsh": (["zsh", "-f"], "fpath=($PWD $fpath); autoload compinit; compinit -u -D"),
    "fish": (["fish", "--no-config"], f"source {SCRIPTS}/airlock.fish"),
}
# It stands in for the program only once the line is entered, to show what that has become.
RECORDER = f"""#!/bin/sh
[ "$1" != __complete ] || exec {CHECKOUT}/build/bin/airlock "$@"
echo "$*" >>"$HOME/entered"
"""
CASES = {
    "rollb\t": "rollback",
    "template bu\t": "template build",
    "serve --log-f\t": "serve --log-format",
    "serve --vmm fire\t": "serve --vmm firecracker",
    "restore night\t": "restore nightly.tar",
    "run -- rollb\t": "run -- rollb",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_options_choices_and_files(shell, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/airlock").write_text(RECORDER)
    (tmp_path / "bin/airlock").chmod(0o755)
    (tmp_path / "_airlock").symlink_to(SCRIPTS / "airlock.zsh")
    (tmp_path / "nightly.tar").touch()
    entered = tmp_path / "entered"
    entered.touch()
    command, setup = SHELLS[shell]
    variables = {"HOME": tmp_path, "TERM": "dumb", "PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(
        ["setsid", "--ctty", *command], cwd=tmp_path, env=variables, **streams
    )

    def enter(line):
        before = entered.read_text()

        def added():
            while select.select([ours], [], [], 0)[0]:
                print(os.read(ours, 65536))
            return entered.read_text().removeprefix(before).strip()

        os.write(ours, f"{line}\n".encode())
        return wait_for(added)

    try:
        enter(f"{setup}; airlock ready")
        assert {typed: enter(f"airlock {typed}") for typed in CASES} == CASES
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
