"""Decide which columns of a table are features, and turn batches of rows into a matrix."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.engine.progress import logger
from daskcluster.errors import InputError, warn
from daskcluster.io.axes import Axes
from daskcluster.io.formats import cells
from daskcluster.io.options import ReadOptions, listed, spelled

HEAD_ROWS = 1000
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|key|row(_?n\w*)?|unnamed: \d+"
    r"|__index_level_\d+__)|.*[a-z](Id|ID)"
)
_COUNTER_ROWS = 20  # this many consecutive whole numbers are no accident


class Batch(NamedTuple):
    data: np.ndarray
    weights: np.ndarray | None
    ids: np.ndarray | None

    @classmethod
    def filled(cls, batches: Iterable["Batch"], n_rows: int) -> "Batch":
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
            for field, part in zip(whole, batch, strict=True):
                if field is not None:
                    field[start : start + len(batch.data)] = part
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

    @classmethod
    def of_ids(cls, name: str | None, options: ReadOptions) -> "Plan":
        """Read only this column, as the batches' `ids`."""
        return cls({}, np.dtype(np.float64), None, name, options)

    @property
    def columns(self) -> list[str]:
        return list(
            dict.fromkeys([*self.widths, *self.empty, *filter(None, [self.weights, self.ids])])
        )

    @property
    def features(self) -> Axes:
        names = [
            [name] if width is None else [f"{name}[{i}]" for i in range(width)]
            for name, width in self.widths.items()
        ]
        return Axes.named_features([name for group in names for name in group])

    @property
    def n_features(self) -> int:
        return sum(width or 1 for width in self.widths.values())

    def read(self, table: Any, locate: Callable[[int], str]) -> Batch:
        """Convert an Arrow table. `locate` says where one of its rows is, for an error."""
        n_rows = table.num_rows
        for name in self.empty:
            if _unfit(pc.unique(table[name])[:HEAD_ROWS], self.options) is None:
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


def find_names(wanted: Sequence[Any], names: Sequence[str]) -> list[str]:
    """Do `find_name` for each, in time linear in the names."""
    counts = Counter(names)
    return [name if counts[name] == 1 else find_name(name, names) for name in map(str, wanted)]


def find_name(wanted: Any, names: Sequence[str], what: str = "column") -> str:
    """Match a name exactly, or else ignoring letter case and surrounding spaces."""
    wanted = str(wanted)
    matches = [name for name in names if name == wanted] or [
        name for name in names if name.strip().casefold() == wanted.strip().casefold()
    ]
    if len(matches) > 1:
        raise InputError(f"There are {len(matches)} {what}s named {wanted!r}. Rename all but one.")
    if not matches:
        raise InputError(f"There is no {what} {wanted!r}; there are {listed(names)}.")
    return matches[0]


def _unfit(column: Any, options: ReadOptions) -> str | None:
    """Return why a column cannot be a feature, or None if it can."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return "categories"
    if cells.is_text(kind):
        share = cells.numeric_share(column.to_pylist(), options)
        # A mostly numeric column is kept, so that its odd cell is named rather than hidden.
        return "empty" if share is None else None if share >= 0.5 else "text"
    if cells.is_number(kind.value_type if cells.is_list(kind) else kind):
        return None
    return (
        "empty"
        if pa.types.is_null(kind)
        else "dates or times"
        if pa.types.is_temporal(kind)
        else str(kind)
    )


def _looks_like_ids(name: str, column: Any) -> bool:
    kind = column.type
    if kind == pa.uuid():
        return True
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or cells.is_text(kind)):
        return False
    filled = (str(value).strip() for value in column.to_pylist() if value is not None)
    if not (words := [word.removesuffix(".0") for word in filled if word]):
        return False
    whole = all(re.fullmatch(r"-?\d+", word) for word in words)
    if _ID_NAME.fullmatch(name.strip()):
        return whole or not all(re.fullmatch(r"[-+\d.,eE]+", word) for word in words)
    counts = whole and not pa.types.is_floating(kind) and len(words) >= _COUNTER_ROWS
    return counts and all(int(word) == int(words[0]) + i for i, word in enumerate(words))


def _width(name: str, column: Any) -> int | None:
    if not cells.is_list(column.type):
        return None
    lengths = [length for length in pc.list_value_length(column).to_pylist() if length]
    if not lengths and not pa.types.is_fixed_size_list(column.type):
        raise InputError(f"The first rows of column {name!r} hold no values. Drop those rows.")
    return max(set(lengths), key=lengths.count) if lengths else column.type.list_size


def _number_type(column: Any) -> np.dtype:
    kind = column.type.value_type if cells.is_list(column.type) else column.type
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.bit_width // 8}")
    small = (pa.types.is_integer(kind) or pa.types.is_boolean(kind)) and kind.bit_width <= 16
    return np.dtype(np.float32 if small else np.float64)


def _fitted_columns(options: ReadOptions, names: Collection[str]) -> list[str]:
    """Return the columns that hold a model's named features."""
    fitted = getattr(options.fitted, "names", None) or []
    return list(dict.fromkeys(n if n in names else re.sub(r"\[\d+\]$", "", n) for n in fitted))


