"""The commands that fit k-means."""

from functools import partial
from typing import Any

import click

import daskcluster as dc
from daskcluster.cli import options
from daskcluster.cli.fitting import Options, Outputs, describe, fit_and_write
from daskcluster.cli.job import Job
from daskcluster.methods.kmeans import INITS
from daskcluster.methods.registry import method_named
from daskcluster.methods.select_k import KEEPS, METHODS, SIGNS

_INHERITED = ("n_clusters", "metric", "p", "max_size", "nan", "standardize", "pca")


@click.command()
@options.source
@click.option(
    "--k", "n_clusters", type=options.COUNT, help="How many clusters; or those of --init RUN."
)
@options.output
@options.table
@options.model
@click.option("--n-init", type=options.COUNT, default=1, help="Restarts; the best is kept.")
@click.option("--max-size", type=options.COUNT, help="The most rows in a cluster.")
@options.fitting
@options.preparing
@options.reading
@options.long_job
def kmeans(fitting: Options, **rest: Any) -> None:
    """Cluster INPUT into k groups."""
    if fitting["init"] not in INITS:
        groups = [fitting, rest["preparing"], rest["reading"], rest]
        _inherit(fitting["init"], rest["source"], groups)
    if rest["n_clusters"] is None:
        raise click.UsageError("Missing option '--k'.")
    fit_and_write("KMeans", **fitting, **rest)


def _inherit(run: str, source: Any, groups: list[Options]) -> None:
    """Give the options that the user has not set those of an earlier run."""
    from daskcluster.io.file_sets import gathered
    from daskcluster.io.readers import options_again
    from daskcluster.methods.kmeans.given_starts import load_start

    result = load_start(run)
    settings = result.method.settings()
    earlier = {name: settings[name] for name in _INHERITED}
    earlier |= options_again(gathered(source), result.input_notes)
    if options.is_given("metric"):
        del earlier["p"]
    for group in groups:
        unset = (name for name in earlier if name in group and not options.is_given(name))
        group.update({name: earlier[name] for name in unset})


@click.command("select-k")
@options.source
@click.option("--k", type=options.parse_ks, default="2:20", metavar="FIRST:LAST", help="Inclusive.")
@options.output
@options.table
@options.model
@click.option("--method", type=click.Choice(METHODS), default="kmeans", help="What to fit.")
@options.covariance
@click.option(
    "--criterion",
    type=click.Choice(list(SIGNS)),
    help="The score that chooses k.  [default: view_field; for mixtures, bic]",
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
    source: Any,
    table: str | None,
    model: str | None,
    output: Options,
    fitting: Options,
    reading: Options,
    job: Job,
    **rest: Any,
) -> None:
    """Choose the number of clusters in INPUT, and label it."""
    outputs = Outputs(table=table, model=model, **output)
    preparing = rest.pop("preparing")
    settings = fitting | preparing
    ks = sorted(set(rest["k"]))
    with job.running(source, partial(outputs.check, job.checkpoint, source, ks=ks)):
        from daskcluster.methods.select_k.choice import FINDINGS

        samples = dc.open_samples(source, **reading)
        outputs.check_rows(samples)
        if job.dry_run:
            name = "KMeans"
            own = settings
            if rest["method"] == "mixture":
                name = "GaussianMixture"
                own = preparing | {"covariance_type": rest["covariance_type"]}
            method = method_named(name)(ks[-1], n_init=rest["n_init"], **own)
            return job.print_plan(method.plan(samples, ks))
        choice = dc.select_k(samples, checkpoint=job.checkpoint, **settings, **rest)
        result = choice.results[choice.best_k]
        outputs.write_fitted(result, samples, choice.contents())
    evidence = {name: getattr(choice, name) for name in ("best_k", *FINDINGS)}
    scores = choice.scores.reset_index().to_dict("records")
    job.print_result(str(choice), **describe(result), **evidence, scores=scores, **outputs.named())
