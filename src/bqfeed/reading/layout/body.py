"""Sifts the rows under a header: data, totals, notes, and the start of another table."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from bqfeed.reading.layout import words
from bqfeed.reading.layout.cells import Complain, Lookahead, Row, kind
from bqfeed.reading.layout.shapes import Shape
from bqfeed.reading.layout.totals import AMONG, FIRST, LAST, Totals
from bqfeed.spec.models import Load

# The most rows of totals and notes that can stand together, and how far is looked past them.
_MOST_ODD, _AHEAD = 300, 40
TOTAL, NOTE, REPEAT = "total", "note", "repeated header"


class Body:
    def __init__(
        self,
        shape: Shape,
        options: Load,
        read_again: Callable[[], Iterable[Row]],
        complain: Complain,
    ) -> None:
        """`read_again` gives the rows from the first under the header."""
        self._shape, self._complain = shape, complain
        # skip_footer: 0 says that the last rows are data, whatever they look like.
        self._has_footer = options.skip_footer != 0
        self.totals = Totals(shape, options.totals, lambda: self._own(read_again()), complain)
        self.left_out = Counter[str]()

    def _own(self, rows: Iterable[Row]) -> Iterator[Row]:
        for run, _ in self._runs(Lookahead(rows)):
            yield from run

    def _runs(self, rows: Lookahead) -> Iterator[tuple[list[Row], bool | None]]:
        """Each ordinary row, with None; and odd ones together, with whether they are the last."""
        is_ordinary = self._shape.is_ordinary
        for row in rows:
            if is_ordinary(row.cells):
                yield [row], None
                continue
            run, size = [row], 0
            for following in rows:
                size += len(following.raw)
                if is_ordinary(following.cells) or len(run) == _MOST_ODD or size > 1 << 20:
                    rows.put_back([following])
                    break
                run.append(following)
            start = None
            if not all(map(self._shape.is_within, run)):
                start = self._shape.next_table([*run, *rows.peek(_AHEAD)], len(run))
            if start is not None:
                rows.put_back(run[start:])
                yield run[:start], True
                return
            yield run, not rows.peek(1)

    def data(self, rows: Lookahead) -> Iterator[Row]:
        """Takes rows up to the next table, if there is one."""
        add, is_first = self.totals.tally.add, True
        for run, is_last in self._runs(rows):
            if is_last is None:
                add(run[0].cells)
                yield run[0]
            else:
                yield from self._sift(run, is_first, is_last)
            is_first = False

    def _sift(self, run: list[Row], is_first: bool, is_last: bool) -> Iterator[Row]:
        shape, totals = self._shape, self.totals
        end = len(run)
        while is_last and end and (totals.may_be(run[end - 1]) or not shape.takes(run[end - 1])):
            end -= 1
        is_apart = False
        for at, row in enumerate(run):
            place = LAST if at >= end else FIRST if is_first else AMONG
            is_apart |= row.is_set_apart
            if what := self._other_than_data(row, place, is_apart):
                self.left_out[what] += 1
                totals.tally.mark()
                is_apart = True
                continue
            is_first = is_apart = False
            totals.tally.add(row.cells)
            yield self._checked(row)

    def _other_than_data(self, row: Row, place: int, is_apart: bool) -> str:
        shape = self._shape
        if place == LAST and not self._has_footer:
            return ""
        if shape.width > 1 and row.cells[: shape.width] == shape.headers:
            return REPEAT
        if self.totals.is_total(row, place, is_apart=is_apart):
            return TOTAL
        return NOTE if place == LAST and self._is_note(row, is_apart) else ""

    def _is_note(self, row: Row, is_apart: bool) -> bool:
        shape, first = self._shape, min(row.filled)
        text = " ".join(cell for cell in row.cells if cell)
        is_cut_short = kind(row.cells[first]) == shape.typed.get(first) and not (
            is_apart and shape.has_words_for_values(row._replace(cells=["", *row.cells[1:]]))
        )
        if shape.width == 1 or shape.takes(row) or words.is_failure(text):
            return False
        if is_cut_short:
            # A footnote may have its number in a cell of its own.
            return is_apart and len(row.filled) == 2 and len(text.split()) > 6
        is_short = len(row.cells) < shape.width
        is_misplaced = first in shape.typed or any(row.cells[shape.width :])
        if row.is_rule or (
            len(row.filled) <= 2 and words.is_note(text) and not shape.has_labels_like_notes
        ):
            return True
        if is_apart:
            return (
                is_short or is_misplaced or shape.has_words_for_values(row) or len(text.split()) > 2
            )
        least = 5 if first in shape.typed else 2 * shape.most_words(first) + 4
        return len(row.filled) == 1 and len(text.split()) >= least

    def _checked(self, row: Row) -> Row:
        """A heading among the rows would turn a column of numbers or dates into text."""
        shape = self._shape
        if not row.fault and len(row.filled) == 1 and len(row.cells) >= shape.width > 2:
            if (at := min(row.filled)) in shape.witnesses and kind(row.cells[at]) == "text":
                fault = self._complain("The row is a heading or a note, not data.", "", row.line)
                return row._replace(fault=fault)
        return row
