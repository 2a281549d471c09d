"""What a table's rows are like, and so which rows are unlike them."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from bqfeed.reading.layout import words
from bqfeed.reading.layout.cells import Row, is_year, kind, typed_columns

# How many rows, and how many cells, show what a table is like.
_SAMPLE_ROWS, _SAMPLE_CELLS = 40, 4000


def block_at(rows: Sequence[Row], start: int, most: int = 0) -> list[Row]:
    """Some rows from there on, as far as a gap after which they are of another sort."""
    block: list[Row] = []
    for row in islice(rows, start, start + (most or _SAMPLE_ROWS)):
        if block and row.is_set_apart and not _are_alike(row, block[-1]):
            break
        block.append(row)
        if not most and len(block) >= 5 and len(block) * len(row.cells) > _SAMPLE_CELLS:
            break
    return block


def _has_values(row: Row) -> bool:
    return any(kind(cell) in ("number", "moment") for cell in row.cells)


def _are_alike(row: Row, earlier: Row) -> bool:
    if len(earlier.filled) == 1 < len(earlier.cells):  # it is under a heading
        return True
    is_as_full = len(row.filled) * 2 > len(earlier.filled) and len(row.cells) == len(earlier.cells)
    return is_as_full and _has_values(row) >= _has_values(earlier)


def names_columns(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row is evidently a header of the rows below it."""
    named = row.filled
    if len(named) < 2 or any(kind(c) == "number" and not is_year(c) for c in row.cells):
        return False
    within = [each for each in below if not any(each.cells[len(row.cells) :])]
    used = set[int]().union(*(each.filled for each in within))
    if len(within) * 2 <= len(below) or len(named & used) * 2 <= len(used) or len(used) < 2:
        return False
    if typed := {at: each for at, each in typed_columns(within).items() if at in named}:
        return all(
            kind(row.cells[at]) != each or (at > 0 and is_year(row.cells[at]))
            for at, each in typed.items()
        ) and not all(is_year(row.cells[at]) == is_year(within[0].cell(at)) is True for at in typed)
    is_even = all(len(r.cells) == len(row.cells) and len(r.filled) > 2 for r in below[:3])
    return is_even and len(below) >= 3 and len({row.cells[at] for at in named}) == len(named) > 2


def total_label_of(row: Row) -> tuple[int, str]:
    """The column of the row's label, and how surely that is a total's."""
    texts = list(islice((at for at, cell in enumerate(row.cells) if kind(cell) == "text"), 3))
    if texts and (label := words.total_label(row.cells[texts[0]])):
        return texts[0], label
    # After the name of its group, only the word itself is telling.
    later = (at for at in texts[1:] if words.is_total(row.cells[at]))
    return next(((at, words.BARE) for at in later), (texts[0] if texts else 0, ""))


