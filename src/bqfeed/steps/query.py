"""The steps whose rows go to a table through a write mode: sql, recipe and python."""

from bqfeed.digest import fingerprint
from bqfeed.errors import DataError, Error
from bqfeed.headers import key_of
from bqfeed.ledger.records import Facts, Memory, Part, Record
from bqfeed.pending.causes import FILE_VARIABLE
from bqfeed.pending.work import spelled
from bqfeed.ports import Staged, Transaction
from bqfeed.ranks import has_digit, query_rank, time_in
from bqfeed.remedies import adding
from bqfeed.schema import Table, TableName
from bqfeed.steps.kind import Job, Kind
from bqfeed.writing.key_checks import blanking_files, tied_files
from bqfeed.writing.modes.mode import Change, Earlier
from bqfeed.writing.opening import opened
from bqfeed.writing.query_rows import conform, no_rows
from bqfeed.writing.sources import Origin
from bqfeed.writing.target import Target
from bqfeed.writing.write import editing, write


class Query(Kind):
    def stage(self, job: Job, target: Target, fills: TableName | None) -> Staged:
        """`fills` names the table that the rows may come to fill."""
        raise NotImplementedError

    def perform(self, job: Job) -> None:
        run, step, warehouse = self.run, self.step, self.run.warehouse
        assert step.table
        name = run.table_name(step.table, job.values)
        source = _source(job)
        target = opened(
            run,
            step,
            name,
            job.plan.scope(job.work),
            is_rebuilt=job.plan.layouts.rebuilds(job.work, job.plan.table(job.work)),
            is_one_of_several=bool(source),
        )
        target.check_name()
        job.fence, options, commit = target.fence, target.options, run.ledger.next_commit()
        values = (f"{name}={value}" for name, value in spelled(job.values).items())
        label = " ".join([*values, fingerprint(job.work.id, commit)[:8]])
        rank = query_rank(commit, source if target.source_column else "")
        earlier = _earlier_rows(job, target)
        rows = self.stage(job, target, name if target.mode.overwrites else None)
        plan, staged = conform(rows, target, target.marks(label=label, rank=rank), warehouse)
        origin = Origin(
            rank,
            job.plan.writer,
            label=label if target.source_column else "",
            time=time_in(job.values) or run.now,
        )
        change = Change(plan, staged, earlier, commit, origins={0: origin})
        if options.delete_when:
            change.is_delete = warehouse.expression(
                options.delete_when, plan.staged, job.parameters
            )
        if options.is_keyed:
            _check_changes(job, target, change)
        if options.checks:
            kept = f"(SELECT * FROM {staged.sql} WHERE NOT COALESCE({change.is_delete}, FALSE))"
            job.check(kept, plan.staged, staged.rows or 0)

        def records(_: Transaction, table: Table, __: Memory) -> list[Record[Facts]]:
            return job.records(
                commit=commit,
                rows=staged.rows or 0,
                identity=table.identity,
                label=rank if target.mode.side else label if target.source_column else "",
                written=commit,
            )

        mode = target.mode(target, change, warehouse)
        write(run, target, job.plan.scene.roles.audience(step), mode, target.memory, records)
        job.tell(rows=staged.rows)

    def retract(self, job: Job) -> None:
        run, step = self.run, self.step
        assert step.table
        target = opened(run, step, run.table_name(step.table, job.values), job.plan.scope(job.work))
        table, commit, audience = (
            target.table,
            run.ledger.next_commit(),
            job.plan.scene.roles.audience(step),
        )
        earlier = _labelled(
            target, [record for record in job.plan.earlier(job.work) if record.rows]
        )
        if table and target.mode.overwrites and not job.plan.holdings.greatest_besides(job.work):
            with editing(run, target, audience, table.fields, commit) as (_, edits, added):
                edits.delete(table, run.warehouse.dialect.any_row(table, "__t"))
                added += job.records(commit=commit)
        elif table and earlier and not target.mode.overwrites:
            change = Change(*no_rows(target, run.warehouse), earlier, commit)
            mode, records = target.mode(target, change, run.warehouse), job.records(commit=commit)
            write(run, target, audience, mode, target.memory, lambda *_: records)
        else:
            run.ledger.add(job.records(), target.fence)
        job.tell("undone")


def _source(job: Job) -> str:
    """The text values, such as a shop, whose rows are this result's alone in a partition."""
    role, table = job.plan.role, job.step.table
    picked = {each.variable for each in role.filters}
    return "/".join(
        value
        for name, value in job.values.items()
        if role.mode.has_sources and isinstance(value, str)
        if name != FILE_VARIABLE and not (table and name in table.names)
        if name in picked or not has_digit(value)
    )


def _earlier_rows(job: Job, target: Target) -> list[Earlier]:
    """What the query wrote before for the same values, if that is to go."""
    role, options = job.plan.role, target.options
    earlier = [record for record in job.plan.earlier(job.work) if record.rows]
    is_redone = job.work.id in job.plan.scene.request.redone
    if not earlier or target.mode.overwrites or target.is_rebuilt or options.snapshot:
        return []
    if not (role.takes_back or (is_redone and role.can_take_back)):
        if not target.mode.accumulates or options.on_rewrite or role.follows_download:
            return []
        values = ", ".join(f"{name} = {value}" for name, value in spelled(job.values).items())
        raise DataError(
            f"The query has already appended to {target.name} for {values or 'this trigger'}.",
            hint=[
                adding("To swap those rows for the new ones", on_rewrite="replace"),
                adding("To keep both", on_rewrite="append"),
            ],
        )
    return _labelled(target, earlier)


def _labelled(target: Target, earlier: list[Record[Part]]) -> list[Earlier]:
    labels = [record.facts for record in earlier if record.facts.label]
    is_traced = len(labels) == len(earlier) and all(target.traces(f.written) for f in labels)
    if target.mode.accumulates and not is_traced:
        raise DataError(
            f"The query's earlier rows in {target.name} carry no _source_run to find them by.",
            hint="Add a STRING column _source_run to the table, or use mode merge or"
            " replace_partitions. `bqfeed skip` leaves those rows as they are.",
        )
    return [Earlier(facts.label, facts.label, facts.written) for facts in labels]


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
    if missing and target.mode.is_keyed and not target.options.ignore_null_updates:
        for _, column in blanking_files(target, change, {missing: [0]}, warehouse):
            keep = adding("To keep stored values wherever it gives none", ignore_null_updates=True)
            raise Error(
                f'The query has no column "{column}", so it would blank values that are stored.',
                hint=["Select the column.", keep],
            )
