"""Exact DBSCAN across workers: solve each box, and join the clusters that share a core row."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskcluster.base.preparing import Prepared
from daskcluster.compute.neighbours.sets import number_sets, singletons, unite_pairs
from daskcluster.compute.stored_types import stored_as
from daskcluster.engine.regrouping import run_by_key
from daskcluster.methods.dbscan.boxes import Boxes, Piece
from daskcluster.methods.dbscan.packed_labels import Packs, lazy_labels, pack
from daskcluster.methods.dbscan.solver import Density, solve_rows


class Found(NamedTuple):
    """Labels for all rows of the input, as NumPy or Dask arrays."""

    labels: Any
    core_labels: Any  # -1 for rows that are not core
    sizes: np.ndarray
    n_cores: int


@stored_as("SolvedBox")
class _SolvedBox(NamedTuple):
    packs: Packs
    n_cores: int  # of its own rows, like the sizes
    sizes: np.ndarray  # for each of its clusters, like the first core rows
    firsts: np.ndarray
    shared_rows: np.ndarray  # core rows that other boxes may have too
    shared_labels: np.ndarray


def _solve_box(pieces: list[Piece], boxes: Boxes, key: int, density: Density) -> _SolvedBox:
    rows = np.concatenate([piece.rows for piece in pieces])
    numbers = np.concatenate([piece.places + np.int64(piece.start) for piece in pieces])
    given = [piece.weights for piece in pieces if piece.weights is not None]
    weights = np.concatenate(given) if given else None
    pieces.clear()  # to free their memory
    labels, is_core, n_clusters = solve_rows(rows, weights, density)
    is_own, is_at_face = boxes.place(key, rows)
    firsts = np.full(n_clusters, np.iinfo(np.int64).max)
    np.minimum.at(firsts, labels[is_core], numbers[is_core])
    kept = is_own & (labels >= 0)
    shared = is_core & is_at_face
    return _SolvedBox(
        pack(numbers[kept], labels[kept], is_core[kept]),
        int(np.count_nonzero(is_own & is_core)),
        np.bincount(labels[kept], minlength=n_clusters),
        firsts,
        numbers[shared],
        labels[shared],
    )


def _join(solved: list[_SolvedBox], offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cluster of each box's clusters, and the sizes, from the largest down."""
    rows = np.concatenate([box.shared_rows for box in solved])
    parts = np.concatenate(
        [box.shared_labels + at for box, at in zip(solved, offsets, strict=False)]
    )
    order = np.argsort(rows)
    parts = parts[order].astype(np.int32)
    is_same = np.diff(rows[order]) == 0
    clusters = singletons(offsets[-1])
    unite_pairs(clusters, parts[:-1][is_same], parts[1:][is_same])
    n_sets = number_sets(clusters)
    sizes = np.zeros(n_sets, np.int64)
    np.add.at(sizes, clusters, np.concatenate([box.sizes for box in solved]))
    firsts = np.full(n_sets, np.iinfo(np.int64).max)
    np.minimum.at(firsts, clusters, np.concatenate([box.firsts for box in solved]))
    order = np.lexsort((firsts, -sizes))
    # A set that lies wholly in a halo has no rows, and its own box has dealt with it.
    return np.argsort(order).astype(np.int32)[clusters], sizes[order][: np.count_nonzero(sizes)]


def solve_boxes(prepared: Prepared, boxes: Boxes, density: Density) -> Found:
    n_rows = prepared.samples.shape[0]
    arguments = {key: (boxes, key, density) for key in boxes.keys}
    n_bytes = n_rows * (prepared.pilot[0].nbytes + 4)
    results = run_by_key(
        "solve-boxes", prepared.dataset, boxes.cut, _solve_box, arguments, n_bytes, "box"
    )
    solved = list(results.values())
    offsets = np.cumsum([0, *(len(box.sizes) for box in solved)])
    clusters, sizes = _join(solved, offsets)
    lazy = partial(lazy_labels, n_rows, [box.packs for box in solved], offsets, clusters)
    return Found(lazy(False), lazy(True), sizes, sum(box.n_cores for box in solved))
