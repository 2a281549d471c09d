"""The conversions that GoogleSQL makes without being asked."""

from collections.abc import Sequence

from bqfeed.googlesql import types
from bqfeed.googlesql.casts import cast
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.types import BIGNUMERIC, FLOAT64, INT64, NUMERIC, STRING, UNTYPED, Type
from bqfeed.googlesql.values import Value


def distance(value: Value, target: Type) -> int | None:
    """How far the value must go to become the type, for choosing among signatures."""
    source = value.type
    if source in (target, UNTYPED):
        return 0
    if source.kind == target.kind == "STRUCT":
        if len(source.parts) != len(target.parts):
            return None
        return None if None in map(distance, _members(value), target.parts) else 1
    if source.kind == target.kind == "ARRAY" and value.flexible:
        return None if any(distance(v, target.element) is None for v in value.parts or ()) else 1
    if source.parts and types.same_shape(source, target):
        return 1
    if target in types.WIDER.get(source, ()):
        return 3 if source == INT64 and target != FLOAT64 else 2
    if value.flexible and source == STRING and target in types.TIMES:
        return 1
    return 1 if value.digits and value.flexible and target in (NUMERIC, BIGNUMERIC) else None


def _members(value: Value) -> Sequence[Value]:
    """Good only for their types, and for being literals or not."""
    return value.parts or [Value("", part) for part in value.type.parts]


def coerce(value: Value, target: Type, use: str) -> Value:
    if distance(value, target) is None:
        raise Problem(f"{use} must be {target}, not {value.type}.")
    return cast(value, target)


def supertype(values: Sequence[Value]) -> Type | None:
    """The narrowest type that all can become. Literals give way to other values."""
    typed = [value for value in values if value.type != UNTYPED]
    if not typed:
        return UNTYPED
    first = typed[0].type
    if all(value.type == first for value in typed):
        return first
    if first.kind == "STRUCT":
        return _struct_supertype(typed)
    candidates = sorted(typed, key=lambda v: (v.flexible, v.type.holds("NULL"), v.type == FLOAT64))
    for type in dict.fromkeys(value.type for value in candidates):
        if all(distance(value, type) is not None for value in typed):
            return type
    return None


def _struct_supertype(values: Sequence[Value]) -> Type | None:
    first = values[0].type
    if any(v.type.kind != "STRUCT" or len(v.type.parts) != len(first.parts) for v in values):
        return None
    rows = map(_members, values)
    parts = [supertype(column) for column in zip(*rows, strict=True)]
    return None if None in parts else types.struct_of(first.names, filter(None, parts))


def unify(values: Sequence[Value], use: str) -> list[Value]:
    """The values, as their supertype."""
    if (type := supertype(values)) is None:
        found = ", ".join(dict.fromkeys(str(value.type) for value in values))
        raise Problem(f"{use} have no common type: {found}.")
    return [cast(value, type) for value in values]


def settle(value: Value) -> Value:
    return cast(value, value.type.settled)
