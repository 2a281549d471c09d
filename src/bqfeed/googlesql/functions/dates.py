"""Dates, times and intervals."""

from collections.abc import Callable

from bqfeed.googlesql.bridge import Python
from bqfeed.googlesql.casts import cast, date_from_text, interval_from, timestamp_from_text
from bqfeed.googlesql.clock import UTC, absolute, civil, in_range
from bqfeed.googlesql.functions.date_formats import format_time, parse_time
from bqfeed.googlesql.functions.signatures import Implementation
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.types import (
    DATE,
    DATETIME,
    INT64,
    INTERVAL,
    STRING,
    TIME,
    TIMES,
    TIMESTAMP,
    Type,
    array_of,
)
from bqfeed.googlesql.values import Value, constant, fill, guard, shared, word

_DAY = 86_400_000_000
_MICROS = {"MICROSECOND": 1, "MILLISECOND": 1000, "SECOND": 10**6, "MINUTE": 60 * 10**6}
_MICROS["HOUR"] = 3600 * 10**6
_EPOCH_UNITS = {"SECONDS": 10**6, "MILLIS": 1000, "MICROS": 1}
_DAYS = {"DAY": 1, "WEEK": 7}
_MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_LONGEST = {"to_months": 120_000, "to_days": 3_660_000, "to_microseconds": 3_660_000 * _DAY}
_WEEKDAYS = "SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY"
_WEEK_STARTS = {"WEEK": 0, "ISOWEEK": 1, **{f"WEEK({d})": n for n, d in enumerate(_WEEKDAYS)}}
_CALENDAR = {"DAY", *_WEEK_STARTS, *_MONTHS, "ISOYEAR"}
_SINCE_WEEK_START = "(dayofweek($0) + 7 - {}) % 7"
_FIELDS = {
    **{part: f"{part.lower()}($0)" for part in ("DAY", "DAYOFYEAR", "ISOYEAR", *_MONTHS)},
    **{
        part: f"((dayofyear($0) + 6 - {_SINCE_WEEK_START.format(start)}) // 7)"
        for part, start in _WEEK_STARTS.items()
    },
    "ISOWEEK": "week($0)",
    "DAYOFWEEK": "(dayofweek($0) + 1)",
}
_CLOCK_FIELDS = {
    **{part: f"{part.lower()}($0)" for part in ("HOUR", "MINUTE", "SECOND")},
    "MILLISECOND": "(millisecond($0) % 1000)",
    "MICROSECOND": "(microsecond($0) % 1000000)",
}


def _part(word: Value, allowed: set[str], type: Type) -> str:
    if (part := str(word.known)) not in allowed:
        raise Problem(f"The part {part} cannot be used here with {type}.")
    return part


def _parts_of(type: Type) -> set[str]:
    return {*(() if type == TIME else _CALENDAR), *(() if type == DATE else _MICROS)}


def interval(amount: Value, unit: Value) -> Value:
    part = _part(unit, {*_MICROS, *_DAYS, *_MONTHS}, INTERVAL)
    for function, sizes in ("to_months", _MONTHS), ("to_days", _DAYS), ("to_microseconds", _MICROS):
        if part in sizes:
            template, most = f"{function}($0 * {sizes[part]})", _LONGEST[function] // sizes[part]
    if not isinstance(amount.known, int) or abs(amount.known) > most:
        template = guard(
            template, f"$0 NOT BETWEEN -{most} AND {most}", "The INTERVAL is too long."
        )
    return Value(fill(template, INTERVAL, amount).sql, INTERVAL, parts=(amount, unit))


def _add(operator: str) -> Callable[[Value, Value, Value], Value]:
    def add(value: Value, amount: Value, unit: Value) -> Value:
        allowed = {*_MICROS, "DAY"} if value.type == TIMESTAMP else _parts_of(value.type)
        _part(unit, allowed, value.type)
        if value.type == TIME:
            amount = fill(f"($0 % {_DAY // _MICROS[str(unit.known)]})", INT64, amount)
        return _moved(operator, value, interval(amount, unit))

    return add


def _moved(operator: str, value: Value, span: Value) -> Value:
    if value.type == TIMESTAMP:
        return absolute(_moved(operator, civil(value), span))
    moved = fill(f"CAST($0 {operator} $1 AS {value.type.sql})", value.type, value, span)
    return moved if value.type == TIME else in_range(moved)


