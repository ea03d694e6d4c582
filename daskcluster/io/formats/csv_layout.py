"""Find where the table is in the first lines of a CSV file, and how it is separated."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from daskcluster.engine.progress import logger
from daskcluster.errors import InputError, warn
from daskcluster.io.formats.cells import numeric_share
from daskcluster.io.options import ReadOptions, spelled

# Commas come late, since they may be decimal marks between other separators.
_DELIMITERS = "\t;|, "
ALIGNED = "  "  # stands for any run of spaces
_JUDGED_ROWS = 100
_MARK = re.compile(r"\s*[?.*_-]+\s*")  # stands for a missing value, and names no column
_YEARS = range(1700, 2201)
_LONG_RISE = 6  # so many rising numbers are no accident


class Record(NamedTuple):
    line: int  # the last line that it covers, counting from 1
    cells: list[str]


class CsvLayout(NamedTuple):
    delimiter: str
    names: list[str]
    n_skipped: int  # lines before the first row of data
    head: list[Record]  # the first rows of data


def records(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """Yield every record that is not blank."""
    if delimiter == ALIGNED:
        lines = (line.strip().replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=delimiter[0], skipinitialspace=delimiter == ALIGNED)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Record(reader.line_num, cells)
    except csv.Error as error:
        raise InputError(
            f"Line {reader.line_num} cannot be read ({error}). Check its quotes."
        ) from None


def _usual_width(rows: list[Record]) -> tuple[int, float]:
    """Return the commonest number of cells, and the share of rows that have it."""
    counts = Counter(len(row.cells) for row in reversed(rows))  # a tie goes to the later rows
    width, count = counts.most_common(1)[0] if rows else (0, 0)
    return width, count / max(len(rows), 1)


def _numeric_columns(rows: list[Record], width: int, options: ReadOptions) -> list[int]:
    columns = zip(*(row.cells for row in rows if len(row.cells) == width), strict=True)
    return [i for i, cells in enumerate(columns) if (numeric_share(cells, options) or 0) >= 0.5]


def _first_rows(lines: list[str], delimiter: str) -> list[Record]:
    try:
        return list(islice(records(lines, delimiter), _JUDGED_ROWS))
    except InputError:  # by the wrong separator, a long line is one cell too long
        return []


def _spacing(lines: list[str]) -> str:
    """Tell spaces that line columns up from those that each separate two cells."""
    single, aligned = (_usual_width(_first_rows(lines, spaces)) for spaces in (" ", ALIGNED))
    return ALIGNED if aligned != single and aligned[1] >= single[1] else " "


def _find_delimiter(lines: list[str], options: ReadOptions) -> str:
    candidates = _DELIMITERS.replace(",", "") if options.decimal == "," else _DELIMITERS
    regularity: dict[str, tuple[bool, float]] = {}
    for mark in (mark for mark in candidates if any(mark in line for line in lines)):
        delimiter = _spacing(lines) if mark == " " else mark
        rows = _first_rows(lines, delimiter)
        width, share = _usual_width(rows)
        if width > 1 and (mark != " " or (not regularity and share > 0.9)):
            # A separator that only occurs inside text splits off no numbers.
            regularity[delimiter] = bool(_numeric_columns(rows, width, options)), share
    return max(regularity, key=regularity.__getitem__, default=candidates[0])


def _count_cells(row: Record, columns: list[int], options: ReadOptions) -> tuple[int, int]:
    """Return how many of a row's cells in these columns are words, and how many numbers."""
    cells = (row.cells[i] for i in columns if i < len(row.cells))
    shares = [numeric_share([cell], options) for cell in cells if not _MARK.fullmatch(cell)]
    return shares.count(0), shares.count(1)


def _numbers(row: Record, columns: list[int]) -> list[float]:
    numbers = []
    for column in columns:
        with suppress(ValueError):
            numbers.append(float(row.cells[column].replace(",", ".")))
    return numbers


def _rise(numbers: list[float]) -> bool:
    return bool(numbers) and all(before < after for before, after in pairwise(numbers))


def _are_years(numbers: list[float]) -> bool:
    return (_rise(numbers) or _rise(numbers[::-1])) and all(n in _YEARS for n in numbers)


def _is_header_of_numbers(
    row: Record, below: list[Record], numeric: list[int], n_words: int
) -> bool:
    """Tell years or column numbers from data, and refuse a row that could be either."""
    numbers = _numbers(row, numeric)
    others = [_numbers(other, numeric) for other in below]
    if len(numbers) + n_words > 1 and _are_years(numbers) and not any(map(_are_years, others)):
        return True
    cells = [cell.strip() for cell in row.cells if cell.strip()]
    is_numbered = len(cells) > 1 and cells == list(map(str, range(len(cells))))
    columns = zip(*(other for other in others if len(other) == len(numbers)), strict=True)
    fits_below = all(
        min(column) <= number <= max(column) and all(value % 1 == 0 for value in column)
        for number, column in zip(numbers, columns, strict=False)
    )
    if is_numbered and (len(cells) >= _LONG_RISE or not fits_below):
        return True
    if n_words and len(numbers) > 1 and numbers == list(range(1, len(numbers) + 1)):
        return True
    stands_out = len(numbers) >= _LONG_RISE and _rise(numbers) and not any(map(_rise, others))
    if is_numbered or stands_out or n_words:
        raise InputError(
            f"Line {row.line} ({', '.join(cells)[:60]!r}) could be the header or data. If it is "
            f"the header pass {spelled('header_line', row.line)}; if there is none, "
            f"{spelled('header_line', 0)}."
        )
    return False


