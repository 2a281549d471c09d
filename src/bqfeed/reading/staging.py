"""Settles a batch's types, and stages its rows in them.

A sample proposes the types, and the one scan that converts the values also checks them. If that
fails in some file, all of that file's values are surveyed, and it is tried again. Only as a last
resort is the whole batch surveyed.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from typing import TypeVar

from bqfeed.columns.conversion import INFERRED, Converter, carried
from bqfeed.columns.inference import ColumnPlan, ColumnPlanner, Destination, Unfitting
from bqfeed.columns.notations import notations_for
from bqfeed.dialect import Dialect
from bqfeed.errors import Conflict, DataError, Error, QueryError
from bqfeed.headers import key_of
from bqfeed.ports import FILE, Staged
from bqfeed.reading.batch import Batch
from bqfeed.reading.hashing import hashed
from bqfeed.reading.scans import COMPLAINT, Opened, Scan
from bqfeed.reading.survey import Survey
from bqfeed.schema import Field, TableName

T = TypeVar("T")

# Finding a bad file takes one try, and holding it another.
_TRIES_BY_SAMPLE = 7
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
        self._in_hand: Scan | None = None
        self._bytes_done = 0

    def bytes_done(self) -> float:
        if (scan := self._in_hand) and scan.entries[0].source.layout:
            return self._bytes_done + scan.size * self._batch.warehouse.engine().progress()
        return self._bytes_done

    def plan_only(self) -> ColumnPlan | None:
        """Types for files that stay where they are. Large ones show only their first rows."""
        batch = self._batch
        small = [entry for entry in batch.entries.values() if not entry.source.contents.is_large]
        look = self._survey.whole if len(small) == len(batch.entries) else self._survey.sample
        batch.examine(small)
        plan = self._settle(lambda planner: planner.plan(look(batch.readable, planner.questions())))
        return plan if batch.are_sound() else self.plan_only()

    def stage(self) -> tuple[ColumnPlan, Staged] | None:
        """None if no file with any columns is left."""
        if result := self._by_sample():
            return result
        self._batch.examine(list(self._batch.entries.values()))
        return self._settle(self._by_survey)

    def _by_sample(self) -> tuple[ColumnPlan, Staged] | None:
        batch, suspects = self._batch, set[Opened]()
        for _ in range(_TRIES_BY_SAMPLE):
            self._in_hand = None
            batch.examine(_orphans(batch.entries.values()))
            try:
                if not (plan := self._proposal(suspects)):
                    break
                staged = self._convert(plan, is_hopeful=not suspects)
                if batch.are_unchanged():
                    return plan, staged
            except Unfitting as unfitting:
                found = [
                    entry for unfit in unfitting.unfits if isinstance(entry := unfit.input, Opened)
                ]
                # What is ambiguous may be settled by a file that was not looked at.
                if not all(unfit.is_rejectable for unfit in unfitting.unfits):
                    break
                if not all(unfit.path for unfit in unfitting.unfits) and self._reshape():
                    continue
                if suspects.issuperset(found):
                    self._survey.explain(unfitting.unfits)
            except (QueryError, DataError, Conflict) as error:
                found = self._in_hand.named_in(error) if self._in_hand else []
                if suspects.issuperset(found):
                    break
            else:
                continue
            suspects.update(found)
            batch.examine(found)
        return None

    def _reshape(self) -> bool:
        """Whether any file's columns turn out otherwise. They may be what another's clash with."""
        batch = self._batch
        fields = [entry.fields for entry in batch.readable]
        batch.examine(batch.readable)
        return [entry.fields for entry in batch.readable] != fields

    def _proposal(self, suspects: Collection[Opened]) -> ColumnPlan | None:
        """A plan from all of the suspects' values and a sample of the others', if that is firm."""
        if not (alike := _alike(self._batch.readable, suspects)):
            return None
        planner = ColumnPlanner(self._destination, list(alike))
        questions = planner.questions()
        evidence = self._survey.whole([entry for entry in alike if entry in suspects], questions)
        evidence |= self._survey.sample((e for e in alike if e not in suspects), questions)
        plan = planner.plan(evidence)
        for first, entries in alike.items():
            plan.readings |= dict.fromkeys(entries, plan.readings[first])
        return plan if plan.is_firm else None

    def _by_survey(self, planner: ColumnPlanner) -> tuple[ColumnPlan, Staged]:
        batch = self._batch
        plan = planner.plan(self._survey.whole(batch.readable, planner.questions()))
        try:
            staged = self._convert(plan, is_hopeful=False)
        except (QueryError, DataError, Conflict) as error:
            if batch.are_unchanged():
                self._blame(error)
        else:
            if batch.are_unchanged():
                return plan, staged
        raise Unfitting([])

    def _blame(self, error: Error) -> None:
        """Find the file behind a failure that the survey did not foresee, or raise it."""
        batch = self._batch
        for entry in batch.readable:
            if isinstance(error, DataError) and entry.source.contents.blob.path == error.path:
                return batch.set_aside(entry.number, error)
        if not (hurried := [entry for entry in batch.readable if entry.raw or entry.source.layout]):
            raise error
        for entry in hurried:
            batch.read_carefully(entry)

    def _settle(self, attempt: Callable[[ColumnPlanner], T]) -> T | None:
        while entries := self._batch.readable:
            try:
                return attempt(ColumnPlanner(self._destination, entries))
            except Unfitting as unfitting:
                self._survey.explain(unfitting.unfits)
        return None

    def _convert(self, plan: ColumnPlan, *, is_hopeful: bool) -> Staged:
        """If `is_hopeful`, a value with spaces around it may fail where it could have been read."""
        batch, warehouse, entries = self._batch, self._batch.warehouse, self._batch.readable
        own = (*(Field(name, "STRING") for name in entries[0].marks), Field(FILE, "INT64"))
        fields = (*map(carried, plan.staged), *own)
        notations, is_keyed = notations_for(batch.options), batch.options.is_keyed
        embedded = batch.scans([entry for entry in entries if not entry.raw], plan.readings)
        self._bytes_done = 0

        def selects(scan: Scan) -> Iterator[str]:
            first, dialect = scan.entries[0], scan.dialect
            values = Converter(dialect, notations, complaint=COMPLAINT).columns(
                first.fields, plan.staged, plan.readings[first]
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
            strict = _strict_columns(first, plan) if is_hopeful else ()
            for rows in scan.selects(strict=strict, compact=is_keyed and embedded == [scan]):
                yield f"SELECT {columns} FROM ({rows}) AS raw_rows"
            self._bytes_done += scan.size

        parts = []
        if embedded:
            queries = chain.from_iterable(map(selects, embedded))
            size = sum(entry.source.contents.room_taken for entry in entries if not entry.raw)
            parts.append(
                warehouse.stage(queries, fields, fills=self._fills, ordered=is_keyed, size=size)
            )
        for scan in batch.scans([entry for entry in entries if entry.raw]):
            staged = warehouse.stage_select(*selects(scan))
            counts = {scan.entries[0].number: staged.rows or 0}
            parts.append(Staged(staged.sql, fields, staged.rows, counts=counts))
        self._in_hand = None
        return combined(warehouse.dialect, parts, (*plan.staged, *own))


def _alike(entries: Sequence[Opened], apart: Collection[Opened]) -> dict[Opened, list[Opened]]:
    """Files that look the same, under one of the larger, whose first rows stand for all."""
    groups: dict[object, list[Opened]] = {}
    for entry in entries:
        look = entry if entry in apart else (entry.fields, entry.decimal, entry.usual_decimal)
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
