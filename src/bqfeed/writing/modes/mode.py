"""What every write mode says of itself, and what it is given to do its work."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct

from bqfeed.errors import Error, suggest
from bqfeed.headers import key_of
from bqfeed.ports import Staged, Warehouse
from bqfeed.schema import Field, Table, find

if TYPE_CHECKING:
    from bqfeed.columns.inference import ColumnPlan
    from bqfeed.writing.edits import Edits
    from bqfeed.writing.target import Target


class Earlier(Struct, frozen=True):
    """An earlier version of a file or result of a query, whose rows are to go."""

    label: str
    rank: str = ""
    commit: int = 0


class Change(Struct):
    plan: ColumnPlan
    # The plan's staged columns, and those that `Target.marks` names.
    staged: Staged
    earlier: Sequence[Earlier] = ()
    # Tells this loading of a file from others of the same path.
    commit: int = 0
    # The condition, in the warehouse's dialect, that marks a delete.
    is_delete: str = "FALSE"
    # Whether a delivery's rank is its path's alone, so that _source_file can stand for it.
    ranks_by_path: bool = False

    def name_of(self, key: str, option: str) -> str:
        for field in self.plan.fields:
            if key_of(field.name) == key_of(key):
                return field.name
        names = (field.name for field in self.plan.fields)
        raise Error(f'{option} names "{key}", which is not a column.', hint=suggest(key, names))


class Mode:
    """An instance makes one write."""

    # What a load does, with {} for its files and the table to follow.
    words: ClassVar[str]
    # A write leaves nothing of the one before; or the same write, twice, doubles its rows.
    overwrites: ClassVar[bool] = False
    accumulates: ClassVar[bool] = False
    # Files are written a whole delivery at a time; or stay where they are, and are one table.
    takes_deliveries: ClassVar[bool] = False
    reads_in_place: ClassVar[bool] = False
    # Rows are matched by key; and what earlier writes said of a key still counts.
    is_keyed: ClassVar[bool] = False
    keeps_log: ClassVar[bool] = False
    # Rows have valid_from and valid_to.
    has_periods: ClassVar[bool] = False
    # How the name of its side table starts, if it has one. Then each write has a rank.
    side: ClassVar[str] = ""

    def __init__(self, target: Target, change: Change, warehouse: Warehouse) -> None:
        self._target, self._change, self._dialect = target, change, warehouse.dialect

    def side_fields(self) -> tuple[Field, ...]:
        return ()

    def run(self, edits: Edits, table: Table, side: Table | None) -> None:
        raise NotImplementedError

    def take_back(self, edits: Edits, table: Table, side: Table | None) -> None:
        """Remove what is left of a query's earlier results, unless `run` does."""

    def _shared(self, table: Table) -> dict[str, str]:
        """The quoted names of the staged columns that the table has, each as its own value."""
        fields = (field for field in self._change.staged.fields if find(table.fields, field.name))
        return {name: name for field in fields if (name := self._dialect.name(field.name))}
