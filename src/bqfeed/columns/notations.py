"""The ways in which values are written, as SQL that recognises and converts each.

A notation is recognised by a pattern, and then rewritten in the plain form that casts take. No
cast is trusted alone: engines round `1.5` to an integer, and read `1_000` as one.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct

from bqfeed.dialect import Dialect
from bqfeed.spec.models import Load

Rewrite = Callable[[Dialect, str], str]

NUMBERS = ("INT64", "FLOAT64", "NUMERIC")
MOMENTS = ("DATE", "DATETIME", "TIMESTAMP")
DAY_FIRST, MONTH_FIRST = "day first", "month first"
# In a column of numbers this notation stands for no value.
DASHES, DASH_RUN = "dashes", "[-\u2013\u2014]+"

# What must be known of a column before a notation counts in it. "1E5" or "+31" among whole
# numbers is more likely a code; "007" is a number only where the user says so.
NOTHING, TYPED, FRACTIONAL, DECLARED = range(4)


class Notation(Struct, frozen=True):
    name: str
    pattern: str
    types: tuple[str, ...]
    # By decimal mark or order of day and month; under "" if it reads the same either way.
    rewrites: Mapping[str, Rewrite]
    needs: int = NOTHING
    proves: int = TYPED
    # Whether it is tried only in a column that already has one of its types.
    is_on_request: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether casts take it as it is written, under its first convention."""
        return next(iter(self.rewrites.values())) is _as_written

    def test(self, dialect: Dialect, text: str) -> str:
        # For these a round trip is quicker than a pattern, and knows the range.
        if self.name == "whole":
            return f"CAST({dialect.safe_cast(text, 'INT64')} AS STRING) = {text}"
        if self.name == "ISO date":
            is_same = f"CAST({dialect.safe_cast(text, 'DATE')} AS STRING) = {text}"
            return f"({is_same} AND {dialect.bytes_in(text)} = 10)"
        return dialect.matches(text, self.pattern)


def _as_written(dialect: Dialect, text: str) -> str:
    return text


def _marked(decimal: str) -> Rewrite:
    """Drop the thousands marks, and make the decimal mark a point."""
    return lambda dialect, text: (
        f"REPLACE({dialect.substitute(text, f'[^0-9{decimal}eE+-]', '')}, ',', '.')"
    )


def _with_point(dialect: Dialect, text: str) -> str:
    return f"REPLACE({text}, ',', '.')"


def _numbers(options: Load | None) -> list[Notation]:
    plain, point, comma = {"": _as_written}, {".": _marked(".")}, {",": _marked(",")}
    whole, lead, exponent = "(?:0|[1-9][0-9]*)", "[+-]?[1-9][0-9]{0,2}", "(?:[eE][+-]?[0-9]{1,3})?"
    gap = "[ '’\xa0\u202f\u2009]"
    spaces = NOTHING if options and options.thousands == " " else FRACTIONAL

    def number(
        name: str,
        pattern: str,
        rewrites: Mapping[str, Rewrite],
        needs: int = NOTHING,
        proves: int = FRACTIONAL,
    ) -> Notation:
        return Notation(
            name, pattern, NUMBERS, rewrites, needs, proves if needs == NOTHING else NOTHING
        )

    return [
        number(
            "point or thousands", rf"{lead}\.[0-9]{{3}}", {".": _as_written} | comma, proves=TYPED
        ),
        number("point", rf"[+-]?{whole}?\.[0-9]+{exponent}", {".": _as_written}),
        number(
            "comma or thousands", f"{lead},[0-9]{{3}}", {",": _with_point} | point, proves=TYPED
        ),
        number("comma", f"[+-]?{whole},[0-9]+{exponent}", {",": _with_point}),
        number("exponent", "-0|-?[1-9][eE][+-][0-9]{1,3}|0[eE][+-]0+", plain),
        number("commas", f"{lead}(?:,[0-9]{{2,3}})*,[0-9]{{3}}", point, proves=TYPED),
        number("commas and point", rf"{lead}(?:,[0-9]{{2,3}})*,[0-9]{{3}}\.[0-9]+", point),
        number("address", r"[12][0-9]{0,2}(?:\.[0-2][0-9][0-9]){3}", comma, TYPED),
        number("points", rf"{lead}(?:\.[0-9]{{3}})+", comma, proves=TYPED),
        number("points and comma", rf"{lead}(?:\.[0-9]{{3}})+,[0-9]+", comma),
        number("spaces", f"{lead}(?: [0-9]{{3}})+", {"": _marked("")}, spaces, TYPED),
        number("gaps", f"{lead}(?:{gap}[0-9]{{3}})+", {"": _marked("")}, proves=TYPED),
        number("gaps and point", rf"{lead}(?:{gap}[0-9]{{3}})+\.[0-9]+", point),
        number("gaps and comma", f"{lead}(?:{gap}[0-9]{{3}})+,[0-9]+", comma),
        number("code", f"[+-]?{whole}{exponent}", plain, FRACTIONAL),
        number("padded", r"[+-]?[0-9]+", plain, DECLARED),
        number("padded point", r"[+-]?[0-9]+\.[0-9]*", {".": _as_written}, DECLARED),
        number("padded comma", r"[+-]?[0-9]+,[0-9]*", {",": _with_point}, DECLARED),
        Notation("infinite", "(?i:nan|[+-]?inf(?:inity)?)", ("FLOAT64",), plain, TYPED, NOTHING),
    ]


