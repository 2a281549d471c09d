"""Asks about staged rows in this process if they are here too, which saves the warehouse a job."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from bqfeed.dialect import Dialect
from bqfeed.ports import PLAIN_TYPES, Staged, Warehouse
from bqfeed.schema import Table


class Nearest(NamedTuple):
    dialect: Dialect
    # What stands after FROM.
    rows: str
    select: Callable[[str], list[Any]]
    # The same for the side table, if one was given.
    side: str = ""


@contextmanager
def nearest(
    staged: Staged, warehouse: Warehouse, *, types: set[str], side: Table | None = None
) -> Iterator[Nearest]:
    """`types` are those of the columns that the answer depends on."""
    is_here = staged.at_hand is not None and types <= PLAIN_TYPES
    glance = warehouse.glance(side, ()) if side and is_here else None
    if not is_here or (side and not glance):
        stored = warehouse.dialect.table(side.name) if side else ""
        yield Nearest(warehouse.dialect, staged.sql, warehouse.select, stored)
        return
    from bqfeed.arrow import arrow_table

    engine = warehouse.engine()
    with ExitStack() as stack:
        rows, stored = stack.enter_context(engine.view("_bqfeed_at_hand", staged.at_hand)), ""
        if side and glance:
            table = arrow_table(glance.rows, side.fields)
            stored = stack.enter_context(engine.view("_bqfeed_side", table))
        yield Nearest(engine.dialect, rows, engine.execute, stored)
