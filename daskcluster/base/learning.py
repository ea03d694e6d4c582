"""The settings that every method has, and how each step of preprocessing is learnt."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskcluster.base.checking import Findings, inspect
from daskcluster.base.components import MOST_PASSES, check_pca, learn_components, takes_one_pass
from daskcluster.base.preprocessing import Step
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.filling import Filling, total_known
from daskcluster.compute.metric import Metric
from daskcluster.compute.projection import Projection
from daskcluster.compute.scaling import Scaling, moments, normalise_block
from daskcluster.compute.sphere import Sphere
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.journal import once
from daskcluster.engine.progress import logger
from daskcluster.errors import InputError, check_choice, warn
from daskcluster.io.options import listed, spelled
from daskcluster.io.paths import AnyPath
from daskcluster.io.samples import Samples

# Takes the rows so far and the seed. Returns a step, and what a pass over its rows would find if
# it can tell without one.
Learner = Callable[[Dataset, Findings, int], tuple[Step, Findings | None]]


@dataclass(eq=False, repr=False, kw_only=True)
class Preparation:
    """See `KMeans`."""

    nan: str = "raise"
    standardize: bool | None = None
    pca: float | None = None
    random_state: Any = None
    checkpoint: AnyPath | None = None

    def learners(self, samples: Samples, metric: Metric) -> dict[str, Learner]:
        """Check the settings, and return the steps to learn, in order, under their stored names."""
        check_choice("nan", self.nan, ("raise", "omit", "impute"))
        if samples.is_sparse and (self.standardize or self.nan == "impute"):
            raise InputError(
                'standardize and nan="impute" would make sparse rows dense. Scale or fill their '
                "stored values first."
            )
        if metric.radius:
            self._check_places(samples)
            return {"sphere": lambda *_: (Sphere.of(in_degrees=metric.radius > 1), None)}
        learners: dict[str, Learner] = {}
        if self.standardize:
            learners["standardize"] = partial(_learn_scaling, samples)
        elif samples.feature_weights is not None:
            learners["weigh"] = partial(_learn_weighing, samples)
        if self.pca is not None:
            check_pca(self.pca, samples.shape[1], samples.is_sparse)
            learners["pca"] = partial(_learn_projection, samples, self.pca, metric)
        return learners

    def _check_places(self, samples: Samples) -> None:
        samples.check_dense("A haversine metric")
        names = [str(name).lower() for name in samples.features.names or ["", ""]]
        if samples.shape[1] != 2 or re.search("lon|lng", names[0]) or "lat" in names[1]:
            given = listed(names) if names[0] else f"{samples.shape[1]} features"
            raise InputError(
                f"A haversine metric takes latitude and then longitude, but X has {given}. Name "
                f"those two in that order with {spelled('columns')}."
            )
        if self.standardize or self.pca or self.nan == "impute":
            raise InputError('standardize, pca and nan="impute" would move places. Leave them out.')

    def width(self, samples: Samples) -> int:
        """Return the features that the method will see; all, if that is not known yet."""
        self.learners(samples, Metric())
        return int(self.pca or 0) or samples.shape[1]

    def held_row_bytes(self, samples: Samples, metric: Metric) -> int:
        steps = set(self.learners(samples, metric))
        widens = steps - {"pca"} or (metric.cosine and not steps)
        in_float64 = 2 * samples.row_bytes if samples.is_sparse else 8 * samples.shape[1]
        return in_float64 if widens else samples.row_bytes

    def count_passes(self, samples: Samples, metric: Metric) -> int:
        """Return the most that checking and learning take, if no feature is wholly missing."""
        steps = self.learners(samples, metric)
        n_passes = 1 + (self.nan == "impute") + ("standardize" in steps)
        if self.pca is None:
            return n_passes + ("weigh" in steps or bool(steps and metric.cosine))
        is_exact = takes_one_pass(int(self.pca), samples.shape[1], samples.is_sparse)
        n_finding = metric.cosine + (1 if is_exact else MOST_PASSES)
        return n_passes + ("weigh" in steps) + n_finding + 1  # and one over the projected rows


def learn_filling(samples: Samples, imputes: bool) -> Filling:
    rows = Dataset(samples.data, samples.weights, passes=False)
    with np.errstate(all="ignore"):  # the check that follows names infinities and bad weights
        sums, weights = (part.value[0] for part in rows.reduce("find-gaps", total_known))
        means = sums / weights
    empty = (weights == 0) & (weights != 0).any()
    if empty.any() and samples.features.labelled:
        logger.info("dropping %s features that are missing everywhere", f"{empty.sum():,}")
    elif empty.any():
        names = np.array(samples.features.names or range(len(empty)))[empty].tolist()
        warn(f"Left out the feature(s) {listed(names)}, which are missing in every row.")
    values = np.where(np.isfinite(means), means, 0) if imputes else np.full(len(means), np.nan)
    return Filling(empty | samples.weightless_features, values)


def _weight_roots(samples: Samples) -> Any:
    if samples.feature_weights is None:
        return 1.0
    return np.sqrt(np.where(samples.weightless_features, 1, samples.feature_weights))


def _learn_weighing(samples: Samples, *_: Any) -> tuple[Scaling, None]:
    return Scaling(np.zeros(samples.shape[1]), 1 / _weight_roots(samples)), None


def _learn_scaling(
    samples: Samples, dataset: Dataset, findings: Findings, _: int
) -> tuple[Scaling, Findings]:
    summary = findings.summary
    pilot = findings.pilot
    # The summary's last bits depend on the blocks. Sums around a point that all share do not.
    origin = ReferenceFrame.around(pilot.rows).origin
    offset, square = dataset.reduce("measure-features", moments, origin).value / summary.weight
    variance = np.maximum(square - offset**2, 0)
    varies = (summary.high > summary.low) & (variance > 0)
    # Scaled, a rare category would outweigh everything else about its rows.
    scale = np.where(varies & ~samples.indicators, np.sqrt(variance), 1.0) / _weight_roots(samples)
    scaling = Scaling(origin + offset, scale)
    mean, low, high = scaling.apply(np.array([scaling.mean, summary.low, summary.high]))
    squares = varies * summary.weight * (np.sqrt(variance) / scale) ** 2
    summary = summary._replace(mean=mean, squares=squares, low=low, high=high)
    pilot = pilot._replace(rows=scaling.apply(pilot.rows))
    return scaling, findings._replace(summary=summary, pilot=pilot)


def _learn_projection(
    samples: Samples, pca: float, metric: Metric, dataset: Dataset, findings: Findings, seed: int
) -> tuple[Projection, None]:
    """Directions count from the origin, so under cosine the rows are unit ones, and not centred."""

    def learn() -> Projection:
        rows = dataset
        summary = findings.summary
        if metric.cosine:
            rows = dataset.part("normalise", normalise_block, None)
            summary = inspect(rows, samples, seed).summary
        if summary.weight == 0:
            raise InputError("Every row is all zeros, and so has no direction. Check the input.")
        return learn_components(rows, summary, pca, not metric.cosine, samples.is_sparse, seed)

    return once("components", learn), None
