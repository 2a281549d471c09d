"""Takes the feeds in order, and their causes through their steps, and plans each step.

`status` shows these plans as they are. The runner is this planner with hands: it carries out
each plan before the next is made.
"""

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from bqfeed.errors import Error, reporting_system_errors
from bqfeed.ledger.items import FUNCTIONS, ROSTER
from bqfeed.ledger.scope import Scope
from bqfeed.patterns import Values
from bqfeed.pending.causes import Cause, Sight
from bqfeed.pending.files import FilePlan, files_scope
from bqfeed.pending.parts import PartPlan, parts_scope
from bqfeed.pending.recalled import all_parts, deleted_files, recalled_parts
from bqfeed.pending.scene import Entry, Plan, Scene
from bqfeed.pending.slots import Slots
from bqfeed.pending.watching import Hints, Watcher
from bqfeed.pending.work import Verdict
from bqfeed.ranks import rank
from bqfeed.run import Request, Run
from bqfeed.schema import TableName
from bqfeed.spec.resolved import Feed, Step

_PAUSED = Verdict("waiting", "Its feed is paused.")


class Planner:
    def __init__(self, run: Run, request: Request) -> None:
        self.run, self.request, self.scene = run, request, Scene(run, request)
        # For each feed that was looked at: by step and work, the last plan that it was in.
        self.plans: dict[str, dict[tuple[Step, tuple[str, str]], tuple[Plan, Entry]]] = {}
        # What ended the look at a feed, and at which step.
        self.faults: dict[str, tuple[Step, Error]] = {}
        # The feeds that were looked at only because a later one reads their tables.
        self.upstream: set[str] = set()
        self._watchers: dict[str, Watcher] = {}
        self._hints: list[str | TableName] = [*request.paths, *request.tables]
        self._heard: dict[str, int] = {}
        self._step: Step | None = None

    def walk(self) -> None:
        feeds = self.scene.lineage.order
        swept = [feed for feed in feeds if feed.name in self.request.feeds]
        for feed in swept if len(swept) > 1 else ():
            with suppress(Error, OSError):  # the feed's own turn will tell of it
                self._expect(feed, self._scope_ahead(feed))
        # A feed that is taken early, for a later one's sake, may set off one that was passed.
        for feed in (*feeds, *feeds):
            self._visit(feed, is_whole=feed in swept and feed.name not in self.plans)

    def upgrade(self) -> None:
        self.scene.upgrade()

    def _carry_out(self, plan: Plan, replan: Callable[[], Plan]) -> Plan:
        """Returns the plan as it stands afterwards."""
        return plan

    def _fences(self, feed: Feed) -> list[str]:
        return []

    def _guarded(self, feed: Feed, work: Callable[[], None]) -> None:
        try:
            with reporting_system_errors():
                self.run.persist(work)
        except Error as error:
            step = self._step if self._step in feed.steps else None
            self.faults[feed.name] = step or feed.steps[0], error

    def watcher(self, feed: Feed) -> Watcher:
        if feed.name not in self._watchers:
            self._watchers[feed.name] = Watcher(self.scene, feed)
        return self._watchers[feed.name]

    def _visit(self, feed: Feed, *, is_whole: bool) -> None:
        heard = self._heard.get(feed.name)
        hints = [*self._hints, *self.run.written][heard:]
        if is_whole or (hints and feed.is_watching):
            self._guarded(feed, partial(self._answer, feed, hints, is_whole))
        if is_whole:  # even if the look has failed, it is not made twice
            self.plans.setdefault(feed.name, {})
        self._heard[feed.name] = len(self._hints) + len(self.run.written)

    def _answer(self, feed: Feed, hints: Hints, is_whole: bool) -> None:
        if not feed.is_watching:
            self.upgrade()
            return self._answer_slots(feed, Slots(self.scene, feed))
        watcher = self.watcher(feed)
        is_hinted = not is_whole and watcher.is_hinted(hints)
        if not (is_whole or is_hinted or self._reads_any(feed, hints)):
            return None
        self.upgrade()
        # With a batch_window, files have been waiting that no hint names now.
        is_whole |= is_hinted and bool(feed.options.batch_window)
        if self._take(feed, self._look(feed, hints, is_whole)):
            self._take(feed, self._look(feed, hints, True))
        return None

    def _reads_any(self, feed: Feed, hints: Hints) -> bool:
        """Whether this run wrote a table that one of the feed's steps keeps up with."""
        lineage, roles = self.scene.lineage, self.scene.roles
        names = {str(hint).lower() for hint in {*hints} & {*self.run.written}}
        return bool(names and lineage.upstream[feed.name]) and any(
            table.match(name) is not None
            for step in feed.steps
            if roles[step].lookups and (roles[step].is_current or roles[step].filters)
            for table in lineage.reads(step)
            for name in names
        )

    def _look(self, feed: Feed, hints: Hints, is_whole: bool) -> Sight:
        watcher, request = self.watcher(feed), self.request
        if is_whole:
            self._expect(feed, self._scope_ahead(feed))
        sight = watcher.look(hints, is_whole=is_whole)
        if not is_whole:
            self._expect(feed, self._scope(feed, sight.causes))
        elif feed.files:
            sight.causes += deleted_files(self.scene, feed, sight, names_files=watcher.names_files)
        for role in (self.scene.roles[step] for step in feed.steps):
            if not all(role.shops.values()):
                sight.causes = [replace(c, values=role.gathered(c.values)) for c in sight.causes]
        if request.days and feed.name in request.feeds:
            first, last = request.days
            dated = (c for c in sight.causes if (day := day_of(c.values)) and first <= day <= last)
            causes = [replace(cause, is_forced=request.is_forced) for cause in dated]
            return replace(sight, causes=causes, is_whole=False)
        if request.is_forced and feed.name in request.feeds and sight.causes:
            sight.causes.sort(key=lambda cause: rank(cause.values, cause.item))
            sight.causes[-1] = replace(sight.causes[-1], is_forced=True)
        return sight

    def _expect(self, feed: Feed, scope: Scope) -> None:
        self.run.ledger.expect(scope, self._fences(feed))

    def _scope(self, feed: Feed, causes: Sequence[Cause]) -> Scope:
        scope = Scope([ROSTER, *([FUNCTIONS] if self.run.config.functions else [])])
        for step in feed.steps:
            scope.add((files_scope if step.files else parts_scope)(self.scene, step, causes))
        return scope

    def _scope_ahead(self, feed: Feed) -> Scope:
        """What a look everywhere will ask of the ledger, so that one query can serve all feeds."""
        if not feed.is_watching:
            slots = Slots(self.scene, feed)
            return self._scope(feed, [*slots.owed(), *filter(None, [slots.past()])])
        scope = self._scope(feed, [Cause({})])
        scope.add(own := self.watcher(feed).scope())
        if own.prefixes:
            scope.add(all_parts(self.scene, (step for step in feed.steps if not step.files)))
        return scope

    def _answer_slots(self, feed: Feed, slots: Slots) -> None:
        request = self.request
        owed = slots.owed()
        self._begin(feed)
        is_surveyed = not (request.is_unattended or request.days or self._is_settled(slots))
        is_asked = is_surveyed or slots.is_edited
        if is_surveyed:
            past = slots.recorded(feed.steps, is_thorough=request.is_thorough)
            self._expect(feed, self._scope(feed, [*past, *owed]))
            for cause in past:
                self._through(feed, Sight([cause], Scope()))
        self._take_slots(feed, slots, owed)
        # An edit, a dropped table or an older slot may have left the latest one with work.
        latest = slots.past()
        if latest and (owed or is_asked) and latest.item not in (cause.item for cause in owed):
            self._take_slots(feed, slots, [latest])

    def _is_settled(self, slots: Slots) -> bool:
        """Whether all is known to be as it was when nothing was left to do."""
        settled = slots.cursor.settled
        return bool(settled) and not self.request.is_thorough and settled == slots.state()

    def _take_slots(self, feed: Feed, slots: Slots, causes: list[Cause]) -> None:
        self._expect(feed, self._scope(feed, causes))
        for cause in causes:
            self._through(feed, Sight([cause], Scope()))

    def _begin(self, feed: Feed) -> None:
        self.plans[feed.name] = {}
        self.faults.pop(feed.name, None)
        for step in feed.steps:
            self.scene.open[step] = {}

    def _take(self, feed: Feed, sight: Sight) -> bool:
        """Returns whether a late or undone value may have made work for other values."""
        if sight.is_whole or feed.name not in self.plans:
            self._begin(feed)
        told = len(self.run.report.results)
        plans = self._through(feed, sight)[1]
        outcomes = {result.outcome for result in self.run.report.results[told:]}
        return "undone" in outcomes or bool(outcomes and any(plan.is_behind() for plan in plans))

    def _through(self, feed: Feed, sight: Sight) -> tuple[list[Cause], list[Plan]]:
        """Returns the causes as they come out of the last step, and the plans."""
        causes, plans = sight.causes, list[Plan]()
        for steps in self._stages(feed):
            has_all, first = not feed.is_watching, feed.steps.index(steps[0])
            if feed.is_watching and not self.request.days:
                recalled, has_all = recalled_parts(self.scene, steps, sight, causes, first)
                causes = [*causes, *map(partial(self._held_up, feed.steps[:first]), recalled)]
            latest = {s: self._latest(feed, s, causes if has_all else []) for s in steps}
            turns, causes = self._turns(steps, causes), []
            for turn in turns:
                wanted = self._wanted(steps, turn, sight, latest) if len(steps) > 1 else set()
                for step in steps:
                    if turn or step.files:
                        plan = self._settled(step, turn, sight, latest[step], step in wanted)
                        plans.append(plan)
                        turn = self._onward(plan)
                causes += turn
                if any(self.scene.roles[step].passes_on for step in steps):
                    self._pass_on(feed)
        return causes, plans

    def _onward(self, plan: Plan) -> list[Cause]:
        is_last = plan.step is plan.feed.steps[-1] and plan.feed.is_watching
        return [] if is_last and plan.step.takes_trigger else plan.onward()

    def _stages(self, feed: Feed) -> Iterator[list[Step]]:
        """The steps, with those that values must go through in turn taken together."""
        roles, steps = self.scene.roles, feed.steps
        names = [step.name for step in steps]
        if self.request.last_step in names and feed.name in (self.request.among or [feed.name]):
            steps = steps[: names.index(self.request.last_step) + 1]
        stage, end = [], 0
        for at, step in enumerate(steps):
            stage.append(step)
            if roles[step].takes_turns:
                readers = (n for n, later in enumerate(steps) if step in roles[later].sources)
                end = max(
                    end, len(steps) - 1 if roles[step].passes_on else max(readers, default=at)
                )
            if at >= end:
                yield stage
                stage = []

    def _turns(self, steps: list[Step], causes: list[Cause]) -> list[list[Cause]]:
        roles = [self.scene.roles[step] for step in steps]
        if not (causes and any(role.takes_turns for role in roles)):
            return [causes]
        names = {name for role in roles for name in role.uses}
        turns: dict[tuple[str, int], list[Cause]] = {}
        for cause in causes:
            values = {name: value for name, value in cause.values.items() if name in names}
            turns.setdefault((rank(values) if values else "\U0010ffff", len(values)), []).append(
                cause
            )
        return [turns[key] for key in sorted(turns)]

    def _latest(self, feed: Feed, step: Step, causes: list[Cause]) -> str:
        """The rank of the step's greatest value."""
        uses = self.scene.roles[step].uses
        if step.files:  # a load goes by its table's memory
            causes = []
        elif not feed.is_watching:
            is_latest = bool(feed.schedule) and not any(cause.first_step for cause in causes)
            causes = causes if is_latest and not self.request.days else []
        usable = (c for c in causes if not c.stopped and all(name in c.values for name in uses))
        return max((rank({name: c.values[name] for name in uses}) for c in usable), default="\0")

    def _held_up(self, earlier: list[Step], cause: Cause) -> Cause:
        """A recalled cause waits as a new one would have, for the earlier steps' open work."""
        for step in earlier:
            for entry in self.scene.open.get(step, {}).values():
                values = entry.work.values
                shared = values.keys() & cause.values.keys()
                is_ours = all(values[name] == cause.values[name] for name in shared)
                if entry.trouble and is_ours and (shared or not (values or step.files)):
                    return replace(
                        cause, stopped=Verdict("waiting", f"It comes after {step.name}.")
                    )
        return cause

    def _plan(
        self, step: Step, causes: list[Cause], sight: Sight, latest: str, is_wanted: bool
    ) -> Plan:
        self._step = step
        if step.files:
            plan: Plan = FilePlan(
                self.scene, step, causes, is_whole=sight.is_whole, is_wanted=is_wanted
            )
        else:
            plan = PartPlan(self.scene, step, causes, latest=latest, is_wanted=is_wanted)
        for entry in plan.entries if plan.feed.options.paused else ():
            entry.verdict = _PAUSED if entry.verdict.will_run else entry.verdict
        return plan

    def _wanted(
        self, steps: list[Step], turn: list[Cause], sight: Sight, latest: dict[Step, str]
    ) -> set[Step]:
        """The steps whose destinations must hold this turn's value, for a later step's work."""
        inputs, causes = {}, turn
        for step in steps:
            inputs[step] = causes
            if step is not steps[-1]:
                causes = self._plan(step, causes, sight, latest[step], False).onward()
        wanted: set[Step] = set()
        for step in reversed(steps[1:]):
            plan = self._plan(step, inputs[step], sight, latest[step], step in wanted)
            verdicts = (entry.verdict for entry in plan.entries)
            if any(v.will_run or (v.lacks_source and v.kind == "outdated") for v in verdicts):
                wanted.update(plan.role.sources)
        return wanted

    def _settled(
        self, step: Step, causes: list[Cause], sight: Sight, latest: str, is_wanted: bool
    ) -> Plan:
        """The step's plan, once all has been done that can be."""
        replan = partial(self._plan, step, causes, sight, latest, is_wanted)
        plan = replan()
        if any(entry.verdict.will_run for entry in plan.entries) and self._bring_upstream(plan):
            plan = replan()
        plan = self._carry_out(plan, replan)
        own, opened = self.plans[step.feed], self.scene.open[step]
        for entry in plan.entries:
            key = entry.work.id
            if entry.verdict.kind in ("done", "superseded"):
                opened.pop(key, None)
            else:
                opened[key] = entry
            if key in opened or self.request.is_thorough:
                own[step, key] = plan, entry
            else:
                own.pop((step, key), None)
        return plan

    def _bring_upstream(self, plan: Plan) -> bool:
        """Look at the feeds that write what the step reads, unless this run has."""
        lineage = self.scene.lineage
        names = {lookup.feed for lookup in plan.role.lookups}
        names = names.union(*(lineage.upstream[name] for name in names)) - self.plans.keys()
        feeds = [feed for feed in lineage.order if feed.name in names and feed.options.trigger]
        for feed in feeds:
            if feed.name not in self.plans:
                self.upstream.add(feed.name)
                self._visit(feed, is_whole=True)
        return bool(feeds)

    def _pass_on(self, feed: Feed) -> None:
        """Have the feeds that it sets off take this turn's value, before the next overwrites it."""
        for later in self.scene.lineage.order:
            if feed.name in self.scene.lineage.upstream[later.name]:
                self._visit(later, is_whole=False)


def day_of(values: Values) -> dt.date | None:
    day = next((value for value in values.values() if isinstance(value, dt.date)), None)
    return day.date() if isinstance(day, dt.datetime) else day
