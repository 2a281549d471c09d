"""The one way that a table is written: change its columns, apply the mode, add the records."""

import time
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.columns import own as columns
from bqfeed.columns.inference import Plan
from bqfeed.errors import Error, suggest
from bqfeed.headers import key_of
from bqfeed.ledger import Ledger, Record
from bqfeed.ports import Staged, Transaction, Warehouse
from bqfeed.schema import MANAGED, Field, Partitioning, Table, find
from bqfeed.spec.models import Load
from bqfeed.writing.target import Memory, Target

_CLUSTERABLE = {"STRING", "INT64", "NUMERIC", "BIGNUMERIC", "BOOL", "DATE", "DATETIME", "TIMESTAMP"}


class Earlier(Struct, frozen=True):
    """An earlier version of a file or query, whose rows are to go."""

    label: str
    rank: str = ""
    commit: int = 0


class Change(Struct):
    plan: Plan
    # The plan's staged columns, and those that `marks_for` names.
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


def source_column(target: Target) -> str:
    """The column that says where each row came from, if the table has or will have one."""
    is_load = isinstance(target.options, Load)
    name = columns.SOURCE_FILE if is_load else columns.SOURCE_RUN
    wanted = target.options.write_mode == "append" or (is_load and target.options.is_keyed)
    has_room = target.is_managed or (target.table is not None and find(target.table.fields, name))
    return name if wanted and has_room else ""


def marks_for(target: Target, *, label: str, rank: str) -> dict[str, str]:
    """What to stage with each row, beside its own columns."""
    options = target.options
    marks = {source: label} if (source := source_column(target)) else {}
    is_ranked = options.is_keyed or options.mode == "replace_partitions"
    return marks | ({columns.RANK: rank} if is_ranked else {})


def next_commit(target: Target) -> int:
    return max(time.time_ns() // 1000, target.snapshot.newest + 1)


def write(
    target: Target,
    change: Change,
    memory: Memory,
    records: Callable[[Transaction, Table, Memory], Iterable[Record]],
    warehouse: Warehouse,
    ledger: Ledger,
) -> None:
    """Raises Conflict, with no rows written, if another writer came after `target` was read."""
    plan = change.plan
    filled = {key_of(f.name) for f in plan.fields if f.type_text == "STRING"} - plan.still_empty
    memory = replace(memory, filled=sorted(filled), conventions=plan.conventions)
    wanted = _wanted_table(target, change)
    apply = _mode(target, change, warehouse)
    with ledger.commit(target.snapshot.fence) as (transaction, added):
        table = _reshape(transaction, target.table, wanted, target, plan)
        side = None
        if side_fields := apply.side_fields():
            clustering = (
                wanted.clustering if target.options.is_keyed and target.table is None else ()
            )
            clustering = tuple(name for name in clustering if key_of(name) in target.keys)
            if target.side is None:
                for orphan in warehouse.tables(target.side_name(None)):
                    if orphan.name != target.side_name(table.identity):
                        transaction.drop(orphan.name)
            new = Table(target.side_name(table.identity), side_fields, clustering=clustering)
            side = _reshape(transaction, target.side, new, target, plan)
        apply.run(transaction, table, side)
        added += [*records(transaction, table, memory), *target.remember(table, memory)]


class Whole:
    """Modes append and replace."""

    def __init__(self, target: Target, change: Change, warehouse: Warehouse) -> None:
        self._target, self._change, self._dialect = target, change, warehouse.dialect

    def side_fields(self) -> tuple[Field, ...]:
        return ()

    def run(self, transaction: Transaction, table: Table, side: Table | None) -> None:
        dialect, staged = self._dialect, self._change.staged
        if self._target.options.write_mode == "replace" or self._target.table is None:
            return transaction.fill(table, staged)
        name = dialect.table(table.name)
        if labels := [earlier.label for earlier in self._change.earlier]:
            source = source_column(self._target)
            transaction.execute(
                f"DELETE FROM {name} AS __t WHERE {dialect.any_row(table, '__t')} AND {source} IN"
                f" ({dialect.texts(labels)})",
                writes=table.name,
            )
        if staged.rows:
            shared = dialect.names(
                field.name for field in staged.fields if find(table.fields, field.name)
            )
            transaction.execute(
                f"INSERT INTO {name} ({shared}) SELECT {shared} FROM {staged.sql}",
                writes=table.name,
            )


def _mode(target: Target, change: Change, warehouse: Warehouse) -> Whole:
    if target.options.is_keyed:
        from bqfeed.writing.modes.change_log import ChangeLog
        from bqfeed.writing.modes.merge import Merge

        keeps_log = (
            target.options.mode == "history"
            or target.options.ignore_null_updates
            or target.has_envelope
        )
        return (ChangeLog if keeps_log else Merge)(target, change, warehouse)
    if target.options.mode == "replace_partitions":
        from bqfeed.writing.modes.partitions import Partitions

        return Partitions(target, change, warehouse)
    return Whole(target, change, warehouse)


def _wanted_table(target: Target, change: Change) -> Table:
    options, plan = target.options, change.plan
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
    if options.mode == "history":
        clock = find(
            plan.fields,
            change.name_of(
                columns.CHANGED_AT if target.has_envelope else target.sequence[0], "sequence_by"
            ),
        )
        fields += (
            Field(name, clock.type)
            for name in (columns.VALID_FROM, columns.VALID_TO)
            if clock and name in target.reserved
        )
    if source := source_column(target):
        fields.append(Field(source, "STRING"))
    if target.table:
        if target.step.partitioning and options.mode == "replace_partitions":
            partitioning_of(target, change)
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
        partitioning_of(target, change),
        tuple(clustering or keys),
        {MANAGED: "1"},
    )


def partitioning_of(target: Target, change: Change) -> Partitioning | None:
    if not (partitioning := target.step.partitioning):
        return None
    field = find(change.plan.fields, change.name_of(partitioning.column, "partition_by"))
    allowed = (
        ("DATETIME", "TIMESTAMP")
        if partitioning.unit == "HOUR"
        else ("DATE", "DATETIME", "TIMESTAMP")
    )
    if field is None or field.type_text not in allowed:
        message = (
            f'partition_by needs "{partitioning.column}" to be {" or ".join(allowed)}, but it is'
            f" {field and field.type_text}."
        )
        raise Error(
            message,
            hint="Give its type under `columns`, and any value that does not fit will be named.",
        )
    return Partitioning(field.name, partitioning.unit)


def _reshape(
    transaction: Transaction, table: Table | None, wanted: Table, target: Target, plan: Plan
) -> Table:
    if table is None:
        return transaction.create(wanted)
    if target.starts_afresh and table.name == target.name:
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
    emptied = [f.name for f in fields if target.starts_afresh or key_of(f.name) in plan.were_empty]
    return transaction.alter(table, fields, emptied=emptied)
