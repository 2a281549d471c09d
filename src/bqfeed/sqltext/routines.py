"""The CREATE FUNCTION statements in a piece of GoogleSQL, and the few ways to restate them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from bqfeed.sqltext.words import Word, statements_of, words_of

_HEAD = re.compile(
    r"CREATE (?:OR REPLACE )?(TEMP(?:ORARY)? )?((?:TABLE |AGGREGATE )?FUNCTION) (?:IF NOT EXISTS )?"
)


class Routine(NamedTuple):
    # With its dataset if it was given one, and never with its project.
    name: str
    # FUNCTION, TABLE FUNCTION or AGGREGATE FUNCTION.
    kind: str
    is_temporary: bool
    # Where the statement starts, where its name does, and where it ends, after any semicolon.
    start: int
    name_start: int
    end: int
    # All that follows the name, without the semicolon.
    rest: str

    @property
    def can_be_temporary(self) -> bool:
        is_remote = any(word.keyword == "REMOTE" for word in words_of(self.rest))
        return self.kind != "TABLE FUNCTION" and not is_remote


def routines_in(sql: str) -> Iterator[Routine]:
    for words, end in statements_of(sql):
        head = _HEAD.match(" ".join(word.keyword for word in words[:10]))
        if head and len(words) > (length := head[0].count(" ")):
            name = words[length]
            rest = sql[name.end : words[-1].end]
            yield Routine(
                short_name(name.text), head[2], bool(head[1]), words[0].start, name.start, end, rest
            )


def short_name(name: str) -> str:
    return ".".join(name.split(".")[-2:])


def calls_in(sql: str) -> list[Word]:
    """The names that stand before a parenthesis."""
    words = words_of(sql)
    return [word for word, after in pairwise(words) if after.keyword == "("]


def for_installing(sql: str) -> str:
    """Each persistent function replaces its earlier self, and temporary ones are left out.

    Every line keeps its number, for the warehouse's messages.
    """
    for routine in reversed(list(routines_in(sql))):
        end = routine.end if routine.is_temporary else routine.name_start
        head = "" if routine.is_temporary else f"CREATE OR REPLACE {routine.kind} "
        sql = sql[: routine.start] + head + "\n" * sql.count("\n", routine.start, end) + sql[end:]
    return sql


def as_temporary(routine: Routine, name: str) -> str:
    return f"CREATE TEMP {routine.kind} {name}{_without_description(routine.rest)};"


def _option(words: list[Word], name: str) -> list[Word]:
    """The words of `name = value` in a function's OPTIONS, if it is there."""
    keywords = [word.keyword for word in words]
    starts = (at + 2 for at, pair in enumerate(pairwise(keywords)) if pair == ("OPTIONS", "("))
    first, depth = next(starts, len(words)), 0
    for at in range(first, len(words)):
        if depth == 0 and keywords[at] in (",", ")"):
            if keywords[first] == name:
                return words[first:at]
            if keywords[at] == ")":
                break
            first = at + 1
        depth += (keywords[at] in ("(", "[")) - (keywords[at] in (")", "]"))
    return []


def _without_description(rest: str) -> str:
    """BigQuery takes none on a temporary function."""
    words = words_of(rest)
    if not (option := _option(words, "DESCRIPTION")):
        return rest
    first, last = words.index(option[0]), words.index(option[-1])
    if words[last + 1].keyword == ",":
        last += 1
    elif words[first - 1].keyword == ",":
        first -= 1
    else:
        first, last = first - 2, last + 1
    return rest[: words[first].start] + rest[words[last].end :]


def with_calls_renamed(sql: str, names: Mapping[str, str]) -> str:
    """`names` is keyed by short names in lower case."""
    for word in reversed(calls_in(sql)):
        prefix = "SAFE." if word.keyword.startswith("SAFE.") else ""
        if name := names.get(called(word)):
            sql = sql[: word.start] + prefix + name + sql[word.end :]
    return sql


def called(word: Word) -> str:
    return short_name(word.text.lower().removeprefix("safe."))


def needed_by(sql: str, routines: Iterable[Routine]) -> list[Routine]:
    """Those that the SQL calls, at any remove, each after the ones that it calls."""
    waiting = {routine.name.lower(): routine for routine in routines}
    for own in routines_in(sql):
        waiting.pop(own.name.lower(), None)
    needed = []

    def visit(text: str) -> None:
        for word in calls_in(text):
            if routine := waiting.pop(called(word), None):
                visit(routine.rest)
                needed.append(routine)

    visit(sql)
    return needed


def with_libraries(sql: str, address_of: Callable[[str], str]) -> str:
    """With the whole address of each JavaScript library that is named by its path."""
    for routine in reversed(list(routines_in(sql))):
        words = words_of(sql[: routine.end])
        words = [word for word in words if word.start > routine.name_start]
        for word in reversed(_option(words, "LIBRARY")[2:]):
            text = sql[word.start : word.end]
            path = text.strip("'\"")
            if not word.text and not path.startswith("gs://"):
                sql = sql[: word.start] + text.replace(path, address_of(path)) + sql[word.end :]
    return sql
