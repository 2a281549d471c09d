"""The plan of a step other than a load: one piece of work for each value that it uses."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from bqfeed.errors import Error
from bqfeed.ledger.items import (
    bookmark_item,
    head_item,
    holding_item,
    layout_item,
    memory_item,
    question_item,
    sent_item,
)
from bqfeed.ledger.records import TROUBLED, Answer, Facts, Head, Part, Record, is_valid
from bqfeed.ledger.scope import Scope
from bqfeed.names import fill_path
from bqfeed.patterns import Values
from bqfeed.pending.causes import Cause, digest_of
from bqfeed.pending.changed_rows import Changes
from bqfeed.pending.holdings import Holdings
from bqfeed.pending.layouts import Layouts
from bqfeed.pending.lookups import corrected_at, mends_of
from bqfeed.pending.questions import Questions
from bqfeed.pending.scene import Entry, Plan, Scene, firmest, stopping
from bqfeed.pending.work import Past, Setting, Work, part_of, spelled
from bqfeed.ranks import rank
from bqfeed.run import Run
from bqfeed.schema import Table, TableName
from bqfeed.spec.resolved import Step
from bqfeed.writing.memory import memory_of


def destination_of(run: Run, step: Step, values: Values) -> str | TableName:
    """Empty for a script. Raises if the values make no name."""
    if step.table:
        return run.table_name(step.table, values)
    if step.address:
        return str(step.address.bind(values))
    return fill_path(step.path, values) if step.path else ""


def parts_scope(scene: Scene, step: Step, causes: Iterable[Cause]) -> Scope:
    """What the step's plan for these causes goes by."""
    role, scope = scene.roles[step], Scope()
    steps = (step, *role.sources, *role.lookups)
    scope.items.update(head_item(key) for each in steps for key in scene.lineage.keys(each))
    for part, (values, group) in _grouped(role.parts_by, causes).items():
        scope.items.update((part, *(i for cause in group for i in (cause.item, cause.former) if i)))
        destination = _destination(scene.run, step, values)
        scope.items.update(_destination_items(destination))
        if step.link:
            scope.items.add((sent_item if step.sends else bookmark_item)(str(destination)))
        if step.question:
            scope.items.add(question_item(str(destination)))
    return scope


def _destination_items(destination: str | TableName) -> list[str]:
    if isinstance(destination, TableName):
        return [holding_item(str(destination)), memory_item(destination), layout_item(destination)]
    return [holding_item(destination)]


def _destination(run: Run, step: Step, values: Values) -> str | TableName:
    try:
        return destination_of(run, step, values)
    except Error:  # the work fails with this when it is done
        return ""


def _grouped(
    names: Sequence[str], causes: Iterable[Cause]
) -> dict[str, tuple[Values, list[Cause]]]:
    groups: dict[tuple[Any, ...], list[Cause]] = {}
    for cause in causes:
        key = tuple(map(cause.values.get, names))
        if None not in key:
            groups.setdefault(key, []).append(cause)
    parts = ((dict(zip(names, key, strict=True)), group) for key, group in groups.items())
    return {part_of(values): (values, group) for values, group in parts}


