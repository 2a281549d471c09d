"""`sample`: some rows of another environment's table, in a table of the same name and types."""

from collections.abc import Callable

from msgspec.structs import replace

from bqfeed.arrow import arrow_schema
from bqfeed.dialect import Dialect
from bqfeed.ports import Rows
from bqfeed.run import Run
from bqfeed.schema import Table, TableName, carried
from bqfeed.spec.quantities import spell_size
from bqfeed.tables import existing_table


def sample(source: Run, run: Run, text: str, count: int, confirm: Callable[[str], bool]) -> int:
    table = existing_table(source, text)
    own = TableName.parse(text, run.config.dataset)
    name, doubts = run.warehouse.locate(own), []
    if (old := run.warehouse.table(name)) and old.has_rows:
        doubts.append(f"It replaces the {old.rows:,} rows of {name} here.")
    query = f"SELECT * FROM {Dialect().table(own)} LIMIT {count}"
    if table.kind != "TABLE" and (billed := source.warehouse.estimate(query, {}).bytes):
        doubts.append(f"Its query reads {spell_size(billed)}.")
    run.pause()
    if doubts and not confirm(" ".join(doubts)):
        return 0
    is_free = table.kind == "TABLE"
    rows = source.warehouse.head(table, count) if is_free else source.warehouse.query(query, {})
    return _store(run, name, table, rows)


def _store(run: Run, name: TableName, like: Table, rows: Rows) -> int:
    """In place of any table of that name. Returns how many rows there were."""
    warehouse = run.warehouse
    engine, sent = warehouse.engine(), list(map(carried, like.fields))
    dialect, schema = engine.dialect, arrow_schema(sent)
    typed, columns = dialect.typed(sent), dialect.reshaped(sent, like.fields)
    batches = (batch.cast(schema) for batch in rows.batches)
    with engine.streamed("_bqfeed_sample", schema, batches) as view:
        staged = warehouse.stage(
            [f"SELECT {columns} FROM (SELECT {typed} FROM {view})"], like.fields
        )
    with warehouse.transaction() as transaction:
        if warehouse.table(name):
            transaction.drop(name)
        new = replace(like, name=name, kind="TABLE", identity="", filtered_by="", labels={})
        transaction.fill(transaction.create(new), staged)
    return staged.rows or 0
