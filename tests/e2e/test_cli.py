import contextlib
import fcntl
import grp
import json
import os
import random
import select
import shutil
import signal
import socket
import subprocess
import termios
from datetime import datetime
from subprocess import DEVNULL, PIPE

import pytest

from support.sdk import run
from support.server import AIRLOCK
from support.waiting import patience, wait_for

AIRLOCK_FAILED = 125


@pytest.fixture
def sid(sandbox):
    return sandbox.sandbox_id


@contextlib.contextmanager
def running(server, *arguments, **options):
    with server.spawn_cli(*arguments, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def listed(server, *command, **options):
    return json.loads(server.cli(*command, "--json", **options).stdout)


def test_run_passes_bytes_and_the_exit_code_through_and_removes_its_sandbox(server):
    before = server.sandboxes()
    data = random.Random(4).randbytes(1_000_003)
    script = 'cat; echo "$A" >&2; exit 9'
    result = server.cli("run", "-e", "A=b c", "--", "sh", "-c", script, stdin=data, expect=9)
    assert (result.stdout == data, result.stderr) == (True, b"b c\n")
    assert server.sandboxes() == before


def test_run_passes_a_signal_on(server):
    before = server.sandboxes()
    script = "trap 'echo caught; exit 6' TERM; echo ready; sleep 9999 & wait"
    with running(server, "run", "--", "sh", "-c", script, stdin=DEVNULL, stdout=PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGTERM)
        assert (process.wait(patience()), process.stdout.read()) == (6, b"caught\n")
    assert server.sandboxes() == before


def test_run_can_keep_its_sandbox(server):
    kept = server.cli("run", "--keep", "--", "hostname")
    assert kept.stdout.strip() in kept.stderr
    server.kill(kept.stdout.decode().strip())


def test_run_and_exec_return_though_a_child_holds_the_pipes(server, sandbox, sid):
    command = ["--", "sh", "-c", "sleep 9999 & echo $!"]
    assert int(server.cli("run", *command).stdout) > 1
    run(sandbox, f"kill {int(server.cli('exec', sid, *command).stdout)}")


def test_exec_takes_a_user_and_a_folder_and_keeps_arguments_apart(server, sid):
    command = ["sh", "-c", 'printf "%s|" "$USER" "$PWD" "$@"', "sh", "a b", "", "--json", "$X"]
    result = server.cli("exec", "-u", "root", "-w", "/tmp", sid, "--", *command)
    assert result.stdout == b"root|/tmp|a b||--json|$X|"


def test_exec_says_so_when_its_sandbox_is_removed(server, create):
    doomed = create().sandbox_id
    command = ["exec", doomed, "--", "sh", "-c", "echo ready; sleep 9999"]
    with running(server, *command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        server.kill(doomed)
        assert process.wait(patience()) == AIRLOCK_FAILED
        assert b"sandbox" in process.stderr.read()


def test_shell_follows_the_terminal_and_puts_it_back_as_it_was(server, sandbox, sid, folder):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (24, 80))
    modes = termios.tcgetattr(theirs)
    screen = bytearray()

    def answers(line, expected):
        os.write(ours, line)
        while select.select([ours], [], [], 0.3)[0]:
            screen.extend(os.read(ours, 4096))
        return expected in screen

    terminal = dict.fromkeys(["stdin", "stdout", "stderr"], theirs) | {
        "start_new_session": True,
        "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
    }
    with running(server, "shell", "-w", folder, sid, **terminal) as process:
        wait_for(lambda: answers(b"", b"$ "))
        wait_for(lambda: answers(b"stty size\r", b"24 80"))
        termios.tcsetwinsize(ours, (50, 132))
        wait_for(lambda: answers(b"stty size\r", b"50 132"))
        os.write(ours, b"echo $$ >pid; exit 3\r")
        assert process.wait(patience()) == 3
    assert sandbox.files.exists(f"{folder}/pid")
    assert termios.tcgetattr(theirs) == modes
    os.close(ours)
    os.close(theirs)


def test_create_ls_logs_and_rm_manage_a_sandbox(server):
    made = server.cli("create", "-e", "A=b").stdout.decode().strip()
    assert server.cli("exec", made, "--", "printenv", "A").stdout == b"b\n"
    assert made in [each["sandboxID"] for each in listed(server, "ls")]
    (row,) = [line for line in server.cli("ls").stdout.decode().splitlines() if made in line]
    assert {"base", "running", "never"} <= set(row.split())
    assert b"printenv" in server.cli("logs", made).stdout
    assert any("printenv" in entry["message"] for entry in listed(server, "logs", made))

    assert b"missing" in server.cli("rm", "missing", made, expect=1).stderr
    assert made not in server.sandboxes()


@pytest.mark.parametrize("period", ["3600", "1h"])
def test_a_timeout_is_in_seconds_or_has_a_unit(server, period):
    made = server.cli("create", "--timeout", period).stdout.decode().strip()
    (sandbox,) = [each for each in listed(server, "ls") if each["sandboxID"] == made]
    start, end = (datetime.fromisoformat(sandbox[field]) for field in ("startedAt", "endAt"))
    assert (end - start).total_seconds() == pytest.approx(3600, abs=patience(10))
    server.kill(made)


@pytest.mark.parametrize("period", ["0", "0s"])
def test_a_timeout_of_zero_is_not_taken_for_never_in_silence(server, period):
    made = server.cli("create", "--timeout", period)
    assert b"at once" in made.stderr
    wait_for(lambda: made.stdout.decode().strip() not in server.sandboxes())


def test_a_server_that_is_stopped_is_named_as_a_cause(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        remote = {"E2B_API_URL": f"http://127.0.0.1:{closed.getsockname()[1]}", "E2B_API_KEY": "a"}
        assert b"at E2B_API_URL is running" in server.cli("ls", env=remote, expect=1).stderr


def test_help_is_a_command_too(server):
    for words in ([], ["template", "build"]):
        assert server.cli("help", *words).stdout == server.cli(*words, "--help").stdout


def test_a_built_in_template_is_listed_with_no_date(server):
    rows = [line.split() for line in server.cli("template", "ls").stdout.decode().splitlines()]
    assert [row[-2:] for row in rows if row[0] == "base"] == [["GiB", "yes"]]


def test_snapshots_are_listed_and_deleted(server, sid):
    def take(**fields):
        return server.api("POST", f"/sandboxes/{sid}/snapshots", fields).expect(201).json

    def ids():
        return {each["snapshotID"] for each in listed(server, "snapshot", "ls")}

    before = ids()
    unnamed, named = take()["snapshotID"], take(name="from-cli")["snapshotID"]
    assert ids() == before | {unnamed, named}
    server.cli("snapshot", "rm", "airlock/", "/", ":default", expect=1)
    assert ids() == before | {unnamed, named}
    refused = server.cli("snapshot", "rm", unnamed, "base", "from-cli", expect=1)
    assert refused.stderr == b"airlock: remove base: there is no such snapshot\n"
    assert ids() == before


def test_cp_copies_files_and_folders_both_ways(server, sandbox, sid, folder, tmp_path):
    files = {"a b": random.Random(5).randbytes(300_000), "sub/é": b"", "sub/tool": b"#!/bin/sh\n"}
    (tmp_path / "tree/sub").mkdir(parents=True)
    for name, data in files.items():
        (tmp_path / "tree" / name).write_bytes(data)
    (tmp_path / "tree/sub/tool").chmod(0o755)

    server.cli("cp", tmp_path / "tree", f"{sid}:{folder}")
    run(sandbox, f"{folder}/tree/sub/tool")
    server.cli("cp", f"{sid}:{folder}/tree", tmp_path / "back")
    assert {name: (tmp_path / "back" / name).read_bytes() for name in files} == files
    server.cli("cp", f"{sid}:{folder}/tree/a b", tmp_path / "one")
    assert (tmp_path / "one").read_bytes() == files["a b"]

    assert b"absent" in server.cli("cp", f"{sid}:absent", tmp_path / "one", expect=1).stderr
    assert (tmp_path / "one").read_bytes() == files["a b"]


def test_a_new_projects_key_works_from_afar_until_it_is_removed(server, sid):
    server.cli("project", "create", "team")
    assert "team" in [each["name"] for each in listed(server, "project", "ls")]
    key = server.cli("api-key", "create", "--project", "team").stdout.decode().strip()
    afar = {"E2B_API_URL": server.url, "E2B_API_KEY": key, "AIRLOCK_DATA_DIR": "/nonexistent"}
    assert listed(server, "ls", env=afar) == []
    from_windows = {name: afar[name] + "\r" for name in ("E2B_API_URL", "E2B_API_KEY")}
    assert listed(server, "ls", env=afar | from_windows) == []
    assert server.cli("run", "--", "echo", "hello", env=afar).stdout == b"hello\n"

    admin = afar | {"AIRLOCK_ADMIN_KEY": server.access["adminKey"]}
    (record,) = listed(server, "api-key", "ls", "--project", "team", env=admin)
    server.cli("api-key", "rm", record["id"])
    assert b"key" in server.cli("ls", env=afar, expect=1).stderr
    server.cli("project", "rm", "team")
    assert "team" not in [each["name"] for each in listed(server, "project", "ls")]


def test_env_gives_a_projects_key_to_the_airlock_group_and_to_no_one_else(server):
    program = shutil.copy(AIRLOCK, server.folder)  # The checkout may be closed to others.

    def env_as_member_of(groups):
        user = {"user": 65534, "group": 65534, "extra_groups": groups, "cwd": "/", "env": {}}
        command = [program, "env", "--data-dir", server.data]
        return subprocess.run(command, capture_output=True, text=True, check=False, **user)

    member = env_as_member_of([grp.getgrnam("airlock").gr_gid])
    assert server.access["apiKey"] in member.stdout
    assert server.access["adminKey"] not in member.stdout
    stranger = env_as_member_of([])
    assert (stranger.returncode, stranger.stdout) == (1, "")
    assert "sudo" in stranger.stderr


def test_doctor_finds_that_this_host_can_run_sandboxes(server):
    assert b"KVM" in server.cli("doctor").stdout
    assert listed(server, "doctor")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["run", "-t", "absent", "--", "true"], AIRLOCK_FAILED, b"absent"),
        (["run", "--workspace", "a", "--", "true"], AIRLOCK_FAILED, b"--workspace"),
        (["run", "--secret", "absent", "--", "true"], AIRLOCK_FAILED, b"absent"),
        (["exec", "absent", "--", "true"], AIRLOCK_FAILED, b"absent"),
        (["pause", "absent"], 1, b"absent"),
        (["diff", "absent"], 1, b"absent"),
        (["ls", "--data-dir", "/nonexistent"], 1, b"/nonexistent"),
        (["ls", "--wide"], 2, b"--wide; see `airlock ls --help`"),
        (["sl"], 2, b"did you mean `ls`?"),
        (["chekpoint", "a"], 2, b"did you mean `checkpoint`?"),
        (["template", "list"], 2, b"did you mean `ls`?"),
        (["frobnicate"], 2, b"see `airlock --help`"),
        (["run", "--alow", "a.test", "--", "true"], AIRLOCK_FAILED, b"did you mean `--allow`?"),
        (["run", "--", "ls -l"], 127, b"use sh -c"),
        (["create", "--timeout", "soon"], 2, b"such as 90s or 5m"),
        (["create", "--timeout", "400d"], 1, b"--timeout, in seconds, must be"),
        (["create", "--memory", "512M"], 1, b"--memory, in MiB, must be from 1024"),
        (["create", "--allow", "http://"], 1, b"--allow is not valid"),
        (["create", "--cpus", "99"], 1, b"--cpus must be"),
        (["fork", "absent", "-n", "101"], 1, b"-n must be"),
        (["template", "build", "a", "--image", "a.test/b", "--disk", "10M"], 1, b"--disk, in MiB"),
        (["cp", "-r", "absent:a", "."], 1, b"absent"),
    ],
)
def test_an_error_goes_to_stderr_and_names_its_cause(server, arguments, status, cause):
    result = server.cli(*arguments, expect=status)
    assert result.stdout == b""
    assert cause in result.stderr


def test_serve_refuses_an_unknown_setting_and_names_the_nearest(empty_server, tmp_path):
    (tmp_path / "bad.toml").write_text("memory_overcomit = 1.0\n")
    options = ["--listen", "127.0.0.1:0", "--config", tmp_path / "bad.toml"]
    assert b"memory_overcommit" in empty_server.cli("serve", *options, expect=1).stderr
    assert not empty_server.data.exists()
