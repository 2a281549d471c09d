"""xlsx files read by openpyxl, which is slow, takes a row at a time, and sees all of a cell."""

import datetime as dt
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from itertools import repeat
from typing import IO, Any

import openpyxl

from bqfeed.reading.sheets.book import Merge, Unknown
from bqfeed.reading.sheets.markup import Sheet, shows_time

_shows_time = lru_cache(shows_time)


class StreamedBook:
    def __init__(
        self, opening: Callable[[], AbstractContextManager[IO[bytes]]], markup: Mapping[str, Sheet]
    ) -> None:
        self._opening, self._markup = opening, markup
        with self._workbook(has_results=True) as book:
            self.sheets = {s.title: s.sheet_state == "visible" for s in book.worksheets}

    @contextmanager
    def _workbook(self, *, has_results: bool) -> Iterator[openpyxl.Workbook]:
        with self._opening() as stream, warnings.catch_warnings():
            # It warns of styles and extensions that it would drop on saving.
            warnings.simplefilter("ignore")
            # For a date past the year 9999 it would give the text #VALUE!.
            warnings.filterwarnings("error", "Cell .* is marked as a date")
            yield openpyxl.load_workbook(
                stream, read_only=True, data_only=has_results, keep_links=False
            )

    def _cells(self, title: str, *, has_results: bool) -> Iterator[Any]:
        with self._workbook(has_results=has_results) as book:
            sheet: Any = book[title]
            # Some programs state too small a range, and the rest would be dropped unseen.
            sheet.reset_dimensions()
            yield from sheet.iter_rows()

    def values(self, title: str) -> Iterator[list[Any]]:
        markup = self._markup.get(title) or Sheet()
        is_doubted = markup.lacks_results or markup.has_false_zeros
        formulas = self._cells(title, has_results=False) if is_doubted else repeat(())
        for cells, written in zip(self._cells(title, has_results=True), formulas, strict=False):
            row = ["" if cell.value is None else _value(cell) for cell in cells]
            for at, cell in enumerate(written):
                # An empty text is a result too.
                lacks = markup.has_false_zeros or (row[at] == "" and cells[at].data_type != "str")
                if cell.data_type == "f" and lacks:
                    row[at] = Unknown(cell.coordinate, str(getattr(cell.value, "text", cell.value)))
            yield row

    def merges(self, title: str) -> Sequence[Merge]:
        return self._markup[title].merges if title in self._markup else ()


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, dt.datetime):
        has_time = value.time() != dt.time() or _shows_time(cell.number_format)
        return value if has_time else value.date()
    if type(value) is int and not (format := cell.number_format).strip("0"):
        # A postcode or the like, kept as a number and shown with its zeros.
        return str(value).zfill(len(format))
    return value
