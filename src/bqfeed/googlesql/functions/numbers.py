"""Arithmetic and mathematics."""

from bqfeed.embedded import big_numbers
from bqfeed.googlesql import types
from bqfeed.googlesql.bridge import Python
from bqfeed.googlesql.functions.signatures import Implementation
from bqfeed.googlesql.values import Value, guard

_NUMERIC = "DECIMAL(38,9)"
# A NUMERIC's exact count of billionths.
_UNITS = (
    "(CAST(trunc({0}) AS HUGEINT) * 1000000000"
    " + CAST(CAST({0} % 1 AS DECIMAL(10,9)) * 1000000000 AS BIGINT))"
)
# DuckDB divides decimals as floats. This is long division, with halves rounded away from zero.
NUMERIC_QUOTIENT = f"""(CAST(list_transform(
    [{{'a': {_UNITS.format("$0")}, 'b': {_UNITS.format("$1")}}}],
    lambda n: sign(n.a) * sign(n.b) * (abs(n.a) // abs(n.b) * 1000000000
        + (abs(n.a) % abs(n.b) * 2000000000 + abs(n.b)) // (2 * abs(n.b)))
    )[1] AS DECIMAL(38,0)) * 0.000000001)"""
# The plain product has 18 decimals, which leaves too few digits for large numbers.
_NUMERIC_PRODUCT = f"""CASE WHEN abs($0) < 1e9 AND abs($1) < 1e9 THEN CAST($0 * $1 AS {_NUMERIC})
    ELSE trunc($0) * $1 + ($0 % 1) * trunc($1) + CAST(($0 % 1) * ($1 % 1) AS {_NUMERIC}) END"""
_BITS = "CAST($0 AS BIT)"


def _finite(template: str, name: str) -> str:
    """Fails where finite arguments give infinity or NaN."""
    finite = "isfinite($0) AND isfinite($1)" if "$1" in template else "isfinite($0)"
    message = f"{name} has no finite result for "
    return guard(template, f"NOT isfinite({template}) AND {finite}", message, "concat_ws(', ', $*)")


def within_bignumeric(template: str) -> str:
    return guard(template, f"NOT ({big_numbers.is_in_range(template)})", "BIGNUMERIC overflow.")


def _dividing(template: str) -> str:
    return guard(template, "$1 = 0 AND $0 IS NOT NULL", "Division by zero.")


def _float_quotient(dividend: Value, divisor: Value) -> str:
    if isinstance(divisor.known, float) and abs(divisor.known) >= 1:
        return "($0 / $1)"
    return _dividing(_finite("($0 / $1)", "Division"))


def _defined(template: str, outside: str, name: str) -> str:
    return guard(template, f"({outside}) AND NOT isnan($0)", f"{name} is not defined for ", "$0")


def _periodic(template: str) -> str:
    return f"CASE WHEN isinf($0) THEN CAST('nan' AS DOUBLE) ELSE {template} END"


def _logarithm(function: str) -> str:
    checked = guard(f"{function}($0)", "$0 <= 0", "There is no logarithm of ", "$0")
    return f"CASE WHEN isinf($0) AND $0 < 0 THEN CAST('nan' AS DOUBLE) ELSE {checked} END"


def _to_digits(function: str, edge: float) -> str:
    """BigQuery goes by a float's exact value, so 1.45, which is 1.4499..., rounds to 1.4.

    Scaling can round such a value onto the `edge` between two results. Splitting it into halves
    whose products are exact, as Dekker did, shows which side it came from.
    """
    scale = "pow(10, least(abs($1), 308))"
    scaled, high = f"($0 * {scale})", "($0 * 134217729 - ($0 * 134217729 - $0))"
    lost = f"({high} * {scale} - {scaled} + ($0 - {high}) * {scale})"
    short = f"abs({scaled}) % 1 = {edge} AND $1 <= 11 AND {lost} * $0 < 0"
    return f"""CASE WHEN $1 < 0 THEN {function}($0 / {scale}) * {scale}
        WHEN abs({scaled}) < 4503599627370496
        THEN {function}(CASE WHEN {short} THEN {scaled} - sign($0) / 2 ELSE {scaled} END) / {scale}
        WHEN $1 IS NOT NULL THEN $0 END"""


def _numeric_digits(function: str) -> Implementation:
    def implementation(number: Value, digits: Value) -> str | Python:
        if isinstance(digits.known, int) and 0 <= digits.known <= 9:
            return f"CAST({function}($0, {digits.known}) AS {_NUMERIC})"
        return Python(f"decimals.{function}_digits")

    return implementation


def _shift(operator: str) -> str:
    shifted = f"CAST({_BITS} {operator} CAST(least($1, 64) AS INTEGER) AS BIGINT)"
    template = f"CASE WHEN $1 IS NOT NULL THEN {shifted} END"
    return guard(template, "$1 < 0 AND $0 IS NOT NULL", "A shift cannot be negative.")


