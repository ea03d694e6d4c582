"""Agglomerative clustering, as a method."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from daskcluster.base.fitting import renumber
from daskcluster.base.landmarks import draw_landmarks, labels_of_all, refuse_weights
from daskcluster.base.method import Fitted, Solution
from daskcluster.base.planning import Plan, plan_passes
from daskcluster.base.preparing import Needs, Prepared
from daskcluster.base.result import Result
from daskcluster.compute.block import Block
from daskcluster.compute.hierarchy import cut_labels, linkage_matrix
from daskcluster.compute.neighbours.spanning import spanning_bytes, spanning_edges
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.compute.ties import by_first_row, largest_first
from daskcluster.engine.journal import once
from daskcluster.engine.tasks import run_alone
from daskcluster.errors import InputError, check_amount, check_choice, check_count, warn
from daskcluster.io.labels import Labels
from daskcluster.io.samples import Samples
from daskcluster.methods.agglomerative import LINKAGES
from daskcluster.methods.agglomerative.genie import genie_edges
from daskcluster.methods.agglomerative.pairwise import pairwise_bytes, pairwise_edges
from daskcluster.methods.agglomerative.ward import ward_edges
from daskcluster.methods.kmeans.restarts import Recipe, run_restarts
from daskcluster.methods.neighbours.method import NeighbourMethod, count_fitting
from daskcluster.methods.neighbours.rule import NearestRule

_ALONG_SPANNING_TREE = ("single", "genie")
_PAIRWISE = ("average", "complete")
_PAIRWISE_ROWS = 25_000
_WIDE_WARD_ROWS = 100_000
_PRUNED_FEATURES = 8  # with more, a tree may rule out so little that Ward takes quadratic time
_MICRO_CLUSTERS = 4096


def _count_nearest(block: Block, rule: NearestRule) -> np.ndarray:
    return np.bincount(rule.find_measured(block.rows)[0], minlength=len(rule.landmarks))


@dataclass(eq=False, repr=False)
class AgglomerativeClusteringMethod(NeighbourMethod):
    """See `AgglomerativeClustering`."""

    n_clusters: int | None = 2
    _: KW_ONLY
    linkage: str = "ward"
    distance_threshold: float | None = None
    gini_threshold: float = 0.3
    n_landmarks: int | None = None

    name = "AgglomerativeClustering"
    stored_arrays: ClassVar = NeighbourMethod.stored_arrays | {
        "linkage_matrix_": ("linkage_matrix", ("merge", "linkage_column")),
        "landmark_sizes_": ("landmark_sizes", ("landmark",)),
    }
    stored_values: ClassVar = ("is_exact_",)

    def _check_cut(self) -> None:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise InputError(
                "Give one of n_clusters (--k) and distance_threshold, and set the other to None."
            )
        if self.n_clusters is not None:
            return check_count("n_clusters", self.n_clusters)
        check_amount("distance_threshold", self.distance_threshold)
        if self.linkage == "genie":
            raise InputError("Genie does not merge by distance alone. Give n_clusters (--k).")

    def needs(self, samples: Samples) -> Needs:
        check_choice("linkage", self.linkage, LINKAGES)
        check_amount("gini_threshold", self.gini_threshold)
        self._check_cut()
        if self.n_landmarks is not None:
            check_count("n_landmarks", self.n_landmarks, least=self.n_clusters or 1)
        refuse_weights(samples, self.name)
        count = self._count_landmarks(samples.shape[0], self.width(samples))
        is_averaged = count < samples.shape[0] and self.linkage not in _ALONG_SPANNING_TREE
        return Needs(self.n_clusters or 1, self.distance, 0 if is_averaged else None)

    def _workspace(self, n_features: int, count: int) -> float:
        return (pairwise_bytes if self.linkage in _PAIRWISE else spanning_bytes)(count, n_features)

    def _count_landmarks(self, n_rows: int, n_features: int) -> int:
        count = count_fitting(n_rows, self.n_landmarks, partial(self._workspace, n_features))
        if self.n_landmarks or self.linkage in _ALONG_SPANNING_TREE:
            return count
        if self.linkage in _PAIRWISE:
            is_quick = n_rows <= _PAIRWISE_ROWS
        else:
            is_quick = n_rows <= _WIDE_WARD_ROWS or n_features <= _PRUNED_FEATURES
        if count == n_rows and is_quick:
            return n_rows
        return min(max(_MICRO_CLUSTERS, 4 * (self.n_clusters or 0)), count)

    def plan(self, samples: Samples) -> Plan:
        passes = self.count_passes(samples, self.needs(samples).metric) + 1
        count = self._count_landmarks(samples.shape[0], self.width(samples))
        if count < samples.shape[0]:
            passes += 2 if self.linkage in _ALONG_SPANNING_TREE else 6
        return plan_passes(samples, passes, self._workspace(self.width(samples), count))

    def solve(self, prepared: Prepared) -> Solution:
        n_rows = prepared.summary.n_rows
        count = once("n-landmarks", partial(self._count_landmarks, n_rows, prepared.n_features))
        fitted: Fitted = self._leaves(prepared, count) | {"is_exact_": count == n_rows}
        if count < n_rows and self.n_landmarks is None:
            warn(
                f"{self.linkage.title()} linkage of {n_rows:,} rows would take too much memory or "
                f"time, so it starts from {self._origin(fitted)}. To choose, pass n_landmarks."
            )
        leaves = Block(fitted["landmarks_"], fitted["landmark_sizes_"])
        fitted["linkage_matrix_"] = run_alone("merge-clusters", partial(_link, self.bare()), leaves)
        fitted |= self.cut_tree(fitted)
        labels = labels_of_all(fitted, prepared.samples.shape[0]) if count == n_rows else None
        return Solution(fitted, len(fitted["cluster_sizes_"]), labels)

    def _leaves(self, prepared: Prepared, count: int) -> Fitted:
        """Return the tree's leaves, with the number of rows that each stands for."""
        is_exact = count == prepared.summary.n_rows
        if is_exact or self.linkage in _ALONG_SPANNING_TREE:
            _, _, numbers, rows = draw_landmarks(prepared, count)
            fitted = {"landmarks_": rows, "landmark_rows_": numbers}
        else:
            (run,) = run_restarts(prepared, [count], Recipe("auto", 1, 10, 1e-3))[count]
            fitted = {"landmarks_": run.partition.centers[run.partition.scatter.sizes > 0]}
        if is_exact:
            return fitted | {"landmark_sizes_": np.ones(count, np.int64)}
        rule = NearestRule(fitted["landmarks_"], np.empty(0))
        count_rows = partial(prepared.dataset.reduce, "count-rows", _count_nearest, rule)
        return fitted | {"landmark_sizes_": once("landmark-sizes", count_rows)}

    def cut_tree(self, fitted: Fitted) -> Fitted:
        """Return the leaves' labels and the clusters' sizes."""
        linkage = fitted["linkage_matrix_"]
        k = self.n_clusters or int((linkage[:, 2] >= self.distance_threshold).sum()) + 1
        if k > len(linkage) + 1:
            raise InputError(
                f"n_clusters={k:,}, but the tree has {len(linkage) + 1:,} leaves. Ask for fewer."
            )
        labels = cut_labels(linkage, k)
        sizes = np.bincount(labels, fitted["landmark_sizes_"]).astype(np.int64)
        order = by_first_row(labels, k)
        order = order[largest_first(sizes[order])]
        return {"landmark_labels_": renumber(labels, order), "cluster_sizes_": sizes[order]}

    def _origin(self, fitted: Fitted) -> str:
        kind = "sampled rows" if self.linkage in _ALONG_SPANNING_TREE else "k-means clusters"
        return f"{len(fitted['landmarks_']):,} {kind}, which is approximate"

    def facts(self, fitted: Fitted) -> dict[str, str]:
        solved = "all rows, exactly" if fitted["is_exact_"] else self._origin(fitted)
        return {"Linkage": self.linkage, "Solved on": solved}


