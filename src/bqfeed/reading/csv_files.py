"""Delimited text, and the routes that are open to it."""

import copy
import io
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO

from bqfeed.dialect import Dialect
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.errors import DataError
from bqfeed.ports import FileFormat
from bqfeed.reading import csv_checks, csv_lines, limits, non_tables
from bqfeed.reading.contents import HEAD_BYTES, Contents
from bqfeed.reading.grid_source import GridSource
from bqfeed.reading.layout.body import TOTAL
from bqfeed.reading.layout.cells import Row
from bqfeed.reading.layout.tables import HEAD_ROWS, Ends
from bqfeed.reading.source import path_list
from bqfeed.reading.splitting import Splitter, find_delimiter
from bqfeed.remedies import adding
from bqfeed.schema import Field
from bqfeed.spec.models import Load

_QUICK_LINE_BYTES = 1 << 20
_CHUNK_BYTES = _QUICK_LINE_BYTES // 8
_TAIL_BYTES = 8 << 10

# The query that splits its lines takes 700 bytes a column, and BigQuery allows it 1 MB.
_MOST_DIRECT_COLUMNS = 1200


class CsvSource(GridSource):
    decimal = ""

    def __init__(self, contents: Contents, options: Load, known: tuple[Field, ...]) -> None:
        super().__init__(contents, options)
        if not contents.head and not contents.archive:
            raise self.error("The file is empty.", "A file with no rows still needs its header.")
        self._top = self._first_lines()
        if "\0" in "".join(self._top[:1]):
            hint = [adding("If it is UTF-16", encoding="utf-16-le")]
            raise self.error("The file is not text: it holds zero bytes.", hint, 1)
        self._splitter = Splitter(self._delimiter(known), options)
        self.delimiter = self._splitter.delimiter
        # Where a comma is the decimal mark, programs part their fields with something else.
        self.usual_decimal = "." if self.delimiter == "," else ""
        self.settle(known)
        self._check_single_quotes()
        first = self._top[0]
        self._ending = first[len(first.rstrip("\r\n")) :] or "\n"
        is_first = self.grid.table.last_line_above == 1 and contents.is_utf8
        self._first_line = first.encode() if is_first and first.endswith("\n") else b""
        edge = f"[{re.escape(self.delimiter)}\r\n]"
        self._is_padded = bool(re.search(f"^ |{edge} | {edge}", "".join(self._top)))
        self._ends: Ends | None = None
        quote = self._splitter.quote
        self._is_read_by_lines = not (quote and any(line.count(quote) % 2 for line in self._top))
        if self._splitter.is_usual and (path := contents.on_disk(as_text=True)):
            with path.open("rb") as file:
                self._choose_route(self._find_ends(file), path)
        # Those of many files would fill the memory.
        self._top = self._top[: self.grid.table.last_line_above + 20]

    def _first_lines(self) -> list[str]:
        lines, size = [], 0
        for line in islice(self.contents.lines(), (self.options.skip_rows or 0) + HEAD_ROWS):
            lines.append(line)
            if (size := size + len(line)) > limits.CHUNK_CHARACTERS:
                break
        return lines

    def _delimiter(self, known: tuple[Field, ...]) -> str:
        options = self.options
        if options.delimiter or options.format == "tsv" or options.widths:
            return options.delimiter or "\t"
        lines = self._top[options.skip_rows or 0 :]
        non_tables.check_language(lines, self.contents)
        found = find_delimiter(lines, options)
        first = next((line for line in lines if line.strip()), "")
        if not (found and found in first) and options.header is None and len(known) != 1:
            non_tables.check_undelimited(lines, found, self.contents)
        # A file of one column gets a delimiter that it does not use.
        return found or (";" if options.decimal == "," else ",")

    def _check_single_quotes(self) -> None:
        headers = self.shape.headers
        if self.options.quote is None and all(re.fullmatch("'.+'", name) for name in headers):
            ways = adding("To take them off", quote="'"), adding("To keep them", quote='"')
            raise self.error("Its names are in single quotes.", ways, self.grid.table.line)

    def twin(self, contents: Contents) -> "CsvSource | None":
        """For a file with the same header, whose first and last rows are ordinary."""
        head, options = contents.head, self.options
        if not (self._first_line and contents.is_utf8 and head.startswith(self._first_line)):
            return None
        is_cut = options.skip_footer or options.section
        if is_cut or not self._splitter.is_usual or not self.shape.sample:
            return None
        if not (path := contents.on_disk(as_text=True)):
            return None
        start = len(self._first_line)
        tail = head
        if len(head) == HEAD_BYTES:
            with path.open("rb") as file:
                tail = _last_bytes(file, _TAIL_BYTES)
        for line in head[start : head.find(b"\n", start)], tail[tail.rfind(b"\n", 0, -2) + 1 :]:
            if not self.shape.is_ordinary(self._splitter.cells(line.decode(errors="replace"))):
                return None
        twin = copy.copy(self)
        twin.contents, twin.rejected, twin.after_line = contents, {}, 0
        twin.grid = self.grid.like(twin.rows, twin.error)
        twin._choose_route(Ends(1, [], twin.grid.left_out), path)
        return twin

    def rows(self) -> Iterator[Row]:
        return self._splitter.rows(self.contents.lines(), self.contents)

    def fit(self, row: Row) -> list[str] | None:
        if row.raw.count("\n") > 1 and self.options.quote is None:
            for at, pattern in self._swallowing.items():
                if re.fullmatch(pattern, row.cell(at)):
                    ways = (
                        adding("If the file quotes nothing", quote=""),
                        adding("If those lines are one value", quote='"'),
                    )
                    message = "A quote here makes one value of lines that look like whole rows."
                    raise self.error(message, ways, row.line)
        return super().fit(row)

    @cached_property
    def _swallowing(self) -> dict[int, str]:
        return csv_checks.swallowing(self.shape, self.delimiter)

    def _find_ends(self, file: IO[bytes] | None) -> Ends | None:
        """`file` has its plain bytes, if their end can be reached."""
        ends = self.grid.ends(self._tail(file) if file and not self.grid.is_whole else None)
        above = self._top[: max(ends.lines_above, 1)] if ends else []
        # Engines take the first line's end for all, and get lost in quotes that are out of place.
        quote, mark = re.escape(self._splitter.quote), re.escape(self.delimiter)
        field = (
            f"[^{quote}{mark}\r\n]*+"
            + f"|{quote}(?:[^{quote}\r\n]|{quote}{{2}})*+{quote}" * bool(quote)
        )
        sound = f"(?:{field})(?:{mark}(?:{field}))*(?:{self._ending})?"
        is_skippable = all(re.fullmatch(sound, line) for line in above)
        return ends if ends and is_skippable and len(above) >= ends.lines_above else None

    def _tail(self, file: IO[bytes]) -> list[Row]:
        """Its last rows, with no true line numbers. None of them, if they cannot be made out."""
        size = _TAIL_BYTES + 8 * max(map(len, self._top)) + 400 * (self.options.skip_footer or 0)
        text = _last_bytes(file, size).decode(errors="surrogateescape")
        lines = list(io.StringIO(text, newline=""))[1:]
        # A line that is followed by an even number of quotes does not start inside any.
        quote, start = self._splitter.quote or "\n\n", 0
        quotes = sum(line.count(quote) for line in lines)
        while quotes % 2 and start < len(lines) // 2:
            quotes, start = quotes - lines[start].count(quote), start + 1
        padding = ["\n"] * (self.options.skip_rows or 0)
        try:
            rows = self._splitter.rows(
                [*padding, *lines[start * (quotes % 2 == 0) :]], self.contents
            )
            return [row._replace(line=0) for row in rows]
        except DataError:
            return []

    def _choose_route(self, ends: Ends | None, path: Path) -> None:
        self.layout, self._ends = None, ends
        self._has_spaces = self._has_quotes = False
        self._footer_start = _start_of(ends.footer, path) if ends and ends.footer else 0
        if ends and self._is_plain_throughout(path) and (not ends.footer or self.on_disk()):
            self.grid.left_out, shape = ends.left_out, self.shape
            # All that the checks of its rows go by.
            checks = shape.key, TOTAL in ends.left_out, self._has_quotes
            self.layout = self.delimiter, self._ending, ends.lines_above, self._has_spaces, checks

    def on_disk(self) -> Path | None:
        return self.contents.on_disk(as_text=True, up_to=self._footer_start)

    def _odd_rows(self, dialect: Dialect, ends: Ends, *, has_quotes: bool) -> Iterator[str]:
        # A report with subtotals has one at its start or its end.
        if ends.left_out[TOTAL]:
            yield from csv_checks.has_total(dialect, self.shape)
        if has_quotes and self.options.quote is None:
            yield from csv_checks.has_swallowed(dialect, self.shape, self.delimiter)

    def _is_plain_throughout(self, path: Path) -> bool:
        """DuckDB can silently drop a row that outgrows its buffer, so none may come near that."""
        if len(self.contents.head) < HEAD_BYTES and self.contents.is_utf8:
            return self._is_plain(self.contents.head)
        quotes = chunks_inside_quotes = 0
        quote = self._splitter.quote.encode()
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                rest = file.readline(_CHUNK_BYTES)
                chunk += rest
                quotes += chunk.count(quote) if quote and quote in chunk else 0
                chunks_inside_quotes = chunks_inside_quotes + 1 if quotes % 2 else 0
                if (
                    len(rest) == _CHUNK_BYTES
                    or chunks_inside_quotes > 2
                    or not self._is_plain(chunk)
                ):
                    return False
        return True

    def _is_plain(self, chunk: bytes) -> bool:
        """The engine does not tell which values were quoted, so no space may lie by a quote."""
        self._has_spaces = self._has_spaces or b" " in chunk
        quote = self._splitter.quote
        if not quote or quote.encode() not in chunk:
            return True
        self._has_quotes = True
        if f"{quote} ".encode() not in chunk and f" {quote}".encode() not in chunk:
            return True
        edge = f"[{re.escape(self.delimiter)}\r\n]"
        spaced = (
            rf'"(?:(?:(?<={edge}")|(?<=^")) | +(?:{edge}|"[^"]|$)|(?<='
            rf' ")(?:{edge}|$)|(?<=(?:{edge}| ) ")|(?<=^ "))'
        )
        return not re.search(spaced.replace('"', re.escape(quote)).encode(), chunk)

    def quick(self, paths: Sequence[Path], strict: Collection[int]) -> str:
        assert self._ends
        # A column of no type is read as text. A type's name would be parsed anew for each file.
        columns = DUCKDB.struct((f"c{i}", "'NULL'") for i in range(len(self.fields)))
        buffer = _QUICK_LINE_BYTES * (4 if len(paths) == 1 else 2)
        quote = DUCKDB.text(self._splitter.quote)
        scan = f"""read_csv({path_list(paths)}, columns = {columns}, auto_detect = false,
            header = false, skip = {self._ends.lines_above}, delim = {DUCKDB.text(self.delimiter)},
            quote = {quote}, escape = {quote}, strict_mode = true,
            compression = 'none', hive_partitioning = false,
            max_line_size = {_QUICK_LINE_BYTES}, buffer_size = {buffer})"""
        trimmed = (
            f"c{i}"
            if not self._has_spaces or (i in strict and not self._is_padded)
            # Text that starts with a space sorts before "!", which is quicker to test.
            else f"""CASE WHEN c{i} < '!' OR suffix(c{i}, ' ')
                THEN nullif(trim(c{i}, ' '), '') ELSE c{i} END AS c{i}"""
            for i in range(len(self.fields))
        )
        rows = f"(SELECT {', '.join(trimmed)}, file_index FROM {scan})"
        odd = self._odd_rows(DUCKDB, self._ends, has_quotes=self._has_quotes)
        return self._data(DUCKDB, rows, list(odd), "file_index")

    def direct(self) -> tuple[FileFormat, tuple[Field, ...]] | None:
        contents, width = self.contents, len(self.fields)
        if not (self._splitter.is_usual and contents.is_utf8) or contents.archive == "zip":
            return None
        if width > _MOST_DIRECT_COLUMNS:
            return None
        if not self._ends and contents.archive:
            self._ends = self._find_ends(None)
        elif not self._ends:
            with contents.seekable() as stream:
                self._ends = self._find_ends(stream)
        if not (ends := self._ends) or (contents.encoding == "utf-8-sig" and not ends.lines_above):
            return None
        # The footer is told by its values, which must therefore not be those of a row of data.
        is_footer_alike = self.options.skip_footer and any(map(self.shape.takes, ends.footer))
        if is_footer_alike or not all(line.strip() for line in self._top[: ends.lines_above]):
            return None
        self.grid.left_out = ends.left_out
        if self._is_read_by_lines:
            unused = "\x02" if self.delimiter == "\x01" else "\x01"
            by_lines = FileFormat("csv", unused, ends.lines_above, bool(contents.archive), quote="")
            return by_lines, (Field("c0", "STRING"),)
        format = FileFormat(
            "csv",
            self.delimiter,
            ends.lines_above,
            gzip=bool(contents.archive),
            quote=self._splitter.quote,
            ragged_rows=sum(len(row.cells) != width for row in ends.footer),
        )
        return format, tuple(Field(f"c{i}", "STRING") for i in range(width))

    def give_up_direct(self) -> bool:
        # A value with a line break may be what went wrong.
        has_another, self._is_read_by_lines = self._is_read_by_lines, False
        return not (has_another and self._splitter.quote)

    def in_place(self) -> FileFormat | None:
        self._is_read_by_lines = False
        format = super().in_place()
        is_plain = self._ends and not self._ends.footer and self._splitter.quote == '"'
        return format if is_plain else None

    def from_direct(self, dialect: Dialect, table: str) -> str:
        assert self._ends
        width, odd = len(self.fields), list(self._odd_rows(dialect, self._ends, has_quotes=True))
        if self.contents.archive and self.options.skip_footer is None:  # its end was not seen
            odd += (*csv_checks.has_total(dialect, self.shape), *csv_checks.has_gaps(self.shape))
        if self._is_read_by_lines:
            lines = [line for row in self._ends.footer for line in row.raw.splitlines()]
            cut = csv_lines.cut(dialect, table, self.delimiter, self._splitter.quote, width, lines)
            return self._data(dialect, cut, odd)
        footer = [
            csv_checks.is_row(dialect, r, width) for r in self._ends.footer if len(r.cells) == width
        ]
        # The warehouse puts U+FFFD for bytes that do not decode, and forgets what was quoted.
        doubtful = "(?s) .*|.* |.*\ufffd.*"
        columns = (
            f"CASE WHEN {dialect.matches(f'c{i}', doubtful)} THEN ERROR('doubtful text')"
            f" ELSE NULLIF(c{i}, '') END AS c{i}"
            for i in range(width)
        )
        wanted = f" WHERE NOT (({') OR ('.join(footer)}))" if footer else ""
        return self._data(dialect, f"(SELECT {', '.join(columns)} FROM {table}{wanted})", odd)

    def _data(self, dialect: Dialect, rows: str, odd: Sequence[str], *kept: str) -> str:
        names = (f"c{i}" for i in range(len(self.fields)))
        columns = [f"{self.without_null_words(dialect, name)} AS {name}" for name in names]
        wanted = csv_checks.is_data(dialect, self.shape, odd, self.options.null_values)
        return f"SELECT {', '.join([*columns, *kept])} FROM {rows} WHERE {wanted}"


def _last_bytes(file: IO[bytes], most: int) -> bytes:
    file.seek(max(0, file.seek(0, io.SEEK_END) - most))
    return file.read()


def _start_of(footer: Sequence[Row], path: Path) -> int:
    """In bytes. Blank lines may stand between its rows, and after them."""
    raws = [row.raw.encode(errors="surrogateescape") for row in footer]
    with path.open("rb") as file:
        tail = _last_bytes(file, 2 * sum(map(len, raws)) + HEAD_BYTES)
        at = len(tail)
        for raw in reversed(raws):
            at = tail.rfind(raw, 0, at)
            if at < 0:
                return 0
        return file.tell() - len(tail) + at
