"""The last line of scripts/test, and its exit code."""

import subprocess
import sys
from pathlib import Path

import pytest

TALLY = Path(__file__).resolve().parents[2] / "scripts/lib/tally.py"
PASSED = '<testcase name="a"/>'


def tally(folder, runs, *options):
    for number, (status, cases) in enumerate(runs):
        (folder / f"{number}.status").write_text(f"{status}\n")
        if cases is not None:
            (folder / f"{number}.xml").write_text(f"<testsuites>{cases}</testsuites>")
    result = subprocess.run(
        [sys.executable, TALLY, folder, *options], capture_output=True, text=True, check=False
    )
    return result.stdout.splitlines()[-1], result.returncode


def test_skipped_and_disabled_tests_are_neither_passed_nor_failed(tmp_path):
    runs = [(0, PASSED + "<testcase><skipped/></testcase>"), (0, '<testcase status="notrun"/>')]
    assert tally(tmp_path, runs) == ("1 passed, 0 failed, 2 skipped", 0)


@pytest.mark.parametrize(
    "run",
    [
        (1, "<testcase><failure/><failure/></testcase>"),
        (1, "<testcase><error/></testcase>"),
        (139, None),
        (0, None),
        (0, "<testcase"),
        (0, ""),
    ],
    ids=["failure", "error", "crash", "no report", "half a report", "no test"],
)
def test_a_bad_run_counts_as_one_failure(tmp_path, run):
    assert tally(tmp_path, [(0, PASSED), run]) == ("1 passed, 1 failed, 0 skipped", 1)


def test_a_program_that_fails_after_its_last_test_counts_as_a_failure(tmp_path):
    assert tally(tmp_path, [(23, PASSED)]) == ("1 passed, 1 failed, 0 skipped", 1)


def test_a_filter_may_empty_some_runs_but_not_all(tmp_path):
    assert tally(tmp_path, [(0, "")], "--filtered")[1] == 1
    assert tally(tmp_path, [(0, ""), (0, PASSED)], "--filtered")[1] == 0