def _plus_days(operator: str, day: Value, count: Value) -> Value:
    return _moved(operator, day, fill("to_days($0)", INTERVAL, count))


def _plus_interval(operator: str) -> Callable[[Value, Value], Value]:
    def add(value: Value, span: Value) -> Value:
        if value.type == TIMESTAMP:
            message = "Months and years cannot be added to a TIMESTAMP."
            span = fill(guard("$0", "year($0) <> 0 OR month($0) <> 0", message), INTERVAL, span)
        return _moved(operator, value, span)

    return add


def _start(value: Value, part: str) -> Value:
    if part in _WEEK_STARTS:
        template = f"CAST($0 AS DATE) - CAST({_SINCE_WEEK_START.format(_WEEK_STARTS[part])} AS INT)"
    else:
        whole = "DATE '2000-01-01' + $0" if value.type == TIME else "$0"
        template = f"date_trunc('{part}', {whole})"
    return fill(f"CAST({template} AS {value.type.sql})", value.type, value)


def _truncate(value: Value, unit: Value, zone: Value = UTC) -> Value:
    part = _part(unit, _parts_of(value.type), value.type)
    if value.type != TIMESTAMP:
        return in_range(_start(value, part)) if part in _WEEK_STARTS else _start(value, part)

    def in_zone(ready: list[Value]) -> Value:
        instant, zone = ready
        moment = civil(instant, zone)
        if part in _CALENDAR:
            return absolute(_truncate(moment, unit), zone)
        # Stepping back keeps the two halves of a repeated hour apart.
        excess = f"(epoch_us($1) % {_DAY} + {_DAY}) % {_MICROS[part]}"
        return fill(f"make_timestamptz(epoch_us($0) - {excess})", TIMESTAMP, instant, moment)

    return shared([value, zone], in_zone)


def _difference(later: Value, earlier: Value, unit: Value) -> str | Value:
    if later.type == TIMESTAMP:
        size = _MICROS.get(_part(unit, {*_MICROS, "DAY"}, TIMESTAMP), _DAY)
        return f"((epoch_us($0) - epoch_us($1)) // {size})"
    # The other types count the boundaries between the two.
    part = _part(unit, _parts_of(later.type), later.type)
    if part == "ISOYEAR":
        return "(isoyear($0) - isoyear($1))"
    if part in _MONTHS:
        template = f"(date_diff('month', $1, $0) // {_MONTHS[part]})"
    else:
        size = _MICROS.get(part, _DAY if part == "DAY" else 7 * _DAY)
        template = f"((epoch_us($0) - epoch_us($1)) // {size})"
    return fill(template, INT64, _start(later, part), _start(earlier, part))


def _extract(unit: Value, value: Value, zone: Value = UTC) -> Value:
    fields = {DATE: _FIELDS, TIME: _CLOCK_FIELDS}.get(value.type, _FIELDS | _CLOCK_FIELDS)
    allowed = {"YEAR", "MONTH", "DAY", *_CLOCK_FIELDS} if value.type == INTERVAL else set(fields)
    template = fields[_part(unit, allowed, value.type)]
    return fill(template, INT64, civil(value, zone) if value.type == TIMESTAMP else value)


def _last_day(value: Value, unit: Value) -> Value:
    part = _part(unit, _CALENDAR - {"DAY"}, value.type)
    if part == "ISOYEAR":
        template = "date_trunc('isoyear', $0 + 380) - INTERVAL 1 DAY"
    else:
        span = f"{_MONTHS[part]} MONTH" if part in _MONTHS else "7 DAY"
        template = f"$0 + INTERVAL {span} - INTERVAL 1 DAY"
    return in_range(fill(f"CAST({template} AS DATE)", DATE, _start(cast(value, DATE), part)))


def _from_epoch(micros: int) -> Callable[[Value], Value]:
    return lambda count: in_range(fill(f"make_timestamptz($0 * {micros})", TIMESTAMP, count))


def _to_epoch(micros: int) -> str:
    return f"((epoch_us($0) - (epoch_us($0) % {micros} + {micros}) % {micros}) // {micros})"


def _date(*numbers: Value) -> Value:
    return in_range(fill("make_date($0, $1, $2)", DATE, *numbers))


def _time(*numbers: Value) -> Value:
    outside = "$0 NOT BETWEEN 0 AND 23 OR $1 NOT BETWEEN 0 AND 59 OR $2 NOT BETWEEN 0 AND 60"
    template = guard(
        "make_time($0, $1, 0) + to_seconds($2)", outside, "Bad TIME value: ", "concat_ws(':', $*)"
    )
    return fill(template, TIME, *numbers)


