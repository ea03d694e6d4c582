"""The pass that checks every row, and the errors for those that cannot be used."""

import operator
from typing import NamedTuple

import numpy as np

from daskcluster.base.confirming import Seen
from daskcluster.compute.block import Block
from daskcluster.compute.conversion import working_type
from daskcluster.compute.draws import Purpose, Shortlist, draw_rows, stream
from daskcluster.compute.fingerprint import rows_checksum, weights_checksum
from daskcluster.compute.metric import Metric
from daskcluster.compute.rows import is_sparse
from daskcluster.compute.summary import LARGEST_VALUE, Flaws, Summary, summarize
from daskcluster.compute.sums import ExactSum
from daskcluster.engine.dataset import Dataset
from daskcluster.errors import InputError
from daskcluster.io.samples import Samples
from daskcluster.io.stores.checkpoint import digest

_PILOT_ROWS = 2048
_DENSE_PILOT = 2**22, 64  # the most values, and the fewest rows
_SPARSE_PILOT = 2**20, 8
OMISSION = (
    'pass nan="omit" (--nan omit) to leave those rows out with label -1, or nan="impute" to use '
    "each feature's mean"
)


class Findings(NamedTuple):
    summary: Summary
    weight: ExactSum
    pilot: Shortlist
    checksum: int
    blocks: list[Seen]

    def merge(self, other: Findings) -> Findings:
        return Findings(
            self.summary.merge(other.summary),
            self.weight + other.weight,
            self.pilot.merge(other.pilot),
            self.checksum ^ other.checksum,
            self.blocks + other.blocks,
        )


def _inspect(block: Block, key: int, dtype: np.dtype) -> Findings:
    summary = summarize(block)
    checksum = rows_checksum(block, dtype)
    weights = np.array([summary.weight]) if block.weights is None else block.weights
    n_values, least = _SPARSE_PILOT if is_sparse(block.rows) else _DENSE_PILOT
    n_pilot = min(_PILOT_ROWS, max(n_values // block.rows.shape[1], least))
    chances = None if summary.bad_weights.count else block.weights
    return Findings(
        summary,
        ExactSum.by_group(weights, np.zeros(len(weights), np.int32), 1),
        draw_rows(block, chances, n_pilot, key),
        checksum ^ weights_checksum(block),
        [Seen(block.start, len(block.rows if block.kept is None else block.kept), checksum)],
    )


def inspect(dataset: Dataset, samples: Samples, seed: int) -> Findings:
    key = stream(seed, Purpose.PILOT)
    dtype = working_type(samples.data.dtype)
    found = dataset.reduce("check-rows", _inspect, key, dtype, combine=Findings.merge)
    return found._replace(summary=found.summary._replace(weight=float(found.weight.value[0])))


def refuse_flaws(
    summary: Summary, whole: bool = True, omission: str = OMISSION, names: list[str] | None = None
) -> None:
    """Raise for rows or weights that cannot be used.

    whole : whether the summary is of all rows
    names : those of its features, if they have any
    """

    def where(flaws: Flaws) -> str:
        first = f"row {flaws.first:,}, counting from 0"
        if names and flaws is not summary.bad_weights:
            first += f", in {names[flaws.feature]!r}"
        return (
            f"{flaws.count:,} of {summary.n_rows:,} rows (the first is {first})" if whole else first
        )

    if summary.bad_weights.count:
        raise InputError(
            f"sample_weight is negative, NaN or infinite for "
            f"{where(summary.bad_weights)}. Give each row a finite weight of 0 or more."
        )
    if summary.huge.count:
        raise InputError(
            f"The data holds infinity, or a value beyond {LARGEST_VALUE:g}, in "
            f"{where(summary.huge)}. Rescale such values, or replace them with NaN "
            f"and {omission}."
        )
    if summary.missing.count:
        raise InputError(
            f"The data holds NaN or missing values in {where(summary.missing)}. Fill "
            f"them in, or {omission}."
        )


def check_enough_rows(n_rows: int, n_omitted: int, n_clusters: int) -> None:
    if n_rows < n_clusters:
        after = f" once {n_omitted:,} rows are left out" if n_omitted else ""
        raise InputError(
            f"n_samples={n_rows:,}{after}, which is fewer than n_clusters={n_clusters:,}. "
            "Give more rows or ask for fewer clusters."
        )


def quick_fingerprint(samples: Samples) -> str:
    """Tell this input from others: by its files' sizes and dates if it has any, or by a pass."""
    if samples.origin and (files := samples.origin.listing()):
        return f"files {digest([*files, samples.reading])}"
    rows = Dataset(samples.data, passes=False)
    dtype = working_type(samples.data.dtype)
    return f"{rows.reduce('check-rows', rows_checksum, dtype, combine=operator.xor):016x}"


def check_powers(summary: Summary, metric: Metric) -> None:
    widest = (summary.high - summary.low).max()
    if widest > 0 and metric.p * abs(np.log10(widest)) > 285:
        raise InputError(
            f"The data spans {widest:g}, which to the power {metric.p:g} is beyond float64. "
            "Rescale it, or pass standardize=True (--standardize)."
        )
