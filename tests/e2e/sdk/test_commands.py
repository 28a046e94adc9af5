import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    TimeoutException,
)

from support.sdk import is_alive, read_pid, run, start
from support.waiting import in_background, patience, wait_for


def test_a_failure_carries_its_exit_code_and_both_streams(sandbox):
    with pytest.raises(CommandExitException) as raised:
        run(sandbox, "echo out; echo err >&2; exit 3")
    result = raised.value
    assert (result.exit_code, result.stdout, result.stderr) == (3, "out\n", "err\n")


def test_output_arrives_while_the_command_still_runs(sandbox, folder):
    command = "echo first; until [ -e go ]; do sleep 0.1; done; echo second"
    result = run(
        sandbox, command, cwd=folder, on_stdout=lambda _: sandbox.files.write(f"{folder}/go", "")
    )
    assert result.stdout == "first\nsecond\n"


def test_a_commands_variables_override_the_sandboxs_for_that_command_alone(sandbox):
    show = 'echo "$FROM_CREATE|$E2B_SANDBOX_ID|$E2B_SANDBOX"'
    rest = f"|{sandbox.sandbox_id}|true\n"
    assert run(sandbox, show, envs={"FROM_CREATE": "é $x"}).stdout == "é $x" + rest
    assert run(sandbox, show).stdout == "create" + rest


@pytest.mark.parametrize(
    ("user", "expected"),
    [(None, "user /home/user /home/user\n"), ("root", "root /root /root\n")],
)
def test_a_command_runs_as_its_user_in_that_users_home(sandbox, user, expected):
    assert run(sandbox, 'echo "$(id -un) $HOME $PWD"', user=user).stdout == expected


def test_an_unknown_user_or_folder_is_refused_by_name(sandbox):
    with pytest.raises(AuthenticationException, match="stranger"):
        run(sandbox, "true", user="stranger")
    with pytest.raises(InvalidArgumentException, match="/nowhere"):
        run(sandbox, "true", cwd="/nowhere")


def test_stdin_is_empty_unless_it_is_asked_for(sandbox):
    assert run(sandbox, "wc -c").stdout == "0\n"
    reader = start(sandbox, "head -n 2", stdin=True)
    sandbox.commands.send_stdin(reader.pid, "one\ntw")
    sandbox.commands.send_stdin(reader.pid, "o\n")
    assert reader.wait().stdout == "one\ntwo\n"


@pytest.mark.newest_sdk
def test_streamed_input_arrives_whole_and_closing_stdin_ends_it(sandbox):
    counter = start(sandbox, "wc -c", stdin=True)
    sandbox.commands.stream_input(
        counter.pid, (b"x" * 50_000 for _ in range(40)), timeout=patience()
    )
    counter.close_stdin()
    assert counter.wait().stdout == "2000000\n"


def test_a_command_outlives_its_client_and_can_be_reattached(sandbox):
    first = start(sandbox, "head -n 1", stdin=True)
    first.disconnect()
    (listed,) = [each for each in sandbox.commands.list() if each.pid == first.pid]
    assert listed.args[-1] == "head -n 1"

    second = sandbox.commands.connect(first.pid, timeout=patience())
    sandbox.commands.send_stdin(first.pid, "still here\n")
    assert second.wait().stdout == "still here\n"
    assert first.pid not in [each.pid for each in sandbox.commands.list()]


def test_an_unknown_pid_is_not_found(sandbox):
    assert not sandbox.commands.kill(999_999)
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(999_999)


def test_a_kill_ends_the_whole_process_group(sandbox, folder):
    parent = start(sandbox, "sleep 9999 & echo $! >child; wait", cwd=folder)
    child = read_pid(sandbox, f"{folder}/child")
    assert parent.kill()
    assert not is_alive(sandbox, parent.pid)
    wait_for(lambda: not is_alive(sandbox, child))
    with pytest.raises(CommandExitException) as raised:
        parent.wait()
    assert raised.value.exit_code == -1


def test_a_timeout_ends_the_whole_process_group(sandbox, folder):
    parent = start(sandbox, "sleep 9999 & echo $! >child; wait", cwd=folder, timeout=patience(8))
    child = read_pid(sandbox, f"{folder}/child")
    with pytest.raises(TimeoutException):
        parent.wait()
    wait_for(lambda: not is_alive(sandbox, parent.pid) and not is_alive(sandbox, child))


def test_a_normal_end_leaves_background_children_alone(sandbox):
    child = int(run(sandbox, "sleep 9999 >/dev/null 2>&1 & echo $!").stdout)
    assert run(sandbox, f"ps -o comm= {child} && kill {child}").stdout == "sleep\n"


def test_a_command_ends_when_its_pipes_close_not_when_it_exits(sandbox, folder):
    command = "(until [ -e go ]; do sleep 0.1; done; echo child) & echo parent"
    parent = start(sandbox, command, cwd=folder)
    result = in_background(parent.wait)
    run(sandbox, f"while ps -o stat= {parent.pid} | grep -qv Z; do sleep 0.1; done")
    assert not result.done()
    sandbox.files.write(f"{folder}/go", "")
    assert result.result(patience()).stdout == "parent\nchild\n"


def test_a_terminal_has_its_size_can_be_resized_and_reattached(sandbox, folder):
    first = sandbox.pty.create(PtySize(rows=24, cols=80), cwd=folder, timeout=patience())
    sandbox.pty.send_stdin(first.pid, b"stty size >size; echo $$ >pid\n")
    assert read_pid(sandbox, f"{folder}/pid") == first.pid
    assert sandbox.files.read(f"{folder}/size") == "24 80\n"
    first.disconnect()

    second = sandbox.pty.connect(first.pid, timeout=patience())
    sandbox.pty.resize(first.pid, PtySize(rows=50, cols=132))
    sandbox.pty.send_stdin(first.pid, b"stty size; exit 7\n")
    screen = []
    with pytest.raises(CommandExitException) as raised:
        second.wait(on_pty=screen.append)
    assert raised.value.exit_code == 7
    assert b"50 132\r\n" in b"".join(screen)


def test_control_c_on_a_terminal_ends_the_job_and_not_the_shell(sandbox, folder):
    shell = sandbox.pty.create(PtySize(rows=24, cols=80), cwd=folder, timeout=patience())
    sandbox.pty.send_stdin(shell.pid, b"sh -c 'echo $$ >job; exec sleep 9999'\n")
    job = read_pid(sandbox, f"{folder}/job")
    sandbox.pty.send_stdin(shell.pid, b"\x03")
    wait_for(lambda: not is_alive(sandbox, job))
    assert sandbox.pty.kill(shell.pid)
    assert not is_alive(sandbox, shell.pid)
