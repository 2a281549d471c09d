"""Opens a table for writing. A side table of the first format, which held values, is upgraded."""

from msgspec.structs import replace

from bqfeed.columns import own as columns
from bqfeed.ledger.items import memory_item
from bqfeed.ledger.records import Record
from bqfeed.ledger.scope import Scope
from bqfeed.names import split_table
from bqfeed.run import Run
from bqfeed.schema import Table, TableName, find
from bqfeed.spec.resolved import Step
from bqfeed.writing.memory import side_name
from bqfeed.writing.modes.keyed import side_fields
from bqfeed.writing.modes.patches import Patches
from bqfeed.writing.target import Target

_FIRST_NAME = "changes"


def opened(run: Run, step: Step, name: TableName, scope: Scope, **terms: bool) -> Target:
    """`terms` are those of Target."""
    target = Target(run, step, name, scope, **terms)
    if target.table and target.table.is_half_altered:
        with run.ledger.commit(target.fence) as (transaction, _):
            transaction.finish_altering(target.table)
        target = Target(run, step, name, scope, **terms)
    return Target(run, step, name, Scope(), **terms) if _upgrade_side(run, target) else target


def tables_of(run: Run, step: Step) -> list[TableName]:
    """Its one table, or those of its series that exist."""
    assert step.table
    own = split_table(step.table, run.config.dataset)[1]
    if own.is_literal:
        return [run.table_start(step.table)]
    return [name for name in run.listing(step.table) if own.match(name.table) is not None]


def upgrade_sides(run: Run, step: Step) -> None:
    """Of all the step's tables, so that no values stay behind where no file comes any more."""
    for name in tables_of(run, step):
        run.ledger.recall(scope := Scope([memory_item(name)]))
        opened(run, step, name, scope)
        drop_sides(run, _FIRST_NAME, name)


def _upgrade_side(run: Run, target: Target) -> bool:
    """Returns whether there was one to upgrade. It can be cut short, and repeated."""
    warehouse, dialect, table = run.warehouse, run.warehouse.dialect, target.table
    if not (table and target.mode.is_keyed) or target.memory.has_order_only:
        return False
    if (old := warehouse.table(target.side_name(target.identity, _FIRST_NAME))) is None:
        return False
    fields = side_fields(target, old.fields)
    placing = {*target.keys, *target.sequence, columns.CHANGED_AT}
    values = [f for f in old.fields if find(table.fields, f.name) and f.name != columns.SOURCE_FILE]
    patches = Patches(target, [f for f in values if f.name.lower() not in placing], dialect)
    # With no commit, a row only marked the order of a plain merge.
    given = f"CASE WHEN {columns.COMMIT} IS NOT NULL THEN {patches.given_by_new()} END"
    order = (columns.RANK, columns.COMMIT, columns.LINE, columns.IS_DELETE)
    kept = dialect.names(f.name for f in fields if f.name.lower() in placing or f.name in order)
    new = Table(target.side_name(target.identity), fields, clustering=old.clustering)
    memory = replace(target.memory, has_order_only=True, has_periods=_has_periods(target, old))
    with run.ledger.commit(target.fence) as (transaction, added):
        if warehouse.table(new.name) is None:
            transaction.create(new)
        transaction.execute(
            f"""INSERT INTO {dialect.table(new.name)} ({kept}, {columns.GIVEN})
            SELECT {kept}, {given} FROM {dialect.table(old.name)} AS {columns.ROWS}""",
            writes=new.name,
        )
        added.append(Record(str(target.name), memory_item(target.name), memory))
    drop_sides(run, _FIRST_NAME, target.name)
    return True


def _has_periods(target: Target, old: Table) -> bool:
    """Whether bqfeed, and not a file, gave the table its valid_to."""
    return bool(target.table and find(target.table.fields, columns.VALID_TO)) and not find(
        old.fields, columns.VALID_TO
    )


def drop_sides(run: Run, kind: str, name: TableName, identity: str | None = None) -> None:
    """The side table of the table with this identity, or of all that have had the name."""
    if olds := run.warehouse.tables(side_name(run.ledger, kind, name, identity)):
        with run.warehouse.transaction() as transaction:
            for old in olds:
                transaction.drop(old.name)
