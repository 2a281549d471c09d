"""Makes one table as if some of its files had never come."""

from collections.abc import Sequence

from msgspec.structs import replace

from bqfeed.columns.own import SOURCE_FILE
from bqfeed.errors import Conflict
from bqfeed.ledger.records import LEFT_OUT, Facts, LoadedFile, Memory, Record, known_since
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.causes import FILE_VARIABLE
from bqfeed.pending.files import FilePlan
from bqfeed.pending.shares import Share
from bqfeed.ports import Transaction
from bqfeed.ranks import day_in
from bqfeed.schema import Table
from bqfeed.steps.load.file_writing import Loaded, Order, vacancy_of, write_files
from bqfeed.steps.load.helpers import Irrecoverable, arrival_of, helpers_for
from bqfeed.steps.load.precedence import Precedence
from bqfeed.steps.load.rejects import clear_rejects
from bqfeed.steps.load.rewrites import Treatment
from bqfeed.writing.memory import remember
from bqfeed.writing.opening import opened
from bqfeed.writing.write import editing


class TableUndo:
    """Making one writes nothing. It raises Irrecoverable if the undoing cannot be done."""

    def __init__(self, plan: FilePlan, share: Share, paths: Sequence[str]) -> None:
        self._plan, self._share, self._run, self._mode = plan, share, plan.run, plan.role.mode
        self.latest = [r for r in map(share.latest, paths) if r and r.outcome != "undone"]
        self.loaded = [r for latest in self.latest if (r := share.loaded(latest.item))]
        scope = share.scope()
        scope.items.update(paths)
        is_shared = len(plan.scene.lineage.rivals(plan.step)) > 1
        self.target = opened(self._run, plan.step, share.name, scope, is_one_of_several=is_shared)
        self._memory, self._empties = self.target.memory, False
        # The files to read again.
        self.helpers: list[Arrival] = []
        if self._mode.reads_in_place:
            raise Irrecoverable(
                f"{share.name} reads its files in place, so remove the file instead"
            )
        if self._mode.overwrites:
            self._find_delivery_before()
        elif self.loaded:
            self._find_helpers()

    def _order(self) -> Order:
        treatment = Treatment("", is_helper=not self._mode.overwrites)
        return Order(
            chosen=[(a, treatment._replace(label=a.path + self._share.lane)) for a in self.helpers],
            memory=self._memory,
            precedence=Precedence(self._plan, self._share),
            may_shrink=True,
            withdrawn=() if self._mode.overwrites else self.loaded,
            has_helpers=True,
            records_for=self._records_with_helpers,
            clear_rejects=self._clear_rejects,
        )

    def _find_helpers(self) -> None:
        for record in self.loaded:
            if record.facts.is_partial:
                raise _written_over(record)
            is_traced = record.facts.label and self.target.traces(record.facts.commit)
            if (
                self._mode.accumulates
                and not is_traced
                and (record.rows or not record.facts.commit)
            ):
                raise Irrecoverable(
                    f"the rows of {record.item} carry no {SOURCE_FILE} to find them by"
                )
        if self._mode.side and (vacancy := vacancy_of(self._plan, self.target, self._order())):
            paths = {record.item for record in self.latest}
            self.helpers = helpers_for(vacancy, self._plan, self._share, self.target, paths)
            self.helpers.sort(key=lambda arrival: (arrival.delivery, arrival.rank))

    def _find_delivery_before(self) -> None:
        share, ledger, rank_of = self._share, self._run.ledger, self._plan.finder.rank_of
        undone = {rank_of(record) for record in self.latest}
        if share.holder not in undone and share.top not in undone:
            return
        ledger.recall_about(share.target)
        paths = {r.item for r in ledger.about(LoadedFile, share.target)} - {
            r.item for r in self.latest
        }
        # A file that was passed over is newer than what its path had in the table before.
        latest = filter(None, map(share.latest, sorted(paths)))
        records = (r if r.outcome == "superseded" else share.loaded(r.item) for r in latest)
        standing = [r for r in records if r]
        top = max(map(rank_of, standing), default="")
        self.helpers = [arrival_of(self._plan, r) for r in standing if rank_of(r) == top]
        self._empties = not self.helpers
        # Under a name that is used again and again, the delivery before is its earlier version.
        for record in self.loaded if self._empties else ():
            if not day_in(rank_of(record)) and ledger.count_versions(record) > 1:
                raise _written_over(record)
        path = self.helpers[-1].path if self.helpers else ""
        self._memory = replace(self._memory, rank=top, top=top, path=path)

    def carry_out(self) -> None:
        run, share, target = self._run, self._share, self.target
        if self.helpers or (self._mode.side and self.loaded):
            write_files(self._plan, target, self._order())
        elif target.table and (self._empties or (self._mode.accumulates and self.loaded)):
            self._remove_rows(target.table)
        else:
            run.ledger.add(self._records(run.ledger.next_commit()), target.fence)
        rows = sum(record.rows for record in self.loaded)
        run.tell(
            self._plan.step, "undone", target=str(share.name), files=len(self.latest), rows=rows
        )

    def _remove_rows(self, table: Table) -> None:
        run, dialect = self._run, self._run.warehouse.dialect
        audience, commit = (
            self._plan.scene.roles.audience(self._plan.step),
            run.ledger.next_commit(),
        )
        condition = dialect.any_row(table, "__t")
        if not self._empties:
            labels = dialect.texts(record.facts.label for record in self.loaded)
            condition += f" AND {SOURCE_FILE} IN ({labels})"
        with editing(run, self.target, audience, table.fields, commit) as (
            transaction,
            edits,
            added,
        ):
            edits.delete(table, condition)
            self._clear_rejects(transaction)
            added += (*self._records(commit), *remember(run.ledger, table.name, self._memory))

    def _clear_rejects(self, transaction: Transaction) -> None:
        if paths := [record.item for record in self.loaded if record.facts.rejected]:
            clear_rejects(self._run, transaction, self.target.name, paths)

    def _records_with_helpers(
        self, loaded: Loaded, table: Table | None, memory: Memory
    ) -> list[Record[Facts]]:
        if loaded.is_stale:
            raise Conflict("A file changed while it was being read.")
        for path, error in loaded.held.items():
            raise Irrecoverable(f"{path} cannot be read again. {error.message}", path)
        records = self._records(self._run.ledger.next_commit())
        for arrival in (a for a in self.helpers if a.path in loaded.details):
            record = self._share.record(
                arrival, "done", memory.identity, **loaded.details[arrival.path]
            )
            records.append(record)
        return records

    def _records(self, commit: int) -> list[Record[Facts]]:
        run, share = self._run, self._share
        records: list[Record[Facts]] = [share.leaving(r, keeps_rows=False) for r in self.loaded]
        left = self._values_left()
        for record in self.latest:
            values = self._plan.role.gathered(self._plan.finder.values_at(record.item) or {})
            last_of = (
                names for names, known in left.items() if tuple(map(values.get, names)) not in known
            )
            # With no identity, it stays out even if the table is dropped.
            facts = LoadedFile(
                digest=record.facts.digest,
                version=record.facts.version,
                commit=commit,
                known_since=known_since(record),
                last_of=tuple(last_of),
            )
            loaded = share.loaded(record.item)
            records.append(
                run.record(
                    self._plan.step,
                    share.target,
                    record.item,
                    facts,
                    "undone",
                    loaded.rows if loaded else 0,
                )
            )
        return records

    def _values_left(self) -> dict[tuple[str, ...], set[tuple[object, ...]]]:
        """For the variables that each later step goes by: the values that other files have."""
        plan, ledger = self._plan, self._run.ledger
        uses = {plan.scene.roles[step].uses for step in plan.feed.steps if not step.files} - {()}
        if not (uses and plan.step.takes_trigger and plan.step.table):
            return {}
        start, undone = str(self._run.table_start(plan.step.table)), {r.item for r in self.latest}
        paths = {
            record.item
            for target in ledger.targets
            for record in (ledger.about(LoadedFile, target) if target.startswith(start) else ())
            if record.outcome not in LEFT_OUT and not record.facts.has_left
        }
        values = [
            {**plan.role.gathered(v), FILE_VARIABLE: p}
            for p in paths - undone
            if (v := plan.finder.values_at(p)) is not None
        ]
        return {names: {tuple(map(each.get, names)) for each in values} for names in uses}


def _written_over(record: Record[LoadedFile]) -> Irrecoverable:
    return Irrecoverable(f"{record.item} has been written over, and its earlier version is gone")
