"""The `sql` step: a script, or a query whose rows go to a table."""

from collections.abc import Callable

from bqfeed.digest import fingerprint
from bqfeed.errors import DataError, Error
from bqfeed.functions import with_functions
from bqfeed.headers import key_of
from bqfeed.ledger import Detail, Record
from bqfeed.names import fill_table
from bqfeed.patterns import rank
from bqfeed.ports import Staged, Transaction
from bqfeed.schema import Table, TableName
from bqfeed.steps.each_value import Job
from bqfeed.writing.modes.merge import blanking_files, tied_files
from bqfeed.writing.query_rows import conform
from bqfeed.writing.target import Memory, Target, is_valid
from bqfeed.writing.write import Change, Earlier, marks_for, next_commit, source_column, write


def sql(job: Job) -> None:
    run, parameters = job.run, job.run.parameters(job.values)
    with with_functions(run, job.step.sql) as text:

        def stage(fills: TableName | None) -> Staged:
            return run.warehouse.stage_query(text, parameters, work=job.occasion, fills=fills)

        if job.target:
            return write_rows(job, stage)
        # A last query may be there for its ERROR or its assertion, so it is read to its end.
        for _ in run.warehouse.query(text, parameters).batches:
            pass
    run.ledger.add(job.records("done"))
    run.events.tables.update(fill_table(table, {}, run.config.dataset) for table in job.step.tables)
    job.tell()


def write_rows(job: Job, stage: Callable[[TableName | None], Staged]) -> None:
    """Write rows through the step's mode. `stage` is told the table that they may come to fill."""
    run, target, warehouse = job.run, job.target, job.run.warehouse
    assert target
    options, parameters = target.options, run.parameters(job.values)
    commit = next_commit(target)
    values = (f"{name}={value}" for name, value in job.spelled.items())
    label = " ".join([*values, fingerprint(job.repeat_item, commit)[:8]])
    earlier = _earlier_run(job, target)
    marks = marks_for(target, label=label, rank=rank(job.values))
    plan, staged = conform(
        stage(target.name if options.write_mode == "replace" else None), target, marks, warehouse
    )
    change = Change(plan, staged, earlier, commit)
    if options.delete_when:
        change.is_delete = warehouse.expression(options.delete_when, plan.staged, parameters)
    if options.is_keyed:
        _check_changes(job, target, change)
    if options.checks:
        rows = f"(SELECT * FROM {staged.sql} WHERE NOT COALESCE({change.is_delete}, FALSE))"
        job.check(rows, plan.staged, staged.rows or 0)

    def records(_: Transaction, table: Table, __: Memory) -> list[Record]:
        done = job.records("done", staged.rows or 0, identity=table.identity)
        detail = Detail(identity=table.identity, label=label if source_column(target) else "")
        note = Record(
            job.step.key, job.repeat_item, "note", "done", rows=staged.rows or 0, detail=detail
        )
        return [*done, note] if options.write_mode == "append" else done

    write(target, change, target.memory, records, warehouse, run.ledger)
    run.events.tables.add(target.name)
    job.tell(rows=staged.rows)


def _earlier_run(job: Job, target: Target) -> list[Earlier]:
    """The rows that an appending query wrote for the same values, if they are to go."""
    note, options = target.snapshot.latest.get((job.step.key, job.repeat_item)), target.options
    if (
        not (note and note.rows and is_valid(note, target.identity))
        or options.write_mode != "append"
        or options.on_rewrite == "append"
    ):
        return []
    if options.on_rewrite is None:
        values = (
            ", ".join(f"{name} = {value}" for name, value in job.spelled.items()) or "this trigger"
        )
        hint = (
            "Add `on_rewrite: replace` to swap those rows for the new ones, or `on_rewrite: append`"
            " to keep both."
        )
        raise DataError(f"The query has already appended to {target.name} for {values}.", hint=hint)
    if not note.detail.label:
        hint = (
            "Add a STRING column _source_run to the table, or use mode merge or replace_partitions."
        )
        raise DataError(
            f"The query's earlier rows in {target.name} carry no _source_run to find them by.",
            hint=hint,
        )
    return [Earlier(note.detail.label)]


def _check_changes(job: Job, target: Target, change: Change) -> None:
    warehouse = job.run.warehouse
    for _, key in tied_files(target, change, warehouse):
        hint = (
            "A query's rows have no order. Give one row for each key, or a `sequence_by` that tells"
            " them apart."
        )
        raise Error(f"The query gives different rows for the key {key}.", hint=hint)
    offered = change.plan.offered | target.conditions
    missing = tuple(field for field in change.plan.fields if key_of(field.name) not in offered)
    if missing and not target.options.ignore_null_updates:
        for _, column in blanking_files(target, change, {missing: [0]}, warehouse):
            hint = "Add `ignore_null_updates: true` to keep those values, or select the column."
            raise Error(
                f'The query has no column "{column}", so it would blank values that are stored.',
                hint=hint,
            )
