"""Rows as an Excel workbook. What a cell cannot hold exactly is written as text."""

import datetime as dt
import math
import tempfile
from decimal import Decimal
from pathlib import Path
from typing import Any

import xlsxwriter

from bqfeed.errors import Error, reporting_system_errors
from bqfeed.ports import Blob, Rows, Store
from bqfeed.result import text_of, tuples

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767
# Excel counts a 29 February in 1900, which there was not.
_FIRST_DAY = dt.datetime(1900, 3, 1)  # noqa: DTZ001
_MADE_AT = dt.datetime(2000, 1, 1, tzinfo=dt.UTC)
_ELSEWHERE = "Export to .csv or .parquet."


def write_workbook(rows: Rows, has_header: bool, store: Store, path: str) -> tuple[Blob, int]:
    with tempfile.TemporaryDirectory(prefix="bqfeed-") as folder:
        file = Path(folder) / "rows.xlsx"
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        with reporting_system_errors(tempfile.gettempdir()):
            try:
                with xlsxwriter.Workbook(file, options) as workbook:
                    count = _fill(workbook, rows, has_header)
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None
        with file.open("rb") as stream:
            return store.put(path, iter(lambda: stream.read(1 << 20), b"")), count


def _fill(workbook: Any, rows: Rows, has_header: bool) -> int:
    # With the time of writing, the same rows would never make the same file.
    workbook.set_properties({"created": _MADE_AT})
    sheet = workbook.add_worksheet()
    styles = {
        type: workbook.add_format({"num_format": format})
        for type, format in (
            (dt.date, "yyyy-mm-dd"),
            (dt.datetime, "yyyy-mm-dd hh:mm:ss"),
            (dt.time, "hh:mm:ss"),
        )
    }
    if len(rows.fields) > _MOST_COLUMNS:
        raise Error(f"A sheet holds at most {_MOST_COLUMNS:,} columns.", hint=_ELSEWHERE)
    bold = workbook.add_format({"bold": True})
    for column, field in enumerate(rows.fields):
        sheet.set_column(
            column, column, max(len(field.name) + 2, 20 if "TIME" in field.type else 12)
        )
        if has_header:
            sheet.write_string(0, column, field.name, bold)
    sheet.freeze_panes(int(has_header), 0)
    count = 0
    for count, row in enumerate(tuples(rows), 1):
        number = count - 1 + has_header
        if number >= _MOST_ROWS:
            raise Error(f"A sheet holds at most {_MOST_ROWS:,} rows.", hint=_ELSEWHERE)
        for column, value in enumerate(row):
            if value is None:
                continue
            if isinstance(value, bool):
                sheet.write_boolean(number, column, value)
            elif isinstance(value, int | float | Decimal) and _is_exact(value):
                sheet.write_number(number, column, value)
            elif (moment := _as_moment(value)) is not None:
                sheet.write_datetime(number, column, moment, styles[type(moment)])
            elif len(text := text_of(value)) > _MOST_CHARACTERS:
                message = (
                    f'A value of "{rows.fields[column].name}" is longer than the'
                    f" {_MOST_CHARACTERS:,} characters of a cell."
                )
                raise Error(message, hint=_ELSEWHERE)
            else:
                sheet.write_string(number, column, text)
    return count


def _is_exact(number: int | float | Decimal) -> bool:
    """Excel keeps 15 digits. A float is a measurement, so it stays a number."""
    if isinstance(number, float):
        return math.isfinite(number)
    return -(10**15) < number < 10**15 and Decimal(f"{float(number):.15g}") == number


def _as_moment(value: Any) -> dt.date | dt.time | None:
    if isinstance(value, dt.datetime):
        value = value.replace(tzinfo=None)
        return value if value >= _FIRST_DAY and not value.microsecond % 1000 else None
    if isinstance(value, dt.date):
        return value if value >= _FIRST_DAY.date() else None
    return value if isinstance(value, dt.time) and not value.microsecond % 1000 else None
