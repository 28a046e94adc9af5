"""Measures Airlock beside its peers, on a throw-away server. docs/performance.md has the method.

It exits with 1 if a target is missed or an attempt fails. Run it on a machine that is idle.
"""

import argparse
import dataclasses
import importlib
import json
import multiprocessing
import os
import re
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import plot
import table
from rig import Options, scratch_folder
from rows import Row, Samples

# Each is a module here, with `measure(options: Options) -> Iterator[Row]`.
PARTS = [
    "store",
    "create",
    "containers",
    "work",
    "restores",
    "crowd",
    "history",
    "checkpoints",
    "beside_envd",
    "beside_nginx",
    "flood",
    "freed",
    "scale",
]


def send_rows(part: str, options: Options, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for row in importlib.import_module(part).measure(options):
            pipe.send(row)
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        traceback.print_exc()
        pipe.send(Row(f"The part {part}", ours=Samples(failures=1), note=repr(error)[:200]))


def run_part(part: str, options: Options) -> Iterator[Row]:
    """In a process of its own, so that it may enter namespaces, and fail alone."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=send_rows, args=(part, options, sender)
    )
    child.start()
    sender.close()
    with receiver, suppress(EOFError):
        while True:
            yield receiver.recv()
    child.join()
    if child.exitcode:
        yield Row(f"The part {part}", ours=Samples(failures=1), note=f"exit {child.exitcode}")


def describe_hardware() -> str:
    processor = Path("/proc/cpuinfo").read_text()
    model = re.findall(r"model name\s*: (.*)", processor)[0]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    has_kvm = re.search(r"\b(vmx|svm)\b", processor) and Path("/dev/kvm").exists()
    guests = "with KVM" if has_kvm else "no KVM: guests are emulated"
    return f"{os.cpu_count()} cores of {model}, {memory:.0f} GiB, {guests}"


def positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word} is not a number from 1 up")
    return int(word)


def existing(word: str) -> Path:
    if not Path(word).exists():
        raise argparse.ArgumentTypeError(f"there is no {word}")
    return Path(word).resolve()


def new_file(word: str) -> Path:
    if Path(word).is_dir() or not Path(word).parent.is_dir():
        raise argparse.ArgumentTypeError(f"{word} cannot be written")
    return Path(word)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add, names = parser.add_argument, ", ".join(PARTS)
    add("--only", action="append", choices=PARTS, metavar="NAME", help=f"run this part: {names}")
    add("--skip", action="append", choices=PARTS, metavar="NAME", help="leave this part out")
    add("--rounds", type=positive, default=40, metavar="N", help="samples for each quick row")
    add("--envd", type=existing, metavar="PATH", help="E2B's envd, for the rows beside it")
    add("--firecracker", type=existing, metavar="DIR", help="as scripts/kvm-lab takes it")
    add("--json", type=new_file, metavar="FILE", help="write every sample")
    add("--plot", type=new_file, metavar="FILE", help="draw an SVG")
    return parser.parse_args()


def as_json(rows: list[Row], hardware: str) -> str:
    described = [
        {**dataclasses.asdict(row), "figure": row.figure, "verdict": row.verdict} for row in rows
    ]
    return json.dumps({"hardware": hardware, "rows": described}) + "\n"


def main() -> int:
    arguments = parse_arguments()
    parts = [each for each in arguments.only or PARTS if each not in (arguments.skip or [])]
    hardware, rows, interrupts = describe_hardware(), [], []
    # The part that runs gets the signal too, and needs its folder until it has cleaned up.
    signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))

    print(f"{hardware}\n\n{table.HEAD}", flush=True)
    with scratch_folder() as folder:
        options = Options(folder, arguments.rounds, arguments.envd, arguments.firecracker)
        for part in parts:
            began = time.monotonic()
            for row in run_part(part, options):
                print(table.line(row), flush=True)
                rows.append(row)
            print(f"{part} took {time.monotonic() - began:.0f} s", file=sys.stderr)
            if interrupts:
                break

    if arguments.json:
        arguments.json.write_text(as_json(rows, hardware))
    if arguments.plot:
        arguments.plot.write_text(plot.draw(rows, hardware))
    return int(bool(interrupts) or any(row.verdict in ("MISSED", "FAILED") for row in rows))


if __name__ == "__main__":
    sys.exit(main())
