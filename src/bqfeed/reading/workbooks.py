"""Excel workbooks, read a row at a time."""

from __future__ import annotations

import datetime as dt
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError

import openpyxl

from bqfeed.errors import suggest
from bqfeed.reading.contents import Contents
from bqfeed.reading.grid import HEAD_ROWS, Row
from bqfeed.reading.grid_source import GridSource
from bqfeed.remedies import adding
from bqfeed.schema import Field
from bqfeed.spec.models import Load

_SHEETS_OFFERED = 10


class WorkbookSource(GridSource):
    unit = "row"

    def __init__(self, contents: Contents, options: Load, known: tuple[Field, ...]) -> None:
        super().__init__(contents, options)
        self.decimal = options.decimal_mark or "."
        self._margin = 0
        with self._workbook() as workbook:
            self._sheet = self._choose_sheet(workbook)
            # A table need not start in column A.
            head = self.head_of(self._rows(workbook))
            filled = [row.cells for row in head if sum(map(bool, row.cells)) > 1]
            self._margin = min(
                (next(i for i, cell in enumerate(cells) if cell) for cells in filled), default=0
            )
            head = self.head_of(self._rows(workbook))
        width = max((len(row.cells) for row in head), default=0)
        self.settle([row._replace(cells=_padded(row.cells, width)) for row in head], known)

    @contextmanager
    def _workbook(self) -> Iterator[openpyxl.Workbook]:
        try:
            with self.contents.seekable() as stream, warnings.catch_warnings():
                # It warns of styles and extensions that it would drop on saving.
                warnings.simplefilter("ignore")
                yield openpyxl.load_workbook(
                    stream, read_only=True, data_only=True, keep_links=False
                )
        except (ParseError, KeyError, IndexError, ValueError, TypeError, OSError) as error:
            hint = "Open it in a spreadsheet program and save it again as .xlsx."
            raise self.error(f"The workbook cannot be read ({error}).", hint) from error

    def _choose_sheet(self, workbook: openpyxl.Workbook) -> str:
        sheets = {sheet.title: sheet for sheet in workbook.worksheets}
        if wanted := self.options.sheet:
            for title in sheets:
                if title.strip().casefold() == wanted.strip().casefold():
                    return title
            raise self.error(f'The workbook has no sheet "{wanted}".', suggest(wanted, sheets))
        # A sheet of notes or a cover has hardly a row with more than one value.
        heads = {
            title: [
                sum(cell.value is not None for cell in row)
                for row in islice(_cells(sheet), HEAD_ROWS)
            ]
            for title, sheet in sheets.items()
            if sheet.sheet_state == "visible"
        }
        used = [title for title, widths in heads.items() if any(widths)]
        tables = [title for title in used if sum(width > 1 for width in heads[title]) > 1] or used
        if len(tables) > 1:
            raise self.error(
                f"The sheets {', '.join(tables)} all hold rows.",
                [adding(f"To read {title}", sheet=title) for title in tables[:_SHEETS_OFFERED]],
            )
        return tables[0] if tables else next(iter(sheets))

    def rows(self) -> Iterator[Row]:
        with self._workbook() as workbook:
            yield from self._rows(workbook)

    def _rows(self, workbook: openpyxl.Workbook) -> Iterator[Row]:
        for number, row in enumerate(_cells(workbook[self._sheet]), 1):
            cells = ["" if cell.value is None else self._text(cell) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if not any(cells[: self._margin]):
                del cells[: self._margin]
            elif self.fields and number > self.grid.above:
                raise self.error("There is a value to the left of the table.", "Remove it.", number)
            yield Row(number, _padded(cells, len(self.fields)), ",".join(cells))

    def _text(self, cell: Any) -> str:
        value = cell.value
        if isinstance(value, str):
            return value.strip(" ")
        if isinstance(value, dt.datetime):
            has_time = _shows_time(cell.number_format) or value.time() != dt.time()
            return (value if has_time else value.date()).isoformat()
        if isinstance(value, (bool, dt.date, dt.time)):
            return str(value).lower()
        if isinstance(value, dt.timedelta):
            minutes, seconds = divmod(value.total_seconds(), 60)
            return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:02.8g}"
        if isinstance(value, int):
            # A postcode or the like, kept as a number and shown with its zeros.
            format = cell.number_format
            return str(value).zfill(0 if format.strip("0") else len(format))
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        return repr(value).replace(".", self.decimal)


@lru_cache
def _shows_time(format: str) -> bool:
    return bool(re.search("[hs]", re.sub(r'\[.*?\]|".*?"', "", format), re.I))


def _cells(sheet: Any) -> Iterator[Any]:
    # Some programs state too small a range, and the rest would be dropped unseen.
    sheet.reset_dimensions()
    yield from sheet.iter_rows()


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))
