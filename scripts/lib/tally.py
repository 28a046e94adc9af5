"""Sums up the test runs in a folder: for each, NAME.status (its exit code) and NAME.xml (JUnit)."""

import sys
from collections import Counter
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

Outcome = Literal["passed", "failed", "skipped"]


def outcome_of(case: ElementTree.Element) -> Outcome:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if case.find("skipped") is not None or case.get("status") == "notrun":
        return "skipped"
    return "passed"


def results_of(report: Path, status: int, *, filtered: bool) -> list[tuple[str, Outcome]]:
    try:
        cases = list(ElementTree.parse(report).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return [(f"exit code {status}, and no report", "failed")]
    results = [
        (f"{case.get('classname', '')} {case.get('name')}".strip(), outcome_of(case))
        for case in cases
    ]
    # A sanitizer, for one, can fail a program after its last test has passed.
    if status != 0 and all(outcome != "failed" for _, outcome in results):
        results.append((f"exit code {status}", "failed"))
    if not results and not filtered:
        results.append(("it holds no test", "failed"))
    return results


def main(folder: Path, *, filtered: bool) -> int:
    """With a filter, a run may rightly have no tests, as long as another has some."""
    total: Counter[Outcome] = Counter()
    for status in sorted(folder.glob("*.status")):
        report = status.with_suffix(".xml")
        results = results_of(report, int(status.read_text()), filtered=filtered)
        total.update(outcome for _, outcome in results)
        print(f"{status.stem:24}{len(results):5}")
        for name, outcome in results:
            if outcome != "passed":
                print(f"  {outcome}: {name}")
    if not total:
        print("no test ran")
        total["failed"] = 1
    print(f"\n{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), filtered="--filtered" in sys.argv))
