"""Delimited text."""

import copy
import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bqfeed.dialect import Dialect
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.ports import FileFormat
from bqfeed.reading import limits
from bqfeed.reading.contents import HEAD_BYTES, Contents
from bqfeed.reading.grid import HEAD_ROWS, TOTAL, Row
from bqfeed.reading.grid_source import GridSource
from bqfeed.reading.source import path_list
from bqfeed.remedies import adding
from bqfeed.schema import Field
from bqfeed.spec.models import Load

# Where two fit a file equally well the earlier wins, since it is rarer inside values.
_DELIMITERS = "\t;,|"
_QUICK_LINE_BYTES = 1 << 20
_CHUNK_BYTES = _QUICK_LINE_BYTES // 8

csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARACTERS))


class CsvSource(GridSource):
    decimal = ""

    def __init__(self, contents: Contents, options: Load, known: tuple[Field, ...]) -> None:
        super().__init__(contents, options)
        if not contents.head and not contents.archive:
            raise self.error("The file is empty.", "A file with no rows still needs its header.")
        self.delimiter = options.delimiter or (
            "\t" if options.format == "tsv" else self._find_delimiter()
        )
        # Where a comma is the decimal mark, programs part their fields with something else.
        self.usual_decimal = "." if self.delimiter == "," else ""
        head = self.head_of(self.rows())
        if any("\0" in row.raw for row in head[:1]):
            hint = [adding("If it is UTF-16", encoding="utf-16-le")]
            raise self.error("The file is not text: it holds zero bytes.", hint, 1)
        self.settle(head, known)
        above = head[: self.grid.above]
        self._first_line = head[0].raw.encode() if len(above) == 1 and contents.is_utf8 else b""
        self._ending = head[0].raw[len(head[0].raw.rstrip("\r\n")) :] or "\n"
        # Engines take the first line's end for all, and skip lines without minding quotes.
        self._is_skippable = all(
            re.fullmatch(f"[^\r\n]*(?:{self._ending})?", row.raw) and row.raw.count('"') % 2 == 0
            for row in above or head[:1]
        )
        self._has_blank_above = not all(any(row.cells) for row in above)
        edge = f"[{re.escape(self.delimiter)}\r\n]"
        self._is_padded = any(re.search(f"^ |{edge} | {edge}", row.raw) for row in head)
        self._choose_route()

    def twin(self, contents: Contents) -> "CsvSource | None":
        if not (
            self._first_line and contents.is_utf8 and contents.head.startswith(self._first_line)
        ):
            return None
        if not self._first_line.endswith(b"\n") or self.options.skip_after_header is not None:
            return None
        twin = copy.copy(self)
        twin.contents, twin.rejected, twin.after_line = contents, {}, 0
        twin._choose_route()
        return twin

    def _find_delimiter(self) -> str:
        start = self.options.skip_rows or 0
        lines, size = [], 0
        for line in islice(self.contents.lines(), start, start + HEAD_ROWS):
            lines.append(line)
            if (size := size + len(line)) > limits.CHUNK_CHARACTERS:
                break
        if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
            return declared[1]

        def evenness(delimiter: str) -> int:
            widths: list[int] = []
            with suppress(csv.Error):
                widths += (len(row) for row in csv.reader(lines, delimiter=delimiter) if row)
            counts = Counter(width for width in widths if width > 1).most_common(1)
            if not counts:
                return 0
            ((width, count),) = counts
            if widths[0] == 1 and delimiter == self.options.decimal:
                return 0
            if widths[0] == width:
                return count + 2
            # Title lines may stand above, but most of what follows them must fit.
            lower = widths[len(widths) // 2 :]
            return count if lower.count(width) * 2 > len(lower) else 0

        best = max(_DELIMITERS, key=evenness)
        # A file of one column gets a delimiter that it does not use.
        return best if evenness(best) else ";" if self.options.decimal == "," else ","

    def rows(self) -> Iterator[Row]:
        taken: list[str] = []
        line = 1
        mark = re.escape(self.delimiter)
        spaced_quotes = re.compile(rf'(?:^|(?<={mark})) *("(?:[^"]|"")*+") *(?={mark}|\r|$)')

        def lines() -> Iterator[str]:
            size = 0
            for text in self.contents.lines():
                size = size + len(text) if taken else len(text)
                if size > self.contents.longest:
                    raise self.contents.too_long(line)
                taken.append(text)
                yield spaced_quotes.sub(r"\1", text) if '" ' in text and len(taken) == 1 else text

        spaces = self.delimiter != " "
        reader = csv.reader(lines(), delimiter=self.delimiter, strict=True, skipinitialspace=spaces)
        while True:
            try:
                cells = next(reader, None)
            except csv.Error as error:
                self._pass_over_bad_quote(error, line, taken)
                cells = []
            if cells is None:
                return
            raw = "".join(taken)
            if " " in raw:
                # Quotes keep the spaces inside them.
                cells = [
                    c if c == c.strip(" ") or (c.strip(" ") and _quoted(c) in raw) else c.strip(" ")
                    for c in cells
                ]
            yield Row(line, cells, raw)
            line += len(taken)
            taken.clear()

    def _pass_over_bad_quote(self, error: csv.Error, line: int, taken: list[str]) -> None:
        if line <= (self.options.skip_rows or 0) or line in self.rejected:
            return
        unclosed = "end of data" in str(error)
        message = (
            "A quote is opened and never closed." if unclosed else "Text follows a closing quote."
        )
        problem = self.error(
            message, 'Inside a quoted value, write a quote twice: "6"" nail".', line
        )
        if len(taken) > 1:  # it may have swallowed good rows
            raise problem from error
        self.reject(line, problem, taken[0])

    def _choose_route(self) -> None:
        self.layout, self._has_spaces = None, False
        plain = self._is_skippable and not self.options.skip_footer and self.delimiter.isascii()
        if plain and self.delimiter != " " and not self.rejected and (path := self.on_disk()):
            if self._is_plain_throughout(path):
                shape = self.delimiter, self._ending, self.grid.above, self._has_spaces
                self.layout = (*shape, *self.grid.headers)

    def _is_plain_throughout(self, path: Path) -> bool:
        """DuckDB can silently drop a row that outgrows its buffer, so none may come near that."""
        if len(self.contents.head) < HEAD_BYTES and self.contents.is_utf8:
            return self._is_plain(self.contents.head, True)
        quotes = chunks_inside_quotes = 0
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                rest = file.readline(_CHUNK_BYTES)
                chunk += rest
                quotes += chunk.count(b'"') if b'"' in chunk else 0
                chunks_inside_quotes = chunks_inside_quotes + 1 if quotes % 2 else 0
                is_last = len(file.peek(4096)) < 4096
                if (
                    len(rest) == _CHUNK_BYTES
                    or chunks_inside_quotes > 2
                    or not self._is_plain(chunk, is_last)
                ):
                    return False
        return True

    def _is_plain(self, chunk: bytes, is_last: bool) -> bool:
        """The engine does not tell which values were quoted, so no space may lie by a quote."""
        self._has_spaces |= b" " in chunk
        if is_last and self._may_end_in_total(chunk):
            return False
        if b'"' not in chunk or (b'" ' not in chunk and b' "' not in chunk):
            return True
        edge = f"[{re.escape(self.delimiter)}\r\n]"
        spaced = (
            rf'"(?:(?:(?<={edge}")|(?<=^")) | +(?:{edge}|"[^"]|$)|(?<='
            rf' ")(?:{edge}|$)|(?<=(?:{edge}| ) ")|(?<=^ "))'
        )
        return not re.search(spaced.encode(), chunk)

    def _may_end_in_total(self, tail: bytes) -> bool:
        bare = f'{self.delimiter}" \r\n'
        last = (
            tail[-4096:]
            .decode(errors="replace")
            .rstrip(bare)
            .replace("\r", "\n")
            .rpartition("\n")[2]
        )
        return self.options.skip_footer is None and TOTAL.match(last.lstrip(bare)) is not None

    def quick(self, paths: Sequence[Path], strict: Collection[int]) -> str:
        columns = DUCKDB.struct((f"c{i}", "'VARCHAR'") for i in range(len(self.fields)))
        buffer = _QUICK_LINE_BYTES * (4 if len(paths) == 1 else 2)
        scan = f"""read_csv({path_list(paths)}, columns = {columns}, auto_detect = false,
            header = false, skip = {self.grid.above}, delim = {DUCKDB.text(self.delimiter)},
            quote = '"', escape = '"', strict_mode = true,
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
        return self._without_blank_rows(DUCKDB, rows, "file_index")

    def direct(self) -> tuple[FileFormat, tuple[Field, ...]] | None:
        contents = self.contents
        marked = contents.encoding == "utf-8-sig" and not self.grid.above
        awkward = (
            self._has_blank_above or self.options.skip_footer or self.delimiter == " " or marked
        )
        if awkward or not (self._is_skippable and contents.is_utf8 and self.delimiter.isascii()):
            return None
        if contents.archive == "zip":
            return None
        if not contents.archive:
            with contents.seekable() as stream:
                stream.seek(max(0, contents.blob.size - 4096))
                if self._may_end_in_total(stream.read()):
                    return None
        format = FileFormat("csv", self.delimiter, self.grid.above, gzip=bool(contents.archive))
        return format, tuple(Field(f"c{i}", "STRING") for i in range(len(self.fields)))

    def from_direct(self, dialect: Dialect, table: str) -> str:
        # The warehouse puts U+FFFD for bytes that do not decode, and forgets what was quoted.
        doubtful = "(?s) .*|.* |.*\ufffd.*"
        if self.options.skip_footer is None and self.contents.archive:
            doubtful += f"|(?i:{TOTAL.pattern})"
        columns = (
            f"CASE WHEN {dialect.matches(f'c{i}', doubtful)} THEN ERROR('doubtful text')"
            f" ELSE NULLIF(c{i}, '') END AS c{i}"
            for i in range(len(self.fields))
        )
        return self._without_blank_rows(dialect, f"(SELECT {', '.join(columns)} FROM {table})")

    def _without_blank_rows(self, dialect: Dialect, rows: str, *kept: str) -> str:
        names = [f"c{i}" for i in range(len(self.fields))]
        columns = [f"{self.without_null_words(dialect, name)} AS {name}" for name in names]
        wanted = f"COALESCE({', '.join(names)}) IS NOT NULL"
        if len(names) > 1 and any(self.grid.headers):
            named = [
                (name, text) for name, text in zip(names, self.grid.headers, strict=True) if text
            ]
            repeat = " AND ".join(f"{name} = {dialect.text(text)}" for name, text in named[:2])
            # One comparison settles nearly every row.
            wanted = f"""CASE WHEN {named[0][0]} != {dialect.text(named[0][1])} THEN TRUE
                WHEN {repeat} THEN ERROR('repeated header') ELSE {wanted} END"""
        return f"SELECT {', '.join([*columns, *kept])} FROM {rows} WHERE {wanted}"


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
