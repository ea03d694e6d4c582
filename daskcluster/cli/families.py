"""The commands for mixtures, density methods and linkages."""

from typing import Any

import click

from daskcluster.cli import options
from daskcluster.cli.fitting import fit_and_write
from daskcluster.compute.metric import NEIGHBOUR_METRICS
from daskcluster.methods.agglomerative import LINKAGES
from daskcluster.methods.hdbscan import NOISE_RULES, SELECTIONS

_metric = click.option(
    "--metric",
    type=click.Choice(NEIGHBOUR_METRICS),
    default="euclidean",
    help="haversine takes latitude and longitude in radians; haversine-km, in degrees.",
)


@click.command()
@options.any_method
@click.option("--k", "n_components", type=options.COUNT, required=True, help="How many components.")
@options.covariance
@click.option(
    "--reg-covar",
    type=options.auto_or_number,
    default="auto",
    metavar="auto|R",
    help="Added to every variance.",
)
@click.option("--n-init", type=options.COUNT, default=1, help="Restarts; the best is kept.")
@click.option("--max-iter", type=options.COUNT, default=100, help="The most iterations.")
@click.option("--tol", type=click.FloatRange(min=0), default=1e-3, help="When to stop iterating.")
def mixture(**settings: Any) -> None:
    """Cluster INPUT by a mixture of Gaussians."""
    fit_and_write("GaussianMixture", **settings)


@click.command()
@options.any_method
@click.option(
    "--eps",
    type=options.auto_or_number,
    default="auto",
    metavar="auto|EPS",
    help="Rows at most this far apart are neighbours.",
)
@click.option("--min-samples", type=options.COUNT, default=5, help="Neighbours of a core row.")
@_metric
def dbscan(**settings: Any) -> None:
    """Find dense clusters of any shape in INPUT, and label the noise -1."""
    fit_and_write("DBSCAN", **settings)


@click.command()
@options.any_method
@click.option(
    "--min-cluster-size",
    type=options.auto_or_count,
    default="auto",
    metavar="auto|N",
    help="auto is the square root of the number of rows.",
)
@click.option(
    "--min-samples",
    type=options.COUNT,
    help="The neighbour that measures density.  [default: a given --min-cluster-size, or 3]",
)
@click.option(
    "--selection",
    "cluster_selection_method",
    type=click.Choice(SELECTIONS),
    default="eom",
    help="Keep the clusters that last longest, or the finest ones.",
)
@click.option("--allow-single-cluster", is_flag=True, help="Let all rows be one cluster.")
@click.option(
    "--noise",
    type=click.Choice(NOISE_RULES),
    default="keep",
    help="Label noise -1, or give it to the nearest cluster.",
)
@_metric
@options.landmarks
def hdbscan(**settings: Any) -> None:
    """Find clusters of unequal density in INPUT, and label the noise -1."""
    fit_and_write("HDBSCAN", **settings)


@click.command()
@options.any_method
@options.cut
@click.option("--linkage", type=click.Choice(LINKAGES), default="ward", help="What merges next.")
@click.option("--gini-threshold", type=float, default=0.3, help="For genie: how unequal sizes get.")
@_metric
@options.landmarks
def agglomerative(**settings: Any) -> None:
    """Merge the rows of INPUT into a tree, and cut it. `predict --k` cuts it again."""
    fit_and_write("AgglomerativeClustering", **settings)
