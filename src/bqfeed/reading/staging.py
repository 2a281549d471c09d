"""Settles a batch's types, and stages its rows in them.

A sample proposes the types, and the one scan that converts the values also checks them. Each
failure is answered by one step: a file is surveyed whole, demoted to the careful route, or held.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any

from bqfeed.columns.conversion import INFERRED, Converter
from bqfeed.columns.inference import ColumnPlan, ColumnPlanner, Destination, Unfitting
from bqfeed.columns.notations import notations_for
from bqfeed.columns.own import RANK
from bqfeed.columns.scalar_types import Unfit
from bqfeed.dialect import Dialect
from bqfeed.errors import Conflict, DataError, Error, QueryError
from bqfeed.headers import key_of
from bqfeed.ports import FILE, Staged, Warehouse
from bqfeed.reading.batch import Batch
from bqfeed.reading.hashing import hashed
from bqfeed.reading.scans import COMPLAINT, Opened, Route, Scan
from bqfeed.reading.survey import Survey
from bqfeed.schema import Field, TableName, carried

# After so many files were suspected one by one, all are.
_MOST_SUSPICIONS = 4
# BigQuery takes a query of 1 MB, and plans a smaller one sooner.
_MOST_QUERY_CHARACTERS = 400_000
# From this size on, to look for varied text takes less time than knowing of it saves.
_LARGE = 16 << 20
_STRICT_TYPES = {kind.type for kind in INFERRED}


class Stager:
    def __init__(
        self, batch: Batch, destination: Destination, fills: TableName | None, hash_key: str = ""
    ) -> None:
        """`fills` names the table that the rows are likely to be all of."""
        self._batch = batch
        self._destination = destination
        self._fills, self._hash_key = fills, hash_key
        self._survey = Survey(batch)
        # Whether the rows get their lines' numbers, which only the changes of one key need.
        self.keeps_order = batch.options.is_keyed and not fills
        self._in_hand: Scan | None = None
        self._bytes_done = self._suspicions = 0

    def bytes_done(self) -> float:
        if (scan := self._in_hand) and scan.entries[0].route is Route.QUICK:
            return self._bytes_done + scan.size * self._batch.warehouse.engine().progress()
        return self._bytes_done

    def plan_only(self) -> ColumnPlan | None:
        """Types for files that stay where they are. Large ones show only their first rows."""
        batch = self._batch
        self._suspect([entry for entry in batch.readable if not entry.source.contents.is_large])
        while batch.readable:
            try:
                if (plan := self._proposal()) and batch.are_sound():
                    return plan
            except Unfitting as unfitting:
                self._survey.explain(unfitting.unfits)
        return None

    def stage(self) -> tuple[ColumnPlan, Staged] | None:
        """None if no file with any columns is left."""
        batch = self._batch
        while batch.examine(_orphans(batch.entries.values())) or batch.readable or self._has_more():
            self._in_hand = None
            try:
                plan = self._proposal()
                if plan and (plan.is_firm or not self._suspect(batch.readable)):
                    staged = self._convert(plan)
                    if batch.are_unchanged():
                        return plan, staged
            except Unfitting as unfitting:
                self._answer_unfits(unfitting.unfits)
            except (QueryError, DataError, Conflict) as error:
                if batch.are_unchanged():
                    self._answer_failure(error)
        return None

    def _has_more(self) -> bool:
        """A file whose first records are empty may have columns further on."""
        return self._batch.examine(list(self._batch.entries.values()))

    def _proposal(self) -> ColumnPlan | None:
        """From all the suspects' values and a sample of the others'. None if the batch changed."""
        if not (alike := _alike(self._batch.readable)):
            return None
        planner = ColumnPlanner(self._destination, list(alike))
        questions, suspects = planner.questions(), [entry for entry in alike if entry.is_suspect]
        if not self._survey.complete(suspects, questions):
            return None
        evidence = self._survey.sample((e for e in alike if not e.is_suspect), questions)
        plan = planner.plan(evidence | {entry: entry.evidence or {} for entry in suspects})
        for first, entries in alike.items():
            plan.readings |= dict.fromkeys(entries, plan.readings[first])
        return plan

    def _suspect(self, entries: Sequence[Opened]) -> bool:
        """From now on all of their values count. False if they did already."""
        if not (new := [entry for entry in entries if not entry.is_suspect]):
            return False
        self._suspicions += 1
        for entry in (new := new if self._suspicions <= _MOST_SUSPICIONS else self._batch.readable):
            entry.is_suspect = True
        self._batch.examine(new)
        return True

    def _answer_unfits(self, unfits: Sequence[Unfit]) -> None:
        batch = self._batch
        # Another file's columns may be what these clash with, and its values may settle a doubt.
        if not all(unfit.path for unfit in unfits) and batch.examine(batch.readable):
            return
        found = [unfit.input for unfit in unfits if isinstance(unfit.input, Opened)]
        is_doubt = not all(unfit.is_rejectable for unfit in unfits)
        if not self._suspect(batch.readable if is_doubt else found):
            self._survey.explain(unfits)

    def _answer_failure(self, error: Error) -> None:
        """Raises it if no file is to blame."""
        batch = self._batch
        if self._suspect(self._in_hand.named_in(error) if self._in_hand else []):
            return
        if isinstance(error, DataError):
            for entry in batch.readable:
                if entry.source.contents.blob.path == error.path:
                    return batch.set_aside(entry.number, error)
        if self._suspect(batch.readable):
            return
        if not (hurried := [entry for entry in batch.readable if entry.route is not Route.CAREFUL]):
            raise error
        for entry in hurried:
            batch.demote(entry)

    def _convert(self, plan: ColumnPlan) -> Staged:
        batch, warehouse, entries = self._batch, self._batch.warehouse, self._batch.readable
        own = (*(Field(name, "STRING") for name in entries[0].marks), Field(FILE, "INT64"))
        fields = (*map(carried, plan.staged), *own)
        notations, ordered = notations_for(batch.options), self.keeps_order
        embedded = batch.scans([entry for entry in entries if not entry.raw], plan.readings)
        self._bytes_done = 0

        def selects(scan: Scan) -> Iterator[str]:
            first, dialect = scan.entries[0], scan.dialect
            source, readings, strict = first.source, plan.readings[first], set[int]()
            # At first, an unusual value may fail where it could have been read.
            if first.route is Route.QUICK and not self._suspicions:
                source = source.typed({path: each.kind.type for path, each in readings.items()})
                strict = _strict_columns(first, plan)
            values = Converter(dialect, notations, complaint=COMPLAINT).columns(
                (*source.fields, *first.constants), plan.staged, readings
            )
            for at, field in enumerate(plan.staged):
                if key_of(field.name) in self._destination.hashed:
                    values[at] = hashed(values[at], self._hash_key)
            values += [dialect.name(field.name) for field in own]
            columns = ", ".join(
                f"{value} AS {dialect.name(f.name)}"
                for value, f in zip(values, fields, strict=True)
            )
            self._in_hand = scan
            # Rows that may become the table as they are must have its types.
            marks = first.marks.keys() if ordered else {RANK}
            compact = marks if batch.options.is_keyed and embedded == [scan] else ()
            for rows in scan.selects(source, strict=strict, compact=compact):
                yield f"SELECT {columns} FROM ({rows}) AS raw_rows"
            self._bytes_done += scan.size

        parts = []
        if embedded:
            queries = chain.from_iterable(map(selects, embedded))
            size = sum(entry.source.contents.room_taken for entry in entries if not entry.raw)
            only = entries[0].number if len(entries) == 1 else None
            varied = self._survey.varied(plan.staged) if self._fills and size > _LARGE else ()
            parts.append(
                warehouse.stage(
                    queries,
                    fields,
                    fills=self._fills,
                    ordered=ordered,
                    size=size,
                    only_file=only,
                    varied=varied,
                )
            )
        direct = batch.scans([entry for entry in entries if entry.raw])
        for scans in _in_queries([(scan, next(selects(scan))) for scan in direct]):
            self._in_hand = scans[0][0] if len(scans) == 1 else None
            staged = warehouse.stage_select(" UNION ALL ".join(select for _, select in scans))
            counts = _counts([scan.entries[0] for scan, _ in scans], staged, warehouse)
            parts.append(Staged(staged.sql, fields, staged.rows, counts=counts))
        self._in_hand = None
        return combined(warehouse.dialect, parts, (*plan.staged, *own))


def _in_queries(scans: Sequence[tuple[Scan, str]]) -> Iterator[list[tuple[Scan, str]]]:
    group: list[tuple[Scan, str]] = []
    for each in scans:
        if group and sum(len(select) for _, select in (*group, each)) > _MOST_QUERY_CHARACTERS:
            yield group
            group = []
        group.append(each)
    yield from [group] if group else []


def _counts(entries: Sequence[Opened], staged: Staged, warehouse: Warehouse) -> dict[int, int]:
    """Each file's rows. They take a query only if some that the warehouse read were left out."""
    read = {entry.number: (entry.raw and entry.raw.rows) or 0 for entry in entries}
    if len(read) == 1 or sum(read.values()) == staged.rows:
        return read if len(read) > 1 else dict.fromkeys(read, staged.rows or 0)
    found: list[Any] = warehouse.select(f"SELECT {FILE}, COUNT(*) FROM {staged.sql} GROUP BY 1")
    return dict(found)


