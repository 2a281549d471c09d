"""Workbooks read by calamine, which is quick and holds a whole sheet at once."""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import python_calamine as calamine

from bqfeed.reading.sheets.book import Merge
from bqfeed.reading.sheets.markup import Sheet


class WholeBook:
    def __init__(self, stream: IO[bytes], markup: Mapping[str, Sheet], *, has_merges: bool) -> None:
        """`markup` is what an xlsx file's XML shows. Without it, the library may know merges."""
        self._book = calamine.CalamineWorkbook.from_filelike(stream)
        self._markup, self._has_merges = markup, has_merges
        self.sheets = {
            sheet.name: sheet.visible == calamine.SheetVisibleEnum.Visible
            for sheet in self._book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
        self._held: calamine.CalamineSheet | None = None

    def tried(self) -> "WholeBook":
        """Raises now if a sheet cannot be read."""
        for title in self._markup.keys() & self.sheets:
            self._sheet(title)
        return self

    def _sheet(self, title: str) -> calamine.CalamineSheet:
        if not self._held or self._held.name != title:
            self._held = None
            self._held = self._book.get_sheet_by_name(title, load_merged_cells=self._has_merges)
        return self._held

    def values(self, title: str) -> Iterator[list[Any]]:
        sheet = self._sheet(title)
        margin = [""] * (sheet.start or (0, 0))[1]
        timed = self._markup[title].timed if title in self._markup else ()
        for cells in sheet.iter_rows(preserve_errors=True):
            row: list[Any] = margin + cells
            for at in timed:
                if at < len(row) and type(row[at]) is dt.date:
                    row[at] = dt.datetime.combine(row[at], dt.time())
            yield row

    def merges(self, title: str) -> Sequence[Merge]:
        if title in self._markup or not self._has_merges:
            return self._markup[title].merges if title in self._markup else ()
        return [Merge(*first, *last) for first, last in self._sheet(title).merged_cell_ranges]