_CURRENCY = (
    r"(?:(?:US|[ACR]|NZ|HK)?\p{Sc}|kr\.?|zł|Kč|Fr\.|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|HKD|SGD|INR"
    "|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|HUF|TRY|AED|KRW)"
)


def _amounts() -> list[Notation]:
    """Money and percentages, and minus signs as accountants write them."""
    space, minus = "[ \xa0\u202f]*", "[-\u2212]"
    before, after = f"{_CURRENCY}{space}", f"{space}(?:{_CURRENCY}|%)"

    def amount(name: str, digits: str, marks: str) -> Notation:
        sign = f"(?:[+]|{minus}){space}"
        n = f"(?:{digits})"
        shapes = [
            f"(?:{sign})?{before}{n}",
            f"{before}(?:{sign}{n}|{n}{minus}|[(]{n}[)])",
            f"(?:{sign})?{n}(?:{after})",
            f"{n}{minus}(?:{after})?",
            f"[(](?:{before})?{n}(?:{after})?[)](?:{after})?",
            f"\u2212{n}",
        ]
        pattern = "|".join(shapes)
        rewrites = {mark.strip(): _amount(mark.strip()) for mark in marks}
        return Notation(name, pattern, NUMBERS, rewrites, DECLARED, NOTHING, is_on_request=True)

    def grouped(mark: str) -> str:
        return f"[0-9]{{1,3}}(?:[{mark}][0-9]{{2,3}})*[{mark}][0-9]{{3}}"

    gaps = " '’\xa0\u202f"
    return [
        amount("amount", f"[0-9]+|{grouped(gaps)}", " "),
        amount("amount, point or thousands", r"[1-9][0-9]{0,2}\.[0-9]{3}", ".,"),
        amount("amount, comma or thousands", "[1-9][0-9]{0,2},[0-9]{3}", ",."),
        amount("amount, point", rf"(?:[0-9]*|{grouped(',' + gaps)})\.[0-9]+|{grouped(',')}", "."),
        amount("amount, comma", f"(?:[0-9]+|{grouped('.' + gaps)}),[0-9]+|{grouped('.')}", ","),
    ]


def _amount(decimal: str) -> Rewrite:
    def rewrite(dialect: Dialect, text: str) -> str:
        unnamed = dialect.substitute(text, r"[a-z]\.", "")
        digits = f"REPLACE({dialect.substitute(unnamed, f'[^0-9{decimal}]', '')}, ',', '.')"
        sign = f"CASE WHEN {dialect.matches(text, _NEGATIVE)} THEN '-' ELSE '' END"
        hundredths = f"CASE WHEN STRPOS({text}, '%') > 0 THEN 'e-2' ELSE '' END"
        return f"({sign} || {digits} || {hundredths})"

    return rewrite


_NEGATIVE = ".*[-\u2212(].*"


def holds_number(dialect: Dialect, plain: str, type: str, *, may_round: bool = False) -> str:
    """Whether a number of this type keeps every digit that was written."""
    as_float = dialect.safe_cast(plain, "FLOAT64")
    digits = _digits(dialect, plain)
    if type == "INT64":
        whole = dialect.safe_cast(dialect.substitute(plain, r"\.0*$", ""), "INT64")
        return f"({dialect.matches(plain, r'[+-]?[0-9]+(?:[.]0*)?')} AND {whole} IS NOT NULL)"
    if type == "FLOAT64":
        printed = _digits(
            dialect, dialect.printf("%.*e", f"GREATEST(LENGTH({digits}) - 1, 0)", as_float)
        )
        rounded = f" WHEN ABS({as_float}) BETWEEN 1e-300 AND 9e15 THEN TRUE" if may_round else ""
        has_no_exponent = f"STRPOS({plain}, 'e') + STRPOS({plain}, 'E') = 0"
        return f"""CASE WHEN LENGTH({plain}) <= 15 AND {has_no_exponent} THEN TRUE{rounded}
            WHEN CAST({as_float} AS STRING) = {plain} THEN TRUE
            WHEN LENGTH({plain}) < 400 THEN COALESCE({printed} = {digits}, FALSE) ELSE FALSE END"""
    places = 9 if type == "NUMERIC" else 38
    fixed = dialect.matches(
        plain, rf"[+-]?0*[0-9]{{0,{29 if type == 'NUMERIC' else 38}}}(?:[.][0-9]{{0,{places}}}0*)?"
    )
    as_numeric = f"CAST({dialect.safe_cast(plain, 'NUMERIC')} AS STRING)"
    return f"""CASE WHEN {fixed} THEN TRUE WHEN STRPOS(LOWER({plain}), 'e') > 0
        THEN COALESCE({_digits(dialect, as_numeric)} = {digits}, FALSE) ELSE FALSE END"""


