"""The first pass of every fit: check all rows, and learn what later passes need."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskcluster.base.confirming import Seen, confirmed
from daskcluster.base.drowning import check_columns
from daskcluster.base.preprocessing import Preprocessing, Step, apply_to_block
from daskcluster.compute.block import Block
from daskcluster.compute.conversion import working_type
from daskcluster.compute.cpu.reference_frame import ReferenceFrame, may_tie
from daskcluster.compute.draws import Purpose, Shortlist, draw_rows, stream
from daskcluster.compute.fingerprint import rows_checksum, weights_checksum
from daskcluster.compute.metric import Metric
from daskcluster.compute.scaling import Scaling, moments, normalise_block
from daskcluster.compute.summary import LARGEST_VALUE, Flaws, Summary, summarize
from daskcluster.compute.sums import ExactSum
from daskcluster.engine.blocking import row_bytes
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.progress import logger
from daskcluster.errors import InputError, check_choice, warn
from daskcluster.io.paths import AnyPath
from daskcluster.io.samples import Samples
from daskcluster.io.stores.checkpoint import Checkpoint, digest

_PILOT_ROWS = 2048
_PILOT_VALUES = 2**22
OMISSION = 'pass nan="omit" (--nan omit) to leave those rows out with label -1'


@dataclass(frozen=True)
class Prepared:
    """Checked rows, ready for more passes. All but `samples` is as the preprocessing left it."""

    samples: Samples
    dataset: Dataset
    summary: Summary
    pilot: np.ndarray  # a few rows drawn by weight, in random order
    frame: ReferenceFrame
    preprocessing: Preprocessing
    fingerprint: str
    seed: int
    checkpoint: Checkpoint | None

    @property
    def n_features(self) -> int:
        return self.pilot.shape[1]

    @property
    def n_omitted(self) -> int:
        return self.samples.shape[0] - self.summary.n_rows


class Findings(NamedTuple):
    summary: Summary
    weight: ExactSum
    pilot: Shortlist
    checksum: int
    blocks: list[Seen]

    def merge(self, other: "Findings") -> "Findings":
        return Findings(
            self.summary.merge(other.summary),
            self.weight + other.weight,
            self.pilot.merge(other.pilot),
            self.checksum ^ other.checksum,
            self.blocks + other.blocks,
        )


# Returns a step, and what a pass over its rows would find if it can tell without one.
Learner = Callable[[Dataset, Findings], tuple[Step, Findings | None]]


@dataclass(eq=False, repr=False, kw_only=True)
class Preparation:
    """The settings that every method has; see `KMeans`."""

    nan: str = "raise"
    standardize: bool | None = None
    random_state: Any = None
    checkpoint: AnyPath | None = None

    def learners(self) -> dict[str, Learner]:
        """Return the steps of preprocessing to learn, in order, under their stored names."""
        return {"standardize": _learn_scaling} if self.standardize else {}


class Needs(NamedTuple):
    """What a method asks of the first pass."""

    least_rows: int = 1
    metric: Metric = Metric()
    workspace: float | None = None  # bytes beside the rows; None if those are not worth holding
    omission: str = OMISSION  # the advice for rows with missing values


def _inspect(block: Block, key: int, dtype: np.dtype) -> Findings:
    summary = summarize(block)
    checksum = rows_checksum(block, dtype)
    weights = np.array([summary.weight]) if block.weights is None else block.weights
    n_pilot = min(_PILOT_ROWS, max(_PILOT_VALUES // block.rows.shape[1], 64))
    chances = None if summary.bad_weights.count else block.weights
    return Findings(
        summary,
        ExactSum.by_group(weights, np.zeros(len(weights), np.int32), 1),
        draw_rows(block, chances, n_pilot, key),
        checksum ^ weights_checksum(block),
        [Seen(block.start, len(block.rows if block.kept is None else block.kept), checksum)],
    )


def _filled_features(block: Block) -> np.ndarray:
    return ~np.isnan(block.rows).all(axis=0)


def _refuse_empty_features(samples: Samples) -> None:
    rows = Dataset(samples.data, passes=False)
    filled = rows.reduce("check-features", _filled_features, combine=operator.or_)
    if filled.any() and len(empty := np.flatnonzero(~filled)):
        places = samples.features.describe(empty[:6])
        names = [
            ", ".join(f"{name} = {np.asarray(values)[i]}" for name, values in places.items())
            or f"number {feature}"
            for i, feature in enumerate(empty[:6])
        ]
        raise InputError(
            f"{len(empty):,} feature(s) are missing in every row ({'; '.join(names)}), so no row "
            "is complete. Leave those features out."
        )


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
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    if random_state is None:  # as in scikit-learn, np.random.seed makes it repeat
        return int(np.random.randint(2**32, dtype=np.int64))  # noqa: NPY002
    raise InputError(
        f"random_state is {random_state!r}; give None, a whole number of at least 0, "
        "or a NumPy generator."
    )


def prepared_row_bytes(samples: Samples, settings: Preparation, metric: Metric) -> int:
    return 8 * samples.shape[1] if settings.learners() or metric.cosine else row_bytes(samples.data)


def prepare(
    samples: Samples,
    settings: Preparation,
    needs: Needs = Needs(),
    checkpoint: Checkpoint | None = None,
) -> Prepared:
    """Check every row, learn the preprocessing, and refuse data that cannot be clustered."""
    check_choice("nan", settings.nan, ("raise", "omit"))
    seed = resolve_seed(settings.random_state)
    seed = seed if checkpoint is None else checkpoint.random_state(seed)
    n_rows, n_features = samples.shape
    check_enough_rows(n_rows, 0, needs.least_rows)
    metric = needs.metric
    omit = settings.nan == "omit"
    dataset = Dataset(
        samples.data,
        samples.weights,
        omit,
        passes=needs.workspace is not None,
        row_size=prepared_row_bytes(samples, settings, metric),
        workspace=needs.workspace or 0,
    )
    if samples.by_columns is not None:
        warn(
            "The store is chunked across its samples and is too large to regroup in memory, so "
            "each read decodes every chunk many times. Run `daskcluster convert` on it once."
        )

    def inspect() -> Findings:
        key = stream(seed, Purpose.PILOT)
        dtype = working_type(samples.data.dtype)
        found = dataset.reduce("check-rows", _inspect, key, dtype, combine=Findings.merge)
        summary = found.summary._replace(weight=float(found.weight.value[0]))
        if summary.n_rows == summary.missing.count:
            _refuse_empty_features(samples)
        refuse_flaws(summary, omission=needs.omission)
        check_enough_rows(summary.n_rows, n_rows - summary.n_rows, needs.least_rows)
        if summary.weight == 0:
            raise InputError("Every sample_weight is zero. Give some rows a positive weight.")
        return found._replace(summary=summary)

    steps: dict[str, Step] = {}
    findings = first = inspect() if settings.learners() else None
    for name, learn in settings.learners().items():
        steps[name], findings = learn(dataset, findings or inspect())
        dataset.transform(name, partial(apply_to_block, step=steps[name]))
    if metric.cosine:
        dataset.transform("normalise", normalise_block)
    if metric.cosine or findings is None:
        findings = inspect()
    first = first or findings
    summary = findings.summary
    pilot = findings.pilot.rows
    has_ties = may_tie(first.pilot.rows)
    _check_powers(summary, metric)
    if settings.standardize is None and not steps:
        check_columns(samples, summary, metric.cosine)
    n_omitted = n_rows - summary.n_rows
    if metric.cosine and n_omitted:
        flaw = "have missing values or are all zeros" if omit else "are all zeros"
        warn(f"{n_omitted:,} row(s) {flaw}, and so have no direction. They get label -1.")
    logger.info(
        "checked %s rows of %s features%s; %s",
        f"{n_rows:,}",
        f"{n_features:,}",
        f", {n_omitted:,} left out" if n_omitted else "",
        "held in memory" if dataset.held or dataset.held_narrow else "each pass reads them again",
    )
    frame = ReferenceFrame.around(pilot, metric)._replace(has_ties=has_ties)
    data = f"{n_rows}x{n_features}-{first.checksum:016x}"
    if checkpoint is not None:
        checkpoint.begin(data=f"{first.checksum:016x}" if steps else data, seed=seed)
    samples = confirmed(samples, first.blocks, omit, metric.cosine and not steps)
    learnt = Preprocessing(steps)
    return Prepared(samples, dataset, summary, pilot, frame, learnt, data, seed, checkpoint)


def quick_fingerprint(samples: Samples) -> str:
    """Tell this input from others: by its files' sizes and dates if it has any, or by a pass."""
    if samples.origin and (files := samples.origin.listing()):
        return f"files {digest([*files, samples.reading])}"
    rows = Dataset(samples.data, passes=False)
    dtype = working_type(samples.data.dtype)
    return f"{rows.reduce('check-rows', rows_checksum, dtype, combine=operator.xor):016x}"


