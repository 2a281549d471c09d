"""Aggregate and window calls.

Each is computed in a SELECT of its own, below the expression that uses it. That expression then
sees a plain column, which it may repeat, put in a lambda or wrap in TRY.
"""

import re
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from bqfeed.googlesql import functions, types
from bqfeed.googlesql.coercion import settle
from bqfeed.googlesql.functions import aggregates
from bqfeed.googlesql.functions.signatures import choose
from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.queries.scope import Scope
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.types import BOOL, FLOAT64, INT64, Type
from bqfeed.googlesql.values import COLUMN, Value, fill

_INNERMOST_CALL = re.compile(r"<<(\w+)\(((?:(?!<<).)*?)\)>>", re.DOTALL)
_NAN_LOWEST = """CASE WHEN isnan($0) THEN CAST('-inf' AS DOUBLE)
    WHEN $0 < -1.7976931348623157e308 THEN -1.7976931348623157e308 ELSE $0 END"""
_BOUNDS = "UNBOUNDED PRECEDING", "PRECEDING", "CURRENT ROW", "FOLLOWING", "UNBOUNDED FOLLOWING"


class Layer:
    """The columns that one SELECT computes."""

    def __init__(self, scope: Scope) -> None:
        self._new_name = scope.compiler.new_name
        self.names: dict[str, str] = {}

    def add(self, value: Value) -> Value:
        if value.sql not in self.names:
            self.names[value.sql] = self._new_name()
        return Value(self.names[value.sql], value.type)

    def items(self) -> list[str]:
        return [f"{sql} AS {name}" for sql, name in self.names.items()]

    def over(self, source: str) -> str:
        return f"(SELECT *, {', '.join(self.items())} FROM {source})" if self.names else source


class EngineCall(Struct, frozen=True):
    function: str
    arguments: str
    distinct: bool
    # What DuckDB takes after the arguments: ORDER BY or IGNORE NULLS.
    suffix: str
    conditions: Sequence[str]

    def __str__(self) -> str:
        where = f" FILTER ({' AND '.join(self.conditions)})" if self.conditions else ""
        return f"{self.function}({'DISTINCT ' * self.distinct}{self.arguments}{self.suffix}){where}"


class Aggregation:
    def __init__(self, scope: Scope) -> None:
        self.inputs, self.results = Layer(scope), Layer(scope)
        # Under PIVOT, the rows that the next call is over.
        self.only: list[str] = []

    def argument(self, value: Value) -> Value:
        # DuckDB would give an aggregate of an outer query's columns to that query.
        return self.inputs.add(value)

    def add(self, call: EngineCall) -> str:
        return self.results.add(Value(str(call), INT64)).sql

    def over(self, source: str, keys: Sequence[str], grouping: str) -> str:
        items = ", ".join([*keys, *self.results.items()]) or "1"
        # With keys, no rows give no groups, not even ROLLUP's total.
        having = " HAVING count(*) > 0" if grouping.startswith("GROUPING") else ""
        rows = self.inputs.over(source)
        return f"(SELECT {items} FROM {rows} GROUP BY {grouping or '()'}{having})"


class Windows:
    def __init__(self, scope: Scope, named: Mapping[str, tree.Window]) -> None:
        self.named = named
        # The second is for calls that need a result of the first.
        self._layers = Layer(scope), Layer(scope)

    def add(self, sql: str) -> str:
        later = not set(self._layers[0].names.values()).isdisjoint(COLUMN.findall(sql))
        return self._layers[later].add(Value(sql, INT64)).sql

    def over(self, source: str) -> str:
        return self._layers[1].over(self._layers[0].over(source))


def sort_key(value: Value, ordering: tree.Ordering) -> str:
    types.require_ordered(value.type, "ORDER BY")
    nulls = "NULLS FIRST" if ordering.nulls_first else "NULLS LAST"
    up, down = ("DESC", "ASC") if ordering.descending else ("ASC", "DESC")
    # NaN is BigQuery's smallest number, and DuckDB's greatest.
    nan = f"isnan({value.sql}) {down} {nulls}, " if value.type == FLOAT64 else ""
    return f"{nan}{value.sql} {up} {nulls}"


def row_count(node: tree.Node, scope: Scope, use: str) -> Value:
    count = scope.typed(node, INT64, use)
    if not isinstance(count.known, int) or count.known < 0:
        raise Problem(f"{use} must be an integer literal or parameter, 0 or more.", node.at)
    return count


