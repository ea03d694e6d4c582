"""One page that explains a run: first what was found, and then how."""

from functools import partial
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from daskcluster import plots
from daskcluster.base.describing import describe, describe_fit
from daskcluster.base.display import facts_table, frame_table, number
from daskcluster.base.result import Result
from daskcluster.io.origin import check_apart
from daskcluster.io.paths import AnyPath, check_ending, public
from daskcluster.io.samples import Samples
from daskcluster.io.stores.publishing import new_file
from daskcluster.io.stores.run_store import opened_run
from daskcluster.methods.registry import load_result
from daskcluster.methods.select_k.choice import Choice
from daskcluster.plots.page import page, picture
from daskcluster.plots.profiles import MOST_CLUSTERS, draw_effects, effects_size, layout_of
from daskcluster.plots.style import cluster_colors
from daskcluster.plots.summaries import scores_layout

_MOST_COLUMNS = 30
_COLOR_KEY = (
    "Red is above the average of all rows, and blue below. Half a standard deviation is a clear "
    "difference; one is a large one."
)
_NOTES = {
    "summary": "Each cluster is set against all rows.",
    "spread": "Spread is its rows' mean distance from its centre: small if they are alike.",
    "typical_rows": "Typical rows are those nearest that centre.",
}
_PERCENT = "{:.1%}".format
# The overview's columns: their headings, and how a cell is written.
_OVERVIEW: dict[str, tuple[str, Any]] = {
    "share": ("Share", _PERCENT),
    "weighted_share": ("By weight", _PERCENT),
    "rows": ("Rows", number),
    "summary": ("What sets it apart", str),
    "spread": ("Spread", "{:,.3g}".format),
    "typical_rows": (
        "Typical rows",
        lambda ids: "\n".join(str(i).removesuffix(" 00:00:00") for i in ids),
    ),
}


def _paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>'


def _lead(table: pd.DataFrame, choice: Choice | None, n_noise: int) -> str:
    shares = table["share"]
    text = (
        f"{table['rows'].sum():,} rows fall into {len(table):,} cluster{'s' * (len(table) != 1)}."
    )
    if len(table) > 1:
        text += (
            f" The largest holds {shares.max():.1%} of them, and the smallest {shares.min():.1%}."
        )
    if n_noise:
        text += f" {n_noise:,} more are noise, which lies in no cluster and has label -1."
    if choice is not None and not choice.has_structure:
        text += (
            " The rows look like one cloud, so any clusters are slices of it, not separate groups."
        )
    elif choice is not None:
        text += f" That number was chosen from the data, and the choice is {choice.certainty}."
    return _paragraph(text, "lead")


def _overview(table: pd.DataFrame) -> list[str]:
    names = [name for name in _OVERVIEW if name in table]
    kinds = dict.fromkeys(names, "figure") | {"summary": "", "typical_rows": "ids"}
    lines = [
        "<th>Cluster</th>"
        + "".join(f'<th class="{kinds[n]}">{_OVERVIEW[n][0]}</th>' for n in names)
    ]
    colors = cluster_colors(len(table))
    columns = {name: table[name].iloc[:MOST_CLUSTERS].map(_OVERVIEW[name][1]) for name in names}
    for cluster in range(min(len(table), MOST_CLUSTERS)):
        chip = f'<span class="chip" style="background: {to_hex(colors[cluster])}"></span>'
        texts = {name: escape(columns[name][cluster]).replace("\n", "<br>") for name in names}
        cells = "".join(f'<td class="{kinds[name]}">{text}</td>' for name, text in texts.items())
        lines.append(f"<th>{chip}{cluster}</th>{cells}")
    notes = [_NOTES[name] for name in names if name in _NOTES]
    if len(table) > MOST_CLUSTERS:
        notes.insert(0, f"These are the first {MOST_CLUSTERS} of {len(table):,} clusters.")
    rows = "".join(f"<tr>{line}</tr>" for line in lines)
    return [f'<table class="words">{rows}</table>', _paragraph(" ".join(notes), "aside")]


def _map(result: Result, samples: Samples | None) -> list[str]:
    """A saved model holds no labels, so its map is of the rows being described."""
    if result.labels is not None and len(result.labels.rows.dims) == 2:
        labels = result.placed_labels()
    elif samples is not None and len(samples.rows.dims) == 2:
        labels = result.predict(samples)
    else:
        return []
    draw = partial(plots.label_map, labels, n_clusters=len(result.sizes))
    return [picture("Map of labels", draw, (11, 5.5))]


def _heat_map(effects: pd.DataFrame, title: str) -> str:
    draw = partial(draw_effects, effects.to_numpy(), list(effects), title=title)
    return picture(title, draw, effects_size(*effects.shape))


def _features(result: Result, table: pd.DataFrame, samples: Samples | None) -> list[str]:
    parts = []
    if result.centers is not None and (layout := layout_of(result))[0] != "effects":
        parts.append(picture("Centres", partial(plots.centers, result), layout[1]))
    elif "effect" in table:
        parts.append(_heat_map(table["effect"], "Each cluster against all rows"))
        parts.append(_paragraph(_COLOR_KEY, "aside"))
    if "mean" in table and result.n_features <= _MOST_COLUMNS and not result.features.labelled:
        what = "Centres" if samples is None else "Averages"
        parts += [
            _paragraph(f"{what}, in the original units:"),
            frame_table(table["mean"][:MOST_CLUSTERS]),
        ]
    if samples is not None:
        parts.append(
            picture("Rows by cluster", lambda ax: plots.clusters(result, samples, ax), (7, 4.6))
        )
    parts.append(picture("Cluster sizes", partial(plots.cluster_sizes, result), (4, 4.6)))
    if len(result.fitted.get("linkage_matrix_", ())):
        parts.append(picture("Dendrogram", partial(plots.dendrogram, result), (11, 4.6)))
    return ["<h2>How they differ</h2>", *parts]


