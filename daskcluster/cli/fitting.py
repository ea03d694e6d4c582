"""What the commands that label rows share: fit, write the outputs, and tell the result."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import daskcluster as dc
from daskcluster.cli.job import Job
from daskcluster.engine.progress import logger
from daskcluster.io.paths import table_format
from daskcluster.methods.registry import method_named

Options = dict[str, Any]


class Outputs(NamedTuple):
    path: str
    overwrite: bool
    table: str | None = None

    @property
    def paths(self) -> list[str]:
        return [self.path, self.table] if self.table else [self.path]

    def named(self) -> dict[str, str | None]:
        return {"out": self.path, "table": self.table}

    def check(self, checkpoint: str | None, *inputs: str, ks: list[int] | None = None) -> None:
        """Find mistakes before any work starts. What an earlier try has written is none."""
        from daskcluster.io.origin import check_apart
        from daskcluster.io.stores.checkpoint import delivery
        from daskcluster.io.stores.publishing import check_output

        if self.table and not table_format(self.table):
            raise dc.InputError(f"--table is {self.table}; it must end in .parquet, .csv or .tsv.")
        if self.table:
            check_apart(self.table, self.path)
        for path in self.paths:
            check_apart(path, *inputs, checkpoint and f"{checkpoint}/fit.json")
            receipt = delivery(checkpoint, path) if checkpoint else {}
            if not receipt or receipt["scope"].get("k") != ks:
                check_output(path, self.overwrite, "file" if table_format(path) else "store")

    def write(self, write: Callable[..., None], *more: Any) -> None:
        for path in self.paths:
            logger.info("writing %s", path)
            write(path, self.overwrite, *more)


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
    source: str,
    table: str | None,
    output: Options,
    preparing: Options,
    reading: Options,
    job: Job,
    **settings: Any,
) -> None:
    outputs = Outputs(table=table, **output)
    with job.running(source, partial(outputs.check, job.checkpoint, source)):
        from daskcluster.base.fitting import fit
        from daskcluster.base.storing import write_fitted

        samples = dc.open_samples(source, **reading)
        method = method_named(estimator)(checkpoint=job.checkpoint, **preparing, **settings)
        if job.dry_run:
            return job.print_plan(method.plan(method.open(samples)))
        result = fit(method, samples)
        outputs.write(partial(write_fitted, result, samples))
    job.print_result(result.facts(), **describe(result), **outputs.named())
