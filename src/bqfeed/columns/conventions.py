"""Settles what a value alone cannot: the decimal mark in 2.644, and the order in 03/04/2025."""

from collections.abc import Iterable, Mapping

from bqfeed.columns.candidates import Input
from bqfeed.columns.conversion import MISSING, Path, Seen
from bqfeed.columns.notations.moments import DAY_FIRST, MONTH_FIRST
from bqfeed.columns.notations.notation import Notation
from bqfeed.spec.models import Load

# For each scalar of one input, an example of each sort of value in it.
Evidence = dict[Path, dict[Seen, str]]
MARKS, ORDERS = frozenset(".,"), frozenset((DAY_FIRST, MONTH_FIRST))


class Conventions:
    def __init__(
        self,
        evidence: Mapping[Input, Evidence],
        notations: Mapping[str, Notation],
        options: Load | None,
        remembered: Iterable[str],
    ) -> None:
        self._evidence = evidence
        self._notations = notations
        self._remembered = set(remembered)
        self._given = (
            {options.decimal_mark, *map(_order_of, options.date_format)} if options else set()
        )
        self._in_file = {
            input: set().union(*map(self._proven, found.values()))
            for input, found in evidence.items()
        }
        self._in_batch: set[str] = set().union(*self._in_file.values())

    def _proven(self, column: Iterable[Seen]) -> set[str]:
        """What only one reading allows, in a column that is not plain text."""
        notations = [
            self._notations.get(seen.notation) for seen in column if seen.notation != MISSING
        ]
        if not all(notations):
            return set()
        return {
            next(iter(n.rewrites))
            for n in notations
            if n and len(n.rewrites) == 1 and (n.is_on_request or not n.needs)
        } - {""}

    def of(self, input: Input, path: Path, choices: frozenset[str]) -> str:
        """The mark or order for one column of one input, or "" if nothing settles it."""
        column = self._evidence[input].get(path, {})
        own = [self._proven(column), self._in_file[input]]
        if choices is MARKS:
            # "1,338" beside 327 in a comma-separated file is thousands. A column of such values
            # alone may as well be three decimals.
            notations = {seen.notation for seen in column}
            is_usual = "comma or thousands" not in notations or "whole" in notations
            usual = {input.usual_decimal} if is_usual else set()
            # A workbook's text cells may have another mark than its numbers.
            typed = set() if "point or thousands" in notations or self._given & MARKS else own[0]
            clues = [
                typed,
                {input.decimal},
                self._given,
                *own,
                self._remembered,
                self._in_batch,
                usual,
            ]
        else:
            # A supplier who changes the order makes every later date doubtful, so memory is firm.
            clues = [self._given, self._remembered, *own, self._in_batch]
        for clue in clues:
            if len(found := clue & choices) == 1:
                return found.pop()
        return ""

    @property
    def is_divided(self) -> bool:
        """Whether the batch shows both marks or both orders, so no file can stand for another."""
        return self._in_batch >= MARKS or self._in_batch >= ORDERS

    def to_remember(self) -> list[str]:
        """Both marks, once both were seen, so that neither is assumed again."""
        orders = self._remembered & ORDERS or self._in_batch & ORDERS
        return sorted(orders | ((self._remembered | self._in_batch) & MARKS))


def _order_of(format: str) -> str:
    day, month, year = (format.lower().find(directive) for directive in ("%d", "%m", "%y"))
    if min(day, month) < 0 or year < day:
        return ""
    return DAY_FIRST if day < month else MONTH_FIRST
