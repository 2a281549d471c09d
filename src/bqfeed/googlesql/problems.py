"""Faults in a user's SQL, and DuckDB's failures in the user's terms."""

import re

from bqfeed.errors import QueryError

# Starts the text of a failure that translated SQL or a Python function raises on purpose.
MARK = "GoogleSQL: "

_DELIBERATE = re.compile(
    rf"""string (['"]){MARK}(.*)\1 to BOOL|ValueError: {MARK}(.*?)(?:\n\nAt:|\Z)""", re.DOTALL
)
_REWORDINGS = {
    r"Overflow in .*INT128|of HUGEINT|Overflow in HUGEINT": "NUMERIC overflow.",
    r"Overflow in \w+ of INT\d+ (\(.*\))": r"INT64 overflow: \1.",
    r"Overflow in \w+ of DECIMAL|(?:cast|Casting) .* DECIMAL": "NUMERIC overflow.",
    r"Overflow (?:in|on) |out of range for the destination type INT": "INT64 overflow.",
    r"Division by zero": "Division by zero.",
    r"More than one row returned by a subquery": "A scalar subquery gave more than one row.",
    r"NOT NULL constraint failed: .*\.(.*)": r'The required column "\1" cannot be NULL.',
    r"CHECK constraint failed.*length\((.*?)\)": r"A value is too long for the column \1.",
    r"Unknown TimeZone '(.*?)'": r'Invalid time zone "\1".',
    r"(?i)(?:date|time|timestamp).* out of range": "A date or time is out of range.",
}


class Problem(Exception):
    """A fault at an offset in the text. Without one, the expression around it supplies it."""

    def __init__(self, message: str, at: int | None = None, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.at = at
        self.hint = hint

    def locate(self, at: int) -> None:
        self.at = at if self.at is None else self.at

    def within(self, source: str) -> QueryError:
        location = ""
        if self.at is not None:
            line = source.count("\n", 0, self.at) + 1
            column = self.at - source.rfind("\n", 0, self.at)
            location = f"line {line}, column {column}"
        return QueryError(self.message, location=location, hint=self.hint)


def refusal(what: str, at: int | None = None) -> Problem:
    """For GoogleSQL that is not known to give BigQuery's answer here."""
    hint = "If BigQuery has it, it will run in a cloud environment."
    return Problem(f"{what} is not supported locally.", at, hint)


def explain(error: QueryError) -> QueryError:
    """The failure of translated SQL, as a failure of the SQL that the user wrote."""
    message = error.message
    if found := _DELIBERATE.search(message):
        message = found[2] or found[3] or "ERROR was called with no message."
    else:
        for pattern, wording in _REWORDINGS.items():
            if found := re.search(pattern, message):
                message = found.expand(wording)
                break
    return QueryError(message, location=error.location, hint=error.hint)
