"""A sparse graph of near neighbours with local widths (after Zelnik-Manor and Perona 2004)."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from daskcluster.base.landmarks import check_distinct
from daskcluster.compute.draws import Purpose, generator
from daskcluster.compute.neighbours.nearest import Queries, local_dimension, nearest
from daskcluster.compute.neighbours.spanning import spanning_edges
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.compute.stored_types import stored_as
from daskcluster.methods.spectral.graph_cut import Embedding, embed

N_NEIGHBORS = 15
_STRAY = 5.0  # times the spacing of its neighbour
_FAINT = 1e-6  # the weight that far links fall to, so that they still rank by length
_SHIFT = 1e-10
_MOST_FACTORING = 10**10  # products


@stored_as("NeighbourEmbedding")
class NeighbourEmbedding(NamedTuple):
    nodes: np.ndarray  # the rows that are in the graph
    embedding: Embedding


def _neighbours(tree: Tree, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the squares and numbers of each row's nearest rows, rising from itself."""
    queries = Queries.of(tree)
    squares, found = map(queries.in_input_order, nearest(tree, queries, min(n + 1, len(tree.rows))))
    order = np.argsort(squares, kind="stable")
    return np.take_along_axis(squares, order, 1), np.take_along_axis(found, order, 1)


def _weights(tree: Tree, squares: np.ndarray, found: np.ndarray, rank: int) -> Any:
    n_rows, n_links = found.shape
    spacings = np.sqrt(squares[:, rank]).clip(1e-150)
    # Narrow, partly common widths keep noise from bridging thin shapes. In more dimensions they
    # would cut off every sparse fringe, and so are widened.
    widening = max(local_dimension(squares) / 2, 1.0) ** 0.5
    widths = 0.5 * widening * spacings**0.75 * np.median(spacings) ** 0.25

    def links(starts: np.ndarray, ends: np.ndarray, squares: np.ndarray) -> Any:
        ratios = squares / widths[starts] / widths[ends]
        values = (np.exp(-ratios) + _FAINT / (1 + ratios)).clip(1e-200) * (starts != ends)
        return sparse.csr_array((values, (starts, ends)), (n_rows, n_rows))

    weights = links(np.arange(n_rows).repeat(n_links), found.ravel(), squares.ravel())
    if sparse.csgraph.connected_components(weights, directed=False)[0] > 1:
        lefts, rights, lengths = spanning_edges(tree)
        weights = weights.maximum(links(tree.numbers[lefts], tree.numbers[rights], lengths**2))
    return weights.maximum(weights.T)


def _factors_quickly(weights: Any) -> bool:
    """Thin shapes do, and it is they whose eigenvectors are slow to find otherwise."""
    order = reverse_cuthill_mckee(weights, symmetric_mode=True)
    places = np.argsort(order)
    bands = places - np.minimum.reduceat(places[weights.indices], weights.indptr[:-1])
    return bool((bands.clip(0).astype(float) ** 2).sum() < _MOST_FACTORING)


def _embed(weights: Any, n_vectors: int, rng: np.random.Generator) -> Embedding:
    n_rows = weights.shape[0]
    if n_rows < 4 * n_vectors + 20 or not _factors_quickly(weights):
        return embed(weights, n_vectors, rng)
    scales = weights.sum(axis=1) ** -0.5
    normalised = sparse.diags_array(scales) @ weights @ sparse.diags_array(scales)
    shifted = sparse.eye_array(n_rows) * (1 + _SHIFT) - normalised
    factors = splu(
        shifted.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    inverse = LinearOperator(shifted.shape, factors.solve, dtype=np.float64)
    values, vectors = eigsh(inverse, n_vectors, v0=rng.standard_normal(n_rows), tol=1e-6, rng=rng)
    order = np.argsort(-values)
    return Embedding(1 + _SHIFT - 1 / values[order], vectors[:, order], scales)


def embed_neighbours(
    rows: np.ndarray, n_neighbors: int | None, n_clusters: int, n_vectors: int, seed: int
) -> NeighbourEmbedding:
    """Copies of a row are one node. Stray rows are none, or two of them would make a cluster."""
    keys = np.ascontiguousarray(rows + 0.0).view(f"V{rows[0].nbytes}")  # -0 is 0
    _, nodes, copies = np.unique(keys, return_index=True, return_counts=True)
    check_distinct(len(nodes), n_clusters)
    n_neighbors = n_neighbors or min(N_NEIGHBORS, max(2 * len(nodes) // (3 * n_clusters), 2))
    rank = min(max(n_neighbors // 2, 1), len(nodes) - 1)
    tree = Tree.of(rows[nodes])
    squares, found = _neighbours(tree, n_neighbors)
    is_stray = squares[:, rank] > _STRAY**2 * squares[found[:, rank], rank]
    is_stray &= copies[found[:, :rank]].sum(axis=1) <= 2 * rank
    if is_stray.any() and np.count_nonzero(~is_stray) > n_clusters * rank:
        nodes = nodes[~is_stray]
        copies = copies[~is_stray]
        tree = Tree.of(rows[nodes])
        squares, found = _neighbours(tree, n_neighbors)
    loops = sparse.diags_array(np.minimum(copies - 1.0, n_neighbors))
    weights = sparse.csr_array(_weights(tree, squares, found, rank) + loops)
    return NeighbourEmbedding(nodes, _embed(weights, n_vectors, generator(seed, Purpose.RESTART)))
