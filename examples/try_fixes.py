"""Clones a repository, sees its tests fail, and tries each patch in a fork of its own, all at once.

Usage: try_fixes.py URL TEST_COMMAND PATCH...

The sandboxes reach the repository's host and nothing else. Exits with 1 if no patch helps.
"""

import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from e2b import ALL_TRAFFIC, CommandExitException, Sandbox

CHECKOUT = "/home/user/checkout"


def succeeds(sandbox: Sandbox, command: str) -> bool:
    try:
        sandbox.commands.run(command, cwd=CHECKOUT, timeout=600)
    except CommandExitException:
        return False
    return True


def verdict(fork: Sandbox, patch: Path, tests: str) -> str:
    fork.files.write("/tmp/fix.patch", patch.read_bytes())
    if not succeeds(fork, "git apply /tmp/fix.patch"):
        return "does not apply"
    return "passes" if succeeds(fork, tests) else "fails"


def main(url: str, tests: str, patches: list[Path]) -> int:
    host = urlsplit(url).hostname
    if not host:
        sys.exit(f"{url} names no host: write it as https://HOST/PATH")

    with ExitStack() as sandboxes:
        source = sandboxes.enter_context(
            Sandbox.create(timeout=1800, network={"allow_out": [host], "deny_out": [ALL_TRAFFIC]})
        )
        source.commands.run(f"git clone -- {shlex.quote(url)} {CHECKOUT}", timeout=600)
        if succeeds(source, tests):
            print("The tests pass already.")
            return 0

        # A fork has the checkout, and all that the first run built or left in memory.
        outcomes = source.fork(count=len(patches), timeout=1800)
        forks = [sandboxes.enter_context(each) for each in outcomes if isinstance(each, Sandbox)]
        for each in outcomes:
            if isinstance(each, Exception):
                raise each
        with ThreadPoolExecutor(len(forks)) as pool:
            verdicts = list(pool.map(verdict, forks, patches, [tests] * len(forks)))

    for patch, result in zip(patches, verdicts, strict=True):
        print(f"{patch.name}: {result}")
    return 0 if "passes" in verdicts else 1


if __name__ == "__main__":
    match sys.argv[1:]:
        case [url, tests, *names] if names:
            sys.exit(main(url, tests, [Path(name) for name in names]))
        case _:
            sys.exit(__doc__)
