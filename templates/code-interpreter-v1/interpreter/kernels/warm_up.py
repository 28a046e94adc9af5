"""Loads what the first table, chart and traceback would, and defines no name for later cells."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.core.getipython import get_ipython


def run() -> None:
    shell = get_ipython()
    assert shell and shell.display_formatter
    frame = pd.DataFrame({"x": np.random.default_rng().random(3)})
    figure, axes = plt.subplots()
    frame.plot(ax=axes, title="x")
    for value in (frame, figure):
        shell.display_formatter.format(value)
    plt.close(figure)
    try:
        frame["y"]
    except KeyError:
        shell.InteractiveTB.structured_traceback(*sys.exc_info())