def _digits(dialect: Dialect, plain: str) -> str:
    """The significant ones."""
    return f"TRIM({dialect.substitute(plain, '[eE].*|[^0-9]', '')}, '0')"


def plain_number(dialect: Dialect, plain: str, type: str) -> str:
    return dialect.substitute(plain, r"\.0*$", "") if type == "INT64" else plain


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


def _moments() -> list[Notation]:
    three, late = "([0-9]+).([0-9]+).([0-9]+)", "(?:1[3-9]|2[0-9]|3[01])"
    day_first, month_first = {DAY_FIRST: _dated(three, "321")}, {MONTH_FIRST: _dated(three, "312")}
    name, word = "([A-Za-z]{3})[A-Za-z]*", rf"{_MONTH_NAME}\.?"

    def parted(first: str, second: str) -> str:
        return f"(?:{first}/{second}/{_ANY_YEAR}|{first}-{second}-{_YEAR})"

    def moment(name: str, date: str, rewrites: Mapping[str, Rewrite]) -> Notation:
        return Notation(name, f"(?:{date}){_CLOCK}", MOMENTS, rewrites)

    same = "|".join(f"0?{n}[/-]0?{n}" for n in range(1, 13))
    iso_time = r"[ T](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,6})?"
    return [
        Notation(
            "ISO time",
            f"{_ISO_DATE}{iso_time}(?:Z|[+-](?:0[0-9]|1[0-4])(?::[0-5][0-9])?)?",
            MOMENTS,
            {"": _as_written},
        ),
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


def _formatted(format: str, *, is_on_request: bool = False) -> Notation:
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


def _as_bool(dialect: Dialect, text: str) -> str:
    return f"CASE WHEN LOWER({text}) IN ('t', 'y', 'yes', '1') THEN 'true' ELSE 'false' END"


def shortcuts(
    dialect: Dialect, text: str, type: str, notations: Sequence[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    """Tests and values for the commonest values of these notations, which need no rewriting."""
    if any(name.startswith("format ") for name, _ in notations):
        return  # it comes first, and may read the same text otherwise
    for name, convention in notations:
        if type == "FLOAT64" and name in ("point", "comma"):
            # A float keeps any 15 digits.
            short = f"-?(?:0|[1-9][0-9]{{0,8}})[{convention}][0-9]{{1,6}}"
            plain = text if convention == "." else _with_point(dialect, text)
            yield dialect.matches(text, short), dialect.safe_cast(plain, type)
        elif type in ("DATE", "DATETIME") and (template := _TEMPLATES.get(name)):
            date = f"[0-9]{{1,2}}[{template[2]}]" * 2 + _YEAR
            for clock, pattern in _TIMES[type]:
                parsed = dialect.parse_time(text, template + clock, "DATETIME")
                yield dialect.matches(text, date + pattern), dialect.cast(parsed, type)


def notations_for(options: Load | None) -> dict[str, Notation]:
    """By name. A value is of the first that it matches."""
    plain = {"": _as_written}
    anything = "(?s:.*)"
    listed = [
        Notation("flag", "(?i:t|f|y|n|yes|no|1|0)", ("BOOL",), {"": _as_bool}, is_on_request=True),
        Notation("encoded", anything, ("BYTES", "JSON", "GEOGRAPHY"), plain, is_on_request=True),
        *map(_formatted, options.date_format if options else ()),
        _formatted("%Y%m%d", is_on_request=True),
        *(_amounts() if options and (options.columns or options.schema_file) else ()),
        Notation("whole", "", NUMBERS, plain),
        Notation("ISO date", "", MOMENTS, plain),
        *_numbers(options),
        *_moments(),
        Notation("bool", "(?i:true|false)", ("BOOL",), plain),
        Notation(DASHES, DASH_RUN, (), plain, proves=NOTHING),
    ]
    by_name: dict[str, Notation] = {}
    for notation in listed:
        by_name.setdefault(notation.name, notation)
    return by_name
