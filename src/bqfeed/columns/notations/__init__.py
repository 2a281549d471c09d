"""The ways in which values are written, as SQL that recognises and converts each.

A notation is recognised by a pattern, and then rewritten in the plain form that casts take. No
cast is trusted alone: engines round `1.5` to an integer, and read `1_000` as one.
"""

from collections.abc import Iterator, Sequence

from bqfeed.columns.notations.moments import formatted, moment_notations, moment_shortcuts
from bqfeed.columns.notations.notation import (
    DASH_RUN,
    DASHES,
    MOMENTS,
    NOTHING,
    NUMBERS,
    Notation,
    as_written,
)
from bqfeed.columns.notations.numbers import amounts, number_notations, number_shortcut
from bqfeed.dialect import Dialect
from bqfeed.spec.models import Load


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
            yield number_shortcut(dialect, text, convention)
        elif type in MOMENTS:
            yield from moment_shortcuts(dialect, text, type, name)


def notations_for(options: Load | None) -> dict[str, Notation]:
    """By name. A value is of the first that it matches."""
    plain = {"": as_written}
    anything = "(?s:.*)"
    listed = [
        Notation("flag", "(?i:t|f|y|n|yes|no|1|0)", ("BOOL",), {"": _as_bool}, is_on_request=True),
        Notation("encoded", anything, ("BYTES", "JSON", "GEOGRAPHY"), plain, is_on_request=True),
        *map(formatted, options.date_format if options else ()),
        formatted("%Y%m%d", is_on_request=True),
        *(amounts() if options and (options.columns or options.schema_file) else ()),
        Notation("whole", "", NUMBERS, plain),
        Notation("ISO date", "", MOMENTS, plain),
        *number_notations(options),
        *moment_notations(),
        Notation("bool", "(?i:true|false)", ("BOOL",), plain),
        Notation(DASHES, DASH_RUN, (), plain, proves=NOTHING),
    ]
    by_name: dict[str, Notation] = {}
    for notation in listed:
        by_name.setdefault(notation.name, notation)
    return by_name
