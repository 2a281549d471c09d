"""CAST and SAFE_CAST, as strict as BigQuery's."""

import datetime as dt
import re
from collections.abc import Callable
from decimal import Decimal

from msgspec import structs

from bqfeed.embedded import big_numbers
from bqfeed.googlesql import clock, types, values
from bqfeed.googlesql.bridge import Python
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.types import (
    BIGNUMERIC,
    BOOL,
    BYTES,
    DATE,
    DATETIME,
    FLOAT64,
    INT64,
    INTERVAL,
    NUMERIC,
    STRING,
    TIME,
    TIMESTAMP,
    UNTYPED,
    Type,
)
from bqfeed.googlesql.values import Value, constant, fill, guard, safely, shared

_DAY = r"\d{4,5}-\d\d?-\d\d?"
_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]?\d:(?:[0-5]?\d|60)(?:\.\d{1,6})?"
_DECIMAL = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_ZONED = rf"({_DAY}(?:[ Tt]{_CLOCK})?)(?:[Zz]|([-+][\d:]+)| ([A-Za-z][-+:\w/]*))?"
# DuckDB has no leap second, and BigQuery reads one as the start of the next minute.
_MOMENT = (
    r"CASE WHEN regexp_matches($0, ':60\b') "
    r"THEN TRY_CAST(regexp_replace(upper($0), ':60.*', ':59') AS TIMESTAMP) + INTERVAL 1 SECOND "
    "ELSE TRY_CAST(upper($0) AS TIMESTAMP) END"
)
_FRACTION = r"regexp_replace(strftime({}, '{}.%f'), '\.0+$|(\.\d\d\d)000$', '\1')"
_CANONICAL = re.compile(r"\d{4}-\d\d-\d\d( [01]\d:\d\d:[0-5]\d(\.\d{1,6})?)?")


def _matching(pattern: str, template: str) -> str:
    return f"CASE WHEN regexp_full_match($0, '{pattern}') THEN {template} END"


def _in_calendar(template: str) -> str:
    return f"CASE WHEN regexp_matches($0, '^(0000-|[1-9]\\d{{4}})') THEN NULL ELSE {template} END"


# The spellings that nearly all data has, which need no search for a time zone.
_USUAL_INSTANT = _matching(
    rf"[1-9]\d\d\d-\d\d-\d\d[ T]{_CLOCK}(?:Z|\+00|\+00:00| UTC)?",
    "make_timestamptz(epoch_us(TRY_CAST($0 AS TIMESTAMP)))",
)
# Each gives NULL for text that is not of the type.
_FROM_TEXT = {
    BOOL: "CASE lower($0) WHEN 'true' THEN true WHEN 'false' THEN false END",
    INT64: r"""CASE WHEN regexp_full_match($0, '\s*[-+]?\d+\s*') THEN TRY_CAST($0 AS BIGINT)
        WHEN regexp_full_match($0, '(?i)\s*[-+]?0x[\da-f]+\s*')
        THEN TRY_CAST(TRY_CAST(regexp_extract($0, '0\w+') AS UBIGINT)
                      * CAST(if(contains($0, '-'), -1, 1) AS HUGEINT) AS BIGINT) END""",
    FLOAT64: _matching(
        rf"(?i)\s*[-+]?(?:{_DECIMAL}|inf|infinity|nan)\s*", "TRY_CAST($0 AS DOUBLE)"
    ),
    NUMERIC: _matching(rf"(?i)\s*[-+]?{_DECIMAL}\s*", "TRY_CAST($0 AS DECIMAL(38,9))"),
    DATE: _in_calendar(_matching(_DAY, "TRY_CAST($0 AS DATE)")),
    DATETIME: _in_calendar(_matching(f"{_DAY}(?:[ Tt]{_CLOCK})?", _MOMENT)),
    TIME: _matching(
        _CLOCK, "CAST({} AS TIME)".format(_MOMENT.replace("$0", "'2000-01-01 ' || $0"))
    ),
}

