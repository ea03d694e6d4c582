"""The commands that fit k-means and label rows."""

from functools import partial
from typing import Any

import click

import daskcluster as dc
from daskcluster.cli import options
from daskcluster.cli.fitting import Options, Outputs, describe, fit_and_write
from daskcluster.cli.job import Job
from daskcluster.methods.registry import load_result, method_named
from daskcluster.methods.select_k import CRITERIA, KEEPS


@click.command()
@options.source
@click.option("--k", "n_clusters", type=options.COUNT, required=True, help="How many clusters.")
@options.output
@options.table
@click.option("--n-init", type=options.COUNT, default=1, help="Restarts; the best is kept.")
@click.option("--max-size", type=options.COUNT, help="The most rows in a cluster.")
@options.fitting
@options.preparing
@options.reading
@options.long_job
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
    type=click.Choice(list(CRITERIA)),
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
    type=click.Choice(KEEPS),
    default="converged",
    help="Keep each k's restart of least inertia, or its round of best view-field score.",
)
@click.option("--n-init", type=options.COUNT, default=3, help="Restarts for each k.")
@options.fitting
@options.preparing
@options.reading
@options.long_job
def select_k(
    source: str,
    table: str | None,
    output: Options,
    fitting: Options,
    reading: Options,
    job: Job,
    **rest: Any,
) -> None:
    """Choose the number of clusters in INPUT, and label it."""
    outputs = Outputs(table=table, **output)
    settings = fitting | rest.pop("preparing")
    ks = sorted(set(rest["k"]))
    with job.running(source, partial(outputs.check, job.checkpoint, source, ks=ks)):
        from daskcluster.base.storing import write_fitted
        from daskcluster.methods.select_k.choice import FINDINGS

        samples = dc.open_samples(source, **reading)
        if job.dry_run:
            method = method_named("KMeans")(ks[-1], n_init=rest["n_init"], **settings)
            return job.print_plan(method.plan(samples, ks))
        choice = dc.select_k(samples, checkpoint=job.checkpoint, **settings, **rest)
        result = choice.results[choice.best_k]
        outputs.write(partial(write_fitted, result, samples), choice.contents())
    evidence = {name: getattr(choice, name) for name in ("best_k", *FINDINGS)}
    scores = choice.scores.reset_index().to_dict("records")
    job.print_result(str(choice), **describe(result), **evidence, scores=scores, **outputs.named())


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
@click.option(
    "--nearest",
    type=options.COUNT,
    metavar="N",
    help="Write so many nearest centres, with their distances.",
)
@options.reading
@options.long_job
def predict(
    run: str,
    source: str,
    nan: str | None,
    nearest: int | None,
    table: str | None,
    output: Options,
    reading: Options,
    job: Job,
) -> None:
    """Label INPUT with the model in RUN."""
    outputs = Outputs(table=table, **output)
    with job.running(source, partial(outputs.check, job.checkpoint, source, run)):
        from daskcluster.base.planning import plan_passes
        from daskcluster.base.storing import write_new

        result = load_result(run)
        result.method.nan = nan or result.method.nan
        if nearest and result.centers is None:
            raise dc.InputError(f"{run} holds no centres. Leave out --nearest.")
        columns = nearest and result.method.table_columns(result.fitted, nearest)
        samples = result.open_new(source, **reading)
        if job.dry_run:
            return job.print_plan(plan_passes(samples, len(outputs.paths)))
        outputs.write(partial(write_new, result, samples), job.checkpoint, columns)
    job.print_result(
        f"Labelled {samples.shape[0]:,} rows", n_rows=samples.shape[0], **outputs.named()
    )
