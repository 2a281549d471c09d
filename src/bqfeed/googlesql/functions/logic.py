"""Comparisons and conditions."""

from collections.abc import Sequence

from bqfeed.googlesql import types
from bqfeed.googlesql.coercion import unify
from bqfeed.googlesql.functions.signatures import Implementation
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.types import BOOL, FLOAT64, STRING, UNTYPED
from bqfeed.googlesql.values import Value, constant, each, failure, fill, members, shared

# DuckDB's NaN equals itself and exceeds all else. BigQuery's fails every test but "!=".
_WITH_NAN = {
    "=": "($0 = $1 AND NOT (isnan($0) AND isnan($1)))",
    "<": "($0 < $1 AND NOT (isnan($1) AND $0 IS NOT NULL))",
    "<=": "($0 <= $1 AND NOT (isnan($1) AND $0 IS NOT NULL))",
}


def compare(operator: str, left: Value, right: Value) -> Value:
    if operator == "!=":
        return negate(compare("=", left, right))
    if operator in (">", ">="):
        return compare(operator.replace(">", "<"), right, left)
    left, right = unify([left, right], "The values that are compared")
    if left.type.holds("JSON", "GEOGRAPHY", "ARRAY") or (
        operator != "=" and left.type.kind == "STRUCT"
    ):
        raise Problem(f"Values of type {left.type} cannot be compared like this.")
    if left.type.kind == "STRUCT":
        return shared([left, right], _equal_structs)
    numbers = [isinstance(v.known, float) and v.known == v.known for v in (left, right)]
    plain = left.type != FLOAT64 or numbers[1] or (numbers[0] and operator == "=")
    return fill(f"($0 {operator} $1)" if plain else _WITH_NAN[operator], BOOL, left, right)


def _equal_structs(both: list[Value]) -> Value:
    # DuckDB takes two NULL members for equal.
    pairs = zip(*map(members, both), strict=True)
    equal = joined("AND", [compare("=", left, right) for left, right in pairs])
    if all(value.parts is not None for value in both):
        return equal
    return fill("CASE WHEN $0 IS NOT NULL AND $1 IS NOT NULL THEN $2 END", BOOL, *both, equal)


def joined(operator: str, conditions: Sequence[Value]) -> Value:
    sql = f" {operator} ".join(condition.sql for condition in conditions)
    return Value(f"({sql or operator == 'AND'})", BOOL)


def negate(condition: Value) -> Value:
    return Value(f"(NOT {condition.sql})", BOOL)


def is_plain(type: types.Type) -> bool:
    """Whether DuckDB's own equality is BigQuery's for the type."""
    return not type.holds("FLOAT64", "STRUCT", "ARRAY", "JSON", "GEOGRAPHY")


def is_in(value: Value, *candidates: Value) -> Value:
    value, *others = unify([value, *candidates], "The values around IN")
    if is_plain(value.type):
        return Value(f"({value.sql} IN ({', '.join(other.sql for other in others)}))", BOOL)
    return shared([value], lambda one: joined("OR", [compare("=", one[0], v) for v in others]))


def any_true(conditions: Value) -> Value:
    """OR, over an array. A NULL array counts as empty."""
    template = """CASE WHEN list_contains($0, true) THEN true
        WHEN list_count($0) < len($0) THEN NULL ELSE false END"""
    return fill(template, BOOL, conditions)


def in_array(value: Value, items: Value) -> Value:
    return shared([value], lambda one: any_true(each(items, lambda v: compare("=", one[0], v))))


def _distinct(left: Value, right: Value) -> str:
    types.require_groupable(left.type, "IS DISTINCT FROM")
    return "($0 IS DISTINCT FROM $1)"


def _between(value: Value, low: Value, high: Value) -> Value:
    def within(one: list[Value]) -> Value:
        return joined("AND", [compare("<=", low, one[0]), compare("<=", one[0], high)])

    return shared([value], within)


def _coalesce(first: Value, *rest: Value) -> Value:
    if all(value.is_simple for value in rest):
        return fill("coalesce($*)", first.type, first, *rest)
    # DuckDB may evaluate coalesce's later arguments ahead of time, and they could fail.
    return fill("CASE WHEN $0 IS NULL THEN $1 ELSE $0 END", first.type, first, _coalesce(*rest))


def _null_if(value: Value, other: Value) -> Value:
    def unless_equal(one: list[Value]) -> Value:
        equal = compare("=", one[0], other)
        return fill("CASE WHEN $0 THEN NULL ELSE $1 END", value.type, equal, one[0])

    return shared([value], unless_equal)


def _extreme(function: str) -> Implementation:
    def template(*values: Value) -> str:
        types.require_ordered(values[0].type, function.upper())
        nan = "WHEN isnan(greatest($*)) THEN greatest($*)" if values[0].type == FLOAT64 else ""
        return f"CASE WHEN list_count([$*]) < {len(values)} THEN NULL {nan} ELSE {function}($*) END"

    return template


FUNCTIONS: dict[str, Implementation] = {
    "AND(BOOL...) BOOL": lambda *conditions: joined("AND", conditions),
    "OR(BOOL...) BOOL": lambda *conditions: joined("OR", conditions),
    "NOT(BOOL) BOOL": negate,
    "IS_NULL(ANY) BOOL": "($0 IS NULL)",
    "IS_UNKNOWN(BOOL) BOOL": "($0 IS NULL)",
    "IS_TRUE(BOOL) BOOL": "($0 IS TRUE)",
    "IS_FALSE(BOOL) BOOL": "($0 IS FALSE)",
    "IS_DISTINCT_FROM(T, T) BOOL": _distinct,
    "BETWEEN(T, T, T) BOOL": _between,
    "IN(T, T...) BOOL": is_in,
    "IN_UNNEST(T, ARRAY<T>) BOOL": in_array,
    "IF(BOOL, T, T) T": "CASE WHEN $0 THEN $1 ELSE $2 END",
    "IFNULL(T, T) T": _coalesce,
    "COALESCE(T, T...) T": _coalesce,
    "NULLIF(T, T) T": _null_if,
    "GREATEST(T, T...) T": _extreme("greatest"),
    "LEAST(T, T...) T": _extreme("least"),
    "ERROR(STRING) NULL": lambda message: failure(message, UNTYPED),
    "TYPEOF(ANY) STRING": lambda value: constant(str(value.type), STRING),
}
