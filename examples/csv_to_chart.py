"""Sums one column of a CSV file for each value of another, in a sandbox, and draws the sums.

Usage: csv_to_chart.py FILE.csv GROUP_COLUMN VALUE_COLUMN CHART.png

The sandbox has no network, so the code could as well be a model's.

On a new server, first wait for the template: airlock run -t code-interpreter-v1 -- true
"""

import base64
import sys
from pathlib import Path

from e2b_code_interpreter import Sandbox

ANALYSIS = """
import os
import matplotlib.pyplot as plt
import pandas as pd

group, value = os.environ["GROUP"], os.environ["VALUE"]
table = pd.read_csv("data.csv", usecols=[group, value], dtype={group: str, value: float})
sums = table.groupby(group)[value].sum().sort_values(ascending=False)
sums.plot.bar(title=f"{value} by {group}", rot=0)
plt.show()
sums.reset_index()
"""


def main(csv: Path, group: str, value: str, picture: Path) -> None:
    with Sandbox.create(allow_internet_access=False) as sandbox:
        sandbox.files.write("data.csv", csv.read_bytes())
        execution = sandbox.run_code(ANALYSIS, envs={"GROUP": group, "VALUE": value})
    if execution.error:
        sys.exit(f"{execution.error.name}: {execution.error.value}")

    for result in execution.results:
        if result.png:
            picture.write_bytes(base64.b64decode(result.png))
        if result.data:
            for name, total in zip(result.data[group], result.data[value], strict=True):
                print(f"{name}: {total:.15g}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [csv, group, value, picture]:
            main(Path(csv), group, value, Path(picture))
        case _:
            sys.exit(__doc__)
