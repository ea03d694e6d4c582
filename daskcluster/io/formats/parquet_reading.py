"""Parquet files and folders: lazily by row groups, or as a stream of small batches."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import dask
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from dask.utils import natural_sort_key

from daskcluster.engine.blocking import BLOCK_BYTES
from daskcluster.errors import InputError, warn
from daskcluster.io.format_table import FORMATS
from daskcluster.io.formats.categories import Levels, find_levels
from daskcluster.io.formats.columns import Table, find_names
from daskcluster.io.formats.dataframes import lazy_table
from daskcluster.io.formats.table_plan import HEAD_ROWS, Batch, Plan
from daskcluster.io.options import TABLE_OPTIONS, ReadOptions, listed
from daskcluster.io.paths import public, suffix
from daskcluster.io.remote import causes_named, filesystem_of
from daskcluster.io.samples import Samples

_HIDDEN = re.compile(r"/[._][^/=]*(/|$)")
_BATCH_VALUES = 1_000_000  # fits the cache; a power of two would make the columns collide there


@contextmanager
def _opened(filesystem: Any, path: str) -> Iterator[pq.ParquetFile]:
    with causes_named(path), filesystem.open(path) as file:
        try:
            yield pq.ParquetFile(
                file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, OSError) and (type(error) is not OSError or error.errno):
                raise  # the storage failed, rather than Arrow
            raise InputError(
                f"{public(path)} is damaged or is not Parquet ({error}). Write or copy it again."
            ) from None


def _marks_folder(name: str, size: int, root: str) -> bool:
    """Tell the empty key that stands for a folder in an object store from an empty part."""
    is_part = suffix(name) in FORMATS["parquet"].endings and name.rstrip("/") != root.rstrip("/")
    return size == 0 and not is_part


def _list_files(filesystem: Any, root: str, path: str) -> list[str]:
    """Return a table's files. Part 10 follows part 9, as the writer meant."""
    if path.startswith("http"):
        return [root]
    sizes = {name: facts["size"] for name, facts in filesystem.find(root, detail=True).items()}
    if len(sizes) == 0 or list(sizes) == [root]:
        return [root]
    folders = {folder for name in sizes for folder in name.removeprefix(root).split("/")[:-1]}
    is_iceberg = any(name.endswith(".metadata.json") for name in sizes)
    if is_iceberg or {"_delta_log", ".hoodie"} & folders:
        raise InputError(
            f"{public(path)} is a Delta Lake, Iceberg or Hudi table, whose files include deleted "
            "rows. Read it with that format's library, and pass the table or export it."
        )
    files = [
        name
        for name, size in sizes.items()
        if not _HIDDEN.search(name.removeprefix(root)) and not _marks_folder(name, size, root)
    ]
    return sorted(files, key=natural_sort_key)


def _above_partitions(paths: Sequence[str]) -> str:
    """Return the folder that these share, short of any that is named for a partition key."""
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    shared = [names[0] for names in takewhile(lambda names: len({*names}) == 1, levels)]
    return re.sub(r"(/[^/=]+=[^/]*)+$", "", "/".join(shared))


def _partition_keys(filesystem: Any, root: str, files: list[str]) -> list[dict[str, Any]]:
    if files == [root]:
        return [{}]
    dataset = ds.dataset(
        files, format="parquet", filesystem=filesystem, partitioning="hive", partition_base_dir=root
    )
    return [ds.get_partition_keys(file.partition_expression) for file in dataset.get_fragments()]


@dataclass(frozen=True)
class _Part:
    """One file. Columns that it only implies are added back."""

    filesystem: Any
    path: str
    constants: dict[str, Any]  # kept in its path by a partitioned folder
    ranges: dict[str, range]  # pandas stores evenly spaced ids as a start and a step

    def tables(
        self, schema: pa.Schema, n_rows: int, groups: Any = None, first: int = 0
    ) -> Iterator[pa.Table]:
        """Yield `n_rows` at a time from these row groups, which start at row `first`."""
        with _opened(self.filesystem, self.path) as reader:
            stored = set(reader.schema_arrow.names)
            wanted = [name for name in schema.names if name in stored]
            for batch in reader.iter_batches(n_rows, groups, wanted):
                columns = [
                    batch[name] if name in stored else self._implied(name, first, len(batch))
                    for name in schema.names
                ]
                yield pa.table(columns, schema.names).cast(schema, safe=False)
                first += len(batch)

    def _implied(self, name: str, first: int, n_rows: int) -> pa.Array:
        if name in self.ranges:
            ids = self.ranges[name][first : first + n_rows]
            return pa.array(np.arange(ids.start, ids.stop, ids.step))
        return pa.repeat(self.constants.get(name), n_rows)

    def batches(
        self, plan: Plan, schema: pa.Schema, n_rows: int, groups: Any = None, first: int = 0
    ) -> Iterator[Batch]:
        for table in self.tables(schema, n_rows, groups, first):
            yield plan.read(table, partial(self._place, first))
            first += len(table)

    def _place(self, first: int, row: int) -> str:
        return f"Row {first + row:,} of {public(self.path)}"


def _spans(group_sizes: list[int], enough: int) -> Iterator[tuple[list[int], int, int]]:
    """Join row groups until they have enough rows. Yields them, their first row and their rows."""
    groups = []
    first = n_rows = 0
    for group, size in enumerate(group_sizes):
        groups.append(group)
        n_rows += size
        if n_rows and (n_rows >= enough or group == len(group_sizes) - 1):
            yield groups, first, n_rows
            groups = []
            first += n_rows
            n_rows = 0


