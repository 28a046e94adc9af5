"""Adds tables, charts and JSON to what IPython shows of a value."""

import contextlib
import json
import sys
from collections.abc import Callable
from typing import Any

from IPython.core.formatters import DisplayFormatter

MAX_TABLE_CELLS = 1_000_000

Bundle = dict[str, Any]


def is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing: there is no value of a class that was never loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def table_of(frame: Any) -> dict[str, Any]:
    options = {"date_format": "iso", "double_precision": 15, "default_handler": str}
    return {
        str(name): column.astype(object).where(column.abs() < float("inf"), None).tolist()
        if column.dtype.kind == "f"
        else json.loads(column.to_json(orient="values", **options))
        for name, column in frame.items()
    }


def chart_of(figure: Any) -> Any:
    from e2b_charts import chart_figure_to_dict
    from pydantic_core import to_json

    chart = chart_figure_to_dict(figure)
    return json.loads(to_json(chart, inf_nan_mode="null", fallback=lambda number: number.item()))


def more_formats(value: object) -> Bundle:
    if type(value) is str:
        return {"text/plain": value.encode(errors="replace").decode()}
    if isinstance(value, dict | list):
        return {"application/json": json.loads(json.dumps(value), parse_constant=lambda _: None)}
    if is_a(value, "pandas", "DataFrame") and getattr(value, "size", 0) <= MAX_TABLE_CELLS:
        return {"application/vnd.airlock.table+json": table_of(value)}
    if is_a(value, "matplotlib.figure", "Figure") and (chart := chart_of(value)):
        return {"application/vnd.airlock.chart+json": chart}
    return {}


def install(formatter: DisplayFormatter) -> None:
    usual_formats: Callable[..., tuple[Bundle, Bundle]] = formatter.format

    def all_formats(value: object, *arguments: Any, **options: Any) -> tuple[Bundle, Bundle]:
        bundle, metadata = usual_formats(value, *arguments, **options)
        # A value that fits none of ours must not fail its cell.
        with contextlib.suppress(Exception):
            bundle |= more_formats(value) if bundle else {}
        return bundle, metadata

    formatter.format = all_formats  # type: ignore[method-assign, assignment]
