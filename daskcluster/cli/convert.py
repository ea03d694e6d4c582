"""The command that copies any input to Zarr."""

from typing import Any

import click

import daskcluster as dc
from daskcluster.cli import options
from daskcluster.cli.job import Job


@click.command()
@options.source
@options.output
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float64"]),
    help="The type to store.  [default: the input's]",
)
@options.reading
@options.job
def convert(
    source: Any, dtype: str | None, output: dict[str, Any], reading: dict[str, Any], job: Job
) -> None:
    """Copy INPUT to a Zarr store that is quick to cluster."""
    with job.running(source):
        if job.dry_run:
            from daskcluster.base.planning import plan_passes

            samples = dc.open_samples(source, **reading)
            return job.print_plan(plan_passes(samples, 1 if samples.by_columns is None else 2))
        samples = dc.convert(source, dtype=dtype, **output, **reading)
    n_rows, n_features = samples.shape
    stored = str(samples.data.dtype)
    text = f"Wrote {n_rows:,} rows of {n_features:,} {stored} features"
    job.print_result(text, n_rows=n_rows, n_features=n_features, dtype=stored, out=output["path"])
