"""What CSV files and workbooks share once they are rows of cells."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from bqfeed.columns.own import LINE
from bqfeed.columns.untyped import TEXT
from bqfeed.embedded.engine import Engine
from bqfeed.errors import DataError
from bqfeed.headers import column_names, is_label_name, key_of
from bqfeed.reading import limits
from bqfeed.reading.layout.cells import Row
from bqfeed.reading.layout.shapes import Shape
from bqfeed.reading.layout.tables import Layout
from bqfeed.reading.source import Source, lent
from bqfeed.remedies import adding
from bqfeed.schema import Field, find

# A file that ends in more bad rows than this has no mere footer.
_MOST_FOOTER_ROWS = 20


class GridSource(Source):
    grid: Layout

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Every row from the top, blank ones too, with no spaces around its cells."""

    @property
    def shape(self) -> Shape:
        return self.grid.table.shape

    @property
    def remark(self) -> str:
        return self.grid.remark

    def settle(self, known: tuple[Field, ...]) -> None:
        """Find the table. `known` holds the columns that the file is expected to have."""
        keys = {key_of(name) for name in (*(field.name for field in known), *self.options.rename)}
        self.grid = Layout(self.rows, self.options, keys, self.error)
        headers = self.shape.headers
        if self.options.header is False and len(known) == len(headers):
            headers = [field.name for field in known]
        names = column_names(headers, self.options.rename)
        self.fields = tuple(Field(name, TEXT) for name in names)
        for at in self.shape.numbers:
            if not (find(known, names[at]) or is_label_name(names[at])):
                self._check_numbering(at, names[at])

    def _check_numbering(self, at: int, name: str) -> None:
        """After 1.9 comes 1.10, which as a number is 1.1 again."""
        lines = {row.cell(at): row.line for row in self.shape.sample}
        if any(re.search(r"\.0\d|\.\d{3}", value) for value in lines):
            return
        for value, line in lines.items():
            if value.endswith(".10") and value[:-1] in lines:
                ways = (
                    adding("If they differ", columns={name: "STRING"}),
                    adding("If they are one number", columns={name: "FLOAT64"}),
                )
                raise self.error(f'Column "{name}" has both {value[:-1]} and {value}.', ways, line)

    def fit(self, row: Row) -> list[str] | None:
        """The row's cells, one for each column. None if it was rejected."""
        width, cells = len(self.fields), row.cells
        if not row.fault and len(cells) >= width and not any(cells[width:]):
            return cells[:width]
        self.reject(row.line, row.fault or self._ragged(row), row.raw)
        return None

    def _ragged(self, row: Row) -> DataError:
        count, width = len(row.cells), len(self.fields)
        message = f"The row has {count} field{'s' * (count != 1)}, not {width}:"
        hint = (
            "Quote any value that holds the delimiter. If the header was misjudged,"
            " set `delimiter` and `skip_rows`."
        )
        return self.error(f"{message} {self.shown(row.raw[:80].strip())}", hint, row.line)

    def faults(self, *, are_all: bool) -> DataError:
        error = super().faults(are_all=are_all)
        if self.options.skip_footer is None and (count := self._bad_rows_at_end()):
            error.remedies = (adding("If they are a footer", skip_footer=count), *error.remedies)
        return error

    def _bad_rows_at_end(self) -> int:
        """How many rows there are from the first bad one on, if none of them is like the data."""
        first = min(self.rejected)
        with suppress(DataError):
            rest = (row for row in self.rows() if row.line >= first and any(row.cells))
            last = list(islice(rest, _MOST_FOOTER_ROWS + 1))
            has_data = self.shape.sample and self.shape.sample[0].line < first
            if (
                has_data
                and len(last) <= _MOST_FOOTER_ROWS
                and not any(r.fault or self.shape.takes(r) for r in last)
            ):
                return len(last)
        return 0

    def careful(self, engine: Engine) -> Iterator[str]:
        cells = (f"NULLIF(c{i}, '')" for i in range(len(self.fields)))
        columns = (
            f"{self.without_null_words(engine.dialect, cell)} AS c{i}"
            for i, cell in enumerate(cells)
        )
        listed = ", ".join(columns)
        return (f"SELECT {listed}, {LINE} FROM {rows}" for rows in self._chunks(engine))

    def _chunks(self, engine: Engine) -> Iterator[str]:
        lines: list[int] = []
        cells: list[str] = []
        size, most, width = 0, limits.FIRST_CHUNK_CHARACTERS, len(self.fields)

        def chunk() -> Iterator[str]:
            return lent(engine, lines, {f"c{i}": cells[i::width] for i in range(width)}, size)

        for row in self.grid.data():
            if not self.skips(row.line, row.raw) and (fitted := self.fit(row)):
                lines.append(row.line)
                cells += fitted
                # A Python string takes about 60 bytes more than its text.
                size += len(row.raw) + 15 * width
                if size > most:
                    yield from chunk()
                    lines, cells, size, most = [], [], 0, limits.CHUNK_CHARACTERS
        yield from chunk()
