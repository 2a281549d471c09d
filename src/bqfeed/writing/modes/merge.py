"""Mode merge: for each key, the change that is latest by sequence, then by path, then by line.

A change is applied only if nothing later is known of its key. A live row tells its own order by
its sequence columns and _source_file; what it cannot tell, such as a delete, is in the side table.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from bqfeed.columns.own import COMMIT, IS_DELETE, LINE, RANK, SOURCE_FILE
from bqfeed.headers import key_of
from bqfeed.ports import FILE, Warehouse
from bqfeed.ranks import is_of_query, text_in
from bqfeed.schema import Field, Table, find
from bqfeed.writing.at_hand import nearest
from bqfeed.writing.modes.keyed import Keyed, later, of, side_fields
from bqfeed.writing.modes.mode import Change, Earlier, Mode, Span, Vacancy, comparable
from bqfeed.writing.pruning import within
from bqfeed.writing.sources import Origin

if TYPE_CHECKING:
    from bqfeed.writing.edits import Edits
    from bqfeed.writing.target import Target


_BOUNDABLE = ("INT64", "STRING", "NUMERIC", "DATE", "DATETIME", "TIMESTAMP")
_MOST_KEYS_NAMED = 10_000
# BigQuery bills at least 10 MB for a query, so a small table is not worth another.
_WORTH_PRUNING = 100 << 20


class Merge(Mode):
    words = "Merges the changes in {} into"
    is_keyed = takes_distinct_keys = True
    side = "order"

    def __init__(self, target: Target, change: Change, warehouse: Warehouse) -> None:
        super().__init__(target, change, warehouse)
        self._keyed = Keyed(target, change, self._dialect)
        key = find(change.plan.fields, change.name_of(target.keys[0], "primary_key"))
        self._key_type = key.type if key and key.type_text in _BOUNDABLE else ""

    def spans(self) -> dict[int, Span]:
        return self._spans

    @cached_property
    def _spans(self) -> dict[int, Span]:
        if not (type := self._key_type):
            return {}
        name = self.change.name_of(self._target.keys[0], "primary_key")
        with nearest(self.change.staged, self._warehouse, types={type}) as near:
            dialect = near.dialect
            ends = (dialect.as_text(f"{end}({dialect.name(name)})", type) for end in ("MIN", "MAX"))
            found = near.select(
                f"SELECT {FILE}, {', '.join(ends)} FROM {near.rows} GROUP BY {FILE}"
            )
        return {number: Span(type, low, high) for number, low, high in found}

    @cached_property
    def _ends(self) -> list[str]:
        """Constant bounds let an engine skip blocks. A key never changes, so they miss no row."""
        if not self._target.table or self._touches_other_keys():
            return []
        texts = [end for span in self._spans.values() for end in span[1:]]
        texts.sort(key=partial(comparable, self._key_type))
        return [
            self._dialect.cast(self._dialect.text(end), self._key_type)
            for end in texts[:1] + texts[-1:]
        ]

    def _touches_other_keys(self) -> bool:
        return bool(self.change.withdrawn)

    def _keys_of(self, earlier: Sequence[Earlier], *columns: str) -> str:
        """A query for the keys in whose rows, or deletes, these files have a say."""
        dialect, table, side = self._dialect, self._target.table, self._target.side_by_key()
        assert table
        names = ", ".join((*self._keyed.keys, *columns))
        ranks, labels = (
            dialect.texts(e.rank for e in earlier),
            dialect.texts(e.label for e in earlier),
        )
        select = f"SELECT {names} FROM {dialect.table(side.name)} AS __t WHERE {RANK} IN ({ranks})"
        if find(table.fields, SOURCE_FILE) and (not columns or self._has_sequence(table)):
            select += f""" UNION ALL SELECT {names} FROM {dialect.table(table.name)} AS __t
                WHERE {dialect.any_row(table, "__t")} AND {SOURCE_FILE} IN ({labels})"""
        return select

    def vacancy(self) -> Vacancy:
        if not (self.change.withdrawn and self._target.side):
            return super().vacancy()
        key, type = self._keyed.keys[0], self._key_type
        keys = f"({self._keys_of(self.change.withdrawn)}) AS __k"
        text = self._dialect.as_text(key, type) if type else "''"
        found: list[Any] = self._warehouse.select(
            f"SELECT DISTINCT {text} FROM {keys} LIMIT {_MOST_KEYS_NAMED + 1}"
        )
        if len(found) <= _MOST_KEYS_NAMED:
            return Vacancy(type, [text for (text,) in found])
        ends = (self._dialect.as_text(f"{end}({key})", type) for end in ("MIN", "MAX"))
        span: Any = self._warehouse.select(f"SELECT {', '.join(ends)} FROM {keys}")[0]
        return Vacancy(type, span, are_all=False)

    def rivals(self) -> list[tuple[int, Origin]]:
        side, top = self._target.side, self._target.memory.top
        is_late = not top or any(origin.rank < top for origin in self.change.origins.values())
        if self._keyed.sequence or not (side and is_late) or self._target.is_rebuilt:
            return []
        stored = self._dialect.table(self._target.side_by_key().name)
        found: list[Any] = self._warehouse.select(f"""
            SELECT DISTINCT __s.{FILE}, __t.{RANK}
            FROM {self.change.staged.sql} AS __s JOIN {stored} AS __t
                ON {self._keyed.same_key("__t", "__s")}
            WHERE {self._bounds("__t")} AND __t.{RANK} > __s.{RANK} ORDER BY 1, 2""")
        ranks = ((number, rank) for number, rank in found if not is_of_query(rank))
        return [(number, Origin(rank, path=text_in(rank))) for number, rank in ranks]

    def outdone(self) -> list[tuple[int, str]]:
        """Rewritten files whose last word on a key loses to their earlier version, and the key."""
        dialect, keyed, change = self._dialect, self._keyed, self.change
        numbers = {origin.path: number for number, origin in change.origins.items()}
        if not (change.revised and keyed.sequence and self._target.side):
            return []
        key = dialect.to_json(dialect.struct((n.strip('"`'), f"__s.{n}") for n in keyed.keys))
        newest = ", ".join(f"{name} DESC" for name in keyed.sequence)
        found: list[Any] = []
        for revised in change.revised:
            own = f"(SELECT * FROM {change.staged.sql} WHERE {FILE} = {numbers[revised.path]})"
            found += self._warehouse.select(f"""
                SELECT __s.{FILE}, {key}
                FROM ({dialect.first_of_each(own, keyed.groups, newest)}) AS __s
                JOIN ({self._keys_of([revised], *keyed.sequence)}) AS __k
                    ON {keyed.same_key("__k", "__s")}
                WHERE {later(of("__k", keyed.sequence), of("__s", keyed.sequence))}
                ORDER BY 2 LIMIT 1""")
        return found

    def _bounds(self, alias: str) -> str:
        return (
            f"{alias}.{self._keyed.keys[0]} BETWEEN {' AND '.join(self._ends)}"
            if self._ends
            else "TRUE"
        )

    def _where(self, table: Table) -> str:
        """Constants that leave unread the rows of __t that have none of the changed keys."""
        partitions = self._partitions if table.name == self._target.name else "TRUE"
        return f"{self._bounds('__t')} AND {self._dialect.any_row(table, '__t')} AND {partitions}"

    @cached_property
    def _partitions(self) -> str:
        """A DELETE bills every column of each partition that it may change; this look, only two."""
        table, dialect = self._target.table, self._dialect
        if not (table and table.partitioning and table.size >= _WORTH_PRUNING):
            return "TRUE"
        stored = {key_of(field.name): field.type for field in table.fields}
        placing = (f for f in self.change.plan.fields if key_of(f.name) in self._target.layout)
        if self._touches_other_keys() or any(stored.get(key_of(f.name)) != f.type for f in placing):
            return "TRUE"
        name, unit = table.partitioning.column, table.partitioning.unit
        column, type = f"__t.{dialect.name(name)}", stored[key_of(name)]
        found: list[Any] = self._warehouse.select(f"""
            SELECT DISTINCT {dialect.as_text(dialect.truncate(column, type, unit), type)}
            FROM {dialect.table(table.name)} AS __t JOIN {self.change.staged.sql} AS __s
                ON {self._keyed.same_key("__t", "__s")}
            WHERE {self._bounds("__t")} AND {dialect.any_row(table, "__t")}""")
        return within(dialect, column, type, unit, [text for (text,) in found])

    def side_fields(self) -> tuple[Field, ...]:
        return side_fields(self._target, self.change.plan.fields)

    def _has_sequence(self, table: Table) -> bool:
        keys = {key_of(field.name) for field in table.fields}
        return bool(self._target.sequence) and keys.issuperset(self._target.sequence)

    def _tells_its_order(self, table: Table) -> bool:
        return (
            self._has_sequence(table)
            and self.change.ranks_by_path
            and bool(self._target.source_column)
        )

    def _rank_of_row(self, table: Table) -> str:
        """`ranks.rank` of the path in __t._source_file."""
        if not self._tells_its_order(table):
            return "''"
        dialect, path = self._dialect, f"__t.{SOURCE_FILE}"
        padded = dialect.substitute(path, "([0-9]+)", "0" * 20 + r"\1")
        natural = dialect.substitute(padded, "0*([0-9]{20,})", r"\1")
        return f"COALESCE({natural} || CHR(9) || {path}, '')"

    def _delete(self, edits: Edits, table: Table, keys: str, condition: str = "TRUE") -> None:
        edits.delete(
            table,
            f"""{self._where(table)} AND EXISTS (
                SELECT 1 FROM {keys} AS __k
                WHERE {self._keyed.same_key("__k", "__t")} AND {condition})""",
        )

    def _take_back(self, edits: Edits, table: Table, side: Table) -> None:
        """Remove what is left of a query's earlier results."""
        dialect = self._dialect
        is_earlier = f"{RANK} IN ({dialect.texts(e.rank for e in self.change.earlier)})"
        edits.delete(
            table,
            f"""{dialect.any_row(table, "__t")} AND EXISTS (
                SELECT 1 FROM {dialect.table(side.name)} AS __k
                WHERE {self._keyed.same_key("__k", "__t")} AND __k.{is_earlier})""",
        )
        edits.delete(side, is_earlier)

    def run(self, edits: Edits, table: Table, side: Table | None) -> None:
        assert side
        change, keyed = self.change, self._keyed
        if change.demoted:
            edits.update(side, {RANK: "''"}, f"{RANK} IN ({self._dialect.texts(change.demoted)})")
        if change.withdrawn and self._target.side:
            vacated = edits.keep(self._keys_of(change.withdrawn))
            for stored in (table, side):
                self._delete(edits, stored, vacated)
            if helpers := ", ".join(map(str, change.helpers)):
                keyed.changes = edits.keep(f"""
                    SELECT * FROM {keyed.changes} AS __s WHERE {FILE} NOT IN ({helpers})
                    UNION ALL SELECT * FROM {keyed.changes} AS __s WHERE {FILE} IN ({helpers})
                        AND EXISTS (SELECT 1 FROM {vacated} AS __k
                            WHERE {keyed.same_key("__k", "__s")})""")
        self._apply(edits, table, side)

    def _apply(self, edits: Edits, table: Table, side: Table) -> None:
        keyed = self._keyed
        if self.change.earlier and self._target.side and not self._target.step.files:
            self._take_back(edits, table, side)
        if self.change.has_distinct_keys and not self._target.table:
            return self._fill(edits, table, side)
        # Files are numbered in the order of their ranks, and numbers sort quicker.
        newest_first = ", ".join(f"{name} DESC" for name in (*keyed.sequence, FILE, LINE))
        line = LINE if self.change.staged.order else ""
        firsts = self._dialect.first_of_each(keyed.changes, keyed.groups, newest_first, line)
        rivals, count = self._rivals(table, side), self.change.staged.rows or 0
        # Each statement is a wait, and a few changes are quicker to work out again than to keep.
        is_small = count <= self._warehouse.rows_worth_a_query
        won = f"({firsts})" if is_small else edits.keep(firsts)
        if rivals:
            selects = " UNION ALL ".join(self._keys_beaten_by(*rival, won) for rival in rivals)
            beaten = f"({selects})" if is_small else edits.keep(selects)
            standing = f"""
                SELECT * FROM {won} AS __s WHERE NOT EXISTS (
                    SELECT 1 FROM {beaten} AS __b WHERE {keyed.same_key("__b", "__s")})"""
            won = edits.keep(standing) if is_small else f"({standing})"
        if self._target.table:
            self._delete(edits, table, won)
        edits.insert(table, self._shared(table), f"{won} WHERE NOT {IS_DELETE}")
        if self._target.side:
            self._delete(edits, side, won)
        return self._note_order(
            edits, side, f"{won} WHERE {IS_DELETE if self._tells_its_order(table) else 'TRUE'}"
        )

    def _fill(self, edits: Edits, table: Table, side: Table) -> None:
        """A new table, from changes of which no two have one key."""
        change, changes, staged = self.change, self._keyed.changes, self.change.staged
        deletes = f"{changes} WHERE {IS_DELETE}"
        has_deletes = change.is_delete != "FALSE" and self._warehouse.select(
            f"SELECT 1 FROM {deletes} LIMIT 1"
        )
        if not self._tells_its_order(table):
            self._note_order(edits, side, changes)
        elif has_deletes:
            self._note_order(edits, side, deletes)
        live = f"(SELECT * FROM {changes} WHERE NOT {IS_DELETE})"
        edits.fill(table, replace(staged, sql=live) if has_deletes else staged)

    def _note_order(self, edits: Edits, side: Table, changes: str) -> None:
        names = (*self._keyed.keys, *self._keyed.sequence, RANK, LINE, IS_DELETE)
        edits.insert(
            side, {name: name for name in names} | {COMMIT: str(self.change.commit)}, changes
        )

    def _rivals(self, table: Table, side: Table) -> list[tuple[Table, str]]:
        """Where a later change may be stored, each with the condition that one is later."""
        stored, staged = of("__t", self._keyed.sequence), of("__s", self._keyed.sequence)
        rivals = []
        # With no sequence, a query's result is later than all that is stored.
        is_latest = not staged and all(is_of_query(o.rank) for o in self.change.origins.values())
        if self._target.side and not is_latest:
            rivals.append((side, later([*stored, f"__t.{RANK}"], [*staged, f"__s.{RANK}"])))
        if self._target.table and self._has_sequence(table):
            is_tie = " AND ".join(map(" = ".join, zip(stored, staged, strict=True)))
            by_rank = f"{self._rank_of_row(table)} > __s.{RANK}"
            is_later = f"CASE WHEN {is_tie} THEN {by_rank} ELSE {later(stored, staged)} END"
            # The plain comparison lets an engine skip the blocks that are all older.
            rivals.append((table, f"{stored[0]} >= {staged[0]} AND {is_later}"))
        return rivals

    def _keys_beaten_by(self, table: Table, is_later: str, changes: str) -> str:
        keyed = self._keyed
        return f"""
            SELECT {", ".join(of("__s", keyed.keys))}
            FROM {changes} AS __s JOIN {self._dialect.table(table.name)} AS __t
                ON {keyed.same_key("__t", "__s")}
            WHERE {self._where(table)} AND {is_later}"""
