"""Tells a row that sums up others from one that only looks so."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

from bqfeed.errors import DataError
from bqfeed.reading.layout import words
from bqfeed.reading.layout.cells import Complain, Row, kind
from bqfeed.reading.layout.shapes import Shape, total_label_of
from bqfeed.reading.layout.sums import Sums, Tally, readings
from bqfeed.remedies import adding

# A sum of so many digits is not met by chance.
_TELLING = 3
FIRST, AMONG, LAST = range(3)


def _offsets(values: list[float]) -> bool:
    return abs(sum(values)) < 0.99 * sum(map(abs, values))


class Totals:
    def __init__(
        self,
        shape: Shape,
        choice: str | None,
        read_again: Callable[[], Iterable[Row]],
        complain: Complain,
    ) -> None:
        """`choice` is the user's. `read_again` gives all of the table's rows, totals included."""
        self._shape, self._choice = shape, choice
        self._read_again, self._complain = read_again, complain
        self.tally = Tally(shape.numbers, shape.width)
        # Whether the last row is as large as a total, but not that of all the rows.
        self.suspects_groups = False
        # "Total" can also be one of a column's values, beside "Men" and "Women".
        seen = Counter(label.casefold() for label in shape.labels_seen)
        self._values = {label for label, count in seen.items() if count > 1}

    def may_be(self, row: Row) -> bool:
        shape = self._shape
        return bool(total_label_of(row)[1] or (shape.filled and not kind(row.cell(shape.anchor))))

    def is_total(self, row: Row, place: int, *, is_apart: bool) -> bool:
        """`is_apart` says that a gap or another total stands above it."""
        shape = self._shape
        if self._choice == "load" or shape.width == 1:
            return False
        at, label = total_label_of(row)
        others = [i for i in shape.labels if i != at and kind(row.cell(i))]
        gaps = [i for i in shape.filled if not kind(row.cell(i))]
        # Statistics have gaps in their figures, so among the rows those tell nothing.
        is_unlike = len(row.cells) < shape.width or any(
            place != AMONG or i == 0 or i in shape.labels for i in gaps
        )
        if not label:
            return shape.anchor in gaps and self._judge_unlabelled(row, place, len(gaps), is_apart)
        if at in shape.typed or (self._choice == "skip" and label != words.LOOSE):
            return True
        if label == words.OUTRIGHT:
            return is_unlike or (place != AMONG and not others) or self._digits(row, place) > 0
        if label == words.LOOSE:
            is_plain = is_unlike and not others and place != AMONG
            if is_plain and (is_apart or len(row.cells) < shape.width or self._is_largest(row)):
                return True
            return self._digits(row, place) >= (1 if is_unlike and not others else _TELLING)
        return (is_unlike and not others) or self._judge_bare(
            row, at, place, bool(others), is_unlike
        )

    def _judge_unlabelled(self, row: Row, place: int, gaps: int, is_apart: bool) -> bool:
        """A row of data may lack its name too, and small numbers add up by chance."""
        kinds = [kind(cell) for cell in row.cells]
        if place == LAST and is_apart and gaps > 1 and {*kinds} == {"", "number"} and not kinds[0]:
            return True
        digits = self._digits(row, place)
        if kinds[0] == "number":  # it is an id, unless it adds up as well as the rest
            rest = self._digits(row._replace(cells=["", *row.cells[1:]]), place)
            return digits > rest > 0 and digits > _TELLING
        if place == AMONG:
            return digits >= _TELLING + 3 * bool(kinds[0])
        if digits == _TELLING - 1 and len(self._shape.sample) < 5 and self._choice is None:
            raise self._doubt(row, "It has no label, and is the sum of the others.")
        return digits >= _TELLING - 1

    def _judge_bare(self, row: Row, at: int, place: int, has_others: bool, is_unlike: bool) -> bool:
        """For "Total" in a row that is much like the rest."""
        value, digits = row.cells[at].casefold(), self._digits(row, place)
        if digits and is_unlike:
            return True
        if place == AMONG or value in self._values:
            if digits >= _TELLING and place != FIRST:
                raise self._doubt(row, "It adds up the rows above it, but more rows follow.")
            self._values.add(value)
            return False
        if not digits and not has_others and self._is_largest(row):
            raise self._doubt(row, "But the other rows do not add up to it.")
        return digits > (_TELLING - 1) * has_others

    def _doubt(self, row: Row, reason: str) -> DataError:
        ways = (
            adding("To leave out such rows", totals="skip"),
            adding("If they are data", totals="load"),
        )
        return self._complain(f"This row looks like a total. {reason}", ways, row.line)

    def _is_largest(self, row: Row) -> bool:
        sample, columns = self._shape.sample, self._shape.numbers
        beaten = [
            at
            for at in columns
            if all(readings(row.cell(at))[0] > readings(each.cells[at])[0] for each in sample)
        ]
        return len(sample) > 1 and len(beaten) * 2 > len(columns)

    def _digits(self, row: Row, place: int) -> int:
        """How many digits show it to be a sum of the rows above or, if it is first, below."""
        columns = self._shape.numbers
        digits = 0 if place == FIRST else self.tally.digits_in_common(row.cells)
        is_open = place == FIRST or (place == LAST and not self.tally.has_all)
        if digits or not (is_open and self._may_sum_all(row)):
            return digits
        own = Sums.of([] if total_label_of(row)[1] else [row.cells], columns)
        digits = self._all.plus(own, -1).digits_in_common(row.cells, columns)
        self.suspects_groups |= place == LAST and not digits
        return digits

    def _may_sum_all(self, row: Row) -> bool:
        """Spares reading a large file for a row that its first or its last rows outweigh."""
        first = [each.cells for each in self._shape.sample if each.line != row.line]
        for at in self._shape.numbers if first else ():
            for way, own in enumerate(readings(row.cell(at))):
                ends = [
                    [readings(cells[at])[way] for cells in rows if at < len(cells)]
                    for rows in (first, self.tally.latest)
                ]
                values = [value for end in ends for value in end]
                # Where gains and losses offset each other, the sum can be of any size.
                is_offset = any(map(_offsets, (*ends, values)))
                if own and (is_offset or abs(own) >= max(abs(sum(end)) for end in ends) * 0.999):
                    return True
        return any(cell.startswith("=") for cell in row.cells)

    @cached_property
    def _all(self) -> Sums:
        shape = self._shape
        rows = (
            row.cells
            for row in self._read_again()
            if shape.is_ordinary(row.cells) or not total_label_of(row)[1]
        )
        return Sums.of(rows, shape.numbers)