def _combined(*numbers: Value) -> Value:
    return fill("($0 + $1)", DATETIME, _date(*numbers[:3]), _time(*numbers[3:]))


def _series(first: Value, last: Value, amount: Value, unit: Value) -> Value:
    allowed = {*_DAYS, *_MONTHS} if first.type == DATE else {*_MICROS, "DAY"}
    _part(unit, allowed, first.type)
    step = interval(fill(guard("$0", "$0 = 0", "The step cannot be 0."), INT64, amount), unit)
    template = f"CAST(generate_series($0, $1, $2) AS {first.type.sql}[])"
    return fill(template, array_of(first.type), first, last, step)


def _bucket(value: Value, width: Value, origin: Value | None = None) -> Value:
    origin = origin or cast(constant("1950-01-01", STRING), value.type)
    misfit = {DATE: "epoch_us($0) % 86400000000 <> 0", TIMESTAMP: "year($0) <> 0 OR month($0) <> 0"}
    message = f"A {value.type} cannot have buckets of this width."
    width = fill(guard("$0", misfit.get(value.type, "false"), message), INTERVAL, width)
    moments = cast(value, DATETIME), cast(origin, DATETIME)
    return cast(Python("intervals.bucket")(DATETIME, *moments, width), value.type)


def _now(type: Type) -> Callable[[Value], Value]:
    return lambda zone: cast(civil(Value("now()", TIMESTAMP), zone), type)


# Each function takes its own type first, which is what a string literal becomes.
_FAMILIES = [
    *((type, type) for type in TIMES),
    (DATE, DATETIME),
    (DATE, TIMESTAMP),
    (DATETIME, TIMESTAMP),
    (TIMESTAMP, DATETIME),
]

_CONSTRUCTORS: dict[str, Implementation] = {
    "CURRENT_TIMESTAMP() TIMESTAMP": "now()",
    **{f"CURRENT_{t}(STRING = 'UTC') {t}": _now(t) for t in (DATE, DATETIME, TIME)},
    "DATE(INT64, INT64, INT64) DATE": _date,
    "DATE EXTRACT_DATE(TIMESTAMP, STRING = 'UTC') DATE": lambda *at: cast(civil(*at), DATE),
    "TIME(INT64, INT64, INT64) TIME": _time,
    "TIME EXTRACT_TIME(TIMESTAMP, STRING = 'UTC') TIME": lambda *at: cast(civil(*at), TIME),
    "DATETIME(INT64, INT64, INT64, INT64, INT64, INT64) DATETIME": _combined,
    "DATETIME(DATE, TIME) DATETIME": "($0 + $1)",
    "DATETIME EXTRACT_DATETIME(TIMESTAMP, STRING = 'UTC') DATETIME": civil,
    **{
        f"{target}({source}) {target}": lambda value, target=target: cast(value, target)
        for target, sources in {
            DATE: (DATE, DATETIME),
            TIME: (TIME, DATETIME),
            DATETIME: (DATETIME, DATE, STRING),
            TIMESTAMP: (STRING, TIMESTAMP),
            STRING: (DATE, DATETIME, TIME),
        }.items()
        for source in sources
    },
    "STRING(TIMESTAMP, STRING = 'UTC') STRING": Python("time_printing.timestamp_text"),
    "DATE(STRING) DATE": date_from_text,
    "EXTRACT_DATE(DATETIME) DATE": "CAST($0 AS DATE)",
    "EXTRACT_TIME(DATETIME) TIME": "CAST($0 AS TIME)",
    "TIMESTAMP(STRING, STRING) TIMESTAMP": timestamp_from_text,
    "TIMESTAMP(DATETIME, STRING = 'UTC') TIMESTAMP": lambda *moment: in_range(absolute(*moment)),
    "DATE_FROM_UNIX_DATE(INT64) DATE": lambda n: _plus_days("+", constant("1970-01-01", DATE), n),
    "UNIX_DATE(DATE) INT64": "($0 - DATE '1970-01-01')",
    **{f"TIMESTAMP_{unit}(INT64) TIMESTAMP": _from_epoch(n) for unit, n in _EPOCH_UNITS.items()},
    **{f"UNIX_{unit}(TIMESTAMP) INT64": _to_epoch(n) for unit, n in _EPOCH_UNITS.items()},
}

