"""Parquet files and folders: lazily by row groups, or as a stream of small batches."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import dask
import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from dask.utils import natural_sort_key

from daskcluster.engine.blocking import BLOCK_BYTES
from daskcluster.errors import InputError
from daskcluster.io.columns import HEAD_ROWS, Batch, Plan, plan_columns
from daskcluster.io.frames import ids_only, lazy_table
from daskcluster.io.options import TABLE_OPTIONS, ReadOptions
from daskcluster.io.paths import public
from daskcluster.io.samples import Samples

_BATCH_VALUES = 2**21


def _damaged(path: str, error: Exception) -> InputError:
    return InputError(
        f"{public(path)} is damaged or is not Parquet ({error}). Write or copy it again."
    )


def _pandas_indexes(schema: pa.Schema) -> list[Any]:
    return (schema.pandas_metadata or {}).get("index_columns", [])


def _range_indexes(schema: pa.Schema) -> dict[str, tuple[int, int]]:
    """pandas stores evenly spaced ids as a start and a step, not as a column."""
    ranges = [index for index in _pandas_indexes(schema) if isinstance(index, dict)]
    return {index["name"]: (index["start"], index["step"]) for index in ranges if index["name"]}


class _Part:
    """One file. Columns that a partitioned folder keeps in its path are added back."""

    def __init__(self, filesystem: Any, path: str, constants: dict[str, Any]) -> None:
        self.filesystem, self.path, self.constants = filesystem, path, constants

    def row_groups(self) -> list[int]:
        with self.filesystem.open(self.path) as file:
            try:
                metadata = pq.read_metadata(file)
            except (pa.ArrowException, OSError) as error:
                raise _damaged(self.path, error) from None
        return [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]

    def tables(
        self, columns: list[str] | None, n_rows: int, groups: Any = None, first: int = 0
    ) -> Iterator[pa.Table]:
        """Yield `n_rows` at a time from these row groups, which start at row `first`."""
        with self.filesystem.open(self.path) as file:
            try:
                reader = pq.ParquetFile(
                    file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
                )
                stored, ranges = reader.schema_arrow.names, _range_indexes(reader.schema_arrow)
                if lacking := set(columns or ()) - {*stored, *ranges, *self.constants}:
                    raise InputError(
                        f"{public(self.path)} lacks column {min(lacking)!r}, which others have."
                    )
                for batch in reader.iter_batches(
                    n_rows, groups, columns and [n for n in columns if n in stored]
                ):
                    table, numbers = pa.Table.from_batches([batch]), first + np.arange(len(batch))
                    implied = {
                        name: pa.repeat(value, len(batch)) for name, value in self.constants.items()
                    }
                    implied |= {
                        name: [start + step * numbers] for name, (start, step) in ranges.items()
                    }
                    for name in (name for name in implied if name not in stored):
                        table = table.append_column(name, implied[name])
                    yield table
                    first += len(batch)
            except (pa.ArrowException, OSError) as error:
                raise _damaged(self.path, error) from None

    def batches(
        self, plan: Plan, n_rows: int, groups: Any = None, first: int = 0
    ) -> Iterator[Batch]:
        for table in self.tables(plan.columns, n_rows, groups, first):
            yield plan.read(table, partial(self._place, first))
            first += len(table)

    def _place(self, first: int, row: int) -> str:
        return f"Row {first + row:,} of {public(self.path)}"


def _read_groups(part: _Part, plan: Plan, groups: list[int], first: int, n_rows: int) -> Batch:
    return Batch.joined(list(part.batches(plan, n_rows, groups, first)))


class ParquetTable:
    def __init__(self, path: str, options: ReadOptions, label_column: Any = None) -> None:
        options.allow("Parquet", *TABLE_OPTIONS)
        filesystem, root = fsspec.url_to_fs(path, **options.storage_options or {})
        try:
            dataset = ds.dataset(root, format="parquet", filesystem=filesystem, partitioning="hive")
        except (pa.ArrowException, OSError) as error:
            raise _damaged(path, error) from None
        # Part 10 follows part 9, as the writer meant.
        fragments = sorted(dataset.get_fragments(), key=lambda file: natural_sort_key(file.path))
        self._parts = [
            _Part(filesystem, f.path, ds.get_partition_keys(f.partition_expression))
            for f in fragments
        ]
        self._head = next((t for part in self._parts for t in part.tables(None, HEAD_ROWS)), None)
        if self._head is None:
            raise InputError(f"{public(path)} is empty: it has no rows.")
        index = [name for name in _pandas_indexes(dataset.schema) if isinstance(name, str)]
        index += _range_indexes(dataset.schema)
        self.plan = plan_columns(self._head, options, index, label_column)

    def batches(self) -> Iterator[Batch]:
        for part in self._parts:
            yield from part.batches(self.plan, max(_BATCH_VALUES // (self.plan.n_features or 1), 1))

    def samples(self) -> Samples:
        plan, spans = self.plan, []
        enough = BLOCK_BYTES // (plan.n_features * max(plan.dtype.itemsize, 4))
        for part in self._parts:
            sizes, first, groups = part.row_groups(), 0, []
            for group in range(len(sizes)):
                groups.append(group)
                n_rows = sum(sizes[groups[0] : group + 1])
                if n_rows and (n_rows >= enough or group == len(sizes) - 1):
                    spans.append((part, groups, first, n_rows))
                    first, groups = first + n_rows, []
        read = dask.delayed(_read_groups, name="read-parquet", traverse=False)
        parts, id_parts = (
            [read(part, p, *span) for part, *span in spans] for p in (plan, ids_only(plan))
        )
        ids = ids_only(plan).read(self._head, str).ids
        return lazy_table(
            parts, [span[-1] for span in spans], plan, id_parts, getattr(ids, "dtype", None)
        )
