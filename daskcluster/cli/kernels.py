"""The commands that see rows through a kernel."""

from functools import partial
from typing import Any

import click

import daskcluster as dc
from daskcluster.cli import options
from daskcluster.cli.fitting import Options, Outputs, fit_and_write
from daskcluster.cli.job import Job
from daskcluster.methods.max_margin import INITS, KERNEL_REPAIRS, SOLVERS
from daskcluster.methods.spectral import GRAPHS

_POSITIVE = click.FloatRange(min=0, min_open=True)
_KERNELS = ["rbf", "laplacian", "linear", "polynomial", "tanh", "truncated-l1"]

_shape = options.group(
    "shape",
    click.option("--sigma", type=_POSITIVE, help="The kernel's width.  [default: from the data]"),
    click.option("--degree", type=_POSITIVE, default=3.0, help="For the polynomial kernel."),
    click.option(
        "--coef0", type=float, help="The offset.  [default: 1 for polynomial, 0 for tanh]"
    ),
    click.option("--noise", type=float, default=0.0, help="Add this much symmetric noise."),
)


def _kernel_method(command: options.Command, graphs: tuple[str, ...] = ()) -> options.Command:
    """Give a command the options that all kernel methods have."""
    names = [*graphs, *_KERNELS, "precomputed", "dissimilarity"]
    kernels = click.option(
        "--kernel",
        type=click.Choice(names),
        default=names[:1],
        multiple=True,
        callback=lambda _, __, names: names[0] if len(names) == 1 else list(names),
        help="Repeat it to combine several. With the last two, INPUT is that matrix.",
    )
    return options.landmark_method(kernels(_shape(command)))


@click.command()
@options.source
@options.output
@click.option("--kernel", type=click.Choice(_KERNELS), default="rbf", help="Which kernel.")
@_shape
@click.option(
    "--dtype", type=click.Choice(["float32", "float64"]), default="float32", help="To store."
)
@click.option("--standardize", is_flag=True, help="Scale each feature to unit variance.")
@click.option(
    "--seed", "random_state", type=click.IntRange(min=0), default=0, help="Keys the noise."
)
@options.reading
@options.long_job
def kernel(
    source: str, output: Options, shape: Options, reading: Options, job: Job, **rest: Any
) -> None:
    """Write the kernel between all rows of INPUT as a Zarr store."""
    with job.running(source, partial(Outputs(**output).check, job.checkpoint, source)):
        samples = dc.open_samples(source, **reading)
        if job.dry_run:
            from daskcluster.base.planning import plan_passes

            return job.print_plan(plan_passes(samples, 2, workspace=samples.data.nbytes))
        used = dc.write_kernel(samples, checkpoint=job.checkpoint, **output, **shape, **rest)
    width = f" of width {used['sigma']:.6g}" if used["sigma"] else ""
    text = f"Wrote the {used['kernel']} kernel{width} between {samples.shape[0]:,} rows"
    job.print_result(text, n_rows=samples.shape[0], **used, out=output["path"])


@click.command("kernel-kmeans")
@_kernel_method
@click.option("--n-init", type=options.COUNT, default=10, help="Restarts; the best is kept.")
def kernel_kmeans(shape: Options, **rest: Any) -> None:
    """Cluster INPUT by k-means in a kernel's feature space."""
    fit_and_write("KernelKMeans", **shape, **rest)


@click.command()
@partial(_kernel_method, graphs=GRAPHS)
@click.option("--n-neighbors", type=options.COUNT, help="In the neighbour graph.  [default: 15]")
@click.option("--n-components", type=options.COUNT, help="Eigenvectors to use.  [default: k]")
def spectral(shape: Options, **rest: Any) -> None:
    """Cluster INPUT by cutting its neighbour graph, or the graph that a kernel makes of it."""
    fit_and_write("SpectralClustering", **shape, **rest)


@click.command("max-margin")
@_kernel_method
@click.option(
    "--method",
    type=click.Choice(KERNEL_REPAIRS),
    default="ikmmc",
    help="Learn a proxy for an indefinite kernel, or change its negative eigenvalues.",
)
@click.option("--solver", type=click.Choice(SOLVERS), default="fast", help="sip is the paper's.")
@click.option("--init", type=click.Choice(INITS), default="search", help="Where the labels start.")
@click.option(
    "--c",
    type=options.auto_or_number,
    default="auto",
    metavar="auto|C",
    help="Large seeks a gap; small, compact clusters.",
)
@click.option(
    "--balance",
    type=options.auto_or_number,
    default="auto",
    metavar="auto|B",
    help="Bounds the mean score.",
)
@click.option("--rho", type=_POSITIVE, help="How closely the proxy follows the kernel.")
@click.option("--n-init", type=options.COUNT, help="Starts of the search.  [default: 100 or 30]")
@click.option("--max-iter", type=options.COUNT, default=30, help="The most label rounds.")
def max_margin(shape: Options, **rest: Any) -> None:
    """Cluster INPUT by the widest margin; the kernel may be indefinite."""
    fit_and_write("MaxMarginClustering", **shape, **rest)
