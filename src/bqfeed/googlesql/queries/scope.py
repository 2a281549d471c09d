"""What names mean at one place in a query."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from bqfeed.errors import suggest
from bqfeed.googlesql import values
from bqfeed.googlesql.coercion import coerce
from bqfeed.googlesql.functions.json import json_member
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.types import BOOL, JSON, STRING, Type
from bqfeed.googlesql.values import Value
from bqfeed.headers import RESERVED

if TYPE_CHECKING:
    from bqfeed.googlesql.queries.compiler import Compiler
    from bqfeed.googlesql.queries.layers import Aggregation, Windows


class Column(Struct, frozen=True):
    name: str
    value: Value
    # The literal that it selects, which a UNION or an INSERT may still give another type.
    literal: Value | None = None

    @property
    def offered(self) -> Value:
        return self.literal or self.value


class Relation(Struct, frozen=True):
    """A query's rows."""

    # Stands after FROM.
    source: str
    columns: list[Column]
    # ORDER BY and LIMIT, kept apart so that they end up on the outermost SELECT.
    tail: str = ""
    # Whether each row is one value, as after SELECT AS STRUCT.
    of_values: bool = False
    # A table's columns that can be named, and that * leaves out.
    pseudo: Sequence[Column] = ()

    def select(self, items: Iterable[str]) -> str:
        return f"SELECT {', '.join(items)} FROM {self.source}{self.tail}"

    def flattened(self) -> list[Column]:
        """The columns that the rows have in a table or a result."""
        if self.of_values and self.columns[0].value.type.kind == "STRUCT":
            return fields(self.columns[0].value)
        return self.columns


class Names(Struct, frozen=True):
    """What a FROM clause brings into scope."""

    # Those that * stands for.
    columns: Sequence[Column] = ()
    # Table aliases, by their names in lower case.
    ranges: Mapping[str, Value] = {}
    # Columns such as _TABLE_SUFFIX, each with its table's alias.
    pseudo: Sequence[tuple[str, Column]] = ()

    @classmethod
    def of_table(
        cls, columns: Sequence[Column], alias: str, pseudo: Sequence[Column] = ()
    ) -> Names:
        row = values.struct([c.name for c in columns], [c.value for c in columns])
        return cls(columns, {alias.lower(): row} if alias else {}, [(alias, c) for c in pseudo])

    @classmethod
    def of_value(cls, value: Value, alias: str) -> Names:
        columns = fields(value) if value.type.kind == "STRUCT" else [Column(alias, value)]
        return cls(columns, {alias.lower(): value} if alias else {})

    def __add__(self, other: Names) -> Names:
        if twice := self.ranges.keys() & other.ranges.keys():
            raise Problem(f'The alias "{twice.pop()}" is used twice in one FROM clause.')
        return Names(
            [*self.columns, *other.columns],
            {**self.ranges, **other.ranges},
            [*self.pseudo, *other.pseudo],
        )

    def column(self, name: str) -> Column | None:
        columns = (*self.columns, *(column for _, column in self.pseudo))
        found = [column for column in columns if column.name.lower() == name.lower()]
        if len(found) > 1:
            raise Problem(f'The column name "{name}" is ambiguous.')
        return found[0] if found else None

    def find(self, path: Sequence[str]) -> tuple[Value, Sequence[str]] | None:
        """What the start of a path means, and the rest of the path."""
        folded = [name.lower() for name in path[:2]]
        for alias, pseudo in self.pseudo:
            if folded == [alias.lower(), pseudo.name.lower()]:
                return pseudo.value, path[2:]
        if folded[0] in self.ranges:
            return self.ranges[folded[0]], path[1:]
        return (column.value, path[1:]) if (column := self.column(path[0])) else None


class Resolved(tree.Node):
    """A column that * stands for."""

    value: Value
    name: str