def _learn_scaling(dataset: Dataset, findings: Findings) -> tuple[Scaling, Findings]:
    """Return the scaling, and what a pass over the scaled rows would find."""
    summary = findings.summary
    pilot = findings.pilot
    # The summary's last bits depend on the blocks. Sums around a point that all share do not.
    origin = ReferenceFrame.around(pilot.rows).origin
    offset, square = dataset.reduce("measure-features", moments, origin).value / summary.weight
    variance = np.maximum(square - offset**2, 0)
    varies = (summary.high > summary.low) & (variance > 0)
    scaling = Scaling(origin + offset, np.where(varies, np.sqrt(variance), 1.0))
    mean, low, high = scaling.apply(np.array([scaling.mean, summary.low, summary.high]))
    summary = summary._replace(mean=mean, squares=varies * summary.weight, low=low, high=high)
    pilot = pilot._replace(rows=scaling.apply(pilot.rows))
    return scaling, findings._replace(summary=summary, pilot=pilot)


def _check_powers(summary: Summary, metric: Metric) -> None:
    widest = (summary.high - summary.low).max()
    if widest > 0 and metric.p * abs(np.log10(widest)) > 285:
        raise InputError(
            f"The data spans {widest:g}, which to the power {metric.p:g} is beyond float64. "
            "Rescale it, or pass standardize=True (--standardize)."
        )
