"""What a GoogleSQL expression mentions, from its words alone, and how names are spelled in one."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from bqfeed.dialect import Dialect
from bqfeed.errors import Error
from bqfeed.schema import SCALAR_TYPES, TYPE_ALIASES
from bqfeed.sqltext.words import RESERVED, Word, words_of

GOOGLESQL = Dialect()

# These can be columns too, so only the warehouse can tell whether one is missing.
_CONTEXTUAL = """
    NANOSECOND MICROSECOND MILLISECOND SECOND MINUTE HOUR DAY DAYOFWEEK DAYOFYEAR WEEK ISOWEEK MONTH
    QUARTER YEAR ISOYEAR SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY ZONE FORMAT FIRST
    LAST ROW UNKNOWN MAX MIN NFC NFKC NFD NFKD CURRENT_DATE CURRENT_TIME CURRENT_DATETIME
    CURRENT_TIMESTAMP"""
_KEYWORDS = RESERVED | {*_CONTEXTUAL.split(), *SCALAR_TYPES, *TYPE_ALIASES}
_CLOSERS = {"(": ")", "[": "]"}


class Call(NamedTuple):
    """A function's call, with the words between its parentheses."""

    name: str
    arguments: list[Word]
    start: int
    end: int
    has_window: bool


def quoted(name: str) -> str:
    """In backticks only if it needs them."""
    is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name.upper() not in RESERVED
    return name if is_plain else GOOGLESQL.name(name)


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names))


def record_of(names: Sequence[str]) -> str:
    """A STRUCT of these columns."""
    return f"STRUCT({', '.join(f'{quoted(name)} AS {quoted(name)}' for name in names)})"


def single(text: str) -> str:
    """The text less the comments around it, if it can stand as one item of a SELECT."""
    words = words_of(text)
    if not words:
        raise Error("An expression is missing here.", hint="For empty text, write \"''\".")
    awaited = []
    for word in words:
        if word.keyword in _CLOSERS:
            awaited.append(_CLOSERS[word.keyword])
        elif awaited and word.keyword == awaited[-1]:
            awaited.pop()
        elif word.keyword in (")", "]", "'", '"', "`"):
            raise Error(f"This expression has a {word.keyword} with no partner.")
        elif word.keyword == ";" or (word.keyword == "," and not (awaited or _has_type(words))):
            raise Error(f'This must be one expression, so it cannot hold that "{word.keyword}".')
    if awaited:
        hint = "Inside { } or [ ], YAML ends a value at a comma, unless the value is in quotes."
        raise Error(f"This expression lacks a closing {awaited[-1]}.", hint=hint)
    return text[words[0].start : words[-1].end]


def _has_type(words: list[Word]) -> bool:
    return any((word.keyword, after.keyword) == ("STRUCT", "<") for word, after in pairwise(words))


def has_subquery(words: list[Word]) -> bool:
    return any(word.keyword in ("SELECT", "WITH") for word in words)


def columns_in(sql: str) -> Iterator[str]:
    """The names that can only be columns. An expression that declares names yields none."""
    words = words_of(sql)
    if has_subquery(words) or _has_type(words) or "->" in sql or "|>" in sql:
        return
    for at, word in enumerate(words):
        before = words[at - 1].keyword if at else ""
        rest = sql[word.end :].lstrip()
        is_name = re.match(r"`|[^\W\d]\w*(\.|$)", word.keyword) and word.keyword not in _KEYWORDS
        is_other = before in (".", "AS") or rest.startswith(("(", "=>", "'", '"', "/*"))
        if is_name and not is_other:
            yield word.text.partition(".")[0]


def closer_of(words: list[Word], opener: int) -> int:
    depth = 0
    for at in range(opener, len(words)):
        depth += (words[at].keyword in ("(", "[")) - (words[at].keyword in (")", "]"))
        if depth == 0:
            return at
    raise AssertionError("`single` lets no bracket stay open")


def outermost(words: list[Word]) -> Iterator[Word]:
    """The words that are in no brackets, and those that open brackets."""
    at = 0
    while at < len(words):
        yield words[at]
        at = (closer_of(words, at) if words[at].keyword in _CLOSERS else at) + 1


def calls_in(sql: str) -> Iterator[Call]:
    """Each call before those inside it. Subqueries are passed over."""
    words, at = words_of(sql), 0
    while at < len(words) - 1:
        word, after = words[at], words[at + 1]
        if word.keyword == "(" and has_subquery([after]):
            at = closer_of(words, at)
        elif after.keyword == "(" and word.keyword[:1].isalpha():
            close = closer_of(words, at + 1)
            has_window = any(each.keyword == "OVER" for each in words[close + 1 : close + 2])
            name = word.keyword.removeprefix("SAFE.")
            yield Call(name, words[at + 2 : close], word.start, words[close].end, has_window)
        at += 1


def array_elements(sql: str) -> Iterator[list[tuple[int, int]]]:
    """For each ARRAY_AGG and [...], where the expressions for its elements start and end."""
    for call in calls_in(sql):
        if call.name == "ARRAY_AGG":
            words = [word for word in call.arguments[:1] if word.keyword != "DISTINCT"]
            ends = ("IGNORE", "RESPECT", "ORDER", "LIMIT", "HAVING")
            yield _spans(words + call.arguments[1:], ends)[:1]
    words = words_of(sql)
    for at, word in enumerate([] if has_subquery(words) else words):
        before = words[at - 1].keyword if at else "("
        if word.keyword == "[" and (before in ("(", ",", "[") or before in RESERVED):
            yield _spans(words[at + 1 : closer_of(words, at)], (",",))


def _spans(words: list[Word], separators: tuple[str, ...]) -> list[tuple[int, int]]:
    cuts = [words.index(word) for word in outermost(words) if word.keyword in separators]
    pieces = zip([-1, *cuts], [*cuts, len(words)], strict=True)
    return [(words[cut + 1].start, words[end - 1].end) for cut, end in pieces if end > cut + 1]


def inserted(sql: str, insertions: Sequence[tuple[int, str]]) -> str:
    for at, text in sorted(insertions, reverse=True):
        sql = sql[:at] + text + sql[at:]
    return sql
