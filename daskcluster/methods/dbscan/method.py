"""Exact DBSCAN, as a method."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from daskcluster.base.confirming import Cleaning
from daskcluster.base.fitting import renumber
from daskcluster.base.landmarks import gather_rows
from daskcluster.base.method import Fitted, Solution
from daskcluster.base.planning import Plan, plan_passes
from daskcluster.base.preparing import Needs, Prepared
from daskcluster.compute.block import Block, in_row_order
from daskcluster.compute.draws import Purpose, row_uniforms, stream
from daskcluster.compute.neighbours.tree import tree_bytes
from daskcluster.compute.ties import largest_first
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.gather import check_fits, task_memory
from daskcluster.engine.journal import once
from daskcluster.engine.progress import logger
from daskcluster.engine.scheduler import active_scheduler
from daskcluster.engine.tasks import run_alone
from daskcluster.errors import check_amount, check_count
from daskcluster.io.samples import Samples
from daskcluster.methods.dbscan.boxes import Boxes
from daskcluster.methods.dbscan.by_boxes import Found, solve_boxes
from daskcluster.methods.dbscan.by_stripes import STATE_BYTES, solve_stripes
from daskcluster.methods.dbscan.radius import choose_length, draw_survey
from daskcluster.methods.dbscan.solver import Density, solve_rows
from daskcluster.methods.neighbours.method import NeighbourMethod
from daskcluster.methods.neighbours.rule import NearestRule

_KEPT_VALUES = 2**22  # of core rows, in the model of an input that is not in memory
_SHARED_VALUES = 2**22  # from so many, several workers repay a shuffle
_BOX_VALUES = 2**20
Route = Boxes | int  # or the rows in a stripe; or 0, for all rows in one task


def _workspace(n_rows: float, n_features: int) -> float:
    return 2 * tree_bytes(n_rows, n_features) + n_rows * 16 * n_features


def _solve_whole(block: Block, density: Density) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    labels, is_core, n_clusters = solve_rows(block.rows, block.weights, density)
    sizes = np.bincount(labels + 1, minlength=n_clusters + 1)[1:]
    order = largest_first(sizes)
    return renumber(labels, order), is_core, sizes[order]


def _kept_cores(block: Block, share: float, key: int, is_core: Any = True) -> list[tuple]:
    is_kept = is_core if share >= 1 else is_core & (row_uniforms(block, key) < share)
    picks = np.flatnonzero(np.broadcast_to(is_kept, len(block.rows)))
    return [(block.start, block.row_numbers(picks), block.rows.take(picks, 0), block.labels[picks])]


@dataclass(eq=False, repr=False)
class DBSCANMethod(NeighbourMethod):
    """See `DBSCAN`."""

    eps: float | str = "auto"
    _: KW_ONLY
    min_samples: int = 5

    name = "DBSCAN"
    finds_noise = True
    stored_values: ClassVar = ("eps_", "n_core_")

    def needs(self, samples: Samples) -> Needs:
        if self.eps != "auto":
            check_amount('eps, unless "auto",', self.eps)
        check_count("min_samples", self.min_samples)
        return Needs(metric=self.distance)

    def plan(self, samples: Samples) -> Plan:
        passes = self.count_passes(samples, self.needs(samples).metric)
        whole = _workspace(samples.shape[0], self.width(samples))
        if self._may_split(samples.shape[0], self.width(samples)):
            return plan_passes(samples, passes + 3, min(whole, task_memory()))
        return plan_passes(samples, passes + 1 + (self.eps == "auto"), whole)

    def solve(self, prepared: Prepared) -> Solution:
        may_split = self._may_split(prepared.summary.n_rows, prepared.n_features)
        survey = draw_survey(prepared) if may_split or self.eps == "auto" else None
        eps = self.eps
        if isinstance(eps, str):
            weight = prepared.summary.weight
            length = run_alone("choose-eps", choose_length, survey, weight, self.min_samples)
            eps = float(self.distance.of_lengths(length))
            logger.info("chose eps = %.6g", eps)
        density = Density.of(self.distance.square(eps), self.min_samples)
        route = once("route", lambda: self._route(prepared, survey, density) if may_split else 0)
        if route:
            found, cores = self._solve_split(prepared, route, density)
        else:
            found, cores = self._solve_in_one(prepared, density)
        fitted = {"eps_": float(eps), "n_core_": found.n_cores, "cluster_sizes_": found.sizes}
        names = "landmark_rows_", "landmarks_", "landmark_labels_"
        fitted |= dict(zip(names, cores, strict=True))
        return Solution(fitted, len(found.sizes), found.labels, len(cores[0]) == found.n_cores)

    @staticmethod
    def _may_split(n_rows: int, n_features: int) -> bool:
        is_shared = active_scheduler().capacity.n_workers > 1
        is_large = n_rows * n_features >= _SHARED_VALUES
        return (is_shared and is_large) or _workspace(n_rows, n_features) > task_memory()

    def _route(self, prepared: Prepared, survey: Any, density: Density) -> Route:
        """Every route gives the same labels, so this may follow the machine."""
        n_rows = prepared.summary.n_rows
        n_features = prepared.n_features
        capacity = active_scheduler().capacity
        whole = _workspace(n_rows, n_features)
        share = task_memory() * capacity.n_workers / capacity.n_threads / whole  # of the rows
        wanted = min(share / 2, _BOX_VALUES / n_features / n_rows, 0.5 / capacity.n_threads)
        if prepared.samples.rows.has_order and (
            boxes := Boxes.around(survey.rows, density.square**0.5, wanted, share)
        ):
            return boxes
        if whole <= task_memory():
            return 0
        prepared.samples.rows.check_order("DBSCAN beyond one worker's memory")
        check_fits(
            f"So many of the {n_rows:,} rows lie within eps of each other that space cannot be "
            "cut into boxes. Comparing all pairs instead",
            STATE_BYTES * n_rows,
            "Pass a smaller eps, drop repeated rows and weight the rest, or give more memory.",
        )
        return max(int(min(share / 4 * n_rows, 2**24 / n_features)), 1)

    def _solve_in_one(self, prepared: Prepared, density: Density) -> tuple[Found, Any]:
        block = gather_rows(prepared)
        labels, is_core, sizes = run_alone("link-rows", _solve_whole, block, density)
        block.labels = labels
        n_cores = int(np.count_nonzero(is_core))
        (cores,) = _kept_cores(block, *self._keeping(prepared, n_cores), is_core)
        return Found(block.restore(labels, -1), None, sizes, n_cores), cores[1:]

    def _solve_split(self, prepared: Prepared, route: Route, density: Density) -> tuple[Found, Any]:
        samples = prepared.samples
        if isinstance(route, Boxes):
            found = solve_boxes(prepared, route, density)
        else:
            found = solve_stripes(prepared.dataset, samples.shape[0], route, density)
        if samples.in_memory:
            found = Found(np.asarray(found.labels), np.asarray(found.core_labels), *found[2:])
        cores = Dataset(samples.data, passes=False, labels=found.core_labels)
        cleaning = Cleaning(prepared.preprocessing, False, self.distance.cosine)
        cores.transform("preprocess", cleaning.apply)
        keeping = self._keeping(prepared, found.n_cores)
        parts = cores.reduce("keep-cores", _kept_cores, *keeping, combine=list.__add__)
        return found, in_row_order(parts)

    @staticmethod
    def _keeping(prepared: Prepared, n_cores: int) -> tuple[float, int]:
        """Return the share of the core rows that the model keeps, and the key that draws them."""
        share = _KEPT_VALUES / max(n_cores * prepared.n_features, 1)
        key = stream(prepared.seed, Purpose.LANDMARKS)
        return 1.0 if prepared.samples.in_memory else share, key

    def rule(self, fitted: Fitted) -> NearestRule:
        n_kept, n_features = fitted["landmarks_"].shape
        # A sample of the core rows reaches further, so as to find as many of them.
        widening = (max(fitted["n_core_"], 1) / max(n_kept, 1)) ** (2 / n_features)
        return replace(super().rule(fitted), reach=self.distance.square(fitted["eps_"]) * widening)

    def facts(self, fitted: Fitted) -> dict[str, str]:
        n_kept = len(fitted["landmarks_"])
        sampled = f"; predict goes by {n_kept:,} of them" * (n_kept < fitted["n_core_"])
        return {
            "eps": f"{fitted['eps_']:.6g}" + ", from the data" * (self.eps == "auto"),
            "Core rows": f"{fitted['n_core_']:,}{sampled}",
        }
