"""Options that several commands share. Each group reaches a command as one value."""

import csv
import functools
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click import option
from click.core import ParameterSource

from daskcluster.cli.job import Job
from daskcluster.cli.settings_file import apply_settings
from daskcluster.compute.metric import METRICS
from daskcluster.errors import MOST_KS
from daskcluster.methods.kmeans import INITS
from daskcluster.methods.mixture import COVARIANCE_TYPES

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


def group(name: str, *options: Decorator, kind: Callable[..., Any] = dict) -> Decorator:
    def with_options(command: Command) -> Command:
        return functools.reduce(lambda inner, add: add(inner), options[::-1], command)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**values: Any) -> None:
            own = click.command(name)(with_options(lambda: None)).params
            bundle = {str(o.name): values.pop(str(o.name)) for o in own if o.expose_value}
            command(**values, **{name: kind(**bundle)})

        return with_options(bundled)

    return decorate


def is_given(name: str) -> bool:
    """Tell whether the user set an option of the running command."""
    return click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT


def parse_ks(text: str) -> list[int]:
    """Parse 2:20 (which includes 20), 10:100:10, or a list of numbers and such ranges."""
    ks: list[int] = []
    for part in text.replace(" ", "").split(","):
        match = re.fullmatch(r"(\d+)(?::(\d+)(?::([1-9]\d*))?)?", part)
        if not match or not 0 < int(match[1]) <= int(match[2] or match[1]):
            raise ValueError(f"{text!r} is not a rising range like 2:20, 10:100:10 or 3,5,8.")
        ks += range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))[: MOST_KS + 1]
        if len(ks) > MOST_KS:
            raise ValueError(f"{text!r} has over {MOST_KS:,} values. Add a step, as in 10:5000:50.")
    return ks


def auto_or_number(text: str) -> str | float:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither auto nor a number such as 0.4.") from None


def auto_or_count(text: str) -> str | int:
    if text != "auto" and not str(text).isdigit():
        raise ValueError(f"{text!r} is neither auto nor a whole number such as 50.")
    return text if text == "auto" else int(text)


def _count_or_share(text: str) -> float:
    try:
        return int(text) if str(text).isdigit() else float(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is neither a number such as 50 nor a share such as 0.9."
        ) from None


def _parse_memory(text: str) -> str:
    from dask.utils import parse_bytes

    try:
        enough = parse_bytes(text) >= 2**28
    except ValueError:
        enough = False
    if not enough:
        raise ValueError(f"{text!r} is not a size of at least 256MiB, such as 4GB.")
    return text


def _names(text: str) -> list[str]:
    """Split at commas; a name that holds one can be put in double quotes."""
    return next(csv.reader([text], skipinitialspace=True))


def _delimiter(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"{text!r} is not KEY=VALUE, such as queue=short.")
    with suppress(ValueError):
        value = json.loads(value)
    return name.replace("-", "_"), value


_QUEUES = ("slurm", "pbs", "sge", "lsf", "oar", "moab", "htcondor")
COUNT = click.IntRange(min=1)


def _inputs(
    context: click.Context, parameter: click.Parameter, paths: Any, is_needed: bool = True
) -> Any:
    """Return one path, or a list of those that the shell has expanded."""
    paths = paths or (context.default_map or {}).get("source", ())
    if is_needed and not paths:
        raise click.MissingParameter(ctx=context, param=parameter)
    return list(paths) if len(paths) > 1 else next(iter(paths), None)


source = click.argument("source", metavar="INPUT...", nargs=-1, callback=_inputs)
optional_source = click.argument(
    "source", metavar="[INPUT]...", nargs=-1, callback=functools.partial(_inputs, is_needed=False)
)

reading = group(
    "reading",
    option("--variable", type=_names, metavar="NAME", help="Which array of a group or file."),
    option("--sample-dims", type=_names, metavar="A,B", help="The dimensions that index samples."),
    option("--columns", type=_names, metavar="A,B", help="The features of a table."),
    option("--categorical", type=_names, metavar="A,B", help="Further columns, of categories."),
    option("--id-column", metavar="NAME", help="The column that names each row in outputs."),
    option(
        "--weights", metavar="NAME", help="The column or variable that weights each row; or coslat."
    ),
    option("--na-values", type=_names, metavar="A,B", help="Further values that mean missing."),
    option(
        "--as",
        "picture",
        type=click.Choice(["colors", "points"]),
        help="Read a picture's colours, or the places of its bright pixels.  [default: colors]",
    ),
    option("--sheet", metavar="NAME", help="Which sheet of a workbook."),
    option("--delimiter", type=_delimiter, metavar="CHAR", help="CSV: between cells, or 'tab'."),
    option("--decimal", type=click.Choice([".", ","]), default=".", help="CSV: the decimal mark."),
    option("--thousands", metavar="CHAR", help="CSV: what groups thousands."),
    option("--header-line", type=click.IntRange(min=0), help="CSV: the header's line; 0 for none."),
    option(
        "--skip-rows",
        type=click.IntRange(min=0),
        default=0,
        help="CSV: rows after the header to skip.",
    ),
    option("--encoding", default="utf-8", help="CSV: the text encoding."),
    option(
        "--absent-chunks",
        type=click.Choice(["raise", "fill"]),
        default="raise",
        help="Stop at a chunk that the store lacks, or read it as the fill value.",
    ),
)