class PartPlan(Plan):
    def __init__(
        self, scene: Scene, step: Step, causes: Sequence[Cause], *, latest: str, is_wanted: bool
    ) -> None:
        """`latest` is the rank of the step's greatest value, if that is known."""
        super().__init__(scene, step, causes)
        run, role = self.run, self.role
        self._scope = parts_scope(scene, step, causes)
        self.recall()
        member = scene.roster[step]
        self.writer, self._member = member.target, member.facts
        self._changes = Changes(scene, step)
        self._mends = {
            k: m for k, m in mends_of(scene, step).items() if not self._changes.follows(k)
        }
        self.holdings = Holdings(scene, step)
        self.questions, self.layouts = Questions(scene, step), Layouts(scene, step)
        self._groups: dict[str, list[Cause]] = {}
        number = self.feed.steps.index(step)
        works, names, is_needed = [], {}, is_wanted and role.is_shared
        for part, (values, group) in _grouped(role.parts_by, causes).items():
            is_new = any(cause.first_step <= number for cause in group)
            if is_new or is_needed or run.ledger.latest(Part, self.writer, part):
                names[part] = _destination(run, step, values)
                self._groups[part] = [self._with_digest(cause) for cause in group]
                works.append(self._work(part, values, str(names[part])))
        tables = {part: name for part, name in names.items() if isinstance(name, TableName)}
        existing = run.tables(step.table, tables.values()) if step.table else {}
        self._tables = {part: (name, existing.get(name)) for part, name in tables.items()}
        # From the greatest down, since one that is due outranks the lesser ones.
        claimed: dict[str, str] = {}
        for work in sorted(works, key=lambda work: (work.rank, work.part), reverse=True):
            entry = self._entry(work, latest, is_wanted, claimed.get(work.output, ""))
            if entry.verdict.kind == "due" and not work.is_retracted:
                claimed.setdefault(work.output, work.rank)
            self.entries.append(entry)
        self.entries.reverse()

    def recall(self) -> None:
        """Read its records again, if the run has paused."""
        self.run.ledger.recall(self._scope)

    def _with_digest(self, cause: Cause) -> Cause:
        if cause.digest or not cause.blob:
            return cause
        return replace(cause, digest=digest_of(cause.blob, self._answer(cause), self.run.store))

    def _answer(self, cause: Cause) -> Record[Answer] | None:
        own = self.run.ledger.latest(Answer, self.writer, cause.item)
        former = cause.former and self.run.ledger.latest(Answer, self.writer, cause.former)
        if (
            former
            and former.facts.digest == cause.digest
            and not (own and own.facts.digest == cause.digest)
        ):
            return replace(former, item=cause.item, step="", at=0)
        return own

    def answers(self) -> Iterable[Record[Facts]]:
        """Those of moved files, under their new paths."""
        moved = (cause for group in self._groups.values() for cause in group if cause.former)
        return [answer for answer in map(self._answer, moved) if answer and not answer.at]

    def _through(self, part: str) -> list[Cause]:
        return [cause for cause in self._groups[part] if not cause.stopped]

    def _work(self, part: str, values: Values, output: str) -> Work:
        role, roles, keys = self.role, self.scene.roles, self.scene.lineage.keys
        through, last = self._through(part), self.run.ledger.latest(Part, self.writer, part)
        values = {name: values[name] for name in role.uses}
        tables = self._changes.commits(values)
        if self.scene.request.is_mending:
            tables |= {key: mend.asked for key, mend in self._mends.items()}
        # A slot's work describes its moment, unless it is the latest word on a destination, or
        # what the slot gave it has been corrected.
        if (
            self.feed.is_watching
            or (role.overwrites and role.is_repeatable)
            or (role.uses and last and last.at < corrected_at(self.scene, self.step))
        ):
            for source in role.sources:
                if {*role.uses} <= {*roles[source].uses}:
                    commit = max((cause.results.get(source, 0) for cause in through), default=0)
                    tables |= {key: max(commit, tables.get(key, 0)) for key in keys(source)}
        if role.is_current:
            heads = self.scene.heads((*role.sources, *role.lookups))
            tables |= {key: head.commit for key, head in heads.items()}
        is_retracted = self._is_retracted(through, last)
        if is_retracted:
            tables = {}
        elif reopened := self.holdings.of(output).reopened:
            tables[output] = reopened
        causes = {
            cause.item: (cause.digest, cause.commit)
            for cause in through
            if cause.item and (is_retracted or not (cause.is_past or role.follows_download))
            if is_retracted or role.is_repeatable or not cause.is_undone
            if not (last and self._is_older_than_trigger(cause, last))
        }
        return Work(
            self.writer,
            part,
            output,
            values,
            rank(values),
            causes,
            tables,
            self.step.fingerprint,
            is_retracted,
            {} if is_retracted else {key: max(mend) for key, mend in self._mends.items()},
        )

    def _is_retracted(self, through: list[Cause], last: Record[Part] | None) -> bool:
        files = [cause for cause in through if cause.item]
        if not (self.step.destination and all(c.is_undone for c in files)) or self.step.fetches:
            return False
        # A file may have come since one was undone, and need not be among these causes.
        news = (
            c
            for c in files
            if not (
                (a := self._answer(c)) and (a.facts.digest, a.facts.commit) == (c.digest, c.commit)
            )
        )
        return bool(last and last.facts.is_retracted) or any(
            self.role.uses in c.last_of for c in news
        )

    def _is_older_than_trigger(self, cause: Cause, last: Record[Part]) -> bool:
        """What an edited trigger takes in was there when the work was done."""
        if last.facts.trigger == self.feed.trigger_text or self._answer(cause):
            return False
        return cause.time <= last.at and (self.feed.is_watching or not self.role.overwrites)

    def earlier(self, work: Work) -> list[Record[Part]]:
        """Its own latest result, and those of its causes when the step had other variables."""
        found = (
            self.run.ledger.done(Part, self.writer, p) for p in (work.part, *self._former(work))
        )
        return [
            record
            for record in filter(None, found)
            if record.item == work.part or record.facts.definition in self._member.earlier
            if not self._is_void(work, record)
        ]

    def _former(self, work: Work) -> list[str]:
        answers = filter(None, map(self._answer, self._groups[work.part]))
        parts = {a.facts.part or part_of(a.facts.values) for a in answers} - {work.part}
        if not parts:
            return []
        self.run.ledger.recall(Scope(parts))
        return sorted(parts)

    def _last(self, work: Work) -> tuple[Record[Part] | None, bool]:
        """Its latest record, and whether any of its rows are of an earlier definition."""
        ledger, earlier = self.run.ledger, self._member.earlier
        former = [r for p in self._former(work) if (r := ledger.latest(Part, self.writer, p))]
        last = ledger.latest(Part, self.writer, work.part)
        last = last or max(former, key=lambda record: record.at, default=None)
        standing = (last, *(former if self.role.mode.accumulates else ()))
        is_edited = any(record and record.facts.definition in earlier for record in standing)
        if self.step.fetches and last:  # a download has no place in the roster
            is_edited = last.facts.definition != self._member.definition
        return last, is_edited

    def _entry(self, work: Work, latest: str, is_wanted: bool, claimed: str) -> Entry:
        role, group = self.role, self._groups[work.part]
        (last, is_edited), holding = self._last(work), self.holdings.of(work.output)
        is_latest = role.overwrites and bool(self.step.destination) and work.rank == latest
        is_moment = role.parts_by != role.uses and not role.uses
        past = last and Past(
            last.outcome,
            last.run,
            last.time,
            {a.item: (a.facts.digest, a.facts.commit) for a in map(self._answer, group) if a},
            last.facts.tables,
            last.facts.since or last.at,
            last.facts.context,
            last.facts.failures,
            last.facts.is_transient,
            last.facts.wait,
            is_edited=is_edited
            and not (is_moment or work.is_retracted)
            and (is_latest or not self.step.fetches),
            is_void=self._is_void(work, last) and not work.is_retracted,
        )
        through = self._through(work.part)
        stops = [cause.stopped for cause in group if cause.stopped]
        # What shares no value with held or failed work does not wait for it.
        if through and not role.uses:
            stops = [stop for stop in stops if stop.will_run]
        lacking = [
            source
            for source in role.sources
            if through
            and not work.is_retracted
            and all(source in cause.overtaken for cause in through)
        ]
        is_lesser = role.is_shared and not role.is_needed and max(holding.top, claimed) > work.rank
        # A mail that is added to a feed does not go out for every day of its past.
        made = [cause.results.get(source, 0) for cause in through for source in role.sources]
        is_bygone = (
            not last and work.rank != latest and 0 < max(made, default=0) < self._member.since
        )
        is_displaced = self.holdings.is_displaced(work)
        may_return = role.can_return or bool(self.scene.request.redone)
        setting = Setting(
            is_latest=is_latest,
            is_repeatable=role.is_repeatable,
            is_outranked=is_lesser
            or is_bygone
            or any(not self.scene.roles[s].is_needed for s in lacking),
            is_wanted=is_wanted and is_displaced and may_return and not work.is_retracted,
            must_return=holding.is_behind and holding.top == work.rank and self.holdings.returns,
            lacks_source=bool(lacking),
            has_other_question=self.questions.is_edited(work),
            has_other_layout=self.has_other_layout(work),
            rebuilds=self.layouts.rebuilds(work, self.table(work)),
            is_forced=any(cause.is_forced for cause in through),
            blocker=firmest([*stops, self.waiting_for(work.values)]),
        )
        entry = Entry(work, self.scene.judge(work, past, setting))
        if last and last.outcome in TROUBLED and entry.verdict.kind != "superseded":
            self.note_trouble(entry, last)
        return entry

    def _is_void(self, work: Work, last: Record[Part]) -> bool:
        if work.part not in self._tables:
            return False
        name, table = self._tables[work.part]
        if is_valid(last, table.identity if table else ""):
            return last.at < self.layouts.rebuilt_at(work, table)
        # A table that another program made, with rows, has what was appended to the one before.
        return not memory_of(self.run.ledger, name, table, self.role.mode).found_at

    def has_other_layout(self, work: Work) -> bool:
        return self.layouts.is_mixed(work, self.table(work))

    def check_rebuilding(self, work: Work) -> None:
        self.layouts.check_rebuilding(work, self.table(work), self._groups[work.part])

    def table(self, work: Work) -> Table | None:
        return self._tables[work.part][1] if work.part in self._tables else None

    def is_behind(self) -> bool:
        holdings = (self.holdings.of(entry.work.output) for entry in self.entries)
        return self.holdings.returns and any(holding.is_behind for holding in holdings)

    def scope(self, work: Work) -> Scope:
        """The records that another worker would add if it did this work, or work on its table."""
        heads = map(head_item, self.scene.lineage.keys(self.step))
        return Scope([work.part, holding_item(work.output), *heads])

    def onward(self) -> list[Cause]:
        step, causes = self.step, []
        entries = {entry.work.part: entry for entry in self.entries}
        for cause in self.causes:
            values = {name: cause.values.get(name) for name in self.role.parts_by}
            if cause.stopped or (entry := entries.get(part_of(values))) is None:
                causes.append(cause)
                continue
            work = entry.work
            done = self.run.ledger.done(Part, self.writer, work.part)
            is_overtaken = self.holdings.is_displaced(work) or entry.verdict.kind == "superseded"
            causes.append(
                replace(
                    cause,
                    results=cause.results | {step: done.facts.commit if done else 0},
                    overtaken=cause.overtaken | {step} if is_overtaken else cause.overtaken,
                    stopped=stopping(step, entry),
                )
            )
        return causes

    def records(
        self, entry: Entry, outcome: str, *, commit: int = 0, rows: int = 0, **facts: Any
    ) -> list[Record[Facts]]:
        """For a try at the work. `commit` is given if it has written its destination."""
        run, step, role, work = self.run, self.step, self.role, entry.work
        table, done = self.table(work), run.ledger.done(Part, self.writer, work.part)
        heads = self.scene.heads((*role.sources, *role.lookups))
        seen = {key: max(head.commit, work.tables.get(key, 0)) for key, head in heads.items()}
        holding = self.holdings.of(work.output)
        is_same = not commit or (entry.verdict.is_return and holding.rank != work.rank)
        given: dict[str, Any] = {
            "identity": table.identity if table else "",
            "label": done.facts.label if done else "",
            "written": done.facts.written if done else 0,
        }
        part = Part(
            definition=self._member.definition,
            context=work.context,
            destination=work.output,
            values=spelled(work.values),
            trigger=self.feed.trigger_text,
            commit=done.facts.commit if done and is_same else commit,
            tables=seen,
            is_retracted=work.is_retracted,
            **given | facts,
        )
        records: list[Record[Facts]] = [
            run.record(step, self.writer, work.part, part, outcome, rows)
        ]
        records += self._answers(work, part, outcome)
        records += self.questions.records(entry, outcome, rows)
        records += self.layouts.records(entry, table, part.identity, outcome, commit)
        records += self.holdings.after(work, outcome, commit)
        if commit and not (step.table or (step.path and not step.fetches)):
            keys = self.scene.lineage.keys(step)
            records += (Record(key, head_item(key), Head(commit=commit)) for key in keys)
        return records

    def _answers(self, work: Work, part: Part, outcome: str) -> Iterable[Record[Answer]]:
        for cause in self._through(work.part):
            old, version = self._answer(cause), cause.blob.version if cause.blob else ""
            facts = Answer(
                identity=part.identity,
                digest=cause.digest,
                version=version or (old.facts.version if old else ""),
                commit=cause.commit,
                part=work.part,
                values=part.values,
            )
            if cause.item and not (old and (old.facts, old.outcome) == (facts, outcome)):
                yield self.run.record(self.step, self.writer, cause.item, facts, outcome)

    def accepted(self, entry: Entry) -> list[Record[Facts]]:
        return self.records(entry, "skipped")
