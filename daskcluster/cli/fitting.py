"""What the commands that label rows share: fit, write the outputs, and tell the result."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import daskcluster as dc
from daskcluster.cli.job import Job
from daskcluster.engine.progress import logger
from daskcluster.io.paths import map_format, table_format
from daskcluster.methods.registry import method_named

Options = dict[str, Any]


class Outputs(NamedTuple):
    path: str
    overwrite: bool
    table: str | None = None
    model: str | None = None

    @property
    def paths(self) -> list[str]:
        """Those that get labels."""
        return [self.path, self.table] if self.table else [self.path]

    def named(self) -> dict[str, str | None]:
        named = {"out": self.path, "table": self.table}
        return named | {"model": self.model} if self.model else named

    def check(self, checkpoint: str | None, *inputs: Any, ks: list[int] | None = None) -> None:
        """Find mistakes before any work starts. What an earlier try has written is none."""
        from daskcluster.io.origin import check_apart
        from daskcluster.io.stores.checkpoint import delivery
        from daskcluster.io.stores.publishing import check_output

        if self.table and not table_format(self.table):
            raise dc.InputError(f"--table is {self.table}; it must end in .parquet, .csv or .tsv.")
        paths = [*self.paths, *filter(None, [self.model])]
        for place, path in enumerate(paths):
            check_apart(path, *paths[:place], *inputs, checkpoint and f"{checkpoint}/fit.json")
            receipt = delivery(checkpoint, path) if checkpoint else {}
            if not receipt or receipt["scope"].get("k") != ks:
                is_file = path != self.model and (table_format(path) or map_format(path))
                check_output(path, self.overwrite, "file" if is_file else "store")

    def check_rows(self, samples: Any) -> None:
        if map_format(self.path):
            from daskcluster.io.stores.maps import check_map

            check_map(self.path, samples.rows)

    def write(self, write: Callable[..., None], *more: Any) -> None:
        for path in self.paths:
            logger.info("writing %s", path)
            write(path, self.overwrite, *more)

    def write_fitted(self, result: Any, samples: Any, *more: Any) -> None:
        from daskcluster.base.storing import save, write_fitted

        self.write(partial(write_fitted, result, samples), *more)
        if self.model:
            save(result, self.model, self.overwrite)


def describe(result: Any) -> dict[str, Any]:
    from daskcluster.base.storing import plain_values

    return {
        "method": result.method.name,
        "n_rows": len(result.labels.values),
        "n_features": result.n_features,
        "n_clusters": len(result.sizes),
        "cluster_sizes": result.sizes,
    } | plain_values(result)


def fit_and_write(
    estimator: str,
    source: Any,
    table: str | None,
    model: str | None,
    output: Options,
    preparing: Options,
    reading: Options,
    job: Job,
    **settings: Any,
) -> None:
    outputs = Outputs(table=table, model=model, **output)
    with job.running(source, partial(outputs.check, job.checkpoint, source)):
        from daskcluster.base.fitting import fit

        samples = dc.open_samples(source, **reading)
        outputs.check_rows(samples)
        method = method_named(estimator)(checkpoint=job.checkpoint, **preparing, **settings)
        if job.dry_run:
            return job.print_plan(method.plan(method.open(samples)))
        result = fit(method, samples)
        outputs.write_fitted(result, samples)
    job.print_result(result.facts(), **describe(result), **outputs.named())
