"""Is a partition any tighter than k-means makes a single cloud of the same shape?"""

import numpy as np

from daskcluster.blocks.block import Block
from daskcluster.blocks.frame import Frame
from daskcluster.solvers.criteria import between_within
from daskcluster.solvers.lloyd import descend
from daskcluster.solvers.seeding import kmeans_plus_plus


def _tightness(block: Block, centers: np.ndarray) -> float:
    return between_within(descend(block, Frame.around(centers), centers, 100, 1e-4)[0])


def cloud_ratio(block: Block, centers: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """Compare the rows with uniform and Gaussian clouds of the same size and principal variances.

    Returns the rows' between-to-within ratio over the highest of the clouds', in the manner of
    the gap statistic (Tibshirani et al. 2001), and the value up to which chance can explain it.
    """
    weights = block.full_weights() / block.full_weights().sum()
    rows = (block.rows - weights @ block.rows) * np.sqrt(weights)[:, None]
    gram = rows.T @ rows if len(rows) >= rows.shape[1] else rows @ rows.T
    spreads = np.sqrt(np.linalg.eigvalsh(gram).clip(0))
    shape = len(rows), len(spreads)
    clouds = [rng.random(shape), rng.random(shape), rng.standard_normal(shape)]
    highest = 0.0
    for cloud in clouds:
        reference = Block(cloud * spreads)
        start = kmeans_plus_plus(reference, len(centers), rng)
        highest = max(highest, _tightness(reference, start))
    tightness = _tightness(block, centers)
    ratio = np.inf if tightness == np.inf else tightness / highest
    return ratio, 1.05 + 4 / np.sqrt(len(rows))
