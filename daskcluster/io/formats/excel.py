"""A workbook's sheet, read as the CSV file that it would be saved as."""

import csv
import io
from dataclasses import replace
from typing import IO, Any

from daskcluster.errors import InputError, import_extra
from daskcluster.io.formats.columns import find_name
from daskcluster.io.formats.csv_reading import CsvTable
from daskcluster.io.options import EXCEL_OPTIONS, ReadOptions, listed, spelled
from daskcluster.io.paths import public
from daskcluster.io.remote import open_file


def _read_sheet(path: str, options: ReadOptions) -> list[list[Any]]:
    """Return its cells from the first row down, so that a line's number is the row's."""
    calamine = import_extra("python_calamine", "excel", f"Reading {public(path)}")
    with open_file(path, options.storage_options) as file:
        try:
            book = calamine.CalamineWorkbook.from_filelike(file)
            shown = calamine.SheetVisibleEnum.Visible
            names = [about.name for about in book.sheets_metadata if about.visible == shown]
            if options.sheet is not None:
                names = [find_name(options.sheet, book.sheet_names, "sheet")]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
            sheets = [sheet for sheet in sheets if sheet.height]
        except calamine.CalamineError as error:
            raise InputError(
                f"{public(path)} cannot be read as a workbook ({error}). Save it again, without "
                "a password."
            ) from None
    if len(sheets) > 1:
        filled = listed([sheet.name for sheet in sheets])
        raise InputError(f"{public(path)} has the sheets {filled}. Choose with {spelled('sheet')}.")
    return [[]] * sheets[0].start[0] + sheets[0].to_python() if sheets else []


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return " ".join(str(cell).splitlines())


class ExcelTable(CsvTable):
    def __init__(self, path: str, options: ReadOptions) -> None:
        options.allow("a workbook", *EXCEL_OPTIONS)
        text = io.StringIO()
        rows = (
            [_as_text(cell, options.decimal) for cell in row] for row in _read_sheet(path, options)
        )
        csv.writer(text, delimiter="\t").writerows(rows)
        self._content = text.getvalue().encode()
        super().__init__(path, replace(options, sheet=None, delimiter="\t"))

    def _open(self) -> IO[bytes]:
        return io.BytesIO(self._content)
