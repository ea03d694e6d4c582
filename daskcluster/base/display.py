"""Numbers and tables for people to read. All text is escaped on its way into HTML."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np


def number(value: Any) -> str:
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if np.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.5g}"


def rough(first: float, second: float) -> list[str]:
    """Return two numbers with three digits, or with as many as tell them apart."""
    gap = abs(first - second) or 1
    digits = int(np.clip(np.log10(max(abs(first), abs(second), gap) / gap) + 2.5, 3, 12))
    return [
        f"{v:,.0f}" if 10**digits <= abs(v) + 0.5 < 1e15 else f"{v:,.{digits}g}"
        for v in (first, second)
    ]


def facts_table(facts: Mapping[str, Any], caption: str = "") -> str:
    left = 'style="text-align: left"'
    rows = (
        f"<tr><th {left}>{escape(k)}</th><td {left}>{escape(str(v))}</td></tr>"
        for k, v in facts.items()
    )
    heading = f"<p><code>{escape(caption)}</code></p>" if caption else ""
    return f"{heading}<table>{''.join(rows)}</table>"


def frame_table(frame: Any, marked: Any = None) -> str:
    """Return a pandas table of numbers as HTML, with the row whose index is `marked` in bold."""
    head = "".join(f"<th>{escape(str(name))}</th>" for name in [frame.index.name, *frame.columns])
    rows = []
    for index, *values in frame.itertuples():
        style = ' style="font-weight: bold; background: #ffd54f55"' if index == marked else ""
        cells = "".join(f"<td>{number(value)}</td>" for value in values)
        rows.append(f"<tr{style}><th>{escape(str(index))}</th>{cells}</tr>")
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
