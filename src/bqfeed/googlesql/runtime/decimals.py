"""Mathematics on NUMERIC and BIGNUMERIC, and the rarer functions of FLOAT64.

A result is `fitted` to its type by the caller.
"""

import math
import re
from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_HALF_UP, Context, Decimal
from typing import Any

from bqfeed.embedded import big_numbers

_WIDE = Context(prec=90)
# Enough for the product of two BIGNUMERIC values.
_EXACT = Context(prec=160)
# The decimals, the least and the greatest value of each type.
_RANGES = {
    "NUMERIC": (9, Decimal(f"-{'9' * 38}e-9"), Decimal(f"{'9' * 38}e-9")),
    "BIGNUMERIC": (
        big_numbers.SCALE,
        big_numbers.number_of(str(big_numbers.LEAST)),
        big_numbers.number_of(str(big_numbers.MOST)),
    ),
}
_MODES = {"ROUND_HALF_AWAY_FROM_ZERO": ROUND_HALF_UP, "ROUND_HALF_EVEN": ROUND_HALF_EVEN}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LONGEST_SEQUENCE = 16_000_000


def fitted(value: Decimal, kind: str) -> Decimal:
    """Rounded as a NUMERIC or a BIGNUMERIC holds it."""
    digits, least, most = _RANGES[kind]
    if value.is_finite() and (not value or value.adjusted() < 40):
        rounded = _rounded(value, digits, ROUND_HALF_UP)
        if least <= rounded <= most:
            return _EXACT.plus(rounded)
    raise ValueError(f"{kind} overflow.")


def _rounded(value: Decimal, digits: int, mode: str) -> Decimal:
    return value.quantize(Decimal(1).scaleb(-max(min(digits, 38), -40)), mode, _EXACT)


def numeric_text(number: Decimal) -> str:
    digits = f"{number:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def from_literal(text: str) -> Decimal:
    if not re.fullmatch(rf"\s*[-+]?{_NUMBER}\s*", text, re.ASCII):
        raise ValueError(f"Bad number: {text}")
    return Decimal(text)


def parse(text: str) -> Decimal:
    """Also takes commas in the whole part, and the sign at either end."""
    found = re.fullmatch(r"\s*([-+]?)\s*([\d,]*)([.\deE][-+.\deE]*?)??\s*([-+]?)\s*", text)
    return from_literal(found.expand(r"\1\4\2\3").replace(",", "") if found else text)


def round_digits(value: Decimal, digits: int, mode: str = "ROUND_HALF_AWAY_FROM_ZERO") -> Decimal:
    if mode not in _MODES:
        raise ValueError(f"The rounding mode must be {' or '.join(_MODES)}.")
    return _rounded(value, digits, _MODES[mode])


def trunc_digits(value: Decimal, digits: int) -> Decimal:
    return _rounded(value, digits, ROUND_DOWN)


def exactly(value: Decimal | float) -> Decimal:
    return Decimal(value)


def product(one: Decimal, other: Decimal) -> Decimal:
    return _EXACT.multiply(one, other)


def quotient(dividend: Decimal, divisor: Decimal | int) -> Decimal:
    return _EXACT.divide(dividend, _divisor(divisor))


def whole_quotient(dividend: Decimal, divisor: Decimal) -> Decimal:
    return _EXACT.divide_int(dividend, _divisor(divisor))


def remainder(dividend: Decimal, divisor: Decimal) -> Decimal:
    return _EXACT.remainder(dividend, _divisor(divisor))


def _divisor(value: Decimal | int) -> Decimal | int:
    if not value:
        raise ValueError("Division by zero.")
    return value


def ceil(value: Decimal) -> Decimal:
    return Decimal(math.ceil(value))


def floor(value: Decimal) -> Decimal:
    return Decimal(math.floor(value))


def sqrt(value: Decimal) -> Decimal:
    if value < 0:
        raise ValueError("SQRT is not defined for a negative number.")
    return _WIDE.sqrt(value)


def cbrt(value: Decimal) -> Decimal:
    return _WIDE.power(value.copy_abs(), _WIDE.divide(1, 3)).copy_sign(value)


def exp(value: Decimal) -> Decimal:
    return _WIDE.exp(value)


def log(value: Decimal, base: Decimal | None = None) -> Decimal:
    _require_logarithm(value, 2 if base is None else base)
    return _WIDE.divide(_WIDE.ln(value), _WIDE.ln(base) if base else 1)


def log10(value: Decimal) -> Decimal:
    return log(value, Decimal(10))


def power(base: Decimal, exponent: Decimal) -> Decimal:
    return _WIDE.power(base, exponent) if exponent else Decimal(1)


def float_log(value: float, base: float) -> float:
    if value == -math.inf or math.isinf(base) or math.isnan(value) or math.isnan(base):
        return math.nan
    if value == math.inf and (base <= 0 or base == 1):
        return math.inf if base == 1 else math.nan
    _require_logarithm(value, base)
    return math.log(value) / math.log(base)


def _require_logarithm(value: Decimal | float, base: Decimal | float) -> None:
    if value <= 0 or base <= 0 or base == 1:
        raise ValueError("A logarithm needs a positive number, and a positive base other than 1.")


def sequence(first: Any, last: Any, step: Any) -> list[Any]:
    if step == 0 or not math.isfinite(step):
        raise ValueError("The step of a sequence must be a finite number other than 0.")
    if math.isnan(first) or math.isnan(last):
        raise ValueError("A sequence cannot start or end at NaN.")
    if (last - first) / step > _LONGEST_SEQUENCE:
        raise ValueError("The sequence would have too many elements.")
    items = []
    while first <= last if step > 0 else first >= last:
        items.append(first)
        first = _WIDE.add(first, step) if isinstance(step, Decimal) else first + step
        if first == items[-1]:
            raise ValueError("The step of the sequence is too small to move it.")
    return items


def _require_vectors(one: list[Any], other: list[Any]) -> None:
    if len(one) != len(other) or None in one or None in other:
        raise ValueError("The vectors must have the same length, and no NULL element.")


def distance(one: list[float], other: list[float]) -> float:
    _require_vectors(one, other)
    return math.dist(one, other)


def cosine_distance(one: list[float], other: list[float]) -> float:
    _require_vectors(one, other)
    if not (any(one) and any(other)):
        raise ValueError("A vector of zeros has no cosine distance.")
    product = sum(a * b for a, b in zip(one, other, strict=True))
    return 1 - product / (math.hypot(*one) * math.hypot(*other))
