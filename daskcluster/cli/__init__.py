"""The command line. Commands import the library only when they run, so `--help` is quick."""

import atexit
import gc
import sys

import click

from daskcluster._version import __version__
from daskcluster.cli import (
    clustering,
    convert,
    demo,
    families,
    judging,
    kernels,
    predict,
    quantize,
    subspace,
)
from daskcluster.cli.stopping import leave
from daskcluster.errors import InputError
from daskcluster.io.paths import public


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="daskcluster")
def commands() -> None:
    """Cluster data that outgrows one machine."""


for command in (
    clustering.kmeans,
    clustering.select_k,
    families.mixture,
    families.dbscan,
    families.hdbscan,
    families.agglomerative,
    predict.predict,
    kernels.kernel,
    kernels.kernel_kmeans,
    kernels.spectral,
    kernels.max_margin,
    subspace.subspace,
    judging.score,
    judging.report,
    quantize.quantize,
    convert.convert,
    demo.demo,
):
    commands.add_command(command)


def main() -> None:
    """Run a command. A user's mistake is one line on standard error, and exit status 2."""
    # Looking for garbage among the libraries being loaded takes a fifth of a small job's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        commands(prog_name="daskcluster", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _fail(error.format_message(), 2)
    except (InputError, FileNotFoundError, FileExistsError) as error:
        _fail(str(error), 2)
    except OSError as error:
        _fail(str(error), 1)
    except click.Abort:
        _fail("Interrupted.", 130)
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        _fail(f"{type(error).__name__}: {error} (PYTHONDEVMODE=1 shows where)", 1)


def _fail(message: str, status: int) -> None:
    leave(public(" ".join(message.split())), status)
