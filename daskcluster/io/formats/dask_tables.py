"""Dask tables as `Samples`.

After a shuffle, as in a merge, each computation gives a partition's rows in another order. So rows
are read in an order of their own, and labels go back as a function of the table's partitions.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.core import get_dependencies
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias
from dask.utils import key_split

from daskcluster.engine.graphs import unique_name
from daskcluster.io.axes import Axes
from daskcluster.io.formats.dataframes import features_of, joined, plan_frame, read_frame
from daskcluster.io.formats.table_plan import HEAD_ROWS, Plan
from daskcluster.io.options import ReadOptions
from daskcluster.io.samples import Samples, as_matrix

_SHUFFLE = re.compile("shuffle|p2p|hash-?join")
_LABELS = "daskcluster labels"


def is_shuffled(table: Any) -> bool:
    graph = dict(table.optimize(fuse=False).__dask_graph__())
    suspects = (key for key in graph if _SHUFFLE.search(key_split(key)))
    return any(get_dependencies(graph, key) for key in suspects)  # a persisted one has none


@dataclass(frozen=True)
class Partitions:
    """A Dask table, and the steps that make rows of a partition."""

    frame: Any
    plan: Plan
    starts: tuple[int, ...]
    steps: tuple[Callable[[np.ndarray], np.ndarray], ...] = ()

    def then(self, step: Callable[[np.ndarray], np.ndarray]) -> Partitions:
        return replace(self, steps=(*self.steps, step))

    def labelled(self, label: Callable[[np.ndarray, int], np.ndarray]) -> Any:
        """Return `label(rows, number of the first)` as a Series that lines up with the table."""
        labeller = _Labeller(replace(self, frame=None), label)
        # Unless every column is seen to be in use, Dask may shuffle a narrower table for the ids.
        meta = self.frame._meta.assign(**{_LABELS: np.int32(0)})
        return self.frame.map_partitions(labeller, meta=meta)[_LABELS].rename("labels")


@dataclass(frozen=True)
class _Labeller:
    partitions: Partitions
    label: Callable[[np.ndarray, int], np.ndarray]

    def __call__(self, part: pd.DataFrame, partition_info: Any = None) -> pd.DataFrame:
        rows = read_frame(part, self.partitions.plan).data
        starts = self.partitions.starts
        for step in self.partitions.steps:
            rows = step(rows)
        start = starts[min(partition_info["number"], len(starts) - 1)]  # only for messages
        labels = self.label(rows, start) if len(rows) else np.empty(0, np.int32)
        return part.assign(**{_LABELS: labels})


def _outline(part: pd.DataFrame) -> tuple[int, pd.DataFrame, bool]:
    is_sorted = part.index.is_monotonic_increasing and part.index.is_unique
    return len(part), part.iloc[:1].copy(), is_sorted


def _read_partition(part: pd.DataFrame, plan: Plan, n_levels: int, sorts: bool) -> list[np.ndarray]:
    """Return the data, then any weights, then the ids and `n_levels` levels of the index."""
    levels = [part.index.get_level_values(level).to_numpy() for level in range(n_levels)]
    fields = [field for field in (*read_frame(part, plan), *levels) if field is not None]
    if not sorts or len(part) < 2:
        return fields
    as_bytes = fields[0].view(f"V{fields[0][0].nbytes}")[:, 0]
    ranks = [pd.factorize(field, sort=True)[0] for field in fields[1:]]
    order = np.lexsort([as_bytes, *ranks])
    return [field[order] for field in fields]


def _as_delayed(frame: Any) -> list[Delayed]:
    parts = frame.to_delayed()
    # Those of `from_delayed` carry another key than their own, and fusing would then lose them.
    graph = dict(parts[0].dask)
    graph |= {
        key: Alias(key, node.target) for key, node in graph.items() if isinstance(node, Alias)
    }
    layers = HighLevelGraph.from_collections(name := unique_name("partitions"), graph)
    return [Delayed(part.key, layers, layer=name) for part in parts]


def flat_series(series: Any) -> tuple[Any, dict[str, Any]]:
    """Return a Series as a Dask array, and likewise its index if that has a name."""
    parts = _as_delayed(series)  # `to_dask_array` miscounts partitions that Dask has joined
    lengths = dask.compute(*map(dask.delayed(len), parts))
    meta = series._meta
    values = joined([part.to_numpy() for part in parts], lengths, meta.to_numpy())
    if meta.index.name is None:
        return values, {}
    ids = joined([part.index.to_numpy() for part in parts], lengths, meta.index.to_numpy())
    return values, {str(meta.index.name): ids}


def read_dask_frame(frame: Any, options: ReadOptions) -> Samples:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    frames = _as_delayed(frame)
    shuffled = is_shuffled(frame)
    outlines = dask.compute(*map(dask.delayed(_outline), frames))
    lengths, firsts, are_sorted = zip(*outlines, strict=True)
    head = frames[int(np.argmax(lengths))].head(HEAD_ROWS).compute()
    # Partitions need not keep to the table's declared types.
    head = head.astype(pd.concat([first for first in firsts if len(first)] or [head]).dtypes)
    plan = plan_frame(head, frames, options)
    as_matrix(np.empty((min(sum(lengths), 1), plan.n_features)))

    levels = [] if None in head.index.names else list(map(str, head.index.names))
    read = dask.delayed(_read_partition, traverse=False)
    parts = [read(part, plan, len(levels), shuffled) for part in frames]
    data, *others = (
        joined([part[i] for part in parts], lengths, example)
        for i, example in enumerate(_read_partition(head, plan, len(levels), False))
    )
    weights = others.pop(0) if plan.weights else None
    ids = {plan.ids: others[0]} if plan.ids else dict(zip(levels, others, strict=True))
    has_order = not shuffled or bool(levels and frame.known_divisions and all(are_sorted))
    rows = replace(Axes.of_table(len(data), ids), has_order=has_order)
    partitions = Partitions(frame, plan, (0, *np.cumsum(lengths).tolist()))
    features = features_of(plan, head.columns)
    return plan.noted_in(Samples(data, rows, features, weights, partitions=partitions))
