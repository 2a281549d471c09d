"""Which of a feed's troubles a run began or ended. A run with nothing to do asks no question."""

import datetime as dt
import re
from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct

from bqfeed.alerts.memory import AlertState, Concern, Finding
from bqfeed.alerts.silence import ARRIVED, arrival_steps, latest, recorded_arrival, silence
from bqfeed.digest import fingerprint
from bqfeed.errors import Error
from bqfeed.report import Observer, Problem, StepResult
from bqfeed.run import Run
from bqfeed.spec.resolved import Feed
from bqfeed.status import status

_OVERDUE = "overdue"


class Findings(Struct):
    # Both by key.
    present: dict[str, Finding] = {}
    over: set[str] = set()
    arrived: dt.datetime | None = None


def findings_of(
    run: Run, feed: Feed, memory: AlertState, *, is_swept: bool, is_unattended: bool
) -> Findings:
    results = [result for result in run.report.results if result.feed == feed.name]
    findings = Findings(arrived=memory.arrived)
    if feed.options.notify:
        # A schedule's sweep passes its old troubles by. A person's `skip` may have ended them.
        is_surveyed = is_swept and (feed.is_watching or not (results or is_unattended))
        _find_problems(findings, run, feed, memory, results, is_surveyed)
    if feed.options.expect and not feed.options.paused:
        _find_silence(findings, run, feed, memory, results)
    else:
        findings.over.add(_OVERDUE)
    return findings


def _keyed(kind: Concern, problems: Iterable[Problem]) -> dict[str, Finding]:
    def key(problem: Problem) -> str:
        if kind == "held":
            return fingerprint(kind, problem.path, problem.line, problem.message)
        # The same failure names another job, or another day, at each try.
        return fingerprint(kind, re.sub(r"\S*\d\S*", "", problem.message))

    return {key(problem): Finding(kind, problem) for problem in problems}


def _met(run: Run, feed: str, results: list[StepResult], kind: Concern) -> dict[str, Finding]:
    """What the run told of, and what it came across and left."""
    older = (t.problem for t in run.troubles if (t.feed, t.outcome) == (feed, kind) and t.problem)
    told = (problem for r in results if r.outcome == kind for problem in r.problems)
    return _keyed(kind, [*older, *told])


def _find_problems(
    findings: Findings,
    run: Run,
    feed: Feed,
    memory: AlertState,
    results: list[StepResult],
    is_surveyed: bool,
) -> None:
    failed = _met(run, feed.name, results, "failed")
    held = _met(run, feed.name, results, "held")
    findings.present = failed | held
    unseen = {
        key: memory.standing[key].kind for key in memory.standing.keys() - failed - held.keys()
    }
    unseen.pop(_OVERDUE, None)
    outcomes = {result.outcome for result in results}
    has_worked = bool(outcomes - {"unchanged", "failed"})
    may_be_over = (
        (unseen and (has_worked or is_surveyed))
        or ("unchanged" in outcomes and "failed" in unseen.values())
        # One file of a batch can free another that was held a moment before.
        or {"held", "done"} <= outcomes
    )
    if not (may_be_over and run.report.finished):
        return
    with suppress(Error):  # a warehouse that is down is just when an alert must still go out
        (now,) = status(_looking(run), [feed.name])
        findings.present = _keyed("failed", now.failed) | failed | _keyed("held", now.held)
        gone = unseen.keys() - findings.present.keys()
        # Work that is only due for another try has not succeeded yet.
        if now.pending or now.failed or failed:
            due = {path for result in now.pending for path in result.paths}
            paths = {key: memory.standing[key].problem.path for key in gone}
            gone = {key for key, path in paths.items() if path and path not in due}
        findings.over = gone


def _looking(run: Run) -> Run:
    return Run(run.config, run.store, run.warehouse, Observer(), run.now)


def _find_silence(
    findings: Findings, run: Run, feed: Feed, memory: AlertState, results: list[StepResult]
) -> None:
    def verdict() -> str:
        return silence(feed, AlertState(memory.since, findings.arrived), run.now)

    steps = arrival_steps(feed)
    if any(result.step in steps and result.outcome in ARRIVED for result in results):
        findings.arrived = run.now
    if verdict() and _OVERDUE not in memory.standing:
        # A crash may have come between a load and its note.
        with suppress(Error):
            findings.arrived = latest([findings.arrived, recorded_arrival(run, feed)])
    if text := verdict():
        findings.present[_OVERDUE] = Finding("overdue", Problem(text))
    else:
        findings.over.add(_OVERDUE)
