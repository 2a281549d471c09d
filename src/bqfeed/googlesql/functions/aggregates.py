"""Aggregate and window functions.

In these templates, <<...>> marks a call that DuckDB makes over a group or a window. DISTINCT,
ORDER BY and the like are added to each such call.
"""

from collections.abc import Callable
from decimal import Decimal

from bqfeed.googlesql import types
from bqfeed.googlesql.bridge import Python
from bqfeed.googlesql.functions.numbers import NUMERIC_QUOTIENT, within_bignumeric
from bqfeed.googlesql.functions.signatures import Implementation
from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.values import Value, guard

# Functions that take ORDER BY and LIMIT.
COLLECTING = "ARRAY_AGG", "ARRAY_CONCAT_AGG", "STRING_AGG"
# Functions that take IGNORE NULLS or RESPECT NULLS, and which of the two is the default.
NULL_HANDLING = {
    **dict.fromkeys(("ARRAY_AGG", "FIRST_VALUE", "LAST_VALUE", "NTH_VALUE"), "RESPECT"),
    **dict.fromkeys(("APPROX_QUANTILES", "PERCENTILE_CONT", "PERCENTILE_DISC"), "IGNORE"),
}
NEED_ORDER = "RANK", "DENSE_RANK", "PERCENT_RANK", "CUME_DIST", "NTILE", "LAG", "LEAD"
NEED_ORDER_AND_TAKE_FRAME = "FIRST_VALUE", "LAST_VALUE", "NTH_VALUE"

# As BigQuery sorts: NULL, then NaN, then the rest. DuckDB puts NaN last.
_SORTED = "list_sort(<<list($0)>>, 'ASC', 'NULLS FIRST')"
_SORTED_FLOATS = """(list_filter(<<list($0)>>, lambda x: x IS NULL)
    || list_filter(<<list($0)>>, lambda x: isnan(x))
    || list_sort(list_filter(<<list($0)>>, lambda x: NOT isnan(x))))"""


def _require_constant(value: Value, use: str, least: int = 0, most: float = float("inf")) -> None:
    if value.known is None or value.reads_columns:
        raise Problem(f"{use} must be a literal or parameter that is not NULL.")
    if isinstance(value.known, int | float | Decimal) and not least <= value.known <= most:
        raise Problem(f"{use} is out of range: {value.known}.")


def _extreme(function: str) -> Callable[[Value], str]:
    def template(value: Value) -> str:
        types.require_ordered(value.type, function.upper())
        if function == "min" and value.type == types.FLOAT64:
            return "CASE WHEN isnan(<<max($0)>>) THEN <<max($0)>> ELSE <<min($0)>> END"
        return f"<<{function}($0)>>"

    return template


def _extreme_by(function: str) -> Callable[[Value, Value], str]:
    def template(value: Value, key: Value) -> str:
        types.require_ordered(key.type, "MAX_BY or MIN_BY")
        return f"<<{function}($0, $1)>>"

    return template


def _string_agg(value: Value, separator: Value) -> str:
    _require_constant(separator, "The separator of STRING_AGG")
    return "<<string_agg($0, $1)>>"


def _quantiles(value: Value, count: Value) -> str:
    _require_constant(count, "The number of quantiles", 1, 100_000)
    rank = "greatest(CAST(ceil(q * len(s) / $1) AS BIGINT), 1)"
    types.require_ordered(value.type, "APPROX_QUANTILES")
    ordered = _SORTED_FLOATS if value.type == types.FLOAT64 else _SORTED
    picked = f"list_transform(generate_series(0, $1), lambda q: s[{rank}])"
    return f"list_transform([{ordered}], lambda s: CASE WHEN len(s) > 0 THEN {picked} END)[1]"


def _top(name: str) -> Callable[..., str]:
    def template(value: Value, *rest: Value) -> str:
        *weight, count = rest
        _require_constant(count, "The number of top values", 1, 100_000)
        total = weight[0].type if weight else types.INT64
        result = types.array_of(types.struct_of(("value", name), (value.type, total)))
        lists = (
            Value(f"<<list(${n})>>", types.array_of(v.type)) for n, v in enumerate((value, *weight))
        )
        return Python(f"tallies.top_{name}")(result, Value(f"${len(rest)}", count.type), *lists).sql

    return template


