"""Changes that give only some of a row's values, and leave the others as they were."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from bqfeed.columns.own import GIVEN, IS_DELETE, UNCHANGED
from bqfeed.dialect import Dialect
from bqfeed.headers import key_of
from bqfeed.schema import Field
from bqfeed.writing.modes.keyed import has_value

if TYPE_CHECKING:
    from bqfeed.writing.target import Target

# In GIVEN: every value, of columns to come too. Otherwise it has their names, each between commas.
ALL = "'*'"
_LIFE = "_bqfeed_life"


class _Leaf(NamedTuple):
    """A value that a change may give by itself: a column, or a member of a struct."""

    path: tuple[str, ...]
    sql: str
    field: Field


class Patches:
    def __init__(self, target: Target, fields: Sequence[Field], dialect: Dialect) -> None:
        """`fields` are the table's columns, less those of the key and the order."""
        self._dialect, self._skips_nulls = dialect, target.options.ignore_null_updates
        self._has_placeholders = getattr(target.options, "envelope", None) == "debezium"
        self._fields = fields if self._skips_nulls or self._has_placeholders else ()
        self._leaves = [leaf for field in self._fields for leaf in self._leaves_of(field)]

    def __bool__(self) -> bool:
        return bool(self._leaves)

    def _is_split(self, field: Field) -> bool:
        return self._skips_nulls and bool(field.fields) and not field.repeated

    def _leaves_of(self, field: Field, outer: _Leaf | None = None) -> Iterator[_Leaf]:
        name, key = self._dialect.name(field.name), key_of(field.name)
        leaf = (
            _Leaf((*outer.path, key), f"{outer.sql}.{name}", field)
            if outer
            else _Leaf((key,), name, field)
        )
        yield leaf
        for member in field.fields if self._is_split(field) else ():
            yield from self._leaves_of(member, leaf)

    def _name(self, leaf: _Leaf) -> str:
        return self._dialect.text(f",{'.'.join(leaf.path)},")

    def _listed(self, conditions: Sequence[str]) -> str:
        names = (
            f"CASE WHEN {condition} THEN {self._name(leaf)} ELSE '' END"
            for leaf, condition in zip(self._leaves, conditions, strict=True)
        )
        return f"CONCAT({', '.join(names)})"

    def _gives(self, leaf: _Leaf) -> str:
        return f"({GIVEN} = {ALL} OR STRPOS({GIVEN}, {self._name(leaf)}) > 0)"

    def given_by_new(self) -> str:
        """What GIVEN is for a change as it was read."""
        if not self:
            return ALL
        unchanged, conditions = f"COALESCE({UNCHANGED}, '')", []
        for leaf in self._leaves:
            tests = [has_value(leaf.sql, leaf.field)] * self._skips_nulls
            if self._has_placeholders:
                tests.append(f"STRPOS({unchanged}, {self._dialect.text(f',{leaf.path[0]},')}) = 0")
            conditions.append(" AND ".join(tests))
        listed = self._listed(conditions)
        return (
            listed
            if self._skips_nulls
            else f"CASE WHEN {unchanged} = '' THEN {ALL} ELSE {listed} END"
        )

    def given_by_stored(self, window: str) -> str:
        """What GIVEN is for a logged change, beside the values that the table has for it.

        A value that differs from the one before counts as given, since a person may have set it.
        """
        if not self:
            return ALL
        conditions = []
        for leaf in self._leaves:
            is_there = has_value(leaf.sql, leaf.field)
            shown = "'struct'" if self._is_split(leaf.field) else self._dialect.to_json(leaf.sql)
            value = f"CASE WHEN {is_there} THEN {shown} ELSE '' END"
            is_new = f"{value} != COALESCE(LAG({value}) OVER ({window}), '')"
            conditions.append(f"COALESCE({self._gives(leaf)}, {is_there}) OR {is_new}")
        is_whole = f"{GIVEN} = {ALL}" if self._skips_nulls else f"COALESCE({GIVEN}, {ALL}) = {ALL}"
        return f"CASE WHEN {is_whole} THEN {ALL} ELSE {self._listed(conditions)} END"

    def filled(self, changes: str, keys: str, order: str) -> tuple[str, dict[str, str]]:
        """The changes with what they leave unchanged filled in, and how to read each column."""
        if not self:
            return changes, {}
        so_far = f"ORDER BY {order} ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
        carried, values = [], {}
        for number, leaf in enumerate(self._leaves):
            # In a struct, a NULL that was given is told from one that was not.
            own = f"{leaf.sql} IS NOT NULL" if self._is_split(leaf.field) else leaf.sql
            carried.append(f"""
                LAST_VALUE(CASE WHEN NOT {IS_DELETE} AND {self._gives(leaf)}
                    THEN {self._dialect.struct([("v", own)])} END IGNORE NULLS)
                OVER (PARTITION BY {keys}, {_LIFE} {so_far}) AS _bqfeed_{number}""")
            values[leaf.path] = f"_bqfeed_{number}.v"
        # A delete starts a new life, which inherits nothing.
        lives = f"""SELECT *, SUM(CASE WHEN {IS_DELETE} THEN 1 ELSE 0 END)
            OVER (PARTITION BY {keys} {so_far}) AS {_LIFE} FROM {changes}"""
        columns = {self._dialect.name(f.name): self._value(f, (), values) for f in self._fields}
        return f"(SELECT *, {', '.join(carried)} FROM ({lives}))", columns

    def _value(
        self, field: Field, outer: tuple[str, ...], values: dict[tuple[str, ...], str]
    ) -> str:
        value = values[path := (*outer, key_of(field.name))]
        if self._is_split(field):
            members = ((each.name, self._value(each, path, values)) for each in field.fields)
            return f"CASE WHEN {value} THEN {self._dialect.struct(members)} END"
        return f"COALESCE({value}, {self._dialect.null(field)})" if field.repeated else value