def _range_bucket(point: Value, boundaries: Value) -> str:
    types.require_ordered(point.type, "RANGE_BUCKET")
    nan = point.type == types.FLOAT64
    unsorted = "list_sort($1) <> $1 OR list_count($1) < len($1)" + nan * " OR isnan(list_max($1))"
    count = guard(
        "len(list_filter($1, lambda b: b <= $0))",
        unsorted,
        "The boundaries of RANGE_BUCKET must ascend, with no NULL or NaN.",
    )
    return f"CASE WHEN $0 IS NOT NULL {nan * 'AND NOT isnan($0)'} THEN {count} END"


_ARITHMETIC: dict[str, Implementation] = {
    "+ SAFE_ADD(INT64, INT64) INT64": "($0 + $1)",
    "+ SAFE_ADD(NUMERIC, NUMERIC) NUMERIC": "($0 + $1)",
    "+ SAFE_ADD(FLOAT64, FLOAT64) FLOAT64": _finite("($0 + $1)", "Addition"),
    "- SAFE_SUBTRACT(INT64, INT64) INT64": "($0 - $1)",
    "- SAFE_SUBTRACT(NUMERIC, NUMERIC) NUMERIC": "($0 - $1)",
    "- SAFE_SUBTRACT(FLOAT64, FLOAT64) FLOAT64": _finite("($0 - $1)", "Subtraction"),
    "* SAFE_MULTIPLY(INT64, INT64) INT64": "($0 * $1)",
    "* SAFE_MULTIPLY(NUMERIC, NUMERIC) NUMERIC": _NUMERIC_PRODUCT,
    "* SAFE_MULTIPLY(FLOAT64, FLOAT64) FLOAT64": _finite("($0 * $1)", "Multiplication"),
    "/(FLOAT64, FLOAT64) FLOAT64": _float_quotient,
    "/(NUMERIC, NUMERIC) NUMERIC": _dividing(NUMERIC_QUOTIENT),
    "SAFE_DIVIDE(FLOAT64, FLOAT64) FLOAT64": """CASE WHEN $1 <> 0
        AND (isfinite($0 / $1) OR NOT isfinite($0) OR NOT isfinite($1)) THEN $0 / $1 END""",
    "SAFE_DIVIDE(NUMERIC, NUMERIC) NUMERIC": f"CASE WHEN $1 <> 0 THEN {NUMERIC_QUOTIENT} END",
    "- SAFE_NEGATE(INT64) INT64": "(0 - $0)",
    "- SAFE_NEGATE(NUMERIC) NUMERIC": "(- $0)",
    "- SAFE_NEGATE(FLOAT64) FLOAT64": "(- $0)",
    **{f"+({type}) {type}": "$0" for type in types.NUMBERS},
    "DIV(INT64, INT64) INT64": "($0 // $1)",
    "DIV(NUMERIC, NUMERIC) NUMERIC": (
        f"CAST({_UNITS.format('$0')} // {_UNITS.format('$1')} AS {_NUMERIC})"
    ),
    "MOD(INT64, INT64) INT64": "($0 % CASE $1 WHEN -1 THEN 1 ELSE $1 END)",
    "MOD(NUMERIC, NUMERIC) NUMERIC": _dividing("($0 % $1)"),
    "IEEE_DIVIDE(FLOAT64, FLOAT64) FLOAT64": "($0 / $1)",
}

_ZERO, _ONE = big_numbers.units(0), big_numbers.units(10**big_numbers.SCALE)
_BIG_ARITHMETIC: dict[str, Implementation] = {
    "+ SAFE_ADD(BIG, BIG)": within_bignumeric("($0 + $1)"),
    "- SAFE_SUBTRACT(BIG, BIG)": within_bignumeric("($0 - $1)"),
    "* SAFE_MULTIPLY(BIG, BIG)": Python("decimals.product"),
    "/ SAFE_DIVIDE(BIG, BIG)": Python("decimals.quotient"),
    "- SAFE_NEGATE(BIG)": within_bignumeric("(- $0)"),
    "+(BIG)": "$0",
    "DIV(BIG, BIG)": Python("decimals.whole_quotient"),
    "MOD(BIG, BIG)": Python("decimals.remainder"),
    "ABS(BIG)": within_bignumeric("greatest($0, - $0)"),
    "SIGN(BIG)": f"CASE WHEN $0 > {_ZERO} THEN {_ONE} WHEN $0 < {_ZERO} THEN - {_ONE} ELSE $0 END",
    "ROUND(BIG, INT64 = 0)": Python("decimals.round_digits"),
    "TRUNC(BIG, INT64 = 0)": Python("decimals.trunc_digits"),
    "CEIL CEILING(BIG)": Python("decimals.ceil"),
    "FLOOR(BIG)": Python("decimals.floor"),
}

_OF_DECIMALS = {
    "ROUND({0}, INT64, rounding_mode: STRING)": "round_digits",
    "SQRT({0})": "sqrt",
    "CBRT({0})": "cbrt",
    "EXP({0})": "exp",
    "LN LOG({0})": "log",
    "LOG({0}, {0})": "log",
    "LOG10({0})": "log10",
    "POW POWER({0}, {0})": "power",
    "PARSE_{0}(STRING)": "parse",
}

