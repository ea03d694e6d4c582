"""The labels of a box's rows, compressed so that the client can keep those of every box."""

from collections import defaultdict
from compression import zstd
from itertools import pairwise
from typing import Any

import numpy as np

from daskcluster.engine.graphs import unique_name

_STRIPE = 2**20  # rows in a chunk of the labels
Packs = list[tuple[int, np.ndarray]]  # each with the number of its stripe


def pack(numbers: np.ndarray, labels: np.ndarray, is_core: np.ndarray) -> Packs:
    """Take the rows of clusters, by rising number."""
    stripes, starts = np.unique(numbers // _STRIPE, return_index=True)
    packs = []
    for stripe, (start, stop) in zip(stripes, pairwise([*starts, len(numbers)]), strict=False):
        gaps = np.diff(numbers[start:stop], prepend=stripe * _STRIPE)
        words = np.concatenate([gaps, 2 * labels[start:stop] + is_core[start:stop]]).astype("<i4")
        by_byte = words.view(np.uint8).reshape(-1, 4).T.tobytes()
        packs.append((int(stripe), np.frombuffer(zstd.compress(by_byte, 1), np.uint8)))
    return packs


def _unpack(
    n_rows: int, packs: list[tuple[int, np.ndarray]], clusters: np.ndarray, cores_only: bool
) -> np.ndarray:
    labels = np.full(n_rows, -1, np.int32)
    for offset, packed in packs:
        by_byte = np.frombuffer(zstd.decompress(packed.data), np.uint8)
        gaps, codes = by_byte.reshape(4, -1).T.copy().view("<i4").reshape(2, -1)
        found = clusters[offset + codes // 2]
        labels[gaps.cumsum()] = np.where(codes % 2, found, -1) if cores_only else found
    return labels


def lazy_labels(
    n_rows: int, boxes: list[Packs], offsets: np.ndarray, clusters: np.ndarray, cores_only: bool
) -> Any:
    """Return a Dask array in which label i of box b has become `clusters[offsets[b] + i]`."""
    import dask.array as da
    from dask.task_spec import DataNode, Task, TaskRef

    stripes = defaultdict(list)
    for offset, packs in zip(offsets.tolist(), boxes, strict=False):
        for stripe, packed in packs:
            stripes[stripe].append((offset, packed))
    sizes = tuple(np.diff([*range(0, n_rows, _STRIPE), n_rows]).tolist())
    name = unique_name("unpack-labels")
    shared = DataNode(unique_name("clusters"), clusters)
    graph: dict[Any, Any] = {shared.key: shared}
    for i, size in enumerate(sizes):
        own = DataNode("packs", stripes[i])
        graph[name, i] = Task((name, i), _unpack, size, own, TaskRef(shared.key), cores_only)
    return da.Array(graph, name, (sizes,), meta=np.empty(0, np.int32))
