"""Short dense rows that stand in for a sample of sparse ones, in the tests that need them dense."""

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.cpu.sparse_kernels import products
from daskcluster.compute.distances import squared_lengths
from daskcluster.compute.rows import dense, is_sparse

_SKETCH_WIDTH = 256


def stand_ins(block: Block, points: np.ndarray) -> tuple[Block, np.ndarray]:
    """Return rows and points with the same distances from each row to each point.

    Only what lies outside the points' span is hashed into fewer features, so that the distances
    between rows are kept roughly.
    """
    n_features = points.shape[1]
    if not is_sparse(block.rows) or n_features <= len(points) + _SKETCH_WIDTH:
        return block.with_rows(dense(block.rows)), points
    from scipy import sparse

    rng = np.random.default_rng(0)
    places = np.arange(n_features), rng.integers(_SKETCH_WIDTH, size=n_features)
    signs = rng.choice([-1.0, 1.0], n_features)
    sketch = sparse.csr_array((signs, places), (n_features, _SKETCH_WIDTH))
    axes = np.linalg.qr(points.T)[0].T
    inside = products(block.rows, axes)
    outside = (block.rows @ sketch).toarray() - inside @ (axes @ sketch)
    left = np.maximum(squared_lengths(block.rows) - squared_lengths(inside), 0)
    outside *= np.sqrt(left / np.maximum(squared_lengths(outside), 1e-200))[:, None]
    new_points = np.pad(points @ axes.T, ((0, 0), (0, _SKETCH_WIDTH)))
    return block.with_rows(np.hstack([inside, outside])), new_points
