"""Finds the table among rows of cells, as people lay it out in CSV files and workbooks."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from bqfeed.errors import DataError
from bqfeed.headers import key_of
from bqfeed.reading import limits
from bqfeed.remedies import Hint, adding
from bqfeed.spec.models import Load

# How many rows are looked at to find the header.
HEAD_ROWS = 100
_NUMBER = re.compile(r"[+-]?[\d.,' \xa0\u202f]*\d([eE][+-]?\d+)?")
_MOMENT = re.compile(r"\d{1,4}[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{1,4}([ T,].*)?|\d\d?:\d\d(:.*)?")
_YEAR = re.compile(r"(1[89]|20)\d\d")
_MISSING = re.compile(
    r"\W*(n\W?a|n\W?d|nan|null|none|nil|missing|unknown|tbd|value|div/0|ref)?\W*", re.I
)
_UNIT_SIGN = re.compile(r"[(\[]?[$€£¥%‰°][)\]]?")
TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totaal|totale|合计|合計)\b:?", re.I)

Complain = Callable[[str, Hint, int], DataError]


class Row(NamedTuple):
    line: int
    cells: list[str]
    raw: str = ""


class Grid(Struct):
    headers: list[str]
    # How many rows, blank ones included, stand above the data.
    above: int
    # Some of the first rows of data.
    body: list[list[str]]

    def check_last(self, row: Row, complain: Complain) -> None:
        """Raise if the last row sums up the others."""
        label = next((i for i, cell in enumerate(row.cells) if cell), 0)
        others = [cells for cells in self.body if cells != row.cells]
        if not (others and TOTAL.fullmatch(row.cells[label]) and "number" in map(_kind, row.cells)):
            return
        # "Total" is also an ordinary value, in a row that is like the rest.
        always_filled = [i for i in range(len(row.cells)) if all(cells[i] for cells in others)]
        if label in _typed_columns(others) or any(not row.cells[i] for i in always_filled):
            hint = adding("To leave it out", skip_footer=1), adding("If it is data", skip_footer=0)
            raise complain("The last row looks like a total, not data.", hint, row.line)


def _kind(cell: str) -> str:
    if _MOMENT.fullmatch(cell):
        return "moment"
    if _NUMBER.fullmatch(cell):
        return "number"
    return "" if _MISSING.fullmatch(cell) else "text"


def _typed_columns(rows: Sequence[list[str]]) -> dict[int, str]:
    """The columns that hold mostly numbers, or mostly dates, with that kind."""
    typed = {}
    for column in range(max(map(len, rows), default=0)):
        kinds = Counter(_kind(row[column]) for row in rows if column < len(row))
        del kinds[""]
        for kind in ("number", "moment"):
            if kinds[kind] * 2 > kinds.total():
                typed[column] = kind
    return typed


def _filled(cells: list[str]) -> set[int]:
    return {column for column, cell in enumerate(cells) if cell}


def find_grid(head: list[Row], options: Load, known: set[str], complain: Complain) -> Grid:
    """`known` holds the keys of the table's columns, if it has any yet."""
    first_line = options.skip_rows or 0
    rows = [row for row in head if row.line > first_line and any(row.cells)]
    if not rows:
        raise complain("The file is empty.", "A file with no rows still needs its header.", 0)
    if max(len(row.cells) for row in rows) > limits.COLUMNS:
        hint: Hint = "Check its `delimiter` and its line ends."
        raise complain(f"The file has more than {limits.COLUMNS:,} columns.", hint, rows[0].line)
    if options.header is False:
        return _grid([""] * len(rows[0].cells), head.index(rows[0]), rows)
    at = _header_position(rows, known) if options.skip_rows is None else 0
    header, below = rows[at], rows[at + 1 :]
    if options.header is None and not known & set(map(key_of, header.cells)):
        if _is_data(header.cells, [row.cells for row in below]):
            hint = (
                adding("If the file has no header", header=False),
                adding("If this is its header", header=True),
            )
            raise complain("The header looks like a row of data.", hint, header.line)
    if options.skip_after_header is None and _has_second_header(below):
        hint = (
            "If the header was misjudged, set `skip_rows`.",
            adding("To leave it out", skip_after_header=1),
            adding("If it is data", skip_after_header=0),
        )
        raise complain("This row looks like units or a second header.", hint, below[0].line)
    skipped = below[: options.skip_after_header or 0]
    return _grid(header.cells, head.index([header, *skipped][-1]) + 1, below[len(skipped) :])


