"""The command that labels new rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import click

import daskcluster as dc
from daskcluster.cli import options
from daskcluster.cli.fitting import Options, Outputs
from daskcluster.cli.job import Job
from daskcluster.methods.registry import load_result

_MOST_PRINTED = 30  # clusters


def _as_text(comparison: Any) -> str:
    from daskcluster.base.display import number

    shown = comparison
    if len(comparison) > _MOST_PRINTED + 1:
        shown = comparison.iloc[[*range(_MOST_PRINTED), -1]]  # the last line is of all rows
    styles = {name: "{:.1%}".format if "share" in name else number for name in shown}
    return shown.reset_index().to_string(index=False, formatters=styles, na_rep="-")


def _asked_columns(run: str, result: Any, path: str, nearest: int | None, memberships: bool) -> Any:
    """Return the columns that these options ask for, or None."""
    from daskcluster.base.storing import check_holds_columns

    method = result.method
    if nearest and not method.offers_columns("n_nearest"):
        raise dc.InputError(f"{run} holds no centres of k-means. Leave out --nearest.")
    if memberships and not method.offers_columns("of_all"):
        raise dc.InputError(f"{run} holds no mixture. Leave out --memberships.")
    if not (nearest or memberships):
        return None
    check_holds_columns(path, "--nearest" if nearest else "--memberships")
    keywords = {"n_nearest": nearest} if nearest else {"of_all": True}
    return method.table_columns(result.fitted, **keywords)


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
@click.option("--memberships", is_flag=True, help="Write every component's probability.")
@options.cut
@options.reading
@options.long_job
def predict(
    run: str,
    source: Any,
    nan: str | None,
    nearest: int | None,
    memberships: bool,
    n_clusters: int | None,
    distance_threshold: float | None,
    table: str | None,
    output: Options,
    reading: Options,
    job: Job,
) -> None:
    """Label INPUT with the model in RUN, and set its rows beside the fitted ones."""
    outputs = Outputs(table=table, **output)
    with job.running(source, partial(outputs.check, job.checkpoint, source, run)):
        from daskcluster.base.comparing import compare
        from daskcluster.base.planning import plan_passes
        from daskcluster.base.storing import write_new
        from daskcluster.engine.scheduler import kept_in_memory

        result = load_result(run)
        if nan and result.method.nan == "impute":
            raise dc.InputError(
                f"{run} fills in missing values, as it did in the fit. Leave out --nan."
            )
        result.method.nan = nan or result.method.nan
        if n_clusters or distance_threshold is not None:
            from daskcluster.methods.agglomerative.method import cut_again

            result = cut_again(replace(result, labels=None), n_clusters, distance_threshold)
        columns = _asked_columns(run, result, outputs.path, nearest, memberships)
        shown = columns or result.method.table_columns(result.fitted)
        samples = result.open_new(source, **reading)
        outputs.check_rows(samples)
        if job.dry_run:
            return job.print_plan(plan_passes(samples, len(outputs.paths) + 1))
        values = result.table(samples, shown)
        # One pass serves every output, unless a checkpoint has to keep each part as it comes.
        known = None if job.checkpoint else kept_in_memory("label-rows", values)
        outputs.write(partial(write_new, result, samples), job.checkpoint, columns, known)
        comparison = compare(result, values if known is None else known, shown)
    n_rows = samples.shape[0]
    n_omitted = n_rows - comparison.rows["all"]
    unlabelled = f"; {n_omitted:,} got label -1" * bool(n_omitted)
    job.print_result(
        f"Labelled {n_rows:,} rows{unlabelled}\n\n{_as_text(comparison)}",
        n_rows=n_rows,
        n_omitted=n_omitted,
        cluster_sizes=comparison.rows.to_numpy()[:-1],
        comparison=comparison.reset_index().to_dict("records"),
        **outputs.named(),
    )
