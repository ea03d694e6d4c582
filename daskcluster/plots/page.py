"""The frame of a self-contained HTML page, and pictures inside it."""

import base64
import io
from collections.abc import Callable
from html import escape
from typing import Any

from matplotlib.figure import Figure

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #212529; background: #fff;
       max-width: 1040px; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #dee2e6 }
table { border-collapse: collapse; display: block; overflow-x: auto; margin: 1rem 0;
        font-variant-numeric: tabular-nums }
th, td { padding: .15rem .7rem; text-align: right; border-bottom: 1px solid #f1f3f5 }
.words th, .words td { text-align: left; vertical-align: top; padding: .35rem .7rem }
.words .figure { text-align: right; white-space: nowrap }
.words .ids { white-space: nowrap; font-size: .9em }
.chip { display: inline-block; width: .8em; height: .8em; margin-right: .5em; border-radius: 2px }
.lead { font-size: 1.2em }
.aside { color: #5c636a; font-size: .9em }
img { max-width: 100%; height: auto }
"""
# The page needs no script and no network, so the browser is told to allow neither.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def picture(
    description: str,
    draw: Callable[[Any], Any],
    size: tuple[float, float],
    grid: tuple[int, int] = (1, 1),
) -> str:
    figure = Figure(size, layout="constrained")
    png = io.BytesIO()
    draw(figure.subplots(*grid))
    figure.savefig(png, format="png", dpi=150)
    encoded = base64.b64encode(png.getvalue()).decode()
    width = f"{size[0] * 92:.0f}"
    return f'<img alt="{description}" width="{width}" src="data:image/png;base64,{encoded}">'


def page(title: str, parts: list[str]) -> bytes:
    """`parts` are HTML already."""
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>"
    )
    body = "".join([f"<h1>{escape(title)}</h1>", *parts])
    return f'<!doctype html><html lang="en"><head>{head}</head>{body}</html>'.encode()
