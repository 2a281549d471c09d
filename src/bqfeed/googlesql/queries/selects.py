"""One SELECT, as a stack of DuckDB SELECTs in the order that its clauses take effect."""

import itertools
from collections.abc import Iterator, Sequence

from bqfeed.googlesql import functions, types, values
from bqfeed.googlesql.coercion import settle
from bqfeed.googlesql.functions import logic
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.queries.layers import Aggregation, Windows, sort_key
from bqfeed.googlesql.queries.scope import (
    Column,
    Names,
    Relation,
    Resolved,
    Scope,
    fields,
    shape,
)
from bqfeed.googlesql.queries.sources import From
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.values import COLUMN, Value


def select(node: tree.Select, order: Sequence[tree.Ordering], outer: Scope) -> Relation:
    source, scope = _rows(node, outer)
    items = expanded(node.items, scope)
    aliases = _aliases(items, scope)
    clauses = filter(None, (node.qualify, *node.windows.values()))
    grouping = None
    if node.group or node.group_all or has_aggregates([*items, *clauses]):
        grouping = _Grouping(node, items, scope.but(aliases=aliases, clause="GROUP BY"))
        scope = scope.but(keys=grouping.keys, aggregation=grouping.aggregation)
    elif node.having:
        raise Problem("HAVING needs GROUP BY or an aggregate in SELECT.", node.having.at)
    having = scope.but(aliases=aliases).condition(node.having, "HAVING") if node.having else None
    windows = Windows(scope, node.windows)
    scope = scope.but(windows=windows, clause="SELECT")
    selected = [scope.whole(item.value) for item in items]
    scope = scope.but(aliases=aliases)
    qualify = scope.condition(node.qualify, "QUALIFY") if node.qualify else None
    if node.qualify and not has_windows([*items, node.qualify]):
        raise Problem("QUALIFY needs a window function.", node.qualify.at)

    output = _Output(scope, items, selected)
    keys = [output.sort_key(ordering, node.distinct) for ordering in order]
    source = grouping.over(source) if grouping else source
    source = _filtered(windows.over(_filtered(source, having)), qualify)
    for column in output.columns if node.distinct else ():
        types.require_groupable(column.value.type, "SELECT DISTINCT")
    source = f"(SELECT {'DISTINCT ' * node.distinct}{', '.join(output.items)} FROM {source})"
    columns = output.columns
    if node.shape:
        (row,) = shaped(node, items, [column.value for column in columns])
        columns = [Column("", Value(row.sql, row.type))]
    return Relation(
        source, columns, f" ORDER BY {', '.join(keys)}" if keys else "", bool(node.shape)
    )


def _rows(node: tree.Select, outer: Scope) -> tuple[str, Scope]:
    if not node.source:
        if node.where or node.group or has_aggregates(node.items) or has_windows(node.items):
            raise Problem("A query without FROM cannot filter, group or use a window.", node.at)
        return "(SELECT 1)", outer.inner(Names())
    clause = From(outer.inner(Names()))
    source, names = clause.read(node.source)
    scope = outer.inner(names)
    filters = [scope.condition(part, "WHERE") for part in _conjuncts(node.where)]
    condition = logic.joined("AND", filters) if filters else None
    return _filtered(clause.finish(source, filters), condition), scope


def _conjuncts(node: tree.Node | None) -> Iterator[tree.Node]:
    if isinstance(node, tree.Operation) and node.operator == "AND":
        for operand in node.operands:
            yield from _conjuncts(operand)
    elif node:
        yield node


def _filtered(source: str, condition: Value | None) -> str:
    return f"(SELECT * FROM {source} WHERE {condition.sql})" if condition else source


def _calls(nodes: Sequence[tree.Node]) -> Iterator[tree.Call]:
    return (part for node in nodes for part in tree.walk(node) if isinstance(part, tree.Call))


def has_aggregates(nodes: Sequence[tree.Node]) -> bool:
    return any(c.name.upper() in functions.AGGREGATES and not c.window for c in _calls(nodes))