def _ranked(value: Value, rank: str) -> str:
    """The partition's value at a rank that counts from 1, leaving NULLs out."""
    types.require_ordered(value.type, "A percentile")
    order = "isnan($0) DESC NULLS LAST, " * (value.type == types.FLOAT64) + "$0 NULLS LAST"
    return f"<<nth_value($0, greatest(CAST({rank} AS BIGINT), 1) ORDER BY {order})>>"


def _percentile_cont(value: Value, fraction: Value) -> str:
    _require_constant(fraction, "A percentile", 0, 1)
    place = "($1 * (<<count($0)>> - 1))"
    low, high = (_ranked(value, f"{end}({place}) + 1") for end in ("floor", "ceil"))
    between = f"CAST({low} * (1 - {place} % 1) + {high} * ({place} % 1) AS {fraction.type.sql})"
    return f"CASE WHEN {low} IS NULL OR {low} = {high} THEN {high} ELSE {between} END"


def _percentile_disc(value: Value, fraction: Value) -> str:
    _require_constant(fraction, "A percentile", 0, 1)
    # BigQuery multiplies exactly, and the float 0.1 is a little more than a tenth.
    if isinstance(fraction.known, float | Decimal) and fraction.known > 1e-9:
        above, below = fraction.known.as_integer_ratio()
        return _ranked(value, f"(CAST(<<count($0)>> AS HUGEINT) * {above} - 1) // {below} + 1")
    return _ranked(value, "ceil($1 * <<count($0)>>)")


def percentile_with_nulls(template: str) -> str:
    """For RESPECT NULLS, under which they count as the smallest values."""
    return template.replace("count($0)", "count(*)").replace("NULLS LAST", "NULLS FIRST")


def _counted(function: str, use: str, least: int) -> Callable[..., str]:
    def template(*arguments: Value) -> str:
        _require_constant(arguments[min(1, len(arguments) - 1)], use, least)
        if any(default.reads_columns for default in arguments[2:]):
            raise Problem(f"The default of {function.upper()} must be the same for every row.")
        return f"<<{function}({', '.join(f'${n}' for n in range(len(arguments)))})>>"

    return template


def _without_overflow(function: str) -> str:
    total = f"<<{function}($0)>>"
    overflow = f"NOT isfinite({total}) AND isfinite(<<max(abs($0))>>)"
    return guard(total, overflow, f"FLOAT64 overflow in {function.upper()}.")


def _big_average(value: Value) -> str:
    total, count = Value("<<sum($0)>>", value.type), Value("<<count($0)>>", types.INT64)
    return Python("decimals.quotient")(value.type, total, count).sql


def _refused(name: str) -> Callable[..., str]:
    """Without a signature of its own, a BIGNUMERIC would become a float."""

    def template(*_: Value) -> str:
        raise refusal(f"{name} of a BIGNUMERIC")

    return template


def _spread(function: str) -> str:
    # Infinity less itself is NaN. DuckDB gives 0 for any single value.
    return f"(<<{function}($0)>> + (<<max($0)>> - <<max($0)>>))"


_STATISTICS = {
    "STDDEV STDDEV_SAMP": "stddev_samp",
    "STDDEV_POP": "stddev_pop",
    "VARIANCE VAR_SAMP": "var_samp",
    "VAR_POP": "var_pop",
}

