"""The programs of examples/, run as a user runs them."""

import os
import subprocess
import sys

from support import CHECKOUT
from support.waiting import patience


def test_each_fix_is_tried_in_a_fork_of_its_own(server, web, tmp_path):
    def git(*arguments):
        author = ["-c", "user.name=a", "-c", "user.email=a@a.test"]
        return subprocess.check_output(["git", *author, *arguments], cwd=tmp_path)

    program = tmp_path / "add.py"
    program.write_text("def add(a, b): return a - b\n")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    git("clone", "-q", "--bare", ".", web / "sums.git")
    # Both change the same line, so one checkout could not take both.
    for name, sign in [("times.patch", "*"), ("plus.patch", "+")]:
        program.write_text(f"def add(a, b): return a {sign} b\n")
        (tmp_path / name).write_bytes(git("diff"))

    before = server.sandboxes()
    tests = "python3 -Bc 'from add import add; assert add(2, 3) == 5'"
    url = "https://user:secret@git.test/sums.git"
    example = [sys.executable, CHECKOUT / "examples/try_fixes.py", url]
    output = subprocess.check_output(
        [*example, tests, "times.patch", "plus.patch"], cwd=tmp_path, timeout=patience(300)
    )
    assert output == b"times.patch: fails\nplus.patch: passes\n"
    assert server.sandboxes() <= before


def test_an_api_is_called_with_a_token_that_the_sandbox_never_sees(server, recorded):
    token = os.urandom(16).hex()
    before = server.sandboxes(), server.api("GET", "/secrets").json
    output = subprocess.check_output(
        [sys.executable, CHECKOUT / "examples/call_api.py", "https://web.test/record"],
        env=os.environ | {"API_TOKEN": token},
        text=True,
        timeout=patience(300),
    )
    assert [each["headers"]["authorization"] for each in recorded()] == [f"Bearer {token}"]
    assert f'"authorization":"Bearer {"*" * len(token)}"' in output
    assert token not in output
    assert server.sandboxes() <= before[0]
    assert server.api("GET", "/secrets").json == before[1]
