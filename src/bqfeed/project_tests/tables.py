"""A table's rows as an expected file, and how they differ from one."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from bqfeed.errors import Error
from bqfeed.result import Result, json_of, text_of
from bqfeed.schema import Field, find
from bqfeed.spelling import csv_line

Row = dict[str, Any]

_MOST_SHOWN = 10
# The csv module reads NULL, which is an empty cell, and empty text, which is "", alike.
_CELL = re.compile(r'(?:"((?:[^"]|"")*)"|([^,"\r\n]*))(,|\r?\n|\Z)')
# A sum of floats depends, in its last digits, on the order of the rows.
_FLOAT_DIGITS = 12


class TableRows:
    def __init__(self, result: Result, ignored: Sequence[str]) -> None:
        self._ignored = {"_source_file", *map(str.lower, ignored)}
        self._fields = [f for f in result.fields if f.name.lower() not in self._ignored]
        self._rows = [dict(zip(result.columns, row, strict=True)) for row in result]
        self.is_flat = not any(field.repeated or field.fields for field in self._fields)

    def _spelled(self, *, as_json: bool) -> list[Row]:
        def spell(value: Any, field: Field) -> Any:
            return json_of(value, field) if as_json or value is None else text_of(value)

        return [{f.name: spell(row[f.name], f) for f in self._fields} for row in self._rows]

    def as_file(self) -> str:
        """CSV if it is flat, else JSON Lines. Rows are sorted, so that edits show well in git."""
        rows = self._spelled(as_json=not self.is_flat)
        lines = sorted((self._line(row, as_json=not self.is_flat) for row in rows), key=_natural)
        header = [csv_line(field.name for field in self._fields)] if self.is_flat else []
        return "".join([*header, *lines])

    def _line(self, row: Row, *, as_json: bool) -> str:
        if as_json:
            return json.dumps(row, ensure_ascii=False) + "\n"
        return csv_line(row.get(field.name) for field in self._fields)

    def differences(self, text: str, *, as_json: bool) -> list[str]:
        """Neither the order of the rows nor that of the columns counts."""
        names, expected = _json_rows(text) if as_json else _csv_rows(text)
        names = [name for name in names if name.lower() not in self._ignored]
        lines = [f"- column {name}" for name in names if not find(self._fields, name)]
        if not as_json:
            folded = [name.lower() for name in names]
            lines += [f"+ column {f.name}" for f in self._fields if f.name.lower() not in folded]
        if lines:
            return lines
        own = {name: field.name for name in names if (field := find(self._fields, name))}
        expected = [{own[name]: row[name] for name in row if name in own} for row in expected]
        found = self._spelled(as_json=as_json)
        missing = list(self._unmatched(expected, found))
        extra = list(self._unmatched(found, expected))
        if not (missing or extra):
            return []
        header = [] if as_json else [f"  {csv_line(f.name for f in self._fields).rstrip()}"]
        return header + marked_lines(
            *([self._line(row, as_json=as_json)[:-1] for row in rows] for rows in (missing, extra))
        )

    def _unmatched(self, rows: list[Row], others: list[Row]) -> Iterator[Row]:
        whole = Field("", "STRUCT", fields=tuple(self._fields))
        left = Counter(_essence(row, whole) for row in others)
        for row in rows:
            left[key := _essence(row, whole)] -= 1
            if left[key] < 0:
                yield row


def marked_lines(missing: list[str], extra: list[str]) -> list[str]:
    """Sorted together, so that the two versions of a row stand side by side."""
    shown = [("-", line) for line in sorted(missing, key=_natural)[:_MOST_SHOWN]]
    shown += [("+", line) for line in sorted(extra, key=_natural)[:_MOST_SHOWN]]
    shown.sort(key=lambda each: _natural(re.split("[,;\t]", each[1])[0]))
    lines = [f"{sign} {line}" for sign, line in shown]
    if len(lines) < len(missing) + len(extra):
        lines.append(f"  In all, {len(missing):,} missing and {len(extra):,} not expected.")
    return lines


def _natural(line: str) -> str:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), line)


def _essence(value: Any, field: Field) -> object:
    """Equal for two spellings of one value, such as 12.50 and 12.5."""
    if field.repeated and isinstance(value, list | None):
        return tuple(_essence(item, field.element) for item in value or ())
    if field.fields and isinstance(value, dict):
        unknown = tuple(sorted(name for name in value if not find(field.fields, name)))
        return unknown, tuple(_essence(value.get(each.name), each) for each in field.fields)
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ArithmeticError, ValueError):
            if field.type == "FLOAT64":
                return f"{float(value):.{_FLOAT_DIGITS}g}"
            if field.type in ("INT64", "NUMERIC", "BIGNUMERIC"):
                return text_of(Decimal(str(value)))
    return json.dumps(
        value.lower() if field.type == "BOOL" and isinstance(value, str) else value, sort_keys=True
    )


def _json_rows(text: str) -> tuple[list[str], list[Row]]:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            row = None
            with suppress(ValueError):
                row = json.loads(line)
            if not isinstance(row, dict):
                raise Error(f"Its line {number} is not a JSON object.")
            rows.append(row)
    return list(dict.fromkeys(name for row in rows for name in row)), rows


def _csv_rows(text: str) -> tuple[list[str], list[Row]]:
    records: list[list[str | None]] = []
    cells: list[str | None] = []
    position = 0
    while position < len(text) or cells:
        if not (found := _CELL.match(text, position)):
            line = text.count("\n", 0, position) + 1
            raise Error(f"Its line {line} has a quote out of place.")
        cells.append(found[2] or None if found[1] is None else found[1].replace('""', '"'))
        position = found.end()
        if found[3] != ",":
            records.append(cells)
            cells = []
    names = [name or "" for name in records[0]] if records else []
    rows = []
    for number, record in enumerate(records[1:], 1):
        if len(record) == len(names):
            rows.append(dict(zip(names, record, strict=True)))
        elif record != [None]:
            raise Error(f"Its row {number} has {len(record)} cells, and its header {len(names)}.")
    return names, rows
