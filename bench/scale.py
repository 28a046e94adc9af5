"""Runs scale.cpp, which prints a report of its own, on a throw-away PostgreSQL."""

import subprocess
import sys
from collections.abc import Iterator

from rig import CHECKOUT, PROGRAMS, Options
from rows import Row, Samples


def measure(_: Options) -> Iterator[Row]:
    command = [sys.executable, "-B", "tests/postgres/with_postgres.py", str(PROGRAMS / "scale")]
    if subprocess.run(command, cwd=CHECKOUT, stdout=sys.stderr, check=False).returncode:
        yield Row("Control with ten times the nodes", ours=Samples(failures=1), note="see above")
