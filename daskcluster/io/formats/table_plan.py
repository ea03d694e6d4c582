"""Turn batches of a table's rows into a matrix, by the columns that were chosen."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.formats import cells
from daskcluster.io.formats.categories import fill_indicators
from daskcluster.io.options import ReadOptions, spelled
from daskcluster.io.samples import Samples

HEAD_ROWS = 1000


class Batch(NamedTuple):
    data: np.ndarray
    weights: np.ndarray | None
    ids: np.ndarray | None

    @classmethod
    def filled(cls, batches: Iterable[Batch], n_rows: int) -> Batch:
        """Join batches of `n_rows` in all, without holding them all."""
        whole = None
        start = 0
        for batch in batches:
            if len(batch.data) == n_rows:
                return batch
            whole = whole or cls._make(
                None if part is None else np.empty((n_rows, *part.shape[1:]), part.dtype)
                for part in batch
            )
            for joined, part in zip(whole, batch, strict=True):
                if joined is not None:
                    joined[start : start + len(batch.data)] = part
            start += len(batch.data)
        if whole is None or start != n_rows:
            raise InputError("The file has changed since it was opened. Run the job again.")
        return whole


@dataclass(frozen=True)
class Plan:
    """Which columns to read. A list-valued column gives as many features as its width."""

    widths: dict[str, int | None]  # None for a plain column
    dtype: np.dtype
    weights: str | None
    ids: str | None
    options: ReadOptions
    empty: tuple[str, ...] = ()  # left out because their first rows are
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of each column of categories
    left_out: dict[str, str] = field(default_factory=dict)  # with the reasons
    unused: dict[str, bool] = field(default_factory=dict)  # as in `Samples`

    @classmethod
    def of_ids(cls, name: str | None, options: ReadOptions) -> Plan:
        """Read only this column, as the batches' `ids`."""
        return cls({}, np.dtype(np.float64), None, name, options)

    @property
    def columns(self) -> list[str]:
        return list(
            dict.fromkeys(
                [*self.widths, *self.levels, *self.empty, *filter(None, [self.weights, self.ids])]
            )
        )

    @property
    def features(self) -> Axes:
        names = [
            [name] if width is None else [f"{name}[{i}]" for i in range(width)]
            for name, width in self.widths.items()
        ]
        names += [[f"{name}={level}" for level in own] for name, own in self.levels.items()]
        return Axes.named_features([name for group in names for name in group])

    @property
    def n_features(self) -> int:
        return sum(width or 1 for width in self.widths.values()) + self.n_indicators

    @property
    def n_indicators(self) -> int:
        return sum(map(len, self.levels.values()))

    def noted_in(self, samples: Samples) -> Samples:
        """Return the samples with what else this plan knows of their table."""
        reading = {"categorical": list(self.levels)} if self.levels else {}
        return replace(
            samples, reading=reading, notes={"left_out": self.left_out}, unused=self.unused
        )

    def read(self, table: Any, locate: Callable[[int], str]) -> Batch:
        """Convert an Arrow table. `locate` says where one of its rows is, for an error."""
        n_rows = table.num_rows
        for name in self.empty:
            if cells.why_unfit(pc.unique(table[name])[:HEAD_ROWS], self.options) is None:
                raise InputError(
                    f"Column {name!r} is empty in the first rows, but holds numbers later. Say "
                    f"whether to use it with {spelled('columns')}."
                )

        def fill(name: str, out: np.ndarray) -> np.ndarray:
            try:
                cells.fill_numbers(table[name], out, self.options)
            except cells.BadCell as bad:
                raise InputError(f"{locate(bad.row)}, column {name!r}, {bad.problem}") from None
            return out

        # Plain columns are filled along memory, and transposed together.
        order: Any = "C" if any(self.widths.values()) else "F"
        data = np.empty((n_rows, self.n_features), self.dtype, order)
        start = 0
        for name, width in self.widths.items():
            start += fill(name, data[:, start : start + (width or 1)]).shape[1]
        for name, levels in self.levels.items():
            fill_indicators(table[name], levels, data[:, start : start + len(levels)], self.options)
            start += len(levels)
        weights = fill(self.weights, np.empty((n_rows, 1)))[:, 0] if self.weights else None
        return Batch(
            np.ascontiguousarray(data), weights, _ids(table[self.ids]) if self.ids else None
        )


def _ids(column: Any) -> np.ndarray:
    """Keep whole numbers as they are, and write anything else as text."""
    if pa.types.is_integer(column.type):
        if column.null_count:
            raise InputError(
                f"The id column has gaps. Fill them, or name another {spelled('id_column')}."
            )
        return column.to_numpy(zero_copy_only=False)
    if isinstance(column.type, pa.BaseExtensionType):  # such as UUIDs
        return np.array([str(value or "") for value in column.to_pylist()], object)
    if pa.types.is_binary(column.type) or pa.types.is_fixed_size_binary(column.type):
        return np.array([(value or b"").hex() for value in column.to_pylist()], object)
    if pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):  # long whole numbers would get an exponent
            column = column.cast(pa.int64())
    return column.cast(pa.string()).fill_null("").to_numpy(zero_copy_only=False)
