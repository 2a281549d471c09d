"""Whole queries: WITH, set operations, ORDER BY and LIMIT."""

from collections.abc import Sequence

from msgspec import structs

from bqfeed.googlesql import types
from bqfeed.googlesql.casts import cast
from bqfeed.googlesql.coercion import coerce, supertype
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.queries.layers import row_count, sort_key
from bqfeed.googlesql.queries.scope import Column, Names, Relation, Scope
from bqfeed.googlesql.queries.selects import has_aggregates, numbered, select
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.types import Type
from bqfeed.googlesql.values import NULL, Value, guard

_MOST_ROUNDS = 500


def relation(node: tree.Node, scope: Scope) -> Relation:
    if isinstance(node, tree.Select):
        return select(node, (), scope)
    if isinstance(node, tree.SetOperation):
        return _set_operation(node, list(map(scope.relation, node.operands)), scope)
    assert isinstance(node, tree.Query)
    definitions, scope = _common_tables(node, scope)
    if isinstance(node.body, tree.Select):
        result = select(node.body, node.order, scope)
    else:
        result = scope.relation(node.body)
        if node.order or node.limit:
            result = _enclosed(result, scope) if result.tail else result
            result = _ordered(result, node.order, scope)
    tail = result.tail
    for clause, count in ("LIMIT", node.limit), ("OFFSET", node.offset):
        tail += f" {clause} {row_count(count, scope, clause).known}" if count else ""
    source = result.source
    if definitions:
        source = f"(WITH {'RECURSIVE ' * node.recursive}{definitions} SELECT * FROM {source})"
    return structs.replace(result, source=source, tail=tail)


def _fresh(names: Sequence[str], kinds: Sequence[Type], scope: Scope) -> list[Column]:
    pairs = zip(names, kinds, strict=True)
    return [Column(name, Value(scope.compiler.new_name(), type)) for name, type in pairs]


def _like(rows: Relation, source: str, scope: Scope) -> Relation:
    """Rows of the same columns under new names, which `_listed` then gives to the source."""
    names, kinds = zip(*((c.name, c.value.type) for c in rows.columns), strict=True)
    return Relation(source, _fresh(names, kinds, scope), of_values=rows.of_values)


def _listed(columns: Sequence[Column]) -> str:
    return f"({', '.join(column.value.sql for column in columns)})"


def _whole(rows: Relation) -> str:
    return rows.select(column.value.sql for column in rows.columns)


def _enclosed(rows: Relation, scope: Scope) -> Relation:
    result = _like(rows, "", scope)
    alias = scope.compiler.new_name("_t") + _listed(result.columns)
    return structs.replace(result, source=f"({_whole(rows)}) AS {alias}")


def _ordered(rows: Relation, order: Sequence[tree.Ordering], outer: Scope) -> Relation:
    columns = rows.flattened()
    scope = outer.inner(Names(columns)).but(clause="this ORDER BY")
    keys = []
    for ordering in order:
        index = numbered(ordering.key, len(columns))
        key = scope.value(ordering.key) if index is None else columns[index].value
        keys.append(sort_key(key, ordering))
    return structs.replace(rows, tail=f" ORDER BY {', '.join(keys)}" if keys else "")


def _common_tables(query: tree.Query, scope: Scope) -> tuple[str, Scope]:
    waiting = {table.alias.lower(): table for table in query.tables}
    if len(waiting) != len(query.tables):
        raise Problem("Two tables of one WITH clause have the same name.")
    definitions = []
    while waiting:
        # Under RECURSIVE, a table may use one that is written after it.
        needs = {n: _mentions(t.value) if query.recursive else set() for n, t in waiting.items()}
        name = next((n for n in waiting if needs[n].isdisjoint(waiting.keys() - {n})), None)
        if name is None:
            raise Problem("The tables of this WITH clause refer to each other in a circle.")
        node, alias = waiting.pop(name).value, scope.compiler.new_name("_t")
        if name in needs[name]:
            table, sql = _recursive(node, name, alias, scope)
        else:
            rows = scope.relation(node)
            table = _like(rows, alias, scope)
            sql = f"{_listed(table.columns)} AS ({_whole(rows)})"
        definitions.append(alias + sql)
        scope = scope.but(tables={**scope.tables, name: table})
    return ", ".join(definitions), scope


def _mentions(node: tree.Node) -> set[str]:
    """The names of tables that the node uses and does not define itself."""
    if isinstance(node, tree.TableRef):
        return {".".join(node.names).lower()}
    found = set().union(*map(_mentions, tree.children(node)))
    if isinstance(node, tree.Query):
        found -= {table.alias.lower() for table in node.tables}
    return found


