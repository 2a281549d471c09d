"""One way of writing a value, and what must be known of a column before it counts."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from bqfeed.dialect import Dialect

Rewrite = Callable[[Dialect, str], str]

NUMBERS = ("INT64", "FLOAT64", "NUMERIC")
MOMENTS = ("DATE", "DATETIME", "TIMESTAMP")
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
        return next(iter(self.rewrites.values())) is as_written

    def test(self, dialect: Dialect, text: str) -> str:
        # For these a round trip is quicker than a pattern, and knows the range.
        if self.name == "whole":
            return f"CAST({dialect.safe_cast(text, 'INT64')} AS STRING) = {text}"
        if self.name == "ISO date":
            is_same = f"CAST({dialect.safe_cast(text, 'DATE')} AS STRING) = {text}"
            return f"({is_same} AND {dialect.bytes_in(text)} = 10)"
        return dialect.matches(text, self.pattern)


def as_written(dialect: Dialect, text: str) -> str:
    return text
