"""One run: the services that its steps share, what was asked of it, and where they report."""

import datetime as dt
import math
import os
import random
import shlex
import time
from collections.abc import Callable, Iterable
from itertools import count
from time import sleep
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.archives import with_archives
from bqfeed.errors import Conflict, Error, OutOfMemory, TransientError
from bqfeed.ledger import Ledger
from bqfeed.ledger.records import Facts, Record
from bqfeed.names import fill_table, split_table
from bqfeed.patterns import Pattern, Values
from bqfeed.ports import Store, Warehouse
from bqfeed.report import Observer, Outcome, Problem, Report, StepResult
from bqfeed.schema import Table, TableName
from bqfeed.spec.resolved import Config, Step

T = TypeVar("T")
F = TypeVar("F", bound=Facts)

_TRIES, _TRIES_IN_A_RACE = 5, 12
_LONGEST_PAUSE = 30
# A server that asks for a longer wait is tried again by a later run.
_LONGEST_WAIT = 300
# More tables of a series than this are found by one listing.
_MOST_LOOKED_UP = 3


class OutOfTime(Exception):
    """The deadline has come. What is left is still pending, for the next run."""


class Request(Struct, frozen=True, kw_only=True):
    # The feeds to look everywhere for, and of those, the ones to start though they have no trigger.
    feeds: frozenset[str] = frozenset()
    named: frozenset[str] = frozenset()
    # Hints of what has changed, for the other feeds. The ledger says whether any work follows.
    paths: frozenset[str] = frozenset()
    tables: frozenset[TableName] = frozenset()
    # Nobody is waiting: honour batch_window, and leave a failure alone for a while.
    is_unattended: bool = False
    # The only feeds to work on, if not all; and the name of the last step to take.
    among: frozenset[str] | None = None
    last_step: str = ""
    # Only the slots, tables or files of these days, even those from before the feed.
    days: tuple[dt.date, dt.date] | None = None
    # Whether to repeat the feeds' latest work, or all of those days.
    is_forced: bool = False
    # Whether to judge even the work that is known to be through.
    is_thorough: bool = False
    # Whether a person has agreed to all the work that is built on what a command put right.
    is_mending: bool = False
    # The ids of work to try again, and of work to do again in place of its earlier result.
    retried: frozenset[tuple[str, str]] = frozenset()
    redone: frozenset[tuple[str, str]] = frozenset()


class Trouble(Struct, frozen=True):
    feed: str
    outcome: str
    problem: Problem | None


class Run:
    def __init__(
        self,
        config: Config,
        store: Store,
        warehouse: Warehouse,
        observer: Observer,
        now: dt.datetime,
        seconds: float = math.inf,
    ) -> None:
        self.config, self.store, self.warehouse = config, with_archives(store, config), warehouse
        self.observer, self.now = observer, now
        self.ledger = Ledger(warehouse, config.environment.state_dataset)
        self.id = f"{now.astimezone(dt.UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"
        self.report = Report(self.id)
        # The paths and tables that it has written, in order.
        self.written: list[str | TableName] = []
        # The held and failed work of earlier runs that it came across and left as it was.
        self.troubles: list[Trouble] = []
        self._since, self._billed = time.monotonic(), warehouse.billed
        # By time.monotonic. No new work starts after it.
        self.deadline = self._since + seconds
        self._tables: dict[TableName, Table | None] = {}
        self._listings: dict[TableName, dict[TableName, Table]] = {}
        self._generation = 0

    def start_step(self) -> None:
        self._since, self._billed = time.monotonic(), self.warehouse.billed
        if self._since > self.deadline:
            raise OutOfTime

    def tell(self, step: Step, outcome: Outcome, **facts: Any) -> None:
        seconds, self._since = time.monotonic() - self._since, time.monotonic()
        result = StepResult(
            feed=step.feed, step=step.name, outcome=outcome, seconds=round(seconds, 3), **facts
        )
        before, self._billed = self._billed, self.warehouse.billed
        result.billed = None if self._billed is None else self._billed - (before or 0)
        result.problems = [self.placed(problem, step) for problem in result.problems]
        self.report.results.append(result)
        self.observer.result(result)

    def placed(self, problem: Problem, step: Step) -> Problem:
        """With remedies for this environment, and for the step where it stands today."""
        env = "" if self.config.env == "local" else f" --env {shlex.quote(self.config.env)}"
        remedies = (
            replace(each, place=step.location)
            if each.edit
            else replace(each, command=each.command + env)
            for each in problem.remedies
        )
        return replace(problem, remedies=tuple(remedies))

    def tell_failure(self, step: Step, error: Error, **facts: Any) -> None:
        problems = [Problem.of(error, step.location)]
        self.tell(
            step, "failed", problems=problems, transient=isinstance(error, TransientError), **facts
        )

    def wake_at(self, moment: dt.datetime) -> None:
        self.report.wake_at = min(moment, self.report.wake_at or moment)

    def record(
        self, step: Step, target: str, item: str, facts: F, outcome: str, rows: int = 0
    ) -> Record[F]:
        return Record(target, item, facts, outcome, step.feed, step.name, self.id, rows)

    def parameters(self, values: Values) -> dict[str, object]:
        return {**self.config.vars, **values}

    def table_name(self, pattern: Pattern, values: Values) -> TableName:
        return self.warehouse.locate(fill_table(pattern, values, self.config.dataset))

    def table_start(self, pattern: Pattern) -> TableName:
        """How the names of all the matching tables start."""
        return self.warehouse.locate(split_table(pattern, self.config.dataset)[0])

    def table(self, name: TableName) -> Table | None:
        """As it was after the ledger's latest fence was read, or later."""
        self._forget_old_tables()
        if name not in self._tables:
            self._tables[name] = self.warehouse.table(name)
        return self._tables[name]

    def listing(self, pattern: Pattern) -> dict[TableName, Table]:
        """The tables whose names start as the pattern does. Their fields may be left out."""
        self._forget_old_tables()
        if (start := self.table_start(pattern)) not in self._listings:
            self._listings[start] = {table.name: table for table in self.warehouse.tables(start)}
        return self._listings[start]

    def tables(self, pattern: Pattern, names: Iterable[TableName]) -> dict[TableName, Table]:
        """At least those of these tables of a series that exist."""
        if len(wanted := set(names)) > _MOST_LOOKED_UP:
            return self.listing(pattern)
        return {name: table for name in wanted if (table := self.table(name))}

    def _forget_old_tables(self) -> None:
        if self._generation != self.ledger.generation:
            self._tables, self._listings, self._generation = {}, {}, self.ledger.generation

    def pause(self) -> None:
        """Let other processes use the warehouse until it is next needed."""
        self.warehouse.pause()
        self.ledger.forget()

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
                if error.wait > _LONGEST_WAIT:
                    error.hint = f"It asks to be left alone for {error.wait:.0f} s."
                error.is_final |= (
                    attempt >= (_TRIES_IN_A_RACE if is_race else _TRIES)
                    or error.wait > _LONGEST_WAIT
                    or time.monotonic() + pause > self.deadline
                )
                if error.is_final:
                    raise
                if pause >= 1:
                    self.observer.notice(f"{error.message} Trying again in {pause:.0f} s.")
                self.pause()
                sleep(pause)
        raise AssertionError
