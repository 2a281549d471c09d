"""Feeds with `runner: workflow`: does the steps that their executions ask for.

No state travels with an execution. Each call takes the feed from its start up to one step, and the
ledger passes over what is done. The execution holds the feed's lease, so a burst starts few.
"""

import math
import time

from msgspec import Struct

from bqfeed.errors import TransientError
from bqfeed.function.handover import Handover
from bqfeed.function.worker import LEASE_SECONDS, Worker, is_interrupted
from bqfeed.report import Report

_OWNER = "workflow"
# An execution's variables may hold 512 KB in all.
_MOST_PROBLEMS, _LONGEST_PROBLEM = 3, 500


class Tally(Struct):
    """A step's results of one kind, added up."""

    step: str
    outcome: str
    runs: int = 0
    files: int = 0
    rows: int = 0
    problems: list[str] = []


class StepReply(Struct):
    outcomes: list[Tally]
    failed: bool
    # Whether to call for this step again, and after how many seconds.
    again: bool = False
    wait: int = 1


class Workflows:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._config = worker, worker.config
        self._handover = Handover(worker)

    def take_step(self, feed_name: str, step: str, deadline: float) -> StepReply:
        feed = self._config.feed(feed_name)
        is_continuation = feed.step(step) is not feed.steps[0] and not feed.options.trigger
        if is_continuation and not self._handover.open_slots(feed):
            # The run has ended, and to name the feed again would start another.
            return StepReply([Tally(step, "unchanged")], failed=False)
        inbox = self._worker.inbox(feed_name)
        lease = inbox.hold(_OWNER, time.time() + LEASE_SECONDS)
        assert lease
        batch = self._worker.look(
            feed_name, inbox.markers(), deadline, among=[feed_name], last_step=step
        )
        report = batch.report
        outcomes = tallies(report)
        failed = any(outcome.outcome == "failed" for outcome in outcomes)
        if is_interrupted(report):
            # With no progress it takes one of the workflow's retries, which come to an end.
            if not outcomes:
                reasons = [str(problem) for result in report.results for problem in result.problems]
                raise TransientError("\n".join(reasons) or "The time is up.")
            return StepReply(outcomes, failed, again=True)
        first_load = next((t.name for t in feed.steps if t.files), "")
        if batch.due and step == first_load:
            inbox.hold(_OWNER, batch.due + LEASE_SECONDS)
            wait = max(math.ceil(batch.due - time.time()), 1)
            return StepReply(outcomes, failed, again=True, wait=wait)
        if not any(outcome.step == step for outcome in outcomes):
            outcomes.append(
                Tally(step, "waiting" if report.waiting or report.blocked else "unchanged")
            )
        if step == feed.steps[-1].name:
            inbox.remove(batch.answered)
            inbox.release(lease)
            if inbox.markers():
                self._handover.start(feed_name, inbox, _OWNER)
        return StepReply(outcomes, failed)


def tallies(report: Report) -> list[Tally]:
    """Earlier steps appear only if new work reached them. What will be tried again is left out."""
    totals: dict[tuple[str, str], Tally] = {}
    for result in report.results:
        if result.transient or result.outcome == "unchanged":
            continue
        key = result.step, result.outcome
        total = totals.setdefault(key, Tally(*key))
        total.runs += 1
        total.files += result.files
        total.rows += result.rows or 0
        problems = [str(problem)[:_LONGEST_PROBLEM] for problem in result.problems]
        total.problems = [*total.problems, *problems][:_MOST_PROBLEMS]
    return list(totals.values())
