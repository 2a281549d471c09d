"""SQL that passes a CSV file's rows, and fails at one that the careful route must judge."""

import re
from collections.abc import Sequence

from bqfeed.dialect import Dialect
from bqfeed.reading.layout import words
from bqfeed.reading.layout.cells import MISSING, Row
from bqfeed.reading.layout.shapes import Shape

# With more, the pattern outgrows the engine's quick matcher.
_MOST_COLUMNS = 100
# Unicode's classes take the engine milliseconds to compile, so a letter is what is no sign.
_LETTER = "[^ -@£¥€₹\u2013\u2014\u2212…]"
_WORD = f"{_LETTER}.+"
_VALUE = "[^A-Za-z]*[0-9].*|[A-Za-z.]+ [0-9][0-9]?, .*"


def is_data(dialect: Dialect, shape: Shape, odd: Sequence[str], nulls: Sequence[str]) -> str:
    """False of a blank row. It fails at a header, at a heading, and where one of `odd` is true."""
    names = [f"c{at}" for at in range(shape.width)]
    branches = [(test, "ERROR('an odd row')") for test in odd]
    if witnesses := [f"c{at}" for at in shape.witnesses[:4]]:
        # One comparison settles nearly every row: digits and signs sort before the colon.
        branches.append((f"{witnesses[0]} < ':'", "TRUE"))
        first = f"COALESCE({', '.join(witnesses)})"
        no_words = [f"{first} IN ({dialect.texts(nulls)})"] if nulls else []
        # Dates may start with a month's name.
        no_words += [dialect.matches(first, f"{MISSING}|{_VALUE}")]
        no_words += (f"COALESCE({name} < ':', FALSE)" for name in witnesses[1:])
        is_word = f"{dialect.matches(first, _WORD)} AND NOT ({' OR '.join(no_words)})"
        branches.append((is_word, "ERROR('an odd row')"))
    elif named := [(c, text) for c, text in zip(names, shape.headers, strict=True) if text]:
        if shape.width > 1:
            branches.append((f"{named[0][0]} != {dialect.text(named[0][1])}", "TRUE"))
            is_repeat = " AND ".join(f"{c} = {dialect.text(text)}" for c, text in named[:2])
            branches.append((is_repeat, "ERROR('an odd row')"))
    is_filled = f"COALESCE({', '.join(names)}) IS NOT NULL"
    whens = " ".join(f"WHEN {test} THEN {value}" for test, value in branches)
    return f"CASE {whens} ELSE {is_filled} END" if whens else is_filled


def has_total(dialect: Dialect, shape: Shape) -> list[str]:
    pattern = f"[ *-]*(?:{words.PLAIN_TOTAL}|.+ (?:Total|Ergebnis)|Total [A-Z].*)[ *]*"
    return [dialect.matches(f"c{at}", pattern) for at in shape.named]


def has_gaps(shape: Shape) -> list[str]:
    """As a note has, and a total with no label."""
    groups = [columns for columns in (shape.filled[1:], shape.labels) if len(columns) > 1]
    is_filled = f"COALESCE({', '.join(f'c{at}' for at in range(shape.width))}) IS NOT NULL"
    return [
        f"COALESCE({', '.join(f'c{at}' for at in columns)}) IS NULL AND {is_filled}"
        for columns in groups
    ]


def is_row(dialect: Dialect, row: Row, width: int) -> str:
    return " AND ".join(
        f"TRIM(COALESCE(c{at}, ''), ' ') = {dialect.text(row.cell(at).strip(' '))}"
        for at in range(width)
    )


def swallowing(shape: Shape, delimiter: str) -> dict[int, str]:
    """By column: what a value looks like if a stray quote has made it of several whole rows."""
    witness = next((at for at in shape.witnesses if at in shape.filled), None)
    if not 1 < shape.width <= _MOST_COLUMNS or (witness is None and delimiter != "\t"):
        return {}
    mark = re.escape(delimiter) if delimiter != "\t" else r"\t"
    field = rf"[^{mark}\n]*"
    cells = [field] * shape.width
    if witness is not None and delimiter != "\t":
        cells[witness] = f" *[-+$(]*[0-9]{field}"
    row = mark.join(cells)
    # Other files are mostly quoted on purpose, so there it takes what looks like an inch mark.
    end = "" if delimiter == "\t" else "[0-9]"
    return {
        at: rf"{mark.join(cells[at:])}(?:\n{row})*\n{mark.join(cells[: at + 1])}{end}"
        for at in range(shape.width)
        if at not in shape.typed
    }


def has_swallowed(dialect: Dialect, shape: Shape, delimiter: str) -> list[str]:
    line_break = dialect.text("\n")
    return [
        f"CASE WHEN STRPOS(c{at}, {line_break}) > 0 THEN {dialect.matches(f'c{at}', pattern)} END"
        for at, pattern in swallowing(shape, delimiter).items()
    ]
