"""Spectral clustering on the neighbour graph, whose nearest landmark labels each other row."""

from dataclasses import dataclass

import numpy as np

from daskcluster.base.fitting import renumber
from daskcluster.base.landmarks import LandmarkMethod, draw_landmarks
from daskcluster.base.method import Fitted, RowFunction
from daskcluster.base.preparing import Prepared
from daskcluster.compute.ties import by_first_row
from daskcluster.engine.tasks import run_alone
from daskcluster.methods.neighbours.rule import NearestRule
from daskcluster.methods.spectral.graph_cut import best_cut
from daskcluster.methods.spectral.neighbour_graph import N_NEIGHBORS, embed_neighbours

_GRAPH_ROWS = 10_000
_FACTOR_VALUES = 2000  # for a row, in the factors of its graph


@dataclass(eq=False, repr=False, kw_only=True)
class NeighbourGraph(LandmarkMethod):
    n_neighbors: int | None
    n_vectors: int
    n_init: int

    def _default_landmarks(self, n_rows: int, n_features: int) -> int:
        return max(_GRAPH_ROWS, 100 * self.n_clusters)

    def _workspace(self, n_landmarks: int, n_features: int) -> float:
        n_values = 8 * n_features + 12 * self.n_vectors + 16 * (self.n_neighbors or N_NEIGHBORS)
        return 8.0 * n_landmarks * (n_values + _FACTOR_VALUES)

    def _solve_landmarks(self, prepared: Prepared, n_landmarks: int) -> Fitted:
        k = self.n_clusters
        _, _, numbers, rows = draw_landmarks(prepared, n_landmarks)
        counts = self.n_neighbors, k, self.n_vectors + 1
        nodes, embedding = run_alone("embed-graph", embed_neighbours, rows, *counts, prepared.seed)
        vectors = embedding.vectors[:, : self.n_vectors]
        labels = np.full(len(rows), -1, np.int32)
        labels[nodes] = best_cut(vectors, k, prepared.seed, self.n_init).labels
        labels[labels < 0] = NearestRule(rows[nodes], labels[nodes]).label(rows[labels < 0])
        return {
            "landmarks_": rows,
            "landmark_rows_": numbers,
            "landmark_labels_": renumber(labels, by_first_row(labels, k)),
            "eigenvalues_": embedding.values,
            "kernels_": [],  # every spectral store holds these two
            "kernel_weights_": [],
        }

    def labeller(self, fitted: Fitted) -> RowFunction:
        return NearestRule(fitted["landmarks_"], fitted["landmark_labels_"]).label

    def facts(self, fitted: Fitted) -> dict[str, str]:
        return super().facts(fitted) | {"Kernel": "nearest neighbours"}
