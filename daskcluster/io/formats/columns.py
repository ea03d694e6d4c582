"""Decide which columns of a table are features."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.engine.progress import logger
from daskcluster.errors import InputError, warn
from daskcluster.io.formats import cells
from daskcluster.io.formats.categories import Levels, choose_levels
from daskcluster.io.formats.table_plan import Batch, Plan
from daskcluster.io.formats.vectors import as_lists, is_vector, number_type
from daskcluster.io.options import ReadOptions, listed, spelled

_MOST_DESCRIBED = 40  # unused columns
_FEW_CATEGORIES = 20
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|key|row(_?n\w*)?|unnamed: \d+"
    r"|__index_level_\d+__)|.*[a-z](Id|ID)"
)
_COUNTER_ROWS = 20  # this many consecutive whole numbers are no accident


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


def _words(column: Any) -> list[str]:
    filled = (str(value).strip() for value in column.to_pylist() if value is not None)
    return [word.removesuffix(".0") for word in filled if word]


def _are_whole(words: list[str]) -> bool:
    return all(re.fullmatch(r"-?\d+", word) for word in words)


def _counts_up(words: list[str]) -> bool:
    return _are_whole(words) and all(int(w) == int(words[0]) + i for i, w in enumerate(words))


def _looks_like_ids(name: str, column: Any) -> bool:
    kind = column.type
    if kind == pa.uuid():
        return True
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or cells.is_text(kind)):
        return False
    if not _ID_NAME.fullmatch(name.strip()):
        # Most columns show within a few rows that they count nothing.
        if pa.types.is_floating(kind) or not _counts_up(_words(column[:_COUNTER_ROWS])):
            return False
        words = _words(column)
        return len(words) >= _COUNTER_ROWS and _counts_up(words)
    words = _words(column)
    are_numbers = all(re.fullmatch(r"[-+\d.,eE]+", word) for word in words)
    return bool(words) and (_are_whole(words) or not are_numbers)


def _width(name: str, column: Any) -> int | None:
    if not is_vector(column.type):
        return None
    column = as_lists(column)
    lengths = [length for length in pc.list_value_length(column).to_pylist() if length]
    if not lengths and not pa.types.is_fixed_size_list(column.type):
        raise InputError(f"The first rows of column {name!r} hold no values. Drop those rows.")
    return max(set(lengths), key=lengths.count) if lengths else column.type.list_size


def _number_type(column: Any) -> np.dtype:
    kind = number_type(column.type)
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.bit_width // 8}")
    small = (pa.types.is_integer(kind) or pa.types.is_boolean(kind)) and kind.bit_width <= 16
    return np.dtype(np.float32 if small else np.float64)


def _fitted_columns(options: ReadOptions, names: Collection[str]) -> list[str]:
    """Return the columns that hold a model's named features."""
    starts = tuple(f"{column}=" for column in options.categorical)
    fitted = [n for n in getattr(options.fitted, "names", None) or [] if not n.startswith(starts)]
    return list(dict.fromkeys(n if n in names else re.sub(r"\[\d+\]$", "", n) for n in fitted))


def _names_rows(column: Any, options: ReadOptions) -> bool:
    """Tell text that differs in every row."""
    is_text = cells.is_text(column.type) and cells.why_unfit(column, options) == "text"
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
) -> tuple[list[str], dict[str, str]]:
    """Return the columns of numbers, and why each other one is left out; and tell the user."""
    reasons = {name: cells.why_unfit(head[name], options) for name in candidates}
    usable = [name for name, reason in reasons.items() if reason is None]
    chosen = [name for name in usable if name not in id_like]
    chosen = chosen if chosen or options.categorical else usable
    for name in candidates:
        if reasons[name] == "empty" and name.startswith("Unnamed: "):
            del reasons[name]  # as when every line ends in a separator
    for name in chosen:
        del reasons[name]
    left_out = {name: "an id" if name in id_like else str(why) for name, why in reasons.items()}
    described = ", ".join(f"{name!r} ({why})" for name, why in left_out.items())
    if not (used := [*chosen, *options.categorical]):
        raise InputError(f"The table has no column of numbers, only {described or 'its ids'}.")
    if described:
        warn(f"Left out {described}; using {listed(used)}. Choose with {spelled('columns')}.")
    return chosen, left_out


