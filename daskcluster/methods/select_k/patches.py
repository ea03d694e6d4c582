"""Evidence for thousands of clusters, from a patch of them and from their means and spreads."""

import numpy as np

from daskcluster.base.preparing import Prepared
from daskcluster.compute.block import Block, in_row_order
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.distances import Scatter, all_distances
from daskcluster.compute.draws import Purpose, generator, row_uniforms, stream
from daskcluster.methods.kmeans.lloyd import Partition
from daskcluster.methods.kmeans.many.splitting import ROWS_EACH
from daskcluster.methods.kmeans.rule import CenterRule
from daskcluster.methods.select_k.structure import Evidence, count_groups, examine

_PATCH_CLUSTERS = 256
_RIVALS = 8


def _rows_in_patch(
    block: Block,
    frame: ReferenceFrame,
    centers: np.ndarray,
    patch: np.ndarray,
    rate: float,
    key: int,
) -> list[tuple]:
    block = block.without(row_uniforms(block, key) >= rate)
    block = block.without(~np.isin(block.nearest(centers, frame), patch))
    return [(block.start, block.rows, block.full_weights() / rate)]


def examine_patch(prepared: Prepared, partition: Partition, steps: np.ndarray) -> Evidence:
    """Judge a partition by the clusters around a random one. It takes a pass."""
    centers = partition.centers
    filled = np.flatnonzero(partition.scatter.weights)
    middle = generator(prepared.seed, Purpose.PATCH).choice(filled)
    by_distance = np.argsort(all_distances(centers[[middle]], centers)[0], kind="stable")
    patch = np.sort(by_distance[:_PATCH_CLUSTERS])
    rate = min(ROWS_EACH * len(centers) / prepared.summary.n_rows, 1.0)
    frame = prepared.frame._replace(keeps_bounds=False)
    key = stream(prepared.seed, Purpose.PATCH)
    parts = prepared.dataset.reduce(
        "draw-patch", _rows_in_patch, frame, centers, patch, rate, key, combine=list.__add__
    )
    spread = Scatter(*(field[patch] for field in partition.scatter))
    local = partition._replace(means=partition.means[patch], scatter=spread)
    whole = count_groups(partition)[0]
    rows, weights = in_row_order(parts)
    evidence = examine(Block(rows, weights), local, steps)
    return evidence._replace(strays=whole.strays, n_groups=whole.n_groups)


def rough_silhouette(judged: Block, partition: Partition, frame: ReferenceFrame) -> float:
    """Estimate a row's mean distance to a cluster from the cluster's middle and spread."""
    metric = frame.metric
    filled = partition.scatter.weights > 0
    sizes, weights, _, costs = (field[filled] for field in partition.own_scatter)
    if len(sizes) < 2:
        return np.nan
    middles = partition.middles[filled]
    off_middle = (np.abs(partition.centers[filled] - middles) ** metric.p).sum(axis=1)
    spreads = np.maximum(costs / weights - off_middle, 0)
    rule = CenterRule(middles, metric._replace(cosine=False))
    nearest = rule.nearest(judged.rows, min(_RIVALS, len(middles)))
    labels = nearest[:, ::2].astype(np.intp)
    mean_costs = nearest[:, 1::2] ** metric.p + spreads[labels]
    own_sizes = sizes[labels[:, 0]]
    inside = metric.distance(mean_costs[:, 0] * own_sizes / np.maximum(own_sizes - 1, 1))
    outside = metric.distance(mean_costs[:, 1:].min(axis=1))
    values = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300) * (own_sizes > 1)
    return float(np.average(values, weights=judged.full_weights()))
