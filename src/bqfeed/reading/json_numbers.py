"""Keeps every digit of JSON's long numbers, which DuckDB would round to a float.

They are put in quotes, behind a mark, before the record is parsed.
"""

from bqfeed.embedded.dialect import DUCKDB

_MARK = "\ue000bqfeed"
_INSIDE = r'(?:[^"\\]|\\.)*'
_LONG = (
    r"-?(?:[0-9]{8,}\.[0-9]+|[0-9]+\.[0-9]{8,})(?:[eE][+-]?[0-9]+)?"
    r"|-?[0-9]{8,}[eE][+-]?[0-9]+|-?[0-9.]+[eE][+-]?[0-9]{3,}"
    # In a text column, 1.10 is not 1.1.
    r"|-?[0-9]+\.[0-9]+0\b"
)
STRING = f'"{_INSIDE}"'
_FRACTION = r"[0-9]{1,7}\.(?:0|[0-9]{0,6}[1-9])|[0-9]{1,7}(?:\.[0-9]{1,7})?[eE][+-]?[0-9]{1,2}"
SHORT = f"-?(?:[0-9]+|{_FRACTION})"
# Numbers that DuckDB's own reading, as these types, leaves as they are.
EXACT = {"INT64": "0|-?[1-9][0-9]{0,17}", "FLOAT64": f"0|-?(?:[1-9][0-9]{{0,14}}|{_FRACTION})"}
# Of the column `json`. It may be true of a number inside a string.
HAS_LONG = f"regexp_matches(json, {DUCKDB.text(rf'[:,[][[:space:]]*(?:{_LONG})')})"
HAS_GREAT = "regexp_matches(json, '[:,[][[:space:]]*-?[0-9]{16}')"


def with_long_ones_quoted(record: str) -> str:
    in_a_string = DUCKDB.text(f'^(?:[^"]|{STRING})*"{_INSIDE}(?:{_LONG})')
    # Strings are matched too, so that no number inside one is; their empty marks go.
    slowly = DUCKDB.substitute(record, f"({STRING})|({_LONG})|([0-9.]+)", "\\1\\3\x01\\2\x02")
    for mark, meaning in (("\x01\x02", ""), ("\x01", f'"{_MARK}'), ("\x02", '"')):
        slowly = f"replace({slowly}, '{mark}', '{meaning}')"
    quickly = DUCKDB.substitute(record, _LONG, rf'"{_MARK}\0"')
    return f"""CASE WHEN NOT {HAS_LONG} THEN {record}
        WHEN regexp_matches({record}, {in_a_string}) THEN {slowly} ELSE {quickly} END"""


def unmarked(text: str) -> str:
    return f"replace({text}, '{_MARK}', '')"


def unquoted(json: str) -> str:
    return DUCKDB.cast(DUCKDB.substitute(json, f'"{_MARK}([^"]*)"', r"\1"), "JSON")
