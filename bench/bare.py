"""The bare VMM, which bare_restore.cpp runs."""

import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from rig import PROGRAMS


class Bare:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process

    def order(self, line: str) -> dict[int, float]:
        """Gives milliseconds by the VMMs' pids."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()
        words = (self.process.stdout.readline() or sys.exit("the bare VMM failed")).split()
        return {int(pid): float(ms) for pid, ms in zip(words[::2], words[1::2], strict=True)}

    def restore_ms(self, checkpoint: str, until: Literal["ping", "run"]) -> float:
        (taken,) = self.order(f"{until} {checkpoint} 1").values()
        self.order("end")
        return taken

    def full_snapshot_ms(self, checkpoint: str) -> float:
        self.order(f"ping {checkpoint} 1")
        (taken,) = self.order("snapshot").values()
        self.order("end")
        return taken


@contextmanager
def bare_vmm(data: Path) -> Iterator[Bare]:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    command, pipe = [str(PROGRAMS / "bare_restore"), str(data)], subprocess.PIPE
    # Ctrl-C must not end it before it has ended its VMs.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, process_group=0) as process:
        yield Bare(process)
