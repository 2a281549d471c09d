"""Time zones and the limits of the calendar, which casts and date functions share."""

import re

from bqfeed.googlesql.types import DATETIME, INT64, STRING, TIMESTAMP, Type
from bqfeed.googlesql.values import Value, constant, fill, guard, shared

UTC = constant("UTC", STRING)

# An offset from UTC, such as +05:30.
OFFSET = r"(?:UTC)?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?"
# The shape of the tz database's names. DuckDB also takes abbreviations such as PST.
_NAME = (
    "(?:Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Brazil|Canada|Chile|Etc|Europe"
    "|Indian|Mexico|Pacific|US)/.+|[A-Z][a-z]{3,}|(?i:UTC|GMT)|UCT|[CEMW]ET|[EHM]ST|[CEMP]ST.[CEMP]DT"
    "|GB|NZ|PRC|ROC|ROK"
)
_OFFSET_MICROS = f"""(
    CAST(regexp_replace($0, '^{OFFSET}$', '\\1\\2') AS BIGINT) * 60
    + CAST(regexp_replace($0, '^{OFFSET}$', '\\10\\3') AS BIGINT)) * 60000000"""
_FIRST, _LAST = "TIMESTAMP '0001-01-01'", "TIMESTAMP '9999-12-31 23:59:59.999999'"
_DAY_BEFORE = "make_timestamptz(epoch_us(timezone($1, $0 - INTERVAL 1 DAY)) + 86400000000)"
# When clocks go back, an hour comes twice. DuckDB takes the second, and BigQuery the first.
_FROM_NAMED_ZONE = (
    f"CASE WHEN timezone($1, {_DAY_BEFORE}) = $0 THEN {_DAY_BEFORE} ELSE timezone($1, $0) END"
)


def in_range(value: Value) -> Value:
    """Fails outside the years 1 to 9999."""
    outside = f"epoch_us($0) NOT BETWEEN epoch_us({_FIRST}) AND epoch_us({_LAST})"
    message = f"A {value.type} must lie within the years 1 to 9999."
    return fill(guard("$0", outside, message), value.type, value)


def civil(instant: Value, zone: Value = UTC) -> Value:
    """The DATETIME that clocks in the zone show at a TIMESTAMP."""
    return _shift(instant, zone, DATETIME, "make_timestamp(epoch_us($0) + $1)", "timezone($1, $0)")


def absolute(moment: Value, zone: Value = UTC) -> Value:
    """The TIMESTAMP at which clocks in the zone show a DATETIME."""
    return _shift(moment, zone, TIMESTAMP, "make_timestamptz(epoch_us($0) - $1)", _FROM_NAMED_ZONE)


def _shift(value: Value, zone: Value, type: Type, by_offset: str, by_name: str) -> Value:
    if zone.known == "UTC":
        return fill(by_offset, type, value, constant(0, INT64))

    def either(ready: list[Value]) -> Value:
        value, zone = ready
        written = zone.known if isinstance(zone.known, str) else ""
        fixed = fill(by_offset, type, value, fill(_OFFSET_MICROS, INT64, zone))
        unknown = f"NOT regexp_full_match($0, '{_NAME}')"
        name = fill(guard("$0", unknown, "Invalid time zone: ", "$0"), STRING, zone)
        named = fill(by_name, type, value, zone if re.fullmatch(_NAME, written) else name)
        if written:
            return fixed if re.fullmatch(OFFSET, written) else named
        template = f"CASE WHEN regexp_full_match($0, '{OFFSET}') THEN $1 ELSE $2 END"
        return fill(template, type, zone, fixed, named)

    return shared([value, zone], either)