_SCALAR: dict[tuple[Type, Type], str | Python | Callable[[Value], Value]] = {
    (INT64, BOOL): "($0 <> 0)",
    (BOOL, INT64): "CAST($0 AS BIGINT)",
    (INT64, NUMERIC): "CAST($0 AS DECIMAL(38,9))",
    (INT64, FLOAT64): "CAST($0 AS DOUBLE)",
    (NUMERIC, INT64): "CAST($0 AS BIGINT)",
    (NUMERIC, FLOAT64): "CAST($0 AS DOUBLE)",
    # DuckDB's cast rounds halves to even.
    (FLOAT64, INT64): guard(
        "CAST(round($0) AS BIGINT)", "NOT isfinite($0)", "INT64 cannot hold the value ", "$0"
    ),
    (FLOAT64, NUMERIC): guard(
        # DuckDB's cast scales the whole float, and loses digits. Printing is exact, but slow.
        """CASE WHEN abs($0) < 1e18 AND abs($0 % 1 * 1e9) % 1 <> 0.5
        THEN CAST(CAST(trunc($0) AS BIGINT) AS DECIMAL(38,9))
            + CAST(round($0 % 1 * 1e9) AS BIGINT) * 0.000000001
        ELSE CAST(printf('%.60f', $0) AS DECIMAL(38,9)) END""",
        "NOT abs($0) <= 1e29",
        "NUMERIC cannot hold the value ",
        "$0",
    ),
    (INT64, BIGNUMERIC): "CAST($0 || repeat('0', 38) AS BIGNUM)",
    (
        NUMERIC,
        BIGNUMERIC,
    ): "CAST(replace(CAST($0 AS VARCHAR), '.', '') || repeat('0', 29) AS BIGNUM)",
    (FLOAT64, BIGNUMERIC): Python("decimals.exactly"),
    (STRING, BIGNUMERIC): Python("decimals.from_literal"),
    (BIGNUMERIC, STRING): big_numbers.to_text("$0"),
    (BIGNUMERIC, FLOAT64): "CAST(CAST($0 AS VARCHAR) || 'e-38' AS DOUBLE)",
    (BIGNUMERIC, NUMERIC): Python("decimals.exactly"),
    (BIGNUMERIC, INT64): lambda v: cast(
        Python("decimals.round_digits")(NUMERIC, v, constant(0, INT64)), INT64
    ),
    **{(type, STRING): "CAST($0 AS VARCHAR)" for type in (BOOL, INT64, DATE)},
    (NUMERIC, STRING): "rtrim(rtrim(CAST($0 AS VARCHAR), '0'), '.')",
    (FLOAT64, STRING): """CASE WHEN $0 = 0 THEN '0' WHEN isnan($0) THEN 'nan'
        WHEN CAST(printf('%.15g', $0) AS DOUBLE) = $0 THEN printf('%.15g', $0)
        ELSE printf('%.17g', $0) END""",
    (DATETIME, STRING): _FRACTION.format("$0", "%Y-%m-%d %H:%M:%S"),
    (TIME, STRING): _FRACTION.format("DATE '2000-01-01' + $0", "%H:%M:%S"),
    (TIMESTAMP, STRING): lambda v: fill("($0 || '+00')", STRING, cast(clock.civil(v), STRING)),
    (INTERVAL, STRING): Python("intervals.to_text"),
    (BYTES, STRING): guard(
        "decode($0)", "TRY(decode($0)) IS NULL AND $0 IS NOT NULL", "Bad UTF-8."
    ),
    (STRING, BYTES): "encode($0)",
    (STRING, INTERVAL): lambda text: interval_from(Python("intervals.from_text"), text),
    (DATE, DATETIME): "CAST($0 AS TIMESTAMP)",
    (DATE, TIMESTAMP): clock.absolute,
    (DATETIME, DATE): "CAST($0 AS DATE)",
    (DATETIME, TIME): "CAST($0 AS TIME)",
    (DATETIME, TIMESTAMP): clock.absolute,
    (TIMESTAMP, DATETIME): clock.civil,
    (TIMESTAMP, DATE): lambda instant: cast(clock.civil(instant), DATE),
    (TIMESTAMP, TIME): lambda instant: cast(clock.civil(instant), TIME),
}


def cast(value: Value, target: Type) -> Value:
    source = value.type
    if source == target:
        return value
    if source == UNTYPED:
        return constant(None, target) if value.is_constant else _retyped(value, target)
    if source.kind == target.kind and len(source.parts) == len(target.parts):
        return _cast_nested(value, target)
    if folded := _fold(value, target):
        return folded
    if (source, target) == (STRING, TIMESTAMP):
        return timestamp_from_text(value)
    if source == STRING and target in _FROM_TEXT:
        return shared([value], lambda text: _required(text[0], _from_text(text[0], target)))
    match _SCALAR.get((source, target)):
        case None:
            raise Problem(f"{source} cannot be cast to {target}.")
        case str(template):
            return fill(template, target, value)
        case Python() as function:
            return function(target, value)
        case convert:
            return convert(value)


def safe_cast(value: Value, target: Type) -> Value:
    if value.type == STRING and target in _FROM_TEXT:
        return _from_text(value, target)
    if isinstance(function := _SCALAR.get((value.type, target)), Python):
        return function(target, value, safe=True)
    if value.type.kind == target.kind == "STRUCT" and len(value.type.parts) == len(target.parts):
        return _cast_nested(value, target, safe_cast)
    if value.type.kind == "ARRAY" and value.flexible:
        return safely([], lambda _: cast(value, target))
    return safely([value], lambda ready: cast(ready[0], target))


