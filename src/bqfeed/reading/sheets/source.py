"""A workbook's sheet, as rows of cells."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from string import ascii_uppercase
from typing import Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, PasswordError

from bqfeed.errors import DataError, Error, suggest
from bqfeed.reading import limits
from bqfeed.reading.contents import Contents
from bqfeed.reading.grid_source import GridSource
from bqfeed.reading.layout.cells import Row
from bqfeed.reading.layout.tables import HEAD_ROWS
from bqfeed.reading.sheets.book import Book, Merge, Unknown, is_named, text_of
from bqfeed.reading.sheets.markup import Markup, Sheet
from bqfeed.reading.sheets.ods_extent import cells_in
from bqfeed.reading.sheets.whole import WholeBook
from bqfeed.remedies import adding
from bqfeed.schema import Field
from bqfeed.spec.models import Load

_SHEETS_OFFERED = 10
_SAVE_AGAIN = "Open it in a spreadsheet program and save it again as .xlsx."


class WorkbookSource(GridSource):
    unit = "row"

    def __init__(self, contents: Contents, options: Load, known: tuple[Field, ...]) -> None:
        super().__init__(contents, options)
        self.decimal = options.decimal_mark or "."
        self._margin = self._width = 0
        with self._book() as book:
            self._sheet = self._choose_sheet(book)
            head = list(islice(self._rows(book), HEAD_ROWS + (options.skip_rows or 0)))
        # A table need not start in column A.
        self._margin = min((min(row.filled) for row in head if len(row.filled) > 1), default=0)
        self._width = max((len(row.cells) for row in head), default=0) - self._margin
        self.settle(known)

    @contextmanager
    def _book(self) -> Iterator[Book]:
        try:
            yield self.contents.remembered(self._open)
        except PasswordError as error:
            raise self.error("The workbook has a password.", "Save it without one.") from error
        except UserWarning as error:
            cell = str(error).split()[1]
            message = f"Cell {cell} is shown as a date, but no date has its number."
            raise self.error(message, "Correct it.", int(cell.lstrip(ascii_uppercase))) from error
        except (Error, GeneratorExit, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # damage makes these libraries raise anything, or panic
            hint = _SAVE_AGAIN, "Leave off any password."
            raise self.error(f"The workbook cannot be read ({error}).", hint) from error

    def _open(self) -> Book:
        most = self.contents.longest // 2
        with self.contents.seekable() as stream:
            names = zipfile.ZipFile(stream).namelist() if self.contents.head[:2] == b"PK" else []
            if "content.xml" in names and cells_in(zipfile.ZipFile(stream)) > most:
                hint = f"Save it as .xlsx, which is read a row at a time. {limits.MORE_MEMORY}"
                raise self.error(f"The workbook has more than {most:,} cells.", hint)
            if not names or "content.xml" in names or "xl/workbook.bin" in names:
                stream.seek(0)
                return WholeBook(stream, {}, has_merges="content.xml" not in names)
            markup: dict[str, Sheet] = {}
            # The slow library is the more forgiving one, and has the last word.
            with suppress(CalamineError, KeyError, ParseError):
                markup = Markup(zipfile.ZipFile(stream)).sheets(self.options.sheet)
                if markup and all(sheet.is_ordinary for sheet in markup.values()):
                    stream.seek(0)
                    return WholeBook(stream, markup, has_merges=False).tried()
        from bqfeed.reading.sheets.streamed import StreamedBook

        return StreamedBook(self.contents.seekable, markup)

    def _choose_sheet(self, book: Book) -> str:
        if wanted := self.options.sheet:
            for title in book.sheets:
                if is_named(title, wanted):
                    return title
            raise self.error(f'The workbook has no sheet "{wanted}".', suggest(wanted, book.sheets))
        # A sheet of notes or a cover has hardly a row with more than one value.
        heads = {
            title: [len(row) - row.count("") for row in islice(book.values(title), HEAD_ROWS)]
            for title, is_shown in book.sheets.items()
            if is_shown
        }
        used = [title for title, widths in heads.items() if any(widths)]
        tables = [title for title in used if sum(width > 1 for width in heads[title]) > 1] or used
        if len(tables) > 1:
            raise self.error(
                f"The sheets {', '.join(tables)} all hold rows.",
                [adding(f"To read {title}", sheet=title) for title in tables[:_SHEETS_OFFERED]],
            )
        if not book.sheets:
            raise self.error("The workbook has no sheet of cells.")
        return tables[0] if tables else next(iter(book.sheets))

    def rows(self) -> Iterator[Row]:
        with self._book() as book:
            yield from self._rows(book)

    def _rows(self, book: Book) -> Iterator[Row]:
        margin, width, decimal = self._margin, self._width, self.decimal
        merges: dict[int, list[Merge]] = {}
        for merge in book.merges(self._sheet):
            merges.setdefault(merge.top, []).append(merge)
        # By column: a label that is merged down over several rows, and the last of those.
        hanging: dict[int, tuple[Any, int]] = {}
        for number, values in enumerate(book.values(self._sheet)):
            cells = [
                value.strip(" ") if type(value) is str else text_of(value, decimal)
                for value in values
            ]
            if hanging and any(cells):
                hanging = {at: each for at, each in hanging.items() if each[1] >= number}
                for at in hanging.keys() & range(len(cells)):
                    cells[at] = cells[at] or hanging[at][0]
            spans = []
            for merge in merges.get(number, ()):
                spans.append((merge.left - margin, merge.right - margin))
                # A number would count twice.
                is_label = merge.left < len(cells) and not isinstance(
                    values[merge.left], int | float
                )
                if is_label and merge.bottom > number:
                    hanging[merge.left] = cells[merge.left], merge.bottom
            while len(cells) > margin + width and not cells[-1]:
                cells.pop()
            fault = self._fault(values, number + 1) if Unknown in map(type, values) else None
            if margin and any(cells[:margin]):
                fault = self.error(
                    "There is a value to the left of the table.", "Remove it.", number + 1
                )
            else:
                del cells[:margin]
            width = max(width, len(cells)) if len(cells) < 2 * width + 50 else width
            cells += [""] * (width - len(cells))
            yield Row(number + 1, cells, ",".join(cells), fault, spans)

    def _fault(self, values: list[Any], line: int) -> DataError:
        cell = next(value.cell for value in values if type(value) is Unknown)
        return self.error(f"The formula in {cell} was saved without its result.", _SAVE_AGAIN, line)