_INTERVALS: dict[str, Implementation] = {
    "+(DATE, INT64) DATE": lambda day, n: _plus_days("+", day, n),
    "+(INT64, DATE) DATE": lambda n, day: _plus_days("+", day, n),
    "-(DATE, INT64) DATE": lambda day, n: _plus_days("-", day, n),
    **{
        f"{operator}({type}, INTERVAL) {type}": _plus_interval(operator)
        for operator in "+-"
        for type in (TIMESTAMP, DATETIME)
    },
    **{
        f"+(INTERVAL, {type}) {type}": lambda span, value: _plus_interval("+")(value, span)
        for type in (TIMESTAMP, DATETIME)
    },
    "-(DATE, DATE) INTERVAL": "to_days($0 - $1)",
    "-(DATETIME, DATETIME) INTERVAL": "($0 - $1)",
    **{
        f"-({t}, {t}) INTERVAL": "to_microseconds(epoch_us($0) - epoch_us($1))"
        for t in (TIMESTAMP, TIME)
    },
    "+(INTERVAL, INTERVAL) INTERVAL": "($0 + $1)",
    "-(INTERVAL, INTERVAL) INTERVAL": "($0 - $1)",
    "-(INTERVAL) INTERVAL": "(- $0)",
    "*(INTERVAL, INT64) INTERVAL": "($0 * $1)",
    "*(INT64, INTERVAL) INTERVAL": "($0 * $1)",
    "/(INTERVAL, INT64) INTERVAL": lambda *both: interval_from(Python("intervals.divide"), *both),
    "MAKE_INTERVAL(year: INT64 = 0, month: INT64 = 0, day: INT64 = 0, hour: INT64 = 0, "
    "minute: INT64 = 0, second: INT64 = 0) INTERVAL": (
        "(to_months($0 * 12 + $1) + to_days($2) + to_seconds($3 * 3600 + $4 * 60 + $5))"
    ),
    **{
        f"JUSTIFY_{name.upper()}(INTERVAL) INTERVAL": lambda span, name=name: interval_from(
            Python(f"intervals.justify_{name}"), span
        )
        for name in ("days", "hours", "interval")
    },
}

FUNCTIONS: dict[str, Implementation] = {
    **_CONSTRUCTORS,
    **{f"{f}_ADD({t}, STEP) {t}": _add("+") for f, t in _FAMILIES},
    **{f"{f}_SUB({t}, STEP) {t}": _add("-") for f, t in _FAMILIES},
    **{f"{f}_DIFF({t}, {t}, WORD) INT64": _difference for f, t in _FAMILIES},
    **{f"{f}_TRUNC({t}, WORD) {t}": _truncate for f, t in _FAMILIES},
    "DATE_TRUNC DATETIME_TRUNC TIMESTAMP_TRUNC(TIMESTAMP, WORD, STRING) TIMESTAMP": _truncate,
    **{f"FORMAT_{f}(STRING, {t}) STRING": format_time for f, t in _FAMILIES},
    "FORMAT_TIMESTAMP(STRING, TIMESTAMP, STRING) STRING": format_time,
    **{f"PARSE_{t}(STRING, STRING) {t}": parse_time(t) for t in TIMES},
    "PARSE_TIMESTAMP(STRING, STRING, STRING) TIMESTAMP": parse_time(TIMESTAMP),
    **{f"EXTRACT(WORD, {t}) INT64": _extract for t in (*TIMES, INTERVAL)},
    "EXTRACT(WORD, TIMESTAMP, STRING) INT64": _extract,
    **{f"LAST_DAY({t}, WORD = MONTH) DATE": _last_day for t in (DATE, DATETIME)},
    **{f"{t}_BUCKET({t}, INTERVAL) {t}": _bucket for t in TIMES[:3]},
    **{f"{t}_BUCKET({t}, INTERVAL, {t}) {t}": _bucket for t in TIMES[:3]},
    "GENERATE_DATE_ARRAY(DATE, DATE) ARRAY<DATE>": lambda first, last: _series(
        first, last, constant(1, INT64), word("DAY")
    ),
    "GENERATE_DATE_ARRAY(DATE, DATE, STEP) ARRAY<DATE>": _series,
    "GENERATE_TIMESTAMP_ARRAY(TIMESTAMP, TIMESTAMP, STEP) ARRAY<TIMESTAMP>": _series,
    **_INTERVALS,
}
