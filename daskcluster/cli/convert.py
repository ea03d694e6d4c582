"""The command that copies any input to Zarr."""

from typing import Any

import click

import daskcluster as dc
from daskcluster.cli import options
from daskcluster.cli.running import running


@click.command()
@options.source
@options.output
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float64"]),
    help="The type to store.  [default: the input's]",
)
@options.reading
@options.workers
def convert(
    source: str,
    dtype: str | None,
    output: dict[str, Any],
    reading: dict[str, Any],
    workers: dict[str, Any],
) -> None:
    """Copy INPUT to a Zarr store that is quick to cluster."""
    with running(source, **workers):
        samples = dc.convert(source, dtype=dtype, **output, **reading)
    n_rows, n_features = samples.shape
    click.echo(f"Wrote {n_rows:,} rows of {n_features:,} {samples.data.dtype} features")
