"""HDBSCAN, as a method."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from daskcluster.base.fitting import renumber
from daskcluster.base.landmarks import draw_landmarks, labels_of_all, refuse_weights
from daskcluster.base.method import Columns, Fitted, RowFunction, Solution
from daskcluster.base.planning import Plan, plan_passes
from daskcluster.base.preparing import Needs, Prepared
from daskcluster.compute.hierarchy import height_of_copies, linkage_matrix
from daskcluster.compute.neighbours.spanning import spanning_bytes, spanning_edges
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.compute.ties import by_first_row
from daskcluster.engine.journal import once
from daskcluster.engine.tasks import run_alone
from daskcluster.errors import check_choice, check_count, warn
from daskcluster.io.samples import Samples
from daskcluster.methods.hdbscan import NOISE_RULES, SELECTIONS
from daskcluster.methods.hdbscan.condensing import condense, select
from daskcluster.methods.neighbours.method import NeighbourMethod, count_fitting
from daskcluster.methods.neighbours.rule import NearestRule

_MIN_SAMPLES = 3  # with a min_cluster_size from the data
_LEAST_SIZE = 5  # that the data or a sample can bring that down to


def _memberships(rule: NearestRule, fitted: Fitted, fills: bool, rows: np.ndarray) -> np.ndarray:
    """A new row is as its nearest landmark, but no stronger than its distance from that allows."""
    landmarks, squares = rule.find(rows)
    labels = rule.labels_of(landmarks)
    with np.errstate(divide="ignore"):
        levels = 1 / rule.metric.distance(squares)
    births, deaths = np.append(fitted["cluster_levels_"], [[np.inf, 1]], axis=0)[labels].T
    is_member = levels > births
    strengths = is_member * np.minimum(fitted["landmark_strengths_"][landmarks], levels / deaths)
    return np.column_stack([np.where(is_member | fills, labels, -1), strengths])


def _labels(memberships: RowFunction, rows: np.ndarray) -> np.ndarray:
    return memberships(rows)[:, 0].astype(np.int32)


@dataclass(eq=False, repr=False)
class HDBSCANMethod(NeighbourMethod):
    """See `HDBSCAN`."""

    min_cluster_size: int | str = "auto"
    _: KW_ONLY
    min_samples: int | None = None
    cluster_selection_method: str = "eom"
    allow_single_cluster: bool = False
    noise: str = "keep"
    n_landmarks: int | None = None

    name = "HDBSCAN"
    finds_noise = True
    stored_arrays: ClassVar = NeighbourMethod.stored_arrays | {
        "landmark_strengths_": ("landmark_strengths", ("landmark",)),
        "cluster_levels_": ("cluster_levels", ("cluster", "birth_and_death")),
    }
    stored_values: ClassVar = ("min_cluster_size_", "is_exact_")

    def needs(self, samples: Samples) -> Needs:
        if self.min_cluster_size != "auto":
            check_count('min_cluster_size, unless "auto",', self.min_cluster_size, least=2)
        for name in ("min_samples", "n_landmarks"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        check_choice("cluster_selection_method", self.cluster_selection_method, SELECTIONS)
        check_choice("noise", self.noise, NOISE_RULES)
        refuse_weights(samples, self.name, instead="DBSCAN")
        self._count_landmarks(samples.shape[0], self.width(samples))
        return Needs(metric=self.distance)

    def _count_landmarks(self, n_rows: int, n_features: int) -> int:
        return count_fitting(n_rows, self.n_landmarks, lambda n: spanning_bytes(n, n_features))

    def plan(self, samples: Samples) -> Plan:
        passes = self.count_passes(samples, self.needs(samples).metric) + 1
        count = self._count_landmarks(samples.shape[0], self.width(samples))
        workspace = spanning_bytes(count, self.width(samples))
        return plan_passes(samples, passes + (count < samples.shape[0]), workspace)

    def solve(self, prepared: Prepared) -> Solution:
        n_rows = prepared.summary.n_rows
        count = once("n-landmarks", partial(self._count_landmarks, n_rows, prepared.n_features))
        if count < n_rows and self.n_landmarks is None:
            warn(
                f"The {n_rows:,} rows do not fit in one worker, so {count:,} are solved and label "
                "the rest. That is approximate; more memory makes it exact."
            )
        _, _, numbers, rows = draw_landmarks(prepared, count)
        size = self.min_cluster_size
        if isinstance(size, str):
            size = max(round(n_rows**0.5), _LEAST_SIZE)
            n_near = self.min_samples or _MIN_SAMPLES
        else:
            n_near = self.min_samples or size
        scaled = (max(round(n * count / n_rows), min(n, _LEAST_SIZE)) for n in (size, n_near))
        fitted = run_alone("span-rows", partial(_solve_rows, self.bare()), rows, *scaled)
        fitted |= {"landmarks_": rows, "landmark_rows_": numbers}
        fitted |= {"min_cluster_size_": int(size), "is_exact_": count == n_rows}
        labels = labels_of_all(fitted, prepared.samples.shape[0]) if count == n_rows else None
        return Solution(fitted, len(fitted["cluster_levels_"]), labels, follows_labeller=True)

    def labeller(self, fitted: Fitted) -> RowFunction:
        return partial(_labels, self.table_columns(fitted).function)

    def table_columns(self, fitted: Fitted) -> Columns:
        needed = {name: fitted[name] for name in ("cluster_levels_", "landmark_strengths_")}
        function = partial(_memberships, self.rule(fitted), needed, self.noise == "nearest")
        return Columns(function, ["label", "strength"])

    def renumbered(self, fitted: Fitted, order: np.ndarray) -> Fitted:
        levels = fitted["cluster_levels_"][order]
        return super().renumbered(fitted, order) | {"cluster_levels_": levels}

    def facts(self, fitted: Fitted) -> dict[str, str]:
        solved = f"a sample of {len(fitted['landmarks_']):,} rows, which is approximate"
        return {
            "Least cluster": f"{fitted['min_cluster_size_']:,} rows",
            "Solved on": "all rows, exactly" if fitted["is_exact_"] else solved,
        }


def _solve_rows(method: HDBSCANMethod, rows: np.ndarray, least_size: int, n_near: int) -> Fitted:
    tree = Tree.of(rows)
    edges = spanning_edges(tree, n_near)
    lengths = edges.heights.clip(height_of_copies(edges.heights))
    edges = edges._replace(heights=method.distance.of_lengths(lengths))
    condensed = condense(linkage_matrix(edges, tree.numbers), least_size)
    allows_one = bool(method.allow_single_cluster) and len(rows) >= least_size
    holders = select(condensed, method.cluster_selection_method == "eom", allows_one)
    chosen = np.unique(holders[holders >= 0])
    labels = np.where(holders < 0, -1, chosen.searchsorted(holders)).astype(np.int32)
    labels = labels[condensed.homes]
    order = by_first_row(labels, len(chosen))
    labels = renumber(labels, order)
    levels = np.column_stack([condensed.births, condensed.deaths])[chosen[order]]
    strengths = np.minimum(condensed.exits / np.append(levels[:, 1], np.inf)[labels], 1)
    if method.noise == "nearest" and 0 < np.count_nonzero(is_noise := labels < 0) < len(rows):
        rule = NearestRule(rows[~is_noise], labels[~is_noise])
        labels[is_noise] = rule.label(rows[is_noise])
    return {"landmark_labels_": labels, "landmark_strengths_": strengths, "cluster_levels_": levels}
