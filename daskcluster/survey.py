"""The first pass of every fit: check all rows, and learn what later passes need."""

import operator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskcluster.blocks.block import Block
from daskcluster.blocks.draws import Purpose, Shortlist, draw_rows, stream
from daskcluster.blocks.fingerprint import fingerprint
from daskcluster.blocks.frame import Frame
from daskcluster.blocks.metric import Metric
from daskcluster.blocks.scaling import Scaling, normalise_block, scale_block
from daskcluster.blocks.summary import LARGEST_VALUE, Flaws, Summary, summarize
from daskcluster.drowning import check_columns
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.journal import once
from daskcluster.engine.progress import logger
from daskcluster.errors import InputError, check_choice, tell
from daskcluster.io.checkpoint import Checkpoint, digest
from daskcluster.io.readers import listing
from daskcluster.io.samples import Samples
from daskcluster.solvers.sampling import Sample, draw_sample

_PILOT_ROWS, _PILOT_VALUES = 2048, 2**22
OMISSION = 'pass nan="omit" (--nan omit) to leave those rows out with label -1'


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
    checkpoint: Checkpoint | None

    @property
    def n_omitted(self) -> int:
        return self.samples.shape[0] - self.summary.n_rows

    def sample(self, sizes: list[int]) -> Sample:
        """Draw, in one pass, weighted samples of these sizes."""
        totals = self.summary.n_rows, self.summary.weight
        draw = partial(draw_sample, self.dataset, self.frame, self.pilot, *totals, sizes, self.seed)
        return draw() if self.dataset.held else once(f"sample-{min(sizes)}-{max(sizes)}", draw)


class _Findings(NamedTuple):
    summary: Summary
    pilot: Shortlist
    checksum: int

    def merge(self, other: "_Findings") -> "_Findings":
        summary, pilot = self.summary.merge(other.summary), self.pilot.merge(other.pilot)
        return _Findings(summary, pilot, self.checksum ^ other.checksum)


def _inspect(block: Block, key: int) -> _Findings:
    summary = summarize(block)
    n_pilot = min(_PILOT_ROWS, max(_PILOT_VALUES // block.rows.shape[1], 64))
    chances = None if summary.bad_weights.count else block.weights
    return _Findings(summary, draw_rows(block, chances, n_pilot, key), fingerprint(block))


def refuse_flaws(summary: Summary, whole: bool = True, omission: str = OMISSION) -> None:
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
    samples: Samples,
    n_clusters: int,
    nan: str,
    standardize: bool | None,
    random_state: Any,
    metric: Metric = Metric(),
    omission: str = OMISSION,
    hold: bool = True,
    checkpoint: Checkpoint | None = None,
) -> Survey:
    """Read every row once, and refuse data that cannot give `n_clusters` clusters."""
    check_choice("nan", nan, ("raise", "omit"))
    seed, (n_rows, n_features) = resolve_seed(random_state), samples.shape
    seed = seed if checkpoint is None else checkpoint.random_state(seed)
    check_enough_rows(n_rows, 0, n_clusters)
    dataset = Dataset(samples.data, samples.weights, omit_missing=nan == "omit", passes=hold)
    if samples.by_columns is not None:
        tell(
            "The store is chunked across its samples and is too large to regroup in memory, so "
            "each read decodes every chunk many times. Run `daskcluster convert` on it once."
        )

    def inspect() -> _Findings:
        key = stream(seed, Purpose.PILOT)
        findings = dataset.reduce("check-rows", _inspect, key, combine=_Findings.merge)
        refuse_flaws(findings.summary, omission=omission)
        check_enough_rows(findings.summary.n_rows, n_rows - findings.summary.n_rows, n_clusters)
        if findings.summary.weight == 0:
            raise InputError("Every sample_weight is zero. Give some rows a positive weight.")
        return findings

    scaling = first_checksum = None
    if standardize:
        scaling, findings = _standardised(inspect())
        first_checksum = findings.checksum  # that of scaled rows would hang on rounding
        dataset.transform("standardize", scale_block, scaling)
    if metric.cosine:
        dataset.transform("normalise", normalise_block)
    summary, pilot, checksum = findings if standardize and not metric.cosine else inspect()
    _check_powers(summary, metric)
    if standardize is None:
        check_columns(samples, summary, metric.cosine)
    n_omitted = n_rows - summary.n_rows
    if metric.cosine and n_omitted:
        flaw = "have missing values or are all zeros" if nan == "omit" else "are all zeros"
        tell(f"{n_omitted:,} row(s) {flaw}, and so have no direction. They get label -1.")
    logger.info(
        "checked %s rows of %s features%s; %s",
        f"{n_rows:,}",
        f"{n_features:,}",
        f", {n_omitted:,} left out" if n_omitted else "",
        "held in memory" if dataset.held else "each pass reads them again",
    )
    frame, data = Frame.around(pilot.rows, metric), f"{n_rows}x{n_features}-{checksum:016x}"
    if checkpoint is not None:
        checkpoint.begin(
            data=data if first_checksum is None else f"{first_checksum:016x}", seed=seed
        )
    return Survey(samples, dataset, summary, pilot.rows, frame, scaling, data, seed, checkpoint)


def quick_fingerprint(samples: Samples) -> str:
    """Tell this input from others: by its files' sizes and dates if it has any, or by a pass."""
    if (files := listing(samples)) is not None:
        return f"files {digest(files)}"
    rows = Dataset(samples.data, passes=False)
    return f"{rows.reduce('check-rows', fingerprint, combine=operator.xor):016x}"


def _standardised(findings: _Findings) -> tuple[Scaling, _Findings]:
    """Return the scaling, and what a pass over the scaled rows would find."""
    summary, pilot, checksum = findings
    varies = (summary.high > summary.low) & (summary.variance > 0)
    scaling = Scaling(summary.mean, np.where(varies, np.sqrt(summary.variance), 1.0))
    mean, low, high = scaling.apply(np.array([summary.mean, summary.low, summary.high]))
    summary = summary._replace(
        mean=mean, squares=summary.squares / scaling.scale**2, low=low, high=high
    )
    return scaling, _Findings(summary, pilot._replace(rows=scaling.apply(pilot.rows)), checksum)


def _check_powers(summary: Summary, metric: Metric) -> None:
    widest = (summary.high - summary.low).max()
    if widest > 0 and metric.p * abs(np.log10(widest)) > 285:
        raise InputError(
            f"The data spans {widest:g}, which to the power {metric.p:g} is beyond float64. "
            "Rescale it, or pass standardize=True (--standardize)."
        )
