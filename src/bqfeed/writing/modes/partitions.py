"""Mode replace_partitions: each partition holds the rows of the latest delivery to cover it."""

from typing import Any

from bqfeed.columns.own import RANK, ROWS
from bqfeed.ports import Transaction, Warehouse
from bqfeed.schema import Field, Table, find
from bqfeed.writing.target import Target
from bqfeed.writing.write import Change, Whole, partitioning_of

_PART = "_bqfeed_partition"


class Partitions(Whole):
    def __init__(self, target: Target, change: Change, warehouse: Warehouse) -> None:
        super().__init__(target, change, warehouse)
        dialect = self._dialect
        partitioning = partitioning_of(target, change)
        field = partitioning and find(change.plan.fields, partitioning.column)
        assert partitioning and field
        column = dialect.name(field.name)
        start = dialect.truncate(column, field.type, partitioning.unit)
        self._part = f"COALESCE({dialect.as_text(start, field.type)}, 'NULL')"
        # Constant bounds let BigQuery leave the other partitions unread.
        ends = ", ".join(dialect.as_text(f"{end}({start})", field.type) for end in ("MIN", "MAX"))
        found: Any = (
            warehouse.select(f"SELECT {ends} FROM {change.staged.sql}")[0]
            if target.table
            else [None]
        )
        self._bounds = f"{column} IS NULL"
        if found[0] is not None:
            low, high = (dialect.cast(dialect.text(end), field.type) for end in found)
            self._bounds = f"({column} >= {low} AND {start} <= {high} OR {self._bounds})"

    def side_fields(self) -> tuple[Field, ...]:
        return Field(_PART, "STRING"), Field(RANK, "STRING")

    def run(self, transaction: Transaction, table: Table, side: Table | None) -> None:
        assert side
        dialect, staged = self._dialect, self._change.staged
        name, ranks = dialect.table(table.name), dialect.table(side.name)
        rows = f"(SELECT *, {self._part} AS {_PART} FROM {staged.sql})"
        won = transaction.keep(
            f"""
            SELECT * FROM (
                SELECT {_PART}, MAX({RANK}) AS {RANK} FROM {rows} GROUP BY {_PART}) AS __s
            WHERE NOT EXISTS (
                SELECT 1 FROM {ranks} AS __t
                WHERE __t.{_PART} = __s.{_PART} AND __t.{RANK} > __s.{RANK})"""
        )
        swapped = f"IN (SELECT {_PART} FROM {won})"
        shared = dialect.names(
            field.name for field in staged.fields if find(table.fields, field.name)
        )
        transaction.execute(
            f"DELETE FROM {name} AS {ROWS} WHERE {self._bounds} AND {self._part} {swapped}",
            writes=table.name,
        )
        transaction.execute(
            f"INSERT INTO {name} ({shared}) SELECT {shared} FROM {rows} JOIN {won} USING ({_PART},"
            f" {RANK})",
            writes=table.name,
        )
        transaction.execute(f"DELETE FROM {ranks} WHERE {_PART} {swapped}", writes=side.name)
        transaction.execute(
            f"INSERT INTO {ranks} ({_PART}, {RANK}) SELECT {_PART}, {RANK} FROM {won}",
            writes=side.name,
        )
