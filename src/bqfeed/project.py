"""The Python API. The command line is a thin layer on it.

Each method imports what only it needs: after `open_ahead`, that is done while the warehouse opens.
"""

from __future__ import annotations

import copy
import datetime as dt
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from bqfeed.backends import connect
from bqfeed.errors import ConfigError, reporting_system_errors
from bqfeed.functions import install_functions, with_functions
from bqfeed.ports import Rows
from bqfeed.report import Observer, Report, StepResult
from bqfeed.result import Result
from bqfeed.run import Request, Run
from bqfeed.schema import TableName
from bqfeed.spec import FILE, read_config
from bqfeed.spec.resolved import Config
from bqfeed.spec.secrets import Secrets, secret_names

if TYPE_CHECKING:
    from bqfeed.check import Check
    from bqfeed.mending.erase import Erasure
    from bqfeed.path_check import PathCheck
    from bqfeed.status import FeedStatus
    from bqfeed.tables import TableFacts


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
        self.observer = observer or Observer()
        self._clock = clock
        self.store, self.warehouse = connect(self.config, self.observer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.warehouse.pause()

    @contextmanager
    def working(self, config: Config | None = None, seconds: float = math.inf) -> Iterator[Run]:
        """A run, for the parts of bqfeed that are built on Project. It is not for users."""
        config, now = config or self.config, self._clock()
        Secrets(config.folder).learn(name for step in config.steps for name in secret_names(step))
        with reporting_system_errors(), self.warehouse.session():
            yield Run(config, self.store, self.warehouse, self.observer, now, seconds)

    def _feeds(self, names: Iterable[str]) -> list[str]:
        return [self.config.feed(name).name for name in names]

    @property
    def _triggered(self) -> list[str]:
        return [name for name, feed in self.config.feeds.items() if feed.options.trigger]

    def run(self, *feeds: str, force: bool = False) -> Report:
        """Do the pending work of these feeds, or of all with a trigger, and what that sets off.

        `force` repeats each feed's latest slot, table or file. A step's failure is in the report.
        """
        names = frozenset(self._feeds(feeds) or self._triggered)
        with self.working() as run:
            # A schedule with no slot due needs no warehouse.
            if not all(self.config.feeds[name].schedule for name in names):
                self.warehouse.open_ahead()
            if force or not feeds:
                install_functions(run, again=force)
            return _answer(run, Request(feeds=names, named=names, is_forced=force))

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
        names = frozenset(self._triggered if feeds is None else self._feeds(feeds))
        request = Request(
            feeds=names,
            named=names,
            paths=frozenset(paths),
            tables=frozenset(TableName.parse(name, self.config.dataset) for name in tables),
            is_unattended=True,
            among=None if among is None else frozenset(among),
            last_step=last_step,
            is_forced=force,
        )
        with self.working(seconds=seconds) as run:
            return _answer(run, request)

    def backfill(self, feed: str, first: dt.date, last: dt.date, *, force: bool = False) -> Report:
        """Run a feed for its slots, tables or files of these days. What is done stays done."""
        found = self.config.feed(feed)
        _check_days(first, last)
        is_dated = found.each or found.dates
        if not (is_dated if found.is_watching else found.uses_time):
            hint = (
                "Use run_date or run_time in a url, `from` or SQL, or a date such as {day:%Y%m%d}"
                " in the trigger."
            )
            raise ConfigError(
                f"The feed {feed} does the same whatever the day, so there is nothing to backfill.",
                hint=hint,
            )
        with self.working() as run:
            return _answer(
                run, Request(feeds=frozenset([feed]), days=(first, last), is_forced=force)
            )

    def load(
        self,
        source: str,
        table: str,
        *,
        save: str = "",
        schedule: str = "",
        every: str = "",
        **options: Any,
    ) -> Report:
        """Load a file, a pattern or an address with no YAML.

        `options` are keys of a `load` step or, for an address, of its `fetch` and connection.
        Once it has worked, `save` adds it to feeds.yaml under that name, with a `schedule` in cron
        or one in words, such as `every="day 06:00"`.
        """
        from bqfeed.mending.aftermath import upgrade
        from bqfeed.quick_load import prepare
        from bqfeed.spec.schedules import trigger_for

        if schedule and every:
            raise ConfigError("Give --every or --schedule, and not both.")
        trigger = trigger_for(every) if every else {"schedule": schedule} if schedule else {}
        with reporting_system_errors():
            config, name, text = prepare(
                self.config, self.store, source, table, options, save, trigger
            )
        with self.working() as run:
            # The records of the project's own feeds are needed for that.
            upgrade(run)
            names = frozenset([name])
            with self.working(config) as own:
                # Or what an earlier try has downloaded would be taken for this one's.
                is_forced = config.feeds[name].steps[0].fetches in ("file", "series")
                report = _answer(own, Request(feeds=names, named=names, is_forced=is_forced))
        if save and report.ok:
            self.rewrite(text)
        return report

    def edited(self, text: str) -> Project:
        """As it would be with this text in feeds.yaml."""
        other = copy.copy(self)
        other.config = read_config(self.folder, self.config.env, text)
        return other

    def rewrite(self, text: str) -> None:
        """Make this the text of feeds.yaml, if it is a valid one."""
        from bqfeed.local.store import FolderStore

        config = read_config(self.folder, self.config.env, text)
        with reporting_system_errors(FILE):
            FolderStore(self.folder).put(FILE, [text.encode()])
        self.config = config

    def query(self, sql: str, /, **parameters: Any) -> Result:
        """Run GoogleSQL: a query, or a script, whose rows are its last statement's."""
        with self.stream(sql, **parameters) as rows:
            return Result(rows)

    @contextmanager
    def stream(self, sql: str, /, **parameters: Any) -> Iterator[Rows]:
        """Like `query`, with the rows as Arrow batches to be read inside the block."""
        with self.working() as run:
            self.warehouse.open_ahead()
            install_functions(run)
            with with_functions(run, sql) as ready, self.warehouse.session():
                yield self.warehouse.query(ready, run.parameters(parameters))

    def status(self, *feeds: str) -> list[FeedStatus]:
        """Each feed's pending and outdated work, held files and failures. Nothing is written."""
        from bqfeed.status import status

        with self.working() as run:
            return _with_silences(run, status(run, self._feeds(feeds) or list(self.config.feeds)))

    def check(self, *, connections: bool = True) -> Check:
        """Its warnings and pending work, with its SQL tested and its connections tried."""
        from bqfeed.check import add_reaches, check
        from bqfeed.manifest import deployment_state

        with self.working() as run:
            report = check(run)
            if connections:
                add_reaches(run, report)
            _with_silences(run, report.feeds)
            if self.config.environment.project:
                report.deployment = str(deployment_state(self.config, self.store))
            return report

    def check_path(self, path: str) -> PathCheck:
        """Which steps would take a file of this path, or why none would."""
        from bqfeed.path_check import check_path

        return check_path(self.config, path)

    def history(self, *feeds: str, runs: int = 20) -> list[StepResult]:
        """What the latest runs did, oldest first."""
        from bqfeed.costs import add_costs
        from bqfeed.ledger.history import history

        with self.working() as run:
            results = history(run.ledger.table, feeds, runs)
            add_costs(run.store, results)
            return results

    def tables(self, table: str = "") -> list[TableFacts]:
        """The project's tables, and where each comes from; or one of them, with its columns."""
        from bqfeed.tables import all_tables, one_table

        with self.working() as run:
            return [one_table(run, table)] if table else all_tables(run)

    def sample(
        self,
        table: str,
        env: str,
        *,
        rows: int = 1000,
        confirm: Callable[[str], bool] = lambda text: True,
    ) -> int:
        """Copy some rows of a table in `env` to this environment, and return how many.

        `confirm` is asked before a table is replaced, or a query is billed.
        """
        from bqfeed.sampling import sample

        if self.config.environment.project or not read_config(self.folder, env).environment.project:
            raise ConfigError("A sample goes from an environment on Google Cloud to the laptop.")
        with (
            Project(self.folder, env, observer=self.observer).working() as source,
            self.working() as run,
        ):
            return sample(source, run, table, rows, confirm)

    def retry(self, *what: str, feed: str = "") -> Report:
        """Try held files and failed work again: all, or those of these feeds, tables and paths.

        `feed` keeps it to that one, where several take a file.
        """
        from bqfeed.mending import choosing

        with self.working() as look:
            request = choosing.retrying(look, what, feed)
        with self.working() as run:
            return _answer(run, request)

    def skip(self, *what: str, feed: str = "") -> Report:
        """Take held, failed and outdated work for done: all, or that of these feeds and paths."""
        from bqfeed.alerts import send_alerts
        from bqfeed.mending import choosing

        with self.working() as run:
            report = run.persist(lambda: choosing.skip(run, what, feed))
        with self.working() as run:
            send_alerts(run, {result.feed for result in report.results}, is_unattended=False)
        return report

    def redo(
        self,
        *what: str,
        first: dt.date | None = None,
        last: dt.date | None = None,
        confirm: Callable[[list[StepResult]], bool] = lambda work: True,
    ) -> Report:
        """Do again the work of these feeds, tables and paths; or with none, all that is outdated.

        `first` and `last` keep it to some days. `confirm` is shown the work before any is done.
        """
        from bqfeed.check import price
        from bqfeed.mending import choosing

        _check_days(first, last)
        with self.working() as look:
            request, work = choosing.redoing(look, what, first, last)
            price(look, work)
        if not (work and confirm(work)):
            return look.report
        with self.working() as run:
            return _answer(run, request)

    def undo(
        self, *paths: str, confirm: Callable[[list[StepResult]], bool] = lambda work: True
    ) -> Report:
        """Make the tables as if these files had never come, and do again what was built on them.

        A path may hold *. `confirm` is shown the work before any is done.
        """
        from bqfeed.mending import undo

        with self.working() as run:
            return undo.undo(run, paths, confirm)

    def erase(
        self, table: str, where: str, *, confirm: Callable[[Erasure], bool] = lambda plan: True
    ) -> Report:
        """Remove the rows that meet a condition, and every copy that bqfeed keeps of them.

        `confirm` is shown what will go, and what is out of reach, before anything is changed.
        """
        from bqfeed.mending import erase

        with self.working() as run:
            return erase.erase(run, table, where, confirm)


def _answer(run: Run, request: Request) -> Report:
    from bqfeed.answering import answer

    return answer(run, request)


def _check_days(first: dt.date | None, last: dt.date | None) -> None:
    if first and last and last < first:
        raise ConfigError(f"The last day, {last}, is before the first, {first}.")


def _with_silences(run: Run, feeds: list[FeedStatus]) -> list[FeedStatus]:
    from bqfeed.alerts import overdue_text

    for found in feeds:
        if (feed := run.config.feeds[found.feed]).options.expect and not feed.options.paused:
            found.overdue = overdue_text(run, feed)
            found.rate()
    return feeds
