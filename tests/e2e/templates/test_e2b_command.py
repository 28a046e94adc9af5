"""E2B's own command line."""

import json
import re
import subprocess

from support.images import TOOLS
from support.waiting import patience


def test_it_builds_a_template_and_runs_a_sandbox_of_it(works, tmp_path, monkeypatch):
    def e2b(line, *more):
        command = [TOOLS / "e2b-cli/node_modules/.bin/e2b", *line.split(), *more]
        result = subprocess.run(
            command,
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=patience(600),
            check=False,
        )
        assert result.returncode == 0, result
        return result.stdout

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NO_UPDATE_NOTIFIER", "1")
    (tmp_path / "word").write_text("built\n")
    (tmp_path / "e2b.Dockerfile").write_text("FROM busybox\nCOPY word /word\nENV MORE=too\n")
    e2b("template create theirs --cpu-count 1 --memory-mb 256")
    assert ["theirs"] in [
        each["aliases"] for each in json.loads(e2b("template list --format json"))
    ]

    e2b("sandbox create --detach theirs")
    (sandbox,) = works.sandboxes()
    assert e2b(f"sandbox exec {sandbox}", "cat /word; echo $MORE") == "built\ntoo\n"
    e2b(f"sandbox pause {sandbox}")
    assert re.search(rf"{sandbox}.*theirs", e2b("sandbox list --state paused"))
    e2b(f"sandbox resume {sandbox}")
    assert "running" in e2b(f"sandbox logs {sandbox}")
    e2b(f"sandbox kill {sandbox}")
    assert works.sandboxes() == set()
    e2b("template delete --yes theirs")
    assert "theirs" not in e2b("template list")
