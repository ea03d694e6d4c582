"""Fold the reading of many blocks into a few tasks, which each take their blocks in turn.

A cluster's scheduler spends milliseconds on every task, and a terabyte is 30,000 blocks.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dask.sizeof import sizeof
from dask.task_spec import DataNode, GraphNode

from daskcluster.engine.graphs import Graph

_DEEPEST = 16
_LIGHT_BYTES = 2**16  # of a value that every bundle may carry, such as an open store


@dataclass
class Bundle:
    """Some nodes with all that they need. Iterating computes one value after another."""

    nodes: list[Any] = field(default_factory=list)
    graph: Graph = field(default_factory=dict)

    def __iter__(self) -> Iterator[Any]:
        everything = (*self.graph.values(), *self.nodes)
        n_waiting = Counter(key for node in everything for key in node.dependencies)
        values: Graph = {}

        def take(key: Any) -> Any:
            if key not in values:
                values[key] = run(self.graph[key])
            n_waiting[key] -= 1
            return values[key] if n_waiting[key] else values.pop(key)

        def run(node: Any) -> Any:
            return node({key: take(key) for key in node.dependencies})

        return map(run, self.nodes)


def _needs(graph: Graph, node: Any) -> Graph | None:
    """Return the part of the graph behind a node; None if it is deep, or holds data."""
    needs: Graph = {}
    level = node.dependencies
    for _ in range(_DEEPEST):
        if not level:
            return needs
        for key in level:
            part = needs[key] = graph.get(key)
            if not isinstance(part, GraphNode):  # it is on a worker
                return None
            if isinstance(part, DataNode) and sizeof(part.value) > _LIGHT_BYTES:
                return None
        level = {key for above in level for key in needs[above].dependencies}
    return None


def bundle(graph: Graph, nodes: list[Any], n_bundles: int) -> list[Bundle] | None:
    """Split nodes into about so many runs, or return None if those would share any work."""
    if len(nodes) <= n_bundles:
        return None
    bundles = [Bundle()]
    owners: dict[Any, int] = {}
    for place, node in enumerate(nodes):
        if (needs := _needs(graph, node)) is None:
            return None
        work = [key for key, part in needs.items() if not isinstance(part, DataNode)]
        shared_with = {owners[key] for key in work if key in owners}
        if shared_with - {len(bundles)}:
            return None
        if not shared_with and place * n_bundles >= len(bundles) * len(nodes):
            bundles.append(Bundle())
        owners.update(dict.fromkeys(work, len(bundles)))
        bundles[-1].nodes.append(node)
        bundles[-1].graph.update(needs)
    return bundles if 2 * len(bundles) > n_bundles else None
