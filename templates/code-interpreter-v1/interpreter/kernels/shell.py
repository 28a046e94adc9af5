"""One bash that runs scripts in turn, and keeps its variables, functions and folder."""

import codecs
import fcntl
import os
import re
import select
import shlex
import subprocess
from collections.abc import Callable

# Above the descriptors that scripts use.
FIRST_PRIVATE_FD = 200
READ_BYTES = 1 << 16

# Takes "stdout" or "stderr", and text.
Write = Callable[[str, str], None]


def private(fd: int) -> int:
    moved = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, FIRST_PRIVATE_FD)
    os.close(fd)
    return moved


def assignments(variables: dict[str, str]) -> list[str]:
    """Leaves out the names that bash cannot hold."""
    return [
        f"{name}={shlex.quote(value)}"
        for name, value in variables.items()
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
    ]


class Shell:
    """It is interactive, so that SIGINT ends a script and not the shell. Its prompts go nowhere."""

    def __init__(self) -> None:
        readers, writers = zip(*(os.pipe() for _ in range(3)), strict=True)
        stdout, stderr, self._statuses = readers
        self._streams = {stdout: "stdout", stderr: "stderr"}
        decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = {fd: decoder("replace") for fd in self._streams}
        out, err, status = map(private, writers)
        self._script = private(os.memfd_create("cell"))
        self._process = subprocess.Popen(
            ["bash", "--norc", "--noediting", "+o", "history", "+H", "+m", "-i"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=(out, err, status, self._script),
            bufsize=0,
        )
        for fd in (out, err, status):
            os.close(fd)
        self._exit = os.pidfd_open(self._process.pid)
        self._source = f"builtin source /dev/fd/{self._script} </dev/null >&{out} 2>&{err}"
        self._count = 0
        report = f'builtin printf "%s %s\\n" "$__cell" "$?" >&{status}'
        self.send(f"unset HISTFILE; readonly PROMPT_COMMAND={shlex.quote(report)}")

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def close(self) -> None:
        for fd in (*self._streams, self._statuses, self._script, self._exit):
            os.close(fd)

    def send(self, command: str) -> None:
        assert self._process.stdin
        self._process.stdin.write(f"{command}\n".encode())

    def run(self, script: str, variables: dict[str, str], write: Write) -> int:
        """Gives the script's status, or the shell's if that has ended."""
        os.ftruncate(self._script, 0)
        os.pwrite(self._script, script.encode(), 0)
        self._count += 1
        self.send(f"__cell={self._count}; {' '.join(assignments(variables))} {self._source}")
        status = None
        while status is None:
            ready, _, _ = select.select([*self._streams, self._statuses, self._exit], [], [])
            if self._statuses in ready:
                status = self._read_status()
            if status is None and self._exit in ready:
                status = self._process.wait()
            self._forward(write)
        return status

    def _read_status(self) -> int | None:
        lines = os.read(self._statuses, READ_BYTES)
        found = re.search(rb"^%d (\d+)$" % self._count, lines, re.MULTILINE)
        return int(found[1]) if found else None

    def _forward(self, write: Write) -> None:
        # One read empties a pipe.
        for fd in select.select(self._streams, [], [], 0)[0]:
            if text := self._decoders[fd].decode(os.read(fd, READ_BYTES)):
                write(self._streams[fd], text)
