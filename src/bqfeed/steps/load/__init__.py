"""The `load` step: each table's due files are written together, and their records with them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from bqfeed.errors import Conflict, DataError, Error, TransientError
from bqfeed.ledger.records import Answer, Facts, LoadedFile, Memory, Record
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.files import FilePlan
from bqfeed.pending.scene import Plan
from bqfeed.pending.shares import Share
from bqfeed.report import Problem
from bqfeed.schema import Table
from bqfeed.spec.resolved import Step
from bqfeed.steps.kind import Kind
from bqfeed.steps.load.file_writing import Loaded, write_files
from bqfeed.steps.load.rebuilding import is_rebuilt
from bqfeed.steps.load.rewrites import Treatment, check_date, doubt, treatment_of
from bqfeed.writing.modes import mode_of
from bqfeed.writing.target import Target


class LoadStep(Kind):
    @staticmethod
    def words(step: Step) -> str:
        return f"{mode_of(step.options).words.format(step.files)} the table {step.table}"

    def carry_out(self, plan: Plan) -> None:
        assert isinstance(plan, FilePlan)
        if new := [entry for entry in plan.nameless.values() if entry.verdict.kind == "due"]:
            self.run.ledger.add(
                self.run.record(self.step, *entry.work.id, Answer(problem=entry.problem), "held")
                for entry in new
            )
            self.run.tell(self.step, "held", files=len(new), problems=[e.problem for e in new])
        for share in plan.shares.values():
            entries = share.entries.values()
            if share.notes or any(e.verdict.kind == "due" or e.verdict.is_news for e in entries):
                self.run.start_step()
                with self.run.warehouse.session():
                    _TableLoad(plan, share).load()
        if stale := [share.name for share in plan.shares.values() if share.is_stale]:
            raise Conflict(f"A file for {stale[0]} kept changing while it was being read.")


KIND = LoadStep


class _TableLoad:
    def __init__(self, plan: FilePlan, share: Share) -> None:
        self._plan, self._share, self._run, self._step = plan, share, plan.run, plan.step
        self._mode, self._request = plan.role.mode, plan.scene.request
        self._verdicts = {path: entry.verdict for path, entry in share.entries.items()}
        judged_files = [(a, self._verdicts[a.path]) for a in share.arrivals if a.digest]
        self._due = [arrival for arrival, verdict in judged_files if verdict.kind == "due"]
        self._outranked = [arrival for arrival, verdict in judged_files if verdict.is_news]
        self._is_return = all(self._verdicts[a.path].is_return for a in self._due)
        self._doubtful: set[str] = set()
        self._records: list[Record[LoadedFile]] = []

    def load(self) -> None:
        run, share, target = self._run, self._share, None
        try:
            rebuilds = is_rebuilt(self._plan, share, self._due)
            target = Target(run, self._step, share.name, share.scope(), is_rebuilt=rebuilds)
            self._write(target)
        except TransientError:
            raise
        except Error as error:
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
            a for a, last in whole if self._is_due(a) or not (last and last.outcome == "skipped")
        ]

    def _is_due(self, arrival: Arrival) -> bool:
        verdict = self._verdicts.get(arrival.path)
        return verdict is not None and verdict.kind == "due"

    def _write(self, target: Target) -> None:
        run, share, chosen = self._run, self._share, self._chosen(target)
        treatments, held = self._treat(chosen, target)

        def records_for(loaded: Loaded, table: Table | None, memory: Memory) -> list[Record[Facts]]:
            # If the delivery that outranks them is held, they are judged again.
            beaten = self._outranked if loaded.details or not chosen else []
            self._records = self._outcomes(
                table, memory, loaded.details, held | loaded.held, beaten
            )
            return [*share.notes, *self._records]

        if not treatments:
            if records := records_for(Loaded({}, {}), target.table, share.memory):
                run.ledger.add(records, target.fence)
            return
        memory = replace(target.memory, found_at=share.memory.found_at)
        if self._mode.overwrites:
            own, source = chosen[0].delivery, str(self._step.files)
            memory = replace(memory, source=source, rank=own, top=max(own, share.top))
        loaded = write_files(
            run,
            target,
            self._plan.scene.roles.audience(self._step),
            [(a, treatments[a.path]) for a in chosen if a.path in treatments],
            memory,
            records_for,
            may_shrink=self._is_return,
        )
        share.is_stale |= loaded.is_stale

    def _treat(
        self, chosen: list[Arrival], target: Target
    ) -> tuple[dict[str, Treatment], dict[str, DataError]]:
        share, treatments, held = self._share, {}, {}
        for arrival in chosen:
            path = arrival.path
            last = share.latest(path)
            is_old = arrival.blob.modified <= share.memory.found_at and self._mode.accumulates
            try:
                if (last.facts.is_doubtful if last else is_old) and not self._is_asked(path):
                    self._doubtful.add(path)
                    raise doubt(arrival, target)
                if not (self._mode.accumulates or share.loaded(path) or self._is_asked(path)):
                    check_date(arrival, self._run.now.date())
                treatments[path] = treatment_of(arrival, share, target, self._run.store)
            except DataError as error:
                held[path] = error
            except Conflict:
                share.is_stale = True
        return treatments, held

    def _is_asked(self, path: str) -> bool:
        id = self._share.target, path
        return id in self._request.retried or id in self._request.redone

    def _outcomes(
        self,
        table: Table | None,
        memory: Memory,
        loaded: Mapping[str, dict[str, Any]],
        held: Mapping[str, DataError],
        superseded: list[Arrival],
    ) -> list[Record[LoadedFile]]:
        share, identity = self._share, table.identity if table else ""
        records = [share.record(arrival, "superseded", identity) for arrival in superseded]
        contexts: dict[str, str] = {}
        for arrival in share.arrivals:
            path = arrival.path
            if path in loaded:
                facts = loaded[path] | self._same_rows(arrival)
                records.append(share.record(arrival, "done", identity, **facts))
            elif path in held:
                key = arrival.delivery if self._mode.takes_deliveries else ""
                contexts[key] = contexts.get(key) or share.context(arrival, table, memory)
                problem, last = Problem.of(held[path]), share.latest(path)
                record = share.record(
                    arrival,
                    "held",
                    identity,
                    context=contexts[key],
                    problem=problem,
                    is_doubtful=path in self._doubtful,
                )
                # Trying a file again unasked, to the same end, is no news.
                if last and (last.facts.digest, last.facts.problem) == (arrival.digest, problem):
                    record = (
                        record if self._is_asked(path) else replace(record, step="", run=last.run)
                    )
                records.append(record)
        return records

    def _same_rows(self, arrival: Arrival) -> dict[str, int]:
        """A delivery that only comes back into its table is nothing new to later steps."""
        share, path = self._share, arrival.path
        last = share.loaded(path) if self._mode.overwrites and not self._is_asked(path) else None
        if last and last.facts.digest == arrival.digest and not share.is_edited(last):
            if self._is_return or not share.holder:
                return {"commit": last.facts.commit}
        return {}

    def _tell(self) -> None:
        for outcome in ("done", "superseded", "held"):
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