def _link(method: AgglomerativeClusteringMethod, leaves: Block) -> np.ndarray:
    rows = leaves.rows
    metric = method.distance
    numbers = np.arange(len(rows))
    weights = np.maximum(leaves.full_weights(), 1.0)
    if method.linkage == "ward":
        edges = ward_edges(rows, weights)
        edges = edges._replace(heights=edges.heights * (metric.radius or 1.0))
    elif method.linkage in _PAIRWISE:
        edges = pairwise_edges(rows, weights, metric, averages=method.linkage == "average")
    else:
        tree = Tree.of(rows)
        numbers = tree.numbers
        edges = spanning_edges(tree)
        edges = edges._replace(heights=metric.of_lengths(edges.heights))
        if method.linkage == "genie":
            edges = genie_edges(edges, float(method.gini_threshold))
    return linkage_matrix(edges, numbers)


def cut_again(result: Result, n_clusters: int | None, distance_threshold: float | None) -> Result:
    """Return the result of the same fit with another cut."""
    if "linkage_matrix_" not in result.fitted:
        raise InputError(f"A model of {result.method.name} has no tree to cut. Fit it again.")
    method: Any = result.method.bare()
    method = replace(method, n_clusters=n_clusters, distance_threshold=distance_threshold)
    method._check_cut()
    fitted = result.fitted | method.cut_tree(result.fitted)
    cut = replace(result, method=method, fitted=fitted, labels=None, held_labels=None)
    if result.labels is not None and fitted["is_exact_"]:
        values = labels_of_all(fitted, len(result.labels.values))
        return replace(cut, labels=Labels(values, result.labels.rows))
    return cut if cut.lazy_rows is None else replace(cut, labels=cut.label(cut.lazy_rows))
