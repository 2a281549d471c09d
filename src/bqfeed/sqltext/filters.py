"""The comparisons by which a query picks the rows of a variable's value."""

import re
from typing import NamedTuple

from bqfeed.sqltext.words import RESERVED, words_of

# These match the words with one space between each two.
_COLUMN = r"(?<![^ ])(?:\w+\.)*([^\W\d]\w*)"
_PICKED = (
    rf'(?:DATE \( {_COLUMN}(?: , (\'[\w/+:-]+\'|"[\w/+:-]+"))? \)'
    rf"|(?:SAFE_)?CAST \( {_COLUMN} AS DATE \)|EXTRACT \( DATE FROM {_COLUMN} \)|{_COLUMN})"
)
_VALUE = (
    r"(?:DATE_(ADD|SUB) \( @(\w+) , INTERVAL (\d+) DAY \)"
    r"|@(\w+)(?: ([+-]) (?:INTERVAL )?(\d+)(?: DAY)?)?)(?![^ ])"
)
_SIGN = r"(< =|> =|=|<|>)"
_MIRRORED = str.maketrans("<>", "><")


class Picked(NamedTuple):
    """A column, or its date."""

    column: str
    is_date: bool = False
    # As it was written, in its quotes.
    zone: str = ""


class Filter(NamedTuple):
    """The rows whose value is at most `high` days after the variable's, and at least `low`."""

    picked: Picked
    variable: str
    low: int | None
    high: int


def filters_in(sql: str) -> set[Filter]:
    """Where the SQL says more, a filter takes in too many rows and never too few.

    Rows with no upper bound are left out, since each new day would belong to all earlier ones.
    """
    if "@" not in sql:
        return set()
    text = " ".join(word.text or sql[word.start : word.end] for word in words_of(sql))

    def found(pattern: str) -> list[tuple[str, ...]]:
        return re.findall(pattern, text, re.IGNORECASE)

    bounds = [(g[:5], g[5], g[6:]) for g in found(f"{_PICKED} {_SIGN} {_VALUE}")]
    bounds += [
        (g[7:], g[6].translate(_MIRRORED), g[:6]) for g in found(f"{_VALUE} {_SIGN} {_PICKED}")
    ]
    bounds += [(g[:5], ">", g[5:]) for g in found(f"{_PICKED} BETWEEN {_VALUE}")]
    bounds += [(g[:5], "<", g[5:]) for g in found(f"{_PICKED} BETWEEN .+? AND {_VALUE}")]
    offsets: dict[tuple[Picked, str], dict[str, list[int]]] = {}
    for picked, sign, value in bounds:
        variable, days = _shifted(*value)
        by_sign = offsets.setdefault((_picked(*picked), variable), {"=": [], "<": [], ">": []})
        by_sign[sign[0]].append(days)
    filters = set()
    for (column, variable), by_sign in offsets.items():
        if column.column.upper() in RESERVED:
            continue
        filters |= {Filter(column, variable, days, days) for days in by_sign["="]}
        if highs := by_sign["<"]:
            # With fewer lower bounds than upper ones, one of the ranges is open.
            low = min(by_sign[">"]) if len(by_sign[">"]) >= len(highs) else None
            filters.add(Filter(column, variable, low, max(highs)))
    return filters


def _picked(dated: str, zone: str, cast: str, extracted: str, plain: str) -> Picked:
    return Picked((dated or cast or extracted or plain).lower(), not plain, zone)


def _shifted(
    function: str, inner: str, days: str, name: str, sign: str, more: str
) -> tuple[str, int]:
    is_earlier = function.upper() == "SUB" or sign == "-"
    return (inner or name).lower(), int(days or more or 0) * (-1 if is_earlier else 1)
