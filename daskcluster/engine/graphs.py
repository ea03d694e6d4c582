"""Small helpers for building Dask graphs."""

import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dask.core import flatten
from dask.task_spec import DataNode

Graph = dict[Any, Any]


def unique_name(name: str) -> str:
    """Return a key that the dashboard shows as `name`. Hashing the data would cost a pass."""
    return f"{name}-{uuid.uuid4().hex}"


def literal(value: Any) -> DataNode:
    """Wrap a task's argument, so that Dask does not look inside it."""
    return DataNode("literal", value)


def add_tasks(graph: Graph, collection: Any, keys: list[Any] | None = None) -> list[Any]:
    """Add to `graph` what computes some or all chunks of a Dask collection; return their keys."""
    keys = list(flatten(collection.__dask_keys__())) if keys is None else keys
    graph.update(collection.__dask_optimize__(collection.__dask_graph__(), keys))
    return keys


def deal(keys: list[Any], n_groups: int) -> list[list[Any]]:
    return [keys[group::n_groups] for group in range(min(n_groups, len(keys)))]


@contextmanager
def large_graphs_allowed() -> Iterator[None]:
    """Data sent in the graph, unlike scattered data, survives the loss of a worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
