"""A thread that does the work of some feeds, one run after another."""

import datetime as dt
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field

from bqfeed.errors import Error
from bqfeed.names import match_path
from bqfeed.pending.schedule import slots_from
from bqfeed.project import Project
from bqfeed.report import Report
from bqfeed.serving.activity import Activity
from bqfeed.spec.resolved import Feed

Request = Callable[[Project], Report]

# The clock is read this often, since a laptop's sleep stops the timers.
_LONGEST_WAIT = 30
_PAUSE_AFTER_FAULT = dt.timedelta(minutes=1)
_MOST_REQUESTS = 100
# Other commands look for the warehouse every 20 ms, and must find it free now and then.
_BREATH = 0.025


@dataclass
class _Hints:
    feeds: set[str] = field(default_factory=set)
    paths: set[str] = field(default_factory=set)
    tables: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.feeds or self.paths or self.tables)


class Lane:
    """Hints that come during a run are gathered into one run after it."""

    def __init__(
        self,
        project: Project,
        own: list[Feed],
        among: list[str],
        activity: Activity,
        on_report: Callable[[Report], None],
    ) -> None:
        self._activity = activity
        self._on_report = on_report
        self._change = threading.Condition()
        self._hints = _Hints()
        self._requests: deque[tuple[str, Request, Future[Report]]] = deque()
        self._wake_at: dt.datetime | None = None
        self._is_stopped = False
        self.assign(project, own, among)
        self.thread = threading.Thread(target=self._work, name="bqfeed lane", daemon=True)

    def assign(self, project: Project, own: list[Feed], among: list[str]) -> None:
        """`among` are the feeds that it may work on. It takes effect after the run in hand."""
        with self._change:
            self._project, self.own, self._among = project, own, among
            self._slot = self._next_slot()
            self._hints = _Hints()

    def hint(
        self, *, feeds: Collection[str] = (), paths: Iterable[str] = (), tables: Iterable[str] = ()
    ) -> None:
        """Keeps what concerns its own feeds."""
        with self._change:
            patterns = [pattern for feed in self.own for pattern in feed.files]
            hints = self._hints
            hints.feeds |= {p.name for p in self.own if p.name in feeds and p.options.trigger}
            hints.paths |= {
                path for path in paths if any(match_path(p, path) is not None for p in patterns)
            }
            if any(feed.tables for feed in self.own):
                hints.tables.update(tables)
            if hints:
                self._change.notify()

    def request(self, feed: str, work: Request) -> Future[Report]:
        future: Future[Report] = Future()
        with self._change:
            if self._is_stopped or len(self._requests) >= _MOST_REQUESTS:
                raise Error(f"The feed {feed} takes no more requests now.", hint="Try again later.")
            self._requests.append((feed, work, future))
            self._change.notify()
        return future

    def stop(self) -> None:
        with self._change:
            self._is_stopped = True
            while self._requests:
                self._requests.pop()[2].set_exception(Error("The feed was stopped before it ran."))
            self._change.notify()

    def _next_slot(self) -> dt.datetime | None:
        now = dt.datetime.now(dt.UTC)
        slots = (next(slots_from(p, now), None) for p in self.own if p.schedule)
        return min(filter(None, slots), default=None)

    def _wait_for_work(self) -> None:
        while not self._is_stopped:
            now = dt.datetime.now(dt.UTC)
            due = min(filter(None, (self._slot, self._wake_at)), default=None)
            if due and due <= now:
                self._slot, self._wake_at = self._next_slot(), None
                self.hint(feeds=[feed.name for feed in self.own])
            elif not (self._hints or self._requests):
                self._change.wait(min((due - now).total_seconds(), _LONGEST_WAIT) if due else None)
            if self._hints or self._requests:
                return

    def _work(self) -> None:
        while True:
            with self._change:
                self._wait_for_work()
                if self._is_stopped:
                    return
                project, hints, self._hints = self._project, self._hints, _Hints()
                request = self._requests.popleft() if self._requests else None
            if request:
                feed, work, future = request
                self._run(project, [feed], work, future, asked=feed)
                self._activity.changed()
            if hints:
                self._answer(project, hints)
            time.sleep(_BREATH)

    def _answer(self, project: Project, hints: _Hints) -> None:
        def wake(project: Project) -> Report:
            return project.wake(
                feeds=hints.feeds, paths=hints.paths, tables=hints.tables, among=self._among
            )

        woken = [
            feed.name
            for feed in self.own
            if feed.name in hints.feeds
            or any(p.match(path) is not None for p in feed.files for path in hints.paths)
        ]
        self._run(project, woken, wake, Future())

    def _run(
        self,
        project: Project,
        feeds: list[str],
        work: Request,
        future: Future[Report],
        asked: str = "",
    ) -> None:
        try:
            with self._activity.working_on(feeds):
                report = work(project)
        except (Exception, SystemExit) as error:  # one bad run must not end the service
            is_ours = isinstance(error, Error)
            self._activity.notice(str(error) if is_ours else traceback.format_exc())
            self._put_off(dt.datetime.now(dt.UTC) + _PAUSE_AFTER_FAULT)
            return future.set_exception(error)
        self._activity.ended(report, asked)
        self._put_off(report.wake_at)
        if any(result.outcome == "failed" for result in report.results):
            self._put_off(dt.datetime.now(dt.UTC) + _PAUSE_AFTER_FAULT)
        self._on_report(report)
        future.set_result(report)

    def _put_off(self, moment: dt.datetime | None) -> None:
        with self._change:
            self._wake_at = min(filter(None, (moment, self._wake_at)), default=None)