def _alike(entries: Sequence[Opened]) -> dict[Opened, list[Opened]]:
    """Files that look the same, under one of the larger, whose first rows stand for all."""
    groups: dict[object, list[Opened]] = {}
    for entry in entries:
        look = entry if entry.is_suspect else (entry.fields, entry.decimal, entry.usual_decimal)
        groups.setdefault(look, []).append(entry)
    return {
        max(group[:20], key=lambda entry: entry.source.contents.blob.size): group
        for group in groups.values()
    }


def _orphans(entries: Collection[Opened]) -> list[Opened]:
    """Files whose fields were taken from one that has been set aside."""
    present = {None, *(entry.source for entry in entries)}
    return [entry for entry in entries if entry.source.model not in present]


def _strict_columns(entry: Opened, plan: ColumnPlan) -> set[int]:
    readings = plan.readings[entry]
    return {
        position
        for position, field in enumerate(entry.fields)
        if (reading := readings.get((key_of(field.name),))) and reading.kind.type in _STRICT_TYPES
    }


def combined(dialect: Dialect, parts: list[Staged], fields: tuple[Field, ...]) -> Staged:
    """The parts as one, with the columns that were carried as text in their own types."""
    staged = parts[0].fields
    if len(parts) == 1 and [f.type_text for f in staged] == [f.type_text for f in fields]:
        return parts[0]
    columns = dialect.reshaped(staged, fields)
    union = " UNION ALL ".join(
        f"SELECT {columns}, {part.order or 0} AS _bqfeed_order_read FROM {part.sql}"
        for part in parts
    )
    counts = {number: count for part in parts for number, count in part.counts.items()}
    return Staged(
        f"({union})", fields, sum(counts.values()), order="_bqfeed_order_read", counts=counts
    )
