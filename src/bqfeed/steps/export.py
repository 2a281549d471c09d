"""The `export` step: a table's or a query's rows, published as files."""

import re

from bqfeed.errors import Conflict, reporting_system_errors
from bqfeed.exporting.files import removed_on_failure, write_drafts
from bqfeed.formats import format_of
from bqfeed.functions import with_functions
from bqfeed.ledger import fence_key
from bqfeed.patterns import Pattern
from bqfeed.ports import Blob, Store
from bqfeed.spec.models import Export
from bqfeed.spec.resolved import Step
from bqfeed.steps.kind import Job, Kind


class ExportStep(Kind):
    @staticmethod
    def words(step: Step) -> str:
        return f"Writes the file {step.path}"

    def perform(self, job: Job) -> None:
        run, options, warehouse = self.run, self.step.options, self.run.warehouse
        assert isinstance(options, Export) and self.step.path
        # Apart from the fence, which a try moves though it is cut short.
        path, occasion = job.work.output, job.occasion
        job.claim(fence_key(path))
        source = None if options.checks else self.step.source_table
        table = source and run.table(run.table_name(source, job.values))
        if not (table and (staged := warehouse.as_staged(table))):
            with with_functions(run, self.query(job.values)) as sql:
                staged = warehouse.stage_query(sql, job.parameters, work=occasion, lazy=True)
        if options.checks:
            # So that the rows that are checked are the rows that are written.
            if staged.rows is None:
                staged = warehouse.stage_select(f"SELECT * FROM {staged.sql}")
            job.check(staged.sql, staged.fields, staged.rows or 0)
        is_sharded = self.step.path.has_wildcard
        format = format_of(path, options.delimiter)
        job.take_turn()
        with reporting_system_errors(path):
            drafts, rows = write_drafts(
                staged, format, options, run.store, warehouse, is_sharded=is_sharded
            )
            with removed_on_failure([draft.path for draft in drafts], run.store):
                if is_sharded:
                    blobs = _publish_shards(run.store, self.step.path.bind(job.values), drafts)
                else:
                    blobs = [run.store.join(path, drafts)]
        run.written += (blob.path for blob in blobs)
        size = sum(blob.size for blob in blobs)
        try:
            run.ledger.add(
                job.records(commit=run.ledger.next_commit(), rows=rows, size=size), job.fence
            )
        except Conflict:
            # Another worker exported meanwhile. Ours may lie over its file, so that is owed again.
            run.ledger.forget()
            job.plan.recall()
            run.ledger.add(job.plan.holdings.reopened(job.work))
            raise
        job.tell(rows=rows, files=len(blobs), bytes=size)

    def retract(self, job: Job) -> None:
        run, path = self.run, job.work.output
        assert self.step.path
        job.claim(fence_key(path))
        # Where values share the path, the one before is about to write it again.
        if not job.plan.holdings.greatest_besides(job.work):
            pattern = self.step.path.bind(job.values)
            run.store.delete(path) if pattern.is_literal else _publish_shards(
                run.store, pattern, []
            )
        run.ledger.add(job.records(commit=run.ledger.next_commit()), job.fence)
        job.tell("undone")


KIND = ExportStep


def _publish_shards(store: Store, path: Pattern, drafts: list[Blob]) -> list[Blob]:
    before = path.prefix
    after = str(path).removeprefix(f"{before}*")
    blobs = [
        store.join(f"{before}{number:012}{after}", [draft]) for number, draft in enumerate(drafts)
    ]
    shard = re.compile(f"{re.escape(before)}([0-9]{{12}}){re.escape(after)}")
    for blob in list(store.list(before, deep=False)):
        if (found := shard.fullmatch(blob.path)) and int(found[1]) >= len(drafts):
            store.delete(blob.path)
    return blobs
