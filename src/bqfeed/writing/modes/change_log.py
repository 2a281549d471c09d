"""Modes in which a key's row depends on more than its latest change.

History keeps every version, and a change that leaves a column unchanged takes its value from the
one before. So the side table logs the changes, and each key that a batch touches is worked out
again from its log, which is the same in whatever order the changes came.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from bqfeed.columns.own import (
    CHANGED_AT,
    COMMIT,
    IS_DELETE,
    LINE,
    RANK,
    UNCHANGED,
    VALID_FROM,
    VALID_TO,
)
from bqfeed.headers import key_of
from bqfeed.schema import Field, Table, find
from bqfeed.writing.modes.merge import Merge, has_value, later, of

if TYPE_CHECKING:
    from bqfeed.writing.edits import Edits


_LIFE = "_bqfeed_life"


class _ChangeLog(Merge):
    keeps_log = True

    def _touches_other_keys(self) -> bool:
        return bool(self.change.earlier or self.change.withdrawn)

    def _apply(self, edits: Edits, table: Table, side: Table) -> None:
        dialect, keyed, change = self._dialect, self._keyed, self.change
        log, keys = dialect.table(side.name), ", ".join(keyed.keys)
        outgrown = " OR ".join(
            f"{COMMIT} = {e.commit} AND {RANK} = {dialect.text(e.rank)}" for e in change.earlier
        )
        also = f"UNION DISTINCT SELECT {keys} FROM {log} WHERE {outgrown}" if outgrown else ""
        touched = edits.keep(f"SELECT DISTINCT {keys} FROM {keyed.changes} {also}")
        if self._target.table:
            self._take_over(edits, table, side, touched)
        if outgrown:
            edits.delete(side, outgrown)
        own = {LINE: LINE, IS_DELETE: IS_DELETE, COMMIT: str(change.commit)}
        edits.insert(side, self._shared(side) | own, keyed.changes)

        changes = (
            f"(SELECT * FROM {log} AS __t WHERE {self._among(touched, '__t')} AND {COMMIT} IS NOT"
            " NULL)"
        )
        if self._target.table:
            self._delete(edits, table, touched)
        self._rebuild(edits, table, side, changes)

    def _rebuild(self, edits: Edits, table: Table, side: Table, changes: str) -> None:
        """Insert the rows that these logged changes make."""
        raise NotImplementedError

    @property
    def _order(self) -> list[str]:
        return [*self._keyed.sequence, RANK, COMMIT, LINE]

    def _sorted(self, direction: str) -> str:
        nulls = "FIRST" if direction == "ASC" else "LAST"
        return ", ".join(f"{name} {direction} NULLS {nulls}" for name in self._order)

    def _among(self, keys: str, alias: str) -> str:
        return (
            f"{self._bounds(alias)} AND EXISTS (SELECT 1 FROM {keys} AS __k WHERE"
            f" {self._keyed.same_key('__k', alias)})"
        )

    def _latest(self, rows: str, group: list[str]) -> str:
        return self._dialect.first_of_each(rows, group, self._sorted("DESC"))

    def _take_over(self, edits: Edits, table: Table, side: Table, touched: str) -> None:
        """Log the rows that came by other means, or from a merge that kept no log."""
        dialect, keyed = self._dialect, self._keyed
        log = dialect.table(side.name)
        unlogged = edits.keep(
            f"""
            SELECT * FROM {dialect.table(table.name)} AS __t
            WHERE {dialect.any_row(table, "__t")} AND {self._among(touched, "__t")} AND NOT EXISTS (
                SELECT 1 FROM {log} AS __c WHERE {self._bounds("__c")}
                    AND {keyed.same_key("__c", "__t")} AND __c.{COMMIT} IS NOT NULL)"""
        )
        marker = (
            f"(SELECT * FROM {log} AS __c WHERE {self._bounds('__c')} AND __c.{COMMIT} IS NULL)"
        )
        values = {name: f"__m.{name}" for name in keyed.sequence}
        values |= {
            dialect.name(f.name): f"__t.{dialect.name(f.name)}"
            for f in table.fields
            if find(side.fields, f.name)
        }
        values |= {
            RANK: f"COALESCE(__m.{RANK}, {self._rank_of_row(table)})",
            COMMIT: "0",
            LINE: "1",
            IS_DELETE: "FALSE",
        }
        if self.has_periods:
            values[self._clock] = f"COALESCE(__t.{VALID_FROM}, {values.get(self._clock, 'NULL')})"
        rows = f"{unlogged} AS __t LEFT JOIN {marker} AS __m ON {keyed.same_key('__m', '__t')}"
        edits.insert(side, values, rows)
        if self.has_periods:
            # A version that ends with none to follow it was deleted.
            ended = f"""{rows} WHERE __t.{VALID_TO} IS NOT NULL AND NOT EXISTS (
                SELECT 1 FROM {unlogged} AS __n
                WHERE {keyed.same_key("__n", "__t")} AND __n.{VALID_FROM} = __t.{VALID_TO})"""
            edits.insert(
                side,
                values | {self._clock: f"__t.{VALID_TO}", LINE: "0", IS_DELETE: "TRUE"},
                ended,
            )

    @property
    def _clock(self) -> str:
        return (
            self._dialect.name(CHANGED_AT) if self._target.has_envelope else self._keyed.sequence[0]
        )

    def _given(self, table: Table) -> dict[Field, str]:
        """For each column that a change may leave as it was, whether the change gives it."""
        dialect, target, given = self._dialect, self._target, {}
        for field in self.change.plan.fields:
            key, tests = key_of(field.name), []
            if target.options.ignore_null_updates:
                tests.append(has_value(dialect.name(field.name), field))
            if getattr(target.options, "envelope", None) == "debezium":
                tests.append(f"STRPOS(COALESCE({UNCHANGED}, ''), {dialect.text(f',{key},')}) = 0")
            if (
                tests
                and find(table.fields, field.name)
                and key not in (*target.keys, *target.sequence)
            ):
                given[field] = " AND ".join(tests)
        return given

    def _versions(self, changes: str, table: Table) -> tuple[str, dict[str, str]]:
        """The changes with their unchanged values filled in, and how to read each column."""
        dialect, values = self._dialect, self._shared(table)
        if not (given := self._given(table)):
            return changes, values
        keys = ", ".join(self._keyed.keys)
        so_far = f"ORDER BY {self._sorted('ASC')} ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
        carried = []
        for number, (field, condition) in enumerate(given.items()):
            # In a struct, a NULL that was given is told from one that was not.
            boxed = dialect.struct([("v", dialect.name(field.name))])
            carried.append(f"""
                LAST_VALUE(CASE WHEN NOT {IS_DELETE} AND {condition} THEN {boxed} END IGNORE NULLS)
                OVER (PARTITION BY {keys}, {_LIFE} {so_far}) AS _bqfeed_{number}""")
            value = f"_bqfeed_{number}.v"
            values[dialect.name(field.name)] = (
                f"COALESCE({value}, {dialect.null(field)})" if field.repeated else value
            )
        # A delete starts a new life, which inherits nothing.
        lives = f"""SELECT *, SUM(CASE WHEN {IS_DELETE} THEN 1 ELSE 0 END)
            OVER (PARTITION BY {keys} {so_far}) AS {_LIFE} FROM {changes}"""
        return f"(SELECT *, {', '.join(carried)} FROM ({lives}))", values


class PatchingMerge(_ChangeLog):
    def _rebuild(self, edits: Edits, table: Table, side: Table, changes: str) -> None:
        versions, values = self._versions(changes, table)
        keyed = self._keyed
        edits.insert(
            table,
            values,
            f"({self._latest(versions, keyed.keys)}) WHERE NOT {IS_DELETE}",
        )
        # Nothing before a delete, or before a change that gives every column, can count again.
        is_whole = " AND ".join(["TRUE", *self._given(table).values()])
        wholes = edits.keep(
            self._latest(f"(SELECT * FROM {changes} WHERE {IS_DELETE} OR {is_whole})", keyed.keys)
        )
        self._delete(edits, side, wholes, later(of("__k", self._order), of("__t", self._order)))


class History(_ChangeLog):
    words = "Keeps the history of the changes in {} in"
    has_periods = True

    def _rebuild(self, edits: Edits, table: Table, side: Table, changes: str) -> None:
        versions, values = self._versions(changes, table)
        keyed, name = self._keyed, self._dialect.name
        distinct = self._latest(versions, [*keyed.keys, *keyed.sequence, self._clock])
        rows = f"""(
            SELECT *, LEAD({self._clock}) OVER (
                PARTITION BY {", ".join(keyed.keys)} ORDER BY {self._sorted("ASC")}
            ) AS _bqfeed_until
            FROM ({distinct})) WHERE NOT {IS_DELETE}"""
        periods = {VALID_FROM: self._clock, VALID_TO: "_bqfeed_until"}
        edits.insert(
            table,
            values | {name(key): periods[key] for key in sorted(self._target.reserved)},
            rows,
        )
