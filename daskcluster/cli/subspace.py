"""The command for subspace clustering."""

from typing import Any

import click

from daskcluster.cli import options
from daskcluster.cli.fitting import fit_and_write
from daskcluster.methods.subspace import CODINGS, LOSSES


@click.command()
@options.landmark_method
@click.option(
    "--method",
    type=click.Choice(CODINGS),
    default="dessc",
    help="How each row is written by the others.",
)
@click.option("--loss", type=click.Choice(LOSSES), default="squared", help="robust suits shadows.")
@click.option("--gamma", type=float, default=10.0, help="How closely sparse codes fit.")
@click.option(
    "--tau", type=float, help="The lasso's share in the elastic net.  [default: by method]"
)
@click.option("--alpha", type=float, help="The weight in lsr, lrr and bdr.  [default: by method]")
@click.option(
    "--n-rounds", type=click.IntRange(min=0), default=0, help="Joint rounds of dessc or srr."
)
@click.option("--max-iter", type=options.COUNT, default=200, help="The most steps of lrr and bdr.")
@click.option(
    "--whiten", type=options.auto_or_number, default="auto", metavar="auto|W", help="From 0 to 1."
)
@click.option(
    "--affine/--no-affine",
    default=None,
    callback=lambda _, __, given: "auto" if given is None else given,
    help="Whether subspaces may miss the origin.  [default: from the data]",
)
@click.option(
    "--n-neighbors", type=options.COUNT, default=7, help="Links of each row in the graph."
)
@click.option("--n-components", type=options.COUNT, help="Eigenvectors to use.  [default: k]")
def subspace(**settings: Any) -> None:
    """Cluster INPUT by the subspaces that its rows lie near."""
    fit_and_write("SubspaceClustering", **settings)
