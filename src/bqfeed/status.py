"""Each feed's plan, as people see it. Nothing is written."""

import datetime as dt
from collections.abc import Iterable, Sequence

from msgspec import Struct

from bqfeed.digest import fingerprint
from bqfeed.ledger.history import last_runs
from bqfeed.near_misses import near_misses
from bqfeed.pending.planner import Planner
from bqfeed.pending.scene import Entry
from bqfeed.pending.schedule import slots_from
from bqfeed.pending.work import spelled
from bqfeed.report import Outcome, Problem, StepResult
from bqfeed.run import Request, Run
from bqfeed.spec.resolved import Feed, Step

_OUTCOMES: dict[str, Outcome] = {"waiting": "waiting", "outdated": "outdated"}
_UNCOUNTED = "Its table has changed by other means. The next run finds for which values."


class FeedStatus(Struct, kw_only=True):
    feed: str
    trigger: str
    # ok, pending, paused, outdated, overdue, held or failed: the worst that applies.
    state: str = "ok"
    last_run: dt.datetime | None
    next_slot: dt.datetime | None
    # The work that is due or waiting, and that which is outdated, each with its reason.
    pending: list[StepResult]
    outdated: list[StepResult]
    held: list[Problem]
    failed: list[Problem]
    # The same, each with its step, values and problem.
    troubles: list[StepResult] = []
    # What was expected of it and has not come, if anything.
    overdue: str = ""
    paused: bool = False
    # Files that it does not take, though their names nearly match.
    near_misses: list[Problem] = []

    def rate(self) -> None:
        states = ("failed", "held", "overdue", "outdated", "paused", "pending")
        self.state = next((state for state in states if getattr(self, state)), "ok")


def status(run: Run, feeds: Sequence[str]) -> list[FeedStatus]:
    planner = Planner(run, Request(feeds=frozenset(feeds)))
    planner.walk()
    last = last_runs(run.ledger.table)
    return [_status(planner, run.config.feeds[name], last.get(name)) for name in feeds]


def _status(planner: Planner, feed: Feed, last_run: dt.datetime | None) -> FeedStatus:
    entries = [(plan.step, entry) for plan, entry in planner.plans.get(feed.name, {}).values()]
    troubles = [
        StepResult(
            feed=feed.name,
            step=step.name,
            outcome="held" if entry.trouble == "held" else "failed",
            target=entry.work.output,
            values={} if entry.blob else spelled(entry.work.values),
            paths=[entry.blob.path] if entry.blob else [],
            problems=[entry.problem],
            work=work_name(step, entry),
        )
        for step, entry in entries
        if entry.trouble and entry.problem
    ]
    if fault := planner.faults.get(feed.name):
        problem = Problem.of(fault[1], fault[0].location)
        troubles.append(
            StepResult(feed=feed.name, step=fault[0].name, outcome="failed", problems=[problem])
        )
    problems = {
        outcome: [each.problems[0] for each in troubles if each.outcome == outcome]
        for outcome in ("held", "failed")
    }
    pending = results_of(pair for pair in entries if pair[1].verdict.kind in ("due", "waiting"))
    if feed.each and not fault and planner.watcher(feed).uncounted():
        first = feed.steps[0].name
        pending.append(StepResult(feed=feed.name, step=first, outcome="pending", reason=_UNCOUNTED))
    found = FeedStatus(
        feed=feed.name,
        trigger=feed.trigger_text,
        last_run=last_run,
        next_slot=next(slots_from(feed, planner.run.now), None) if feed.schedule else None,
        pending=pending,
        paused=feed.options.paused,
        outdated=results_of(pair for pair in entries if pair[1].verdict.kind == "outdated"),
        held=list(dict.fromkeys(problems["held"])),
        failed=list(dict.fromkeys(problems["failed"])),
        troubles=troubles,
        near_misses=[]
        if fault
        else near_misses(planner.run, feed, planner.watcher(feed).unmatched),
    )
    found.rate()
    return found


def work_name(step: Step, entry: Entry) -> str:
    return f"work:{fingerprint(step.feed, entry.work.id)}"


def results_of(entries: Iterable[tuple[Step, Entry]]) -> list[StepResult]:
    """One for each piece of work; but one for all of a table's files that have one verdict."""
    results: dict[object, StepResult] = {}
    for step, entry in entries:
        work, verdict = entry.work, entry.verdict
        reason = verdict.reason.replace(work.part, "The file") if entry.blob else verdict.reason
        key = step, work.output, verdict.kind, reason, "" if entry.blob else work.part
        if key not in results:
            results[key] = StepResult(
                feed=step.feed,
                step=step.name,
                outcome=_OUTCOMES.get(verdict.kind, "pending"),
                target=work.output,
                values={} if entry.blob else spelled(work.values),
                parameters={} if entry.blob else work.values,
                reason=reason,
            )
        if entry.blob:
            result = results[key]
            result.files, result.bytes = result.files + 1, (result.bytes or 0) + entry.blob.size
            result.paths.append(entry.blob.path)
    return list(results.values())
