"""The one way that a table is written: change its columns, apply the mode, add the records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from bqfeed.columns import own as columns
from bqfeed.columns.inference import ColumnPlan
from bqfeed.errors import Error
from bqfeed.headers import key_of
from bqfeed.ledger.records import Facts, Head, Memory, Record
from bqfeed.ledger.scope import Scope
from bqfeed.ports import Transaction
from bqfeed.run import Run
from bqfeed.schema import MANAGED, Field, Table, find
from bqfeed.writing.edits import Edits, record_changes
from bqfeed.writing.expiry import expired_rows
from bqfeed.writing.memory import remember, written
from bqfeed.writing.modes.mode import Mode
from bqfeed.writing.target import Target
from bqfeed.writing.watches import Audience, Keeping

_CLUSTERABLE = {"STRING", "INT64", "NUMERIC", "BIGNUMERIC", "BOOL", "DATE", "DATETIME", "TIMESTAMP"}


@contextmanager
def editing(
    run: Run, target: Target, audience: Audience, fields: Sequence[Field], commit: int
) -> Iterator[tuple[Transaction, Edits, list[Record[Facts]]]]:
    """A commit on a table that is to have these columns, which tells its readers what changed.

    Raises Conflict, with no rows written, if another writer came after `target` was read.
    """
    keeping = Keeping(run, target.name, audience, fields)
    prefixes = tuple(watch.prefix for watch in keeping.watches)
    with run.ledger.commit(target.fence) as (transaction, added):
        edits = Edits(transaction, run.warehouse.dialect, target.name, keeping.watches)
        yield transaction, edits, added
        if edits.gains:
            record_changes(transaction, run.ledger.table, edits.gains, commit)
        added.append(audience.head(Head(commit=commit, watches=prefixes)))
    run.written.append(target.name)
    if edits.gains:
        run.ledger.catch_up(Scope(prefixes=prefixes), commit)
    keeping.finish()


def write(
    run: Run,
    target: Target,
    audience: Audience,
    mode: Mode,
    memory: Memory,
    records: Callable[[Transaction, Table, Memory], Iterable[Record[Facts]]],
) -> None:
    change, plan, warehouse = mode.change, mode.change.plan, run.warehouse
    filled = {key_of(f.name) for f in plan.fields if f.type_text == "STRING"} - plan.still_empty
    wanted = _wanted_table(target, mode)
    with editing(run, target, audience, wanted.fields, change.commit) as (
        transaction,
        edits,
        added,
    ):
        table = _reshape(transaction, target.table, wanted, target, plan)
        side, memory = None, written(memory, table)
        if side_fields := mode.side_fields():
            keys = (name for name in wanted.clustering if key_of(name) in target.keys)
            clustering = tuple(name for name in keys if find(side_fields, name))
            if target.side is None:
                for orphan in warehouse.tables(target.side_name(None)):
                    if orphan.name != target.side_name(memory.identity):
                        transaction.drop(orphan.name)
            new = Table(target.side_name(memory.identity), side_fields, clustering=clustering)
            side = _reshape(transaction, target.side, new, target, plan)
        if target.is_rebuilt and not mode.overwrites:
            for old in filter(None, (table, side)):
                edits.delete(old, warehouse.dialect.any_row(old, "__t"))
        mode.run(edits, table, side)
        # No reader hears of these, or their old reports would be made again, and be empty.
        if expired := expired_rows(target.step, table, run.now, warehouse.dialect):
            transaction.execute(f"DELETE FROM {expired}", writes=table.name)
        memory = replace(
            memory,
            has_periods=mode.has_periods,
            has_order_only=mode.is_keyed,
            filled=sorted(filled),
            conventions=plan.conventions,
        )
        if target.source_column and target.lacks_source_column:
            memory = replace(memory, traced_since=change.commit)
        added += [*records(transaction, table, memory), *remember(run.ledger, table.name, memory)]


def _wanted_table(target: Target, mode: Mode) -> Table:
    options, change, plan = target.options, mode.change, mode.change.plan
    # What was read only to order or mark the changes is kept in the side table.
    hidden = {field.name for field in columns.FROM_ENVELOPE}
    if options.on_schema_change == "ignore" and (target.table or options.schema_file):
        known = (*(target.table.fields if target.table else ()), *target.step.declared)
        hidden |= {
            field.name
            for field in plan.fields
            if not find(known, field.name) and key_of(field.name) not in target.layout
        }
    fields = [field for field in plan.fields if field.name not in hidden]
    fields += (Field(name, mode.period_type()) for name in sorted(target.reserved))
    if source := target.source_column:
        fields.append(Field(source, "STRING"))
    if target.table:
        return Table(target.name, tuple(fields))
    clustering = [change.name_of(name, "cluster_by") for name in options.cluster_by]
    unfit = [field for field in fields if field.type_text not in _CLUSTERABLE]
    for name in clustering:
        if field := find(unfit, name):
            raise Error(f'A table cannot be clustered by "{name}", which is {field.type_text}.')
    keys = [
        name
        for key in target.keys[:4]
        if not find(unfit, name := change.name_of(key, "primary_key"))
    ]
    return Table(
        target.name,
        tuple(fields),
        target.partitioning(change),
        tuple(clustering or keys),
        {MANAGED: "1"},
    )


def _reshape(
    transaction: Transaction, table: Table | None, wanted: Table, target: Target, plan: ColumnPlan
) -> Table:
    if table is None:
        return transaction.create(wanted)
    if target.starts_afresh:
        kept = [field for old in table.fields if (field := find(wanted.fields, old.name))]
    else:
        kept = [
            replace(find(wanted.fields, old.name) or old, required=old.required)
            for old in table.fields
        ]
    fields = [
        *kept,
        *(replace(f, required=False) for f in wanted.fields if not find(table.fields, f.name)),
    ]
    if [(f.name.lower(), f.type_text) for f in fields] == [
        (f.name.lower(), f.type_text) for f in table.fields
    ]:
        return table
    emptied = [f.name for f in fields if target.starts_afresh or key_of(f.name) in plan.emptied]
    return transaction.alter(table, fields, emptied=emptied)
