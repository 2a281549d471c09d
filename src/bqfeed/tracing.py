"""What became of a file: the tables that it went into, and the work that is built on those."""

from typing import cast

from msgspec import Struct

from bqfeed.ledger.records import LoadedFile
from bqfeed.ledger.scope import Scope
from bqfeed.mending.consequences import built_on
from bqfeed.pending.scene import Scene
from bqfeed.ports import Blob
from bqfeed.report import Outcome, StepResult
from bqfeed.run import Request, Run


class Trace(Struct):
    # None if it is gone.
    blob: Blob | None
    # Its latest outcome in each table.
    loads: list[StepResult]
    built: list[StepResult]


def trace(run: Run, path: str) -> Trace:
    run.ledger.recall(Scope([path]))
    found = (run.ledger.latest(LoadedFile, target, path) for target in run.ledger.targets)
    records = [record for record in found if record and not record.facts.has_left]
    loads = [
        StepResult(
            feed=record.feed,
            step=record.step,
            outcome=cast(Outcome, record.outcome),
            target=record.target,
            rows=record.rows,
            rejected=record.facts.rejected,
            reason=record.facts.remark,
            run=record.run,
            at=record.time,
        )
        for record in records
    ]
    loaded = {record.feed for record in records if record.outcome == "done"}
    steps = (s for name in loaded & run.config.feeds.keys() for s in run.config.feeds[name].steps)
    work = [
        (step, values)
        for step in steps
        if step.files
        and (pattern := step.files.for_matching())
        and (values := pattern.match(path)) is not None
    ]
    blob = run.store.stat(path) if records else None
    return Trace(blob, loads, built_on(Scene(run, Request()), work))