def has_windows(nodes: Sequence[tree.Node]) -> bool:
    return any(call.window for call in _calls(nodes))


def shaped(node: tree.Select, items: Sequence[tree.Item], row: list[Value]) -> list[Value]:
    """A row's values after SELECT AS STRUCT or AS VALUE has had its way."""
    if node.shape == "VALUE" and len(row) != 1:
        raise Problem("SELECT AS VALUE must have one column.", node.at)
    return [values.struct([item.name for item in items], row)] if node.shape == "STRUCT" else row


def expanded(items: Sequence[tree.Item | tree.Star], scope: Scope) -> list[tree.Item]:
    result: list[tree.Item] = []
    for item in items:
        with scope.compiler.at(item):
            result += [item] if isinstance(item, tree.Item) else _star(item, scope)
    return result


def _star(star: tree.Star, scope: Scope) -> list[tree.Item]:
    nodes: list[tuple[str, tree.Node]]
    if star.base is None or isinstance(star.base, tree.Path):
        columns = scope.names.columns if star.base is None else fields(_struct(star.base, scope))
        nodes = [(c.name, Resolved(star.at, c.value, c.name)) for c in columns]
    else:
        # Only the type is needed now. Each member is translated later, where aggregates can be.
        trial = scope.but(aggregation=Aggregation(scope), windows=Windows(scope, {}))
        nodes = [
            (name, tree.Subscript(star.at, star.base, tree.Literal(star.at, index), "OFFSET"))
            for index, name in enumerate(_struct(star.base, trial).type.names)
        ]
    replaced = {item.name.lower(): item.value for item in star.replaced}
    excepted = [name.lower() for name in star.excepted]
    present = [name.lower() for name, _ in nodes]
    for name in (*excepted, *replaced, *star.renamed):
        if name not in present or (name in replaced and name in excepted):
            raise scope.unknown(name)
    kept = [(name, node) for name, node in nodes if name.lower() not in excepted]
    if not kept:
        raise Problem("* stands for no columns here.")
    return [
        tree.Item(star.at, replaced.get(name.lower(), node), star.renamed.get(name.lower(), name))
        for name, node in kept
    ]


def _struct(node: tree.Node, scope: Scope) -> Value:
    if (value := scope.value(node)).type.kind != "STRUCT":
        raise Problem(f".* needs a table or a STRUCT, not {value.type}.")
    return value


def _aliases(items: Sequence[tree.Item], scope: Scope) -> dict[str, tree.Node | None]:
    aliases: dict[str, tree.Node | None] = {}
    for item in items:
        earlier = aliases.setdefault(item.name.lower(), item.value)
        if earlier is not item.value and shape(earlier, scope) != shape(item.value, scope):
            aliases[item.name.lower()] = None
    return aliases


def numbered(node: tree.Node, count: int) -> int | None:
    """The index of the column that a number in GROUP BY or ORDER BY means."""
    if isinstance(node, tree.Literal) and type(node.value) is int:
        if not 1 <= node.value <= count:
            raise Problem(f"There is no column number {node.value}.", node.at)
        return node.value - 1
    if isinstance(node, tree.Literal | tree.TypedLiteral):
        raise Problem("GROUP BY and ORDER BY take no literal but a column's number.", node.at)
    return None


def _selected(node: tree.Node, items: Sequence[tree.Item], scope: Scope) -> int | None:
    """Which item of the SELECT list a number or a name means."""
    if isinstance(node, tree.Path) and len(node.names) == 1:
        with scope.compiler.at(node):
            aliased = scope.aliased(node.names)
        return next((index for index, item in enumerate(items) if item.value is aliased), None)
    return numbered(node, len(items))