class Shape:
    def __init__(self, headers: list[str], rows: Sequence[Row]) -> None:
        """`rows` are the first under the header, and may hold totals and notes."""
        self.headers, self.width = headers, len(headers)
        self.sample = [
            row
            for row in rows
            if len(row.cells) >= self.width
            and len(row.filled) >= min(2, self.width)
            and row.cells[: self.width] != headers
            and not total_label_of(row)[1]
        ]
        self.labels_seen = [
            row.cells[at] for row in rows for at, label in [total_label_of(row)] if label
        ]
        typed = typed_columns(self.sample)
        self.typed = {at: each for at, each in typed.items() if at < self.width}
        self.sample = [row for row in self.sample if len(self._words_for_values(row)) < 3]
        self.numbers = [at for at, each in self.typed.items() if each == "number"]
        kinds = [[kind(row.cells[at]) for row in self.sample] for at in range(self.width)]
        # One row that lacks a value may be a total.
        gaps = max(1, len(self.sample) // 10)
        self.filled = [at for at, own in enumerate(kinds) if any(own) and own.count("") <= gaps]
        # The columns that say what a row is about; the first of them is empty in a bare total.
        self.labels = [at for at in self.filled if at not in self.numbers]
        texts = [at for at in self.labels if at not in self.typed]
        self.anchor = next(iter(texts or self.labels or self.filled), 0)
        # Typed columns with no word in them, where a word therefore tells of a row that is no data.
        self.witnesses = sorted(
            (at for at in self.typed if "text" not in kinds[at]),
            key=lambda at: (at not in self.filled, at not in self.numbers),
        )
        # Where a total would have its label.
        self.named = sorted({0, *texts[:3]})
        self._digits = [at for at in self.witnesses[:1] if at in self.filled]
        self._usual_count = min((len(row.filled) for row in self.sample), default=self.width)

    @cached_property
    def key(self) -> str:
        """Equal among tables whose rows are told from odd ones in the same way."""
        return repr((self.headers, self.witnesses[:4], self.named, list(self.typed)))

    def is_ordinary(self, cells: list[str]) -> bool:
        """A quick test, which most rows of data pass and no other row does."""
        width = self.width
        if len(cells) != width and (len(cells) < width or any(cells[width:])):
            return False
        for at in self.filled:
            if not cells[at]:
                return False
        for at in self._digits:
            if cells[at] >= ":":  # it starts with no digit or sign
                return False
        if not self._digits and (cells[:width] == self.headers or len(self.filled) < 2):
            return width == 1
        for at in self.named:
            if (cell := cells[at]) >= ":":
                if words.may_be_total(cell) or (at in self.typed and kind(cell) == "text"):
                    return False
            elif cell[:1] in "-*" and cell and at not in self.typed:
                return False
        return True

    def has_words_for_values(self, row: Row) -> bool:
        """Whether it has words where the table has numbers and dates, and none of those."""
        kinds = {kind(row.cell(at)) for at in self.typed} - {""}
        return kinds == {"text"}

    def _words_for_values(self, row: Row) -> set[str]:
        return (
            {row.cell(at) for at in self.typed if row.cell(at)}
            if self.has_words_for_values(row)
            else set()
        )

    def is_within(self, row: Row) -> bool:
        """A quick test that no header of another table passes."""
        is_even = len(row.cells) >= self.width and not any(row.cells[self.width :])
        return (
            is_even
            and not row.is_set_apart
            and any("" < row.cells[at] < ":" for at in self.numbers)
        )

    @property
    def has_labels_like_notes(self) -> bool:
        return any(words.is_note(row.cells[0]) for row in self.sample)

    def most_words(self, column: int) -> int:
        return max((len(row.cell(column).split()) for row in self.sample), default=0)

    def takes(self, row: Row) -> bool:
        """Whether it could be a row of data, if perhaps a poor one."""
        if len(row.cells) < self.width or any(row.cells[self.width :]):
            return False
        is_full = len(row.filled) >= min(self._usual_count, self.width // 2 + 1)
        return is_full and not self.has_words_for_values(row)

    def next_table(self, rows: Sequence[Row], among: int) -> int | None:
        """Where another table starts, with its title, if its header is in the first `among`."""
        for at, row in enumerate(islice(rows, among)):
            if self.width > 1 and not self.is_ordinary(row.cells) and self._starts(rows, at):
                has_title = (
                    at and not row.is_set_apart and len(rows[at - 1].filled) < len(row.filled)
                )
                is_own = has_title and (rows[at - 1].is_set_apart or len(rows[at - 1].filled) == 1)
                return at - bool(is_own)
        return None

    def _starts(self, rows: Sequence[Row], at: int) -> bool:
        row = rows[at]
        is_titled = at > 0 and len(rows[at - 1].filled) == 1 and not self.takes(rows[at - 1])
        if row.cells[: self.width] == self.headers:
            return is_titled and at + 1 < len(rows)
        if self.takes(row) and not (row.is_set_apart and len(row.filled) < self._usual_count):
            return False
        if not names_columns(row, below := block_at(rows, at + 1)):
            return False
        extent = max(row.filled) + 1
        if extent < self.width and (is_settings([row, *below]) or len(below) + extent < 4):
            return False
        if extent != self.width and not self.takes(below[0]):
            return len(below[0].cells) == len(row.cells) or row.is_set_apart
        is_double_spaced = len(below) > 1 and all(each.is_set_apart for each in below)
        if is_titled or (row.is_set_apart and not is_double_spaced):
            return True
        is_under_data = bool(self.sample) and self.sample[0].line < row.line
        return is_under_data and len(self._words_for_values(row)) > 2


def is_settings(rows: Sequence[Row]) -> bool:
    """Whether these are names with their values, such as an account's balances."""
    names = [row.cells[min(row.filled)] for row in rows]
    if sum(name.endswith(":") for name in names) * 2 >= len(names):
        return True
    if max(len(row.filled) for row in rows) > 3:
        return False
    values = {kind(row.cells[max(row.filled)]) for row in rows[1:] if len(row.filled) == 2}
    return len(values - {""}) > 1 or sum(words.is_setting(n) for n in names) * 2 > len(names)
