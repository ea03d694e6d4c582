"""CSV and TSV files, as a stream of batches."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import IO, Any

import dask
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from dask.utils import format_bytes

from daskcluster.engine.graphs import unique_name
from daskcluster.engine.resources import usable_memory
from daskcluster.errors import InputError, warn
from daskcluster.io.formats.categories import Levels, find_levels
from daskcluster.io.formats.columns import Table
from daskcluster.io.formats.csv_layout import ALIGNED, Record, find_layout, records
from daskcluster.io.formats.dataframes import lazy_table
from daskcluster.io.formats.table_plan import HEAD_ROWS, Batch, Plan
from daskcluster.io.options import CSV_OPTIONS, ReadOptions, spelled
from daskcluster.io.paths import public
from daskcluster.io.remote import open_file
from daskcluster.io.samples import Samples

_HEAD_CHARACTERS = 2**20
_BLOCK_BYTES = 2**22
_TOTAL = re.compile(r"\s*(grand |sub)?(total|sum|average|mean)s?:?\s*", re.I)


class CsvTable(Table):
    def __init__(self, path: str, options: ReadOptions) -> None:
        options.allow("a CSV file", *CSV_OPTIONS)
        self._path = path
        self.options = options
        try:
            self._encoding = codecs.lookup(options.encoding).name
        except LookupError:
            raise InputError(
                f"encoding is {options.encoding!r}; give one such as cp1252."
            ) from None
        lines = []
        size = 0
        for line in islice(self._lines(), HEAD_ROWS):
            lines.append(line)
            size += len(line)
            if size > _HEAD_CHARACTERS and len(lines) > 50:
                break
        self._layout = layout = find_layout(lines, options)
        head = [row.cells for row in layout.head if len(row.cells) == len(layout.names)]
        self.head = _text_table(head, layout.names)
        self._bytes_per_row = size / len(lines)

    def _open(self) -> IO[bytes]:
        return open_file(self._path, self.options.storage_options)

    def _lines(self) -> Iterator[str]:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        with io.TextIOWrapper(self._open(), encoding, newline="") as file:
            try:
                yield from file
            except UnicodeError:
                raise InputError(
                    f"{public(self._path)} is not {self._encoding} text. Save it as UTF-8, or name "
                    f"its encoding, as in {spelled('encoding', 'cp1252')} or utf-16."
                ) from None

    def _rows(self) -> Iterator[Record]:
        """Read the rows again, slowly, to tell on which line a problem is."""
        rows = records(self._lines(), self._layout.delimiter)
        return (row for row in rows if row.line > self._layout.n_skipped)

    def _line_of(self, row: int, n_before: int = 0) -> str:
        return f"Line {next(islice(self._rows(), n_before + row, None)).line:,}"

    def _explain(self, error: Exception) -> InputError:
        width = len(self._layout.names)
        delimiter = self._layout.delimiter
        for line, cells in self._rows():
            if len(cells) != width:
                return InputError(
                    f"Line {line:,} ({delimiter.join(cells)[:60]!r}) has {len(cells)} cells where "
                    f"the table has {width}. Correct or remove it, or set {spelled('delimiter')}."
                )
        return InputError(f"{public(self._path)} cannot be read ({error}). Check its quotes.")

    def _aligned_tables(self, keys: list[str]) -> Iterator[pa.Table]:
        """Arrow cannot take a run of spaces for one separator."""
        rows = self._rows()
        while batch := [
            row.cells for row in islice(rows, int(_BLOCK_BYTES / self._bytes_per_row) + 1)
        ]:
            if {*map(len, batch)} != {len(keys)}:
                raise self._explain(ValueError())
            yield _text_table(batch, keys)

    def _tables(self, wanted: set[str]) -> Iterator[pa.Table]:
        layout = self._layout
        keys = [name if name in wanted else f"\0{i}" for i, name in enumerate(layout.names)]
        if layout.delimiter == ALIGNED:
            yield from self._aligned_tables(keys)
            return
        # Cells arrive as text, so that no cell is guessed at and a bad one can be named.
        settings = (
            pyarrow.csv.ReadOptions(
                column_names=keys,
                skip_rows=layout.n_skipped,
                encoding=self._encoding,
                block_size=max(_BLOCK_BYTES, int(self._bytes_per_row * 256)),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(f'{layout.delimiter} \t"') else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                strings_can_be_null=True,
                null_values=[""],
            ),
        )
        with self._open() as file:
            try:
                for batch in pyarrow.csv.open_csv(file, *settings):
                    yield pa.Table.from_batches([batch])
            except pa.ArrowInvalid as error:
                raise self._explain(error) from None

    def levels(self, names: list[str]) -> list[Levels]:
        return [find_levels(self._tables(set(names)), names, self.options)]

    def batches(self, plan: Plan) -> Iterator[Batch]:
        n_read = n_blank = 0
        last: list[str] = []
        for table in self._tables(set(plan.columns)):
            filled = _without_blank_rows(table)
            n_blank += len(table) - len(filled)
            if plan.ids:  # as numbers are, after a separator and a space
                place = filled.column_names.index(plan.ids)
                filled = filled.set_column(place, plan.ids, pc.utf8_trim(filled[place], " "))
            if len(filled):
                yield plan.read(filled, partial(self._line_of, n_before=n_read))
                n_read += len(filled)
                last = [column[-1].as_py() or "" for column in filled.columns[:2]]
        if label := next(filter(_TOTAL.fullmatch, last), None):
            raise InputError(
                f"{self._line_of(n_read - 1)}, the last, is headed {label!r} and so seems to "
                "sum up the others. Remove it, or move it up if it is a sample."
            )
        if n_blank:
            warn(f"Skipped {n_blank:,} row(s) whose cells are all empty.")

    def samples(self) -> Samples:
        """Parse the file once, into memory; parsing it again for each pass would be far slower."""
        room = usable_memory(free_now=True) // 3
        batches = []
        size = Path(self._path).stat().st_size if Path(self._path).is_file() else 0
        expected = int(size / self._bytes_per_row * self.plan.n_features * 8)
        held = 0
        for batch in self.batches(self.plan):
            held += batch.data.nbytes
            if (needed := max(expected, held)) > room:
                raise InputError(
                    f"{public(self._path)} needs {format_bytes(needed)} or more, and only "
                    f"{format_bytes(room)} can be spared. Run `daskcluster convert` on it first."
                )
            batches.append(batch)
        parts = [
            dask.delayed(batch, name=unique_name("csv-rows"), traverse=False) for batch in batches
        ]
        return lazy_table(parts, [len(batch.data) for batch in batches], self.plan, parts, object)


def _text_table(rows: list[list[str]], names: list[str]) -> pa.Table:
    return pa.table([pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)], names)


def _without_blank_rows(table: pa.Table) -> pa.Table:
    def blank(column: Any) -> Any:
        return pc.utf8_is_space(column).fill_null(True)

    if not pc.any(blank(table.column(0))).as_py():
        return table
    return table.filter(pc.invert(reduce(pc.and_, map(blank, table.columns))))