class _Grouping:
    def __init__(self, select: tree.Select, items: Sequence[tree.Item], scope: Scope) -> None:
        self._items, self._scope = items, scope
        self.aggregation = Aggregation(scope)
        self.keys: dict[object, Value] = {}
        nodes = select.group.items if select.group else []
        if select.group_all:
            nodes = [
                tree.Literal(item.at, number)
                for number, item in enumerate(items, 1)
                if not (has_aggregates([item]) or has_windows([item]))
                and scope.but(aliases={}).value(item.value).reads_columns
            ]
        # DuckDB's own ROLLUP and CUBE would do, but for keys that come twice.
        products = itertools.product(*map(self._sets, nodes))
        self._all_sets = [list(dict.fromkeys(itertools.chain(*parts))) for parts in products]

    def over(self, source: str) -> str:
        names = list(dict.fromkeys(key.sql for key in self.keys.values()))
        sets = [", ".join(keys) for keys in self._all_sets]
        several = f"GROUPING SETS ({', '.join(f'({keys})' for keys in sets)})"
        return self.aggregation.over(source, names, sets[0] if len(sets) == 1 else several)

    def _sets(self, node: tree.Node) -> list[list[str]]:
        if not isinstance(node, tree.Grouping):
            return [[self._key(node).sql]]
        parts = list(map(self._sets, node.items))
        if node.kind == "GROUPING SETS":
            return list(itertools.chain(*parts))
        units = [part[0] for part in parts]
        choices = {
            "": [units],
            "ROLLUP": (units[:count] for count in range(len(units), -1, -1)),
            "CUBE": (c for n in range(len(units) + 1) for c in itertools.combinations(units, n)),
        }
        return [list(itertools.chain(*choice)) for choice in choices[node.kind]]

    def _key(self, node: tree.Node) -> Value:
        # Only a bare name can be an alias here.
        scope = self._scope.but(aliases={})
        if (index := _selected(node, self._items, self._scope)) is not None:
            node = self._items[index].value
        form = shape(node, scope)
        value = settle(scope.value(node))
        with scope.compiler.at(node):
            types.require_groupable(value.type, "GROUP BY")
        key = self.keys.get(form) or self.aggregation.inputs.add(value)
        self.keys |= {value.sql: key, id(node): key}
        if not value.is_constant:
            self.keys[form] = key
        return key


class _Output:
    """The SELECT list, with the further columns that ORDER BY needs."""

    def __init__(self, scope: Scope, items: Sequence[tree.Item], selected: list[Value]) -> None:
        self._scope, self._selected = scope.but(clause="ORDER BY"), items
        self.items: list[str] = []
        self._sources = {value.sql for value in selected}
        self.columns = [
            Column(item.name, self._add(settle(value)), value if value.is_constant else None)
            for item, value in zip(items, selected, strict=True)
        ]

    def _add(self, value: Value) -> Value:
        name = self._scope.compiler.new_name()
        # DuckDB gives a call with a constant NULL argument no type, and some calls a wider one.
        sql = value.sql if COLUMN.fullmatch(value.sql) else f"CAST({value.sql} AS {value.type.sql})"
        self.items.append(f"{sql} AS {name}")
        return Value(name, value.type)

    def sort_key(self, ordering: tree.Ordering, distinct: bool) -> str:
        with self._scope.compiler.at(ordering):
            name = ".".join(ordering.key.names) if isinstance(ordering.key, tree.Path) else None
            if name:
                Names(self.columns).column(name)  # fails if two columns have the name
            if (index := _selected(ordering.key, self._selected, self._scope)) is not None:
                return sort_key(self.columns[index].value, ordering)
            if distinct and not self._uses_only_selected(ordering.key):
                raise Problem("After SELECT DISTINCT, ORDER BY can use only selected columns.")
            return sort_key(self._add(settle(self._scope.whole(ordering.key))), ordering)

    def _uses_only_selected(self, key: tree.Node) -> bool:
        paths = (part for part in tree.walk(key) if isinstance(part, tree.Path))
        found = (self._scope.find(p.names) for p in paths if not self._scope.aliased(p.names))
        selected = all(not value or value.sql in self._sources for value in found)
        return selected and not has_aggregates([key])
