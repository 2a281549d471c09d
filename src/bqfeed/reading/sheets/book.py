"""What a workbook gives, whichever library reads it."""

import datetime as dt
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol


class Merge(NamedTuple):
    """A merged cell's rows and columns, from 0 and inclusive."""

    top: int
    left: int
    bottom: int
    right: int


class Unknown(NamedTuple):
    """A formula that was saved without its result."""

    cell: str
    formula: str


class Book(Protocol):
    # Whether each sheet is shown, by its title.
    sheets: dict[str, bool]

    def values(self, title: str) -> Iterator[list[Any]]:
        """Every row from the first, each from column A. An empty cell is ""."""

    def merges(self, title: str) -> Sequence[Merge]: ...


def is_named(title: str, wanted: str) -> bool:
    return title.strip().casefold() == wanted.strip().casefold()


def text_of(value: Any, decimal: str) -> str:
    if type(value) is str:
        return value.strip(" ")
    if type(value) is float:
        is_whole = value.is_integer() and abs(value) < 2**53
        return str(int(value)) if is_whole else repr(value).replace(".", decimal)
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, dt.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:02.8g}"
    if isinstance(value, Unknown):
        return value.formula
    return str(value).lower() if isinstance(value, bool) else str(value)
