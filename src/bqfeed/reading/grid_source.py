"""What CSV files and workbooks share once they are rows of cells."""

from __future__ import annotations

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from itertools import islice

from bqfeed.columns.own import LINE
from bqfeed.columns.untyped import TEXT
from bqfeed.embedded.engine import Engine
from bqfeed.headers import column_names, key_of
from bqfeed.reading import limits
from bqfeed.reading.grid import HEAD_ROWS, Grid, Row, find_grid
from bqfeed.reading.source import Source, lent
from bqfeed.schema import Field


class GridSource(Source):
    grid: Grid

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Every row from the top, blank ones too, with no spaces around its cells."""

    def head_of(self, rows: Iterator[Row]) -> list[Row]:
        head, size = [], 0
        for row in rows:
            head.append(row)
            size += len(row.raw) + len(row.cells)
            below = row.line - (self.options.skip_rows or 0)
            if below >= HEAD_ROWS or (below > 10 and size > limits.CHUNK_CHARACTERS):
                break
        return head

    def settle(self, head: list[Row], known: tuple[Field, ...]) -> None:
        """Find the header. `known` holds the columns that the file is expected to have."""
        keys = {key_of(name) for name in (*(field.name for field in known), *self.options.rename)}
        self.grid = find_grid(head, self.options, keys, self.error)
        headers = self.grid.headers
        if self.options.header is False and len(known) == len(headers):
            headers = [field.name for field in known]
        self.fields = tuple(
            Field(name, TEXT) for name in column_names(headers, self.options.rename)
        )

    def fit(self, row: Row) -> list[str] | None:
        """The row's cells, one for each column. None if it was rejected."""
        width, cells = len(self.fields), row.cells
        if len(cells) < width or any(cells[width:]):
            message = (
                f"The row has {len(cells)} field{'s' * (len(cells) != 1)}, not {width}:"
                f" {self.shown(row.raw[:80].strip())}"
            )
            hint = (
                "Quote any value that holds the delimiter. If the header was misjudged,"
                " set `delimiter` and `skip_rows`."
            )
        elif width > 1 and cells[:width] == self.grid.headers:
            message, hint = "The row repeats the header.", "Remove it."
        else:
            return cells[:width]
        self.reject(row.line, self.error(message, hint, row.line), row.raw)
        return None

    def data(self) -> Iterator[Row]:
        waiting: deque[Row] = deque()
        footer = self.options.skip_footer
        for row in islice(self.rows(), self.grid.above, None):
            if any(row.cells):
                waiting.append(row)
                if len(waiting) > (footer or 1):
                    yield waiting.popleft()
        if waiting and not footer:
            if footer is None and len(waiting[0].cells) >= len(self.fields):
                self.grid.check_last(
                    waiting[0]._replace(cells=waiting[0].cells[: len(self.fields)]), self.error
                )
            yield waiting[0]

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

        for row in self.data():
            if not self.skips(row.line, row.raw) and (fitted := self.fit(row)):
                lines.append(row.line)
                cells += fitted
                # A Python string takes about 60 bytes more than its text.
                size += len(row.raw) + 15 * width
                if size > most:
                    yield from chunk()
                    lines, cells, size, most = [], [], 0, limits.CHUNK_CHARACTERS
        yield from chunk()