def aggregate(call: tree.Call, scope: Scope) -> Value:
    name, aggregation = call.name.upper(), scope.aggregation
    if aggregation is None:
        raise Problem(f"The aggregate function {name} is not allowed in {scope.clause}.")
    if name == "GROUPING" and len(call.arguments) == 1:
        key = scope.whole(call.arguments[0])
        if key not in (scope.keys or {}).values():
            raise Problem("The argument of GROUPING must be a key of GROUP BY.")
        return Value(aggregation.add(EngineCall("grouping", key.sql, False, "", ())), INT64)
    if call.having and name == "ANY_VALUE":
        by = "MAX_BY" if call.having.descending else "MIN_BY"
        return aggregate(tree.Call(call.at, by, [*call.arguments, call.having.key]), scope)
    rows = scope.but(keys=None, aggregation=None, windows=None, clause="an aggregate function")
    arguments = list(map(rows.value, call.arguments))
    keys = [settle(rows.value(ordering.key)) for ordering in call.order]
    if call.distinct and arguments and any(key.sql != settle(arguments[0]).sql for key in keys):
        raise Problem("With DISTINCT, an aggregate can only be ordered by its argument.")

    def suffix(first: Value) -> str:
        ready = [first if call.distinct else aggregation.argument(key) for key in keys]
        order = list(map(sort_key, ready, call.order))
        return f" ORDER BY {', '.join(order)}" if order else ""

    steps = aggregation.argument, aggregation.add, suffix
    return _build(call, scope, arguments, *steps, aggregation.only)


def window(call: tree.Call, scope: Scope) -> Value:
    name, windows = call.name.upper(), scope.windows
    if call.window is None:
        raise Problem(f"{name} needs an OVER clause.")
    if windows is None:
        raise Problem(f"A window function is not allowed in {scope.clause}.")
    if call.order or call.limit or name.startswith(("APPROX_", "GROUPING", "ARRAY_CONCAT")):
        raise Problem(f"{name} cannot be used like this with OVER.")
    rows = scope.but(windows=None, clause="a window function")
    spec = _inherited(call.window, windows.named)
    _check_window(call, spec)
    over = _over(spec, rows)
    skips = call.nulls == "IGNORE" and name in aggregates.NEED_ORDER_AND_TAKE_FRAME
    return _build(
        call,
        scope,
        list(map(rows.value, call.arguments)),
        lambda value: value,
        lambda inner: windows.add(f"{inner} OVER ({over})"),
        lambda _: " IGNORE NULLS" * skips,
    )


def _build(
    call: tree.Call,
    scope: Scope,
    arguments: Sequence[Value],
    prepare: Callable[[Value], Value],
    add: Callable[[EngineCall], str],
    suffix: Callable[[Value], str],
    only: Sequence[str] = (),
) -> Value:
    name = call.name.upper()
    _check_modifiers(call, arguments)
    nulls = call.nulls or aggregates.NULL_HANDLING.get(
        name, "RESPECT" if "TOP" in name else "IGNORE"
    )
    limit = call.limit and row_count(call.limit, scope, "LIMIT")

    def render(template: str, type: Type, *given: Value) -> Value:
        ready = [
            prepare(value) if n == 0 or value.reads_columns else value
            for n, value in enumerate(given)
        ]
        if name.startswith("PERCENTILE") and nulls == "RESPECT":
            template = aggregates.percentile_with_nulls(template)
        if limit and name == "STRING_AGG":
            template = "list_aggregate(<<list($0)>>, 'string_agg', $1)"
        if limit:
            template = template.replace("<<list($0)>>", f"list_slice(<<list($0)>>, 1, {limit.sql})")
            template = template if limit.known else f"CASE WHEN false THEN {template} END"

        def hoist(found: re.Match[str]) -> str:
            skips = found.group(1, 2) == ("list", "$0") and nulls == "IGNORE"
            conditions = [*only, *([f"{ready[0].sql} IS NOT NULL"] if skips else [])]
            inner = re.sub(r"\$(\d)", lambda use: ready[int(use[1])].sql, found[2])
            after = suffix(ready[0]) if ready else ""
            return add(EngineCall(found[1], inner, call.distinct, after, conditions))

        count = 1
        while count:
            template, count = _INNERMOST_CALL.subn(hoist, template)
        return fill(template, type, *ready)

    return choose(functions.overloads(name), arguments, {}).build(render=render)


