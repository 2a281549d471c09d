"""One run: what its steps share, and where they report."""

import datetime as dt
import math
import os
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from time import sleep
from typing import Any, TypeVar

from bqfeed.errors import Conflict, Error, OutOfMemory, TransientError
from bqfeed.ledger import Detail, Ledger, Record
from bqfeed.patterns import Values
from bqfeed.ports import Store, Warehouse
from bqfeed.report import Observer, Outcome, Problem, Report, StepResult
from bqfeed.schema import TableName
from bqfeed.spec.resolved import Config, Step

T = TypeVar("T")

_TRIES, _TRIES_IN_A_RACE = 5, 12
_LONGEST_PAUSE = 30
_LONGEST_WAIT_TO_RETRY = dt.timedelta(hours=6)


class OutOfTime(Exception):
    """The deadline has come. What is left is still pending, for the next run."""


@dataclass
class Events:
    """Hints of what has changed. The ledger says whether any work follows."""

    paths: set[str] = field(default_factory=set)
    tables: set[TableName] = field(default_factory=set)


@dataclass
class Run:
    config: Config
    store: Store
    warehouse: Warehouse
    ledger: Ledger
    observer: Observer
    now: dt.datetime
    # Only look: report pending work, held files and failures, and write nothing.
    is_dry: bool = False
    # Nobody is waiting: honour batch_window, and leave a failure alone for a while.
    is_unattended: bool = False
    # The feeds to run again, and the targets and items to try again.
    forced: frozenset[str] = frozenset()
    retried: frozenset[tuple[str, str]] = frozenset()
    # The only feeds to work on, if not all; and the name of the last step to take.
    among: frozenset[str] | None = None
    last_step: str = ""
    # By time.monotonic. No new work starts after it.
    deadline: float = math.inf
    events: Events = field(default_factory=Events)
    # The held and failed records that it came across and left as they were.
    troubles: list[Record] = field(default_factory=list)
    has_functions: bool = False

    def __post_init__(self) -> None:
        self.id = f"{self.now.astimezone(dt.UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"
        self.report = Report(self.id)
        self._since = time.monotonic()

    def start_step(self) -> None:
        self._since = time.monotonic()
        if self._since > self.deadline:
            raise OutOfTime

    def tell(self, step: Step, outcome: Outcome, **facts: Any) -> None:
        seconds, self._since = time.monotonic() - self._since, time.monotonic()
        result = StepResult(
            feed=step.feed, step=step.name, outcome=outcome, seconds=round(seconds, 3), **facts
        )
        self.report.results.append(result)
        self.observer.result(result)

    def tell_failure(self, step: Step, error: Error, **facts: Any) -> None:
        problems = [Problem.of(error, step.location)]
        self.tell(
            step, "failed", problems=problems, transient=isinstance(error, TransientError), **facts
        )

    def wake_at(self, moment: dt.datetime) -> None:
        self.report.wake_at = min(moment, self.report.wake_at or moment)

    def record(
        self,
        step: Step,
        target: str,
        item: str,
        kind: str,
        outcome: str,
        detail: Detail,
        rows: int = 0,
    ) -> Record:
        return Record(
            target, item, kind, outcome, step.feed, step.name, self.id, rows, detail=detail
        )

    def tries_again(self, record: Record, context: str) -> bool:
        """Whether held or failed work is due, given what it would now be judged against."""
        is_own = record.run == self.id
        if not is_own and (record.target, record.item) in self.retried:
            return True
        if record.detail.context != context:
            if self.is_dry:  # it stands until it has been tried
                self.leave(record)
            return True
        if record.outcome == "failed" and not (is_own or self.is_dry):
            wait = min(
                dt.timedelta(minutes=2 ** min(record.detail.failures - 1, 20)),
                _LONGEST_WAIT_TO_RETRY,
            )
            if (
                not self.is_unattended
                or record.detail.is_transient
                or self.now >= record.time + wait
            ):
                return True
            self.wake_at(record.time + wait)
        return False

    def leave(self, record: Record) -> None:
        if record.run != self.id and record not in self.troubles[-1:]:
            self.troubles.append(record)

    def parameters(self, values: Values) -> dict[str, object]:
        return {**self.config.vars, **values}

    def persist(self, work: Callable[[], T]) -> T:
        """Do the work, and again after a transient failure, with growing pauses."""
        for attempt in count(1):
            try:
                return work()
            except TransientError as error:
                is_race = isinstance(error, Conflict)
                pause = min(
                    (0.05 if is_race else 0.5) * 2 ** (attempt - 1),
                    3 if is_race else _LONGEST_PAUSE,
                )
                pause = max(
                    error.wait,
                    0 if isinstance(error, OutOfMemory) else pause * random.uniform(0.5, 1.5),
                )
                if (
                    attempt >= (_TRIES_IN_A_RACE if is_race else _TRIES)
                    or time.monotonic() + pause > self.deadline
                ):
                    raise
                if pause >= 1:
                    self.observer.notice(f"{error.message} Trying again in {pause:.0f} s.")
                self.warehouse.pause()
                sleep(pause)
        raise AssertionError