def _find_header(rows: list[Record], options: ReadOptions) -> tuple[int | None, int]:
    """Return the positions of the header, if any, and of the first row of data."""
    width, _ = _usual_width(rows[:_JUDGED_ROWS])
    numeric = _numeric_columns(rows[:_JUDGED_ROWS], width, options)
    # A title is shorter than the table's rows, or padded with empty cells.
    fitting = [i for i, row in enumerate(rows[:_JUDGED_ROWS]) if len(row.cells) == width]
    full = [i for i in fitting if width == 1 or any(map(str.strip, rows[i].cells[1:]))] or fitting
    if not numeric:
        return full[0], full[0] + 1
    headers = []
    first = full[0]
    for i in full:
        n_words, n_numbers = _count_cells(rows[i], numeric, options)
        if n_words > n_numbers and 2 * n_words >= len(numeric):
            headers.append(i)
        elif 2 * n_numbers >= len(numeric):
            break
    if headers:
        header = headers[-1] if width == 1 else headers[0]
        return header, header + 1

    n_words, n_numbers = _count_cells(rows[first], numeric, options)
    below = [rows[i] for i in full if i > first][:20]
    if (n_words and not n_numbers) or _is_header_of_numbers(rows[first], below, numeric, n_words):
        return first, first + 1
    if first and 1 < len(rows[first - 1].cells) != width:
        return first - 1, first  # a header that does not fit is reported, not skipped
    if _count_cells(rows[fitting[0]], numeric, options)[1]:
        first = fitting[0]
    warn(
        f"Line {rows[first].line} holds numbers, so it is read as data and columns go by position. "
        f"If it is the header pass {spelled('header_line', rows[first].line)}; if there is none, "
        f"{spelled('header_line', 0)} confirms that."
    )
    return None, first


def _refuse_units(body: list[Record], delimiter: str, options: ReadOptions) -> None:
    numeric = _numeric_columns(body[1:_JUDGED_ROWS], len(body[0].cells), options)
    n_words, n_numbers = _count_cells(body[0], numeric, options)
    if n_words and not n_numbers:
        raise InputError(
            f"Line {body[0].line} ({delimiter.join(body[0].cells)[:60]!r}) holds no numbers. "
            f"If it gives units, pass {spelled('skip_rows', options.skip_rows + 1)}; if it is "
            f"the header, {spelled('header_line', body[0].line)}."
        )


def _column_names(header: Record, width: int) -> list[str]:
    cells = [cell.strip() for cell in header.cells]
    cells[0] = cells[0].removeprefix("#").strip() or cells[0]  # as numpy.savetxt writes it
    if len(cells) == width + 1 and header.cells[0] == "#":
        cells = cells[1:]
    return [cell or f"Unnamed: {i}" for i, cell in enumerate(cells)]


def find_layout(lines: list[str], options: ReadOptions) -> CsvLayout:
    delimiter = options.delimiter or _find_delimiter(lines, options)
    delimiter = _spacing(lines) if options.delimiter == " " else delimiter
    rows = list(records(lines, delimiter))
    if options.header_line is None:
        header, first = _find_header(rows, options) if rows else (None, 0)
    elif options.header_line == 0:
        header = None
        first = 0
    else:
        header = next(
            (i for i, row in enumerate(rows) if row.line >= options.header_line), len(rows)
        )
        first = header + 1
    body = rows[first + options.skip_rows :]
    if not body:
        raise InputError("The file is empty: it has no rows of data.")
    width, _ = _usual_width(body)
    names = list(map(str, range(width))) if header is None else _column_names(rows[header], width)
    if len(names) != width:
        raise InputError(
            f"The header on line {rows[first - 1].line} has {len(names)} cells, but the rows have "
            f"{width}. Name every column; for decimal commas pass {spelled('decimal', ',')}, and "
            f"for another header {spelled('header_line')}."
        )
    if options.header_line is None and (n_above := first - (header is not None)):
        title = delimiter.join(rows[0].cells)[:40]
        warn(f"Skipped {n_above} line(s) above the table, starting {title!r}.")
    if header is not None and width > 1:
        _refuse_units(body, delimiter, options)
    logger.info("reading cells separated by %r, from line %d", delimiter, body[0].line)
    n_before = first + options.skip_rows
    return CsvLayout(delimiter, names, rows[n_before - 1].line if n_before else 0, body)
