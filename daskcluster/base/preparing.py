"""The start of every fit: check all rows, and learn what later passes need."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from daskcluster.base.checking import (
    OMISSION,
    Findings,
    check_enough_rows,
    check_powers,
    inspect,
    refuse_flaws,
)
from daskcluster.base.confirming import Cleaning, confirmed
from daskcluster.base.drowning import check_columns
from daskcluster.base.learning import Preparation, learn_filling
from daskcluster.base.preprocessing import Preprocessing, Step, apply_to_block
from daskcluster.compute.cpu.reference_frame import ReferenceFrame, may_tie
from daskcluster.compute.metric import Metric
from daskcluster.compute.scaling import normalise_block
from daskcluster.compute.summary import Summary
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.progress import logger
from daskcluster.errors import InputError, warn
from daskcluster.io.samples import Samples
from daskcluster.io.stores.checkpoint import Checkpoint


@dataclass(frozen=True)
class Prepared:
    """Checked rows, ready for more passes. Most is as the preprocessing left it."""

    samples: Samples
    dataset: Dataset
    summary: Summary
    pilot: np.ndarray  # a few rows drawn by weight, in random order
    frame: ReferenceFrame
    preprocessing: Preprocessing
    fingerprint: str
    seed: int
    checkpoint: Checkpoint | None
    feature_std: np.ndarray  # in the units that centres are given in

    @property
    def n_features(self) -> int:
        return self.pilot.shape[1]

    @property
    def is_sparse(self) -> bool:
        return self.samples.is_sparse and not self.preprocessing.steps

    @cached_property
    def n_values(self) -> int:
        """How many a typical row stores."""
        if not self.is_sparse:
            return self.n_features
        return max(int(np.count_nonzero(self.pilot)) // len(self.pilot), 1)

    @property
    def n_omitted(self) -> int:
        return self.samples.shape[0] - self.summary.n_rows

    def as_stored(self, points: np.ndarray) -> np.ndarray:
        """Round points as a model does that keeps them in the input's units, if ties can tell."""
        steps = self.preprocessing
        return steps.apply(steps.undo(points)) if self.frame.has_ties else points

    @property
    def numbers_by_size(self) -> bool:
        return self.checkpoint is None or self.checkpoint.numbers_by_size

    @property
    def is_revised(self) -> bool:
        return self.checkpoint is None or self.checkpoint.is_revised


class Needs(NamedTuple):
    """What a method asks of the first pass."""

    least_rows: int = 1
    metric: Metric = Metric()
    workspace: float | None = None  # bytes beside the rows; None if those are not worth holding
    omission: str = OMISSION  # the advice for rows with missing values
    drops_features: bool = True  # those that are missing everywhere
    takes_sparse: bool = False
    feels_units: bool = True  # whether a wide column can drown the others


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


def _checked(found: Findings, samples: Samples, needs: Needs) -> Findings:
    summary = found.summary
    is_as_read = len(summary.mean) == samples.shape[1]
    names = samples.features.names if is_as_read else None
    refuse_flaws(summary, omission=needs.omission, names=names)
    check_enough_rows(summary.n_rows, samples.shape[0] - summary.n_rows, needs.least_rows)
    if summary.weight == 0:
        raise InputError("Every sample_weight is zero. Give some rows a positive weight.")
    return found


def _first_pass(
    samples: Samples, settings: Preparation, needs: Needs, seed: int, known: Preprocessing | None
) -> tuple[Dataset, Cleaning, Findings]:
    learns = known is None and settings.learners(samples, needs.metric)

    def read(steps: Preprocessing) -> tuple[Dataset, Cleaning, Findings]:
        dataset = Dataset(
            samples.data,
            samples.weights,
            passes=needs.workspace is not None,
            row_size=settings.held_row_bytes(samples, needs.metric),
            workspace=needs.workspace or 0,
        )
        cleaning = Cleaning(steps, settings.nan != "raise", needs.metric.cosine and not learns)
        dataset.transform("load-rows", cleaning.apply)
        return dataset, cleaning, inspect(dataset, samples, seed)

    if known is not None:
        return read(known)
    imputes = settings.nan == "impute"
    if imputes or samples.weightless_features.any():
        return read(Preprocessing({"fill": learn_filling(samples, imputes)}))
    first = read(Preprocessing())
    summary = first[2].summary
    if summary.n_rows == summary.missing.count and needs.drops_features and not samples.is_sparse:
        filling = learn_filling(samples, imputes=False)
        if filling.dropped.any():
            del first  # and with it the rows that it holds
            return read(Preprocessing({"fill": filling}))
    return first


