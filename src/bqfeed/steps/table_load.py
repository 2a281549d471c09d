"""One table's share of a load: finds its pending files, has them written, and keeps the records."""

import datetime as dt
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from bqfeed.digest import fingerprint
from bqfeed.errors import Conflict, DataError, Error, TransientError
from bqfeed.ledger import Detail, Record, Scope
from bqfeed.report import Problem
from bqfeed.run import Run
from bqfeed.schema import Table, TableName
from bqfeed.spec.models import Load
from bqfeed.spec.resolved import Step
from bqfeed.steps.arrivals import UNDECIDED, Arrival, Treatment, treatment_of, undecided
from bqfeed.triggers.cause import stamp_of
from bqfeed.writing.target import Memory, Target


class TableLoad:
    def __init__(
        self,
        run: Run,
        step: Step,
        name: TableName,
        arrivals: list[Arrival],
        scope: Scope,
        window: dt.timedelta | None,
    ) -> None:
        assert isinstance(step.options, Load)
        self._run, self._step, self._options = run, step, step.options
        self._name, self._scope, self._window = name, scope, window
        self._arrivals = arrivals
        self._is_whole = self._options.mode in ("replace", "replace_partitions")
        self._deliveries: dict[str, list[Arrival]] = {}
        for arrival in arrivals:
            self._deliveries.setdefault(arrival.delivery, []).append(arrival)
        self._records: dict[str, Record] = {}
        # By delivery, what its being held would depend on; and the paths that wait for a word.
        self._contexts: dict[str, str] = {}
        self._undecided: set[str] = set()
        # Whether a file changed or went while it was being read.
        self._is_stale = False
        self.rank_held = ""

    def __call__(self) -> dict[str, Record]:
        """The record that now stands for each file. One that is still pending has none."""
        pending: list[Arrival] = []
        target = None
        try:
            is_done = False
            while not is_done:
                with self._run.warehouse.session():
                    run = self._run
                    target = Target(
                        self._name,
                        self._step,
                        self._scope,
                        run.warehouse,
                        run.ledger,
                        fenced=not run.is_dry,
                    )
                    memory = self._memory(target)
                    pending, notes = self._sort(target, memory)
                    is_done = self._round(target, memory, pending, notes)
        except TransientError:
            raise
        except Error as error:
            self._fail(error, pending, target)
        if self._is_stale:
            raise Conflict(f"A file for {self._name} kept changing while it was being read.")
        for record in self._records.values():
            if record.outcome in ("held", "failed"):
                self._run.leave(record)
        return self._records

    def _memory(self, target: Target) -> Memory:
        memory = target.memory
        if self._options.write_mode == "append" and target.has_rows and not target.is_known:
            memory = replace(
                memory, found_at=max([time.time(), *(a.blob.modified for a in self._arrivals)])
            )
        self.rank_held = memory.rank if memory.source == str(self._step.files) else ""
        return memory

    def _context(self, table: Table | None, memory: Memory, arrival: Arrival) -> str:
        """Everything, but its own content, that a file's being held may depend on."""
        key = arrival.delivery if self._is_whole else ""
        if key not in self._contexts:
            columns = [(field.name, field.type_text) for field in table.fields] if table else None
            parts = [a.stamp for a in self._deliveries.get(key, ())] if self._is_whole else []
            self._contexts[key] = fingerprint(self._step.definition, columns, memory, parts)
        return self._contexts[key]

    def _sort(self, target: Target, memory: Memory) -> tuple[list[Arrival], list[Record]]:
        """The pending files, and records that only bring the ledger up to date."""
        run, pending, notes = self._run, [], []
        self._records, self._contexts = {}, {}
        for arrival in self._arrivals:
            arrival.stamp = arrival.stamp or self._stamp(arrival, target)
        # Another pattern's file has replaced the table since.
        is_displaced = self._options.mode == "replace" and memory.source != str(self._step.files)
        for arrival in filter(lambda arrival: arrival.stamp, self._arrivals):
            path = arrival.blob.path
            last, loaded = target.record_of(path), target.record_of(path, done=True)
            # Content that goes back to what is in the table has nothing left to hold.
            record = next(
                (r for r in (last, loaded) if r and r.detail.stamp == arrival.stamp), None
            )
            if (
                record is None
                or (is_displaced and record.outcome in ("done", "superseded"))
                or (
                    record.outcome in ("held", "failed")
                    and run.tries_again(
                        record,
                        (
                            UNDECIDED
                            if record.detail.context == UNDECIDED
                            else self._context(target.table, memory, arrival)
                        ),
                    )
                )
            ):
                pending.append(arrival)
            else:
                self._records[path] = record
                if record is not last or record.detail.version != arrival.blob.version:
                    notes.append(
                        replace(
                            record,
                            step="",
                            detail=replace(record.detail, version=arrival.blob.version),
                        )
                    )
        return pending, notes

    def _stamp(self, arrival: Arrival, target: Target) -> str:
        try:
            return stamp_of(
                arrival.blob,
                target.snapshot.latest.get((str(self._name), arrival.blob.path)),
                self._run.store,
            )
        except Conflict:
            self._is_stale = True
            return ""

    def _round(
        self, target: Target, memory: Memory, pending: list[Arrival], notes: list[Record]
    ) -> bool:
        """Load what can be loaded at once. Returns False if another round may load more."""
        run = self._run
        if run.is_dry:
            if pending:
                size = sum(arrival.blob.size for arrival in pending)
                run.tell(
                    self._step, "pending", target=str(self._name), files=len(pending), bytes=size
                )
            return True
        if self._waits_for_more(pending):
            return True
        chosen, older, outranked = self._choose(pending)
        treatments, held = self._treat(chosen, target, memory)
        if not treatments:
            records = [*notes, *self._outcomes(target, target.table, memory, {}, held, outranked)]
            if target.table and memory != target.memory:
                records += target.remember(target.table, memory)
            if records:
                run.ledger.add(records, target.snapshot.fence)
                self._report(records, len(notes))
            return True

        from bqfeed.steps.file_writing import Loaded, write_files

        written: list[Record] = []
        contexts = {self._context(target.table, memory, a) for a in chosen[:1]}

        def records_for(loaded: Loaded, table: Table | None, memory: Memory) -> list[Record]:
            self._contexts = {}
            beaten = outranked + (older if loaded.details else [])
            written[:] = [
                *notes,
                *self._outcomes(target, table, memory, loaded.details, held | loaded.held, beaten),
            ]
            contexts.update(self._context(table, memory, a) for a in chosen[:1])
            return written

        if self._options.mode == "replace":
            memory = replace(memory, source=str(self._step.files), rank=chosen[0].delivery)
        had_held = any(record.outcome == "held" for record in self._records.values())
        loaded = write_files(
            run,
            target,
            [(a, treatments[a.blob.path]) for a in chosen if a.blob.path in treatments],
            memory,
            records_for,
        )
        self._report(written, len(notes))
        self._is_stale |= loaded.is_stale
        if loaded.details:
            run.events.tables.add(self._name)
            self.rank_held = memory.rank
        # What was learnt may free a held file. If the latest delivery is held, the next is due.
        return self._is_stale or not (
            (had_held and len(contexts) > 1) or (older and not loaded.details)
        )

    def _waits_for_more(self, pending: list[Arrival]) -> bool:
        if not (pending and self._window and self._run.is_unattended):
            return False
        due = (
            dt.datetime.fromtimestamp(min(a.blob.modified for a in pending), dt.UTC) + self._window
        )
        if due > self._run.now:
            self._run.wake_at(due)
        return due > self._run.now

    def _choose(self, pending: list[Arrival]) -> tuple[list[Arrival], list[Arrival], list[Arrival]]:
        """The files to load; those that loading them would supersede; those superseded already."""
        mode = self._options.mode
        if mode == "external":
            return self._arrivals if pending else [], [], []
        if not self._is_whole:
            return pending, [], []
        outranked = [a for a in pending if mode == "replace" and a.delivery < self.rank_held]
        due = sorted({a.delivery for a in pending} - {a.delivery for a in outranked})
        taken = due[-1:] if mode == "replace" else due
        whole = [self._deliveries[delivery] for delivery in taken]
        chosen = [a for parts in whole if all(part.stamp for part in parts) for a in parts]
        is_skipped = {path for path, record in self._records.items() if record.outcome == "skipped"}
        older = [
            a
            for a in pending
            if mode == "replace" and self.rank_held <= a.delivery < "".join(taken)
        ]
        return [a for a in chosen if a.blob.path not in is_skipped], older, outranked

    def _treat(
        self, chosen: list[Arrival], target: Target, memory: Memory
    ) -> tuple[dict[str, Treatment], dict[str, DataError]]:
        treatments, held = {}, {}
        self._undecided = set()
        for arrival in chosen:
            path = arrival.blob.path
            last = target.record_of(path)
            is_doubtful = (
                last.detail.context == UNDECIDED
                if last
                else arrival.blob.modified <= memory.found_at
            )
            try:
                if (
                    is_doubtful
                    and self._options.write_mode == "append"
                    and (str(self._name), path) not in self._run.retried
                ):
                    self._undecided.add(path)
                    raise undecided(arrival, target)
                treatments[path] = treatment_of(arrival, target, self._run.store)
            except DataError as error:
                held[path] = error
            except Conflict:
                self._is_stale = True
        return treatments, held

    def _record(
        self, arrival: Arrival, outcome: str, table: Table | None, rows: int = 0, **facts: Any
    ) -> Record:
        blob = arrival.blob
        detail = Detail(
            arrival.stamp, table.identity if table else "", blob.version, blob.size, **facts
        )
        return self._run.record(
            self._step, str(self._name), blob.path, "file", outcome, detail, rows
        )

    def _outcomes(
        self,
        target: Target,
        table: Table | None,
        memory: Memory,
        loaded: Mapping[str, dict[str, Any]],
        held: Mapping[str, DataError],
        superseded: list[Arrival],
    ) -> list[Record]:
        records = [self._record(arrival, "superseded", table) for arrival in superseded]
        for arrival in self._arrivals:
            path = arrival.blob.path
            if path in loaded:
                records.append(
                    self._record(arrival, "done", table, owes=self._step.leads_to, **loaded[path])
                )
            elif path in held:
                context = (
                    UNDECIDED if path in self._undecided else self._context(table, memory, arrival)
                )
                record = self._record(
                    arrival, "held", table, context=context, problem=Problem.of(held[path])
                )
                last = target.record_of(path)
                is_same = last and (last.detail.stamp, last.detail.problem) == (
                    arrival.stamp,
                    record.detail.problem,
                )
                # Trying a file again unasked, to the same end, is no news.
                is_news = not is_same or (str(self._name), path) in self._run.retried
                records.append(
                    record if is_news or not last else replace(record, step="", run=last.run)
                )
        return records

    def _report(self, records: list[Record], notes: int) -> None:
        self._records |= {record.item: record for record in records if record.kind == "file"}
        for outcome in ("done", "superseded", "held"):
            if news := [r for r in records[notes:] if r.outcome == outcome and r.step]:
                self._run.tell(
                    self._step,
                    outcome,
                    target=str(self._name),
                    files=len(news),
                    rows=(
                        sum(r.rows for r in news)
                        if outcome == "done" and self._options.mode != "external"
                        else None
                    ),
                    rejected=sum(r.detail.rejected for r in news),
                    problems=[r.detail.problem for r in news if r.detail.problem],
                )

    def _fail(self, error: Error, pending: list[Arrival], target: Target | None) -> None:
        run, problem = self._run, Problem.of(error, self._step.location)
        run.tell_failure(self._step, error, target=str(self._name), files=len(pending))
        if target is None or run.is_dry:
            return
        self._contexts = {}
        records = []
        for arrival in pending:
            last = target.record_of(arrival.blob.path)
            context = self._context(target.table, target.memory, arrival)
            failures = last.detail.failures + 1 if last else 1
            records.append(
                self._record(
                    arrival,
                    "failed",
                    target.table,
                    context=context,
                    problem=problem,
                    failures=failures,
                )
            )
        self._records |= {record.item: record for record in records}
        with suppress(Error):  # unrecorded files are still pending, and the failure has been told
            run.ledger.add(records, target.snapshot.fence)
