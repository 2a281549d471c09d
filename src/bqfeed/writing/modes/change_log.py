"""Modes in which a key's row depends on more than its latest change.

History keeps every version, and a change that leaves a column unchanged takes its value from the
one before. So the side table logs each change's order and which columns it gave, and the table
has the values. Each key that a batch touches is worked out again from both, which comes to the
same in whatever order the changes came. A logged change whose row is gone counts as a delete.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bqfeed.columns.own import (
    CHANGED_AT,
    COMMIT,
    GIVEN,
    IS_DELETE,
    LINE,
    RANK,
    SOURCE_FILE,
    VALID_FROM,
    VALID_TO,
)
from bqfeed.schema import Field, Table, find
from bqfeed.writing.modes.keyed import later, of
from bqfeed.writing.modes.merge import Merge
from bqfeed.writing.modes.mode import Earlier
from bqfeed.writing.modes.patches import ALL, Patches

if TYPE_CHECKING:
    from bqfeed.writing.edits import Edits

_NTH = "_bqfeed_nth"


class _ChangeLog(Merge):
    keeps_log = True
    takes_distinct_keys = False

    def _touches_other_keys(self) -> bool:
        return bool(self.change.earlier or self.change.withdrawn)

    @property
    def _placing(self) -> list[str]:
        """The columns of a change that the log keeps, after its key."""
        return self._keyed.sequence

    @property
    def _order(self) -> list[str]:
        return [*self._placing, RANK, COMMIT, LINE]

    def _sorted(self, direction: str) -> str:
        nulls = "FIRST" if direction == "ASC" else "LAST"
        return ", ".join(f"{name} {direction} NULLS {nulls}" for name in self._order)

    def _latest(self, rows: str, group: list[str]) -> str:
        return self._dialect.first_of_each(rows, self._keyed.grouped(group), self._sorted("DESC"))

    def _values(self, table: Table) -> list[Field]:
        """The columns that only the table has."""
        logged = {*self._keyed.keys, *self._placing}
        fields = (find(table.fields, field.name) for field in self.change.staged.fields)
        return [f for f in fields if f and self._dialect.name(f.name) not in logged]

    def _apply(self, edits: Edits, table: Table, side: Table) -> None:
        dialect, keyed, change = self._dialect, self._keyed, self.change
        keys, fields = ", ".join(keyed.keys), self._values(table)
        patches = Patches(self._target, [f for f in fields if f.name != SOURCE_FILE], dialect)
        outgrown = " OR ".join([
            *(f"{COMMIT} = {e.commit} AND {RANK} = {dialect.text(e.rank)}" for e in change.earlier),
            *(f"{RANK} = {dialect.text(each.rank)}" for each in change.withdrawn),
        ])  # fmt: skip
        also = f"UNION DISTINCT SELECT {keys} FROM {dialect.table(side.name)} WHERE {outgrown}"
        touched = edits.keep(
            f"SELECT DISTINCT {keys} FROM {keyed.changes} {also if outgrown else ''}"
        )
        columns = ", ".join((keys, *self._placing, *(dialect.name(f.name) for f in fields), RANK))
        changes = f"""
            SELECT {columns}, {change.commit} AS {COMMIT}, {LINE}, {IS_DELETE},
                {patches.given_by_new()} AS {GIVEN}
            FROM {keyed.changes}"""
        if self._target.table:
            window = f"PARTITION BY {', '.join(keyed.groups)} ORDER BY {self._sorted('ASC')}"
            stored = edits.keep(f"""
                SELECT * FROM (
                    SELECT {columns}, {COMMIT}, {LINE}, {IS_DELETE},
                        {patches.given_by_stored(window)} AS {GIVEN}
                    FROM ({self._stored(edits, table, side, touched)}) AS __l) AS __g
                WHERE NOT ({outgrown or "FALSE"})""")
            changes = f"SELECT * FROM {stored} UNION ALL {self._news(changes, stored, table)}"
            for old in (table, side):
                self._delete(edits, old, touched)
        changes = edits.keep(changes)
        versions, values = patches.filled(changes, ", ".join(keyed.groups), self._sorted("ASC"))
        self._rebuild(edits, table, versions, self._shared(table) | values)
        logged = (*keyed.keys, *self._order, IS_DELETE, GIVEN)
        edits.insert(side, {name: name for name in logged}, f"({self._to_log(edits, changes)})")

    def _rebuild(self, edits: Edits, table: Table, versions: str, values: dict[str, str]) -> None:
        """Insert the rows that these changes make."""
        raise NotImplementedError

    def _to_log(self, edits: Edits, changes: str) -> str:
        """A query for those of the changes that a late one may have to be compared with."""
        raise NotImplementedError

    def _news(self, changes: str, stored: str, table: Table) -> str:
        return changes

    def _among(self, table: Table, keys: str) -> str:
        """What stands after FROM for the rows of these keys, as __t."""
        return f"""{self._dialect.table(table.name)} AS __t
            WHERE {self._where(table)} AND EXISTS (
                SELECT 1 FROM {keys} AS __k WHERE {self._keyed.same_key("__k", "__t")})"""

    def _placing_of_row(self, table: Table) -> dict[str, str]:
        """What the row __t itself says of its order."""
        return {
            n: f"__t.{n}"
            for f in table.fields
            if (n := self._dialect.name(f.name)) in self._placing
        }

    def _pairing(self, table: Table) -> tuple[str, str, str]:
        """Numbers for a logged change and for a row, and what else ties the row __t to __e."""
        return "1", "1", "TRUE"

    def _stored(self, edits: Edits, table: Table, side: Table, touched: str) -> str:
        """A query for the logged changes with their rows' values, and for the unlogged rows."""
        keyed, (nth_logged, nth_row, is_same) = self._keyed, self._pairing(table)
        log = edits.keep(f"SELECT *, {nth_logged} AS {_NTH} FROM {self._among(side, touched)}")
        rows = edits.keep(f"SELECT *, {nth_row} AS {_NTH} FROM {self._among(table, touched)}")
        is_its = f"""{keyed.same_key("__e", "__t")} AND NOT __e.{IS_DELETE}
            AND __e.{_NTH} = __t.{_NTH} AND {is_same}"""
        values = of("__t", [self._dialect.name(field.name) for field in self._values(table)])
        columns = ", ".join((*of("__e", [*keyed.keys, *self._placing]), *values))
        unlogged = f"""(
            SELECT __t.* FROM {rows} AS __t LEFT JOIN {log} AS __e ON {is_its}
            WHERE __e.{_NTH} IS NULL)"""
        return f"""
            SELECT {columns}, __e.{RANK}, COALESCE(__e.{COMMIT}, 0) AS {COMMIT}, __e.{LINE},
                __t.{_NTH} IS NULL AS {IS_DELETE}, __e.{GIVEN}
            FROM {log} AS __e LEFT JOIN {rows} AS __t ON {is_its}
            UNION ALL {self._taken_over(table, side, unlogged, rows)}"""

    def _taken_over(self, table: Table, side: Table, unlogged: str, rows: str) -> str:
        """The changes that stand for rows which came by other means, or by a plain merge."""
        return self._as_changes(table, side, self._placing_of_row(table), unlogged, is_delete=False)

    def _as_changes(
        self, table: Table, side: Table, placing: dict[str, str], rows: str, *, is_delete: bool
    ) -> str:
        dialect = self._dialect
        nulls = {dialect.name(field.name): dialect.null(field) for field in side.fields}
        columns = (
            *of("__t", self._keyed.keys),
            *(placing.get(name, nulls[name]) for name in self._placing),
            *(
                dialect.null(f) if is_delete else f"__t.{dialect.name(f.name)}"
                for f in self._values(table)
            ),
        )
        return f"""
            SELECT {", ".join(columns)}, {"''" if is_delete else self._rank_of_row(table)}, 0,
                {int(not is_delete)}, {str(is_delete).upper()}, {nulls[dialect.name(GIVEN)]}
            FROM {rows} AS __t"""


