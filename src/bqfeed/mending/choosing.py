"""Picks the work that `retry`, `skip` and `redo` act on."""

import datetime as dt
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from bqfeed.archives import as_landed
from bqfeed.errors import ConfigError, Error
from bqfeed.ledger.scope import Scope
from bqfeed.mending.aftermath import upgrade
from bqfeed.mending.consequences import built_on
from bqfeed.patterns import Pattern, Values
from bqfeed.pending.files import FilePlan
from bqfeed.pending.parts import PartPlan
from bqfeed.pending.planner import Planner, day_of
from bqfeed.pending.scene import Entry, Plan, Scene
from bqfeed.pending.work import Verdict, Work
from bqfeed.ports import Blob
from bqfeed.report import Report, StepResult
from bqfeed.run import Request, Run
from bqfeed.schema import TableName
from bqfeed.status import results_of, work_name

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


def path_pattern(run: Run, wanted: str) -> Pattern:
    """A file in an archive may be named where it is, or where it came."""
    path = as_landed(run.config, wanted.removeprefix("./"))
    return Pattern.parse(path.replace("{", "{{").replace("}", "}}"))


def _test_for(run: Run, wanted: str) -> Callable[[Plan, Entry], bool]:
    if wanted in run.config.feeds:
        return lambda plan, _: plan.feed.name == wanted
    if wanted.startswith("work:"):
        return lambda plan, entry: work_name(plan.step, entry) == wanted
    pattern = path_pattern(run, wanted)
    table = str(run.warehouse.locate(TableName.parse(wanted, run.config.dataset)))

    def is_meant(plan: Plan, entry: Entry) -> bool:
        path = entry.blob.path if entry.blob else entry.work.output if plan.step.path else ""
        return entry.work.output == table or (bool(path) and pattern.match(path) is not None)

    return is_meant


def _request(chosen: Chosen) -> Request:
    return Request(feeds=frozenset(plan.feed.name for plan, _ in chosen))


def retrying(run: Run, what: Sequence[str], feed: str) -> Request:
    found = _survey(run, is_thorough=any(feed.downloads for feed in run.config.feeds.values()))
    troubled = [
        (plan, entry) for plan, entry in found if entry.trouble and feed in ("", plan.feed.name)
    ]
    chosen = _named(run, troubled, what, "a file that is held or failed")
    # What was held may have been the server's fault, such as a page that asks to sign in.
    held = {(plan.feed.name, entry.blob.path) for plan, entry in chosen if entry.blob}
    downloads = [e for p, e in found if p.step.fetches and (p.feed.name, e.work.output) in held]
    ids = (entry.work.id for entry in (*(entry for _, entry in chosen), *_owed(downloads, chosen)))
    return replace(_request(chosen), retried=frozenset(ids))


def _owed(downloads: list[Entry], chosen: Chosen) -> list[Entry]:
    """Where a path is every value's in turn, only the held file's own is downloaded again."""
    values = [entry.work.values.items() for _, entry in chosen]
    return [e for e in downloads if any(e.work.values.items() <= own for own in values)]


def skip(run: Run, what: Sequence[str], feed: str) -> Report:
    upgrade(run)
    open_work = [
        (plan, entry)
        for plan, entry in _survey(run)
        if entry.trouble or entry.verdict.kind == "outdated" or entry.verdict.lacks_source
        if feed in ("", plan.feed.name)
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
    """The request; and the work that it would do again, with all that is built on it."""

    def is_in_time(values: Values) -> bool:
        day = day_of(values)
        return not (first or last) or bool(day and (first or day) <= day <= (last or day))

    def can_be_redone(entry: Entry) -> bool:
        # What a person has kept out, or what reads two ways, is let in only by its own name.
        if entry.is_left_out or (entry.blob and entry.trouble == "held"):
            return any(path.match(entry.work.part) is not None for path in paths)
        if entry.blob and entry.trouble:
            return bool(what)
        kinds = ("outdated", "done") if what else ("outdated",)
        return entry.verdict.kind in kinds and not entry.work.is_retracted

    paths = [path_pattern(run, wanted) for wanted in what]
    found = _survey(run, is_thorough=bool(what))
    found = [(plan, entry) for plan, entry in found if can_be_redone(entry)]
    scene = Scene(run, Request())
    _check_files_are_there(scene, what, is_in_time)
    chosen = _named(run, found, what, "a table or a file that the feeds have worked on")
    chosen = [pair for pair in chosen if is_in_time(pair[1].work.values)]
    chosen = _with_whole_tables(chosen, found)
    for plan, entry in chosen:
        if isinstance(plan, PartPlan) and plan.questions.is_edited(entry.work):
            plan.questions.check_start_over()
        if isinstance(plan, PartPlan) and plan.has_other_layout(entry.work):
            plan.check_rebuilding(entry.work)
    work = results_of((plan.step, entry) for plan, entry in chosen)
    work += built_on(scene, ((plan.step, entry.work.values) for plan, entry in chosen))
    feeds = frozenset(result.feed for result in work)
    ids = frozenset(entry.work.id for _, entry in chosen)
    return Request(feeds=feeds, redone=ids, is_thorough=bool(what), is_mending=True), work


def _with_whole_tables(chosen: Chosen, found: Chosen) -> Chosen:
    """A query's table that must be rebuilt needs the work of all its values."""
    rebuilt = {
        entry.work.output
        for plan, entry in chosen
        if isinstance(plan, PartPlan) and plan.has_other_layout(entry.work)
    }
    ids = {entry.work.id for _, entry in chosen}
    return [(plan, e) for plan, e in found if e.work.id in ids or e.work.output in rebuilt]


def _check_files_are_there(
    scene: Scene, what: Sequence[str], is_in_time: Callable[[Values], bool]
) -> None:
    """Of a feed, only the files that an earlier definition loaded are needed."""
    run = scene.run
    for step in run.config.steps:
        if not (what and step.files and step.table) or scene.roles[step].sources:
            continue
        plan = FilePlan(scene, step, [], is_whole=False, is_wanted=False)
        run.ledger.recall(Scope(prefixes=[step.files.prefix]))
        present = {b.path for b in run.store.list(step.files.prefix, deep=step.files.is_deep)}
        for share, record in plan.loaded_files():
            values = plan.finder.values_at(record.item)
            if record.item in present or values is None or not is_in_time(values):
                continue
            if plan.role.mode.overwrites and plan.finder.rank_of(record) != share.holder:
                continue
            entry = Entry(
                Work(share.target, record.item, str(share.name), values, "", {}),
                Verdict("done"),
                blob=Blob(record.item, 0, "", 0),
            )
            named = (w for w in what if w not in run.config.feeds or share.is_edited(record))
            if any(_test_for(run, wanted)(plan, entry) for wanted in named):
                hint = "Put it back; or name only the other files, days or reports."
                raise Error(
                    f"Nothing was changed. {record.item} is gone, and {share.name} has its rows.",
                    hint=hint,
                )
