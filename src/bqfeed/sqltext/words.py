"""GoogleSQL as words and statements."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

_RESERVED = """
    ALL AND ANY ARRAY AS ASC ASSERT_ROWS_MODIFIED AT BETWEEN BY CASE CAST COLLATE CONTAINS CREATE
    CROSS CUBE CURRENT DEFAULT DEFINE DESC DISTINCT ELSE END ENUM ESCAPE EXCEPT EXCLUDE EXISTS
    EXTRACT FALSE FETCH FOLLOWING FOR FROM FULL GRAPH_TABLE GROUP GROUPING GROUPS HASH HAVING IF
    IGNORE IN INNER INTERSECT INTERVAL INTO IS JOIN LATERAL LEFT LIKE LIMIT LOOKUP MATCH_RECOGNIZE
    MERGE NATURAL NEW NO NOT NULL NULLS OF ON OR ORDER OUTER OVER PARTITION PRECEDING PROTO QUALIFY
    RANGE RECURSIVE RESPECT RIGHT ROLLUP ROWS SELECT SET SOME STRUCT TABLESAMPLE THEN TO TREAT TRUE
    UNBOUNDED UNION UNNEST USING WHEN WHERE WINDOW WITH WITHIN"""
RESERVED = frozenset(_RESERVED.split())
_SKIPPED = r"""--[^\n]*|\#[^\n]*|/\*.*?\*/|'''(?:\\.|.)*?'''|\"\"\"(?:\\.|.)*?\"\"\""""
_STRING = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_PART = r"(?:`(?:\\.|[^`\\])*`|\w+)"
# Left for `re` to compile when first used, since a plain load has no SQL.
_WORD = rf"(?s){_SKIPPED}|{_STRING}|(@*(?:[\w-]+\.(?=\w+\.\w))?{_PART}(?:\.{_PART})*|\S)"
_CLOCKS = {"CURRENT_DATE", "CURRENT_DATETIME", "CURRENT_TIMESTAMP"}


class Word(NamedTuple):
    """A name with its dots and without its backticks, a keyword, a number or one character."""

    text: str
    # In upper case, unless it is quoted.
    keyword: str
    start: int
    end: int


def words_of(sql: str) -> list[Word]:
    """Comments are left out, and a string is a word with no text."""
    return [
        Word((found[1] or "").replace("`", ""), (found[1] or "").upper(), *found.span())
        for found in (re.finditer(_WORD, sql) if sql else ())
        if found[1] or found[0][0] in "'\""
    ]


def statements_of(sql: str) -> Iterator[tuple[list[Word], int]]:
    """The words between semicolons, each time with where they and their semicolon end."""
    words: list[Word] = []
    for word in words_of(sql):
        if word.keyword != ";":
            words.append(word)
        elif words:
            yield words, word.end
            words = []
    if words:
        yield words, words[-1].end


def split_last(sql: str) -> tuple[str, str]:
    """The statements before the last, and the last without its semicolon."""
    statements = list(statements_of(sql))
    start = statements[-2][1] if len(statements) > 1 else 0
    return sql[:start], sql[start : statements[-1][0][-1].end if statements else 0]


def _words(sql: str) -> Iterator[str]:
    return (word.text for word in words_of(sql) if word.text)


def parameters_in(sql: str) -> set[str]:
    """The names after @, in lower case."""
    named = (word for word in _words(sql) if word.startswith("@") and not word.startswith("@@"))
    return {word[1:].partition(".")[0].lower() for word in named} - {""}


def names_in(sql: str) -> set[str]:
    """Every part of every name, in lower case."""
    return {part.lower() for word in _words(sql) for part in word.split(".")}


def selects_all(sql: str) -> bool:
    """Whether a * stands for columns, and neither counts nor multiplies."""
    pairs = pairwise(word.keyword for word in words_of(sql))
    return any(a in ("SELECT", "DISTINCT", "STRUCT", ",", ".") and b == "*" for a, b in pairs)


def reads_clock(sql: str) -> bool:
    return any(word.upper() in _CLOCKS for word in _words(sql))


def goes_by_clock(sql: str) -> bool:
    """Whether the clock may choose its rows, and does not only stamp them."""
    keywords = [word.keyword for word in words_of(sql) if word.keyword not in ("(", ")")]
    return any(word in _CLOCKS and after != "AS" for word, after in pairwise([*keywords, ""]))


def plainly(sql: str) -> str:
    """The same for SQL that differs only in comments, spacing and the case of keywords."""
    words = words_of(sql)
    spelled = (
        word.keyword
        if word.keyword in RESERVED or (word.text and after.keyword == "(")
        else word.text or sql[word.start : word.end]
        for word, after in pairwise([*words, *words[-1:]])
    )
    return " ".join(spelled).removesuffix(" ;")
