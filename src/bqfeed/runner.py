"""Takes feeds in order and their causes through their steps, resuming wherever the ledger stops."""

import datetime as dt
from collections.abc import Callable, Collection
from importlib import import_module
from itertools import takewhile

from msgspec.structs import replace

from bqfeed.digest import fingerprint
from bqfeed.errors import Error, reporting_system_errors
from bqfeed.ledger import Scope
from bqfeed.names import fill_path, fill_table
from bqfeed.patterns import rank
from bqfeed.report import Report
from bqfeed.run import Events, OutOfTime, Run
from bqfeed.spec.models import Fetch, Load
from bqfeed.spec.resolved import Feed, Step
from bqfeed.steps.each_value import EachValue, Job, identities, standing_scope
from bqfeed.steps.load import LoadStep
from bqfeed.triggers.cause import Cause, Wave
from bqfeed.triggers.sweep import swept
from bqfeed.triggers.watching import birth_of, watched


def run_feeds(
    run: Run, names: Collection[str], *, start: Callable[["FeedRun"], None] | None = None
) -> Report:
    """Look everywhere for the work of the feeds in `names`, and at `run.events` for the others.

    No feed can set off an earlier one, so one pass does everything. `start` stands in for the
    triggers of the named feeds.
    """
    feeds = [FeedRun(run, feed) for feed in run.config.feeds.values()]
    try:
        with run.warehouse.session({"run": run.id}, deadline=run.deadline):
            for feed in feeds:
                if feed.name in names or not all(f.is_download for f in feeds if f.name in names):
                    feed.guarded(feed.note_birth)
            for feed in feeds:
                if run.among is not None and feed.name not in run.among:
                    continue
                if feed.name in names:
                    feed.guarded(lambda feed=feed: start(feed) if start else feed.answer(None))  # type: ignore[misc]
                elif feed.feed.is_watching and (run.events.paths or run.events.tables):
                    feed.guarded(lambda feed=feed: feed.answer(run.events))  # type: ignore[misc]
    except OutOfTime:
        run.report.finished = False
    run.report.waiting = len({(record.target, record.item) for record in run.troubles})
    return run.report


