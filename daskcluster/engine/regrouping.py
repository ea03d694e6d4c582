"""Bring together the rows that share a key, wherever they lie, and work on each group."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from dask.task_spec import DataNode, Task, TaskRef

from daskcluster.compute.block import Block
from daskcluster.engine.dataset import TASKS_EACH, Dataset, over_blocks, would_hold
from daskcluster.engine.graphs import Graph, literal, unique_name
from daskcluster.engine.journal import current_journal
from daskcluster.engine.scheduler import active_scheduler, runs_on_threads
from daskcluster.engine.tasks import blas_threads, recalled

_TABLE_BYTES = 2**23  # the shuffle holds several copies of each table in flight
Cut = Callable[[Block], dict[int, Any]]  # a block's piece for each key
Pieces = list[tuple[int, int, Any]]  # each with its key, and its block's first row
Arguments = Mapping[int, tuple[Any, ...]]


def _pieces(block: Block, cut: Cut, keys: set[int]) -> Pieces:
    return [(key, block.start, piece) for key, piece in cut(block).items() if key in keys]


def _by_key(pieces: Pieces) -> dict[int, list[Any]]:
    groups = defaultdict(list)
    for key, _, piece in sorted(pieces, key=lambda piece: piece[:2]):
        groups[key].append(piece)
    return groups


def _as_table(pieces: Pieces, part: slice = slice(None)) -> Any:
    """A cell holds a whole piece, so the shuffle's cost for each of its rows is small."""
    import pandas as pd
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    pieces = pieces[part]
    cells = pa.array([pickle.dumps(piece, 5) for piece in pieces], pa.large_binary())
    keys = pd.array([key for key, _, _ in pieces], "int64")
    return pd.DataFrame({"key": keys, "piece": pd.arrays.ArrowExtensionArray(cells)})


def _work_on_table(table: Any, work: tuple[Any, Arguments]) -> dict[int, Any]:
    import pyarrow as pa

    function, arguments = work
    results = {}
    for key in table.key.unique().tolist():
        (pieces,) = _by_key(list(map(pickle.loads, table.piece[table.key == key]))).values()
        results[key] = function(pieces, *arguments[key])
    pa.default_memory_pool().release_unused()  # or a small worker stays full of the shuffle
    return results


def _work_on_group(groups: dict[int, list[Any]], function: Any, key: int, args: Any) -> Any:
    return {key: function(groups.pop(key), *args)}


def _shuffled(
    name: str, dataset: Dataset, cut: Any, n_tasks: int, n_keys: int
) -> tuple[Graph, list[Any]]:
    """Return a graph, with the keys of tables that each have every piece of their groups."""
    import dask.dataframe as dd

    graph, leaves = dataset.tasks(
        f"cut-for-{name}", (over_blocks, (cut, (), list.__add__)), n_tasks
    )
    graph.update((leaf.key, leaf) for leaf in leaves)
    n_parts = -(-n_tasks // len(leaves))  # a block may be larger than a table should be
    parts = [(leaf.key, slice(i, None, n_parts)) for leaf in leaves for i in range(n_parts)]
    prefix = unique_name("wrap-pieces")
    keys = [(prefix, i) for i in range(len(parts))]
    for key, (leaf_key, part) in zip(keys, parts, strict=True):
        graph[key] = Task(key, _as_table, TaskRef(leaf_key), part)
    divisions = (None,) * (len(keys) + 1)
    table = dd.from_graph(graph, _as_table([]), divisions, keys, unique_name("pieces"))
    table = table.shuffle("key", npartitions=min(n_tasks, 2 * n_keys)).optimize()
    return dict(table.__dask_graph__()), table.__dask_keys__()


def run_by_key(
    name: str,
    dataset: Dataset,
    cut: Cut,
    function: Any,
    arguments: Arguments,
    n_bytes: int,
    unit: str,
) -> dict[int, Any]:
    """Return `function(pieces, *args)` for each key that has pieces; those come in row order.

    n_bytes : of all pieces. Unless they fit on this machine's threads, Dask shuffles them.
    unit : what the journal calls each result, before its key
    """
    results = recalled(unit, arguments)
    left = {key: args for key, args in arguments.items() if key not in results}
    if not left:
        return results
    journal = current_journal()

    def keep(found: dict[int, Any]) -> None:
        results.update(found)
        if journal is not None:
            for key in found:
                journal.put(f"{unit}-{key}", found[key])

    pieces_of = partial(_pieces, cut=cut, keys=set(left))
    prefix = unique_name(name)
    if runs_on_threads() and would_hold(n_bytes, scheduler=dataset.scheduler):
        graph: Graph = {}
        groups = _by_key(dataset.reduce(f"cut-for-{name}", pieces_of, combine=list.__add__))
        tasks = [
            Task((prefix, key), _work_on_group, literal(groups), function, key, literal(left[key]))
            for key in left
            if key in groups
        ]
    else:
        n_tasks = max(TASKS_EACH * dataset.scheduler.n_threads, n_bytes // _TABLE_BYTES)
        graph, tables = _shuffled(name, dataset, pieces_of, n_tasks, len(left))
        graph[prefix] = DataNode(prefix, (function, left))
        tasks = [
            Task((prefix, i), _work_on_table, TaskRef(key), TaskRef(prefix))
            for i, key in enumerate(tables)
        ]
    graph.update((task.key, task) for task in tasks)
    with blas_threads(1):
        active_scheduler().run(
            name, graph, [task.key for task in tasks], on_result=lambda _, found: keep(found)
        )
    return results
