"""Gives each step the id that its records are kept under, whatever it is called by now."""

from collections.abc import Callable, Hashable

import msgspec
from msgspec.structs import replace

from bqfeed.errors import ConfigError
from bqfeed.ledger.items import ROSTER
from bqfeed.ledger.records import Member, Record
from bqfeed.ledger.scope import Scope
from bqfeed.patterns import Pattern
from bqfeed.pending.load_edits import changes_rows
from bqfeed.pending.matching import pair_up, unused
from bqfeed.pending.roles import Roles
from bqfeed.run import Run
from bqfeed.spec.definitions import bearing_options
from bqfeed.spec.resolved import Step

_SCRIPT = "script"
# Among the steps with one output, from the surest sign that two are the same to the weakest.
_LIKENESSES: list[Callable[[Member], Hashable]] = [
    lambda m: (m.likeness, m.feed, m.name, m.files),
    lambda m: (m.likeness, m.trigger, m.files),
    lambda m: (m.likeness, m.feed),
    lambda m: m.name and (m.feed, m.name),
    lambda m: m.files and (m.files, m.options.get("sheet")),
    lambda m: m.likeness,
    lambda m: not m.is_retired and m.name and (m.name, m.trigger),
    lambda m: not m.is_retired and m.tables and (m.tables, m.feed),
    lambda m: not m.is_retired and m.feed,
    lambda m: not m.is_retired and m.trigger,
    lambda m: not m.is_retired and m.tables,
    lambda m: not m.is_retired and m.output != _SCRIPT,
]


class Roster:
    """What has changed is stored with the ledger's next commit."""

    def __init__(self, run: Run, roles: Roles) -> None:
        self._run, self._roles = run, roles
        self._members: dict[Step, Record[Member]] = {}
        self._unclear: dict[Step, ConfigError] = {}
        by_output: dict[str, tuple[list[Step], list[Record[Member]]]] = {}
        for feed in run.config.feeds.values():
            for step in feed.steps:
                if step.fetches or run.config.is_ad_hoc:
                    self._members[step] = Record(step.key, ROSTER, self._seen(step))
                else:
                    by_output.setdefault(_output(step), ([], []))[0].append(step)
        if run.config.is_ad_hoc:
            return
        run.ledger.recall(Scope([ROSTER]))
        stored = [
            run.ledger.latest(Member, target, ROSTER) for target in sorted(run.ledger.targets)
        ]
        for record in filter(None, stored):
            by_output.setdefault(record.facts.output, ([], []))[1].append(record)
        self._ids = {record.target for record in stored if record}
        news = [new for group in by_output.values() for new in self._match(*group)]
        run.ledger.defer(news)

    def __getitem__(self, step: Step) -> Record[Member]:
        """Its target is the step's writer id. Raises if an edit leaves that in doubt."""
        if step in self._unclear:
            raise self._unclear[step]
        return self._members[step]

    def note_mending(self, step: Step) -> None:
        """Before a command puts the step's results right."""
        if not (step.fetches or self._run.config.is_ad_hoc):
            member = replace(self[step].facts, mended_at=self._run.ledger.next_commit())
            self._members[step] = Record(self[step].target, ROSTER, member)
            self._run.ledger.defer([self._members[step]])

    def _seen(self, step: Step) -> Member:
        definition = self._roles[step].definition
        return Member(
            output=_output(step),
            feed=step.feed,
            name=step.options.name,
            trigger=self._run.config.feeds[step.feed].trigger_text,
            likeness=step.definition,
            tables=() if step.destination else tuple(map(str, step.tables)),
            definition=definition,
            original=definition,
            options=msgspec.json.decode(msgspec.json.encode(bearing_options(step)))
            if step.files
            else {},
            files=str(step.files or ""),
        )

    def _match(self, steps: list[Step], stored: list[Record[Member]]) -> list[Record[Member]]:
        """Returns the records that have changed."""
        seen = [self._seen(step) for step in steps]
        pairs = pair_up(seen, [record.facts for record in stored], _LIKENESSES)
        left = [
            r for at, r in enumerate(stored) if at not in pairs.values() and not r.facts.is_retired
        ]
        for at in pairs:
            self._members[steps[at]] = self._carried(steps[at], seen[at], stored[pairs[at]])
        for at, step in enumerate(steps):
            if at in pairs:
                continue
            if self._reads_two_ways(step, seen[at], left):
                self._unclear[step] = _unclear(step)
                continue
            self._ids.add(writer := unused(step.key, self._ids))
            since = self._run.ledger.next_commit() if step.sends and not step.is_repeatable else 0
            member = replace(seen[at], lane=self._lane(step, seen[at], steps), since=since)
            self._members[step] = Record(writer, ROSTER, member)
        if any(step in self._unclear for step in steps):
            left = []
        known = {record.target: record.facts for record in stored}
        members = (self._members[step] for step in steps if step in self._members)
        return [
            *(record for record in members if record.facts != known.get(record.target)),
            *(Record(r.target, ROSTER, replace(r.facts, is_retired=True)) for r in left),
        ]

    def _reads_two_ways(self, step: Step, seen: Member, left: list[Record[Member]]) -> bool:
        """Whether it may be a new step or an edited one, and to guess wrong would double rows."""
        if step.destination:
            return bool(left and not step.files and self._roles[step].mode.accumulates)
        return any(seen.feed == r.facts.feed or {*seen.tables} & {*r.facts.tables} for r in left)

    def _carried(self, step: Step, seen: Member, stored: Record[Member]) -> Record[Member]:
        old, definition = stored.facts, seen.definition
        if step.files and not changes_rows(self._run, step, old, seen.options):
            definition = old.definition
        earlier = tuple(sorted({*old.earlier, old.definition} - {definition}))
        member = replace(
            seen,
            definition=definition,
            original=old.original,
            earlier=earlier,
            lane=old.lane,
            since=old.since,
            mended_at=old.mended_at,
            edited_at=old.edited_at,
        )
        if definition != old.definition:
            member = replace(member, edited_at=self._run.ledger.next_commit())
        return Record(stored.target, ROSTER, member)

    def _lane(self, step: Step, seen: Member, steps: list[Step]) -> str:
        """Two sheets of one workbook are two deliveries to a table."""
        sheet = seen.options.get("sheet")
        others = (self._members[other].facts for other in steps if other in self._members)
        is_beside = any(
            other.options.get("sheet") != sheet and Pattern.parse(other.files).overlaps(step.files)
            for other in others
            if step.files and sheet
        )
        return f"#{sheet}" if is_beside else ""


def _output(step: Step) -> str:
    return step.key.partition(" #")[0] if step.destination else _SCRIPT


def _unclear(step: Step) -> ConfigError:
    message = (
        "Several steps that write the same place were changed at once, so it is not clear which"
        " of the earlier ones this is."
    )
    hint = "Undo the edit, give each of them a `name`, and run once. Then edit them again."
    return ConfigError(message, location=step.location, hint=hint)
