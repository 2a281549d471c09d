"""The tables, routines and buckets that GoogleSQL reads and writes, in queries and scripts alike.

The order of feeds, waiting, the console's graph, grants and mapped datasets all go by this.
"""

import re
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate, pairwise

from msgspec import Struct

from bqfeed.sqltext.words import Word, words_of

_OTHER_CLAUSES = {
    *("WHERE", "GROUP", "HAVING", "QUALIFY", "WINDOW", "ORDER", "LIMIT", "SET", "WHEN"),
    *("UNION", "INTERSECT", "EXCEPT"),
}
_AFTER_A_TABLE = {
    *_OTHER_CLAUSES,
    *("JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "ON", "USING", "FOR", "WITH"),
    *("TABLESAMPLE", "PIVOT", "UNPIVOT"),
}
# They can be columns' names too, but then no dotted name follows them.
_BEFORE_A_TABLE = {"TABLE", "MODEL", "UPDATE", "CLONE", "COPY", "MERGE", "INTO"}
# Families of built-in functions, whose prefix looks like a dataset.
_BUILT_IN = {
    *("SAFE", "NET", "AEAD", "KEYS", "HLL_COUNT", "KLL_QUANTILES"),
    *("ML", "AI", "OBJ", "BQ", "VECTOR_INDEX"),
}
_BUCKET = r"""['"]gs://([a-z0-9][\w.-]+)"""
# These match the words with one space between each two. The group is the name.
_NAME = r"(\w[\w.-]*)"
_START = r"(?:^|; |BEGIN |THEN |ELSE |DO |LOOP |REPEAT )"
_OBJECT = r"(?: MATERIALIZED| EXTERNAL| TABLE| AGGREGATE| SNAPSHOT)?"
_OBJECT += " (?:TABLE|VIEW|FUNCTION|PROCEDURE|MODEL)"
_FILLED = (
    rf"{_START}(?:INSERT(?: INTO)?|UPDATE|DELETE(?: FROM)?|MERGE(?: INTO)?|TRUNCATE TABLE"
    r"|CREATE(?: OR REPLACE)? TABLE(?: IF NOT EXISTS)?|LOAD DATA (?:INTO|OVERWRITE)) "
    rf"(?!(?:SET|VALUES|ROW|WHEN|FUNCTION) ){_NAME}"
)
_EMPTIED = (
    rf"{_START}(?:CREATE OR REPLACE (?:TABLE|VIEW)|TRUNCATE TABLE|LOAD DATA OVERWRITE"
    rf"|DROP TABLE(?: IF EXISTS)?|DELETE(?: FROM)?(?= \S+ WHERE (?:TRUE|1 = 1)(?: ;|$))) {_NAME}"
)
_CREATED = rf"\bCREATE(?: OR REPLACE)?{_OBJECT}(?: IF NOT EXISTS)? {_NAME}"
_ALTERED = rf"\b(?:DROP|ALTER){_OBJECT}(?: IF EXISTS)? {_NAME}"
_COPIED = rf"\bTABLE(?: IF NOT EXISTS)? \S+ LIKE {_NAME}"
_TEMPORARY = r"\bTEMP(?:ORARY)? TABLE(?: IF NOT EXISTS)? (\w+)"
_WITH = r"(?:\bWITH|\bRECURSIVE|,) (\w+) AS \("


class References(Struct, frozen=True):
    """Names are as they were written. Temporary tables and those of WITH are left out."""

    read: frozenset[str] = frozenset()
    routines: frozenset[str] = frozenset()
    # All that it creates, fills, alters or drops. Of those, what it creates and what it empties.
    written: frozenset[str] = frozenset()
    created: frozenset[str] = frozenset()
    emptied: frozenset[str] = frozenset()
    # The tables whose rows its statements change, the temporary ones among them.
    filled: frozenset[str] = frozenset()
    buckets_read: frozenset[str] = frozenset()
    buckets_written: frozenset[str] = frozenset()
    # Whether it builds SQL as it runs; and whether it does that or calls a procedure.
    is_dynamic: bool = False
    has_unknown_names: bool = False
    # Those of `read` that only a subquery names. Each may as well be an array in a struct column.
    nested: frozenset[str] = frozenset()
    # Each place where one of the names stands, in order.
    places: tuple[Word, ...] = ()


class _Scope(Struct):
    """A SELECT, or whatever else stands in one pair of brackets."""

    outer: "_Scope | None" = None
    is_query: bool = False
    is_in_from: bool = False
    # A subquery in FROM cannot see the tables beside it.
    is_derived: bool = False
    aliases: set[str] = set()

    def sees_from_outside(self, alias: str) -> bool:
        if self.outer is None:
            return False
        is_beside = not self.is_derived and alias in self.outer.aliases
        return is_beside or self.outer.sees_from_outside(alias)


@lru_cache(1024)
def references(sql: str) -> References:
    if not (words := words_of(sql)):
        return References()
    spoken = [word for word in words if word.text]
    text = " ".join(word.text for word in spoken)
    starts = [0, *accumulate(len(word.text) + 1 for word in spoken)]

    def found(*patterns: str) -> list[Word]:
        matches = (match for each in patterns for match in re.finditer(each, text, re.IGNORECASE))
        return [spoken[bisect_right(starts, match.start(1)) - 1] for match in matches]

    local = {word.text.lower() for word in found(_TEMPORARY, _WITH)}

    def names(found: list[Word]) -> frozenset[str]:
        texts = (word.text for word in found if not word.text.upper().startswith("_SESSION."))
        return frozenset(text for text in texts if text.lower() not in local)

    written = found(_FILLED, _CREATED, _ALTERED)
    tables = _tables_read(words)
    read = [word for word in (*tables, *found(_COPIED)) if word not in written]
    calls = [word for word in _routines(words) if word not in written]
    buckets = [
        (bucket[1], _option_of(words, at))
        for at, word in enumerate(words)
        if not word.text and (bucket := re.match(_BUCKET, sql[word.start : word.end]))
    ]
    is_dynamic = "EXECUTE IMMEDIATE" in text.upper()
    return References(
        names(read),
        frozenset(re.sub(r"(?i)^SAFE\.", "", word.text) for word in calls),
        names(written),
        names(found(_CREATED)),
        names(found(_EMPTIED)),
        frozenset(word.text for word in found(_FILLED)),
        frozenset(bucket for bucket, option in buckets if option in ("URIS", "LIBRARY")),
        frozenset(bucket for bucket, option in buckets if option == "URI"),
        is_dynamic,
        is_dynamic or bool(found(rf"{_START}CALL {_NAME}")),
        names([word for word, is_nested in tables.items() if is_nested]),
        tuple(sorted({*read, *written, *calls}, key=lambda word: word.start)),
    )


def _option_of(words: list[Word], at: int) -> str:
    """The name before the = that a string stands after, alone or in an array."""
    before = (word.keyword for word in reversed(words[:at]) if word.keyword not in ("", ",", "["))
    return next(before, "") if next(before, "") == "=" else ""


def _routines(words: list[Word]) -> list[Word]:
    calls = (word for word, after in pairwise(words) if after.keyword == "(")
    parts = ((word, word.text.upper().removeprefix("SAFE.").split(".")) for word in calls)
    return [word for word, (family, *rest) in parts if rest and family not in _BUILT_IN]


def _tables_read(words: list[Word]) -> dict[Word, bool]:
    """Each with whether it is in a subquery that can see the columns around it."""
    keywords = [word.keyword for word in words] + ["", ""]
    scope, found = _Scope(), list[tuple[Word, _Scope]]()
    expects_table = False
    for at, word in enumerate(words):
        keyword, before = word.keyword, keywords[at - 1]
        is_item, expects_table = expects_table, False
        if keyword == "(":
            # Brackets around a join hold tables, as FROM does.
            scope = _Scope(scope, is_in_from=is_item, is_derived=is_item)
            expects_table = is_item
        elif keyword == ")":
            scope = scope.outer or scope
            scope.aliases |= _alias(words, at) if scope.is_in_from else set()
        elif keyword == ";":
            scope = _Scope()
        elif keyword in ("SELECT", "WITH") and keywords[at + 1] != "OFFSET":
            scope = _Scope(scope.outer, is_query=True, is_derived=scope.is_derived)
        elif keyword == "FROM":
            # Not that of EXTRACT, nor of IS DISTINCT FROM.
            is_extract = not scope.is_query and scope.outer is not None and not is_item
            if not is_extract and before != "DISTINCT":
                scope.is_in_from = expects_table = True
        elif keyword == "JOIN":
            scope.is_in_from = expects_table = True
        elif keyword in _BEFORE_A_TABLE and "." in keywords[at + 1]:
            expects_table = True
        elif keyword == "USING":
            expects_table = not scope.is_in_from
        elif keyword == ",":
            expects_table = scope.is_in_from
        elif keyword in _OTHER_CLAUSES or (before, keyword) == ("|", ">") or keyword == "|>":
            scope.is_in_from = False
        elif is_item and keywords[at + 1] != "(" and re.match(r"\w", word.text):
            name = word.text
            if _first_part(word) not in scope.aliases:
                found.append((word._replace(text=name + "*" * (keywords[at + 1] == "*")), scope))
            *datasets, own = name.lower().split(".")
            scope.aliases |= _alias(words, at) or {own} - {*datasets}
    return {
        word: bool(own.outer and own.outer.is_query and not own.is_derived)
        for word, own in found
        if not own.sees_from_outside(_first_part(word))
    }


def _first_part(word: Word) -> str:
    """What may be an alias. A dot within backticks parts nothing."""
    return re.split(r"\.(?=(?:[^`]*`[^`]*`)*[^`]*$)", word.keyword)[0].strip("`").lower()


def _alias(words: list[Word], at: int) -> set[str]:
    """The name given to what ends at this word, if any."""
    following = [word for word in words[at + 1 : at + 3] if word.keyword != "AS"][:1]
    return {
        word.text.lower()
        for word in following
        if re.fullmatch(r"\w+", word.text) and word.keyword not in _AFTER_A_TABLE
    }
