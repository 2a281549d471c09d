"""What the pages know of the project. Answers are kept until something changes."""

import datetime as dt
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from flask import abort, current_app
from msgspec import Struct

from bqfeed.console.questions import Questions
from bqfeed.errors import Error
from bqfeed.project import Project
from bqfeed.report import Problem, StepResult
from bqfeed.serving.daemon import Daemon
from bqfeed.spec.resolved import Config, Feed
from bqfeed.status import FeedStatus

T = TypeVar("T")

# Other workers, and the clock, change things without a word to this process.
_FRESH_SECONDS = 60
_MOST_ANSWERS = 64
_SHORT_RUN = 0.3
_WORST_FIRST = (
    "failed",
    "held",
    "rejected",
    "erased",
    "undone",
    "done",
    "skipped",
    "superseded",
    "unchanged",
)
_WRITING = ("done", "undone", "erased")
_MOST_DRAFTS = 50
_ANSWER_SECONDS = 3
_NEVER = dt.datetime.fromtimestamp(0, dt.UTC)


class PastRun(Struct):
    id: str
    at: dt.datetime | None
    results: list[StepResult]

    @property
    def feeds(self) -> list[str]:
        return list(dict.fromkeys(result.feed for result in self.results))

    @property
    def outcome(self) -> str:
        outcomes = (("rejected" if r.rejected else r.outcome) for r in self.results)
        return min(outcomes, key=_WORST_FIRST.index)

    @property
    def paths(self) -> list[str]:
        """Those that it loaded, or else those that it wrote."""
        written = (result.target for result in self.results if "/" in result.target)
        return list(dict.fromkeys([p for result in self.results for p in result.paths] or written))

    def loaded(self, table: str = "") -> list[str]:
        """The files whose rows it put into this table, or into any."""
        loads = (load for load in self.loads if table in ("", load.target))
        return list(dict.fromkeys(path for load in loads for path in load.paths))

    def wrote(self, table: str) -> bool:
        return any(r.target == table and r.outcome in _WRITING for r in self.results)

    def mentions(self, words: str) -> bool:
        told = (
            f"{r.feed} {r.step} {r.target} {r.outcome} {r.values} {r.problems}"
            for r in self.results
        )
        day = self.at and self.at.astimezone().date()
        text = " ".join([self.id, str(day), self.outcome, *self.paths, *told]).lower()
        return all(word in text for word in words.lower().split())

    @property
    def loads(self) -> list[StepResult]:
        return [result for result in self.results if result.files and result.outcome == "done"]


class View:
    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self._own = threading.local()
        self._answers: dict[object, tuple[str, Any]] = {}
        self.questions = Questions(daemon.open_project)
        # What people are in the middle of, by the ids in their pages' addresses.
        self._drafts: dict[str, object] = {}
        self._status_seconds = 0.0
        self._checked: tuple[Config, list[Problem]] | None = None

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
        activity = self.daemon.activity
        return "/".join([self._version, *activity.running, *activity.slow])

    def keep(self, draft: object) -> str:
        id = secrets.token_hex(8)
        self._drafts = dict([*list(self._drafts.items())[-_MOST_DRAFTS:], (id, draft)])
        return id

    def kept(self, id: str, kind: type[T]) -> T:
        if not isinstance(draft := self._drafts.get(id), kind):
            abort(
                404,
                "This unsaved work is gone, since bqfeed has been restarted. Please start again.",
            )
        return draft

    def ask(self, key: object, work: Callable[[Project], T]) -> T:
        """An answer is kept for a few seconds, and a failure only until it has been shown."""
        question = self.questions.ask(key, work)
        if (
            question.is_answered()
            and time.monotonic() > question.began + question.seconds + _ANSWER_SECONDS
        ):
            self.questions.forget(question)
            question = self.questions.ask(key, work)
        try:
            answer: T = question.answer()
        except Error:
            self.questions.forget(question)
            raise
        return answer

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
        def timed() -> list[FeedStatus]:
            began, statuses = time.monotonic(), self.project.status()
            self._status_seconds = time.monotonic() - began
            return statuses

        return self.remembered(("status", *self.config.feeds), timed)

    @property
    def is_count_slow(self) -> bool:
        """Whether a page that needs no status should leave `trouble_count` to follow it."""
        version, _ = self._answers.get(("status", *self.config.feeds), ("", None))
        return version != self._version and self._status_seconds > _SHORT_RUN

    def mistakes(self) -> list[Problem]:
        """In SQL that has not failed yet. They are looked for after an edit, and until mended."""
        config = self.config
        if not any(step.sql or step.source_table for step in config.steps):
            return []
        if not self._checked or self._checked[0] is not config or self._checked[1]:
            check = partial(self.project.check, connections=False)
            self._checked = config, self.remembered(("check", id(config)), check).problems
        failed = {problem.message for feed in self.statuses() for problem in feed.failed}
        return [problem for problem in self._checked[1] if problem.message not in failed]

    @property
    def trouble_count(self) -> int:
        with suppress(Error):  # the page that needs the facts will say why there are none
            own = (len(f.troubles) + bool(f.overdue) + bool(f.outdated) for f in self.statuses())
            return sum(own) + len(self.mistakes()) + bool(self.daemon.fault)
        return 0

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
            for results in list(self.daemon.activity.idle_runs):
                if feed in ("", results[0].feed):
                    runs.setdefault(results[0].run, PastRun(results[0].run, results[0].at, results))
            return sorted(runs.values(), key=lambda run: run.at or _NEVER, reverse=True)[:most]

        return self.remembered(("runs", feed, most), gather)


def current_view() -> View:
    view: View = current_app.extensions["bqfeed"]
    return view
