"""The `export` step: a table's or a query's rows, published as files."""

import re
from contextlib import suppress

from msgspec.structs import replace

from bqfeed.errors import Conflict, reporting_system_errors
from bqfeed.exporting.files import removed_on_failure, write_drafts
from bqfeed.formats import format_of
from bqfeed.functions import with_functions
from bqfeed.ledger import Scope
from bqfeed.patterns import Pattern, Wildcard
from bqfeed.ports import Blob, Store
from bqfeed.spec.models import Export
from bqfeed.steps.each_value import Job, source_query


def export(job: Job) -> None:
    run, options, warehouse = job.run, job.step.options, job.run.warehouse
    assert isinstance(options, Export) and job.step.path and job.snapshot
    parameters = run.parameters(job.values)
    with with_functions(run, source_query(job.step, job.values, run.config.dataset)) as sql:
        staged = warehouse.stage_query(sql, parameters, work=job.occasion, lazy=True)
    if options.checks:
        if staged.rows is None:  # so that the rows that are checked are the rows that are written
            staged = warehouse.stage_select(f"SELECT * FROM {staged.sql}")
        job.check(staged.sql, staged.fields, staged.rows or 0)
    is_sharded = any(isinstance(part, Wildcard) for part in job.step.path.parts)
    format = format_of(job.destination, options.delimiter)
    with reporting_system_errors(job.destination):
        drafts, rows = write_drafts(
            staged, format, options, run.store, warehouse, is_sharded=is_sharded
        )
        with removed_on_failure([draft.path for draft in drafts], run.store):
            if is_sharded:
                blobs = _publish_shards(run.store, job.step.path.bind(job.values), drafts)
            else:
                blobs = [run.store.join(job.destination, drafts)]
    run.events.paths.update(blob.path for blob in blobs)
    size = sum(blob.size for blob in blobs)
    try:
        run.ledger.add(job.records("done", rows, size=size), job.snapshot.fence)
    except Conflict:
        _reopen_rival(job)
        raise
    job.tell(rows=rows, files=len(blobs), bytes=size)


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


def _reopen_rival(job: Job) -> None:
    """Another worker exported meanwhile. Ours may lie over its file, so it is owed again."""
    ledger, key = job.run.ledger, job.step.key
    with suppress(KeyError):
        item = (
            ledger.read(Scope.of(job.latest_item)).latest[key, job.latest_item].detail.note["item"]
        )
        record = ledger.read(Scope.of(item)).latest[key, item]
        ledger.add([replace(record, step="", detail=replace(record.detail, stamp="overwritten"))])
