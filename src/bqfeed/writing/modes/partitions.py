"""Mode replace_partitions: each partition holds the rows of the latest delivery to cover it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bqfeed.columns.own import RANK, ROWS
from bqfeed.ports import Warehouse
from bqfeed.schema import Field, Table, find
from bqfeed.writing.modes.mode import Change, Mode

if TYPE_CHECKING:
    from bqfeed.writing.edits import Edits
    from bqfeed.writing.target import Target


_PART = "_bqfeed_partition"


class ReplacePartitions(Mode):
    words = "Lets {} replace partitions of"
    takes_deliveries = True
    side = "partitions"

    def __init__(self, target: Target, change: Change, warehouse: Warehouse) -> None:
        super().__init__(target, change, warehouse)
        dialect = self._dialect
        partitioning = target.partitioning(change)
        field = partitioning and find(change.plan.fields, partitioning.column)
        assert partitioning and field
        self._warehouse, self._type = warehouse, field.type
        self._column = dialect.name(field.name)
        self._start = start = dialect.truncate(self._column, field.type, partitioning.unit)
        self._part = f"COALESCE({dialect.as_text(start, field.type)}, 'NULL')"
        ends = ", ".join(dialect.as_text(f"{end}({start})", field.type) for end in ("MIN", "MAX"))
        found: Any = (
            warehouse.select(f"SELECT {ends} FROM {change.staged.sql}")[0]
            if target.table
            else [None]
        )
        self._bounds = self._between(*found)

    def _between(self, *starts: str | None) -> str:
        """Constant bounds, from the first to the last, let BigQuery leave the rest unread."""
        dialect, column, first, last = self._dialect, self._column, starts[0], starts[-1]
        if first is None or last is None:
            return f"{column} IS NULL"
        low, high = (dialect.cast(dialect.text(end), self._type) for end in (first, last))
        return f"({column} >= {low} AND {self._start} <= {high} OR {column} IS NULL)"

    def side_fields(self) -> tuple[Field, ...]:
        return Field(_PART, "STRING"), Field(RANK, "STRING")

    def run(self, edits: Edits, table: Table, side: Table | None) -> None:
        assert side
        dialect, staged = self._dialect, self._change.staged
        ranks = dialect.table(side.name)
        rows = f"(SELECT *, {self._part} AS {_PART} FROM {staged.sql})"
        won = edits.keep(
            f"""
            SELECT * FROM (
                SELECT {_PART}, MAX({RANK}) AS {RANK} FROM {rows} GROUP BY {_PART}) AS __s
            WHERE NOT EXISTS (
                SELECT 1 FROM {ranks} AS __t
                WHERE __t.{_PART} = __s.{_PART} AND __t.{RANK} > __s.{RANK})"""
        )
        swapped = f"IN (SELECT {_PART} FROM {won})"
        edits.delete(table, f"{self._bounds} AND {self._part} {swapped}", ROWS)
        edits.insert(table, self._shared(table), f"{rows} JOIN {won} USING ({_PART}, {RANK})")
        edits.delete(side, f"{_PART} {swapped}")
        edits.insert(side, {_PART: _PART, RANK: RANK}, won)

    def take_back(self, edits: Edits, table: Table, side: Table | None) -> None:
        assert side
        dialect = self._dialect
        is_earlier = f"{RANK} IN ({dialect.texts(e.rank for e in self._change.earlier)})"
        owned = f"SELECT {_PART} FROM {dialect.table(side.name)} WHERE {is_earlier}"
        # Most often there are none but those that `run` swaps, and then the table is not read.
        found: list[Any] = self._warehouse.select(f"""
            {owned} AND {_PART} NOT IN (SELECT {self._part} FROM {self._change.staged.sql})""")
        if not (parts := sorted(part for (part,) in found)):
            return
        bounds = self._between(*([part for part in parts if part != "NULL"] or [None]))
        edits.delete(table, f"{bounds} AND {self._part} IN ({dialect.texts(parts)})", ROWS)
        edits.delete(side, f"{_PART} IN ({dialect.texts(parts)})")
