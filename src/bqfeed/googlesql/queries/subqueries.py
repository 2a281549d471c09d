"""Subqueries in expressions. Those over one array become list functions, which are far quicker."""

from bqfeed.googlesql import types, values
from bqfeed.googlesql.coercion import settle, unify
from bqfeed.googlesql.functions import logic
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.queries import calls, layers, selects, unnest
from bqfeed.googlesql.queries.scope import Relation, Scope
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.types import BOOL, INT64
from bqfeed.googlesql.values import Value, fill, guard

_LIST_AGGREGATES = "count", "sum", "avg", "min", "max", "any_value", "bool_and", "bool_or"
_ONLY_ROW = guard("($0)[1]", "len($0) > 1", "A scalar subquery gave more than one row.")


class _NeedsRows(Exception):
    """The subquery does more than list functions can."""


class _OverList(layers.Aggregation):
    def __init__(self, scope: Scope, elements: unnest.Elements) -> None:
        super().__init__(scope)
        self._elements = elements

    def argument(self, value: Value) -> Value:
        return value

    def add(self, call: layers.EngineCall) -> str:
        if call.function not in _LIST_AGGREGATES or call.distinct:
            raise _NeedsRows
        items = _mapped(self._elements, Value(call.arguments, INT64))
        total = f"list_aggregate(coalesce({items}, []), '{call.function}')"
        return self.results.add(Value(total, INT64)).sql


def subquery(node: tree.Subquery, scope: Scope) -> Value:
    if rows := _as_array(node.query, scope, exists=node.kind == "EXISTS"):
        if node.kind == "SCALAR":
            return fill(_ONLY_ROW, rows.type.element, rows)
        if node.kind == "EXISTS":
            return fill("coalesce(len($0) > 0, false)", BOOL, rows)
        return fill("coalesce($0, [])", types.array_of(rows.type.element), rows)
    relation = scope.relation(node.query)
    if node.kind == "EXISTS":
        return Value(f"EXISTS ({relation.select(['1'])})", BOOL)
    return _collected(relation) if node.kind == "ARRAY" else _scalar(relation)


def _only_column(relation: Relation) -> Value:
    if len(relation.columns) != 1:
        raise Problem("This subquery must have one column.", hint="Use SELECT AS STRUCT for more.")
    return relation.columns[0].value


def _scalar(relation: Relation) -> Value:
    column = _only_column(relation)
    return Value(f"({relation.select([column.sql])})", column.type)


def _collected(relation: Relation) -> Value:
    rows = _scalar(relation)
    return Value(f"ARRAY{rows.sql}", types.array_of(rows.type))


def quantified(node: tree.Quantified, scope: Scope) -> Value:
    operand = scope.value(node.operand)
    if not isinstance(node.among, tree.Query):
        items = scope.value(node.among)
    elif node.operator == "IN":
        return _in_rows(operand, scope.relation(node.among), scope)
    else:
        items = _collected(scope.relation(node.among))
    if node.operator == "IN":
        return calls.built_in("IN_UNNEST", [operand, items])
    if items.type.kind != "ARRAY":
        raise Problem(f"{node.operator} needs an array of patterns, not {items.type}.")
    every = node.operator == "LIKE ALL"

    def test(text: Value, pattern: Value) -> Value:
        matches = calls.built_in("LIKE", [text, pattern])
        return logic.negate(matches) if every else matches

    found = values.shared(
        [operand], lambda one: logic.any_true(values.each(items, lambda p: test(one[0], p)))
    )
    return logic.negate(found) if every else found


def _in_rows(operand: Value, relation: Relation, scope: Scope) -> Value:
    column = _only_column(relation)
    operand, column = unify([operand, column], "The values around IN")
    if logic.is_plain(operand.type):
        return Value(f"({operand.sql} IN ({relation.select([column.sql])}))", BOOL)
    name = scope.compiler.new_name()
    rows, column = f"({relation.select([f'{column.sql} AS {name}'])})", Value(name, column.type)

    def among(one: list[Value]) -> Value:
        equal = logic.compare("=", one[0], column).sql
        # Apart, each test keeps few rows. Together they would compare every pair.
        unknown = " OR ".join(
            f"EXISTS (SELECT 1 FROM {rows} WHERE {logic.compare('=', side, side).sql} IS NULL"
            f" AND {equal} IS NULL)"
            for side in (one[0], column)
        )
        found = f"EXISTS (SELECT 1 FROM {rows} WHERE {equal})"
        return Value(f"CASE WHEN {found} THEN true WHEN {unknown} THEN NULL ELSE false END", BOOL)

    return values.shared([operand], among)


def _as_array(query: tree.Query, scope: Scope, *, exists: bool) -> Value | None:
    """The rows of a plain query over one array, as an array that may be NULL for none."""
    select = query.body
    if not isinstance(select, tree.Select) or query.tables or query.offset:
        return None
    source = unnest.as_unnest(select.source, scope)
    clauses = select.group, select.group_all, select.having, select.qualify
    if select.distinct and (query.order or exists):
        return None
    if not source or any(clauses) or selects.has_windows(select.items):
        return None
    match query.order:
        case []:
            pass
        case [tree.Ordering(key=tree.Path(names=[name]), descending=False)]:
            aliases = (item.alias for item in select.items if isinstance(item, tree.Item))
            if name != source.offset or name.lower() in map(str.lower, aliases):
                return None
        case _:
            return None
    try:
        rows = _comprehension(select, unnest.elements(source, scope), scope, exists)
    except _NeedsRows:
        return None
    if select.distinct:
        types.require_groupable(rows.type, "SELECT DISTINCT")
        rows = fill("list_filter($0, lambda x, n: list_position($0, x) = n)", rows.type, rows)
    if query.limit:
        limit = layers.row_count(query.limit, scope, "LIMIT")
        return fill("list_slice($0, 1, $1)", rows.type, rows, limit)
    return rows


def _comprehension(
    select: tree.Select, elements: unnest.Elements, scope: Scope, exists: bool
) -> Value:
    inner = scope.inner(elements.names)
    if select.where:
        condition = inner.condition(select.where, "WHERE")
        if condition.has_subquery:
            raise _NeedsRows
        elements = elements.filtered(condition)
    items = selects.expanded(select.items, inner)
    aggregation = _OverList(inner, elements) if selects.has_aggregates(items) else None
    if aggregation:
        inner = inner.but(keys={}, aggregation=aggregation)
    row = selects.shaped(select, items, [settle(inner.value(item.value)) for item in items])
    if len(row) != 1 and not exists:
        raise _NeedsRows
    type = types.Type("ARRAY", (row[0].type,))
    if not aggregation:
        return Value(elements.rows if exists else _mapped(elements, row[0]), type)
    if row[0].has_subquery or "SELECT " in elements.rows:
        raise _NeedsRows
    sql = row[0].sql
    for total, name in aggregation.results.names.items():
        sql = f"list_transform([{total}], lambda {name}: {sql})[1]"
    return Value(f"[{sql}]", type)


def _mapped(elements: unnest.Elements, value: Value) -> str:
    if value.has_subquery:
        raise _NeedsRows
    return f"list_transform({elements.rows}, lambda {elements.variable}: {value.sql})"