class FeedRun:
    def __init__(self, run: Run, feed: Feed) -> None:
        self._run = run
        self.feed = feed
        self.name = feed.name
        self._step = feed.steps[0]
        self._downloads = list(takewhile(lambda step: isinstance(step.options, Fetch), feed.steps))
        self.is_download = len(self._downloads) == len(feed.steps)

    def guarded(self, work: Callable[[], None]) -> None:
        """Starting again is always safe, since finished work is in the ledger."""
        try:
            with reporting_system_errors():
                self._run.persist(work)
        except Error as error:
            self._run.tell_failure(self._step, error)

    def note_birth(self) -> None:
        for pattern in self.feed.tables:
            birth_of(self._run, self.feed, pattern)

    def answer(self, events: Events | None) -> None:
        if not self.feed.is_watching:
            return self._answer_slots()
        run, feed = self._run, self.feed
        wave = watched(run, feed, events) if events else swept(run, feed)
        if events and wave.causes and feed.options.batch_window:
            wave = swept(run, feed)  # with the files that have been waiting
        if self.name in self._run.forced and wave.causes:
            latest = max(wave.causes, key=lambda cause: rank(cause.values, cause.item))
            wave = replace(
                wave, causes=[replace(c, is_forced=True) if c is latest else c for c in wave.causes]
            )
        if wave.causes or events is None:
            self.take(wave, self.feed.steps)

    def take(self, wave: Wave, steps: list[Step]) -> list[Cause]:
        """Returns the causes that came through all of the steps."""
        run = self._run
        scope = Scope()
        for step in steps:
            scope |= standing_scope(run, step)
        run.ledger.expect(scope)
        results = run.report.results
        first = len(results)
        for step in steps:
            is_idle = not wave.causes and not isinstance(step.options, Load)
            if is_idle or self._is_beyond_last_step(step):
                return []
            self._step, told = step, len(results)
            run.start_step()
            billed = getattr(step.options, "maximum_bytes_billed", None)
            with run.warehouse.session(
                {"feed": self.name, "step": step.name}, maximum_bytes_billed=billed
            ):
                causes = self._doer(step)(wave)
            is_fired = told > first or any(cause.kind == "slot" for cause in wave.causes)
            if len(results) == told and is_fired and causes and not run.is_dry:
                run.tell(
                    step, "unchanged", target=str(step.path or "".join(map(str, step.tables[:1])))
                )
            wave = replace(wave, causes=causes)
        return wave.causes

    def _is_beyond_last_step(self, step: Step) -> bool:
        names, last = [each.name for each in self.feed.steps], self._run.last_step
        return last in names and names.index(step.name) > names.index(last)

    def _doer(self, step: Step) -> Callable[[Wave], list[Cause]]:
        if isinstance(step.options, Load):
            return LoadStep(self._run, self.feed, step)

        def perform(job: Job) -> None:
            # Imported only when there is work, since their libraries are slow to load.
            kind = step.options.kind
            getattr(import_module(f"bqfeed.steps.{kind}"), kind)(job)

        return EachValue(self._run, step, perform)

    def _answer_slots(self) -> None:
        from bqfeed.triggers.schedule import Slots, cause_of

        run, slots = self._run, Slots(self._run, self.feed)
        is_forced = self.name in run.forced
        due = slots.due(with_latest=is_forced or run.is_dry or bool(run.retried))
        for slot in due:
            cause = cause_of(self.feed, slot, is_new=slots.is_new(slot) and not run.is_dry)
            cause = replace(cause, is_forced=is_forced and slot == due[-1])
            if run.is_dry:
                self._look_at_slot(cause, is_finished=slots.is_finished(slot))
                continue
            settled = (
                slots.cursor.settled
                if slots.cursor and not (cause.is_forced or run.retried)
                else ""
            )
            slots.start(slot)
            causes = self.take(Wave([cause]), self._downloads) if self._downloads else [cause]
            rest = self.feed.steps[len(self._downloads) :]
            if causes and rest and not (settled and settled == self._state(cause)):
                causes = self.take(Wave(causes), rest)
            is_finished = bool(causes) or self._is_only_held(cause)
            slots.end(slot, is_finished=is_finished, settled=self._state(cause) if causes else "")

    def _look_at_slot(self, cause: Cause, *, is_finished: bool) -> None:
        """A finished slot owes nothing, but its loads may have files that wait for the next."""
        loads = [step for step in self.feed.steps if isinstance(step.options, Load)]
        for steps in [[load] for load in loads] if is_finished else [self.feed.steps]:
            self.take(Wave([cause]), steps)

    def _is_only_held(self, cause: Cause) -> bool:
        """Whether the slot stopped at a held file that every later slot will look at too."""
        last = self._run.report.results[-1:]
        is_general = isinstance(self._step.options, Load) and not self._step.reads_by_trigger
        return is_general and [(result.feed, result.outcome) for result in last] == [
            (self.name, "held")
        ]

    def _state(self, cause: Cause) -> str:
        """All that the steps after a feed's downloads depend on, if they depend on nothing else."""
        run, rest = self._run, self.feed.steps[len(self._downloads) :]
        paths = [step.path for step in self._downloads if step.path]
        loads_others = any(step.files and str(step.files) not in map(str, paths) for step in rest)
        if (
            not (paths and rest)
            or loads_others
            or any(step.uses or isinstance(step.options, Fetch) for step in rest)
        ):
            return ""
        tables = [
            identities(
                run,
                step,
                [run.warehouse.locate(fill_table(step.tables[0], {}, run.config.dataset))],
            )
            for step in rest
            if getattr(step.options, "table", "") and step.tables[0].is_literal
        ]
        blobs = [run.store.stat(fill_path(path, cause.values)) for path in paths]
        return fingerprint(
            blobs, [list(found.values()) for found in tables], [step.definition for step in rest]
        )


def backfill(walk: FeedRun, run: Run, first: dt.date, last: dt.date) -> None:
    """Take a feed through its slots, tables or files of these days, both included."""
    feed, is_forced = walk.feed, walk.name in run.forced
    if feed.is_watching:
        causes = watched(run, feed, None, with_old_tables=True).causes
    else:
        from bqfeed.triggers.schedule import cause_of, slots_from

        # A day's margin on each side covers every time zone.
        start = dt.datetime.combine(first, dt.time(), dt.UTC) - dt.timedelta(days=1)
        end = min(run.now, dt.datetime.combine(last, dt.time(), dt.UTC) + dt.timedelta(days=2))
        causes = [
            cause_of(feed, slot)
            for slot in takewhile(lambda slot: slot <= end, slots_from(feed, start))
        ]
    chosen = [
        replace(c, is_forced=is_forced)
        for c in causes
        if (day := _day_of(c)) and first <= day <= last
    ]
    chosen.sort(key=lambda cause: rank(cause.values, cause.item))
    done = 0
    with run.observer.progress(feed.name, len(chosen), lambda: done, unit="run"):
        for cause in chosen:
            walk.take(Wave([cause]), feed.steps)
            done += 1


def _day_of(cause: Cause) -> dt.date | None:
    day = next((value for value in cause.values.values() if isinstance(value, dt.date)), None)
    return day.date() if isinstance(day, dt.datetime) else day
