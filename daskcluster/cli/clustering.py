"""The commands that fit k-means and label rows."""

from typing import Any

import click

import daskcluster as dc
from daskcluster.cli import options
from daskcluster.cli.running import running
from daskcluster.engine.progress import logger

Options = dict[str, Any]


def _open(source: str, reading: Options, output: Options) -> "dc.Samples":
    """Find mistakes in the input and the output before any worker starts."""
    from daskcluster.io.zarr_writing import check_output

    samples = dc.open_samples(source, **reading)
    check_output(**output)
    return samples


def _write(output: Options, model: Any, labels: Any, choice: Any = None) -> None:
    from daskcluster.io.run_store import write_run

    logger.info("labelling every row")
    write_run(output["path"], model, labels, choice, overwrite=output["overwrite"])
    logger.info("wrote %s", output["path"])


@click.command()
@options.source
@click.option("--k", "n_clusters", type=options.COUNT, required=True, help="How many clusters.")
@options.output
@click.option("--n-init", type=options.COUNT, default=1, help="Restarts; the best is kept.")
@options.fitting
@options.reading
@options.workers
def kmeans(
    source: str, output: Options, fitting: Options, reading: Options, workers: Options, **rest: Any
) -> None:
    """Cluster INPUT into k groups."""
    samples = _open(source, reading, output)
    with running(**workers):
        model = dc.KMeans(**fitting, **rest).fit(samples)
        _write(output, model, model.labels_)
    ending = "converged" if model.converged_ else "NOT converged; raise --max-iter"
    sizes = model.cluster_sizes_
    click.echo(f"{model.n_clusters} clusters of {sizes.min():,} to {sizes.max():,} rows")
    click.echo(f"Inertia: {model.inertia_:.8g}")
    click.echo(f"Iterations on all rows: {model.n_iter_} ({ending})")
    if model.n_omitted_:
        click.echo(f"Rows left out for missing values: {model.n_omitted_:,}")


@click.command("select-k")
@options.source
@click.option("--k", type=options.parse_ks, default="2:20", metavar="FIRST:LAST", help="Inclusive.")
@options.output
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
    type=options.parse_view,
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
@options.reading
@options.workers
def select_k(
    source: str, output: Options, fitting: Options, reading: Options, workers: Options, **rest: Any
) -> None:
    """Choose the number of clusters in INPUT, and label it."""
    samples = _open(source, reading, output)
    with running(**workers):
        choice = dc.select_k(samples, **fitting, **rest)
        _write(output, choice.model, choice.labels, choice)
    click.echo(choice)


@click.command()
@click.argument("run")
@options.source
@options.output
@click.option(
    "--nan",
    type=click.Choice(["raise", "omit"]),
    help="Stop at rows with missing values, or label them -1.  [default: as in RUN]",
)
@options.reading
@options.workers
def predict(
    run: str, source: str, nan: str | None, output: Options, reading: Options, workers: Options
) -> None:
    """Label INPUT with the model in RUN."""
    model = dc.load(run)
    model.nan = nan or model.nan
    samples = _open(source, reading, output)
    with running(**workers):
        _write(output, model, model.predict(samples))
    click.echo(f"Labelled {samples.shape[0]:,} rows")
