"""How an exported file differs from the one that was expected."""

import gzip
from collections import Counter
from pathlib import Path

from bqfeed.errors import Error
from bqfeed.project_tests.tables import marked_lines
from bqfeed.result import text_of
from bqfeed.sqltext.words import words_of


def is_ordered(sql: str) -> bool:
    """Whether the outermost query has an ORDER BY. Without one, any order is right."""
    depth = 0
    for word in words_of(sql):
        depth += {"(": 1, ")": -1}.get(word.keyword, 0)
        if word.keyword == "ORDER" and not depth:
            return True
    return False


def differences(expected: Path, found: Path, *, in_order: bool) -> list[str]:
    try:
        wanted = _lines(expected)
    except Exception as error:  # each library has failures of its own
        raise Error(f"It cannot be read: {error}") from error
    lines = _lines(found)
    missing, extra = Counter(wanted) - Counter(lines), Counter(lines) - Counter(wanted)
    if missing or extra:
        return marked_lines(list(missing.elements()), list(extra.elements()))
    for number, (one, other) in enumerate(zip(wanted, lines, strict=True), 1):
        if in_order and one != other:
            return [
                f"  The same lines in another order, from line {number}:",
                f"- {one}",
                f"+ {other}",
            ]
    return []


def _lines(file: Path) -> list[str]:
    """What it says. Its bytes may differ by a time, a library's version or git's line ends."""
    extension = file.suffix.lower()
    if extension == ".parquet":
        import pyarrow.parquet as pq

        table = pq.read_table(file)
        return [", ".join(table.column_names), *map(text_of, table.to_pylist())]
    if extension == ".xlsx":
        from openpyxl import load_workbook

        sheets = load_workbook(file).worksheets
        return [text_of(list(row)) for sheet in sheets for row in sheet.iter_rows(values_only=True)]
    content = gzip.decompress(file.read_bytes()) if extension == ".gz" else file.read_bytes()
    return content.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n").split("\n")
