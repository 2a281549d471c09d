"""The Python API. The command line is a thin layer on it."""

from __future__ import annotations

import datetime as dt
import math
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from bqfeed.backends import connect
from bqfeed.errors import ConfigError, reporting_system_errors, suggest
from bqfeed.functions import install_functions, with_functions
from bqfeed.ledger import Ledger
from bqfeed.ports import Rows
from bqfeed.report import Observer, Report, StepResult
from bqfeed.run import Events, Run
from bqfeed.runner import backfill, run_feeds
from bqfeed.schema import TableName
from bqfeed.spec import read_config
from bqfeed.spec.resolved import Config

if TYPE_CHECKING:
    from bqfeed.inspection import Check, FeedStatus, PathCheck
    from bqfeed.result import Result


class Project:
    """A folder with a feeds.yaml, in one of its environments.

    It holds nothing open between calls. Use it from one thread at a time.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = ".",
        env: str = "local",
        *,
        observer: Observer | None = None,
        clock: Callable[[], dt.datetime] = lambda: dt.datetime.now(dt.UTC),
    ) -> None:
        self.folder = Path(folder).resolve()
        if not self.folder.is_dir():
            raise ConfigError(
                f"There is no folder {folder}.", hint="`bqfeed init` starts a project."
            )
        self.config = read_config(self.folder, env)
        self._observer = observer or Observer()
        self._clock = clock
        self.store, self.warehouse = connect(self.config, self._observer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.warehouse.pause()

    @contextmanager
    def working(self, config: Config | None = None, **how: Any) -> Iterator[Run]:
        """A run, for the parts of bqfeed that are built on Project. It is not for users."""
        config = config or self.config
        ledger = Ledger(self.warehouse, config.environment.state_dataset)
        with reporting_system_errors(), self.warehouse.session():
            yield Run(
                config, self.store, self.warehouse, ledger, self._observer, self._clock(), **how
            )

    def _feeds(self, names: Iterable[str]) -> list[str]:
        for name in names:
            if name not in self.config.feeds:
                raise ConfigError(
                    f'There is no feed "{name}".', hint=suggest(name, self.config.feeds)
                )
        return list(names)

    @property
    def _triggered(self) -> list[str]:
        return [name for name, feed in self.config.feeds.items() if feed.options.trigger]

    def run(self, *feeds: str, force: bool = False) -> Report:
        """Do the pending work of these feeds, or of all with a trigger, and what that sets off.

        `force` repeats each feed's latest slot, table or file. A step's failure is in the report.
        """
        names = self._feeds(feeds) or self._triggered
        with self.working(forced=frozenset(names if force else ())) as run:
            if not feeds:
                install_functions(run)
            return _answer(run, names)

    def wake(
        self,
        *,
        feeds: Iterable[str] | None = (),
        paths: Iterable[str] = (),
        tables: Iterable[str] = (),
        seconds: float = math.inf,
        among: Iterable[str] | None = None,
        last_step: str = "",
        force: bool = False,
    ) -> Report:
        """Answer events, as a service does: look only at these paths and tables, and sweep `feeds`.

        None sweeps every feed that has a trigger. No work starts after `seconds`. It honours
        batch_window, and waits longer and longer before it tries a failure again.
        `among` keeps the work to some feeds, and `last_step` stops one of them after that step.
        """
        names = self._triggered if feeds is None else self._feeds(list(feeds))
        events = Events(set(paths), {TableName.parse(name, self.config.dataset) for name in tables})
        with self.working(
            events=events,
            is_unattended=True,
            among=None if among is None else frozenset(among),
            last_step=last_step,
            forced=frozenset(names if force else ()),
            deadline=time.monotonic() + seconds,
        ) as run:
            return _answer(run, names)

    def backfill(
        self, feed_name: str, first: dt.date, last: dt.date, *, force: bool = False
    ) -> Report:
        """Run a feed for its slots, tables or files of these days. What is done stays done."""
        feed = self.config.feeds[self._feeds([feed_name])[0]]
        if last < first:
            raise ConfigError(f"The last day, {last}, is before the first, {first}.")
        dated = any(
            variable.format
            for pattern in (*feed.files, *feed.tables)
            for variable in pattern.variables
        )
        if not (dated if feed.is_watching else any(step.reads_by_trigger for step in feed.steps)):
            hint = (
                "Use run_date or run_time in a url, `from` or SQL, or a date such as {day:%Y%m%d}"
                " in the trigger."
            )
            raise ConfigError(
                f"The feed {feed_name} does the same whatever the day, so there is nothing to"
                " backfill.",
                hint=hint,
            )
        with self.working(forced=frozenset([feed_name] if force else ())) as run:
            return _answer(
                run, [feed_name], start=lambda feed_name: backfill(feed_name, run, first, last)
            )

    def load(
        self, source: str, table: str, *, save: str = "", schedule: str = "", **options: Any
    ) -> Report:
        """Load a file, a pattern or a URL with no YAML. `options` are those of a `load` step.

        `save` also adds it to feeds.yaml under that name, on a `schedule` if one is given.
        """
        from bqfeed.quick_load import prepare

        with reporting_system_errors():
            config, name = prepare(self.config, self.store, source, table, options, save, schedule)
        if save:
            self.config = config
        with self.working(config) as run:
            return _answer(run, [name])

    def query(self, sql: str, /, **parameters: Any) -> Result:
        """Run GoogleSQL: a query, or a script, whose rows are its last statement's."""
        from bqfeed.result import Result

        with self.stream(sql, **parameters) as rows:
            return Result(rows)

    @contextmanager
    def stream(self, sql: str, /, **parameters: Any) -> Iterator[Rows]:
        """Like `query`, with the rows as Arrow batches to be read inside the block."""
        with self.working() as run, with_functions(run, sql) as ready, self.warehouse.session():
            yield self.warehouse.query(ready, run.parameters(parameters))

    def status(self, *feeds: str) -> list[FeedStatus]:
        """Each feed's pending work, held files and failures. Nothing is written."""
        from bqfeed.inspection import status

        with self.working(is_dry=True) as run:
            return status(run, self._feeds(feeds) or list(self.config.feeds))

    def check(self) -> Check:
        """The project's warnings and pending work, with its SQL tested and priced."""
        from bqfeed.inspection import check

        with self.working(is_dry=True) as run:
            return check(run)

    def check_path(self, path: str) -> PathCheck:
        """Which steps would take a file of this path, or why none would."""
        from bqfeed.inspection import check_path

        return check_path(self.config, path)

    def history(self, *feeds: str, runs: int = 20) -> list[StepResult]:
        """What the latest runs did, oldest first."""
        from bqfeed.history import history

        with self.working() as run:
            return history(run.ledger, feeds, runs)

    def retry(self, *what: str) -> Report:
        """Try held files and failed work again: all, or those of these feeds and paths."""
        from bqfeed.inspection import troubles

        with self.working(is_dry=True) as look:
            found = troubles(look, what)
        retried = frozenset((record.target, record.item) for _, record in found)
        with self.working(retried=retried) as run:
            return _answer(run, {feed for feed, _ in found})

    def skip(self, *what: str) -> Report:
        """Record held files and failed work as done: all, or those of these feeds and paths."""
        from bqfeed.inspection import skip

        with self.working(is_dry=True) as look:
            report = skip(look, what, self._observer)
        with self.working() as run:
            _alert(run, {result.feed for result in report.results})
        return report


def _answer(run: Run, feeds: Collection[str], **how: Any) -> Report:
    report = run_feeds(run, feeds, **how)
    _alert(run, feeds)
    return report


def _alert(run: Run, feeds: Collection[str]) -> None:
    if any(feed.options.notify or feed.options.expect for feed in run.config.feeds.values()):
        from bqfeed.alerts import send_alerts

        send_alerts(run, feeds)