def unused_columns(head: pa.Table, names: list[str], options: ReadOptions) -> dict[str, bool]:
    """Return those that hold numbers or a few categories, and whether it is the latter."""
    counts = Counter(head.column_names)
    found = {}
    for name in [name for name in names if counts[name] == 1][:_MOST_DESCRIBED]:
        column = head[name]
        reason = cells.why_unfit(column, options)
        if reason is None and not is_vector(column.type):
            found[name] = False
        elif reason in ("text", "categories") and len({*column.to_pylist()}) <= _FEW_CATEGORIES:
            found[name] = True
    return found


def plan_columns(
    head: pa.Table, options: ReadOptions, index: Sequence[str] | None, tables: Sequence[Any]
) -> Plan:
    """Choose from a table's first rows.

    index : the columns that a file marks as its index; None for a frame, which has its own
    tables : all of the input, each with a method `levels` like that of `Table`
    """
    names = head.column_names
    counts = Counter(head.column_names)
    weights = options.weights_name and find_name(options.weights_name, names)
    categorical = find_names(options.categorical, names)
    is_chosen = bool(options.columns or getattr(options.fitted, "names", None))
    chosen = find_names(options.columns or _fitted_columns(options, counts), names)
    chosen = [name for name in chosen if name not in categorical]
    taken = {*chosen, *categorical, weights}
    others = [name for name in names if name not in taken and (counts[name] == 1 or not is_chosen)]
    ids, id_like = find_ids(head, options, index, find_names(others, names))

    for name in [*chosen, *filter(None, [weights])]:
        if (reason := cells.why_unfit(head[name], options)) not in (None, "empty", "categories"):
            raise InputError(
                f"Column {name!r} holds {reason}, not numbers. Choose other columns, or name it in "
                f"{spelled('categorical')}."
            )
    empty: tuple[str, ...] = ()
    left_out = {name: "an id" if name in (ids, *id_like) else "not chosen" for name in others}
    if not is_chosen:
        given = ids if ids in (options.usual_ids, *(index or ())) or options.id_column else None
        candidates = [name for name in others if name != given]
        chosen, left_out = _choose_features(head, candidates, set(id_like), options)
        rest = {*candidates} - {*chosen}
        empty = tuple(sorted(n for n in rest if cells.why_unfit(head[n], options) == "empty"))
        ids = None if ids in chosen else ids
    logger.info("using columns %s", listed([*chosen, *categorical]))
    found = [part for table in tables for part in table.levels(categorical)] if categorical else []
    return Plan(
        widths={name: _width(name, head[name]) for name in chosen},
        dtype=np.result_type(*{_number_type(head[name]) for name in chosen} or [np.float32]),
        weights=weights,
        ids=ids,
        options=options,
        empty=empty,
        levels={name: choose_levels(name, found, options) for name in categorical},
        left_out=left_out,
        unused=unused_columns(head, [n for n, why in left_out.items() if why != "an id"], options),
    )


class Table:
    """A table in a file. A subclass sets `head`, `index` and `options`, and reads the batches."""

    head: pa.Table
    index: Sequence[str] = ()
    options: ReadOptions

    @cached_property
    def plan(self) -> Plan:
        return plan_columns(self.head, self.options, self.index, [self])

    def levels(self, names: list[str]) -> list[Levels]:
        """Read these columns whole, and return the categories in each part."""
        raise NotImplementedError

    def batches(self, plan: Plan) -> Iterator[Batch]:
        raise NotImplementedError

    def column(self, name: str) -> np.ndarray:
        """Read one column, as whole numbers or text."""
        plan = Plan.of_ids(name, self.options)
        return np.concatenate([batch.ids for batch in self.batches(plan)])
