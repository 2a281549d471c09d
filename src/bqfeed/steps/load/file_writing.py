"""Reads a table's pending files, and commits those that are not set aside."""

import datetime as dt
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.columns import own as columns
from bqfeed.columns.inference import ColumnPlan
from bqfeed.errors import DataError, Error
from bqfeed.functions import install_functions
from bqfeed.ledger.records import TROUBLED, Facts, LoadedFile, Memory, Record, known_since
from bqfeed.masking import masked
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.files import FilePlan
from bqfeed.ports import Staged, Transaction
from bqfeed.ranks import day_in, moment_in, rank, time_in
from bqfeed.reading.batch import Batch, File
from bqfeed.reading.lake_folders import partition_values
from bqfeed.reading.limits import Room
from bqfeed.reading.staging import Stager
from bqfeed.schema import Field, Table
from bqfeed.spec.models import Load
from bqfeed.steps.load.external import define
from bqfeed.steps.load.guards import Guards
from bqfeed.steps.load.hash_key import hash_key
from bqfeed.steps.load.helpers import Irrecoverable
from bqfeed.steps.load.precedence import Precedence
from bqfeed.steps.load.rejects import add_rejects, clear_rejects
from bqfeed.steps.load.rewrites import Treatment
from bqfeed.writing import erased
from bqfeed.writing.edits import Edits
from bqfeed.writing.key_checks import repeats_a_key
from bqfeed.writing.memory import remember
from bqfeed.writing.modes.mode import Change, Earlier, Mode, Span, Vacancy
from bqfeed.writing.query_rows import no_rows
from bqfeed.writing.sources import Origin
from bqfeed.writing.target import Target
from bqfeed.writing.watches import Audience
from bqfeed.writing.write import editing, write

# A smaller batch gains too little, for the risk that it must be read again in its order.
_WORTH_A_SECOND_READING = 8 << 20


class Loaded(Struct):
    # By path: the facts for each loaded file's record, and why each held file is held.
    details: dict[str, dict[str, Any]]
    held: dict[str, DataError]
    is_stale: bool = False


RecordsFor = Callable[[Loaded, Table | None, Memory], Iterable[Record[Facts]]]


class HelpersNeeded(Exception):
    """Nothing was written, since files that are withdrawn leave these to others."""

    def __init__(self, vacancy: Vacancy) -> None:
        self.vacancy = vacancy


class Order(Struct, kw_only=True):
    """What is to be written, and how it is recorded."""

    # In the order of rank.
    chosen: Sequence[tuple[Arrival, Treatment]]
    memory: Memory
    records_for: RecordsFor
    precedence: Precedence
    may_shrink: bool
    # Whether `chosen` has all the helpers that it may need.
    has_helpers: bool = False
    # Files to take out, besides earlier versions of the chosen ones; and their rejects with them.
    withdrawn: Sequence[Record[LoadedFile]] = ()
    clear_rejects: Callable[[Transaction], None] | None = None


def write_files(plan: FilePlan, target: Target, order: Order) -> Loaded:
    with ExitStack() as stack:
        return _FileWriting(plan, target, order, stack).commit()


def vacancy_of(plan: FilePlan, target: Target, order: Order) -> Vacancy:
    """What the order's withdrawn files would leave to others."""
    with ExitStack() as stack:
        return _FileWriting(plan, target, order, stack).without_rows().vacancy()