def _grid(headers: list[str], above: int, rows: list[Row]) -> Grid:
    # A delimiter at the end of each line makes no column.
    used = _filled(headers).union(*(_filled(row.cells) for row in rows))
    width = min(len(headers), max(used) + 1) if any(headers) else len(headers)
    return Grid(headers[:width], above, [(row.cells + [""] * width)[:width] for row in rows])


def _header_position(rows: list[Row], known: set[str]) -> int:
    matches = [len(known.intersection(map(key_of, filter(None, row.cells)))) for row in rows[:30]]
    best = matches.index(max(matches))
    if matches[best] >= min(2, len(known) or 2) and matches[best] * 2 > len(
        _filled(rows[best].cells)
    ):
        return best
    body = [row.cells for row in rows[len(rows) // 2 :]]
    length = Counter(map(len, body)).most_common(1)[0][0]
    used = set().union(*(_filled(cells) for cells in body if len(cells) == length))
    for at in _candidates(rows, used, length):
        cells, below = rows[at].cells, [row.cells for row in rows[at + 1 :]]
        if at == 0:
            return 0
        typed = _typed_columns(below)
        if typed and all(_kind("".join(cells[i : i + 1])) == "text" for i in typed):
            return at
        set_apart = rows[at].line > rows[at - 1].line + 1 + rows[at - 1].raw.rstrip().count("\n")
        titles = all(_is_title(row.cells, len(used), set_apart) for row in rows[:at])
        if titles and not _is_data(cells, below):
            return at
    return 0


def _candidates(rows: list[Row], used: set[int], length: int) -> Iterator[int]:
    """Rows that name every column in use and have nothing like data above them, best first."""

    def is_whole(cells: list[str]) -> bool:
        filled = _filled(cells)
        # The column of row names that R and pandas write has no header.
        return used - {0} <= filled and max(filled) < length and len(filled) >= min(2, len(used))

    whole = [at for at, row in enumerate(rows[:30]) if is_whole(row.cells)]
    if len(used) <= 2:
        # "Exported,2025-01-31" is as wide as the table, so only a blank line sets it apart.
        gaps = [at for at in whole[1:6] if rows[at].line > rows[at - 1].line + 1]
        typed = _typed_columns([row.cells for row in rows[gaps[0] + 1 :]]) if gaps else {}
        if typed and all(_kind("".join(rows[gaps[0]].cells[i : i + 1])) == "text" for i in typed):
            if not any(
                _is_data(row.cells, [r.cells for r in rows[gaps[0] + 1 :]])
                for row in rows[1 : gaps[0]]
            ):
                yield gaps[0]
    if whole:
        below = [row.cells for row in rows[whole[0] + 1 :]]
        above = rows[1 : whole[0]]
        # Under a header with a gap, the first rows may have gaps too.
        if not (
            len(_filled(rows[0].cells)) * 2 > len(used)
            and any(_is_data(r.cells, below) for r in above)
        ):
            yield whole[0]


def _is_title(cells: list[str], columns: int, set_apart: bool) -> bool:
    filled = [cell for cell in cells if cell]
    if filled[0].startswith(("#", "sep=", "```")):
        return True
    if set_apart:
        return len(filled) * 2 <= columns or len(cells) < columns
    return len(filled) == 1 and " " in filled[0] and (len(cells) == 1 or columns > 2)


def _is_data(cells: list[str], below: list[list[str]]) -> bool:
    """Whether the row has numbers and dates just where the rows below it do."""
    typed = _typed_columns(below)
    own = {i: kind for i, cell in enumerate(cells) if (kind := _kind(cell)) in ("number", "moment")}
    labels = [cells[i] for i in own]
    numbered = len(labels) > 1 and labels in (
        [str(n + start) for n in range(len(labels))] for start in (0, 1)
    )
    if not own or all(map(_YEAR.fullmatch, labels)) or (numbered and len(labels) == len(cells)):
        return False
    return own == {i: kind for i, kind in typed.items() if i < len(cells) and _kind(cells[i])}


def _has_second_header(rows: list[Row]) -> bool:
    typed = _typed_columns([row.cells for row in rows[1:]])
    if len(rows) < 3 or not typed:
        return False
    first = rows[0].cells
    cells = ["".join(first[i : i + 1]) for i in typed]
    kinds = ["text" if _UNIT_SIGN.fullmatch(cell) else _kind(cell) for cell in cells]
    strays = any(_kind("".join(row.cells[i : i + 1])) == "text" for row in rows[1:] for i in typed)
    # One word in one column of numbers is more likely a code, unless the row is otherwise bare.
    telling = kinds.count("text") > 1 or not all(first)
    return "text" in kinds and set(kinds) <= {"text", ""} and telling and not strays
