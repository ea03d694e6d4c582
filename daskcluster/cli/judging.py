"""The commands that score a run and report on it."""

from pathlib import Path
from typing import Any

import click

import daskcluster as dc
from daskcluster.cli import options
from daskcluster.cli.job import Job
from daskcluster.methods.registry import load_result

_EXACT_ROWS = 200_000
_LOWER_IS_BETTER = ("davies_bouldin", "clustering_error")
_CSV_OPTIONS = ("sheet", "delimiter", "header_line", "skip_rows", "encoding")


def _labels_of(samples: Any, labels: Any, result: Any) -> Any:
    """Return a run's labels for these rows; or, without ids, refuse rows that it did not label."""
    from daskcluster.io.ids import places_by_id

    values = labels.in_order_of(samples.rows)
    if result.labels is None or places_by_id(labels.rows, samples.rows) is not None:
        return values
    if (result.label(samples).values == values).all():
        return values
    # A solver's own labels for its rows need not be those that its rule would give them.
    if not result.has_fitted(samples):
        raise dc.InputError(
            "INPUT is not the data that RUN labelled, or is in another order, and no ids say "
            "which row is which. Give that data, or label this with predict first."
        )
    return values


@click.command()
@click.argument("run")
@options.optional_source
@click.option("--truth", metavar="PATH", help="A file of true labels.  [default: INPUT]")
@click.option("--truth-column", metavar="NAME", help="The column or variable of true labels.")
@click.option(
    "--sample-size",
    type=click.IntRange(min=2),
    help=f"Rows to draw for silhouette and Dunn; needed beyond {_EXACT_ROWS:,}.",
)
@options.reading
@options.job
def score(
    run: str,
    source: Any,
    truth: str | None,
    truth_column: str | None,
    sample_size: int | None,
    reading: dict[str, Any],
    job: Job,
) -> None:
    """Score the labels in RUN: by the rows of INPUT, against true labels, or both."""
    from daskcluster.base.display import number
    from daskcluster.io.file_sets import gathered
    from daskcluster.io.label_files import read_labels
    from daskcluster.metrics.external import contingency, scores_of

    if not (source or truth):
        raise dc.InputError("Give INPUT, or true labels with --truth, or both.")
    scores: dict[str, float] = {}
    with job.running(run):
        result = load_result(run)
        samples = result.open_new(source, **reading) if source else None
        if samples and sample_size is None and samples.shape[0] > _EXACT_ROWS:
            raise dc.InputError(
                f"Silhouette and Dunn compare all pairs of the {samples.shape[0]:,} rows. "
                f"Pass --sample-size 20000, or --sample-size {samples.shape[0]} for exact values."
            )
        if result.labels is None and samples is None:
            raise dc.InputError(f"{run} holds a model but no labels. Give INPUT for it to label.")
        if job.dry_run:
            from daskcluster.base.planning import plan_passes

            if samples is None:
                raise dc.InputError("A dry run plans the passes over INPUT; give that too.")
            pairs = min(sample_size or _EXACT_ROWS, samples.shape[0]) * samples.shape[1] * 16
            return job.print_plan(plan_passes(samples, 4, workspace=pairs))
        labels = result.labels or result.label(samples)
        if truth or truth_column:
            table_options = {} if truth else {name: reading[name] for name in _CSV_OPTIONS}
            classes = read_labels(
                truth or gathered(source), truth_column, labels.rows, **table_options
            )
            scores |= scores_of(contingency(classes, labels))
        if samples:
            metric = {k: v for k, v in result.method.settings().items() if k in ("metric", "p")}
            metric = {} if result.method.distance.radius else metric  # places go by their chords
            rows = result.preprocessed(samples), _labels_of(samples, labels, result)
            scores = dc.metrics.internal_scores(*rows, sample_size=sample_size, **metric) | scores
        left_out = float((labels.values < 0).mean())
    better = dict.fromkeys(scores, "higher") | dict.fromkeys(_LOWER_IS_BETTER, "lower")
    lines = (f"{n:<24}{number(value):>12}   {better[n]} is better" for n, value in scores.items())
    note = [f"{left_out:.2%} of the rows have label -1, and are left out."] if left_out else []
    job.print_result("\n".join([*lines, *note]), **scores, left_out_share=left_out)


@click.command()
@click.argument("run")
@options.optional_source
@click.option("--out", metavar="PATH", help="The page to write.  [default: RUN, ending in .html]")
@click.option("--overwrite", is_flag=True, help="Replace an earlier page.")
@options.reading
@options.small_job
def report(
    run: str, source: Any, out: str | None, overwrite: bool, reading: dict[str, Any], job: Job
) -> None:
    """Write one HTML page that explains RUN. With INPUT it adds typical rows and unused columns."""
    from daskcluster.plots.report import write_report

    if not out:
        out = "report.html" if "://" in run else str(Path(run).absolute().with_suffix(".html"))
    with job.running(run):
        given = {name: value for name, value in reading.items() if options.is_given(name)}
        write_report(run, out, source, overwrite=overwrite, **given)
    job.print_result(f"Wrote {out}", out=out)