def _recursive(node: tree.Node, name: str, alias: str, scope: Scope) -> tuple[Relation, str]:
    while isinstance(node, tree.Query) and not (node.tables or node.order or node.limit):
        node = node.body
    if not isinstance(node, tree.SetOperation) or "UNION" not in node.operator or node.by_name:
        raise Problem("A recursive table must be a start, UNION ALL and a step.", node.at)
    *starts, step = node.operands
    start = _set_operation(node, list(map(scope.relation, starts)), scope)
    table = _like(start, alias, scope)
    if any(
        _summarises(part) for part in tree.walk(step, subqueries=True) if name in _mentions(part)
    ):
        raise Problem("A recursive step cannot use DISTINCT, GROUP BY or an aggregate.", step.at)
    more = scope.but(tables={**scope.tables, name: table}).relation(step)
    _require_same_width([table, more])
    items = (
        coerce(column.offered, first.value.type, "A column of the recursive step").sql
        for column, first in zip(more.columns, table.columns, strict=True)
    )
    if node.operator != "UNION ALL":
        union = f"({_whole(start)}) UNION ({more.select(items)})"
        return table, f"{_listed(table.columns)} AS ({union})"
    # Each row carries the number of its round, so that an endless recursion fails.
    number = f"(SELECT max({alias}_round) + 1 FROM {alias})"
    message = f"A recursive table took more than {_MOST_ROUNDS} rounds."
    allowed = guard("true", f"_round > {_MOST_ROUNDS}", message)
    steps = f"SELECT * FROM (SELECT *, {number} AS _round FROM ({more.select(items)}))"
    steps += f" WHERE {allowed}"
    columns = _listed([*table.columns, Column("", Value(f"{alias}_round", types.INT64))])
    return table, f"{columns} AS ((SELECT *, 0 FROM ({_whole(start)})) UNION ALL ({steps}))"


def _summarises(node: tree.Node) -> bool:
    return isinstance(node, tree.Select) and bool(
        node.distinct or node.group or has_aggregates(node.items)
    )


def _require_same_width(operands: Sequence[Relation]) -> None:
    if len(widths := dict.fromkeys(str(len(rows.columns)) for rows in operands)) > 1:
        raise Problem(f"The queries of a set operation have {' and '.join(widths)} columns.")


def _set_operation(node: tree.SetOperation, operands: Sequence[Relation], scope: Scope) -> Relation:
    if node.by_name:
        names, rows = _by_name(node, operands)
    else:
        _require_same_width(operands)
        names = [column.name for column in operands[0].columns]
        rows = [[column.offered for column in operand.columns] for operand in operands]
    kinds = []
    for number, column in enumerate(zip(*rows, strict=True), 1):
        if (type := supertype(column)) is None:
            found = ", ".join(dict.fromkeys(str(value.type) for value in column))
            raise Problem(f"Column {number} of {node.operator} has no common type: {found}.")
        if node.operator != "UNION ALL":
            types.require_groupable(type, node.operator)
        kinds.append(type.settled)
    selects = [
        f"({operand.select(value.sql for value in map(cast, row, kinds))})"
        for operand, row in zip(operands, rows, strict=True)
    ]
    columns = _fresh(names, kinds, scope)
    alias = scope.compiler.new_name("_t") + _listed(columns)
    source = f"({_balanced(selects, node.operator)}) AS {alias}"
    return Relation(source, columns, of_values=operands[0].of_values)


def _balanced(selects: Sequence[str], operator: str) -> str:
    """A long chain of UNIONs would nest deeper than DuckDB allows."""
    if len(selects) <= 64 or "UNION" not in operator:
        return f" {operator} ".join(selects)
    halves = selects[: len(selects) // 2], selects[len(selects) // 2 :]
    return f" {operator} ".join(f"({_balanced(half, operator)})" for half in halves)


def _by_name(
    node: tree.SetOperation, operands: Sequence[Relation]
) -> tuple[list[str], list[list[Value]]]:
    tables = [{c.name.lower(): c for c in operand.columns} for operand in operands]
    if any("" in t or len(t) != len(o.columns) for t, o in zip(tables, operands, strict=True)):
        raise Problem("To be matched by name, every column needs a name of its own.")
    spelled = {key: column.name for table in reversed(tables) for key, column in table.items()}
    every = list(dict.fromkeys(key for table in tables for key in table))
    common = [key for key in every if all(key in table for table in tables)]
    possible = {"LEFT": list(tables[0]), "FULL": every}.get(node.by_name, common)
    keys = [name.lower() for name in node.names] or possible
    strict = node.by_name == "STRICT"
    if not keys or not set(keys) <= set(possible) or (strict and set(keys) != set(every)):
        raise Problem("The queries of this set operation do not have the same column names.")
    rows = [[table[key].offered if key in table else NULL for key in keys] for table in tables]
    return [spelled[key] for key in keys], rows
