"""How a line of text is cut into cells: at a delimiter outside quotes, or at fixed places."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

from bqfeed.errors import DataError
from bqfeed.reading import limits
from bqfeed.reading.contents import Contents
from bqfeed.reading.layout.cells import Row, kind
from bqfeed.remedies import Remedy, adding
from bqfeed.spec.models import Load

# Where two fit a file equally well the earlier wins, since it is rarer inside values.
_DELIMITERS = "\t;,|"
# How Cloud SQL for MySQL writes NULL.
_OPEN_NULL = '"N'

csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARACTERS))


def find_delimiter(lines: Sequence[str], options: Load) -> str:
    """Empty if the lines seem to have only one column."""
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
        return declared[1]
    text = "".join(lines)
    scores = {each: _evenness(lines, each, options) for each in _DELIMITERS if each in text}
    return max((each for each in scores if scores[each]), key=scores.__getitem__, default="")


def _evenness(lines: Sequence[str], delimiter: str, options: Load) -> int:
    """About how many lines it makes a table of."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        quote = '"' if options.quote is None else options.quote or None
        rows += (row for row in csv.reader(lines, delimiter=delimiter, quotechar=quote) if row)
    widths = [len(row) for row in rows]
    if not widths or (widths[0] == 1 and delimiter == options.decimal):
        return 0
    around = zip([0, *widths], widths, [*widths[1:], 0], strict=False)
    even = [
        at
        for at, (before, own, after) in enumerate(around)
        if 1 < own in (before, after) and not (rows[at][0].startswith("#") and at + 1 < len(rows))
    ]
    if not even:
        return int(widths[0] > 1)
    first, second = rows[even[0]], rows[min(even[0] + 1, len(rows) - 1)]
    has_header = "number" not in map(kind, first) and {"number", "moment"} & {*map(kind, second)}
    if widths[0] == 1 and not has_header and len(even) * 2 <= len(widths) - even[0]:
        return 0
    # A header that it leaves whole shows that it only parts titles, or decimals.
    uncut = widths[even[0] : even[-1]].count(1)
    return max(1, len(even) - 2 * uncut) + 2 * (even[0] == 0 and not uncut)


class Splitter:
    def __init__(self, delimiter: str, options: Load) -> None:
        self.delimiter, self._options = delimiter, options
        self.quote = quote = '"' if options.quote is None else options.quote
        self._escape = options.escape
        mark, quoted = re.escape(delimiter), re.escape(quote)
        self._spaced_quotes = re.compile(
            rf"(?:^|(?<={mark})) *({quoted}(?:[^{quoted}]|{quoted}{{2}})*+{quoted})"
            rf" *(?={mark}|\r|$)"
            if quote
            else "$^"
        )
        # A NULL that opens a quote must go before the line can be cut.
        self._open_nulls = [w for w in options.null_values if quote and w.count(quote) % 2]

    @property
    def is_usual(self) -> bool:
        """Whether an engine's own reader cuts lines in the same way."""
        is_special = self._escape or self._open_nulls or self._options.widths
        return not is_special and self.delimiter.isascii() and self.delimiter != " "

    def _reader(self, lines: Iterable[str], *, strict: bool) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self._escape or None,
            strict=strict,
            skipinitialspace=self.delimiter != " ",
        )

    def cells(self, line: str) -> list[str]:
        """Of one line alone, even if its quotes are wrong."""
        if self.quote and self.quote not in line:
            return [cell.strip(" \r\n") for cell in line.split(self.delimiter)]
        with suppress(csv.Error):
            return [cell.strip(" ") for cell in next(self._reader([line], strict=False), [])]
        return []

    def _prepared(self, text: str, *, is_first: bool) -> str:
        mark = re.escape(self.delimiter)
        for word in self._open_nulls:
            text = re.sub(rf"(?:^|(?<={mark})){re.escape(word)}(?={mark}|\r|$)", "", text)
        if (escape := self._escape) and escape in text:
            # Before any other character it is only itself, as in C:\temp.
            special = (escape, self.quote, self.delimiter, "\r", "\n")
            text = re.sub(
                f"(?s){re.escape(escape)}(.?)",
                lambda m: escape * (m[1] not in special) + m[0],
                text,
            )
        elif is_first and self.quote and f"{self.quote} " in text:
            text = self._spaced_quotes.sub(r"\1", text)
        return text

    def rows(self, lines: Iterable[str], contents: Contents) -> Iterator[Row]:
        if widths := self._options.widths:
            return _cut_at(widths, lines)
        return self._delimited(lines, contents)

    def _delimited(self, lines: Iterable[str], contents: Contents) -> Iterator[Row]:
        taken: list[str] = []
        line, quote, is_usual = 1, self.quote, self.is_usual
        skipped = self._options.skip_rows or 0

        def fed() -> Iterator[str]:
            size, spaced = 0, f"{quote} "
            for text in lines:
                size = size + len(text) if taken else len(text)
                if size > contents.longest:
                    raise contents.too_long(line)
                taken.append(text)
                if line <= skipped:
                    yield ""
                elif is_usual and spaced not in text:
                    yield text
                else:
                    yield self._prepared(text, is_first=len(taken) == 1)

        reader = self._reader(fed(), strict=True)
        while True:
            fault = None
            try:
                cells = next(reader, None)
            except csv.Error as error:
                fault = self._bad_quote(error, taken, contents, line)
                if len(taken) > 1:  # it may have swallowed good rows
                    raise fault from error
                cells = self.cells(taken[0].rstrip("\r\n"))
            if cells is None:
                return
            raw = "".join(taken)
            if " " in raw:
                cells = [c if c == c.strip(" ") else self._trimmed(c, raw) for c in cells]
            yield Row(line, cells, raw, fault)
            line += len(taken)
            taken.clear()

    def _trimmed(self, cell: str, raw: str) -> str:
        """Quotes keep the spaces inside them."""
        quote = self.quote
        written = quote + cell.replace(quote, (self._escape or quote) + quote) + quote
        return cell if quote and cell.strip(" ") and written in raw else cell.strip(" ")

    def _bad_quote(
        self, error: csv.Error, taken: list[str], contents: Contents, line: int
    ) -> DataError:
        is_open = "end of data" in str(error)
        message = (
            "A quote is opened and never closed." if is_open else "Text follows a closing quote."
        )
        hint: list[str | Remedy] = ['Inside a quoted value, write a quote twice: "6"" nail".']
        mark = re.escape(self.delimiter)
        if re.search(rf"(^|{mark}){_OPEN_NULL}({mark}|\r|$)", taken[0]):
            hint = [
                "`null_values` can name it.",
                adding("If it is from Cloud SQL, which writes NULL so", null_values=[_OPEN_NULL]),
            ]
        elif f"\\{self.quote}" in taken[0] and not self._escape:
            hint = [
                "`escape` names another way to write one.",
                adding("If a backslash keeps the next quote", escape="\\"),
            ]
        elif self.delimiter != "," or not re.search(f'"[^"]*{mark}[^"]*"', taken[0]):
            hint.append(adding("If the file quotes nothing", quote=""))
        return contents.error(message, hint, line)


def _cut_at(widths: Sequence[int], lines: Iterable[str]) -> Iterator[Row]:
    """The last column takes the rest of the line."""
    places = list(pairwise([0, *accumulate(widths[:-1]), None]))
    for number, text in enumerate(lines, 1):
        yield Row(number, [text[start:end].strip() for start, end in places], text)