class Scope(Struct, frozen=True):
    compiler: Compiler
    outer: Scope | None = None
    names: Names = Names()
    # WITH's tables.
    tables: Mapping[str, Relation] = {}
    # The SELECT list's names, in the clauses that see them. None marks an ambiguous one.
    aliases: Mapping[str, tree.Node | None] = {}
    # After GROUP BY: the keys, by their SQL, their shape and their node's identity.
    keys: Mapping[object, Value] | None = None
    aggregation: Aggregation | None = None
    windows: Windows | None = None
    clause: str = "this place"

    def but(self, **changes: Any) -> Scope:
        return structs.replace(self, **changes)

    def inner(self, names: Names) -> Scope:
        return Scope(self.compiler, self, names, self.tables)

    def value(self, node: tree.Node) -> Value:
        return self.compiler.value(node, self)

    def whole(self, node: tree.Node) -> Value:
        """For a whole item of SELECT or ORDER BY, which alone may repeat a GROUP BY expression."""
        key = self.keys and (self.keys.get(id(node)) or self.keys.get(shape(node, self)))
        return key or self.value(node)

    def relation(self, node: tree.Node) -> Relation:
        return self.compiler.relation(node, self)

    def typed(self, node: tree.Node, type: Type, use: str) -> Value:
        with self.compiler.at(node):
            return coerce(self.value(node), type, use)

    def condition(self, node: tree.Node, clause: str) -> Value:
        return self.but(clause=clause).typed(node, BOOL, f"The condition of {clause}")

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def aliased(self, path: Sequence[str]) -> tree.Node | None:
        """The item of the SELECT list that a path starts with."""
        name = path[0].lower()
        if name not in self.aliases:
            return None
        if (node := self.aliases[name]) is None:
            raise Problem(f'The name "{path[0]}" is ambiguous.')
        return node

    def find(self, path: Sequence[str]) -> Value | None:
        for scope in self.chain():
            if node := scope.aliased(path):
                return scope.follow(scope.but(aliases={}).whole(node), path[1:], None)
            if found := scope.names.find(path):
                return scope.follow(*found, ungrouped=".".join(path))
        return None

    def follow(self, value: Value, path: Sequence[str], ungrouped: str | None) -> Value:
        """The member at a path. After GROUP BY, a column or a member on the way must be a key."""
        for name in (*path, None):
            if self.keys is not None and ungrouped is not None and value.sql in self.keys:
                value, ungrouped = self.keys[value.sql], None
            if name is not None:
                value = member_named(value, name)
        if self.keys is not None and ungrouped is not None:
            raise Problem(f'"{ungrouped}" is neither grouped nor aggregated.')
        return value

    def unknown(self, name: str) -> Problem:
        known = [
            known
            for scope in self.chain()
            for known in (*(c.name for c in scope.names.columns), *scope.names.ranges)
        ]
        return Problem(f'Unrecognized name "{name}".', hint=suggest(name, filter(None, known)))


def fields(value: Value) -> list[Column]:
    return list(map(Column, value.type.names, values.members(value)))


def require_storable(names: Iterable[str]) -> None:
    """Of the columns of a table or of a result."""
    if name := next(filter(RESERVED.match, names), None):
        hint = "Give it another name with AS."
        raise Problem(f'BigQuery keeps names such as "{name}" for itself.', hint=hint)


def member_index(type: Type, name: str) -> int:
    if type.kind != "STRUCT":
        hint = "Use UNNEST to reach an array's elements." if type.kind == "ARRAY" else ""
        raise Problem(f'A value of type {type} has no member "{name}".', hint=hint)
    found = [index for index, known in enumerate(type.names) if known.lower() == name.lower()]
    if len(found) > 1:
        raise Problem(f'The name "{name}" is ambiguous.')
    if not found:
        hint = suggest(name, filter(None, type.names))
        raise Problem(f'There is no column or member "{name}" here.', hint=hint)
    return found[0]


def member_named(value: Value, name: str) -> Value:
    if value.type == JSON:
        return json_member(value, values.constant(name, STRING))
    return values.member(value, member_index(value.type, name))


def shape(node: object, scope: Scope) -> object:
    """Equal for two expressions that say the same, however they spell their names."""
    if isinstance(node, tree.Path):
        if (item := scope.aliased(node.names)) and len(node.names) == 1:
            return shape(item, scope.but(aliases={}))
        try:
            found = scope.but(keys=None, aliases={}).find(node.names)
        except Problem:
            found = None
        return found.sql if found else ".".join(node.names).lower()
    if isinstance(node, tree.Node):
        parts = structs.astuple(node)[1:]
        if isinstance(node, tree.Call):
            parts = (node.name.upper(), *parts[1:])
        return type(node), *(shape(part, scope) for part in parts)
    if isinstance(node, list | dict):
        return tuple(
            shape(part, scope) for part in (node.values() if isinstance(node, dict) else node)
        )
    return repr(node)
