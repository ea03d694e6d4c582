"""From a graph to labels: the leading eigenvectors of its normalised form, then k-means."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from scipy import sparse

from daskcluster.compute.block import Block
from daskcluster.compute.conversion import unit_rows
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.draws import Purpose, generator
from daskcluster.compute.metric import Metric
from daskcluster.compute.stored_types import stored_as
from daskcluster.compute.ties import first_least
from daskcluster.engine.tasks import run_restarts_of
from daskcluster.methods.kmeans.stages import search

DENSE_GRAPH_ROWS = 3000
_LEAST_DEGREE = 0.05  # times the median


@stored_as("Embedding")
class Embedding(NamedTuple):
    values: np.ndarray  # (n_vectors,) falling
    vectors: np.ndarray  # (n_rows, n_vectors)
    scales: np.ndarray  # (n_rows,) the degrees to the power -1/2


def embed(affinity: Any, n_vectors: int, rng: np.random.Generator) -> Embedding:
    """Decompose a dense or sparse symmetric matrix of weights that are not negative."""
    n_rows = affinity.shape[0]
    degrees = np.asarray(affinity.sum(axis=1)).ravel()
    # A few rows with hardly any links would otherwise pass for a cluster.
    floor = _LEAST_DEGREE * np.median(degrees[degrees > 0]) if degrees.any() else 1.0
    scales = np.maximum(degrees, floor) ** -0.5
    n_vectors = min(n_vectors, n_rows)
    # Lanczos methods miss repeated eigenvalues, and each separate component brings one.
    if sparse.issparse(affinity) and n_rows > max(DENSE_GRAPH_ROWS, 10 * n_vectors):
        from scipy.sparse.linalg import lobpcg

        normalised = sparse.diags_array(scales) @ affinity @ sparse.diags_array(scales)
        start = rng.standard_normal((n_rows, n_vectors + 3))
        # The three spare vectors need not converge.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            values, vectors = lobpcg(normalised, start, tol=1e-5, maxiter=400)
    else:
        dense = affinity.toarray().astype(np.float64) if sparse.issparse(affinity) else affinity
        top = n_rows - n_vectors, n_rows - 1
        values, vectors = scipy.linalg.eigh(
            dense * scales * scales[:, None], subset_by_index=top, overwrite_a=True
        )
    order = np.argsort(-values)[:n_vectors]
    return Embedding(values[order], vectors[:, order].astype(np.float64), scales)


@stored_as("Cut")
class Cut(NamedTuple):
    labels: np.ndarray
    centers: np.ndarray
    inertia: float


def cut_rows(
    points: np.ndarray, n_clusters: int, rng: np.random.Generator, cosine: bool = False
) -> Cut:
    block = Block(np.ascontiguousarray(points))
    frame = ReferenceFrame.around(points, Metric(cosine=cosine))
    found = search(block, block, frame, n_clusters, 300, 1e-6, rng)
    return Cut(block.nearest(found.centers, frame), found.centers, found.inertia)


def cut(vectors: np.ndarray, n_clusters: int, rng: np.random.Generator) -> Cut:
    """Cluster the rows of an embedding by direction; an isolated row has none, and gets label 0."""
    linked = np.abs(vectors).max(axis=1) > 1e-12 * np.abs(vectors).max()
    labels = np.zeros(len(vectors), np.int32)
    found = cut_rows(unit_rows(vectors[linked]), n_clusters, rng, cosine=True)
    labels[linked] = found.labels
    return found._replace(labels=labels)


def _cut_restarts(
    vectors: np.ndarray, n_clusters: int, seed: int, restarts: Sequence[int]
) -> list[Cut]:
    rngs = (generator(seed, Purpose.RESTART, n_clusters, restart) for restart in restarts)
    return [cut(vectors, n_clusters, rng) for rng in rngs]


def best_cut(vectors: np.ndarray, n_clusters: int, seed: int, n_restarts: int) -> Cut:
    """Spread restarts of `cut` over the workers, and return the one of least inertia."""
    cuts = run_restarts_of("cut-graph", _cut_restarts, vectors, (n_clusters, seed), n_restarts)
    return cuts[first_least([found.inertia for found in cuts])]
