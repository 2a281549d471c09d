"""Turns events into batches of work.

Each event leaves a marker in its feed's inbox. The one that gets the feed's lease works until the
inbox is empty, and the others are acknowledged at once. That one is not acknowledged while a
marker is left, so after a crash, a failure or the deadline its redelivery carries on for all.
"""

import threading
import time
from typing import Any

from msgspec import Struct

from bqfeed.alerts import send_alerts
from bqfeed.errors import Error, TransientError
from bqfeed.function.inbox import Hint, Inbox, Lease, Marker
from bqfeed.function.logs import Log
from bqfeed.gcp.clients import Google
from bqfeed.gcp.events import Event
from bqfeed.gcp.store import BucketStore
from bqfeed.names import match_path, split_table
from bqfeed.pending.lineage import Lineage
from bqfeed.ports import PRIVATE
from bqfeed.project import Project
from bqfeed.report import Report
from bqfeed.schema import TableName
from bqfeed.spec.resolved import Feed

# Longer than a call and the pause before its redelivery.
LEASE_SECONDS = 900
# Redelivery is the timer for a batch_window, but after about three hours it makes a dead letter.
_LONGEST_REDELIVERY = 3600
_MOST_DEATHS, _REST_SECONDS = 2, 3600


class Look(Struct):
    """How one look at some markers ended."""

    report: Report
    # The markers that need no further look.
    answered: list[Marker]
    # When the others' batch_window closes, in seconds since 1970.
    due: float = 0


def is_interrupted(report: Report) -> bool:
    """Whether the same call, made again, may get further."""
    return not report.finished or any(result.transient for result in report.results)


