"""The first pass of every fit: check all rows, and learn what later passes need."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskcluster.blocks.block import Block
from daskcluster.blocks.draws import Purpose, Shortlist, draw_rows, stream
from daskcluster.blocks.fingerprint import fingerprint
from daskcluster.blocks.packing import Frame
from daskcluster.blocks.scaling import Scaling, scale_block
from daskcluster.blocks.summary import LARGEST_VALUE, Flaws, Summary, summarize
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.progress import logger
from daskcluster.errors import InputError, check_choice, tell
from daskcluster.io.samples import Samples
from daskcluster.solvers.sampling import Sample, draw_sample

_PILOT_ROWS = 2048


@dataclass(frozen=True)
class Survey:
    """Checked rows, ready for more passes. All but `samples` is in standardised units, if any."""

    samples: Samples
    dataset: Dataset
    summary: Summary
    pilot: np.ndarray  # a few rows drawn by weight, in random order
    frame: Frame
    scaling: Scaling | None
    fingerprint: str
    seed: int

    @property
    def n_omitted(self) -> int:
        return self.samples.shape[0] - self.summary.n_rows

    def sample(self, sizes: list[int]) -> Sample:
        """Draw, in one pass, weighted samples of these sizes."""
        totals = self.summary.n_rows, self.summary.weight
        return draw_sample(self.dataset, self.frame, self.pilot, *totals, sizes, self.seed)


class _Findings(NamedTuple):
    summary: Summary
    pilot: Shortlist
    checksum: int

    def merge(self, other: "_Findings") -> "_Findings":
        summary, pilot = self.summary.merge(other.summary), self.pilot.merge(other.pilot)
        return _Findings(summary, pilot, self.checksum ^ other.checksum)


def _inspect(block: Block, key: int) -> _Findings:
    summary = summarize(block)
    chances = None if summary.bad_weights.count else block.weights
    return _Findings(summary, draw_rows(block, chances, _PILOT_ROWS, key), fingerprint(block))


def refuse_flaws(summary: Summary, whole: bool = True) -> None:
    """Raise for rows or weights that cannot be used. `whole` if the summary is of all rows."""

    def where(flaws: Flaws) -> str:
        first = f"row {flaws.first:,}, counting from 0"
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
            'and pass nan="omit" (--nan omit).'
        )
    if summary.missing.count:
        raise InputError(
            f"The data holds NaN or missing values in {where(summary.missing)}. Fill "
            'them in, or pass nan="omit" (--nan omit) to leave those rows out with label -1.'
        )


def _check_enough_rows(n_rows: int, n_omitted: int, n_clusters: int) -> None:
    if n_rows < n_clusters:
        after = f" once {n_omitted:,} rows with NaN are left out" if n_omitted else ""
        raise InputError(
            f"n_samples={n_rows:,}{after}, which is fewer than n_clusters={n_clusters:,}. "
            "Give more rows or ask for fewer clusters."
        )


def resolve_seed(random_state: Any) -> int:
    """Turn None, a number or a NumPy generator into the one number that keys every draw."""
    if isinstance(random_state, int | np.integer) and random_state >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**32, dtype=np.int64))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**32))
    raise InputError(
        f"random_state is {random_state!r}; give None, a whole number of at least 0, "
        "or a NumPy generator."
    )


def survey(
    samples: Samples, n_clusters: int, nan: str, standardize: bool, random_state: Any
) -> Survey:
    """Read every row once, and refuse data that cannot give `n_clusters` clusters."""
    check_choice("nan", nan, ("raise", "omit"))
    seed, (n_rows, n_features) = resolve_seed(random_state), samples.shape
    _check_enough_rows(n_rows, 0, n_clusters)
    dataset = Dataset(samples.data, samples.weights, omit_missing=nan == "omit")
    if samples.by_columns is not None:
        tell(
            "The store is chunked across its samples and is too large to regroup in memory, so "
            "each read decodes every chunk many times. Run `daskcluster convert` on it once."
        )
    key = stream(seed, Purpose.PILOT)
    summary, drawn, checksum = dataset.reduce("check-rows", _inspect, key, combine=_Findings.merge)
    refuse_flaws(summary)
    _check_enough_rows(summary.n_rows, n_rows - summary.n_rows, n_clusters)
    if summary.weight == 0:
        raise InputError("Every sample_weight is zero. Give some rows a positive weight.")
    logger.info(
        "checked %s rows of %s features%s; %s",
        f"{n_rows:,}",
        f"{n_features:,}",
        f", {n_rows - summary.n_rows:,} left out for NaN" if summary.n_rows < n_rows else "",
        "held in memory" if dataset.held else "too large to hold, so each pass reads them again",
    )

    pilot, scaling = drawn.rows, None
    if standardize:
        varies = (summary.high > summary.low) & (summary.variance > 0)
        scaling = Scaling(summary.mean, np.where(varies, np.sqrt(summary.variance), 1.0))
        dataset.transform("standardize", scale_block, scaling)
        pilot, (mean, low, high) = (
            scaling.apply(pilot),
            scaling.apply(np.array([summary.mean, summary.low, summary.high])),
        )
        squares = summary.squares / scaling.scale**2
        summary = summary._replace(mean=mean, squares=squares, low=low, high=high)
    digest = f"{n_rows}x{n_features}-{checksum:016x}"
    return Survey(samples, dataset, summary, pilot, Frame.around(pilot), scaling, digest, seed)
