"""Loads one table's due files, and records and tells what became of each."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from bqfeed.errors import DataError, Error, TooManyPartitions, TransientError
from bqfeed.ledger.records import LEFT_OUT, Facts, LoadedFile, Memory, Record
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.files import FilePlan
from bqfeed.pending.shares import Share
from bqfeed.remedies import adding
from bqfeed.report import Problem, remarks
from bqfeed.schema import Table
from bqfeed.steps.load.doubts import Doubt
from bqfeed.steps.load.file_writing import HelpersNeeded, Loaded, Order, write_files
from bqfeed.steps.load.helpers import Irrecoverable, helpers_for
from bqfeed.steps.load.rebuilding import is_rebuilt
from bqfeed.steps.load.rewrites import Treatment
from bqfeed.steps.load.triage import Triage
from bqfeed.writing.memory import written
from bqfeed.writing.opening import opened
from bqfeed.writing.target import Target


class TableLoad:
    def __init__(self, plan: FilePlan, share: Share, most: int | None = None) -> None:
        """It takes at `most` so many deliveries, and leaves the files of the others `put_off`."""
        self._plan, self._share, self._run, self._step = plan, share, plan.run, plan.step
        self._mode, self._request = plan.role.mode, plan.scene.request
        self._verdicts = {path: entry.verdict for path, entry in share.entries.items()}
        judged_files = [(a, self._verdicts[a.path]) for a in share.arrivals if a.digest]
        self._due = [arrival for arrival, verdict in judged_files if verdict.kind == "due"]
        self.deliveries = sorted({arrival.delivery for arrival in self._due})[:most]
        last = max(self.deliveries, default="")
        self.put_off = [arrival for arrival in self._due if arrival.delivery > last]
        self._due = [arrival for arrival in self._due if arrival.delivery <= last]
        self._outranked = [arrival for arrival, verdict in judged_files if verdict.is_news]
        self._is_return = all(self._verdicts[a.path].is_return for a in self._due)
        self._due_paths: set[str] = set()
        self._records: list[Record[LoadedFile]] = []
        self._moved = 0

    def load(self) -> None:
        run, share, target = self._run, self._share, None
        try:
            rebuilds = is_rebuilt(self._plan, share, self._due)
            is_shared = len(self._plan.scene.lineage.rivals(self._step)) > 1
            target = opened(
                run,
                self._step,
                share.name,
                share.scope(),
                is_rebuilt=rebuilds,
                is_one_of_several=is_shared,
            )
            self._write(target)
        except TransientError:
            raise
        except Error as error:
            is_divisible = len(self.deliveries) > 1 and not (target and target.is_rebuilt)
            if isinstance(error, TooManyPartitions) and is_divisible:
                raise
            self._fail(error, target)
        else:
            self._tell()

    def _chosen(self, target: Target) -> list[Arrival]:
        """The due files, and the others that must be read with them."""
        share, deliveries = self._share, {arrival.delivery for arrival in self._due}
        if self._mode.reads_in_place:
            return share.arrivals if self._due else []
        if target.is_rebuilt and not self._mode.overwrites:
            return [a for a in share.arrivals if self._is_due(a) or share.loaded(a.path)]
        if not self._mode.takes_deliveries:
            return self._due
        deliveries -= {arrival.delivery for arrival in share.arrivals if not arrival.digest}
        whole = ((a, share.latest(a.path)) for a in share.arrivals if a.delivery in deliveries)
        return [
            a
            for a, last in whole
            if self._is_due(a) or not (last and last.outcome in LEFT_OUT and not last.facts.other)
        ]

    def _is_due(self, arrival: Arrival) -> bool:
        return arrival.path in self._due_paths

    def _write(self, target: Target) -> None:
        triage = Triage(self._plan, self._share, target)
        if self._mode.overwrites:
            self._reconsider(triage)
        self._due_paths = {arrival.path for arrival in self._due}
        chosen = self._chosen(target)
        triage.sort(chosen)
        try:
            self._write_sorted(target, triage, chosen)
        except Irrecoverable as error:
            keep = adding("To keep the rows of its earlier version too", on_rewrite="append")
            for path in [path for path, each in triage.to_read.items() if each.withdraws]:
                del triage.to_read[path]
                triage.held[path] = Doubt("rewrite", error.message, path, [keep], error.path)
            self._write_sorted(target, triage, chosen)

    def _reconsider(self, triage: Triage) -> None:
        """In a replace, a new file is passed over only if the greater one is rightly so."""
        top = self._share.top
        doubted = [a for a in self._due if (r := self._share.latest(a.path)) and r.facts.doubt]
        behind = [a for a in doubted if a.delivery < top and not self._plan.role.is_needed]
        self._due = [arrival for arrival in self._due if arrival not in behind]
        self._outranked += behind
        new = [a for a in self._due if a.delivery > top and not self._share.loaded(a.path)]
        overtaking = triage.reconsider([*self._outranked, *new], self._due)
        last = max((arrival.delivery for arrival in overtaking), default=None)
        if last is not None and not self._due:
            self._due = [arrival for arrival in overtaking if arrival.delivery == last]
            self._is_return = False
        self._due = [arrival for arrival in self._due if arrival.path not in triage.held]
        taken = triage.held.keys() | {arrival.path for arrival in self._due}
        self._outranked = [arrival for arrival in self._outranked if arrival.path not in taken]

    def _write_sorted(self, target: Target, triage: Triage, chosen: list[Arrival]) -> None:
        run, share = self._run, self._share

        def records_for(loaded: Loaded, table: Table | None, memory: Memory) -> list[Record[Facts]]:
            # If the delivery that outranks them is held, they are judged again.
            beaten = self._outranked if loaded.details or not (chosen or triage.held) else []
            identity = written(memory, table).identity if table else ""
            self._records = [share.record(arrival, "superseded", identity) for arrival in beaten]
            books = self._record(triage, loaded, table, memory)
            return [*share.notes, *books, *self._records]

        files = [(a, triage.to_read[a.path]) for a in chosen if a.path in triage.to_read]
        if not files:
            if records := records_for(Loaded({}, {}), target.table, share.memory):
                run.ledger.add(records, target.fence)
            return
        order = Order(
            chosen=files,
            memory=self._memory(target, triage, files[-1][0]),
            records_for=records_for,
            precedence=triage.precedence,
            may_shrink=self._is_return,
        )
        try:
            loaded = write_files(self._plan, target, order)
        except HelpersNeeded as need:
            besides = triage.to_read.keys() | {r.item for _, t in files for r in t.withdraws}
            helpers = helpers_for(need.vacancy, self._plan, share, target, besides)
            files += ((a, Treatment(a.path + share.lane, is_helper=True)) for a in helpers)
            files.sort(key=lambda pair: (pair[0].delivery, pair[0].rank))
            loaded = write_files(self._plan, target, replace(order, has_helpers=True))
        share.is_stale |= loaded.is_stale

    def _memory(self, target: Target, triage: Triage, last: Arrival) -> Memory:
        share = self._share
        memory = replace(target.memory, found_at=share.memory.found_at)
        if target.keys and not (target.sequence or self._mode.overwrites):
            return replace(memory, top=max(memory.top, last.delivery))
        if not self._mode.overwrites:
            return memory
        memory = replace(memory, source=str(self._step.files), rank=last.delivery)
        if triage.is_top_void or last.delivery >= share.top:
            return replace(memory, top=last.delivery, path=last.path)
        return memory

    def _is_asked(self, path: str) -> bool:
        id = self._share.target, path
        return id in self._request.retried or id in self._request.redone

    def _record(
        self, triage: Triage, loaded: Loaded, table: Table | None, memory: Memory
    ) -> list[Record[Facts]]:
        """Adds each file's outcome to the records, and returns those that only keep the books."""
        share, identity = self._share, written(memory, table).identity if table else ""
        held, contexts = triage.held | loaded.held, dict[str, str]()
        books, former = list[Record[Facts]](), dict[str, Record[LoadedFile]]()
        labelled = triage.labels_of_strangers()
        for arrival in share.arrivals:
            path = arrival.path
            if path in loaded.details:
                facts = loaded.details[path] | self._same_rows(arrival)
                self._records.append(share.record(arrival, "done", identity, **facts))
                books += triage.twins.records(arrival) if facts["rows"] else ()
                earlier = (*triage.to_read[path].replaces, *triage.to_read[path].withdraws)
                former |= {record.item: record for record in earlier if record.item != path}
            elif moved := triage.moved.get(path):
                rank = self._plan.finder.rank_of(moved)
                same = replace(
                    moved.facts, version=arrival.blob.version, moved_from=moved.item, rank=rank
                )
                books += (share.leaving(moved, keeps_rows=True), *triage.twins.records(arrival))
                books.append(Record(share.target, path, same, rows=moved.rows))
            elif other := triage.passed_over.get(path):
                record = share.record(arrival, "skipped", identity, other=other)
                self._records.append(record if self._is_due(arrival) else replace(record, step=""))
            elif path in held:
                key = arrival.delivery if self._mode.takes_deliveries else ""
                contexts[key] = contexts.get(key) or share.context(arrival, table, memory)
                facts = {"identity": identity, "is_doubtful": path in triage.strangers}
                facts |= {"label": path} if path in labelled else {}
                self._records.append(self._held(arrival, held[path], contexts[key], **facts))
        self._moved = len(triage.moved)
        return [*(share.leaving(record, keeps_rows=False) for record in former.values()), *books]

    def _held(
        self, arrival: Arrival, error: DataError, context: str, **facts: Any
    ) -> Record[LoadedFile]:
        share, problem = self._share, Problem.of(error)
        if isinstance(error, Doubt):
            facts |= {"doubt": error.kind, "other": error.rests_on}
            context = share.with_other(context, error.rests_on)
        record = share.record(arrival, "held", context=context, problem=problem, **facts)
        last = share.latest(arrival.path)
        # Trying a file again unasked, to the same end, is no news.
        if last and (last.facts.digest, last.facts.problem) == (arrival.digest, problem):
            return (
                record if self._is_asked(arrival.path) else replace(record, step="", run=last.run)
            )
        return record

    def _same_rows(self, arrival: Arrival) -> dict[str, int]:
        """A delivery that only comes back into its table is nothing new to later steps."""
        share, path = self._share, arrival.path
        last = share.loaded(path) if self._mode.overwrites and not self._is_asked(path) else None
        if last and last.facts.digest == arrival.digest and not share.is_edited(last):
            if self._is_return or not share.holder:
                return {"commit": last.facts.commit}
        return {}

    def _tell(self) -> None:
        if self._moved:
            reason = "Only moved: the same bytes were loaded under a name that is gone."
            self._run.tell(
                self._step,
                "unchanged",
                target=str(self._share.name),
                files=self._moved,
                reason=reason,
            )
        for outcome in ("done", "superseded", "skipped", "held"):
            if news := [r for r in self._records if r.outcome == outcome and r.step]:
                is_counted = outcome == "done" and not self._mode.reads_in_place
                self._run.tell(
                    self._step,
                    outcome,
                    target=str(self._share.name),
                    files=len(news),
                    rows=sum(r.rows for r in news) if is_counted else None,
                    rejected=sum(r.facts.rejected for r in news),
                    problems=[r.facts.problem for r in news if r.facts.problem],
                    reason=remarks({r.item: r.facts.remark for r in news}),
                )

    def _fail(self, error: Error, target: Target | None) -> None:
        run, share, problem = self._run, self._share, Problem.of(error, self._step.location)
        run.tell_failure(self._step, error, target=str(share.name), files=len(self._due))
        # Files that were to be loaded once more stay as they were: loaded, and outdated.
        new = [
            a for a in self._due if not ((r := share.loaded(a.path)) and r.facts.digest == a.digest)
        ]
        if target is None or not new:
            return
        with suppress(Error):  # unrecorded files are still pending, and the failure has been told
            records = [
                share.record(
                    arrival,
                    "failed",
                    target.identity,
                    context=share.context(arrival),
                    problem=problem,
                    failures=last.facts.failures + 1 if (last := share.latest(arrival.path)) else 1,
                )
                for arrival in new
            ]
            run.ledger.add(records, target.fence)