FUNCTIONS: dict[str, Implementation] = {
    "COUNT(ANY) INT64": "<<count($0)>>",
    "COUNTIF(BOOL) INT64": "<<count(nullif($0, false))>>",
    "SUM(INT64) INT64": "CAST(<<sum($0)>> AS BIGINT)",
    "SUM(NUMERIC) NUMERIC": "<<sum($0)>>",
    "SUM(BIGNUMERIC) BIGNUMERIC": within_bignumeric("<<sum($0)>>"),
    "SUM(FLOAT64) FLOAT64": _without_overflow("sum"),
    "SUM(INTERVAL) INTERVAL": "list_reduce(<<list($0)>>, lambda a, b: coalesce(a + b, a, b))",
    "AVG(INT64) FLOAT64": "<<avg($0)>>",
    "AVG(FLOAT64) FLOAT64": _without_overflow("avg"),
    "AVG(NUMERIC) NUMERIC": NUMERIC_QUOTIENT.replace("$0", "<<sum($0)>>").replace(
        "$1", "CAST(<<count($0)>> AS DECIMAL(38,9))"
    ),
    "AVG(BIGNUMERIC) BIGNUMERIC": _big_average,
    "MIN(T) T": _extreme("min"),
    "MAX(T) T": _extreme("max"),
    "MIN_BY(T, ANY) T": _extreme_by("arg_min_null"),
    "MAX_BY(T, ANY) T": _extreme_by("arg_max_null"),
    "ANY_VALUE(T) T": "<<any_value($0)>>",
    "LOGICAL_AND(BOOL) BOOL": "<<bool_and($0)>>",
    "LOGICAL_OR(BOOL) BOOL": "<<bool_or($0)>>",
    **{f"BIT_{name}(INT64) INT64": f"<<bit_{name.lower()}($0)>>" for name in ("AND", "OR", "XOR")},
    "ARRAY_AGG(T) ARRAY<T>": "<<list($0)>>",
    "ARRAY_CONCAT_AGG(ARRAY<T>) ARRAY<T>": "flatten(<<list($0)>>)",
    "STRING_AGG(TEXT, TEXT = ',') TEXT": _string_agg,
    **{f"{names}(FLOAT64) FLOAT64": _spread(name) for names, name in _STATISTICS.items()},
    "COVAR_POP(FLOAT64, FLOAT64) FLOAT64": "<<covar_pop($0, $1)>>",
    "COVAR_SAMP(FLOAT64, FLOAT64) FLOAT64": "<<covar_samp($0, $1)>>",
    "CORR(FLOAT64, FLOAT64) FLOAT64": (
        "CASE WHEN <<regr_count($0, $1)>> > 1 THEN <<corr($0, $1)>> END"
    ),
    "APPROX_COUNT_DISTINCT(ANY) INT64": "<<count(DISTINCT $0)>>",
    "APPROX_QUANTILES(T, INT64) ARRAY<T>": _quantiles,
    "APPROX_TOP_COUNT(T, INT64) ARRAY<STRUCT<value T, count INT64>>": _top("count"),
    **{
        f"APPROX_TOP_SUM(T, {n}, INT64) ARRAY<STRUCT<value T, sum {n}>>": _top("sum")
        for n in types.NUMBERS
    },
    "APPROX_TOP_SUM(T, BIGNUMERIC, INT64) BIGNUMERIC": _refused("APPROX_TOP_SUM"),
    "GROUPING(ANY) INT64": "<<grouping($0)>>",
}

WINDOW_FUNCTIONS: dict[str, Implementation] = {
    **{f"{name.upper()}() INT64": f"<<{name}()>>" for name in ("row_number", "rank", "dense_rank")},
    **{f"{name.upper()}() FLOAT64": f"<<{name}()>>" for name in ("percent_rank", "cume_dist")},
    "NTILE(INT64) INT64": _counted("ntile", "The number of tiles", 1),
    "LAG(T, INT64 = 1, T = None) T": _counted("lag", "The offset of LAG", 0),
    "LEAD(T, INT64 = 1, T = None) T": _counted("lead", "The offset of LEAD", 0),
    "FIRST_VALUE(T) T": "<<first_value($0)>>",
    "LAST_VALUE(T) T": "<<last_value($0)>>",
    "NTH_VALUE(T, INT64) T": _counted("nth_value", "The position in NTH_VALUE", 1),
    "PERCENTILE_CONT(FLOAT64, FLOAT64) FLOAT64": _percentile_cont,
    "PERCENTILE_CONT(NUMERIC, FLOAT64) FLOAT64": _percentile_cont,
    "PERCENTILE_CONT(NUMERIC, NUMERIC) NUMERIC": _percentile_cont,
    "PERCENTILE_CONT(BIGNUMERIC, BIGNUMERIC) BIGNUMERIC": _refused("PERCENTILE_CONT"),
    "PERCENTILE_DISC(T, FLOAT64) T": _percentile_disc,
    "PERCENTILE_DISC(T, NUMERIC) T": _percentile_disc,
}
