"""Dates and times."""

import re
from collections.abc import Iterator, Mapping

from bqfeed.columns.notations.notation import (
    DASH_RUN,
    DECLARED,
    MOMENTS,
    NOTHING,
    NUMBERS,
    TYPED,
    Notation,
    Rewrite,
    as_written,
)
from bqfeed.dialect import Dialect

DAY_FIRST, MONTH_FIRST = "day first", "month first"
_YEAR, _DAY, _MONTH = (
    "(?:[1-9][0-9]{3}|0[0-9][0-9][1-9])",
    "(?:0?[1-9]|[12][0-9]|3[01])",
    "(?:0?[1-9]|1[0-2])",
)
# Two digits from 40 to 68 are as likely of one century as of the other.
_ANY_YEAR = f"(?:{_YEAR}|[0-3789][0-9]|69)"
_MONTH_NAME = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_MINUTES = "(?:[01]?[0-9]|2[0-3]):[0-5][0-9]"
_SECONDS = r":[0-5][0-9](?:\.[0-9]{1,6}0*)?"
_ZONE = " ?(?:Z|UTC|GMT|[+-](?:0[0-9]|1[0-4])(?::?[0-5][0-9])?)"
_HALF_DAY = f"{_MONTH}:[0-5][0-9](?::[0-5][0-9])?[ \u202f]?(?i:[ap]m)"
_CLOCK = f"(?:,?[ T](?:{_MINUTES}(?:{_SECONDS})?(?:{_ZONE})?|{_HALF_DAY}))?"
_ISO_DATE = f"{_YEAR}-[0-9]{{2}}-[0-9]{{2}}"
_ISO_TIME = _ISO_DATE + r"[ T](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,6})?"
_ISO_ZONE = "(?:Z|[+-](?:0[0-9]|1[0-4])(?::[0-5][0-9])?)"
# Every notation that is not a user's own or on request matches only what this does.
MAY_BE_TYPED = f"[+-]?[.]?[0-9].*|{DASH_RUN}|(?i:true|false|nan|[+-]?inf.*)|{_MONTH_NAME}[. ].*"
_TEMPLATES = {"dotted": "%d.%m.%Y", DAY_FIRST: "%d/%m/%Y", MONTH_FIRST: "%m/%d/%Y"}
_TIMES = {
    "DATE": [("", "")],
    "DATETIME": [(" %H:%M:%S", f" {_MINUTES}:[0-5][0-9]"), (" %H:%M", f" {_MINUTES}")],
}


def _clock(dialect: Dialect, time: str) -> str:
    """A time of day, and perhaps a zone, as casts take them."""
    timed = dialect.substitute(time, "^([0-9]+:[0-9]+)($|[^:0-9])", r"\1:00\2")
    half_day = dialect.substitute(f"UPPER({timed})", "[^0-9]?([AP]M)", r" \1")
    parsed = dialect.cast(dialect.parse_time(half_day, "%I:%M:%S %p", "DATETIME"), "TIME")
    for pattern, replacement in (
        (r"(\.[0-9]{6})0+", r"\1"),
        ("Z|UTC|GMT", "+00"),
        ("([+-][0-9]{2})([0-9]{2})", r"\1:\2"),
        (" ", ""),
    ):
        timed = dialect.substitute(timed, pattern, replacement)
    return f"CASE WHEN ENDS_WITH(UPPER({time}), 'M') THEN CAST({parsed} AS STRING) ELSE {timed} END"


def _to_microseconds(dialect: Dialect, text: str) -> str:
    time = dialect.substitute(f"SUBSTR({text}, 12)", r"(\.[0-9]{6})[0-9]+", r"\1")
    return f"(SUBSTR({text}, 1, 10) || ' ' || {_clock(dialect, time)})"


def _dated(fields: str, order: str, month: str = "%m") -> Rewrite:
    """`fields` has a group for each part of the date, and `order` lists year, month and day."""

    def rewrite(dialect: Dialect, text: str) -> str:
        date = dialect.substitute(text, f"^{fields}.*", "-".join(f"\\{group}" for group in order))
        date = dialect.substitute(
            dialect.substitute(date, "^([0-3][0-9]-)", r"20\1"), "^([6-9][0-9]-)", r"19\1"
        )
        if month != "%m":
            date = (
                f"CAST(CAST({dialect.parse_time(date, f'%Y-{month}-%d', 'DATETIME')} AS DATE) AS"
                " STRING)"
            )
        time = _clock(dialect, dialect.extract(text, "[ T]([0-9]+:.*)"))
        return f"({date} || CASE WHEN STRPOS({text}, ':') > 0 THEN ' ' || {time} ELSE '' END)"

    return rewrite


