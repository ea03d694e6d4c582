"""Find where the table is in the first lines of a CSV file, and how it is separated."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from daskcluster.engine.progress import logger
from daskcluster.errors import InputError, tell
from daskcluster.io.cells import numeric_share
from daskcluster.io.options import ReadOptions, spelled

# Commas come late, since they may be decimal marks between other separators.
_DELIMITERS = "\t;|, "
_JUDGED_ROWS = 100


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
    reader = csv.reader(lines, delimiter=delimiter)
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


def _find_delimiter(lines: list[str], options: ReadOptions) -> str:
    candidates = _DELIMITERS.replace(",", "") if options.decimal == "," else _DELIMITERS
    regularity: dict[str, tuple[bool, float]] = {}
    for delimiter in (mark for mark in candidates if any(mark in line for line in lines)):
        rows = list(islice(records(lines, delimiter), _JUDGED_ROWS))
        width, share = _usual_width(rows)
        if width > 1 and (delimiter != " " or (not regularity and share > 0.9)):
            # A separator that only occurs inside text splits off no numbers.
            regularity[delimiter] = bool(_numeric_columns(rows, width, options)), share
    return max(regularity, key=regularity.__getitem__, default=candidates[0])


def _count_cells(row: Record, columns: list[int], options: ReadOptions) -> tuple[int, int]:
    """Return how many of a row's cells in these columns are words, and how many numbers."""
    shares = [numeric_share([row.cells[i]], options) for i in columns if i < len(row.cells)]
    return shares.count(0), shares.count(1)


def _find_header(rows: list[Record], options: ReadOptions) -> tuple[int | None, int]:
    """Return the positions of the header, if any, and of the first row of data."""
    width, _ = _usual_width(rows[:_JUDGED_ROWS])
    numeric = _numeric_columns(rows[:_JUDGED_ROWS], width, options)
    # A title is shorter than the table's rows, or padded with empty cells.
    fitting = [i for i, row in enumerate(rows[:_JUDGED_ROWS]) if len(row.cells) == width]
    full = [i for i in fitting if width == 1 or any(map(str.strip, rows[i].cells[1:]))] or fitting
    if not numeric:
        return full[0], full[0] + 1
    counts = {i: _count_cells(rows[i], numeric, options) for i in full}
    first_data = next((i for i in full if 2 * counts[i][1] > len(numeric)), len(rows))
    headers = [i for i in full if i < first_data and 2 * counts[i][0] >= len(numeric)]
    if headers:
        header = headers[-1] if width == 1 else headers[0]
        return header, header + 1

    first = full[0]
    cells = [cell.strip() for cell in rows[first].cells if cell.strip()]
    if counts[first][0] or (width > 1 and cells == list(map(str, range(len(cells))))):
        return first, first + 1
    if first and 1 < len(rows[first - 1].cells) != width:
        return first - 1, first  # a header that does not fit is reported, not skipped
    if _count_cells(rows[fitting[0]], numeric, options)[1]:
        first = fitting[0]
    tell(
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
    rows = list(records(lines, delimiter))
    if options.header_line is None:
        header, first = _find_header(rows, options) if rows else (None, 0)
    elif options.header_line == 0:
        header, first = None, 0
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
        tell(f"Skipped {n_above} line(s) above the table, starting {title!r}.")
    if header is not None and width > 1:
        _refuse_units(body, delimiter, options)
    logger.info("reading cells separated by %r, from line %d", delimiter, body[0].line)
    n_before = first + options.skip_rows
    return CsvLayout(delimiter, names, rows[n_before - 1].line if n_before else 0, body)
