"""Looks at a project without doing its work: status, check, and what retry and skip act on."""

import datetime as dt
from collections.abc import Sequence
from difflib import SequenceMatcher

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.errors import ConfigError, Error, QueryError
from bqfeed.functions import with_functions
from bqfeed.history import results_of
from bqfeed.ledger import Record
from bqfeed.names import match_path
from bqfeed.patterns import Pattern, Values
from bqfeed.report import Observer, Problem, Report, StepResult
from bqfeed.run import Run
from bqfeed.runner import run_feeds
from bqfeed.spec.models import Recipe
from bqfeed.spec.resolved import SLOT_VARIABLES, Config, Feed, Step
from bqfeed.steps.arrivals import UNDECIDED
from bqfeed.steps.each_value import source_query
from bqfeed.triggers.schedule import slots_from


class FeedStatus(Struct, kw_only=True):
    feed: str
    trigger: str
    # ok, pending, overdue, held or failed: the worst that applies.
    state: str
    last_run: dt.datetime | None
    next_slot: dt.datetime | None
    pending: list[StepResult]
    held: list[Problem]
    failed: list[Problem]
    # What was expected of it and has not come, if anything.
    overdue: str = ""


class Check(Struct):
    feeds: list[FeedStatus]
    warnings: list[str]
    # Queries that the warehouse rejects.
    problems: list[Problem]
    # In a cloud environment: whether what is deployed is behind the project.
    deployment: str = ""


class Taker(Struct):
    feed: str
    pattern: str
    values: dict[str, str]
    tables: list[str]


class PathCheck(Struct):
    path: str
    takers: list[Taker]
    # With no takers: why not, for each pattern, the closest first.
    reasons: list[str]


def _look(run: Run, feed: str) -> tuple[list[StepResult], list[Record]]:
    run.observer, run.troubles, run.report = Observer(), [], Report(run.id)
    results = run_feeds(run, [feed]).results
    return results, list({(record.target, record.item): record for record in run.troubles}.values())


def status(run: Run, feeds: Sequence[str]) -> list[FeedStatus]:
    last_runs, found = run.ledger.last_runs(), []
    for name in feeds:
        feed = run.config.feeds[name]
        results, records = _look(run, name)
        problems: dict[str, list[Problem]] = {
            "failed": [p for result in results for p in result.problems],
            "held": [],
        }
        for record in records:
            problems[record.outcome] += filter(None, [record.detail.problem])
        pending = [result for result in results if result.outcome == "pending"]
        overdue = ""
        if feed.options.expect:
            from bqfeed.alerts import overdue_text

            overdue = overdue_text(run, feed)
        signs = (*problems.items(), ("overdue", overdue), ("pending", pending))
        states = [state for state, sign in signs if sign]
        found.append(
            FeedStatus(
                feed=name,
                trigger=feed.trigger_text,
                state=states[0] if states else "ok",
                last_run=last_runs.get(name),
                next_slot=next(slots_from(feed, run.now), None) if feed.schedule else None,
                pending=pending,
                overdue=overdue,
                held=list(dict.fromkeys(problems["held"])),
                failed=list(dict.fromkeys(problems["failed"])),
            )
        )
    return found


def check(run: Run) -> Check:
    report = Check(status(run, list(run.config.feeds)), list(run.config.warnings), [])
    if run.config.environment.project:
        from bqfeed.deploy.manifest import deployment_state

        report.deployment = str(deployment_state(run.config, run.store))
    for feed_name in report.feeds:
        feed = run.config.feeds[feed_name.feed]
        for step in feed.steps:
            pending = [result for result in feed_name.pending if result.step == step.name]
            # With nothing pending, the query is still tested, on made-up values.
            for result in pending or (None,):
                if step.sql or step.source_table:
                    _estimate(
                        run,
                        step,
                        result.parameters if result else _made_up(run, feed),
                        result,
                        report,
                    )
    return report


def _made_up(run: Run, feed: Feed) -> Values:
    if not feed.is_watching:
        return dict(zip(SLOT_VARIABLES, (run.now.date(), run.now), strict=True))
    variables = [
        variable for pattern in (*feed.files, *feed.tables) for variable in pattern.variables
    ]
    return {
        v.name: "0"
        if not v.format
        else run.now.replace(tzinfo=None)
        if "%H" in v.format
        else run.now.date()
        for v in variables
    }


