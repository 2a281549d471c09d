"""`snapshot: true`: each delivery is the whole table, as it was at one time."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from bqfeed.columns.own import LINE, RANK, ROWS, VALID_FROM, VALID_TO
from bqfeed.errors import Error
from bqfeed.ports import FILE, Warehouse
from bqfeed.schema import Field, Table, find
from bqfeed.writing.modes.keyed import Keyed
from bqfeed.writing.modes.mode import Change, Mode, Vacancy
from bqfeed.writing.modes.whole import Replace

if TYPE_CHECKING:
    from bqfeed.writing.edits import Edits
    from bqfeed.writing.target import Target

_TIME, _COUNT = "_bqfeed_time", "_bqfeed_count"
_FROM, _TO = "_bqfeed_from", "_bqfeed_to"


def _latest_first(keyed: Keyed) -> str:
    """Of the rows that one delivery has for a key."""
    return ", ".join(f"{name} DESC" for name in (*keyed.sequence, FILE, LINE))


class SnapshotMerge(Replace):
    words = "Makes the keys of {} all of"

    def run(self, edits: Edits, table: Table, side: Table | None) -> None:
        keyed, staged = Keyed(self._target, self.change, self._dialect), self.change.staged
        rows = self._dialect.first_of_each(keyed.changes, keyed.groups, _latest_first(keyed))
        edits.fill(
            table, staged if self.change.has_distinct_keys else replace(staged, sql=f"({rows})")
        )


class Shot(NamedTuple):
    """One delivery. Its time is text that sorts."""

    time: str
    rank: str
    rows: int
    # The number of its first file, if it is staged.
    number: int | None = None


class SnapshotHistory(Mode):
    """The side table lists the deliveries' times. A delivery holds from its own until the next."""

    words = "Keeps the history of the snapshots in {} in"
    takes_deliveries = has_periods = True
    side = "snapshots"

    def __init__(self, target: Target, change: Change, warehouse: Warehouse) -> None:
        super().__init__(target, change, warehouse)
        self._type, self._stored = self._type_of_times(), list[Shot]()
        if target.side and not target.is_rebuilt:
            side = self._dialect.table(target.side.name)
            rows: list[Any] = warehouse.select(f"SELECT {_TIME}, {RANK}, {_COUNT} FROM {side}")
            self._stored = sorted(Shot(*row) for row in rows)
        # A name that is used again has several, of which the latest is the file's.
        self._latest = {shot.rank: shot for shot in self._stored}
        ranks = {each.rank for each in (*change.withdrawn, *change.earlier)}
        self._withdrawn = {shot.time for rank, shot in self._latest.items() if rank in ranks}
        self._staged = self._shots()
        standing = (shot for shot in self._stored if shot.time not in self._withdrawn)
        # Of two for one time, the later name or the later reading wins.
        both = sorted([*standing, *self._staged], key=lambda shot: shot[:2])
        self._all = list({shot.time: shot for shot in both}.values())

    def _type_of_times(self) -> str:
        table = None if self._target.is_rebuilt else self._target.table
        if field := find(table.fields if table else (), VALID_FROM):
            if field.type not in ("DATE", "DATETIME", "TIMESTAMP"):
                hint = "Write the snapshots to another table, or `bqfeed redo` this one."
                raise Error(f"valid_from is {field.type}, and so cannot hold times.", hint=hint)
            return field.type
        time = next((origin.time for origin in self.change.origins.values()), None)
        if isinstance(time, dt.datetime):
            return "TIMESTAMP" if time.tzinfo else "DATETIME"
        return "DATE" if time else "TIMESTAMP"

    def period_type(self) -> str:
        return self._type

    def _spelled(self, time: dt.date) -> str:
        if not isinstance(time, dt.datetime):
            time = dt.datetime.combine(time, dt.time())
        time = time.astimezone(dt.UTC).replace(tzinfo=None) if time.tzinfo else time
        return str(time.date()) if self._type == "DATE" else time.isoformat(" ", "microseconds")

    def _shots(self) -> list[Shot]:
        shots: dict[str, Shot] = {}
        for number, origin in sorted(self.change.origins.items()):
            rows, known = self.change.staged.counts.get(number, 0), self._latest.get(origin.rank)
            assert origin.time
            time = known.time if known and origin.is_read_again else self._spelled(origin.time)
            first = shots.get(origin.rank, Shot(time, origin.rank, 0, number))
            shots[origin.rank] = first._replace(time=max(time, first.time), rows=first.rows + rows)
        return list(shots.values())

    def vacancy(self) -> Vacancy:
        """A delivery that loses one of its parts is read again without it."""
        ranks = {each.rank for each in self.change.withdrawn} - {s.rank for s in self._staged}
        return Vacancy("", ranks, takes=lambda rank, _: rank in ranks)

    def neighbours(self) -> Iterator[tuple[Shot, Shot]]:
        """Each two that follow one another, of which at least one is staged."""
        return (pair for pair in pairwise(self._all) if any(s.number is not None for s in pair))

    def side_fields(self) -> tuple[Field, ...]:
        return Field(_TIME, "STRING"), Field(RANK, "STRING"), Field(_COUNT, "INT64")

    def _literal(self, time: str | None) -> str:
        return self._dialect.cast(self._dialect.text(time) if time else "NULL", self._type)

    def run(self, edits: Edits, table: Table, side: Table | None) -> None:
        assert side
        dialect, keyed = self._dialect, Keyed(self._target, self.change, self._dialect)
        ends = {
            shot.time: after and after.time for shot, after in pairwise([*self._all, None]) if shot
        }
        new = [shot for shot in self._all if shot.number is not None]
        if not (touched := sorted({shot.time for shot in new} | self._withdrawn)):
            return
        names = [
            name for name in self._shared(table) if name.strip('"`') not in self._target.reserved
        ]
        columns, pieces = ", ".join(names), []
        if new:
            rows = dialect.first_of_each(keyed.changes, [*keyed.groups, RANK], _latest_first(keyed))
            periods = " UNION ALL ".join(
                f"SELECT {dialect.text(s.rank)} AS {RANK}, {self._literal(s.time)} AS {_FROM},"
                f" {self._literal(ends[s.time])} AS {_TO}"
                for s in new
            )
            pieces.append(
                f"""SELECT {columns}, {_FROM}, {_TO}
                FROM ({rows}) AS __s JOIN ({periods}) AS __p USING ({RANK})"""
            )
        reached = f"""{dialect.any_row(table, ROWS)}
            AND ({VALID_TO} IS NULL OR {VALID_TO} >= {self._literal(touched[0])})"""
        if self._target.table:
            pieces += self._stored_pieces(
                table, columns, reached, {s.time: ends[s.time] for s in new}
            )
        versions = edits.keep(self._joined(" UNION ALL ".join(pieces), keyed.groups, names))
        if self._target.table:
            edits.delete(table, reached, ROWS)
            edits.delete(side, f"{_TIME} IN ({dialect.texts(touched)})")
        periods_of = {dialect.name(VALID_FROM): _FROM, dialect.name(VALID_TO): "_bqfeed_end"}
        edits.insert(table, {name: name for name in names} | periods_of, versions)
        if new:
            edits.add(side, [shot[:3] for shot in new])

    def _stored_pieces(
        self, table: Table, columns: str, reached: str, new: dict[str, str | None]
    ) -> Iterator[str]:
        """Queries for what is left of the stored versions, outside the new deliveries' periods."""
        left = [shot.time for shot in self._stored if shot.time not in self._withdrawn]

        def moved(column: str) -> str:
            """What began or ended with a withdrawn delivery does so with the next."""
            cases = " ".join(
                f"WHEN {self._literal(time)}"
                f" THEN {self._literal(next((t for t in left if t > time), None))}"
                for time in self._withdrawn
            )
            return f"CASE {column} {cases} ELSE {column} END" if cases else column

        stored = f"""(
            SELECT {columns}, {moved(VALID_FROM)} AS {_FROM}, {moved(VALID_TO)} AS {_TO}
            FROM {self._dialect.table(table.name)} AS {ROWS} WHERE {reached})"""
        lows, highs = [None, *new.values()], [*new, None]
        for number, (low, high) in enumerate(zip(lows, highs, strict=True)):
            if number and low == high:
                continue
            start = f"GREATEST({_FROM}, {self._literal(low)})" if low else _FROM
            end = (
                f"LEAST(COALESCE({_TO}, {self._literal(high)}), {self._literal(high)})"
                if high
                else _TO
            )
            yield f"""
                SELECT {columns}, {start} AS {_FROM}, {end} AS {_TO} FROM {stored} AS __t
                WHERE __t.{_FROM} IS NOT NULL AND COALESCE({start} < {end}, TRUE)"""

    def _joined(self, pieces: str, keys: list[str], names: list[str]) -> str:
        """A query that makes one version of the pieces that touch and have the same values."""
        dialect, key = self._dialect, ", ".join(keys)
        row = dialect.to_json(dialect.struct((f"c{at}", name) for at, name in enumerate(names)))
        in_order = f"PARTITION BY {key} ORDER BY {_FROM}"
        marked = f"""
            SELECT *, COALESCE(LAG({_TO}) OVER ({in_order}) = {_FROM}
                AND LAG({row}) OVER ({in_order}) = {row}, FALSE) AS _bqfeed_goes_on
            FROM ({pieces}) AS __p"""
        numbered = f"""
            SELECT *, SUM(CASE WHEN _bqfeed_goes_on THEN 0 ELSE 1 END)
                OVER ({in_order}) AS _bqfeed_version
            FROM ({marked}) AS __m"""
        return f"""
            SELECT * FROM (
                SELECT *, FIRST_VALUE({_TO}) OVER (
                    PARTITION BY {key}, _bqfeed_version ORDER BY {_FROM} DESC) AS _bqfeed_end
                FROM ({numbered}) AS __n) AS __v
            WHERE NOT _bqfeed_goes_on"""