def _check_modifiers(call: tree.Call, arguments: Sequence[Value]) -> None:
    name = call.name.upper()
    if call.having:
        raise refusal(f"HAVING inside {name}")
    if call.safe:
        raise refusal(f"SAFE.{name}")
    if (call.order or call.limit) and name not in aggregates.COLLECTING:
        raise Problem(f"{name} does not take ORDER BY or LIMIT.")
    if call.nulls and name not in aggregates.NULL_HANDLING:
        raise Problem(f"{name} does not take {call.nulls} NULLS.")
    if call.named or (call.distinct and (name in functions.WINDOWS or not arguments)):
        raise Problem(f"{name} does not take DISTINCT or named arguments here.")
    if call.distinct or name.startswith(("APPROX_COUNT", "APPROX_TOP")):
        for argument in arguments[:1]:
            types.require_groupable(argument.type, "DISTINCT")


def _inherited(spec: tree.Window, named: Mapping[str, tree.Window]) -> tree.Window:
    if not spec.base:
        return spec
    rest = dict(named)
    if (base := rest.pop(spec.base.lower(), None)) is None:
        raise Problem(f'There is no window "{spec.base}".', spec.at)
    base = _inherited(base, rest)
    if spec.partition or (spec.order and base.order) or (base.unit and (spec.unit or spec.order)):
        raise Problem(f'This window cannot change what "{spec.base}" has settled.', spec.at)
    unit, bounds = spec.unit or base.unit, spec.bounds or base.bounds
    return tree.Window(spec.at, "", base.partition, spec.order or base.order, unit, bounds)


def _check_window(call: tree.Call, spec: tree.Window) -> None:
    name = call.name.upper()
    framed = name in aggregates.NEED_ORDER_AND_TAKE_FRAME
    if not spec.order and (framed or name in aggregates.NEED_ORDER):
        raise Problem(f"{name} needs ORDER BY in its window.")
    if spec.unit and name in functions.WINDOWS and not framed:
        raise Problem(f"{name} does not take a window frame.")
    if spec.order and (name.startswith("PERCENTILE") or call.distinct):
        raise Problem(f"This {name} does not take ORDER BY in its window.")
    if spec.unit == "RANGE" and not spec.order and any("UNB" not in b.kind for b in spec.bounds):
        raise Problem("This RANGE frame needs ORDER BY in its window.", spec.at)
    if spec.bounds:
        first, last = (_BOUNDS.index(bound.kind) for bound in spec.bounds)
        if first > last or first == len(_BOUNDS) - 1 or last == 0:
            raise Problem("A window frame cannot start after it ends.", spec.bounds[0].at)


def _over(spec: tree.Window, scope: Scope) -> str:
    partition = [settle(scope.value(node)) for node in spec.partition]
    for key in partition:
        if key.type.holds("FLOAT64", "JSON", "GEOGRAPHY"):
            raise Problem(f"PARTITION BY cannot take a value of type {key.type}.", spec.at)
    keys = [settle(scope.value(ordering.key)) for ordering in spec.order]
    order = list(map(sort_key, keys, spec.order))
    offset_type = INT64
    if spec.unit == "RANGE" and any(bound.offset for bound in spec.bounds):
        if len(keys) != 1 or keys[0].type not in types.NUMBERS:
            raise Problem("RANGE with an offset needs one ORDER BY key, a number.", spec.at)
        # DuckDB allows one key here, and overflows at the ends of INT64.
        offset_type = keys[0].type
        wide = {INT64: "CAST($0 AS HUGEINT)", FLOAT64: _NAN_LOWEST}
        order = [sort_key(fill(wide.get(offset_type, "$0"), BOOL, keys[0]), spec.order[0])]
    clauses = {
        "PARTITION BY": ", ".join(key.sql for key in partition),
        "ORDER BY": ", ".join(order),
        f"{spec.unit} BETWEEN": " AND ".join(_bound(b, scope, offset_type) for b in spec.bounds),
    }
    return " ".join(f"{clause} {sql}" for clause, sql in clauses.items() if sql)


def _bound(bound: tree.Bound, scope: Scope, type: Type) -> str:
    if bound.offset is None:
        return bound.kind
    known = scope.value(bound.offset).known
    if known is None or known is ... or str(known).startswith("-"):
        raise Problem("A frame's offset must be a literal or parameter, 0 or more.", bound.at)
    return f"{scope.typed(bound.offset, type, 'The offset').sql} {bound.kind}"
