"""The table of a load's bad rows."""

from collections.abc import Sequence

from msgspec.structs import replace

from bqfeed.ports import Transaction
from bqfeed.run import Run
from bqfeed.schema import MANAGED, Field, Table, TableName
from bqfeed.writing.erased import KEY, UNTIL
from bqfeed.writing.target import Target

# The file, the line, the reason and the text.
Reject = tuple[str, int, str, str]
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


def add_rejects(run: Run, transaction: Transaction, target: Target, rows: Sequence[Reject]) -> None:
    if rows := _not_erased(run, target, rows) if rows and target.memory.has_erased else rows:
        name = rejects_of(target.name)
        table = run.table(name) or transaction.create(Table(name, _COLUMNS, labels={MANAGED: "1"}))
        transaction.insert(table, [(*row, run.id) for row in rows])
        run.written.append(name)


def _not_erased(run: Run, target: Target, rows: Sequence[Reject]) -> list[Reject]:
    from hashlib import sha256

    bars = f"{run.warehouse.dialect.table(target.erased_name)} WHERE {UNTIL} IS NULL"
    gone = {key for (key,) in run.warehouse.select(f"SELECT {KEY} FROM {bars}")}
    return [row for row in rows if sha256(row[-1].encode()).hexdigest() not in gone]
