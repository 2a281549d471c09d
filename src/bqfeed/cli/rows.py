"""A query's rows on stdout, as they come."""

import json
import sys
import unicodedata
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from bqfeed.cli.display import counted, printable
from bqfeed.ports import Rows
from bqfeed.result import json_of, text_of, tuples
from bqfeed.schema import NUMBER_TYPES
from bqfeed.spelling import csv_line

# A table's columns are as wide as its first rows need.
_MEASURED_ROWS = 1000


def print_rows(rows: Rows, format: str) -> None:
    lines = {"table": _table, "csv": _csv, "jsonl": _json_lines, "json": _json}[format](rows)
    if rows.fields or format == "json":
        sys.stdout.writelines(f"{line}\n" for line in lines)


def _csv(rows: Rows) -> Iterator[str]:
    for row in chain([tuple(field.name for field in rows.fields)], tuples(rows)):
        yield csv_line(None if value is None else text_of(value) for value in row)[:-1]


def _json_lines(rows: Rows) -> Iterator[str]:
    for row in tuples(rows):
        record = {
            field.name: json_of(value, field) for field, value in zip(rows.fields, row, strict=True)
        }
        yield json.dumps(record, ensure_ascii=False, separators=(",", ":"))


def _json(rows: Rows) -> Iterator[str]:
    lines = _json_lines(rows)
    previous = next(lines, None)
    yield "["
    for line in lines:
        yield f"  {previous},"
        previous = line
    yield from [f"  {previous}"] if previous else []
    yield "]"


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def _cell_lines(value: Any) -> list[str]:
    """An array of structs gets a line for each."""
    if isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict):
        items = [text_of(item) for item in value]
        text = "[" + ",\n ".join(items) + "]"
    else:
        text = "NULL" if value is None else text_of(value)
    return printable(text.replace("\r\n", "\n")).expandtabs(4).split("\n")


def _table(rows: Rows) -> Iterator[str]:
    cells = ([_cell_lines(value) for value in row] for row in tuples(rows))
    header = [[printable(field.name)] for field in rows.fields]
    first = list(islice(cells, _MEASURED_ROWS))
    widths = [
        max(width_of(line) for cell in column for line in cell)
        for column in zip(header, *first, strict=True)
    ]
    is_right = [field.type in NUMBER_TYPES and not field.repeated for field in rows.fields]
    count = -2
    for row in chain([header, [["-" * width] for width in widths]], first, cells):
        count += 1
        for number in range(max(map(len, row))):
            texts = ["".join(cell[number : number + 1]) for cell in row]
            pads = [
                " " * (width - width_of(text)) for text, width in zip(texts, widths, strict=True)
            ]
            yield "  ".join(
                pad + text if right else text + pad
                for text, pad, right in zip(texts, pads, is_right, strict=True)
            ).rstrip()
    sys.stdout.flush()
    print(f"({counted(count, 'row')})", file=sys.stderr)
