"""The table of a load's bad rows."""

from collections.abc import Sequence

from msgspec.structs import replace

from bqfeed.ports import Cell, Transaction
from bqfeed.run import Run
from bqfeed.schema import MANAGED, Field, Table, TableName

_COLUMNS = (
    Field("file", "STRING"),
    Field("line", "INT64"),
    Field("reason", "STRING"),
    Field("raw", "STRING"),
    Field("run", "STRING"),
)


def rejects_of(name: TableName) -> TableName:
    return replace(name, table=f"{name.table}_rejects")


def clear_rejects(run: Run, transaction: Transaction, of: TableName, paths: Sequence[str]) -> None:
    name, dialect = rejects_of(of), run.warehouse.dialect
    if paths and run.table(name):
        statement = f"DELETE FROM {dialect.table(name)} WHERE file IN ({dialect.texts(paths)})"
        transaction.execute(statement, writes=name)


def add_rejects(
    run: Run, transaction: Transaction, of: TableName, rows: Sequence[Sequence[Cell]]
) -> None:
    """Each row has the file, the line, the reason and the text."""
    if rows:
        name = rejects_of(of)
        table = run.table(name) or transaction.create(Table(name, _COLUMNS, labels={MANAGED: "1"}))
        transaction.insert(table, [(*row, run.id) for row in rows])
        run.written.append(name)