class PatchingMerge(_ChangeLog):
    def _rebuild(self, edits: Edits, table: Table, versions: str, values: dict[str, str]) -> None:
        edits.insert(
            table, values, f"({self._latest(versions, self._keyed.keys)}) WHERE NOT {IS_DELETE}"
        )

    def _to_log(self, edits: Edits, changes: str) -> str:
        keyed = self._keyed
        columns = ", ".join((*keyed.keys, *self._order, IS_DELETE, GIVEN))
        logged = f"(SELECT {columns} FROM {changes})"
        # Nothing before a delete, or before a change that gives the same columns, can count again.
        # Nor can anything before a change that gives them all.
        ends = f"(SELECT * FROM {logged} WHERE {IS_DELETE} OR {GIVEN} = {ALL})"
        last = edits.keep(self._latest(ends, keyed.keys))
        is_past = later(of("__k", self._order), of("__t", self._order))
        return f"""
            SELECT __t.* FROM ({self._latest(logged, [*keyed.keys, IS_DELETE, GIVEN])}) AS __t
            LEFT JOIN {last} AS __k ON {keyed.same_key("__k", "__t")}
            WHERE NOT COALESCE({is_past}, FALSE)"""


class History(_ChangeLog):
    words = "Keeps the history of the changes in {} in"
    has_periods = True

    @property
    def _clock(self) -> str:
        return (
            self._dialect.name(CHANGED_AT) if self._target.has_envelope else self._keyed.sequence[0]
        )

    @property
    def _placing(self) -> list[str]:
        return list(dict.fromkeys([*self._keyed.sequence, self._clock]))

    def period_type(self) -> str:
        fields = self.change.plan.fields
        return next(f.type for f in fields if self._dialect.name(f.name) == self._clock)

    def _keys_of(self, earlier: Sequence[Earlier], *columns: str) -> str:
        """A version can just go, unless it has taken the place of another file's."""
        if columns:
            return super()._keys_of(earlier, *columns)
        dialect, keys = self._dialect, ", ".join(self._keyed.keys)
        is_theirs = f"{RANK} IN ({dialect.texts(each.rank for each in earlier)})"
        return f"""
            SELECT {keys} FROM {dialect.table(self._target.side_by_key().name)} AS __t
            GROUP BY {", ".join(dict.fromkeys([*self._keyed.keys, *self._placing]))}
            HAVING COUNTIF({is_theirs}) BETWEEN 1 AND COUNT(*) - 1"""

    def _placing_of_row(self, table: Table) -> dict[str, str]:
        own = super()._placing_of_row(table)
        return own | {self._clock: f"COALESCE(__t.{VALID_FROM}, {own.get(self._clock, 'NULL')})"}

    def _shows_order(self, table: Table) -> bool:
        return self._placing_of_row(table).keys() >= {*self._placing}

    def _pairing(self, table: Table) -> tuple[str, str, str]:
        shown, keys = self._placing_of_row(table), ", ".join(self._keyed.groups)
        is_same = " AND ".join(f"__e.{name} = {value}" for name, value in shown.items())
        if self._shows_order(table):
            return "1", "1", is_same
        # Of the versions of one moment, all but the last end at that moment too.
        sequence, grouped = ", ".join(self._keyed.sequence), self._keyed.grouped
        return (
            f"""DENSE_RANK() OVER (PARTITION BY {keys}, {", ".join(grouped(shown))}, {IS_DELETE}
                ORDER BY {sequence})""",
            f"""ROW_NUMBER() OVER (PARTITION BY {keys},
                    {", ".join(grouped(shown, shown.values()))}
                ORDER BY COALESCE({VALID_TO} = {VALID_FROM}, FALSE) DESC)""",
            is_same,
        )

    def _news(self, changes: str, stored: str, table: Table) -> str:
        """Less those that only come again, where the rows of one moment cannot be told apart."""
        if self._shows_order(table):
            return changes
        names = [self._dialect.name(f.name) for f in self._values(table) if f.name != SOURCE_FILE]

        def text(alias: str, columns: list[str]) -> str:
            values = of(alias, [*self._keyed.keys, *columns])
            return self._dialect.to_json(
                self._dialect.struct((f"c{n}", v) for n, v in enumerate(values))
            )

        are_known = (
            f"{text('__s', columns)} IN (SELECT {text('__t', columns)} FROM {stored} AS __t)"
            for columns in (self._placing, [self._clock, *names])
        )
        return f"SELECT * FROM ({changes}) AS __s WHERE NOT ({' AND '.join(are_known)})"

    def _taken_over(self, table: Table, side: Table, unlogged: str, rows: str) -> str:
        # A version that ends with none to follow it was deleted.
        ended = f"""(
            SELECT * FROM {unlogged} AS __t WHERE __t.{VALID_TO} IS NOT NULL AND NOT EXISTS (
                SELECT 1 FROM {rows} AS __n WHERE {self._keyed.same_key("__n", "__t")}
                    AND __n.{VALID_FROM} = __t.{VALID_TO}))"""
        at_end = self._placing_of_row(table) | {self._clock: f"__t.{VALID_TO}"}
        deletes = self._as_changes(table, side, at_end, ended, is_delete=True)
        return f"{super()._taken_over(table, side, unlogged, rows)} UNION ALL {deletes}"

    def _rebuild(self, edits: Edits, table: Table, versions: str, values: dict[str, str]) -> None:
        name, keys = self._dialect.name, ", ".join(self._keyed.groups)
        following = f"OVER (PARTITION BY {keys} ORDER BY {self._sorted('ASC')})"
        # Of the changes at one place in the order, only the last makes a version.
        ties = (f"LEAD({each}) {following} IS NOT DISTINCT FROM {each}" for each in self._placing)
        rows = f"""(
            SELECT *, LEAD({self._clock}) {following} AS _bqfeed_until,
                LEAD({IS_DELETE}) {following} IS NOT NULL AND {" AND ".join(ties)} AS _bqfeed_lost
            FROM {versions}) WHERE NOT ({IS_DELETE} OR _bqfeed_lost)"""
        periods = {VALID_FROM: self._clock, VALID_TO: "_bqfeed_until"}
        edits.insert(
            table, values | {name(key): periods[key] for key in sorted(self._target.reserved)}, rows
        )

    def _to_log(self, edits: Edits, changes: str) -> str:
        return f"SELECT * FROM {changes}"
