"""What the daemon is doing, for the terminal and the console."""

import datetime as dt
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count

from msgspec.structs import replace

from bqfeed.report import Observer, Report, StepResult

_LONG = dt.timedelta(seconds=30)
_MOST_IDLE_RUNS = 500


class Activity(Observer):
    """Passes on what runs tell, and counts the changes."""

    def __init__(self, listener: Observer) -> None:
        self._listener = listener
        self._lock = threading.Condition()
        self._changes = count(1)
        # Differs whenever a feed's state may.
        self.version = 0
        self._running: list[str] = []
        self._since: dict[str, dt.datetime] = {}
        # Runs that found nothing new, of which the ledger has no record.
        self.idle_runs: deque[list[StepResult]] = deque(maxlen=_MOST_IDLE_RUNS)

    def changed(self) -> None:
        self.version = next(self._changes)

    @property
    def running(self) -> list[str]:
        with self._lock:
            return sorted(set(self._running))

    @property
    def slow(self) -> dict[str, dt.datetime]:
        """The feeds that have been running for long, and since when."""
        limit = dt.datetime.now(dt.UTC) - _LONG
        return {feed: self._since[feed] for feed in self.running if self._since[feed] < limit}

    def ended(self, report: Report, asked: str = "") -> None:
        """`asked` is the feed that a person or a program started."""
        results = report.results or [StepResult(feed=asked, step="", outcome="unchanged")]
        if report.run and all(result.outcome == "unchanged" and result.feed for result in results):
            at = dt.datetime.now(dt.UTC)
            self.idle_runs.append([replace(result, run=report.run, at=at) for result in results])
            self.changed()

    @contextmanager
    def working_on(self, feeds: Iterable[str]) -> Iterator[None]:
        names = list(feeds)
        with self._lock:
            self._since |= dict.fromkeys({*names} - {*self._running}, dt.datetime.now(dt.UTC))
            self._running += names
        try:
            yield
        finally:
            with self._lock:
                for name in names:
                    self._running.remove(name)
                self._lock.notify_all()

    def wait_for_rest(self, feeds: set[str], seconds: float) -> bool:
        """Returns whether none of these feeds was running, at some moment within that time."""
        with self._lock:
            return self._lock.wait_for(lambda: feeds.isdisjoint(self._running), seconds)

    def result(self, result: StepResult) -> None:
        self._tell(lambda: self._listener.result(result))
        self.changed()

    def notice(self, text: str) -> None:
        self._tell(lambda: self._listener.notice(text))

    def _tell(self, say: Callable[[], None]) -> None:
        try:
            say()
        except BrokenPipeError:  # the feeds go on when nobody reads the log
            self._listener = Observer()
