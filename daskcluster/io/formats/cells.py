"""One table column as numbers."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.io.formats.vectors import as_lists, is_vector, number_type
from daskcluster.io.options import ReadOptions, spelled

MISSING_WORDS = ("", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "<na>", "\\n")
_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)"
# What a person would read as a number, whether or not it can be parsed. 1.2.2020 is a date.
_NUMBER_LIKE = re.compile(
    r"(?!\d\d?\.\d\d?\.\d+$)[(+\-\u2212$€£¥\s]*[.,]?\d[\d.,'\s]*(e[+-]?\d+)?[)%$€£¥\s-]*", re.I
)


class BadCell(Exception):
    """A cell that is no number; `row` counts from the start of the array that held it."""

    def __init__(self, row: int, problem: str) -> None:
        self.row = row
        self.problem = problem


def is_text(kind: pa.DataType) -> bool:
    return (
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    )


def is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def as_plain_array(cells: Any) -> pa.Array:
    """Return a column in one piece, and with its values in place of a dictionary's codes."""
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def missing_words(options: ReadOptions) -> list[str]:
    return [*MISSING_WORDS, *(str(value).strip().lower() for value in options.na_values)]


def numeric_share(cells: Sequence[str | None], options: ReadOptions) -> float | None:
    """Return the share of the filled cells that look like numbers, or None if none is filled."""
    missing = missing_words(options)
    words = [word for cell in cells if (word := (cell or "").strip().lower()) not in missing]
    if not words:
        return None
    special = ("true", "false", "inf", "-inf")
    return sum(word in special or bool(_NUMBER_LIKE.fullmatch(word)) for word in words) / len(words)


def _remedy(cell: str, options: ReadOptions) -> str:
    if options.decimal == "," and "." in cell:
        return f"If its points group thousands, pass {spelled('thousands', '.')}."
    if re.fullmatch(r"[+-]?[\d.]*,\d+(e[+-]?\d+)?|[+-]?[\d,]+\.\d+", cell.strip(), re.I):
        return (
            f"For decimal commas pass {spelled('decimal', ',')}; if commas group thousands, "
            f"{spelled('thousands', ',')}."
        )
    if match := re.fullmatch(r"[+-]?\d+(['\s])\d{3}[\d.,'\s]*", cell.strip()):
        return f"If that groups thousands, pass {spelled('thousands', match[1])}."
    return (
        f"Correct it, read it as missing with {spelled('na_values', [cell.strip()])}, or choose "
        f"other {spelled('columns')}."
    )


def _parse(cells: pa.Array, options: ReadOptions) -> pa.Array:
    cells = cells.cast(pa.string()) if pa.types.is_string_view(cells.type) else cells
    if options.decimal == "." and not options.thousands:
        try:
            return cells.cast(pa.float64())
        except pa.ArrowInvalid:
            pass  # only untidy columns pay for the steps below
    words = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "\u2212", "-")
    missing = pc.is_in(words, pa.array(missing_words(options), words.type))
    words = pc.if_else(missing, None, words)
    if options.thousands:
        grouping = rf"{re.escape(options.thousands)}(\d{{3}})"
        words = pc.replace_substring_regex(words, grouping, r"\1")
    if options.decimal == ",":  # any point that is left is then a mistake
        words = pc.replace_substring(pc.replace_substring(words, ".", "?"), ",", ".")
    for word, digit in (("true", "1"), ("false", "0")):
        words = pc.if_else(pc.equal(words, word), digit, words)
    row = pc.index(pc.match_substring_regex(words, f"^{_NUMBER}$"), False).as_py()
    if row >= 0:
        cell = cells[row].as_py()
        raise BadCell(
            row, f"is {cell[:60]!r}, which is not a number. {_remedy(cell[:60], options)}"
        )
    return words.cast(pa.float64())


def _plain_numbers(cells: pa.Array, options: ReadOptions) -> np.ndarray:
    has_gaps = cells.null_count and not pa.types.is_floating(cells.type)  # that need NaN
    if is_text(cells.type):
        cells = _parse(cells, options)
    elif pa.types.is_decimal(cells.type) or pa.types.is_null(cells.type) or has_gaps:
        cells = cells.cast(pa.float64(), safe=False)
    return cells.to_numpy(zero_copy_only=False)


def fill_numbers(cells: Any, out: np.ndarray, options: ReadOptions) -> None:
    """Write a column of numbers, text or equally long vectors into `out`; NaN where missing."""
    cells = as_plain_array(cells)
    if not is_vector(cells.type):
        out[:, 0] = _plain_numbers(cells, options)
        return
    cells = as_lists(cells)
    width = out.shape[1]
    lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
    if len(wrong := np.flatnonzero((lengths != width) & (lengths > 0))):
        problem = (
            f"has {lengths[wrong[0]]} values where others have {width}. Make them equally long."
        )
        raise BadCell(int(wrong[0]), problem)
    values = _plain_numbers(cells.flatten(), options).reshape(-1, width)
    if len(values) < len(out):
        out[lengths == 0] = np.nan
        out[lengths > 0] = values
    else:
        out[:] = values


def _is_plainly_numeric(column: Any, options: ReadOptions) -> bool:
    """Tell quickly that every cell is a plain number, and that the first is not missing."""
    try:
        column.cast(pa.float64())
    except pa.ArrowException:
        return False
    return numeric_share(column[:1].to_pylist(), options) == 1


def why_unfit(column: Any, options: ReadOptions) -> str | None:
    """Return why a column cannot be a feature, or None if it can."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return "categories"
    if is_text(kind):
        if _is_plainly_numeric(column, options):
            return None
        share = numeric_share(column.to_pylist(), options)
        # A mostly numeric column is kept, so that its odd cell is named rather than hidden.
        return "empty" if share is None else None if share >= 0.5 else "text"
    if is_number(number_type(kind)):
        return None
    if pa.types.is_null(kind):
        return "empty"
    return "dates or times" if pa.types.is_temporal(kind) else str(kind)
