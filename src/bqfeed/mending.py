"""Picks the work that `retry`, `skip` and `redo` act on."""

import datetime as dt
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from bqfeed.errors import ConfigError
from bqfeed.patterns import Pattern
from bqfeed.pending.planner import Planner, day_of
from bqfeed.pending.scene import Entry, Plan
from bqfeed.report import Report, StepResult
from bqfeed.run import Request, Run
from bqfeed.runner import Runner
from bqfeed.schema import TableName
from bqfeed.status import results_of

Chosen = list[tuple[Plan, Entry]]


def _survey(run: Run, *, is_thorough: bool = False) -> Chosen:
    planner = Planner(run, Request(feeds=frozenset(run.config.feeds), is_thorough=is_thorough))
    planner.walk()
    return [pair for entries in planner.plans.values() for pair in entries.values()]


def _named(run: Run, found: Chosen, what: Sequence[str], meaning: str) -> Chosen:
    """`what` holds feeds, tables, paths and patterns. With none, all that was found."""
    chosen: dict[int, tuple[Plan, Entry]] = {} if what else dict(enumerate(found))
    for wanted in what:
        is_meant = _test_for(run, wanted)
        matches = {at: pair for at, pair in enumerate(found) if is_meant(*pair)}
        if not matches and wanted not in run.config.feeds:
            raise ConfigError(
                f'"{wanted}" is neither a feed nor {meaning}.', hint="`bqfeed status` lists them."
            )
        chosen |= matches
    return [chosen[at] for at in sorted(chosen)]


def _test_for(run: Run, wanted: str) -> Callable[[Plan, Entry], bool]:
    if wanted in run.config.feeds:
        return lambda plan, _: plan.feed.name == wanted
    pattern = Pattern.parse(wanted.removeprefix("./").replace("{", "{{").replace("}", "}}"))
    table = str(run.warehouse.locate(TableName.parse(wanted, run.config.dataset)))

    def is_meant(plan: Plan, entry: Entry) -> bool:
        path = entry.blob.path if entry.blob else entry.work.output if plan.step.path else ""
        return entry.work.output == table or (bool(path) and pattern.match(path) is not None)

    return is_meant


def _request(chosen: Chosen) -> Request:
    return Request(feeds=frozenset(plan.feed.name for plan, _ in chosen))


def retrying(run: Run, what: Sequence[str]) -> Request:
    found = _survey(run, is_thorough=any(feed.downloads for feed in run.config.feeds.values()))
    troubled = [(plan, entry) for plan, entry in found if entry.trouble]
    chosen = _named(run, troubled, what, "a file that is held or failed")
    # What was held may have been the server's fault, such as a page that asks to sign in.
    held = {(plan.feed.name, entry.blob.path) for plan, entry in chosen if entry.blob}
    downloads = [e for p, e in found if p.step.url and (p.feed.name, e.work.output) in held]
    ids = (entry.work.id for entry in (*(entry for _, entry in chosen), *_owed(downloads, chosen)))
    return replace(_request(chosen), retried=frozenset(ids))


def _owed(downloads: list[Entry], chosen: Chosen) -> list[Entry]:
    """Where a path is every value's in turn, only the held file's own is downloaded again."""
    values = [entry.work.values.items() for _, entry in chosen]
    return [e for e in downloads if any(e.work.values.items() <= own for own in values)]


def skip(run: Run, what: Sequence[str]) -> Report:
    Runner(run, Request()).upgrade()
    open_work = [
        (plan, entry)
        for plan, entry in _survey(run)
        if entry.trouble or entry.verdict.kind == "outdated" or entry.verdict.lacks_source
    ]
    chosen = _named(run, open_work, what, "work that is held, failed or outdated")
    records = {id(entry): plan.accepted(entry) for plan, entry in chosen}
    if any(records.values()):
        run.ledger.add(record for own in records.values() for record in own)
    for result in results_of((plan.step, entry) for plan, entry in chosen if records[id(entry)]):
        run.report.results.append(replace(result, outcome="skipped", reason="", bytes=None))
        run.observer.result(run.report.results[-1])
    return run.report


def redoing(
    run: Run, what: Sequence[str], first: dt.date | None, last: dt.date | None
) -> tuple[Request, list[StepResult]]:
    """The request, and the work that it would do again, before all that this sets off."""
    found = _survey(run, is_thorough=bool(what))
    kinds = ("outdated", "done") if what else ("outdated",)
    # To load a file that reads two ways is an answer, which only its own name may give.
    paths = {wanted.removeprefix("./") for wanted in what}
    found = [
        (p, e) for p, e in found if e.verdict.kind in kinds or (e.trouble and e.work.part in paths)
    ]
    chosen = _named(run, found, what, "a table or a file that the feeds have worked on")
    if first or last:
        days = ((pair, day_of(pair[1].work.values)) for pair in chosen)
        chosen = [pair for pair, day in days if day and (first or day) <= day <= (last or day)]
    ids = frozenset(entry.work.id for _, entry in chosen)
    request = replace(_request(chosen), redone=ids, is_thorough=bool(what))
    return request, results_of((plan.step, entry) for plan, entry in chosen)
