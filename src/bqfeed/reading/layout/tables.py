"""A file's tables, and the rows of the one that is wanted."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import dropwhile, islice, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from bqfeed.errors import DataError
from bqfeed.headers import key_of
from bqfeed.reading import limits
from bqfeed.reading.layout.body import NOTE, REPEAT, TOTAL, Body
from bqfeed.reading.layout.cells import Complain, Lookahead, Row, without_blanks
from bqfeed.reading.layout.headers import Table, find_table
from bqfeed.reading.layout.shapes import is_settings
from bqfeed.remedies import adding
from bqfeed.spec.models import Load

# How many rows are looked at to find a header.
HEAD_ROWS = 150
_ENDS_ROWS = 100
ABOVE = "above"
_NAMES = {
    ABOVE: ("row above the header", "rows above the header"),
    REPEAT: ("repeated header", "repeated headers"),
    TOTAL: ("total", "totals"),
    NOTE: ("row of notes", "rows of notes"),
}
_MOST_LISTED = 10
_ALL = slice(None)

Read = Callable[[], Iterator[Row]]


class Ends(NamedTuple):
    """What must be cut off a file for only data to be left."""

    lines_above: int
    footer: list[Row]
    left_out: Counter[str]


class Found(NamedTuple):
    number: int
    table: Table
    body: Body
    # Its data, which can be read only until the next table is asked for.
    rows: Iterator[Row]


class Layout:
    def __init__(self, read: Read, options: Load, known: set[str], complain: Complain) -> None:
        """`read` gives every row from the top. `known` holds the keys of the expected columns."""
        self._read, self._options, self._complain = read, options, complain
        # The expected header must not hide the tables above it, when one is to be chosen.
        self._known = set() if options.section else known
        self.left_out = Counter[str]()
        rows = Lookahead(self._filled_rows())
        if not (head := rows.peek(HEAD_ROWS)):
            raise complain("The file is empty.", "A file with no rows still needs its header.", 0)
        if len((widest := max(head, key=lambda row: len(row.cells))).cells) > limits.COLUMNS:
            message = f"The file has more than {limits.COLUMNS:,} columns."
            raise complain(message, "Check its `delimiter` and its line ends.", widest.line)
        self.table, self._above = self._first_in(rows)
        self._head = rows.peek(_ENDS_ROWS)
        # Whether those are all the rows under the header.
        self.is_whole = len(rows.peek(len(self._head) + 1)) == len(self._head)
        self._sides = _sides(self.table, self._head)
        if options.section:
            if not (chosen := next(filter(self._is_chosen, self._tables()), None)):
                raise self._choice(f'No table of the file is "{options.section}".')
            self.table = chosen.table
        elif self._sides:
            raise self._choice()
        if self.table.doubt:
            raise self.table.doubt

    def like(self, read: Read, complain: Complain) -> "Layout":
        """For another file with the same header."""
        other = copy(self)
        other._read, other._complain, other.left_out = read, complain, Counter()
        return other

    @property
    def remark(self) -> str:
        """What the last reading left out."""
        counts = (f"{n} {_NAMES[what][n > 1]}" for what in _NAMES if (n := self.left_out[what]))
        return f"Left out: {', '.join(listed)}." if (listed := list(counts)) else ""

    def _filled_rows(self, side: slice = _ALL) -> Iterator[Row]:
        skipped = self._options.skip_rows or 0
        rows: Iterable[Row] = dropwhile(lambda row: row.line <= skipped, self._read())
        if side != _ALL:
            rows = (row._replace(cells=row.cells[side], merged=()) for row in rows)
        return without_blanks(rows)

    def _first_in(self, rows: Lookahead) -> tuple[Table, int]:
        """Takes the rows above its data. Also returns how many were above its header."""
        options, above = self._options, 0
        while True:
            head = rows.peek(HEAD_ROWS)
            table = find_table(head, options, self._known, self._complain)
            below = head[table.start :]
            is_given = table.is_known or options.skip_rows is not None or options.header is False
            end = None if is_given else table.shape.next_table(below, len(below))
            # Rows of words right under a header may be more of it.
            if table.doubt and end is not None and end < 3 and _is_as_wide(table, below[: end + 2]):
                end = None
            if end is None or not _is_preamble(head[table.top : table.start + end], below[end:]):
                rows.drop(table.start)
                return table, above + table.top
            rows.drop(table.start + end)
            above += table.start + end

    def _tables(self) -> Iterator[Found]:
        number = 0
        for side in self._sides or [_ALL]:
            read = partial(self._filled_rows, side)
            rows = Lookahead(self._without_footer(read()))
            while rows.peek(1):
                table, _ = self._first_in(rows)
                body, number = self._body(table, read), number + 1
                yield Found(number, table, body, data := body.data(rows))
                deque(data, maxlen=0)

    def _body(self, table: Table, read: Read) -> Body:
        def read_again() -> Iterator[Row]:
            return dropwhile(lambda row: row.line <= table.last_line_above, read())

        return Body(table.shape, self._options, read_again, self._complain)

    def _without_footer(self, rows: Iterator[Row]) -> Iterator[Row]:
        if not (count := self._options.skip_footer):
            return rows

        def delayed() -> Iterator[Row]:
            waiting = deque(islice(rows, count))
            for row in rows:
                waiting.append(row)
                yield waiting.popleft()

        return delayed()

    def _is_chosen(self, found: Found) -> bool:
        wanted = self._options.section
        is_number = wanted.isdecimal() and len(wanted) < 4
        return int(wanted) == found.number if is_number else key_of(wanted) in _names(found.table)

    def data(self) -> Iterator[Row]:
        if self._options.section:
            yield from self._chosen_data()
            return
        body, above = self._body(self.table, self._filled_rows), self.table.last_line_above
        rows = Lookahead(
            self._without_footer(dropwhile(lambda r: r.line <= above, self._filled_rows()))
        )
        yield from body.data(rows)
        if rows.peek(1):
            raise self._choice()
        self.left_out = body.left_out + Counter({ABOVE: self._above})

    def _chosen_data(self) -> Iterator[Row]:
        left_out = Counter[str]()
        for found in filter(self._is_chosen, self._tables()):
            if found.table.shape.headers != self.table.shape.headers:
                raise self._choice(f'"{self._options.section}" is in several of its tables.')
            yield from found.rows
            left_out += found.body.left_out
        self.left_out = left_out

    def _choice(self, problem: str = "") -> DataError:
        tables = [found.table for found in islice(self._without_doubts()._tables(), 200)]
        listed = "; ".join(
            f"{', '.join(filter(None, table.shape.headers[:3]))[:60]} at {table.line}"
            for table in tables[:_MOST_LISTED]
        )
        ways = []
        for number, table in enumerate(tables[:_MOST_LISTED], 1):
            others = {name for other in tables if other is not table for name in _names(other)}
            own = (
                name
                for name in (*table.shape.headers, table.title)
                if name and not name.isdecimal()
            )
            name = next((name for name in own if key_of(name) not in others), number)
            first = max(table.shape.headers, key=bool)[:40]
            ways.append(adding(f"To read the one with {first} at {table.line}", section=name))
        if len({tuple(table.shape.headers) for table in tables}) == 1 < len(tables):
            ways.insert(
                0, adding("To read them all", section=max(tables[0].shape.headers, key=bool))
            )
        count = f"{len(tables)} table{'s' * (len(tables) != 1)}"
        return self._complain(f"{problem} The file has {count}: {listed}.".lstrip(), ways, 0)

    def _without_doubts(self) -> "Layout":
        layout = copy(self)
        layout._options, layout._known = replace(self._options, totals="skip"), set()
        return layout

    def ends(self, tail: Sequence[Row] | None) -> Ends | None:
        """From the head and the last rows, if those are known. None if a cut would not do."""
        table, head = self.table, self._head
        if self._options.section or (
            self._options.skip_footer and tail is None and not self.is_whole
        ):
            return None
        body = self._body(table, self._filled_rows)
        rows, joint = list(head), None
        if not self.is_whole:
            # An ordinary row stands for all that is not seen, and keeps the two ends apart.
            last = max((at for at, row in enumerate(head) if table.shape.takes(row)), default=None)
            if last is None:
                return None
            joint = head[last]
            seen = without_blanks([joint._replace()] if tail is None else tail)
            if not (ending := list(dropwhile(lambda row: not table.shape.takes(row), seen))):
                return None
            rows = [*head[: last + 1], *ending]
        cut = len(rows) - (self._options.skip_footer or 0)
        unread, kept = Lookahead(rows[: max(cut, 0)]), set[int]()
        for row in body.data(unread):
            kept.add(id(row))
            if row is joint:
                body.totals.tally.forget()
        places = [at for at, row in enumerate(rows) if id(row) in kept]
        if (
            unread.peek(1)
            or body.totals.suspects_groups
            or len(places) != (places[-1] + 1 - places[0] if places else len(rows))
        ):
            return None
        first, end = (places[0], places[-1] + 1) if places else (0, 0)
        if (
            any(row.fault for row in rows[first:end])
            or sum(body.left_out.values()) != first + cut - end
        ):
            return None
        above = rows[first].line - 1 if first else table.last_line_above
        return Ends(above, rows[end:], body.left_out + Counter({ABOVE: self._above}))


def _names(table: Table) -> set[str]:
    return {key_of(name) for name in (*table.shape.headers, table.title) if name}


def _is_as_wide(table: Table, rows: list[Row]) -> bool:
    is_attached = not any(row.is_set_apart for row in rows)
    return is_attached and max(max(row.filled) for row in rows) + 1 == table.shape.width


def _is_preamble(first: list[Row], rest: list[Row]) -> bool:
    """Whether a small table only describes the one below it."""
    own, other = (max(len(row.filled) for row in rows) for rows in (first, rest[:3]))
    is_attached = not any(row.is_set_apart for row in rest[:2])
    if sum(len(row.filled) > 1 for row in first) <= 2:
        return own < other or is_attached
    return own <= other and (is_settings(first) or (own <= 2 < other and is_attached))


def _sides(table: Table, rows: list[Row]) -> list[slice]:
    """Tables side by side have an empty column between them, and their own heights or names."""
    headers, shape = table.shape.headers, table.shape
    used = set[int]().union(*(row.filled for row in rows))
    gaps = [at for at, name in enumerate(headers) if not name and at not in used]
    edges = [-1, *gaps, len(headers)]
    sides = [slice(a + 1, b) for a, b in pairwise(edges) if b - a > 1]
    if (
        len(sides) < 2
        or not any(headers)
        or any(s.stop - s.start < 2 or s.start in shape.numbers[1:] for s in sides)
    ):
        return []
    fills = [[any(row.cells[side]) for row in rows] for side in sides]
    is_solid = all(any(fill) and fill == sorted(fill, reverse=True) for fill in fills)
    has_own_names = len({headers[side.start] for side in sides}) < len(sides)
    return sides if has_own_names or (is_solid and len(set(map(sum, fills))) > 1) else []
