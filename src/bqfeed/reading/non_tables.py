"""Text that is no delimited table, and would load as one column or as nonsense."""

import re
from collections.abc import Sequence
from itertools import pairwise

from bqfeed.errors import DataError
from bqfeed.reading.contents import Contents
from bqfeed.reading.layout.cells import Row, kind
from bqfeed.remedies import Hint, adding

_BY_A_LINE = {
    "an SQL script or dump": r"-- (MySQL|MariaDB|PostgreSQL|phpMyAdmin).* [dD]ump"
    "|BEGIN TRANSACTION;"
    r"|(?i:insert into \S+ ?(\(.*\) ?)?values ?(\(|$)|create table (if not exists )?\S+ ?\("
    r"|copy \S+ \(.*\) from stdin;)",
    "an OFX statement": "OFXHEADER:|<OFX>",
    "a QIF statement": "!(Type:|Account$)",
    "an MT940 statement": r":60F:[CD]\d{6}",
    "a calendar or a list of contacts": "BEGIN:V(CALENDAR|CARD)$",
    "an EDI message": r"UNB\+|UNA:\+|ISA\*\d\d\*",
    "an RTF document": r"\{\\rtf",
    "a program": "#!/",
}
_RARE_DELIMITERS = "\x01\x1f^~¦§:"
_CLOCK = re.compile(r"\d\d:\d\d:\d\d")


def check_language(lines: Sequence[str], contents: Contents) -> None:
    """Only the start counts, and what is outside quotes: a table's values may be SQL."""
    start, quotes = list[str](), 0
    for line in lines[:40]:
        if "," in line and not start:
            start.append(line)
            break
        if quotes % 2 == 0 and line.strip():
            start.append(line)
        quotes += line.count('"')
    if len(start) > 1 and re.fullmatch(r"[\w ]+\s*", start[0]):  # the name of its one column
        return
    for what, pattern in _BY_A_LINE.items():
        if any(re.match(pattern, line.strip()) for line in start):
            hint = "Have the rows exported as CSV, JSON Lines or Parquet."
            raise contents.error(f"The file is {what}, which bqfeed does not read.", hint)


def check_undelimited(lines: Sequence[str], delimiter: str, contents: Contents) -> None:
    """For a file whose first line has one cell. `delimiter` is the best that was found, if any."""
    texts = [
        text
        for line in lines
        if (text := line.rstrip()) and text[0] != "#" and not Row(0, [text]).is_rule
    ]
    for titles in range(min(6, len(texts) - 1)):
        is_delimited = delimiter and delimiter in texts[titles]
        if not is_delimited and (widths := _widths(texts[titles:])):
            skip = next(at for at, line in enumerate(lines) if line.rstrip() == texts[titles])
            hint = [
                *[adding("To leave out its title", skip_rows=skip)] * bool(titles),
                adding("To cut its lines there", widths=widths),
            ]
            raise _unless_one_column(contents, "Its columns are lined up with spaces.", hint)
    if delimiter or len(texts) < 2:
        return
    for mark in (*_RARE_DELIMITERS, " "):
        rows = [text.split(mark) for text in texts]
        if len(rows[0]) > 1 and all(len(row) == len(rows[0]) for row in rows):
            is_typed = any(
                all(kind(row[at]) == "number" for row in rows[1:]) for at in range(len(rows[0]))
            )
            if mark not in ": " or (
                is_typed and not _CLOCK.search(texts[1]) and (mark == " " or len(rows[0]) > 2)
            ):
                hint = [adding("If that separates its fields", delimiter=mark)]
                raise _unless_one_column(contents, f"Every line has {mark!r} in it.", hint)
    first = texts[0]
    is_packed = (
        len(first) > 20
        and kind(first.strip()) == "text"
        and len(set(map(len, texts))) == 1
        and re.search(r"\d{4}", first)
    )
    is_prose = len(first.split()) > 7 and not first.rstrip('"').endswith("?") and " " in texts[1]
    is_keyed = all(re.match(r"\s*([\w.-]+ ?(=|:( |$))|\[.*\]$|[#;-])", text) for text in texts)
    if is_packed or is_prose or is_keyed or (_CLOCK.search(first) and " " in first):
        advice = ["If its columns have fixed widths, list them under `widths`."] * bool(is_packed)
        raise _unless_one_column(contents, "It has neither a header nor a delimiter.", advice)


def _unless_one_column(contents: Contents, reason: str, hint: Hint) -> DataError:
    way = adding("If each line is one value", delimiter="tab")
    return contents.error(f"The file is not a delimited table. {reason}", [*hint, way])


def _widths(texts: Sequence[str]) -> list[int]:
    """Of the columns, if gaps run down all the lines, and one of them is wider than a space."""
    length = max(map(len, texts))
    if length > 5000 or len(texts) < 2:
        return []
    padded = [text.ljust(length) for text in texts]
    ink = "".join(" " if set(column) == {" "} else "x" for column in zip(*padded, strict=True))
    # A gap that the header does not have is inside a column's values, by chance.
    spans = [m.span() for m in re.finditer("x+", ink) if padded[0][slice(*m.span())].strip()]
    if len(spans) < 2 or not any("  " in text.strip() for text in texts):
        return []
    cuts = [0]
    for (_, before), (start, end) in pairwise(spans):
        values = [text[start:end] for text in padded[1:] if text[start:end].strip()]
        is_right_aligned = all(
            value[-1] != " " and kind(value.strip()) == "number" for value in values
        )
        if values and (start - before > 1 or len(texts) > 3):
            cuts.append(
                min(before + 1, start) if is_right_aligned and padded[0][end - 1] != " " else start
            )
    return [b - a for a, b in pairwise([*cuts, length])] if len(cuts) > 1 else []
