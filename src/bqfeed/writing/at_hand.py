"""Asks about staged rows in this process if they are here too, which saves the warehouse a job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from bqfeed.dialect import Dialect
from bqfeed.ports import PLAIN_TYPES, Staged, Warehouse


class Nearest(NamedTuple):
    dialect: Dialect
    # What stands after FROM.
    rows: str
    select: Callable[[str], list[Any]]


@contextmanager
def nearest(staged: Staged, warehouse: Warehouse, *, types: set[str]) -> Iterator[Nearest]:
    """`types` are those of the columns that the answer depends on."""
    if staged.at_hand is None or not types <= PLAIN_TYPES:
        yield Nearest(warehouse.dialect, staged.sql, warehouse.select)
        return
    engine = warehouse.engine()
    with engine.view("_bqfeed_at_hand", staged.at_hand) as view:
        yield Nearest(engine.dialect, view, engine.execute)
