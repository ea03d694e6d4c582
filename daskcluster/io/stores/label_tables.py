"""Write labels as a Parquet or CSV table, beside each row's id or coordinates."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import dask
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from daskcluster.engine.graphs import large_graphs_allowed
from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.format_table import format_of
from daskcluster.io.labels import typed_column
from daskcluster.io.options import ReadOptions
from daskcluster.io.output_path import OutputPath
from daskcluster.io.paths import AnyPath, table_format
from daskcluster.io.samples import Samples
from daskcluster.io.stores.batches import batch_spans
from daskcluster.io.stores.publishing import Resumable, new_file

_BATCH_ROWS = 2**21


def _as_arrow(values: np.ndarray) -> pa.Array:
    try:
        return pa.array(values)
    except pa.ArrowException:  # mixed types, or dates of another calendar
        return pa.array(values.astype(str))


def _batches(rows: Axes, results: Any, names: list[str]) -> Iterator[pa.Table]:
    for start, stop in batch_spans(results, _BATCH_ROWS):
        ids = rows.describe(slice(start, stop)) or {"row": np.arange(start, stop)}
        with large_graphs_allowed():
            ids, values = dask.compute(ids, results[start:stop])  # together, from one reading
        columns = {
            f"input_{n}" if n in names else n: _as_arrow(np.asarray(column))
            for n, column in ids.items()
        }
        for name, column in zip(names, values.T, strict=True):
            columns[name] = pa.array(typed_column(name, column), from_pandas=True)
        yield pa.table(columns)


def _as_text_only(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = pc.match_substring_regex(cells, r"^(\s*[=+\-@]|[\t\r])")
    is_number = pc.match_substring_regex(cells, r"^-\d+(\.\d+)?$")
    return pc.if_else(pc.and_not(runs, is_number), pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def _as_cells(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):  # Arrow writes every digit of a second
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+\b", "")
    return _as_text_only(column) if pa.types.is_string(column.type) else column


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    columns = list(map(_as_cells, table.columns))
    return pa.table(columns, _as_text_only(pa.array(table.column_names)).to_pylist())


def check_holds_no_data(path: AnyPath, samples: Samples) -> None:
    """Refuse to replace the file that a frame was read from, which the frame itself cannot tell."""
    features = {*(samples.features.names or ())} - {*samples.rows.coords, "label", "distance"}
    if not features or not OutputPath.of(path).exists():
        return
    with suppress(InputError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        columns = format_of(path).open(path, ReadOptions()).head.column_names
        if {name.partition("[")[0] for name in features} <= {n.partition("[")[0] for n in columns}:
            raise FileExistsError(
                f"{path} holds the columns that are being labelled, so it is never replaced. "
                "Choose another output."
            )


def write_label_table(
    path: AnyPath,
    rows: Axes,
    results: Any,
    names: list[str],
    overwrite: bool,
    job: Resumable | None,
) -> None:
    """Write (n_rows, len(names)) `results`, whose first column is "label", a batch at a time."""
    kind = table_format(path)
    tables = _batches(rows, results, names)
    with new_file(path, overwrite, job) as file:
        if kind == "parquet":
            first = next(tables)
            writer = pyarrow.parquet.ParquetWriter(file, first.schema)
        else:
            tables = map(_for_spreadsheets, tables)
            first = next(tables)
            style = pyarrow.csv.WriteOptions(delimiter="\t" if kind == "tsv" else ",")
            writer = pyarrow.csv.CSVWriter(file, first.schema, write_options=style)
        with writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
