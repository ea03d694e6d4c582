"""One self-contained HTML page about a run."""

import base64
import io
from collections.abc import Callable
from html import escape
from typing import Any

from matplotlib.figure import Figure

from daskcluster import plots
from daskcluster.base.display import facts_table, frame_table
from daskcluster.base.result import Result
from daskcluster.io.origin import check_apart
from daskcluster.io.paths import AnyPath, check_ending, public
from daskcluster.io.stores.publishing import new_file
from daskcluster.io.stores.run_store import opened_run
from daskcluster.methods.registry import load_result
from daskcluster.methods.select_k.choice import Choice

_MOST_ROWS = 100
_MOST_COLUMNS = 30
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #212529; background: #fff;
       max-width: 1040px; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #dee2e6 }
table { border-collapse: collapse; display: block; overflow-x: auto; margin: 1rem 0;
        font-variant-numeric: tabular-nums }
th, td { padding: .15rem .7rem; text-align: right; border-bottom: 1px solid #f1f3f5 }
img { max-width: 100%; height: auto }
"""
# The page needs no script and no network, so the browser is told to allow neither.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _picture(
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


def _centers_table(result: Result) -> str:
    import pandas as pd

    n_clusters, n_features = result.centers.shape
    if n_features > _MOST_COLUMNS or result.features.labelled:
        return ""
    names = result.features.names or [f"feature {i}" for i in range(n_features)]
    table = pd.DataFrame(result.centers, columns=names).rename_axis(index="cluster")
    table.insert(0, "rows", result.sizes, allow_duplicates=True)
    more = f"<p>The first {_MOST_ROWS} of {n_clusters:,} clusters.</p>" * (n_clusters > _MOST_ROWS)
    return "<p>Centres, in the original units:</p>" + frame_table(table[:_MOST_ROWS]) + more


def _clusters_section(result: Result, X: Any) -> list[str]:
    parts = ["<h2>Clusters</h2>"]
    if result.labels is not None and len(result.labels.rows.dims) == 2:
        n_clusters = len(result.sizes)
        parts.append(
            _picture(
                "Map of labels",
                lambda ax: plots.label_map(result.placed_labels(), ax, n_clusters=n_clusters),
                (11, 5.5),
            )
        )
    if X is not None:
        parts.append(
            _picture("Rows by cluster", lambda ax: plots.clusters(result, X, ax), (8, 5.5))
        )
    parts.append(_picture("Cluster sizes", lambda ax: plots.cluster_sizes(result, ax), (4, 4)))
    if result.centers is not None:
        parts += [
            _picture("Centres", lambda ax: plots.centers(result, ax), (7, 4)),
            _centers_table(result),
        ]
    return parts


def _describe_making(attrs: dict[str, Any]) -> dict[str, Any]:
    versions = {"daskcluster": attrs["daskcluster_version"]} | attrs["library_versions"]
    groups = {"Settings": "settings", "Choice of k": "selection", "Reading": "reading"}
    facts = {
        title: ", ".join(f"{key}={value!r}" for key, value in group.items() if value is not None)
        for title, name in groups.items()
        if (group := attrs.get(name))
    }
    return facts | {
        "Seed": attrs["seed"],
        "Input fingerprint": attrs["fingerprint"],
        "Versions": ", ".join(f"{name} {number}" for name, number in versions.items()),
    }


def write_report(run: AnyPath, path: AnyPath, X: Any = None, *, overwrite: bool = False) -> None:
    """Write a page about a run store or a saved model. With `X`, it also shows some rows."""
    check_apart(path, run, X)
    check_ending(path, "a web page", ".html", ".htm")
    with new_file(path, overwrite) as file:
        result = load_result(run)
        title = escape(public(run))
        with opened_run(run) as store:
            choice = Choice.from_store(store, result) if "selection" in store.attrs else None
            making = _describe_making(store.attrs)
        parts = [f"<h1>{title}</h1>", facts_table({"Method": result.method.name} | result.facts())]
        if choice is not None:
            parts += [
                f"<h2>Why k = {choice.best_k}</h2>",
                choice.notes_html(),
                _picture("Scores against k", choice.plot, (11, 6), grid=(2, 3)),
                "<details><summary>The scores as a table</summary>",
                f"{frame_table(choice.scores, choice.best_k)}</details>",
            ]
        parts += _clusters_section(result, X)
        parts += ["<h2>How it was made</h2>", facts_table(making)]
        head = (
            f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{title}</title><style>{_STYLE}</style>"
        )
        page = f'<!doctype html><html lang="en"><head>{head}</head>{"".join(parts)}</html>'
        file.write(page.encode())
