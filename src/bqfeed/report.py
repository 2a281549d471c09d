"""What a run tells its caller, as it goes and at its end."""

import datetime as dt
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.errors import DataError, Error
from bqfeed.remedies import Remedy

Outcome = Literal[
    "done",
    "unchanged",
    "superseded",
    "skipped",
    "undone",
    "erased",
    "pending",
    "waiting",
    "outdated",
    "held",
    "failed",
]


class Problem(Struct, frozen=True, omit_defaults=True):
    message: str
    location: str = ""
    hint: str = ""
    # The data file, and its line, where the problem is in one.
    path: str = ""
    line: int = 0
    # The file's next few faults.
    others: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()

    @classmethod
    def of(cls, error: Error, location: str = "") -> "Problem":
        problem = cls(error.message, error.location, error.hint, remedies=error.remedies)
        if isinstance(error, DataError):
            place = error.location or location
            return replace(
                problem, location=place, path=error.path, line=error.line, others=error.others
            )
        if error.location.startswith("feeds.yaml:"):
            return problem
        return replace(problem, location=", ".join(filter(None, (location, error.location))))

    def __str__(self) -> str:
        message = "\n  ".join((self.message, *self.others))
        return str(Error(message, location=self.location, hint=[self.hint, *self.remedies]))


class StepResult(Struct, kw_only=True):
    feed: str
    step: str
    outcome: Outcome
    # The table or path that the step writes.
    target: str = ""
    values: dict[str, str] = {}
    files: int = 0
    # In history only: those that it loaded, or that set it off.
    paths: list[str] = []
    rows: int | None = None
    rejected: int = 0
    bytes: int | None = None
    seconds: float = 0.0
    problems: list[Problem] = []
    # Whether the same work may succeed later, with nothing changed.
    transient: bool = False
    # The bytes that its queries billed, or would bill.
    billed: int | None = None
    # For a load: what it left out.
    # For work that is not done: why, its variables as they are bound, and its SQL.
    reason: str = ""
    parameters: Mapping[str, Any] = {}
    sql: str = ""
    # For held or failed work: what `retry` and `skip` know it by.
    work: str = ""
    # In history only.
    run: str = ""
    at: dt.datetime | None = None


def remarks(by_path: Mapping[str, str]) -> str:
    """What was said of how some files were read, in a few words."""
    paths: dict[str, list[str]] = {}
    for path, remark in by_path.items():
        if remark:
            paths.setdefault(remark, []).append(path)
    told = [
        f"{own[0]}{f' and {len(own) - 1:,} more' * (len(own) > 1)}: {remark}"
        for remark, own in list(paths.items())[:3]
    ]
    others = sum(map(len, list(paths.values())[3:]))
    return " ".join(told) + f" And the like of {others:,} more." * bool(others)


class Report(Struct):
    run: str
    results: list[StepResult] = []
    # False if the run stopped at its deadline, with work left for the next.
    finished: bool = True
    # Held files and failures of earlier runs that it came across and left as they were.
    waiting: int = 0
    # How many pieces of its feeds' work are outdated, and how many wait for other work.
    outdated: int = 0
    blocked: int = 0
    # When work that it put off, for a batch_window or after a failure, falls due.
    wake_at: dt.datetime | None = None

    @property
    def ok(self) -> bool:
        """None of its feeds' work is held or failed, from this run or an earlier one."""
        return not (self.waiting or any(r.outcome in ("held", "failed") for r in self.results))


class Observer:
    """Hears of a run's progress. This one does nothing with it."""

    def result(self, result: StepResult) -> None:
        pass

    def notice(self, text: str) -> None:
        """The run is waiting, and this is why."""

    def alarm(self, text: str) -> None:
        """Something is wrong that no alert can tell."""
        self.notice(text)

    def progress(
        self, label: str, total: int | None, done: Callable[[], float], unit: str = "B"
    ) -> AbstractContextManager[object]:
        """Wraps long work on `total` units. `done` may be called from another thread.

        It gives something true if the progress is shown.
        """
        return nullcontext()
