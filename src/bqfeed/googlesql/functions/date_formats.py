"""FORMAT_DATE, PARSE_DATE and their kin. Usual formats stay in DuckDB; the rest go to Python."""

import re
from collections.abc import Callable

from bqfeed.googlesql.bridge import Python
from bqfeed.googlesql.casts import cast
from bqfeed.googlesql.clock import UTC, absolute, civil, in_range
from bqfeed.googlesql.types import DATE, DATETIME, STRING, TIME, TIMESTAMP, Type
from bqfeed.googlesql.values import Value, constant, fill, shared

# Formats that DuckDB reads and writes as BigQuery does, given text of this shape.
_SHAPES = {"Y": r"\d{4}", **dict.fromkeys("mdHM", r"\d\d?"), "S": r"[0-5]?\d"}
_PLAIN_FORMAT = re.compile(r"(?:%[YmdHMS]|[-/.:_T ])+")
_PRINTABLE_FORMAT = re.compile(r"(?:%[YmdHMSaAbBjyIpUWVuw]|[^%\0])+")


def _expanded(format: Value) -> str:
    text = format.known if isinstance(format.known, str) else ""
    return "" if "%%" in text else text.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")


def format_time(format: Value, value: Value, zone: Value = UTC) -> Value:
    text = _expanded(format)
    foreign = {DATE: "%[HMSIp]", TIME: "."}.get(value.type)
    native = _PRINTABLE_FORMAT.fullmatch(text) and not (foreign and re.search(foreign, text))
    if value.known is not ... or not native:
        return Python("time_printing.format_time")(STRING, format, value, zone)
    # BigQuery does not pad a year to four digits.
    template = "CASE WHEN year($0) < 1000 THEN replace(strftime($0, $2), chr(1), year($0)::TEXT) "
    moment = civil(value, zone) if value.type == TIMESTAMP else value
    formats = constant(text, STRING), constant(text.replace("%Y", "\x01"), STRING)
    return fill(template + "ELSE strftime($0, $1) END", STRING, moment, *formats)


def parse_time(type: Type) -> Callable[..., Value]:
    def parse(format: Value, text: Value, zone: Value = UTC) -> Value:
        def in_python(text: Value, zone: Value) -> Value:
            kind = constant(type.kind, STRING)
            return Python("time_parsing.parse_time")(type, format, text, zone, kind)

        plain = _expanded(format)
        elements = re.findall("%(.)", plain)
        wanted = ["Y", "d", "m"] if type == DATE else ["H", "M", "S", "Y", "d", "m"]
        usual = _PLAIN_FORMAT.fullmatch(plain) and sorted(elements) == wanted and type != TIME
        if text.known is not ... or not usual:
            return in_python(text, zone)
        # Rows of the format's own shape, which is nearly all of them, never reach Python.
        shape = re.sub("%(.)", lambda found: _SHAPES[found[1]], plain.replace(".", r"\."))
        arguments = constant(shape, STRING), constant(plain, STRING)

        def either(ready: list[Value]) -> Value:
            text, zone = ready
            template = "CASE WHEN regexp_full_match($0, $1) THEN try_strptime($0, $2) END"
            moment = in_range(fill(template, DATETIME, text, *arguments))
            quick = absolute(moment, zone) if type == TIMESTAMP else cast(moment, type)
            return fill("coalesce($0, $1)", type, quick, in_python(text, zone))

        return shared([text, zone], either)

    return parse
