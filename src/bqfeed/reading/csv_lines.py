"""SQL that cuts whole lines into cells.

A warehouse's own reader forgets which values were quoted, and so which spaces belong to them. It
also cannot share out a file that may have line breaks in quotes.
"""

import re
from collections.abc import Sequence

from bqfeed.dialect import Dialect


def cut(
    dialect: Dialect, table: str, delimiter: str, quote: str, width: int, footer: Sequence[str]
) -> str:
    """A query over the lines in c0, less those of the footer. It fails at one that is ragged."""
    mark, q = r"\t" if delimiter == "\t" else re.escape(delimiter), re.escape(quote)
    cell = f" *{q}(?:[^{q}]|{q}{q})*{q} *| *[^{q}{mark} ][^{mark}]*| *" if quote else f"[^{mark}]*"
    line = f"c0 || {dialect.text(delimiter)}"
    # The warehouse puts U+FFFD for bytes that do not decode.
    is_sound = f"{dialect.matches(line, f'(?:(?:{cell}){mark})+')} AND STRPOS(c0, '\ufffd') = 0"
    found = f"REGEXP_EXTRACT_ALL({line}, {dialect.text(f'({cell}){mark}')})"
    # A delimiter at the end of each line makes no column.
    has_width = f"""CASE WHEN ARRAY_LENGTH(cells) > {width} THEN NOT EXISTS (
            SELECT 1 FROM UNNEST(cells) AS cell WITH OFFSET AS place
            WHERE place >= {width} AND TRIM(cell, ' ') != '')
        ELSE ARRAY_LENGTH(cells) = {width} END"""
    wanted = f"NOT {dialect.matches('c0', f'[ {mark}]*')}"
    wanted += f" AND c0 NOT IN ({dialect.texts(footer)})" if footer else ""
    values = (f"TRIM(cells[SAFE_OFFSET({at})], ' ') AS c{at}" for at in range(width))
    rows = f"""
        SELECT {", ".join(values)} FROM (SELECT c0, {found} AS cells FROM {table} WHERE {wanted})
        WHERE CASE WHEN NOT ({wanted}) THEN FALSE WHEN {is_sound} AND {has_width} THEN TRUE
            ELSE ERROR('an odd line') END"""
    columns = (_unquoted(dialect, f"c{at}", quote) for at in range(width))
    return f"(SELECT {', '.join(columns)} FROM ({rows}))"


def _unquoted(dialect: Dialect, cell: str, quote: str) -> str:
    if not quote:
        return f"NULLIF({cell}, '') AS {cell}"
    once, twice = dialect.text(quote), dialect.text(quote * 2)
    inner = f"REPLACE(SUBSTR({cell}, 2, LENGTH({cell}) - 2), {twice}, {once})"
    return f"""CASE WHEN NOT STARTS_WITH({cell}, {once}) THEN NULLIF({cell}, '')
        WHEN TRIM({inner}, ' ') != '' THEN {inner} END AS {cell}"""