output = group(
    "output",
    option("--out", "path", required=True, metavar="PATH", help="Where to write the result."),
    option("--overwrite", is_flag=True, help="Replace an earlier result, once this one is whole."),
)

table = option(
    "--table", metavar="FILE", help="Also write ids and labels as a .parquet, .csv or .tsv table."
)

model = option("--model", metavar="PATH", help="Also save the model by itself, as a Zarr store.")

fitting = group(
    "fitting",
    option(
        "--metric",
        type=click.Choice(METRICS),
        default="euclidean",
        help="Each centre minimises it. haversine takes radians; haversine-km, degrees.",
    ),
    option("--p", type=float, help="The power for --metric minkowski."),
    option(
        "--init",
        default="auto",
        metavar=f"[{'|'.join(INITS)}|RUN]",
        help="How each run starts; auto searches samples for a good optimum. kmeans can refit an "
        "earlier RUN, keeping its cluster numbers and its options.",
    ),
    option("--max-iter", type=COUNT, default=300, help="The most iterations."),
    option("--tol", type=click.FloatRange(min=0), default=1e-4, help="When to stop iterating."),
)

preparing = group(
    "preparing",
    option(
        "--nan",
        type=click.Choice(["raise", "omit", "impute"]),
        default="raise",
        help="Stop at rows with missing values, leave them out with label -1, or fill in means.",
    ),
    option("--pca", type=_count_or_share, metavar="N|SHARE", help="Cluster principal components."),
    option(
        "--standardize/--no-standardize",
        default=None,
        help="Scale each feature to unit variance, or keep the units even if one drowns the rest.",
    ),
    option(
        "--seed",
        "random_state",
        type=click.IntRange(min=0),
        default=0,
        help="The same seed gives the same labels on any number of workers.",
    ),
)

_AS_JSON = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_RUNNING = (
    option(
        "--cluster",
        type=click.Choice(["local", "allocation", "mpi", *_QUEUES]),
        metavar="KIND",
        help="Where to start workers: local, a Slurm allocation, mpi, or a queue "
        f"({', '.join(_QUEUES)}).  [default: allocation if it has several nodes, else local]",
    ),
    option("--workers", type=COUNT, help="Processes to start: here, on each node, or as jobs."),
    option("--threads", type=COUNT, help="For each worker.  [default: its share of the cores]"),
    option("--memory-limit", type=_parse_memory, metavar="SIZE", help="For each worker."),
    option(
        "--cluster-option",
        "cluster_options",
        type=_setting,
        multiple=True,
        metavar="KEY=VALUE",
        help="For dask-jobqueue, such as queue=short or walltime=02:00:00.",
    ),
    option("--interface", metavar="NAME", help="The network between nodes, such as ib0."),
    option("--scheduler", metavar="ADDRESS|FILE", help="Use this Dask cluster instead."),
    option(
        "--wait",
        type=click.FloatRange(min=0, min_open=True),
        metavar="SECONDS",
        help="How long to wait for workers.  [default: 300; 3600 in a queue]",
    ),
    option("--dry-run", is_flag=True, help="Print shape, memory and passes, and stop."),
    _AS_JSON,
    option("--quiet", "-q", is_flag=True, help="Show no progress."),
    option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        callback=apply_settings,
        is_eager=True,
        expose_value=False,
        help="A TOML file of these options.",
    ),
)
small_job = group("job", _AS_JSON, kind=Job)
job = group("job", *_RUNNING, kind=Job)
long_job = group(
    "job",
    option("--checkpoint", metavar="FOLDER", help="Keep finished work here, and carry on from it."),
    option("--requeue", is_flag=True, help="On SIGUSR1, save and requeue this Slurm job."),
    *_RUNNING,
    kind=Job,
)


landmarks = option(
    "--landmarks", "n_landmarks", type=COUNT, help="Rows to solve on.  [default: by size]"
)
covariance = option(
    "--covariance",
    "covariance_type",
    type=click.Choice(COVARIANCE_TYPES),
    default="full",
    help="What shapes a mixture's components may have.",
)


def cut(command: Command) -> Command:
    k = option("--k", "n_clusters", type=COUNT, help="Cut the tree into so many clusters.")
    threshold = option("--distance-threshold", type=float, help="Or cut it at this height.")
    return k(threshold(command))


def any_method(command: Command) -> Command:
    return source(output(table(model(preparing(reading(long_job(command)))))))


def landmark_method(command: Command) -> Command:
    """Give a command the options of a method that solves landmarks and labels the rest."""
    k = option("--k", "n_clusters", type=COUNT, required=True, help="How many clusters.")
    return k(landmarks(any_method(command)))
