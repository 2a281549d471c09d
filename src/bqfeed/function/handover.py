"""Hands a feed's events to its workflow or its job. The feed's lease lets a burst start few."""

import datetime as dt
import time

from google.api_core.exceptions import from_http_response
from google.auth.transport.requests import AuthorizedSession

from bqfeed.deploy.names import execution_name, region_of
from bqfeed.function.inbox import Hint, Inbox
from bqfeed.function.worker import LEASE_SECONDS, Worker
from bqfeed.gcp.events import Event
from bqfeed.gcp.failures import reporting
from bqfeed.pending.scene import Scene
from bqfeed.pending.schedule import slot_of
from bqfeed.pending.slots import Slots
from bqfeed.run import Request
from bqfeed.spec.resolved import Feed

# For each runner: its service, and the path that starts it.
_STARTS = {
    "workflow": ("workflowexecutions", "v1/{place}/workflows/{name}/executions"),
    "job": ("run", "v2/{place}/jobs/{name}:run"),
}
# A slot this young is Scheduler's to start, though the sweep may tick at the same moment.
_SCHEDULER_DELAY = dt.timedelta(minutes=5)


class Handover:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._config = worker, worker.config

    def answer(self, feed: str, hint: Hint, event: Event, deadline: float) -> bool:
        inbox = self._worker.inbox(feed)
        if event.kind == "sweep":
            self._worker.wake(deadline, feeds=[feed], among=[])  # for its alerts
            if not (inbox.markers() or self._is_owed(self._config.feeds[feed])):
                return True
        inbox.add(hint, event.id)
        self.start(feed, inbox, event.id)
        return True

    def _is_owed(self, feed: Feed) -> bool:
        if feed.schedule:
            started_by = dt.datetime.now(dt.UTC) - _SCHEDULER_DELAY
            return any(slot < started_by for slot in self.open_slots(feed))
        with self._worker.lock:
            status = self._worker.project.status(feed.name)[0]
        return bool(status.failed) or any(work.outcome == "pending" for work in status.pending)

    def open_slots(self, feed: Feed) -> list[dt.datetime]:
        with self._worker.lock, self._worker.project.working() as run:
            return [slot_of(cause.item) for cause in Slots(Scene(run, Request()), feed).owed()]

    def start(self, feed: str, inbox: Inbox, owner: str) -> None:
        """Unless an execution is under way, which will find the markers before it ends."""
        if not (lease := inbox.claim(owner, time.time() + LEASE_SECONDS)):
            return
        if self._worker.must_rest(feed, inbox, lease):
            return
        config, runner = self._config, self._config.feeds[feed].options.runner
        service, path = _STARTS[runner]
        options = self._worker.google.options(f"{runner.upper()}S_EMULATOR_HOST")
        host = options.get("client_options", {}).get("api_endpoint")
        place = f"projects/{config.environment.project}/locations/{region_of(config)}"
        name = execution_name(config, feed)
        url = f"{host or f'https://{service}.googleapis.com'}/{path.format(place=place, name=name)}"
        try:
            with (
                reporting(f"start the {runner} {name}"),
                AuthorizedSession(options["credentials"]) as session,  # type: ignore[no-untyped-call]
            ):
                if not (response := session.post(url, json={}, timeout=30)).ok:
                    raise from_http_response(response)  # type: ignore[no-untyped-call]
        except BaseException:
            inbox.release(lease)
            raise
        self._worker.log.write("INFO", f"{feed}: started its {runner}.", feed=feed)