def interval_from(function: Python, *arguments: Value) -> Value:
    """An INTERVAL from a Python function's months, days and microseconds."""
    template = "(to_months(($0)[1]) + to_days(($0)[2]) + to_microseconds(($0)[3]))"
    return fill(template, INTERVAL, function(types.array_of(INT64), *arguments))


def date_from_text(text: Value) -> Value:
    """For DATE(text), which also takes the text of a TIMESTAMP."""

    def either(ready: list[Value]) -> Value:
        instant = cast(timestamp_from_text(ready[0]), DATE)
        return fill("coalesce($0, $1)", DATE, _from_text(ready[0], DATE), instant)

    return _fold(structs.replace(text, flexible=False), DATE) or shared([text], either)


def timestamp_from_text(text: Value, default_zone: Value | None = None) -> Value:
    def read(ready: list[Value]) -> Value:
        text, zone = ready
        written = f"nullif(regexp_replace($0, '^{_ZONED}$', '\\2\\3'), '')"
        template = f"coalesce({written}, if(regexp_matches($0, '[Zz]$'), 'UTC', $1))"
        if default_zone:
            twice = f"regexp_matches($0, '[Zz]$') OR {written} IS NOT NULL"
            template = guard(template, twice, "The text already has a time zone: ", "$0")
        moment = fill(f"regexp_extract($0, '^{_ZONED}$', 1)", STRING, text)
        zoned = fill(_matching(_ZONED, template), STRING, text, zone)
        valid = fill(_matching(f"{_DAY}(?:[ Tt].*:.*)?", "$1"), STRING, text, zoned)
        general = _required(
            text, clock.in_range(clock.absolute(_from_text(moment, DATETIME), valid))
        )
        return (
            general
            if default_zone
            else fill(f"coalesce({_USUAL_INSTANT}, $1)", TIMESTAMP, text, general)
        )

    return shared([text, default_zone or clock.UTC], read)


def _retyped(value: Value, target: Type) -> Value:
    """A value that can only be NULL or fail, as another type."""
    return Value(f"CAST(CAST({value.sql} AS VARCHAR) AS {target.sql})", target)


def _from_text(text: Value, target: Type) -> Value:
    return fill(_FROM_TEXT[target], target, text)


def _required(text: Value, parsed: Value) -> Value:
    failure = guard("NULL", "$0 IS NOT NULL", f"Bad {parsed.type} value: ", "$0")
    return fill(f"coalesce($1, {failure})", parsed.type, text, parsed)


def _fold(value: Value, target: Type) -> Value | None:
    """Usual literals become DuckDB's literals, which spares it planning the general case."""
    known = value.known
    if value.digits and target == NUMERIC:
        return Value(f"CAST('{value.digits}' AS {NUMERIC.sql})", NUMERIC)
    if value.digits and target == BIGNUMERIC:
        return cast(constant(value.digits, STRING), target)
    if value.type == INT64 and isinstance(known, int) and target in types.WIDER[INT64]:
        return constant(float(known) if target == FLOAT64 else Decimal(known), target)
    if not isinstance(known, str) or target not in (DATE, DATETIME, TIMESTAMP):
        return None
    text = re.sub(r"(:\d\d(?:\.\d+)?)(\+00|\+00:00| UTC|Z)$", r"\1", known)
    if value.flexible and not re.match(_DAY, known):
        raise Problem(f"Bad {target} value: {known}")
    if not _CANONICAL.fullmatch(text if target == TIMESTAMP else known):
        return None
    try:
        if target == DATE:
            return constant(dt.date.fromisoformat(text), DATE)
        moment = dt.datetime.fromisoformat(text)
    except ValueError:
        if value.flexible:
            raise Problem(f"Bad {target} value: {known}") from None
        return None
    return constant(moment.replace(tzinfo=dt.UTC if target == TIMESTAMP else None), target)


def _cast_nested(value: Value, target: Type, cast: Callable[[Value, Type], Value] = cast) -> Value:
    if target.kind == "ARRAY":
        if value.parts is not None and (value.flexible or types.same_shape(value.type, target)):
            return values.array([cast(part, target.element) for part in value.parts], target)
        if not types.same_shape(value.type, target):
            raise Problem(f"{value.type} cannot be cast to {target}.")
        return values.each(value, lambda element: cast(element, target.element))
    if value.parts is not None:
        return values.struct(target.names, list(map(cast, value.parts, target.parts)))

    # DuckDB would match the members by name.
    def rebuilt(ready: list[Value]) -> Value:
        whole = values.struct(target.names, list(map(cast, values.members(ready[0]), target.parts)))
        return values.unless_null(ready[0], whole)

    return shared([value], rebuilt)
