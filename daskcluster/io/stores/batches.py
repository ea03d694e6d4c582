"""Cut an array into batches, for outputs that one process must write in order."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from daskcluster.io.axes import is_lazy


def batch_spans(array: Any, batch_size: int, row_size: int = 1) -> Iterator[tuple[int, int]]:
    """Return runs of the first dimension. They end where chunks do, so none is read twice."""
    ends = np.cumsum(array.chunks[0]) if is_lazy(array) else np.array([len(array)])
    is_last = np.append(np.diff(ends * row_size // batch_size) > 0, True)
    return pairwise([0, *ends[is_last].tolist()])
