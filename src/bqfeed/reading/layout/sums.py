"""Adds up columns of numbers as they are written, to tell whether a row is their total."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bqfeed.reading.layout.cells import kind

# Rows are added up only when a total is suspected, so this many cells are kept till then.
_MOST_WAITING = 40_000
_MOST_MARKS, _MOST_LATEST = 30, 100
_NOT_DIGITS = {".": re.compile(r"[^\d.]"), ",": re.compile(r"[^\d,]")}
_FORMULA = re.compile(r"=(SUM|SUBTOTAL)\(")


def readings(cell: str) -> tuple[float, float]:
    """Its value with a decimal point, and with a decimal comma."""
    if kind(cell) != "number":
        return 0.0, 0.0
    sign = -1 if cell[0] in "(\u2212" or "-" in cell[:3] or cell[-1] == "-" else 1
    digits, _, exponent = cell.lower().partition("e")
    values = []
    for mark, others in _NOT_DIGITS.items():
        plain = others.sub("", digits).replace(mark, ".")
        try:
            values.append(sign * float(f"{plain}e{exponent or 0}"))
        except ValueError:
            values.append(0.0)
    return values[0], values[1]


class Sums(NamedTuple):
    rows: int
    # Three for each column: its sum by either decimal mark, and how many values went into it.
    values: list[float]

    @classmethod
    def of(cls, rows: Iterable[list[str]], columns: Sequence[int]) -> "Sums":
        count, values = 0, [0.0] * (3 * len(columns))
        for cells in rows:
            count += 1
            for place, at in enumerate(columns):
                if at < len(cells) and cells[at]:
                    point, comma = readings(cells[at])
                    for offset, value in enumerate((point, comma, bool(point))):
                        values[3 * place + offset] += value
        return cls(count, values)

    def plus(self, other: "Sums", times: int = 1) -> "Sums":
        values = [a + times * b for a, b in zip(self.values, other.values, strict=True)]
        return Sums(self.rows + times * other.rows, values)

    def digits_in_common(self, cells: list[str], columns: Sequence[int]) -> int:
        """How many digits the row has in the columns where it is the sum."""
        found, is_of_several = [], False
        for place, at in enumerate(columns):
            cell = cells[at] if at < len(cells) else ""
            if _FORMULA.match(cell):
                return 9
            pairs = zip(readings(cell), self.values[3 * place : 3 * place + 2], strict=True)
            # Each row may have been rounded.
            decimals = re.search(r"[.,](\d{1,2})\D*$", cell)
            slack = self.rows / 2 / 10 ** len(decimals[1] if decimals else "")
            if any(a and abs(a - b) <= min(slack + abs(a) / 1e9, abs(a) / 1000) for a, b in pairs):
                found.append(len(re.sub(r"\D", "", cell).lstrip("0")))
                is_of_several |= self.values[3 * place + 2] > 1
        # Any row is the sum of one that equals it.
        return sum(found) if is_of_several or len(found) > 1 else 0


class Tally:
    """The sums of the rows so far: since the first, and since each of the last totals."""

    def __init__(self, columns: Sequence[int], width: int) -> None:
        self._columns, self._most = columns, max(200, _MOST_WAITING // width)
        self._waiting: list[list[str]] = []
        self._sums = self._nothing = Sums.of((), columns)
        self._marks: deque[Sums] = deque(maxlen=_MOST_MARKS)
        self.has_all = True
        self.latest: deque[list[str]] = deque(maxlen=_MOST_LATEST)

    def add(self, cells: list[str]) -> None:
        self.latest.append(cells)
        self._waiting.append(cells)
        if len(self._waiting) > self._most:
            self.forget()

    def forget(self) -> None:
        self._waiting.clear()
        self._marks.clear()
        self.has_all = False

    def mark(self) -> None:
        self._marks.append(self._so_far())

    def _so_far(self) -> Sums:
        self._sums = self._sums.plus(Sums.of(self._waiting, self._columns))
        self._waiting.clear()
        return self._sums

    def digits_in_common(self, cells: list[str]) -> int:
        starts = [*self._marks, *[self._nothing] * self.has_all]
        spans = (self._so_far().plus(start, -1) for start in starts)
        return max((span.digits_in_common(cells, self._columns) for span in spans), default=0)
