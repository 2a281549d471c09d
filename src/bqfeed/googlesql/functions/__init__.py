"""The allow-list: every function and operator that is known to give BigQuery's answer.

Each module is one subject, and its FUNCTIONS table maps a signature to what computes it.
`signatures` explains both.
"""

from functools import cache

from bqfeed.googlesql.functions import (
    aggregates,
    arrays,
    dates,
    geography,
    json,
    logic,
    numbers,
    strings,
)
from bqfeed.googlesql.functions.signatures import Implementation, Signature

SUBJECTS = {
    "Conditions": logic.FUNCTIONS,
    "Numbers": numbers.FUNCTIONS,
    "Strings and bytes": strings.FUNCTIONS,
    "Dates and times": dates.FUNCTIONS,
    "Arrays": arrays.FUNCTIONS,
    "JSON": json.FUNCTIONS,
    "Places": geography.FUNCTIONS,
    "Aggregates": aggregates.FUNCTIONS,
    "Windows": aggregates.WINDOW_FUNCTIONS,
}


def names(table: dict[str, Implementation]) -> set[str]:
    return {name for text in table for name in text.partition("(")[0].split()}


AGGREGATES = names(aggregates.FUNCTIONS)
WINDOWS = names(aggregates.WINDOW_FUNCTIONS)
BUILT_IN = {name for table in SUBJECTS.values() for name in names(table)}
# These share the entry of a function that can fail, and are that function under SAFE.
SAFE_SYNONYMS = {"NET.SAFE_IP_FROM_STRING"} | {n for n in names(numbers.FUNCTIONS) if "SAFE" in n}


@cache
def overloads(name: str) -> list[Signature]:
    return [
        Signature.parse(name, text, implementation)
        for table in SUBJECTS.values()
        for text, implementation in table.items()
        if name in text and name in text.partition("(")[0].split()
    ]
