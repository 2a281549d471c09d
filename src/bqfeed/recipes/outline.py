"""Follows a recipe's columns as far as feeds.yaml alone can tell."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bqfeed.options import Place
from bqfeed.recipes.frame import Fault, Frame
from bqfeed.recipes.transform import Transform


class _Unseen:
    """A catalog that knows no data."""

    def __init__(self, note_table: Callable[[str], object]) -> None:
        self._note_table = note_table

    def table(self, name: str) -> str:
        self._note_table(name)
        return name

    def fields(self, select: str) -> None:
        return None

    def values(self, select: str) -> None:
        return None


class Outline(NamedTuple):
    expressions: list[tuple[Place, str]]
    faults: list[Fault]
    # The result's columns, if all are known.
    names: list[str]


def outline(
    transforms: Sequence[Transform], names: Sequence[str], note_table: Callable[[str], object]
) -> Outline:
    """`names` are the source's columns, if known. `note_table` hears of each other table."""
    frame, faults = Frame("", _Unseen(note_table), names), []
    for index, transform in enumerate(transforms):
        frame.begin(index, transform.kind())
        try:
            transform.apply(frame)
        except Fault as fault:
            faults.append(fault)
            frame.lose_track()
    return Outline(frame.expressions, faults, [] if frame.is_open else frame.names)