def prepare(
    samples: Samples,
    settings: Preparation,
    needs: Needs = Needs(),
    checkpoint: Checkpoint | None = None,
    known: Preprocessing | None = None,
) -> Prepared:
    """Check every row, learn the preprocessing unless it is known, and refuse unusable data."""
    metric = needs.metric
    learners = settings.learners(samples, metric) if known is None else {}
    if not (needs.takes_sparse or settings.pca):
        samples.check_dense("This method")
    seed = resolve_seed(settings.random_state)
    seed = seed if checkpoint is None else checkpoint.random_state(seed)
    check_enough_rows(samples.shape[0], 0, needs.least_rows)
    if samples.by_columns is not None:
        warn(
            "The input is chunked across its samples and is too large to regroup in memory, so "
            "each read decodes every chunk many times. Run `daskcluster convert` on it once."
        )
    dataset, cleaning, first = _first_pass(samples, settings, needs, seed, known)
    findings: Findings | None = _checked(first, samples, needs)
    is_unscaled = settings.standardize is None and set(learners) <= {"pca"} and known is None
    if is_unscaled and (needs.feels_units or settings.pca):
        check_columns(samples, first.summary, metric.cosine)
    fingerprint = fingerprint_of(samples, first.checksum)
    if checkpoint is not None:
        checkpoint.begin(data=f"{first.checksum:016x}" if learners else fingerprint, seed=seed)

    def inspected() -> Findings:
        return findings or _checked(inspect(dataset, samples, seed), samples, needs)

    steps: dict[str, Step] = dict(cleaning.steps.steps)
    for name, learn in learners.items():
        steps[name], findings = learn(dataset, inspected(), seed)
        step = partial(apply_to_block, step=steps[name])
        if name == "pca":  # these rows may fit in memory where the wide ones did not
            n_bytes = samples.shape[0] * Preprocessing(steps).width(samples.shape[1]) * 8
            dataset = dataset.part(name, step, n_bytes)
        else:
            dataset.transform(name, step)
    if metric.cosine and learners:
        dataset.transform("normalise", normalise_block)
        findings = None
    findings = inspected()
    summary = findings.summary
    pilot = findings.pilot.rows
    check_powers(summary, metric)
    _tell_of_rows(samples, dataset, summary, cleaning.omits, metric)
    learnt = Preprocessing(steps)
    frame = ReferenceFrame.around(pilot, metric)._replace(has_ties=may_tie(first.pilot.rows))
    if samples.is_sparse and not steps:
        frame = frame._replace(origin=np.zeros(samples.shape[1]), keeps_bounds=False)
    # Scaled rows that were then made unit ones have no summary in the centres' units.
    std = learnt.undo(pilot).std(axis=0) if metric.cosine and steps else first.summary.std
    samples = confirmed(samples, first.blocks, cleaning)
    return Prepared(
        samples, dataset, summary, pilot, frame, learnt, fingerprint, seed, checkpoint, std
    )


def fingerprint_of(samples: Samples, checksum: int) -> str:
    return f"{samples.shape[0]}x{samples.shape[1]}-{checksum:016x}"


def _tell_of_rows(
    samples: Samples, dataset: Dataset, summary: Summary, omits: bool, metric: Metric
) -> None:
    n_rows, n_features = samples.shape
    n_omitted = n_rows - summary.n_rows
    if metric.cosine and n_omitted:
        flaw = "have missing values or are all zeros" if omits else "are all zeros"
        warn(f"{n_omitted:,} row(s) {flaw}, and so have no direction. They get label -1.")
    logger.info(
        "checked %s rows of %s features%s; %s",
        f"{n_rows:,}",
        f"{n_features:,}",
        f", {n_omitted:,} left out" if n_omitted else "",
        "held in memory" if dataset.held or dataset.held_narrow else "each pass reads them again",
    )
