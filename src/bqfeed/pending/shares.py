"""One table's share of a load: its files, each with its verdict."""

import datetime as dt
from itertools import groupby
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.digest import fingerprint
from bqfeed.errors import Conflict
from bqfeed.ledger.items import head_item, memory_item
from bqfeed.ledger.records import LEFT_OUT, TROUBLED, Facts, LoadedFile, Memory, Record, is_valid
from bqfeed.ledger.scope import Scope
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.causes import digest_of
from bqfeed.pending.scene import Entry, Plan
from bqfeed.pending.work import Past, Setting, Verdict, Work
from bqfeed.ranks import rank
from bqfeed.schema import Table, TableName
from bqfeed.writing.memory import memory_of, remember

_STILL_OPEN = Verdict("waiting", "A program still has it open for writing.")


class Terms(Struct, frozen=True):
    """What holds for all of a share's files."""

    # Whether no other table of the step has a greater value; and whether a later step needs it.
    is_latest: bool
    is_wanted: bool
    # The verdict on a new file, if it is to wait for a slot.
    pause: Verdict | None


class Share:
    def __init__(
        self, plan: Plan, name: TableName, table: Table | None, arrivals: list[Arrival]
    ) -> None:
        """`arrivals` are in the order of their deliveries. `table` may lack its fields."""
        self._plan, self._run, self._mode = plan, plan.run, plan.role.mode
        self.name, self.table, self.arrivals = name, table, arrivals
        self._member = plan.scene.roster[plan.step].facts
        # What its files' records are kept under, and what follows their paths in _source_file.
        self.lane = self._member.lane
        self.target = f"{name}{self.lane}"
        self.memory = memory_of(self._run.ledger, name, table, self._mode)
        self._is_new = bool(remember(self._run.ledger, name, self.memory))
        before = self._run.ledger.latest(Memory, str(name), memory_item(name))
        # The identity of its table, if that has been dropped and has left a side table behind.
        self.dropped = before.facts.identity if before and self._mode.side and not table else ""
        if self._is_new and self.memory.found_at:
            found_at = max([self.memory.found_at, *(a.blob.modified for a in arrivals)])
            self.memory = replace(self.memory, found_at=found_at)
        # Another pattern's file may have replaced the table since.
        self._is_own = self.memory.source == str(plan.step.files)
        self.holder = self.memory.rank if self._is_own else ""
        self.top = max(self.holder, self.memory.top if self._is_own else "")
        if (
            self.top
            and self._mode.overwrites
            and all(arrival.delivery != self.top for arrival in arrivals)
        ):
            # Since an edit of `files`, what was a delivery by itself may be a part of one.
            own = (a.delivery for a in arrivals if self.top in (a.rank, rank(a.values)))
            self.top = next(own, self.top)
        self.entries: dict[str, Entry] = {}
        # Records that only bring the ledger up to date.
        self.notes: list[Record[Facts]] = []
        # Whether a file changed or went while it was being read.
        self.is_stale = False
        self._contexts: dict[str, str] = {}

    def latest(self, path: str) -> Record[LoadedFile] | None:
        return self._valid(self._run.ledger.latest(LoadedFile, self.target, path))

    def loaded(self, path: str) -> Record[LoadedFile] | None:
        """The latest record that put rows in."""
        return self._valid(self._run.ledger.done(LoadedFile, self.target, path))

    def _valid(self, record: Record[LoadedFile] | None) -> Record[LoadedFile] | None:
        is_void = not record or record.facts.has_left or not is_valid(record, self.memory.identity)
        return None if is_void else record

    def is_edited(self, record: Record[LoadedFile]) -> bool:
        return (record.facts.definition or self._member.original) in self._member.earlier

    def judge(self, terms: Terms) -> None:
        for arrival in self.arrivals:
            known = self._run.ledger.latest(LoadedFile, self.target, arrival.path)
            is_touched = not known or known.facts.version != arrival.blob.version
            # A marker holds back what is new, but not the correction of a file that is held.
            if not is_touched or (known and known.outcome in TROUBLED):
                arrival.wait = None
            if is_touched and self._run.store.is_being_written(arrival.blob):
                arrival.wait = _STILL_OPEN
            try:
                arrival.digest = arrival.digest or digest_of(arrival.blob, known, self._run.store)
            except Conflict:
                self.is_stale = True
        self._judge_all(terms, None)
        if gathering := self._gathering():
            self._judge_all(terms, gathering)
        is_noted = self._mode.accumulates or self.memory.remade_as
        if self._is_new and (is_noted if self.table else self.dropped):
            self.notes += remember(self._run.ledger, self.name, self.memory)

    def _judge_all(self, terms: Terms, blocker: Verdict | None) -> None:
        self.notes, entries, is_claimed = [], [], False
        plain = Setting(blocker=blocker, pause=terms.pause)
        # From the greatest down, since one that the table has or is to have outranks the rest.
        waits = {arrival.delivery: arrival.wait for arrival in self.arrivals if arrival.wait}
        for delivery, files in groupby(reversed(self.arrivals), lambda arrival: arrival.delivery):
            setting = replace(plain, blocker=waits[delivery]) if delivery in waits else plain
            if self._mode.overwrites:
                is_lesser = delivery < self.top and not self._plan.role.is_needed
                setting = replace(
                    setting,
                    is_outranked=is_claimed or is_lesser,
                    is_latest=terms.is_latest and delivery == self.top,
                    is_wanted=terms.is_wanted and delivery != self.holder,
                    must_return=delivery == self.top != self.holder,
                )
            own = [self._entry(arrival, setting) for arrival in files if arrival.digest]
            is_claimed |= delivery == self.holder or any(e.verdict.kind == "due" for e in own)
            entries += own
        self.entries = {entry.work.part: entry for entry in reversed(entries)}

    def _gathering(self) -> Verdict | None:
        window = self._plan.feed.options.batch_window
        if not (window and self._plan.scene.request.is_unattended):
            return None
        due = (e.blob for e in self.entries.values() if e.verdict.kind == "due")
        if (first := min((blob.modified for blob in due if blob), default=None)) is None:
            return None
        until = dt.datetime.fromtimestamp(first, dt.UTC) + window
        waiting = Verdict("waiting", "The batch_window is still open.", until=until)
        return waiting if until > self._run.now else None

    def _entry(self, arrival: Arrival, setting: Setting) -> Entry:
        blob, path = arrival.blob, arrival.path
        last = newest = self.latest(path)
        # Content that goes back to what is in the table has nothing left to hold.
        if last and last.facts.digest != arrival.digest:
            loaded = self.loaded(path)
            last = loaded if loaded and loaded.facts.digest == arrival.digest else last
        known = last or self._run.ledger.latest(LoadedFile, self.target, path)
        known = None if known and known.facts.has_left else known
        is_troubled = last is not None and last.outcome in TROUBLED
        is_displaced = self._mode.overwrites and not (self._is_own or is_troubled)
        is_left_out = last is not None and last.outcome in LEFT_OUT
        is_displaced &= last is not None and not is_left_out
        if is_left_out:
            setting = replace(setting, is_latest=False, is_wanted=False, must_return=False)
        # What a replace passed over would be in its table under any other mode.
        is_missing = known and known.outcome == "superseded" and not self._mode.overwrites
        past = known and Past(
            "done" if is_missing else known.outcome,
            known.run,
            known.time,
            {} if is_displaced else {path: (known.facts.digest, 0)},
            context=known.facts.context,
            failures=known.facts.failures,
            is_transient=known.facts.is_transient,
            is_edited=self.is_edited(known),
            is_void=last is None,
        )
        context = ""
        if last and is_troubled:
            context = self.with_other(self.context(arrival), last.facts.other)
            context = last.facts.context if last.facts.is_doubtful else context
            if last.facts.doubt in ("order", "source") and last.facts.context == context:
                setting = replace(setting, is_outranked=False)
        causes = {path: (arrival.digest, 0)}
        work = Work(
            self.target, path, str(self.name), arrival.values, arrival.delivery, causes, {}, context
        )
        entry = Entry(work, self._plan.scene.judge(work, past, setting), blob=blob)
        entry.is_left_out = is_left_out
        if not last or last.facts.digest != arrival.digest or entry.verdict.is_news:
            return entry
        if is_troubled:
            self._plan.note_trouble(entry, last)
        if entry.verdict.kind != "due" and (
            last is not newest or last.facts.version != blob.version
        ):
            facts = replace(last.facts, version=blob.version)
            self.notes.append(replace(last, step="", facts=facts, at=0))
        return entry

    def context(
        self, arrival: Arrival, table: Table | None = None, memory: Memory | None = None
    ) -> str:
        """All but its own content that a file's being held may depend on: now, or after a write."""
        key = arrival.delivery if self._mode.takes_deliveries else ""
        if memory or key not in self._contexts:
            table = table or self._run.table(self.name)
            columns = [(field.name, field.type_text) for field in table.fields] if table else None
            parts = [a.digest for a in self.arrivals if a.delivery == key] if key else []
            facts = memory or self.memory
            known = facts.filled, facts.conventions, facts.source, facts.rank
            self._contexts[key] = fingerprint(
                self._plan.step.fingerprint,
                columns,
                known,
                parts,
                self._run.config.environment.memory,
            )
        return self._contexts[key]

    def with_other(self, context: str, path: str) -> str:
        """The context of a file that is held on account of another, which may come or go."""
        return f"{context} {bool(self._run.store.stat(path))}" if path else context

    def leaving(self, record: Record[LoadedFile], *, keeps_rows: bool) -> Record[LoadedFile]:
        """The record that a loaded file's path is free again. Any other of this commit is later."""
        label = record.facts.label if keeps_rows or record.facts.label != record.item else ""
        facts = LoadedFile(identity=record.facts.identity, label=label, has_left=True)
        return Record(self.target, record.item, facts, at=self._run.ledger.next_commit())

    def record(
        self, arrival: Arrival, outcome: str, identity: str, rows: int = 0, **facts: Any
    ) -> Record[LoadedFile]:
        blob = arrival.blob
        # Where days take turns at one path, the path alone does not tell the file's place.
        facts |= {"rank": arrival.delivery} if self._plan.role.sources else {}
        loaded = LoadedFile(
            identity=identity,
            definition=self._member.definition,
            digest=arrival.digest,
            version=blob.version,
            size=blob.size,
            **facts,
        )
        return self._run.record(self._plan.step, self.target, blob.path, loaded, outcome, rows)

    def accepted(self, entry: Entry) -> list[Record[Facts]]:
        last, step = self.latest(entry.work.part), self._plan.step
        assert last
        facts = replace(
            last.facts,
            definition=self._member.definition,
            problem=None,
            context="",
            is_doubtful=False,
            doubt="",
            other="",
        )
        # A file that is in its table already counts as loaded, so that it can grow.
        is_loaded = last.facts.is_doubtful or not entry.trouble
        outcome = "done" if is_loaded and last.outcome != "superseded" else "skipped"
        record = self._run.record(step, self.target, last.item, facts, outcome, last.rows)
        return [record if entry.trouble else replace(record, step="")]

    def scope(self) -> Scope:
        """The records that another worker would add if it worked on these files or this table."""
        heads = map(head_item, self._plan.scene.lineage.keys(self._plan.step))
        return Scope([memory_item(self.name), *heads, *self.entries])
