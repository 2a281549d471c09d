"""Plan, do, record: the planner, with each plan carried out before the next is made."""

import datetime as dt
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

from bqfeed.chores import archive_files, expire_partitions
from bqfeed.errors import Error
from bqfeed.ledger import fence_key
from bqfeed.ledger.compaction import compact
from bqfeed.ledger.scope import Scope
from bqfeed.pending.causes import Cause, Sight
from bqfeed.pending.planner import Planner
from bqfeed.pending.scene import Plan
from bqfeed.pending.slots import Slots
from bqfeed.pending.watching import Hints
from bqfeed.recount import recount
from bqfeed.report import Report
from bqfeed.run import OutOfTime, Request, Run, Trouble
from bqfeed.spec.resolved import Feed, Step
from bqfeed.steps import kind_of
from bqfeed.steps.kind import Kind
from bqfeed.writing.expiry import first_kept
from bqfeed.writing.opening import upgrade_sides

# How soon a service looks again at work that waits for another feed's.
_PAUSE_FOR_OTHERS = dt.timedelta(seconds=15)


class Runner(Planner):
    def __init__(self, run: Run, request: Request) -> None:
        super().__init__(run, request)
        self._kinds: dict[Step, Kind] = {}
        # Whether the causes that are going through their steps have set any off.
        self._is_fired = False
        # Without a schedule, loads and fetches are nearly always wanted: import them while the
        # warehouse opens.
        for name in request.feeds:
            feed = run.config.feeds[name]
            for step in feed.steps:
                if (step.files or step.fetches) and not feed.schedule:
                    kind_of(step)

    def answer(self) -> Report:
        run, feeds = self.run, self.run.config.feeds.values()
        try:
            with run.warehouse.session({"run": run.id}, deadline=run.deadline):
                for feed in (feed for feed in feeds if feed.tables):
                    self._guarded(feed, self.watcher(feed).save_births)
                with suppress(Error, OSError):  # it only saves requests
                    self.scene.births.save()
                self.walk()
                for name in list(self.plans)[:1]:
                    self._guarded(run.config.feeds[name], self.store_news)
                if run.written:
                    with suppress(Error, OSError):  # it only saves bytes
                        compact(run.ledger.table, run.store)
        except OutOfTime:
            run.report.finished = False
        self._sum_up()
        return run.report

    def store_news(self) -> None:
        self.run.ledger.flush()
        self.scene.feed_ids.save()

    def upgrade(self) -> None:
        """Before any work, so that an earlier bqfeed never meets a record that it cannot read."""
        ledger = self.run.ledger
        super().upgrade()
        if ledger.table.has_format_1:
            ledger.flush()
            for step in self.run.config.steps:
                if self.scene.roles[step].mode.is_keyed:
                    upgrade_sides(self.run, step)
            ledger.table.mark_upgraded()

    def _sum_up(self) -> None:
        run, report = self.run, self.run.report
        for feed, entries in self.plans.items():
            for _, entry in () if feed in self.upstream else entries.values():
                verdict = entry.verdict
                if entry.trouble and entry.run != run.id:
                    run.troubles.append(Trouble(feed, entry.trouble, entry.problem))
                report.outdated += verdict.kind == "outdated"
                if verdict.until:
                    run.wake_at(verdict.until)
                if verdict.is_behind_others:
                    report.blocked += 1
                    run.wake_at(run.now + _PAUSE_FOR_OTHERS)
        report.waiting = len(run.troubles)

    def _may_do(self, feed: Feed) -> bool:
        among = self.request.among
        return not feed.options.paused and (among is None or feed.name in among)

    def _visit(self, feed: Feed, *, is_whole: bool) -> None:
        if is_whole and self._may_do(feed) and any(first_kept(s, self.run.now) for s in feed.steps):
            self._guarded(feed, self.upgrade)
            self._guarded(feed, partial(expire_partitions, self.scene, feed))
        if is_whole and feed.options.paused and not self.request.is_unattended:
            self.run.observer.notice(f"The feed {feed.name} is paused, so its work waits.")
        if self._may_do(feed) or (is_whole and feed.name in self.upstream):
            super()._visit(feed, is_whole=is_whole)

    def _guarded(self, feed: Feed, work: Callable[[], None]) -> None:
        super()._guarded(feed, work)
        if fault := self.faults.pop(feed.name, None):
            self.run.tell_failure(*fault)

    def _fences(self, feed: Feed) -> list[str]:
        run, keys = self.run, []
        for table in (step.table for step in feed.steps if step.table and self._may_do(feed)):
            # The tables of a series by date share a fence. Others get theirs when they are written.
            if all(variable.format for variable in table.variables):
                sample = dict.fromkeys(table.names, dt.date(2000, 1, 1))
                try:
                    keys.append(fence_key(str(run.table_name(table, sample))))
                except Error:
                    continue
        return keys

    def _look(self, feed: Feed, hints: Hints, is_whole: bool) -> Sight:
        if feed.each and self._may_do(feed):
            if uncounted := self.watcher(feed).uncounted():
                recount(self.run, self.scene.roles.each(feed), *uncounted)
            # Unless this run made the change, it has not read the records of it.
            is_whole |= bool(uncounted) or not {*hints} & {*self.run.written}
        return super()._look(feed, hints, is_whole)

    def _kind(self, step: Step) -> Kind:
        if step not in self._kinds:
            self._kinds[step] = kind_of(step)(self.run, step)
        return self._kinds[step]

    def _take_slots(self, feed: Feed, slots: Slots, causes: list[Cause]) -> None:
        if not self._may_do(feed):
            return super()._take_slots(feed, slots, causes)
        slots.start([cause for cause in causes if not cause.is_past])
        done, shown = 0, self.run.observer.progress
        with (
            shown(feed.name, len(causes), lambda: done, "run") if len(causes) > 1 else nullcontext()
        ):
            for cause in causes:
                if not self._is_unchanged(feed, slots, cause):
                    # After a download the ledger is read again, and then for this slot alone.
                    ahead = [cause] if feed.downloads or done else causes
                    self._expect(feed, self._scope(feed, ahead))
                    self._take_slot(feed, slots, cause)
                done += 1
        return None

    def _is_unchanged(self, feed: Feed, slots: Slots, cause: Cause) -> bool:
        """Finishes a slot with no query, if its downloads are unchanged and all else is done."""
        if cause.is_forced or not (slots.is_new(cause) and self._is_settled(slots)):
            return False
        downloads = [self._kind(step) for step in feed.steps if step.fetches]
        self.run.start_step()
        if not all(download.look_ahead() for download in downloads):
            return False
        for download in downloads:
            download.tell_unchanged()
        slots.end(cause, is_finished=True, settled=slots.cursor.settled)
        return True

    def _take_slot(self, feed: Feed, slots: Slots, cause: Cause) -> None:
        causes, plans = self._through(feed, Sight([cause], Scope()))
        is_through = plans[-1].step is feed.steps[-1] and not any(c.stopped for c in causes)
        has_failed = any(entry.trouble == "failed" for plan in plans for entry in plan.entries)
        is_finished = not has_failed if cause.is_past else is_through
        is_clear = is_finished and not self.plans[feed.name]
        slots.end(cause, is_finished=is_finished, settled=slots.state() if is_clear else "")

    def _through(self, feed: Feed, sight: Sight) -> tuple[list[Cause], list[Plan]]:
        outer = self._is_fired
        self._is_fired = not (feed.is_watching or any(cause.is_past for cause in sight.causes))
        try:
            causes, plans = super()._through(feed, sight)
        finally:
            self._is_fired = outer
        if self._may_do(feed) and not self.request.last_step:
            archive_files(self.scene, feed, plans)
        return causes, plans

    def _settled(
        self, step: Step, causes: list[Cause], sight: Sight, latest: str, is_wanted: bool
    ) -> Plan:
        labels = {"feed": step.feed, "step": step.name}
        with self.run.warehouse.session(labels, maximum_bytes_billed=step.maximum_bytes_billed):
            return super()._settled(step, causes, sight, latest, is_wanted)

    def _carry_out(self, plan: Plan, replan: Callable[[], Plan]) -> Plan:
        if not self._may_do(plan.feed):
            return plan
        run, told, tried = self.run, len(self.run.report.results), set[object]()
        run.start_step()
        if any(entry.work.id in self.request.redone for entry in plan.entries):
            self.scene.roster.note_mending(plan.step)
        # What was done may free other work, such as a held file or the delivery before it.
        while (todo := _todo(plan) - tried) or (plan.has_chores and not tried):
            if self._kind(plan.step).carry_out(plan):
                tried |= todo | {plan.step}
            plan = replan()
        run.ledger.defer(plan.answers())
        if len(run.report.results) > told:
            self._is_fired = True
        elif self._is_fired and _is_through(plan):
            run.tell(plan.step, "unchanged", target=str(plan.step.destination or ""))
        return plan


def _todo(plan: Plan) -> set[object]:
    return {
        (entry.work.id, entry.work.context, entry.verdict.reason)
        for entry in plan.entries
        if entry.verdict.kind == "due" or entry.verdict.is_news
    }


def _is_through(plan: Plan) -> bool:
    """Whether it is worth saying that the step had nothing to do. Of each turn, it is not."""
    if any(plan.scene.roles[step].takes_turns for step in plan.feed.steps):
        return False
    is_reached = any(not cause.stopped for cause in plan.causes)
    return is_reached and not any(entry.verdict.kind == "waiting" for entry in plan.entries)
