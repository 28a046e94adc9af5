"""Runs clang-tidy, and remembers clean results by content, so that any checkout can use them."""

import argparse
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = shutil.which("clang-tidy-22") or "clang-tidy-19"
KEEP_UNUSED_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Unit:
    source: Path
    build: Path
    # Without its output, and the precompiled header, which only its own compiler can read.
    command: list[str]


def without(command: list[str], *options: str) -> list[str]:
    """Each of the options is followed by its value."""
    pairs = zip(command, ["", *command], strict=False)
    return [word for word, before in pairs if word not in options and before not in options]


def read_units(builds: list[Path]) -> dict[Path, Unit]:
    """A source that several builds compile is checked as the first one compiles it."""
    units: dict[Path, Unit] = {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            command = without(shlex.split(entry["command"]), "-o", "-include-pch")
            source = Path(entry["file"])
            units.setdefault(source, Unit(source, Path(entry["directory"]), command))
    return units


def output_of(command: list[str], folder: Path) -> bytes:
    return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout


def fingerprint(unit: Unit, checkout: Path) -> str:
    parts = [
        output_of([CLANG_TIDY, "--version"], unit.build).split(b"Host CPU")[0],
        output_of([CLANG_TIDY, "--dump-config", str(unit.source)], unit.build),
        shlex.join(unit.command).encode(),
        # Unlike plain -E, this keeps the macros, comments and indentation that some checks read.
        output_of([*unit.command, "-E", "-frewrite-includes"], unit.build),
    ]
    # The dumped configuration names whoever runs the tool.
    parts[1] = b"".join(line for line in parts[1].splitlines() if not line.startswith(b"User:"))
    return hashlib.sha256(b"\0".join(parts).replace(bytes(checkout), b".")).hexdigest()


def check(unit: Unit, checkout: Path, cache: Path) -> bool:
    try:
        mark = cache / fingerprint(unit, checkout)
    except subprocess.CalledProcessError as error:
        print(error.stderr.decode(errors="replace"), flush=True)
        return False
    if not mark.exists():
        began = time.monotonic()
        result = subprocess.run(
            [CLANG_TIDY, "--quiet", unit.source, "--", *without(unit.command, "-c")[1:]],
            cwd=unit.build,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
        print(f"{unit.source.relative_to(checkout)}: {time.monotonic() - began:.0f} s", flush=True)
        if result.returncode != 0:
            print(result.stdout, flush=True)
            return False
    mark.touch()
    return True


def forget_unused(cache: Path) -> None:
    for mark in cache.iterdir():
        if mark.stat().st_mtime < time.time() - KEEP_UNUSED_SECONDS:
            mark.unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--build", type=Path, action="append", required=True)
    parser.add_argument("sources", type=Path, nargs="*")
    arguments = parser.parse_args()

    checkout = Path.cwd()
    units = read_units(arguments.build)
    sources = [source.resolve() for source in arguments.sources]
    unbuilt = [source for source in sources if source not in units]
    for source in unbuilt:
        print(f"{source}: no build compiles it")

    arguments.cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as workers:
        built = [units[source] for source in sources if source in units]
        clean = sum(workers.map(lambda unit: check(unit, checkout, arguments.cache), built))
    forget_unused(arguments.cache)
    print(f"{clean} of {len(sources)} files are clean")
    return 0 if clean == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