class Worker:
    def __init__(self, project: Project, log: Log) -> None:
        self.project, self.config, self.log = project, project.config, log
        # Clients of its own, since markers are written while another thread uses the project.
        self.google = Google(self.config.environment)
        self._store = BucketStore(self.google)
        self.lock = threading.Lock()

    def inbox(self, feed: str) -> Inbox:
        return Inbox(self.google, self._store, feed)

    def hints_for(self, event: Event) -> list[tuple[str, Hint]]:
        """The feeds that an event may set off, found with no request to anyone."""
        return [
            (feed_name, hint)
            for feed_name, feed in self.config.feeds.items()
            for hint in self._hints(feed, event)
        ]

    def _hints(self, feed: Feed, event: Event) -> list[Hint]:
        if event.kind == "object":
            paths = [p for p in self._store.paths_of(event.name) if p.split("/")[0] != PRIVATE]
            return [
                Hint("path", path)
                for path in paths
                if any(match_path(pattern, path) is not None for pattern in feed.files)
            ]
        if event.kind == "table":
            return [Hint("table", event.name)] if self._watches(feed, event.name) else []
        is_swept = event.kind == "sweep" and feed.options.trigger
        is_named = event.kind == "tick" and event.name == feed.name
        return [Hint("all")] if is_swept or is_named else []

    def _watches(self, feed: Feed, table: str) -> bool:
        name = TableName.parse(table, "")
        for pattern in feed.tables:
            start, own = split_table(pattern, self.config.dataset)
            start = self.project.warehouse.locate(start)
            is_beside = (start.project, start.dataset) == (name.project, name.dataset)
            if is_beside and own.match(name.table) is not None:
                return True
        return False

    def answer(self, feed: str, hint: Hint, event: Event, deadline: float) -> bool:
        """Whether the event may be acknowledged."""
        inbox = self.inbox(feed)
        inbox.add(hint, event.id)
        while lease := inbox.claim(event.id, time.time() + LEASE_SECONDS):
            if lease.due:
                return lease.due > time.time() + _LONGEST_REDELIVERY
            if self.must_rest(feed, inbox, lease):
                return True
            try:
                batch = self.drain(feed, inbox, deadline)
            except BaseException:
                inbox.release(lease)
                raise
            if batch and batch.due:
                return self._park(feed, inbox, lease, batch.due)
            inbox.release(lease)
            if batch:
                return False
            # Its sender saw the lease, if a marker has come since the last look.
            if not inbox.markers():
                break
        if not lease and event.kind == "sweep" and self.config.feeds[feed].options.expect:
            self._alert(feed)
        return True

    def must_rest(self, feed: str, inbox: Inbox, lease: Lease) -> bool:
        """Tell of a feed that kills its workers, and leave it to a later sweep."""
        if lease.deaths < _MOST_DEATHS:
            return False
        error = Error(
            f"The function was killed {lease.deaths} times in a row while it ran this feed.",
            hint="It most likely ran out of memory: raise `memory`. It is tried again each hour.",
        )
        self._alert(feed, error)
        until = time.time() + _REST_SECONDS
        inbox.hold("resting", until, due=until, deaths=_MOST_DEATHS - 1, replacing=lease.generation)
        return True

    def _alert(self, feed: str, failure: Error | None = None) -> None:
        with self.lock, self.project.working() as run:
            if failure:
                run.tell_failure(self.config.feeds[feed].steps[0], failure)
            send_alerts(run, (), is_unattended=True, everywhere=True)

    def drain(self, feed: str, inbox: Inbox, deadline: float) -> Look | None:
        """Returns the batch that it had to stop at, if any."""
        while markers := inbox.markers():
            batch = self.look(feed, markers, deadline, among=self._bound_up_with(feed))
            inbox.remove(batch.answered)
            if is_interrupted(batch.report) or batch.due:
                return batch
        return None

    def _park(self, feed: str, inbox: Inbox, lease: Lease, due: float) -> bool:
        is_left_to_sweep = due > time.time() + _LONGEST_REDELIVERY
        until = due if is_left_to_sweep else due + LEASE_SECONDS
        inbox.hold(lease.owner, until, due=due, replacing=lease.generation)
        self.log.write("INFO", f"{feed} gathers files for {due - time.time():.0f} s.", feed=feed)
        return is_left_to_sweep

    def look(self, feed: str, markers: list[Marker], deadline: float, **how: Any) -> Look:
        """Do the work that the markers point at or, with none, all of the feed's."""
        hints = {marker.hint for marker in markers} or {Hint("all")}
        started = time.time()
        report = self.wake(
            deadline,
            feeds=[feed] if Hint("all") in hints else [],
            paths=[hint.name for hint in hints if hint.kind == "path"],
            tables=[hint.name for hint in hints if hint.kind == "table"],
            **how,
        )
        if is_interrupted(report):
            return Look(report, [])
        window = self.config.feeds[feed].options.batch_window
        if not (window and report.wake_at):
            return Look(report, markers)
        # A file is older than its marker, so one that still waits has a young marker.
        closes = {m: m.created + window.total_seconds() for m in markers if m.hint.kind == "path"}
        waiting = {marker: close for marker, close in closes.items() if close > started}
        due = min(report.wake_at.timestamp(), *waiting.values()) if waiting else 0
        return Look(report, [marker for marker in markers if marker not in waiting], due)

    def run(self, feed: str, deadline: float, *, force: bool) -> Report:
        return self.wake(deadline, feeds=[feed], among=self._bound_up_with(feed), force=force)

    def wake(self, deadline: float, **how: Any) -> Report:
        with self.lock:
            if (seconds := deadline - time.monotonic()) <= 0:
                raise TransientError("The time is up. The next call carries on.")
            return self.project.wake(seconds=seconds, **how)

    def _bound_up_with(self, name: str) -> list[str]:
        """The feed, those after it and those before any of them, less any that run elsewhere."""
        with self.lock, self.project.working() as run:
            upstream = Lineage(run).upstream
        later = {feed for feed, earlier in upstream.items() if name in earlier or feed == name}
        names = later.union(*(upstream[feed] for feed in later))
        return [f for f in names if f == name or self.config.feeds[f].options.runner == "function"]
