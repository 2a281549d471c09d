"""What the pages know of the project. Answers are kept until something changes."""

import datetime as dt
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from flask import abort, current_app
from msgspec import Struct

from bqfeed.project import Project
from bqfeed.report import StepResult
from bqfeed.serving.daemon import Daemon
from bqfeed.spec.resolved import Config, Feed
from bqfeed.status import FeedStatus

T = TypeVar("T")

# Other workers, and the clock, change things without a word to this process.
_FRESH_SECONDS = 60
_MOST_ANSWERS = 64
_SHORT_RUN = 0.3
_WORST_FIRST = ("failed", "held", "done", "skipped", "superseded", "unchanged")


class PastRun(Struct):
    id: str
    at: dt.datetime | None
    results: list[StepResult]

    @property
    def feeds(self) -> list[str]:
        return list(dict.fromkeys(result.feed for result in self.results))

    @property
    def outcome(self) -> str:
        return min((result.outcome for result in self.results), key=_WORST_FIRST.index)

    @property
    def loads(self) -> list[StepResult]:
        return [result for result in self.results if result.files and result.outcome == "done"]


class View:
    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self._own = threading.local()
        self._answers: dict[object, tuple[str, Any]] = {}
        # As last worked out, since every page shows it and none should wait for it.
        self.trouble_count = 0

    @property
    def config(self) -> Config:
        return self.daemon.config

    @property
    def project(self) -> Project:
        """This thread's own."""
        project: Project | None = getattr(self._own, "project", None)
        if project is None or project.config is not self.config:
            project = self._own.project = self.daemon.open_project()
        return project

    @property
    def _version(self) -> str:
        return f"{self.daemon.activity.version}.{int(time.time() // _FRESH_SECONDS)}"

    @property
    def pulse(self) -> str:
        """Differs when a page may look different."""
        return "/".join([self._version, *self.daemon.activity.running])

    def remembered(self, key: object, work_out: Callable[[], T]) -> T:
        version = self._version
        known = self._answers.get(key)
        if known is None or (known[0] != version and self._is_warehouse_free()):
            known = version, work_out()
            others = [each for each in list(self._answers.items()) if each[0] != key]
            self._answers = dict([*others[-_MOST_ANSWERS:], (key, known)])
        answer: T = known[1]
        return answer

    def _is_warehouse_free(self) -> bool:
        """During a long local load, an old answer beside "Running" is better than no page."""
        if self.config.environment.project:
            return True
        holders = {name for name, each in self.config.feeds.items() if not each.downloads}
        return self.daemon.activity.wait_for_rest(holders, _SHORT_RUN)

    def feed(self, name: str) -> Feed:
        return self.config.feeds.get(name) or abort(404, f'There is no feed "{name}".')

    def statuses(self) -> list[FeedStatus]:
        feeds = self.remembered(("status", *self.config.feeds), self.project.status)
        self.trouble_count = sum(
            len(f.held) + len(f.failed) + bool(f.overdue) + bool(f.outdated) for f in feeds
        )
        return feeds

    def state_of(self, feed: FeedStatus) -> str:
        if feed.feed in self.daemon.activity.running:
            return "running"
        return "new" if feed.state == "ok" and feed.last_run is None else feed.state

    def runs(self, feed: str = "", most: int = 50) -> list[PastRun]:
        """Newest first."""

        def gather() -> list[PastRun]:
            runs: dict[str, PastRun] = {}
            for result in self.project.history(*filter(None, [feed]), runs=most):
                runs.setdefault(result.run, PastRun(result.run, result.at, [])).results.append(
                    result
                )
            return list(reversed(runs.values()))

        return self.remembered(("runs", feed, most), gather)


def current_view() -> View:
    view: View = current_app.extensions["bqfeed"]
    return view