def _estimate(
    run: Run, step: Step, values: Values, result: StepResult | None, report: Check
) -> None:
    sql = source_query(step, values, run.config.dataset)
    try:
        if isinstance(step.options, Recipe):
            from bqfeed.steps.recipe.compiling import Compiler

            sql, estimate = Compiler(run, step, values, may_read=False).check()
        else:
            with run.warehouse.session(), with_functions(run, sql) as ready:
                estimate = run.warehouse.estimate(ready, run.parameters(values))
        if result:
            result.billed = estimate.bytes
    except QueryError as error:
        problem = Problem.of(error, step.location)
        # An earlier step, or the installing of `functions`, may yet make what it lacks.
        if not error.is_missing_object:
            report.problems += [problem] * (problem not in report.problems)
        elif result:
            report.warnings += [str(problem)] * (str(problem) not in report.warnings)
    if result:
        result.sql = sql


def troubles(run: Run, what: Sequence[str]) -> list[tuple[str, Record]]:
    """Held and failed records, each with its feed. `what` holds feeds, paths and patterns."""
    found = [(feed, record) for feed in run.config.feeds for record in _look(run, feed)[1]]
    chosen = [] if what else found
    for wanted in what:
        path = wanted.removeprefix("./")
        pattern = Pattern.parse(path.replace("{", "{{").replace("}", "}}"))
        matches = [(f, r) for f, r in found if wanted == f or pattern.match(r.item) is not None]
        if not matches and wanted not in run.config.feeds:
            raise ConfigError(
                f'"{wanted}" is neither a feed nor a file that is held or failed.',
                hint="`bqfeed status` lists them.",
            )
        chosen += [match for match in matches if match not in chosen] if chosen else matches
    return chosen


def skip(run: Run, what: Sequence[str], observer: Observer) -> Report:
    records = [
        replace(
            record,
            feed=feed,
            step=record.step or "load",
            run=run.id,
            # A file that is in its table already counts as loaded, so that it can grow.
            outcome="done" if record.detail.context == UNDECIDED else "skipped",
            detail=replace(record.detail, problem=None, context=""),
        )
        for feed, record in troubles(run, what)
    ]
    if records:
        run.ledger.add(records)
    report = Report(
        run.id,
        [replace(result, outcome="skipped", rows=None, at=None) for result in results_of(records)],
    )
    for result in report.results:
        observer.result(result)
    return report


def check_path(config: Config, path: str) -> PathCheck:
    if (config.folder / path).resolve().is_relative_to(config.folder):
        path = (config.folder / path).resolve().relative_to(config.folder).as_posix()
    takers, misses = [], {}
    for feed in config.feeds.values():
        patterns = {str(p): p for p in (*feed.files, *(step.files for step in feed.steps)) if p}
        for text, pattern in patterns.items():
            pattern = _matchable(pattern)
            if (values := match_path(pattern, path)) is None:
                misses[f"{feed.name} takes {text}: {_why_not(pattern, path)}"] = SequenceMatcher(
                    None, text, path
                ).ratio()
                continue
            tables = [
                str(step.tables[0].bind(values)) for step in feed.steps if str(step.files) == text
            ]
            takers.append(
                Taker(
                    feed.name,
                    text,
                    {name: str(value) for name, value in values.items()},
                    tables,
                )
            )
    return PathCheck(path, takers, [] if takers else sorted(misses, key=lambda miss: -misses[miss]))


def _matchable(pattern: Pattern) -> Pattern:
    try:
        pattern.check_matchable()
    except Error:  # it is only ever filled, as {run_date-1d} is
        return pattern.loosened()
    return pattern


def _why_not(pattern: Pattern, path: str) -> str:
    if pattern.match(path) is not None:
        return "its name marks it as hidden or unfinished."
    if not path.startswith(pattern.prefix):
        is_case = path.lower().startswith(pattern.prefix.lower())
        return (
            "the letter case differs."
            if is_case
            else f"the path does not start with {pattern.prefix}."
        )
    if pattern.loosened().match(path) is not None:
        return "the date in its name is not a date in that format."
    if path.count("/") > str(pattern).count("/") and "**" not in str(pattern):
        return "it is in a deeper folder, and only ** crosses folders."
    return "the rest of its name does not match."
