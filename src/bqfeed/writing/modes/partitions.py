"""Mode replace_partitions: each partition holds, of each source, the latest delivery to cover it.

The side table says whose rows each partition holds.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from bqfeed.columns.own import COMMIT, RANK, ROWS
from bqfeed.dialect import Dialect
from bqfeed.ports import FILE, Warehouse
from bqfeed.schema import Field, Table, find
from bqfeed.writing.at_hand import Nearest, nearest
from bqfeed.writing.modes.covers import Contest, Cover, by_partition, contests, shrinkings
from bqfeed.writing.modes.mode import Change, Mode, Span, Vacancy
from bqfeed.writing.pruning import within
from bqfeed.writing.sources import Origin

if TYPE_CHECKING:
    from bqfeed.writing.edits import Edits
    from bqfeed.writing.target import Target


_PART, _WRITER, _PATH, _LABEL = (f"_bqfeed_{n}" for n in ("partition", "writer", "path", "label"))
_TEXTS = (_PART, RANK, _WRITER, _PATH, _LABEL)
_NO_PARTITION = "NULL"


class ReplacePartitions(Mode):
    words = "Lets {} replace partitions of"
    takes_deliveries = has_sources = True
    side = "partitions"

    def __init__(self, target: Target, change: Change, warehouse: Warehouse) -> None:
        super().__init__(target, change, warehouse)
        partitioning = target.partitioning(change)
        field = partitioning and find(change.plan.fields, partitioning.column)
        assert partitioning and field
        self._name, self._type, self._unit = field.name, field.type, partitioning.unit
        self._part = self._part_in(self._dialect)
        self._staged, self._stored = self._read_covers()
        ranks = {earlier.rank for earlier in change.earlier}
        gone = (c for c in self._stored if c.origin.rank in ranks or self._is_withdrawn(c))
        # With no label, the rows of a delivery's parts cannot be told apart, and go together.
        marks = set(map(_mark, gone))
        self._taken_back = {cover for cover in self._stored if _mark(cover) in marks}

    def _is_withdrawn(self, cover: Cover) -> bool:
        """The partitions of a file's earlier versions, outside its span, stay."""
        origin = cover.origin
        return any(
            (origin.path == each.path if origin.path else origin.rank == each.rank)
            and (not each.span or each.span[1] <= cover.part <= each.span[2])
            for each in self.change.withdrawn
        )

    def _part_in(self, dialect: Dialect) -> str:
        start = dialect.truncate(dialect.name(self._name), self._type, self._unit)
        return f"COALESCE({dialect.as_text(start, self._type)}, '{_NO_PARTITION}')"

    def _select_covers(self, near: Nearest, side: Table | None) -> list[Any]:
        dialect, change = near.dialect, self.change
        staged = f"(SELECT {self._part_in(dialect)} AS {_PART}, {FILE} FROM {near.rows})"
        select = f"SELECT {_PART}, '', '', '', '', {FILE}, COUNT(*) FROM {staged} GROUP BY 1, 6"
        if side:
            # The first format knew only the partition and the rank.
            texts = {n: f"COALESCE({n}, '')" if find(side.fields, n) else "''" for n in _TEXTS}
            tests = [f"{_PART} IN (SELECT {_PART} FROM {staged})"]
            if named := [*change.earlier, *change.withdrawn, *change.revised]:
                tests.append(f"""{_PART} IN (
                    SELECT {_PART} FROM {near.side}
                    WHERE {RANK} IN ({dialect.texts(each.rank for each in named)})
                        OR {texts[_PATH]} IN ({dialect.texts(e.path or e.rank for e in named)}))""")
            select += f""" UNION ALL SELECT {", ".join(texts.values())}, -1, 0
                FROM {near.side} WHERE {" OR ".join(tests)}"""
        return near.select(select)

    def _read_covers(self) -> tuple[list[Cover], list[Cover]]:
        """The staged ones; and the stored ones of the same partitions, or of the same files."""
        change, side = self.change, None if self._target.is_rebuilt else self._target.side
        with nearest(change.staged, self._warehouse, types={self._type}, side=side) as near:
            rows = self._select_covers(near, side)
        own = change.writer
        return (
            [Cover(part, change.origins[n], n, count) for part, *_, n, count in rows if n >= 0],
            [
                Cover(part, Origin(rank, writer if writer in change.writers else own, path, label))
                for part, rank, writer, path, label, number, _ in rows
                if number < 0
            ],
        )

    @cached_property
    def _covers(self) -> list[Cover]:
        """All that have a say."""
        vacated = {cover.part for cover in self._taken_back}
        staged = [
            c for c in self._staged if c.number not in self.change.helpers or c.part in vacated
        ]
        again = {(c.part, c.origin.writer, c.origin.path): c.origin.rank for c in staged}
        stored = (
            # A file that is read again takes the place of its own rows, however it ranks by now.
            replace(c, origin=replace(c.origin, rank=again[key])) if key[2] and key in again else c
            for c in self._stored
            if c not in self._taken_back and (key := (c.part, c.origin.writer, c.origin.path))
        )
        return [*staged, *stored]

    def _contests(self) -> list[Contest]:
        covers = (
            replace(c, origin=replace(c.origin, rank=""))
            if c.origin.rank in self.change.demoted and not c.is_staged
            else c
            for c in self._covers
        )
        ranks = {(c.origin.writer, c.origin.path): c.origin for c in self._covers}
        sources = self._target.sources
        return list(
            contests(covers, lambda o: sources.of(o if o.rank else ranks[o.writer, o.path]))
        )

    def spans(self) -> dict[int, Span]:
        parts: dict[int, list[str]] = {}
        for cover in self._staged:
            parts.setdefault(cover.number or 0, []).append(cover.part)
        return {number: Span(self._type, min(own), max(own)) for number, own in parts.items()}

    def vacancy(self) -> Vacancy:
        source = self._target.sources.of
        standing = (c for c in (*self._staged, *self._stored) if c not in self._taken_back)
        filled = {(cover.part, source(cover.origin)) for cover in standing}
        left = {(cover.part, source(cover.origin)) for cover in self._taken_back} - filled
        sources, writer = {each for _, each in left}, self.change.writer
        return Vacancy(
            self._type,
            {part for part, _ in left},
            takes=lambda rank, path: (
                "" in sources or source(Origin(rank, writer, path)) in {"", *sources}
            ),
        )

    def rivals(self) -> list[tuple[int, Origin]]:
        winners = ((contest, contest[-1][0]) for contest in self._contests())
        found = (
            (cover.number, winner.origin)
            for contest, winner in winners
            for cover, *_ in contest
            if cover.number is not None and not winner.is_staged
        )
        return list(dict.fromkeys(found))

    def rivals_or_sources(self) -> Iterator[tuple[Cover, Cover]]:
        """A staged cover, and another in its partition that may be a version of it, or not."""
        sources = self._target.sources
        for covers in by_partition(self._covers).values():
            are_mixed = not self._target.source_column and sources.are_several
            for one, other in pairwise(covers):
                ours, theirs = (other, one) if other.is_staged else (one, other)
                if ours.is_staged and one.place[::2] != other.place[::2]:
                    is_apart = are_mixed and sources.of(one.origin) != sources.of(other.origin)
                    if is_apart or sources.read_two_ways(ours.origin, theirs.origin):
                        yield ours, theirs

    def left_ahead(self) -> Iterator[tuple[int, str]]:
        """A rewritten file's number, and a partition that it has left for earlier ones."""
        revised = {each.path for each in self.change.revised}
        spans = self.spans()
        numbers = {self.change.origins[number].path: number for number in spans}
        for cover in self._stored:
            if cover.origin.path in revised and cover.origin.path in numbers:
                number = numbers[cover.origin.path]
                if spans[number].high < cover.part != _NO_PARTITION:
                    yield number, cover.part

    def shrinkings(self) -> Iterator[tuple[Cover, int, Cover, int]]:
        target, all_contests, counts = self._target, self._contests(), {}
        parts = {cover.part for cover in self._staged}
        if parts and target.table and target.has_rows and (self._stored or not target.is_managed):
            found: list[Any] = self._warehouse.select(f"""
                SELECT {self._part}, {self._label(target.table)}, COUNT(*)
                FROM {self._dialect.table(target.name)} AS {ROWS}
                WHERE {self._bounds(parts)} GROUP BY 1, 2""")
            counts = {(part, label): count for part, label, count in found}
        known = {cover.part for cover in self._stored}
        for contest in all_contests:
            part = contest[0][0].part
            # Rows that came by other means have no cover.
            strangers = [] if part in known else [[Cover(part, Origin(""))]]
            yield from shrinkings([*strangers, *contest], counts)

    def _label(self, table: Table) -> str:
        column = self._target.source_column
        return f"COALESCE({column}, '')" if find(table.fields, column) else "''"

    def _bounds(self, parts: Collection[str]) -> str:
        starts = (None if part == _NO_PARTITION else part for part in parts)
        return within(self._dialect, self._dialect.name(self._name), self._type, self._unit, starts)

    def side_fields(self) -> tuple[Field, ...]:
        return *(Field(name, "STRING") for name in _TEXTS), Field(COMMIT, "INT64")

    def run(self, edits: Edits, table: Table, side: Table | None) -> None:
        assert side
        dialect, commit = self._dialect, self.change.commit
        winners = [cover for contest in self._contests() for cover in contest[-1]]
        parts = {cover.part for cover in self._taken_back} | {
            c.part for c in winners if c.is_staged
        }
        if not parts:
            return
        winners = [cover for cover in winners if cover.part in parts]
        swapped, covers = f"IN ({dialect.texts(sorted(parts))})", dialect.table(side.name)
        if any(cover.part in parts for cover in self._stored):
            edits.delete(side, f"{_PART} {swapped}")
        edits.add(
            side,
            [
                (c.part, o.rank, o.writer, o.path, o.label, commit if c.is_staged else 0)
                for c, o in ((cover, cover.origin) for cover in winners)
            ],
        )
        if self._target.table:
            condition = f"{self._bounds(parts)} AND {self._part} {swapped}"
            if not all(cover.is_staged for cover in winners):
                condition += f""" AND {self._part} || {self._label(table)} NOT IN (
                    SELECT {_PART} || {_LABEL} FROM {covers}
                    WHERE {_PART} {swapped} AND {COMMIT} = 0)"""
            edits.delete(table, condition, ROWS)
        rows = self.change.staged.sql
        if sum(cover.is_staged for cover in winners) < len(self._staged):
            rows += f""" WHERE {self._part} || {RANK} IN (
                SELECT __c.{_PART} || __c.{RANK} FROM {covers} AS __c
                WHERE __c.{COMMIT} = {commit})"""
        edits.insert(table, self._shared(table), rows)


def _mark(cover: Cover) -> object:
    return cover.part, cover.place, cover.origin.label
