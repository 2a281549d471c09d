"""JSON to SQL's scalars, strictly and laxly."""

import math
import re
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from bqfeed.googlesql.runtime.json_values import exactness, load
from bqfeed.googlesql.runtime.printing import float_text

_NUMBER = re.compile(r"\s*[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity|nan)\s*", re.I)


def _only(document: str, name: str, *kinds: type) -> Any:
    if type(value := load(document)) not in kinds:
        raise ValueError(f"The JSON value {document:.60} is not {name}.")
    return value


def as_bool(document: str) -> Any:
    return _only(document, "a boolean", bool)


def as_string(document: str) -> Any:
    return _only(document, "a string", str)


def as_int64(document: str) -> int:
    number = _only(document, "a number", int, float)
    if number % 1 or not -(2**63) <= number < 2**63:
        raise ValueError(f"INT64 cannot hold the JSON number {document}.")
    return int(number)


def as_float64(document: str, mode: str) -> float:
    number = _only(document, "a number", int, float)
    if exactness(mode) and float(number) != number:
        raise ValueError(f"FLOAT64 cannot hold the JSON number {document} without loss.")
    return float(number)


def lax_bool(document: str) -> bool | None:
    value = load(document)
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower())
    return bool(value) if isinstance(value, int | float) else None


def _is_numeric(value: Any) -> bool:
    return (
        bool(_NUMBER.fullmatch(value)) if isinstance(value, str) else isinstance(value, int | float)
    )


def lax_int64(document: str) -> int | None:
    if not _is_numeric(value := load(document)) or not math.isfinite(float(value)):
        return None
    whole = int(Decimal(value).to_integral_value(ROUND_HALF_UP))
    return whole if -(2**63) <= whole < 2**63 else None


def lax_float64(document: str) -> float | None:
    value = load(document)
    return float(value) if _is_numeric(value) and not isinstance(value, bool) else None


def lax_string(document: str) -> str | None:
    value = load(document)
    if isinstance(value, int | float):
        return float_text(value) if isinstance(value, float) else str(value).lower()
    return value if isinstance(value, str) else None
