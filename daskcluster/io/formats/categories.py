"""Columns of categories, each of whose values becomes a feature of 0 or 1."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.utils import natural_sort_key

from daskcluster.errors import InputError, warn
from daskcluster.io.formats.cells import as_plain_array
from daskcluster.io.options import ReadOptions, listed

MOST_LEVELS = 200
Levels = dict[str, set[str]]  # the values found in each column


def _encoded(cells: Any, options: ReadOptions) -> tuple[list[str | None], np.ndarray]:
    """Return distinct values, spelt alike in every format or None if missing, and each row's."""
    cells = as_plain_array(cells)
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    try:
        coded = cells.cast(pa.large_string()).fill_null("").dictionary_encode()
    except pa.ArrowException:
        raise InputError(
            f"Values of {cells.type} cannot be categories. Choose other columns."
        ) from None
    words = pc.replace_substring_regex(
        pc.utf8_trim_whitespace(coded.dictionary), r"^(-?\d+)\.0$", r"\1"
    )
    missing = {"", *(str(value).strip().lower() for value in options.na_values)}
    spellings = {"true": "true", "false": "false"} | dict.fromkeys(missing)
    names = [spellings.get(word.lower(), word) for word in words.to_pylist()]
    return names, coded.indices.to_numpy()


def find_levels(tables: Iterable[pa.Table], names: Sequence[str], options: ReadOptions) -> Levels:
    found: Levels = {name: set() for name in names}
    for table in tables:
        for name in names:
            found[name].update(filter(None, _encoded(table[name], options)[0]))
            _check_count(name, found[name])
    return found


def _check_count(name: str, levels: set[str]) -> None:
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f"Column {name!r} has over {MOST_LEVELS} categories, which is the limit. Group the "
            "rare ones, or leave it out."
        )


def choose_levels(name: str, parts: Sequence[Levels], options: ReadOptions) -> tuple[str, ...]:
    """Return the values that get a feature: those of the fit, if this is for a fitted model."""
    found = set().union(*(part[name] for part in parts))
    _check_count(name, found)
    start = f"{name}=".casefold()
    fitted = [
        n for n in getattr(options.fitted, "names", None) or () if n.casefold().startswith(start)
    ]
    if not fitted and not found:
        raise InputError(f"Column {name!r} is empty, so it has no categories. Leave it out.")
    known = tuple(feature[len(start) :] for feature in fitted)
    if fitted and (new := sorted(found - {*known})):
        warn(
            f"Column {name!r} has {listed(new)}, which the fit never saw; such a row is in none "
            "of its categories."
        )
    return known or tuple(sorted(found, key=lambda level: (natural_sort_key(level), level)))


def fill_indicators(
    cells: Any, levels: Sequence[str], out: np.ndarray, options: ReadOptions
) -> None:
    names, codes = _encoded(cells, options)
    patterns = np.equal.outer(np.array(names, object), np.array(levels, object)).astype(out.dtype)
    patterns[[name is None for name in names]] = np.nan
    out[:] = patterns[codes]