def moment_notations() -> list[Notation]:
    three, late = "([0-9]+).([0-9]+).([0-9]+)", "(?:1[3-9]|2[0-9]|3[01])"
    day_first, month_first = {DAY_FIRST: _dated(three, "321")}, {MONTH_FIRST: _dated(three, "312")}
    name, word = "([A-Za-z]{3})[A-Za-z]*", rf"{_MONTH_NAME}\.?"

    def parted(first: str, second: str) -> str:
        return f"(?:{first}/{second}/{_ANY_YEAR}|{first}-{second}-{_YEAR})"

    def moment(name: str, date: str, rewrites: Mapping[str, Rewrite]) -> Notation:
        return Notation(name, f"(?:{date}){_CLOCK}", MOMENTS, rewrites)

    same = "|".join(f"0?{n}[/-]0?{n}" for n in range(1, 13))
    return [
        Notation("ISO time", f"{_ISO_TIME}{_ISO_ZONE}?", MOMENTS, {"": as_written}),
        moment(
            "year first",
            "|".join(f"{_YEAR}{s}{_MONTH}{s}{_DAY}" for s in ("-", "/", r"\.")),
            {"": _dated(three, "123")},
        ),
        # No country writes the month first with dots.
        moment("dotted", rf"{_DAY}\.{_MONTH}\.{_YEAR}", {"": _dated(three, "321")}),
        moment(
            "dotted and short",
            rf"(?:0[1-9]|[12][0-9]|3[01])\.(?:0[1-9]|1[0-2])\.{_ANY_YEAR}",
            {"": _dated(three, "321")},
        ),
        moment(
            "same day and month", f"(?:{same})(?:/{_ANY_YEAR}|-{_YEAR})", {"": _dated(three, "321")}
        ),
        moment("day first", parted(late, _MONTH), day_first),
        moment("month first", parted(_MONTH, late), month_first),
        moment("day or month first", parted(_MONTH, _MONTH), day_first | month_first),
        moment(
            "day and name",
            rf"{_DAY}\.?[ /-]{word}[ /-]{_ANY_YEAR}",
            {"": _dated(f"([0-9]+)[^A-Za-z]+{name}[^0-9]+([0-9]+)", "321", "%b")},
        ),
        moment(
            "name and day",
            f"{word} {_DAY},? {_YEAR}",
            {"": _dated(f"{name}[^0-9]+([0-9]+)[^0-9]+([0-9]+)", "312", "%b")},
        ),
        Notation("time", f"{_MINUTES}{_SECONDS}|{_HALF_DAY}", ("TIME",), {"": _clock}),
        # Alone, 12:30 may as well be minutes and seconds, or a score.
        Notation("short time", _MINUTES, ("TIME",), {"": _clock}, TYPED, NOTHING),
        # BigQuery keeps microseconds, and SQL Server writes tenths of them.
        Notation(
            "fine time",
            rf"{_ISO_DATE}[ T][0-2][0-9]:[0-5][0-9]:[0-5][0-9]\.[0-9]{{7,9}}(?:{_ZONE})?",
            MOMENTS,
            {"": _to_microseconds},
            DECLARED,
            NOTHING,
        ),
    ]


_DIRECTIVES = {
    "Y": "[0-9]{4}",
    "y": "[0-9]{2}",
    "j": "[0-9]{1,3}",
    "b": "[A-Za-z]{3}",
    "B": "[A-Za-z]+",
    "p": "(?i:[ap]m)",
    "z": "[+-][0-9:]+",
}


def formatted(format: str, *, is_on_request: bool = False) -> Notation:
    is_compact = re.fullmatch("(%.)+", format) is not None
    pattern = "".join(
        (
            _DIRECTIVES.get(directive, "[0-9]{2}" if is_compact else "[0-9]{1,2}")
            if directive
            else re.escape(text).replace("\\ ", " ")
        )
        for directive, text in re.findall("%(.)|(.)", format)
    )
    type = "TIMESTAMP" if "%z" in format else "DATETIME" if re.search("%[HI]", format) else "DATE"

    def rewrite(dialect: Dialect, text: str) -> str:
        parsed = dialect.parse_time(
            text, format, "TIMESTAMP" if type == "TIMESTAMP" else "DATETIME"
        )
        return f"CAST({dialect.cast(parsed, type)} AS STRING)"

    # Eight digits that are no date, or that stand among other numbers, are still a number.
    types = MOMENTS + NUMBERS if is_compact and not is_on_request else MOMENTS
    return Notation(f"format {format}", pattern, types, {"": rewrite}, is_on_request=is_on_request)


def holds_moment(dialect: Dialect, plain: str, type: str, *, assumes_utc: bool = False) -> str:
    """Whether the type has room for all that was written, and needs nothing that was not."""
    has_zone = dialect.matches(plain, ".*:.*[Z+-].*")
    fits = {
        "DATE": f"STRPOS({plain}, ':') = 0",
        "DATETIME": f"NOT {has_zone}",
        "TIMESTAMP": "TRUE" if assumes_utc else has_zone,
    }
    return fits[type]


def moment_shortcuts(
    dialect: Dialect, text: str, type: str, name: str
) -> Iterator[tuple[str, str]]:
    if (name, type) == ("ISO time", "TIMESTAMP"):
        yield dialect.matches(text, _ISO_TIME + _ISO_ZONE), dialect.safe_cast(text, type)
    elif type in _TIMES and (template := _TEMPLATES.get(name)):
        date = f"[0-9]{{1,2}}[{template[2]}]" * 2 + _YEAR
        for clock, pattern in _TIMES[type]:
            parsed = dialect.parse_time(text, template + clock, "DATETIME")
            yield dialect.matches(text, date + pattern), dialect.cast(parsed, type)