_BITWISE: dict[str, Implementation] = {
    "&(INT64, INT64) INT64": "($0 & $1)",
    "|(INT64, INT64) INT64": "($0 | $1)",
    "^(INT64, INT64) INT64": "xor($0, $1)",
    "~(INT64) INT64": "(~ $0)",
    "<<(INT64, INT64) INT64": _shift("<<"),
    ">>(INT64, INT64) INT64": _shift(">>"),
    "BIT_COUNT(INT64) INT64": "CAST(bit_count($0) AS BIGINT)",
    "&(BYTES, BYTES) BYTES": Python("binary.bit_and"),
    "|(BYTES, BYTES) BYTES": Python("binary.bit_or"),
    "^(BYTES, BYTES) BYTES": Python("binary.bit_xor"),
    "~(BYTES) BYTES": Python("binary.bit_not"),
    "<<(BYTES, INT64) BYTES": Python("binary.shift_left"),
    ">>(BYTES, INT64) BYTES": Python("binary.shift_right"),
    "BIT_COUNT(BYTES) INT64": Python("binary.bit_count"),
}

_OF_ONE_FLOAT = {
    "CEIL CEILING": "ceil($0)",
    "FLOOR": "floor($0)",
    "ROUND": "round($0)",
    "TRUNC": "trunc($0)",
    "SQRT": _defined("sqrt($0)", "$0 < 0", "SQRT"),
    "CBRT": "cbrt($0)",
    "EXP": _finite("exp($0)", "EXP"),
    "LN LOG": _logarithm("ln"),
    "LOG10": _logarithm("log10"),
    **{name.upper(): _periodic(f"{name}($0)") for name in ("sin", "cos", "tan")},
    **{name.upper(): f"{name}($0)" for name in ("atan", "tanh", "asinh")},
    **{name.upper(): _finite(f"{name}($0)", name.upper()) for name in ("sinh", "cosh", "acosh")},
    **{
        name.upper(): _periodic(_defined(f"{name}($0)", "abs($0) > 1", name.upper()))
        for name in ("asin", "acos")
    },
    "ATANH": _periodic(_defined("atanh($0)", "abs($0) >= 1", "ATANH")),
    "SEC": _periodic("(1 / cos($0))"),
    "SECH": "(1 / cosh($0))",
    "CSC": _periodic(_finite("(1 / sin($0))", "CSC")),
    "COT": _periodic(_finite("(1 / tan($0))", "COT")),
    "CSCH": _finite("(1 / sinh($0))", "CSCH"),
    "COTH": _finite("(1 / tanh($0))", "COTH"),
}

FUNCTIONS: dict[str, Implementation] = {
    **_ARITHMETIC,
    **_BITWISE,
    **{f"{name}(FLOAT64) FLOAT64": template for name, template in _OF_ONE_FLOAT.items()},
    **{f"ABS({type}) {type}": "abs($0)" for type in types.NUMBERS},
    "SIGN(INT64) INT64": "CAST(sign($0) AS BIGINT)",
    "SIGN(NUMERIC) NUMERIC": f"CAST(sign($0) AS {_NUMERIC})",
    "SIGN(FLOAT64) FLOAT64": "CASE WHEN isnan($0) THEN $0 ELSE sign($0) END",
    "IS_NAN(FLOAT64) BOOL": "isnan($0)",
    "IS_INF(FLOAT64) BOOL": "isinf($0)",
    "RAND() FLOAT64": "random()",
    "ATAN2(FLOAT64, FLOAT64) FLOAT64": "atan2($0, $1)",
    "POW POWER(FLOAT64, FLOAT64) FLOAT64": _finite("pow($0, $1)", "POW"),
    "LOG(FLOAT64, FLOAT64) FLOAT64": Python("decimals.float_log"),
    "ROUND(FLOAT64, INT64) FLOAT64": _to_digits("round", 0.5),
    "TRUNC(FLOAT64, INT64) FLOAT64": _to_digits("trunc", 0),
    "ROUND(NUMERIC, INT64 = 0) NUMERIC": _numeric_digits("round"),
    "TRUNC(NUMERIC, INT64 = 0) NUMERIC": _numeric_digits("trunc"),
    "CEIL CEILING(NUMERIC) NUMERIC": f"CAST(ceil($0) AS {_NUMERIC})",
    "FLOOR(NUMERIC) NUMERIC": f"CAST(floor($0) AS {_NUMERIC})",
    **{
        f"{call.format(type)} {type}": Python(f"decimals.{function}")
        for type in (types.NUMERIC, types.BIGNUMERIC)
        for call, function in _OF_DECIMALS.items()
    },
    **{f"{c.replace('BIG', 'BIGNUMERIC')} BIGNUMERIC": how for c, how in _BIG_ARITHMETIC.items()},
    "RANGE_BUCKET(T, ARRAY<T>) INT64": _range_bucket,
    "COSINE_DISTANCE(ARRAY<FLOAT64>, ARRAY<FLOAT64>) FLOAT64": Python("decimals.cosine_distance"),
    "EUCLIDEAN_DISTANCE(ARRAY<FLOAT64>, ARRAY<FLOAT64>) FLOAT64": Python("decimals.distance"),
}
