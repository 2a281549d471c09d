"""A query's rows as Python values."""

from __future__ import annotations

import base64
import datetime as dt
import json
import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from bqfeed.errors import Error
from bqfeed.ports import Rows
from bqfeed.schema import Field

if TYPE_CHECKING:
    import pyarrow as pa


class Result:
    """Iterating gives a tuple for each row. Structs are dicts, arrays lists and JSON is text."""

    def __init__(self, rows: Rows) -> None:
        self.fields = rows.fields
        self._batches = list(rows.batches)

    @property
    def columns(self) -> list[str]:
        return [field.name for field in self.fields]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return tuples(Rows(self.fields, iter(self._batches)))

    def __len__(self) -> int:
        return sum(map(len, self._batches))

    def __repr__(self) -> str:
        return f"<bqfeed.Result: {len(self):,} rows of {', '.join(self.columns)}>"

    def to_arrow(self) -> pa.Table:
        import pyarrow as pa

        from bqfeed.arrow import arrow_schema

        if self._batches:
            return pa.Table.from_batches(self._batches).rename_columns(self.columns)
        return arrow_schema(self.fields).empty_table()


def tuples(rows: Rows) -> Iterator[tuple[Any, ...]]:
    tidiers = [_tidier(field) for field in rows.fields]
    for batch in rows.batches:
        try:
            columns = [column.to_pylist() for column in batch.columns]
        except (OverflowError, ValueError) as error:
            raise Error(f"A value is outside what Python can hold: {error}.") from error
        yield from zip(
            *(map(tidy, c) if tidy else c for tidy, c in zip(tidiers, columns, strict=True)),
            strict=True,
        )


def _tidier(field: Field) -> Callable[[Any], Any] | None:
    """What makes a value the same from either back end, if anything is needed."""
    if field.repeated:
        item = _tidier(field.element)
        return lambda items: [item(value) for value in items or ()] if item else items or []
    if field.type in ("NUMERIC", "BIGNUMERIC"):
        return lambda value: None if value is None else Decimal(text_of(value))
    members = {member.name: tidy for member in field.fields if (tidy := _tidier(member))}
    if not members:
        return None
    return lambda record: (
        record and record | {name: tidy(record[name]) for name, tidy in members.items()}
    )


def text_of(value: Any) -> str:
    """A value as exports spell it. Arrays and structs are JSON."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    if isinstance(value, dt.datetime | dt.time):
        text = str(value.replace(tzinfo=None))
        return (text.rstrip("0") if "." in text else text) + (" UTC" if value.tzinfo else "")
    if hasattr(value, "nanoseconds"):  # an INTERVAL, as Arrow gives it
        from bqfeed.googlesql.runtime.intervals import to_text

        return to_text(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, list | dict):
        return json.dumps(json_of(value), ensure_ascii=False)
    return str(value)


def json_of(value: Any, field: Field | None = None) -> Any:
    """A value as JSON Lines exports hold it."""
    if isinstance(value, list):
        return [json_of(item, field) for item in value]
    if isinstance(value, dict):
        members = {member.name: member for member in field.fields} if field else {}
        return {name: json_of(item, members.get(name)) for name, item in value.items()}
    if value is not None and field and field.type == "JSON":
        return json.loads(value)
    is_plain = (
        value is None
        or isinstance(value, str | int)
        or (isinstance(value, float) and math.isfinite(value))
    )
    return value if is_plain else text_of(value)
