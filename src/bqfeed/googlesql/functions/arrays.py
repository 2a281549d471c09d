"""Arrays."""

from bqfeed.googlesql import types
from bqfeed.googlesql.bridge import Python
from bqfeed.googlesql.functions.signatures import Implementation
from bqfeed.googlesql.functions.strings import concatenated
from bqfeed.googlesql.values import Value, fill, guard


def element(items: Value, index: Value, mode: str) -> Value:
    """items[index], where the mode is OFFSET, ORDINAL, either with SAFE_, or empty."""
    first = int("ORDINAL" in mode)
    inside = f"$1 >= {first} AND $1 - {first} < len($0)"
    template = f"CASE WHEN {inside} THEN ($0)[$1 + {1 - first}] END"
    if not mode.startswith("SAFE"):
        outside = f"$0 IS NOT NULL AND NOT ({inside})"
        template = guard(template, outside, "An array has no element at the index ", "$1")
    elif isinstance(index.known, int) and first <= index.known < 2**31:
        template = f"($0)[{index.known + 1 - first}]"
    return fill(template, items.type.element, items, index)


def _joined(items: Value, separator: Value) -> Value:
    template = """CASE WHEN $0 IS NOT NULL AND $1 IS NOT NULL THEN substr(coalesce(
        list_aggregate(list_transform($0, lambda s: $1 || s), 'string_agg', ''), ''),
        length($1) + 1) END"""
    return fill(template, types.STRING, items, separator)


def _joined_with_nulls(items: Value, separator: Value, null: Value) -> Value:
    template = "CASE WHEN $1 IS NOT NULL THEN list_transform($0, lambda s: coalesce(s, $1)) END"
    return _joined(fill(template, items.type, items, null), separator)


def _end(index: int) -> str:
    return guard(f"($0)[{index}]", "len($0) = 0", "An empty array has no first or last element.")


def _position(index: str) -> str:
    return f"CASE WHEN {index} < 0 THEN len($0) + {index} ELSE least({index}, len($0)) END"


_SLICE = f"""CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL
    THEN list_slice($0, greatest({_position("$1")}, 0) + 1,
        greatest({_position("$2")}, -1) + 1) END"""

FUNCTIONS: dict[str, Implementation] = {
    "ARRAY_LENGTH(ARRAY<T>) INT64": "len($0)",
    "ARRAY_CONCAT ||(ARRAY<T>, ARRAY<T>...) ARRAY<T>": concatenated,
    "ARRAY_REVERSE(ARRAY<T>) ARRAY<T>": "list_reverse($0)",
    "ARRAY_FIRST(ARRAY<T>) T": _end(1),
    "ARRAY_LAST(ARRAY<T>) T": _end(-1),
    "ARRAY_SLICE(ARRAY<T>, INT64, INT64) ARRAY<T>": _SLICE,
    "ARRAY_TO_STRING(ARRAY<TEXT>, TEXT) TEXT": _joined,
    "ARRAY_TO_STRING(ARRAY<TEXT>, TEXT, TEXT) TEXT": _joined_with_nulls,
    "GENERATE_ARRAY(INT64, INT64, INT64 = 1) ARRAY<INT64>": guard(
        "generate_series($0, $1, $2)", "$2 = 0", "The step of a sequence cannot be 0."
    ),
    **{
        f"GENERATE_ARRAY({type}, {type}, {type} = 1) ARRAY<{type}>": Python("decimals.sequence")
        for type in (types.NUMERIC, types.BIGNUMERIC, types.FLOAT64)
    },
}
