"""Feeds with `runner: workflow`: starts their executions, and does the steps that those ask for.

No state travels with an execution. Each call takes the feed from its start up to one step, and the
ledger passes over what is done. The execution holds the feed's lease, so a burst starts few.
"""

import datetime as dt
import math
import time

from google.api_core.exceptions import from_http_response
from google.auth.transport.requests import AuthorizedSession
from msgspec import Struct

from bqfeed.deploy.names import workflow_name, workflow_path
from bqfeed.errors import ConfigError, TransientError, suggest
from bqfeed.function.inbox import Hint, Inbox
from bqfeed.function.worker import LEASE_SECONDS, Worker, is_interrupted
from bqfeed.gcp.events import Event
from bqfeed.gcp.failures import reporting
from bqfeed.pending.scene import Scene
from bqfeed.pending.schedule import slot_of
from bqfeed.pending.slots import Slots
from bqfeed.report import Report
from bqfeed.run import Request
from bqfeed.spec.resolved import Feed

_ENDPOINT = "https://workflowexecutions.googleapis.com"
_OWNER = "workflow"
# A slot this young is Scheduler's to start, though the sweep may tick at the same moment.
_SCHEDULER_DELAY = dt.timedelta(minutes=5)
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

    def answer(self, feed: str, hint: Hint, event: Event, deadline: float) -> bool:
        inbox = self._worker.inbox(feed)
        if event.kind == "sweep":
            self._worker.wake(deadline, feeds=[feed], among=[])  # for its alerts
            if not (inbox.markers() or self._is_owed(self._config.feeds[feed])):
                return True
        inbox.add(hint, event.id)
        self._start(feed, inbox, event.id)
        return True

    def _is_owed(self, feed: Feed) -> bool:
        if feed.schedule:
            started_by = dt.datetime.now(dt.UTC) - _SCHEDULER_DELAY
            return any(slot < started_by for slot in self._open_slots(feed))
        with self._worker.lock:
            status = self._worker.project.status(feed.name)[0]
        return bool(status.failed) or any(work.outcome == "pending" for work in status.pending)

    def _open_slots(self, feed: Feed) -> list[dt.datetime]:
        with self._worker.lock, self._worker.project.working() as run:
            return [slot_of(cause.item) for cause in Slots(Scene(run, Request()), feed).owed()]

    def _start(self, feed: str, inbox: Inbox, owner: str) -> None:
        """Unless an execution is under way, which will find the markers before it ends."""
        if not (lease := inbox.claim(owner, time.time() + LEASE_SECONDS)):
            return
        options = self._worker.google.options("WORKFLOWS_EMULATOR_HOST")
        endpoint = options.get("client_options", {}).get("api_endpoint", _ENDPOINT)
        url = f"{endpoint}/v1/{workflow_path(self._config, feed)}/executions"
        try:
            with (
                reporting(f"start the workflow {workflow_name(self._config, feed)}"),
                AuthorizedSession(options["credentials"]) as session,  # type: ignore[no-untyped-call]
            ):
                if not (response := session.post(url, json={}, timeout=30)).ok:
                    raise from_http_response(response)  # type: ignore[no-untyped-call]
        except BaseException:
            inbox.release(lease)
            raise
        self._worker.log.write("INFO", f"{feed}: started its workflow.", feed=feed)

    def take_step(self, feed_name: str, step: str, deadline: float) -> StepReply:
        feed = self._feed(feed_name, step)
        is_continuation = not feed.options.trigger and step != feed.steps[0].name
        if is_continuation and not self._open_slots(feed):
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
                self._start(feed_name, inbox, _OWNER)
        return StepReply(outcomes, failed)

    def _feed(self, feed_name: str, step_name: str) -> Feed:
        if (feed := self._config.feeds.get(feed_name)) is None:
            hint = suggest(feed_name, self._config.feeds)
            raise ConfigError(f'There is no feed "{feed_name}".', hint=hint)
        if step_name not in (names := [step.name for step in feed.steps]):
            raise ConfigError(
                f'The feed {feed_name} has no step "{step_name}".', hint=suggest(step_name, names)
            )
        return feed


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
