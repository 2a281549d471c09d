"""CAST ... FORMAT for dates and times, with models such as 'YYYY-MM-DD HH24:MI'."""

import datetime as dt
import re
from collections.abc import Iterator

from bqfeed.googlesql.runtime.time_parsing import as_kind
from bqfeed.googlesql.runtime.time_printing import (
    DAYS,
    MONTHS,
    Moment,
    as_datetime,
    offset,
)

_OF_DATE = "YYYY|YYY|YY|Y|RRRR|RR|MONTH|MON|MM|DDD|DD|DAY|DY|D"
_OF_CLOCK = r"HH24|HH12|HH|MI|SSSSS|SS|FF[1-9]|[AP]M|[AP]\.M\."
_TOKEN = re.compile(
    rf"""(?P<date>{_OF_DATE})|(?P<clock>{_OF_CLOCK})|(?P<zone>TZH|TZM)
    |"(?P<text>(?:\\.|[^"\\])*)"|(?P<space>\ +)|(?P<mark>[-./,';:])|(?P<other>.)""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_LACKS = {"DATE": ("clock", "zone"), "TIME": ("date", "zone"), "DATETIME": ("zone",)}
# The field that each numeric element sets, and its greatest width.
_NUMBERS = {
    **{name: ("year", len(name)) for name in ("YYYY", "YYY", "YY", "Y", "RRRR", "RR")},
    **dict.fromkeys(("HH", "HH12", "HH24"), ("hour", 2)),
    **{f"FF{width}": ("microsecond", width) for width in range(1, 10)},
    "MM": ("month", 2),
    "DD": ("day", 2),
    "MI": ("minute", 2),
    "SS": ("second", 2),
    "SSSSS": ("seconds", 5),
    "TZM": ("TZM", 2),
}


def _tokens(model: str, kind: str) -> Iterator[tuple[str, str]]:
    for found in _TOKEN.finditer(model):
        group = found.lastgroup or ""
        if group == "other" or group in _LACKS.get(kind, ()):
            raise ValueError(f'The format element "{found[0]}" cannot be used here with {kind}.')
        yield group, re.sub(r"\\(.)", r"\1", found[group])


def to_text(value: Moment, model: str, zone: str, kind: str) -> str:
    moment = as_datetime(value, zone)
    return "".join(
        _written(moment, text) if group in ("date", "clock", "zone") else text
        for group, text in _tokens(model, kind)
    )


def _written(moment: dt.datetime, element: str) -> str:
    name = element.upper()
    month, day = MONTHS[moment.month - 1], DAYS[moment.weekday()]
    words = {"MONTH": month, "MON": month[:3], "DAY": day, "DY": day[:3]}
    if name in words:
        word = words[name]
        return (
            word.lower() if element[0].islower() else word.upper() if element[1].isupper() else word
        )
    if name[0] in "AP":
        noon = "AP"[moment.hour >= 12] + name[1:]
        return noon.lower() if element[0].islower() else noon
    if name[0] in "YR":
        return f"{moment.year:04}"[-len(name) :]
    if name.startswith("FF"):
        return f"{moment.microsecond:06}000"[: int(name[2])]
    sign, hours, minutes = offset(moment)
    seconds = moment.hour * 3600 + moment.minute * 60 + moment.second
    special = {"D": str(moment.isoweekday() % 7 + 1), "SSSSS": f"{seconds:05}"}
    special |= {"TZH": f"{sign}{hours:02}", "TZM": f"{minutes:02}"}
    letters = {"MM": "m", "DD": "d", "DDD": "j", "HH24": "H", "MI": "M", "SS": "S"}
    return special.get(name) or moment.strftime(f"%{letters.get(name, 'I')}")


def from_text(text: str, model: str, zone: str, kind: str) -> Moment:
    pattern, names = "", []
    for group, element in _tokens(model.strip(), kind):
        if group in ("date", "clock", "zone"):
            names.append(element.upper())
            pattern += f"((?>{_shape(names[-1])}))"
        else:
            pattern += r"\s+?" if group == "space" else re.escape(element)
    fields = [_NUMBERS.get(name, ("month" if "MON" in name else name[-1],))[0] for name in names]
    noon = any(name[0] in "AP" for name in names)
    if len(set(fields)) < len(fields) or noon != bool({"HH", "HH12"} & set(names)):
        raise ValueError(f'The format "{model}" repeats an element, or lacks AM or its hour.')
    try:
        if not (found := re.fullmatch(rf"\s*{pattern}\s*", text, re.IGNORECASE)):
            raise ValueError
        read = dict(zip(names, found.groups(), strict=True))
        moment = _moment(read)
    except ValueError:
        raise ValueError(f'"{text}" is not a {kind} of the format "{model}".') from None
    if "TZH" in read or "TZM" in read:
        zone = f"{read.get('TZH', '+0').replace(' ', '+')}:{read.get('TZM', '0'):0>2}"
    return as_kind(moment, zone, kind)


def _shape(name: str) -> str:
    if name in _NUMBERS:
        return rf"\d{{1,{_NUMBERS[name][1]}}}"
    if name[0] in "AP":
        return "[AP]" + re.escape(name[1:])
    shapes = {"MONTH": "|".join(MONTHS), "MON": "|".join(month[:3] for month in MONTHS)}
    if shape := {**shapes, "TZH": r"[-+ ]\d\d?"}.get(name):
        return shape
    raise ValueError(f"The format element {name} cannot be used in parsing.")


def _moment(read: dict[str, str]) -> dt.datetime:
    today = dt.datetime.now(dt.UTC)
    fields = {"year": today.year, "month": today.month, "day": 1}
    afternoon = any(name[0] in "AP" and text[0] in "Pp" for name, text in read.items())
    for name, text in read.items():
        if "MON" in name:
            fields["month"] = [month[:3] for month in MONTHS].index(text[:3].title()) + 1
        elif name == "RR":
            century = today.year // 100 + (today.year % 100 >= 50) - (int(text) >= 50)
            fields["year"] = century * 100 + int(text)
        elif name[0] in "YR":
            fields["year"] = today.year - today.year % 10 ** len(name) + int(text)
        elif name in ("HH", "HH12"):
            fields["hour"] = int(text) % 12 + 12 * afternoon if 1 <= int(text) <= 12 else -1
        elif name == "SSSSS":
            fields |= {"hour": int(text) // 3600, "minute": int(text) // 60 % 60}
            fields["second"] = int(text) % 60
        elif name in _NUMBERS and name != "TZM":
            fields[_NUMBERS[name][0]] = int(text.ljust(6, "0")[:6] if "FF" in name else text)
    return dt.datetime.min.replace(**fields)  # type: ignore[arg-type]  # noqa: DTZ901
