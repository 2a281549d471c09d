"""Finds the values whose rows another program has changed, by reading the table."""

from typing import Any

from bqfeed.columns.own import ROWS
from bqfeed.dialect import Dialect
from bqfeed.errors import Error
from bqfeed.functions import install_functions
from bqfeed.ledger import fence_key
from bqfeed.ledger.records import ChangedRows, Record
from bqfeed.ledger.scope import Scope
from bqfeed.pending.changed_rows import PARSERS
from bqfeed.run import Run
from bqfeed.schema import Table
from bqfeed.writing.edits import sums
from bqfeed.writing.watches import Counted, Each


def recount(run: Run, each: Each, table: Table, version: str) -> None:
    """`version` is the table's, from before it is read."""
    ledger, warehouse, dialect = run.ledger, run.warehouse, run.warehouse.dialect
    install_functions(run)
    ledger.recall(Scope(prefixes=[each.prefix]))
    fence = ledger.claim(fence_key(str(each.table)), Scope())
    with warehouse.session():
        types = _types(run, each)
        if table.kind == "VIEW":  # it is GoogleSQL, whatever the engine
            rows = warehouse.stage_query(f"SELECT * FROM {Dialect().table(table.name)}", {}).sql
        else:
            every_row = dialect.any_row(table, ROWS)
            rows = f"(SELECT * FROM {dialect.table(table.name)} AS {ROWS} WHERE {every_row})"
        now: list[Any] = warehouse.select(
            sums(dialect, rows, table.fields, [each.on(run, table.fields)])
        )
    known: list[Any] = warehouse.select(f"""
        SELECT item, {dialect.cast("SUM(row_count)", "INT64")} FROM {ledger.table.sql}
        WHERE STARTS_WITH(item, {dialect.text(each.prefix)}) AND kind = '{ChangedRows.kind}'
        GROUP BY item""")
    new, old = dict(now), dict(known)
    gains = {item: new.get(item, 0) - old.get(item, 0) for item in new.keys() | old.keys() if item}
    records = [
        Record(each.prefix, i, ChangedRows(), rows=gain) for i, gain in gains.items() if gain
    ]
    if records:
        ledger.add(records, fence)
    each.note(run).write(Counted(version, types))


def _types(run: Run, each: Each) -> list[str]:
    values = ", ".join(f"({sql}\n) AS v{at}" for at, sql in enumerate(each.expressions))
    select = f"SELECT {values} FROM {Dialect().table(each.table)}"
    types = [field.type_text for field in run.warehouse.estimate(select, run.config.vars).fields]
    for sql, type in zip(each.expressions, types, strict=True):
        if type not in PARSERS:
            hint = f"Cast it to one of {', '.join(PARSERS)}."
            raise Error(f"In `each`, {sql} is {type}, which a variable cannot be.", hint=hint)
    return types
