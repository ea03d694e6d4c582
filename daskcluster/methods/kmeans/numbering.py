"""Number the clusters from the largest to the smallest."""

from dataclasses import replace

import numpy as np

from daskcluster.base.fitting import renumber
from daskcluster.base.preparing import Prepared
from daskcluster.compute.distances import Scatter
from daskcluster.compute.ties import largest_first
from daskcluster.methods.kmeans.lloyd import Partition, Restart, measure
from daskcluster.methods.kmeans.many import MANY

_MOST_PASSES = 4


def by_size(kept: Restart) -> Restart:
    """Renumber the clusters by their weight, leaving every row in its own."""
    run, partition, labels = kept
    order = largest_first(partition.scatter.weights)
    if (np.diff(order) == 1).all():
        return kept
    centers, means, *scatters, middles, p = partition
    spread, own = (Scatter(*(field[order] for field in each)) for each in scatters)
    return Restart(
        replace(run, centers=run.centers[order], history=[past[order] for past in run.history]),
        Partition(centers[order], means[order], spread, own, middles[order], p),
        None if labels is None else renumber(labels, order),
    )


def by_size_with_ties(prepared: Prepared, kept: list[Restart]) -> list[Restart]:
    """Like `by_size`; but a row that ties goes to the first centre, so that takes a pass."""
    if not prepared.numbers_by_size:
        return kept
    frame = prepared.frame
    if not frame.has_ties:
        return list(map(by_size, kept))
    if len(kept[-1].run.centers) >= MANY:
        frame = frame._replace(keeps_bounds=False)
    kept = list(kept)
    for _ in range(_MOST_PASSES):
        runs = {i: new.run for i, old in enumerate(kept) if (new := by_size(old)) is not old}
        if not runs:
            break
        partitions = measure(prepared.dataset, frame, list(runs.values()))
        for (i, run), partition in zip(runs.items(), partitions, strict=True):
            kept[i] = Restart(run, partition)
    return kept
