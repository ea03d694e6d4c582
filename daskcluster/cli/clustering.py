"""The commands that fit k-means and label rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

import daskcluster as dc
from daskcluster.cli import options
from daskcluster.cli.running import running
from daskcluster.engine.progress import logger
from daskcluster.io.paths import table_format

Options = dict[str, Any]


def check_outputs(output: Options, table: str | None, *inputs: str) -> None:
    """Find mistakes in the outputs before any work starts."""
    from daskcluster.io.staging import check_apart, check_output

    if table and not table_format(table):
        raise dc.InputError(f"--table is {table}; it must end in .parquet, .csv or .tsv.")
    for path in filter(None, [output["path"], table]):
        check_apart(path, *inputs)
        check_output(path, output["overwrite"], is_file=bool(table_format(path)))


def _write_results(output: Options, table: str | None, write: Callable[..., None]) -> None:
    for path in filter(None, [output["path"], table]):
        logger.info("writing %s", path)
        write(path, overwrite=output["overwrite"])


def fit_and_write(
    estimator: str,
    source: str,
    table: str | None,
    output: Options,
    preparing: Options,
    reading: Options,
    workers: Options,
    **settings: Any,
) -> None:
    check_outputs(output, table, source)
    with running(source, **workers):
        samples = dc.open_samples(source, **reading)
        model = getattr(dc, estimator)(**preparing, **settings).fit(samples)
        _write_results(output, table, partial(model._write_fitted, samples))
    for name, fact in model._facts().items():
        click.echo(f"{name}: {fact}")


@click.command()
@options.source
@click.option("--k", "n_clusters", type=options.COUNT, required=True, help="How many clusters.")
@options.output
@options.table
@click.option("--n-init", type=options.COUNT, default=1, help="Restarts; the best is kept.")
@options.fitting
@options.preparing
@options.reading
@options.workers
def kmeans(fitting: Options, **rest: Any) -> None:
    """Cluster INPUT into k groups."""
    fit_and_write("KMeans", **fitting, **rest)


@click.command("select-k")
@options.source
@click.option("--k", type=options.parse_ks, default="2:20", metavar="FIRST:LAST", help="Inclusive.")
@options.output
@options.table
@click.option(
    "--criterion",
    type=click.Choice(
        ["view_field", "calinski_harabasz", "davies_bouldin", "silhouette", "inertia"]
    ),
    default="view_field",
    help="The score that chooses k.",
)
@click.option(
    "--view",
    type=options.auto_or_number,
    default="auto",
    metavar="auto|K",
    help="How coarsely to look: from the data, or K times the smallest feature range.",
)
@click.option("--view-distance", type=float, help="The same as a distance, instead of --view.")
@click.option("--balance", type=float, default=0.0, help="Penalty on unequal cluster radii.")
@click.option(
    "--keep",
    type=click.Choice(["converged", "best-round"]),
    default="converged",
    help="Keep each k's restart of least inertia, or its round of best view-field score.",
)
@click.option("--n-init", type=options.COUNT, default=3, help="Restarts for each k.")
@options.fitting
@options.preparing
@options.reading
@options.workers
def select_k(
    source: str,
    table: str | None,
    output: Options,
    fitting: Options,
    reading: Options,
    workers: Options,
    **rest: Any,
) -> None:
    """Choose the number of clusters in INPUT, and label it."""
    check_outputs(output, table, source)
    with running(source, **workers):
        samples = dc.open_samples(source, **reading)
        choice = dc.select_k(samples, **fitting, **rest.pop("preparing"), **rest)
        _write_results(output, table, partial(choice.model._write_fitted, samples, choice=choice))
    click.echo(choice)


@click.command()
@click.argument("run")
@options.source
@options.output
@options.table
@click.option(
    "--nan",
    type=click.Choice(["raise", "omit"]),
    help="Stop at rows with missing values, or label them -1.  [default: as in RUN]",
)
@options.reading
@options.workers
def predict(
    run: str,
    source: str,
    nan: str | None,
    table: str | None,
    output: Options,
    reading: Options,
    workers: Options,
) -> None:
    """Label INPUT with the model in RUN."""
    check_outputs(output, table, source, run)
    with running(source, **workers):
        model = dc.load(run)
        model.nan = nan or model.nan
        samples = model._open_new(source, **reading)
        _write_results(output, table, partial(model.write_labels, samples))
    click.echo(f"Labelled {samples.shape[0]:,} rows")
