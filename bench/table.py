"""Rows as a Markdown table."""

from rows import Row, Samples

HEAD = (
    "| What | Airlock | Beside | Peer | Ratio | Target | |\n"  #
    "|---|--:|---|--:|--:|---|---|"
)


def number(value: float) -> str:
    """Three digits, with no exponent."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}" if value else "0"


def summary(samples: Samples | None, unit: str) -> str:
    """The median, then the 10th to the 90th percentile, the count and the failures."""
    if samples is None:
        return ""
    text, details = "", []
    if samples.values:
        text = f"{number(samples.median)} {unit}".rstrip()
    if len(samples.values) > 1:
        low, high = (number(samples.percentile(share)) for share in (0.1, 0.9))
        details.append(f"{low} to {high}, n={len(samples.values)}")
    if samples.failures:
        details.append(f"{samples.failures} failed")
    return f"{text} ({', '.join(details)})".lstrip() if details else text


def figure(row: Row) -> str:
    if row.figure is None or row.peer is None:
        return ""
    return f"{row.figure:+.2f} {row.unit}" if row.by == "difference" else number(row.figure)


def target(row: Row) -> str:
    if row.target is None:
        return ""
    has_unit = row.by == "difference" or row.peer is None
    return f"{row.target.relation} {row.target.bound:g} {row.unit if has_unit else ''}".rstrip()


def line(row: Row) -> str:
    cells = [
        row.name,
        summary(row.ours, row.unit),
        row.beside,
        summary(row.peer, row.unit),
        figure(row),
        target(row),
        ": ".join(filter(None, [row.verdict, " ".join(row.note.split())])),
    ]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
