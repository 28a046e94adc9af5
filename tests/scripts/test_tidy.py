"""clang-tidy's cache saves work, and never hides a finding."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

TIDY = Path(__file__).resolve().parents[2] / "scripts/lib/tidy.py"
CONFIG = "{Checks: '-*,modernize-use-nullptr%s', WarningsAsErrors: '*', HeaderFilterRegex: '.*'}"
FILES = {
    ".clang-tidy": CONFIG % "",
    "a.h": "inline int* excused = 0;  // NOLINT\n",
    "a.cpp": '#include "a.h"\ntypedef int Number;\n#ifdef BAD\nint* bad = 0;\n#endif\n',
}


def tidy(checkout, files=None, flags="", source="a.cpp"):
    checkout.mkdir()
    for name, text in (FILES | (files or {})).items():
        (checkout / name).write_text(text)
    file = str(checkout / "a.cpp")
    command = f"clang++-19 -std=c++20 -I{checkout} {flags} -o a.o -c {file}"
    entry = {"directory": str(checkout), "file": file, "command": command}
    (checkout / "compile_commands.json").write_text(json.dumps([entry]))
    result = subprocess.run(
        [sys.executable, TIDY, "--cache", checkout.parent / "cache", "--build", ".", source],
        cwd=checkout,
        capture_output=True,
        text=True,
        check=False,
    )
    return result.returncode, result.stdout


def test_a_clean_result_serves_a_checkout_at_another_path(tmp_path):
    assert "a.cpp: " in tidy(tmp_path / "first")[1]
    assert tidy(tmp_path / "second") == (0, "1 of 1 files are clean\n")


@pytest.mark.parametrize(
    "change",
    [
        {"files": {"a.h": "inline int* excused = 0;\n"}},
        {"files": {".clang-tidy": CONFIG % ",modernize-use-using"}},
        {"flags": "-DBAD"},
    ],
    ids=["a comment in a header", "the configuration", "a flag"],
)
def test_a_change_is_checked_again_and_a_finding_is_not_cached(tmp_path, change):
    assert tidy(tmp_path / "clean")[0] == 0
    for name in ("changed", "again"):
        status, output = tidy(tmp_path / name, **change)
        assert status == 1
        assert "[modernize-use-" in output


def test_a_source_that_no_build_compiles_is_a_failure(tmp_path):
    status, output = tidy(tmp_path / "checkout", {"b.cpp": ""}, source="b.cpp")
    assert status == 1
    assert "b.cpp: no build compiles it" in output


def test_a_precompiled_header_is_left_out_so_that_a_missing_include_is_found(tmp_path):
    header, precompiled = tmp_path / "common.h", tmp_path / "common.pch"
    header.write_text("using Shared = int;\n")
    subprocess.run(
        ["clang++-19", "-std=c++20", "-xc++-header", header, "-o", precompiled], check=True
    )
    flags = f"-include-pch {precompiled}"
    assert tidy(tmp_path / "clean", flags=flags)[0] == 0
    status, output = tidy(tmp_path / "lacking", {"a.cpp": "Shared number;\n"}, flags)
    assert status == 1
    assert "unknown type name 'Shared'" in output
