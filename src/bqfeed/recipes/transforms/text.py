"""Transforms of text."""

import re
from typing import Annotated

from msgspec import field

from bqfeed.options import Names, doc
from bqfeed.recipes.expressions import GOOGLESQL
from bqfeed.recipes.frame import Frame, as_text
from bqfeed.recipes.transform import Transform

Column = Annotated[str, doc("The column to read.")]
# An escape, a class such as [(] or [[:alpha:]], or, as the match's group, a group's opening.
_PATTERN_PART = re.compile(
    r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|(\((?:\?P?<\w+>|(?!\?)))", re.DOTALL
)


def _regex(pattern: str) -> str:
    """A pattern as a literal: a raw one, as people write them, if that can hold it."""
    is_plain = not re.search(r"['\r\n]|\\$", pattern)
    return f"r'{pattern}'" if is_plain and "\\" in pattern else GOOGLESQL.text(pattern)


def _new_names(frame: Frame, names: Names) -> list[str]:
    return [
        frame.fresh(name, "as", index, beside=[*frame.names, *names[:index]])
        for index, name in enumerate(names)
    ]


class Replace(Transform, frozen=True, kw_only=True):
    """Replaces text wherever it stands in a value. Give one of `find` and `pattern`."""

    columns: Annotated[Names, doc("The columns to change.")]
    find: Annotated[str, doc("The exact text to look for.")] = ""
    pattern: Annotated[str, doc("A regular expression to look for.")] = ""
    replacement: Annotated[
        str, doc("The new text; by default none. After a pattern, `\\1` is its first group.")
    ] = field(default="", name="with")

    def apply(self, frame: Frame) -> None:
        if bool(self.find) == bool(self.pattern):
            raise frame.fault("replace takes exactly one of find, pattern.")
        if self.find:
            function, arguments = "REPLACE", GOOGLESQL.texts([self.find, self.replacement])
        else:
            function = "REGEXP_REPLACE"
            arguments = f"{_regex(self.pattern)}, {_regex(self.replacement)}"
        names = frame.columns(self.columns, "columns")
        frame.change({name: f"{function}({as_text(frame, name)}, {arguments})" for name in names})


class Split(Transform, frozen=True, kw_only=True):
    """Cuts text into new columns, or into an array."""

    column: Column
    delimiter: Annotated[str, doc("The text between the parts.")]
    names: Annotated[
        Names, doc("A name for each part; the last takes all the rest. One name makes an array.")
    ] = field(name="as")

    def apply(self, frame: Frame) -> None:
        text = as_text(frame, frame.column(self.column, "column"))
        *first, last = _new_names(frame, self.names)
        parts = f"SPLIT({text}, {GOOGLESQL.text(self.delimiter)})"
        values = {name: f"{parts}[SAFE_OFFSET({index})]" for index, name in enumerate(first)}
        delimiter = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", self.delimiter)
        rest = _regex(f"(?s)^(?:.*?{delimiter}){{{len(first)}}}(.*)")
        # The pattern alone would do, but takes three times as long as SPLIT.
        has_more, part = f"ARRAY_LENGTH({parts}) > {len(self.names)}", len(first)
        tail = f"IF({has_more}, REGEXP_EXTRACT({text}, {rest}), {parts}[SAFE_OFFSET({part})])"
        frame.add(values | {last: tail if first else parts})


class Extract(Transform, frozen=True, kw_only=True):
    """Copies what a regular expression matches into new columns, or NULL."""

    column: Column
    pattern: Annotated[str, doc("A regular expression.")]
    names: Annotated[
        Names, doc("A name for each group of the pattern or, if it has none, for the match.")
    ] = field(name="as")
    all: Annotated[bool, doc("Makes arrays of every match, not only the first.")] = False

    def apply(self, frame: Frame) -> None:
        text = as_text(frame, frame.column(self.column, "column"))
        groups = [part.span() for part in _PATTERN_PART.finditer(self.pattern) if part[1]]
        if len(self.names) != max(len(groups), 1):
            message = f"The pattern's groups number {len(groups)}, and `as` {len(self.names)}."
            hint = "Give a name for each (...), and write a group that needs none as (?:...)."
            raise frame.fault(message, "as", hint=hint)
        function = "REGEXP_EXTRACT_ALL" if self.all else "REGEXP_EXTRACT"
        values = {}
        for index, name in enumerate(_new_names(frame, self.names)):
            # BigQuery takes a pattern with one group at most.
            pattern = self.pattern
            for start, end in reversed(groups[:index] + groups[index + 1 :]):
                pattern = f"{pattern[:start]}(?:{pattern[end:]}"
            values[name] = f"{function}({text}, {_regex(pattern)})"
        frame.add(values)


class Concat(Transform, frozen=True, kw_only=True):
    """Joins values as text in a new column, leaving out those that are NULL."""

    columns: Annotated[Names, doc("The columns to join.")]
    delimiter: Annotated[str, doc("The text between them; by default none.")] = ""
    name: Annotated[str, doc("The new column.")] = field(name="as")

    def apply(self, frame: Frame) -> None:
        texts = ", ".join(as_text(frame, name) for name in frame.columns(self.columns, "columns"))
        name = frame.fresh(self.name, "as", beside=frame.names)
        frame.add({name: f"ARRAY_TO_STRING([{texts}], {GOOGLESQL.text(self.delimiter)})"})