class _FileWriting:
    def __init__(self, plan: FilePlan, target: Target, order: Order, stack: ExitStack) -> None:
        assert isinstance(target.options, Load)
        run, chosen = plan.run, order.chosen
        self._run, self._target, self._options, self._chosen = run, target, target.options, chosen
        self._plan, self._order = plan, order
        self._commit = run.ledger.next_commit()
        files = [
            File(
                arrival.blob.in_place,
                arrival.delivery,
                {name: arrival.values[name] for name in target.options.path_columns},
                target.marks(label=treatment.label, rank=arrival.delivery),
                treatment.after_line,
                partition_values(arrival.path),
            )
            for arrival, treatment in chosen
        ]
        self._batch = Batch(
            files,
            target.options,
            run.store,
            run.warehouse,
            Room.of(run.config.environment, target.options),
            in_place=target.mode.reads_in_place,
        )
        stack.callback(self._batch.close)
        self._stack = stack
        is_all = target.mode.overwrites or (target.mode.accumulates and not target.table)
        if target.mode.is_keyed or target.options.snapshot:
            # The rows can be the table as they are, unless a key comes twice.
            size = sum(arrival.blob.size for arrival, _ in chosen)
            # Several files that may delete are a log, in which keys do; one is a first copy.
            is_log = (target.options.delete_when or target.options.envelope) and len(chosen) > 1
            is_all |= target.mode.takes_distinct_keys and not (target.table or is_log)
            is_all &= size >= _WORTH_A_SECOND_READING
        is_all &= not target.memory.has_erased
        key, mark = (
            hash_key(run, target) if target.hashed and chosen else ("", order.memory.hash_key)
        )
        self._memory = replace(order.memory, hash_key=mark)
        self._stager = Stager(self._batch, target, target.name if is_all else None, key)

    def commit(self) -> Loaded:
        run, target, batch = self._run, self._target, self._batch
        audience = self._plan.scene.roles.audience(self._plan.step)
        memory, records_for = self._memory, self._order.records_for
        size = sum(arrival.blob.size for arrival, _ in self._chosen)
        with run.observer.progress(str(target.name), size, self._stager.bytes_done) as is_shown:
            if is_shown:
                run.warehouse.engine().count_progress()
            batch.open(target.known)
            width = max((len(entry.fields) for entry in batch.entries.values()), default=0)
            self._stack.enter_context(run.warehouse.engine().with_room_for(width))
            if target.mode.reads_in_place:
                return self._define_external(audience, memory, records_for)
            mode = self._stage()
        if self._earlier("withdraws") and not mode:
            mode = self.without_rows()
        if mode and not self._order.has_helpers and (vacancy := mode.vacancy()):
            raise HelpersNeeded(vacancy)
        loaded = self._loaded(mode)
        if (
            target.is_rebuilt
            and not target.mode.overwrites
            and len(loaded.details) < len(self._chosen)
        ):
            raise _not_rebuilt(target, next(iter(loaded.held.values()), None))
        if mode:

            def records(
                transaction: Transaction, table: Table, memory: Memory
            ) -> Iterable[Record[Facts]]:
                self._keep_rejects(transaction)
                return records_for(loaded, table, memory)

            write(run, target, audience, mode, memory, records)
            return loaded
        if not (target.table and batch.entries):
            with run.ledger.commit(target.fence) as (transaction, added):
                self._keep_rejects(transaction)
                added += records_for(loaded, target.table, target.memory)
            return loaded
        fields = target.table.fields
        with editing(run, target, audience, fields, self._commit) as (transaction, edits, added):
            self._keep_rejects(transaction)
            self._remove_earlier_rows(edits, target.table)
            added += remember(run.ledger, target.name, memory)
            added += records_for(loaded, target.table, memory)
        return loaded

    def without_rows(self) -> Mode:
        target, warehouse = self._target, self._run.warehouse
        return target.mode(target, self._change(*no_rows(target, warehouse)), warehouse)

    def _remove_earlier_rows(self, edits: Edits, table: Table) -> None:
        """For files that have no rows, and so no columns."""
        dialect, mode = self._run.warehouse.dialect, self._target.mode
        labels = [earlier.label for earlier in self._earlier("replaces") if mode.accumulates]
        if mode.overwrites or labels:
            which = f"{columns.SOURCE_FILE} IN ({dialect.texts(labels)})" if labels else "TRUE"
            edits.delete(table, f"{dialect.any_row(table, '__t')} AND {which}")

    def _define_external(
        self, audience: Audience, memory: Memory, records_for: RecordsFor
    ) -> Loaded:
        target, values = self._target, self._chosen[0][0].values
        with editing(self._run, target, Audience(audience.key), (), self._commit) as (
            transaction,
            _,
            added,
        ):
            table = define(transaction, target, self._batch, self._stager.plan_only(), values)
            loaded = self._loaded(None)
            added += records_for(loaded, table, memory)
        return loaded

    def _stage(self) -> Mode | None:
        """None if there is nothing to write."""
        run, target, batch = self._run, self._target, self._batch
        guards = Guards(run, target, batch, self._chosen, self._order.precedence)
        while batch.entries:
            result = self._stager.stage()
            change = self._change(*result) if result else None
            if change and self._options.is_keyed and not self._stager.keeps_order:
                if repeats_a_key(target, change, run.warehouse):
                    self._stager.keeps_order = True
                    continue
                change.has_distinct_keys = True
            if not batch.are_sound() or guards.object_to(change, may_shrink=self._order.may_shrink):
                continue
            # With no rows, a new table's keys and partitions would have no types to go by.
            if not change or (
                not (target.table or change.staged.rows) and target.layout & change.plan.still_empty
            ):
                return None
            if not guards.object_to_order(mode := target.mode(target, change, run.warehouse)):
                return mode
        return None

    def _change(self, plan: ColumnPlan, staged: Staged) -> Change:
        scene, step = self._plan.scene, self._plan.step
        writer, is_traced = scene.roster[step].target, bool(self._target.source_column)
        chosen = {number: self._chosen[number] for number in self._batch.entries}
        return Change(
            plan,
            self._without_erased(staged),
            self._earlier("replaces"),
            self._commit,
            self._delete_condition(plan.staged),
            ranks_by_path=all(a.delivery == rank({}, a.path) for a, _ in self._chosen[:1]),
            origins={
                number: Origin(
                    a.delivery, writer, a.path, t.label if is_traced else "", *self._time_of(number)
                )
                for number, (a, t) in chosen.items()
            },
            writer=writer,
            writers=[
                scene.roster[s].target
                for s in scene.lineage.rivals(step)
                if self._target.mode.has_sources
            ],
            withdrawn=self._earlier("withdraws"),
            helpers=[number for number, (_, treatment) in chosen.items() if treatment.is_helper],
            revised=self._earlier("revises"),
        )

    def _without_erased(self, staged: Staged) -> Staged:
        """A file that has been loaded before does not bring back a row that was erased since."""
        target, dialect = self._target, self._run.warehouse.dialect
        times = ((number, self._known_since(number)) for number in self._batch.entries)
        known = {number: since for number, since in times if since is not None}
        bars = dialect.table(target.erased_name)
        if not (test := erased.comes_back(dialect, bars, target.memory, staged.fields, known)):
            return staged
        return replace(staged, sql=f"(SELECT * FROM {staged.sql} AS __s WHERE NOT ({test}))")

    def _known_since(self, number: int) -> int | None:
        """When the file's bytes were first recorded. 0 if they are new, and None if it is."""
        if not self._target.memory.has_erased:  # any erasure will be later than its next record
            return None
        (arrival, treatment), ledger = self._chosen[number], self._run.ledger
        lane = self._plan.share_of(self._target.name).target
        own = (kept(LoadedFile, lane, arrival.path) for kept in (ledger.latest, ledger.done))
        records = [r for r in (*own, *treatment.replaces, *treatment.withdraws) if r]
        records = [record for record in records if record.outcome not in TROUBLED]
        times = [known_since(r) for r in records if r.facts.digest == arrival.digest]
        return min(times, default=0) if records else None

    def _time_of(self, number: int) -> tuple[dt.date | None, bool]:
        """For a snapshot: its date variable, a date in its name, or else when it came."""
        if not self._options.snapshot:
            return None, False
        arrival = self._chosen[number][0]
        known = self._plan.share_of(self._target.name).loaded(arrival.path)
        named = moment_in(arrival.path) or time_in(arrival.values) or day_in(arrival.rank)
        # Files that come together keep the order of their names.
        came = max(each.blob.modified for each, _ in self._chosen[: number + 1]) + number / 1e6
        time = named or dt.datetime.fromtimestamp(came, dt.UTC)
        return time, bool(known and known.facts.digest == arrival.digest)

    def _earlier(self, kind: Literal["replaces", "withdraws", "revises"]) -> list[Earlier]:
        treatments = (self._chosen[number][1] for number in self._batch.entries)
        # The parts of a rewritten delivery all have the same.
        groups = {id(group): group for group in map(attrgetter(kind), treatments)}
        records = [r for group in groups.values() for r in group]
        records += self._order.withdrawn if kind == "withdraws" else ()
        rank_of = self._plan.finder.rank_of
        return [
            Earlier(r.facts.label, rank_of(r), r.facts.commit, r.item, r.facts.span)
            for r in records
        ]

    def _delete_condition(self, fields: Sequence[Field]) -> str:
        if self._options.envelope:
            return columns.DELETED
        if not self._options.delete_when:
            return "FALSE"
        install_functions(self._run)
        return self._run.warehouse.expression(
            self._options.delete_when, fields, self._run.config.vars
        )

    def _loaded(self, mode: Mode | None) -> Loaded:
        batch, details, held = self._batch, {}, {}
        counts, spans = (mode.change.staged.counts, mode.spans()) if mode else ({}, {})
        culprits = {self._chosen[number][0].delivery: error for number, error in batch.held.items()}
        is_traced = bool(self._target.source_column)
        for number, (arrival, treatment) in enumerate(self._chosen):
            path = arrival.path
            if treatment.is_helper:
                if number not in batch.entries:
                    why = batch.held.get(number, "It has changed.")
                    raise Irrecoverable(f"{path} cannot be read again. {why}", path)
            elif entry := batch.entries.get(number):
                details[path] = {
                    "rows": counts.get(number, 0),
                    "commit": self._commit,
                    "label": treatment.label if is_traced and not treatment.after_line else "",
                    "known_since": self._known_since(number) or 0,
                    "rejected": len(entry.source.rejected),
                    "remark": entry.source.remark,
                    "span": tuple(spans[number].blurred()) if number in spans else (),
                    "is_partial": self._hides_earlier(arrival, treatment, spans.get(number)),
                }
            elif number in batch.held:
                held[path] = batch.held[number]
            elif (culprit := culprits.get(arrival.delivery)) and number not in batch.changed:
                held[path] = DataError(
                    f"It waits for {culprit.path}, which is of the same delivery.", path=path
                )
        return Loaded(details, held, bool(batch.changed))

    def _hides_earlier(self, arrival: Arrival, treatment: Treatment, span: Span | None) -> bool:
        """Whether it may have overwritten rows of its own earlier version, which is gone."""
        mode = self._target.mode
        if treatment.is_whole or not mode.has_sources:
            return mode.is_keyed and not treatment.is_whole
        earlier = self._plan.share_of(self._target.name).loaded(arrival.path)
        old = earlier.facts.span if earlier else ()
        return not (old and span) or (span.low <= old[2] and old[1] <= span.high)

    def _keep_rejects(self, transaction: Transaction) -> None:
        if self._order.clear_rejects:
            self._order.clear_rejects(transaction)
        if not self._options.max_bad_records:
            return
        read = [(*self._chosen[n], e.source) for n, e in self._batch.entries.items()]
        read = [each for each in read if not each[1].is_helper]
        # A file that is read again from its top has its bad rows found again.
        again = [a.path for a, t, _ in read if t.is_whole or self._target.mode.has_sources]
        clear_rejects(self._run, transaction, self._target.name, again)
        rows = [
            (arrival.path, line, problem.message, source.shown(masked(raw.rstrip("\r\n"))))
            for arrival, _, source in read
            for line, (problem, raw) in sorted(source.rejected.items())
        ]
        add_rejects(self._run, transaction, self._target, rows)


def _not_rebuilt(target: Target, held: DataError | None) -> Error:
    start = f"{target.name} cannot be rebuilt, and is left as it was."
    if not held:
        return Error(f"{start} A file changed while it was being read.")
    return Error(f"{start} {held.location}: {held.message}", hint=[held.hint, *held.remedies])