def _read_groups(
    part: _Part, plan: Plan, schema: pa.Schema, groups: list[int], first: int, n_rows: int
) -> Batch:
    batch = Batch.filled(part.batches(plan, schema, _batch_rows(plan), groups, first), n_rows)
    pa.default_memory_pool().release_unused()  # it would keep hundreds of megabytes
    return batch


def _find_levels(part: _Part, schema: pa.Schema, options: ReadOptions) -> Levels:
    return find_levels(part.tables(schema, _BATCH_VALUES), schema.names, options)


def _batch_rows(plan: Plan) -> int:
    return max(_BATCH_VALUES // (plan.n_features or 1), 1)


def _ranges(schema: pa.Schema) -> dict[str, range]:
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    named = (index for index in indexes if isinstance(index, dict) and index["name"])
    return {str(i["name"]): range(i["start"], i["stop"], i["step"]) for i in named}


def _common_type(kinds: list[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema([("column", kind)]) for kind in dict.fromkeys(kinds)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:  # as text, the odd cell gets named
        return pa.string()


class ParquetTable(Table):
    def __init__(self, path: str, options: ReadOptions) -> None:
        options.allow("Parquet", *TABLE_OPTIONS)
        self.options = options
        paths = getattr(path, "files", [path])
        filesystems, roots = zip(
            *(filesystem_of(p, options.storage_options) for p in paths), strict=True
        )
        filesystem = filesystems[0]
        files = [
            file
            for pair in zip(roots, paths, strict=True)
            for file in _list_files(filesystem, *pair)
        ]
        root = roots[0] if len(roots) == 1 else _above_partitions(roots)
        schemas = []
        self._group_sizes = []
        for file in files:
            with _opened(filesystem, file) as reader:
                groups = map(reader.metadata.row_group, range(reader.num_row_groups))
                self._group_sizes.append([group.num_rows for group in groups])
                schemas.append(reader.schema_arrow)
        if not any(map(sum, self._group_sizes)):
            raise InputError(f"{public(path)} is empty: it has no rows.")

        keys = _partition_keys(filesystem, root, files)
        ranges = self._fitting_ranges(schemas)
        self._parts = [_Part(filesystem, *part) for part in zip(files, keys, ranges, strict=True)]
        self._types = self._unify(schemas)
        pandas = schemas[0].pandas_metadata or {}
        stored_index = [name for name in pandas.get("index_columns", []) if isinstance(name, str)]
        self.index = [name for name in (*stored_index, *ranges[0]) if name in self._types]

        whole = pa.schema(self._types)
        self.head = next(table for part in self._parts for table in part.tables(whole, HEAD_ROWS))
        described = pandas.get("columns", [])
        categories = {c["field_name"] for c in described if c["pandas_type"] == "categorical"}
        for name in {*categories, *keys[0]} & {*self._types}:  # as pandas reads them
            place = self.head.column_names.index(name)
            self.head = self.head.set_column(place, name, self.head[name].dictionary_encode())

    def _fitting_ranges(self, schemas: list[pa.Schema]) -> list[dict[str, range]]:
        """A slice of a table keeps the range of the whole, which then says nothing of its ids."""
        ranges = list(map(_ranges, schemas))
        counts = map(sum, self._group_sizes)
        pairs = zip(ranges, counts, strict=True)
        if lost := {name for own, count in pairs for name in own if len(own[name]) != count}:
            warn(
                f"The index {min(lost)!r} was not stored with these rows, so they have no such "
                "ids. To keep them, write the table with index=True."
            )
        return [{} if lost else own for own in ranges]

    def _unify(self, schemas: list[pa.Schema]) -> dict[str, pa.DataType]:
        """Return one type for each column of any part."""
        kinds = defaultdict(list)
        holders = defaultdict(set)
        for part, schema in zip(self._parts, schemas, strict=True):
            find_names(schema.names, schema.names)  # refuses two of one name
            implied = {
                name: part._implied(name, 0, 0).type for name in part.constants | part.ranges
            }
            for name, kind in (*zip(schema.names, schema.types, strict=True), *implied.items()):
                kinds[name].append(kind)
                holders[name].add(part.path)
        if partial_columns := [name for name in kinds if len(holders[name]) < len(self._parts)]:
            lacking = next(p.path for p in self._parts if p.path not in holders[partial_columns[0]])
            warn(
                f"Some parts, such as {public(lacking)}, lack {listed(partial_columns)}. Those "
                "values count as missing."
            )
        return {name: _common_type(own) for name, own in kinds.items()}

    def _schema(self, plan: Plan) -> pa.Schema:
        return pa.schema({name: self._types[name] for name in plan.columns})

    def levels(self, names: list[str]) -> list[Levels]:
        schema = pa.schema({name: self._types[name] for name in names})
        find = dask.delayed(partial(_find_levels, schema=schema, options=self.options))
        return list(
            dask.compute(*(find(dask.delayed(part, traverse=False)) for part in self._parts))
        )

    def batches(self, plan: Plan) -> Iterator[Batch]:
        for part in self._parts:
            yield from part.batches(plan, self._schema(plan), _batch_rows(plan))

    def samples(self) -> Samples:
        plan = self.plan
        enough = BLOCK_BYTES // (plan.n_features * max(plan.dtype.itemsize, 4))
        spans = [
            (part, *span)
            for part, sizes in zip(self._parts, self._group_sizes, strict=True)
            for span in _spans(sizes, enough)
        ]

        def read(plan: Plan) -> list[Any]:
            schema = self._schema(plan)
            task = dask.delayed(_read_groups, name="read-parquet", traverse=False)
            return [task(part, plan, schema, *span) for part, *span in spans]

        id_plan = Plan.of_ids(plan.ids, self.options)
        id_type = getattr(id_plan.read(self.head, str).ids, "dtype", None)
        return lazy_table(read(plan), [span[-1] for span in spans], plan, read(id_plan), id_type)