def _unused(table: pd.DataFrame) -> list[str]:
    if "other" not in table:
        return []
    effects = table["other_effect"]
    means = table["other"]
    # The share of a column's variance that lies between the clusters.
    explained = (effects**2).mul(table["share"], axis=0).sum().round(9)
    name = explained.idxmax()
    text = "These columns played no part in forming the clusters, so they are a check on them. "
    text += (
        f"The one that differs most is {name}: it is highest in cluster {means[name].idxmax()}, "
        f"and lowest in cluster {means[name].idxmin()}."
        if explained.max() >= 0.01
        else "None differs much between them."
    )
    shown = [name for name in means if name in explained.nlargest(_MOST_COLUMNS)]
    return [
        "<h2>Columns that were not used</h2>",
        _paragraph(text),
        _heat_map(effects[shown], "Unused columns against all rows"),
        _paragraph("Averages; for a category, the share of the cluster's rows that are in it:"),
        frame_table(means[shown][:MOST_CLUSTERS].round(4)),
    ]


def _left_out(result: Result) -> list[str]:
    fitted = result.fitted
    facts = {}
    if n_omitted := fitted["n_omitted_"]:
        flaws = ["have missing values"] * (result.method.nan != "raise")
        flaws += ["are all zeros"] * result.method.distance.is_of_directions
        facts["Rows"] = f"{n_omitted:,}, which {' or '.join(flaws)}. They have label -1."
    if np.any(dropped := fitted.get("dropped_features_", False)):
        names = np.array(result.features.feature_names())[dropped]
        facts["Features"] = (
            f"{len(names):,} that have no values or no weight, such as {'; '.join(names[:3])}"
        )
    if columns := result.input_notes.get("left_out"):
        facts["Columns"] = ", ".join(f"{name} ({why})" for name, why in columns.items())
    if result.method.nan == "impute":
        facts["Gaps"] = (
            "Each missing value of a row that has others was taken as its feature's mean."
        )
    if (shares := fitted.get("explained_variance_ratio_")) is not None:
        lost = max(1 - shares.sum(), 0)
        facts["Detail"] = f"{lost:.1%} of the variance, beyond {len(shares):,} principal components"
    nothing = "Nothing." if result.input_notes else "No rows. This run does not record its columns."
    return ["<h2>What was left out</h2>", facts_table(facts) if facts else _paragraph(nothing)]


def _why_k(choice: Choice | None) -> list[str]:
    if choice is None:
        return []
    return [
        f"<h2>Why k = {choice.best_k}</h2>",
        choice.notes_html(),
        picture("Scores against k", choice.plot, *scores_layout(choice)),
        "<details><summary>The scores as a table</summary>",
        f"{frame_table(choice.scores, choice.best_k)}</details>",
    ]


def _making(result: Result, attrs: dict[str, Any]) -> list[str]:
    notes = result.input_notes
    reading = {"format": notes.get("format"), "files": notes.get("n_files")}
    groups = {
        "Settings": attrs["settings"],
        "Choice of k": attrs.get("selection", {}),
        "Reading": reading | result.reading | notes.get("options", {}),
    }
    texts = {
        title: ", ".join(f"{key}={value!r}" for key, value in group.items() if value is not None)
        for title, group in groups.items()
    }
    versions = {"daskcluster": attrs["daskcluster_version"]} | attrs["library_versions"]
    facts = {"Method": result.method.name} | result.facts() | {k: v for k, v in texts.items() if v}
    facts |= {
        "Seed": attrs["seed"],
        "Input fingerprint": attrs["fingerprint"],
        "Versions": ", ".join(f"{name} {release}" for name, release in versions.items()),
    }
    return ["<h2>How it was made</h2>", facts_table(facts)]


def _findings(result: Result, samples: Samples | None, choice: Choice | None) -> list[str]:
    if not len(result.sizes):
        return [_paragraph("No cluster was found: every row is noise, with label -1.", "lead")]
    table = describe_fit(result) if samples is None else describe(result, samples)
    n_noise = result.fitted.get("n_noise_", 0)
    if samples is not None and not (n_noise and result.has_fitted(samples)):
        n_noise = 0  # the fit's count is not that of other rows
    parts = [_lead(table, choice, n_noise), *_overview(table), *_map(result, samples)]
    return [*parts, *_features(result, table, samples), *_unused(table)]


def write_report(
    run: AnyPath, path: AnyPath, X: Any = None, *, overwrite: bool = False, **reading: Any
) -> None:
    """Write a page that explains a run store or a saved model.

    With `X`, it describes those rows, and adds typical ones and a table's unused columns. `X` is
    read as the fitted input was, unless keywords of `open_samples` say otherwise.
    """
    check_apart(path, run, X)
    check_ending(path, "a web page", ".html", ".htm")
    with new_file(path, overwrite) as file:
        result = load_result(run)
        with opened_run(run) as store:
            choice = Choice.from_store(store, result) if "selection" in store.attrs else None
        samples = None if X is None else result.open_again(X, **reading)
        parts = [*_findings(result, samples, choice), *_left_out(result)]
        parts += [*_why_k(choice), *_making(result, store.attrs)]
        file.write(page(public(run), parts))
