"""Rows of cells, and what a cell looks like before it has a type."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple

from bqfeed.errors import DataError
from bqfeed.reading import limits
from bqfeed.remedies import Hint

Kind = Literal["number", "moment", "text", ""]
Complain = Callable[[str, Hint, int], DataError]

MISSING = r"(?i:n\W?a|n\W?d|nan|null|none|nil|missing|unknown|tbd|value|div/0|ref)"
_MISSING = re.compile(rf"\W*(?:{MISSING}\W*)?")
_NUMBER = re.compile(
    r"[(+\-\u2212]?[$€£¥₹]? ?[+-]?[\d.,'’ \xa0\u202f]*\d([eE][+-]?\d+)?[ \xa0]?[%$€£]?[)-]?"
)
_MOMENT = re.compile(
    r"\d{1,4}[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{1,4}([ T,].*)?|\d\d?:\d\d(:.*)?"
    r"|[A-Z][a-z]{2,8}\.? \d\d?, \d{4}(,? \d.*)?"
)
_YEAR = re.compile(r"(1[89]|20)\d\d")
_RULE = re.compile(r"[-=_+|: ]*[-=_]{3}[-=_+|: ]*")


class Row(NamedTuple):
    line: int
    cells: list[str]
    raw: str = ""
    # What is wrong with it, should it turn out to be data.
    fault: DataError | None = None
    # The first and the last column of each merged cell.
    merged: Sequence[tuple[int, int]] = ()
    # Whether there is a blank row above it.
    is_set_apart: bool = False

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> set[int]:
        return {column for column, cell in enumerate(self.cells) if cell}

    @property
    def is_rule(self) -> bool:
        """Whether it is a line drawn with dashes."""
        return all(_RULE.fullmatch(cell) for cell in self.cells if cell)


@lru_cache(maxsize=1 << 12)
def _kind(cell: str) -> Kind:
    if _MOMENT.fullmatch(cell):
        return "moment"
    if _NUMBER.fullmatch(cell):
        return "number"
    return "" if _MISSING.fullmatch(cell) else "text"


def kind(cell: str) -> Kind:
    return "text" if len(cell) > 80 else _kind(cell)


def is_year(cell: str) -> bool:
    return _YEAR.fullmatch(cell) is not None


def typed_columns(rows: Sequence[Row]) -> dict[int, Kind]:
    """The columns that hold mostly numbers, or mostly dates, with that kind."""
    typed: dict[int, Kind] = {}
    for column in range(max((len(row.cells) for row in rows), default=0)):
        kinds = Counter(kind(row.cell(column)) for row in rows)
        del kinds[""]
        for each in ("number", "moment"):
            if kinds[each] * 2 > kinds.total():
                typed[column] = each
    return typed


def without_blanks(rows: Iterable[Row]) -> Iterator[Row]:
    is_set_apart = False
    for row in rows:
        if (cells := row.cells) and (cells[0] > "!" or any(map(str.strip, cells))):
            yield row._replace(is_set_apart=True) if is_set_apart else row
            is_set_apart = False
        else:
            is_set_apart = True


class Lookahead:
    """Rows, some of which can be looked at before they are taken."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows = iter(rows)
        self._seen: deque[Row] = deque()

    def __iter__(self) -> Iterator[Row]:
        seen, rows = self._seen, self._rows
        while row := seen.popleft() if seen else next(rows, None):
            yield row

    def peek(self, most: int) -> list[Row]:
        """Fewer, if they are very large."""
        size = 0
        while len(self._seen) < most and (len(self._seen) < 10 or size < limits.CHUNK_CHARACTERS):
            if (row := next(self._rows, None)) is None:
                break
            self._seen.append(row)
            size += len(row.raw) + len(row.cells)
        return list(islice(self._seen, most))

    def drop(self, count: int) -> None:
        for _ in range(count):
            self._seen.popleft()

    def put_back(self, rows: Sequence[Row]) -> None:
        self._seen.extendleft(reversed(rows))