def _names_rows(column: Any, options: ReadOptions) -> bool:
    """Tell text that differs in every row."""
    is_text = cells.is_text(column.type) and _unfit(column, options) == "text"
    return is_text and pc.count_distinct(column).as_py() == len(column) > 1


def find_ids(
    head: pa.Table, options: ReadOptions, index: Sequence[str] | None, candidates: Sequence[str]
) -> tuple[str | None, list[str]]:
    """Return the column that names the rows, and all the candidates that look as if they could."""
    names = head.column_names
    marked = [*(name for name in names if name == options.usual_ids), *(index or ())]
    id_like = [name for name in candidates if name in marked or _looks_like_ids(name, head[name])]
    id_like.sort(key=lambda name: not _ID_NAME.fullmatch(name.strip()))
    if options.id_column:
        return find_name(options.id_column, names), id_like
    if index is not None and names[0] in candidates and _names_rows(head.column(0), options):
        id_like.append(names[0])
    return next(iter([*marked, *id_like]), None), id_like


def _choose_features(
    head: pa.Table, candidates: list[str], id_like: set[str], options: ReadOptions
) -> list[str]:
    """Return the columns of numbers, and tell the user of every one that is left out."""
    reasons = {name: _unfit(head[name], options) for name in candidates}
    usable = [name for name, reason in reasons.items() if reason is None]
    chosen = [name for name in usable if name not in id_like] or usable
    for name in candidates:
        if reasons[name] == "empty" and name.startswith("Unnamed: "):
            del reasons[name]  # as when every line ends in a separator
    for name in chosen:
        del reasons[name]
    described = ", ".join(
        f"{name!r} ({'an id' if name in id_like else reason})" for name, reason in reasons.items()
    )
    if not chosen:
        raise InputError(f"The table has no column of numbers, only {described or 'its ids'}.")
    if described:
        warn(f"Left out {described}; using {listed(chosen)}. Choose with {spelled('columns')}.")
    return chosen


def plan_columns(head: pa.Table, options: ReadOptions, index: Sequence[str] | None = None) -> Plan:
    """Choose from a table's first rows.

    index : the columns that a file marks as its index; None for a frame, which has its own
    """
    names = head.column_names
    counts = Counter(head.column_names)
    weights = options.weights_name and find_name(options.weights_name, names)
    chosen = find_names(options.columns or _fitted_columns(options, counts), names)
    taken = {*chosen, weights}
    others = [name for name in names if name not in taken and (counts[name] == 1 or not chosen)]
    ids, id_like = find_ids(head, options, index, find_names(others, names))

    for name in [*chosen, *filter(None, [weights])]:
        if (reason := _unfit(head[name], options)) not in (None, "empty", "categories"):
            raise InputError(f"Column {name!r} holds {reason}, not numbers. Choose other columns.")
    empty: tuple[str, ...] = ()
    if not chosen:
        given = ids if ids in (options.usual_ids, *(index or ())) or options.id_column else None
        candidates = [name for name in others if name != given]
        chosen = _choose_features(head, candidates, set(id_like), options)
        left_out = {*candidates} - {*chosen}
        empty = tuple(sorted(name for name in left_out if _unfit(head[name], options) == "empty"))
        ids = None if ids in chosen else ids
    logger.info("using columns %s", listed(chosen))
    dtype = np.result_type(*{_number_type(head[name]) for name in chosen})
    widths = {name: _width(name, head[name]) for name in chosen}
    return Plan(widths, dtype, weights, ids, options, empty)


class Table:
    """A table in a file. A subclass sets `head`, `index` and `options`, and reads the batches."""

    head: pa.Table
    index: Sequence[str] = ()
    options: ReadOptions

    @cached_property
    def plan(self) -> Plan:
        return plan_columns(self.head, self.options, self.index)

    def batches(self, plan: Plan) -> Iterator[Batch]:
        raise NotImplementedError

    def column(self, name: str) -> np.ndarray:
        """Read one column, as whole numbers or text."""
        plan = Plan.of_ids(name, self.options)
        return np.concatenate([batch.ids for batch in self.batches(plan)])
