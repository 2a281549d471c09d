"""Python's own values as an Arrow table, with nothing lost to the type of the first."""

import datetime as dt
from collections.abc import Sequence
from typing import Any
from uuid import UUID

import pyarrow as pa


def table_of(result: Any) -> pa.Table:
    if isinstance(result, dict):
        return pa.table(
            {n: _column(n, v) if isinstance(v, list | tuple) else v for n, v in result.items()}
        )
    if not isinstance(result, list):
        return pa.table(result)
    if not all(isinstance(row, dict) for row in result):
        raise TypeError("each row must be a dict")
    names = dict.fromkeys(name for row in result for name in row)
    return pa.table({name: _column(name, [row.get(name) for row in result]) for name in names})


def _column(name: str, values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(_alike(values))
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f'in "{name}", {error}') from None


def _alike(values: Sequence[Any]) -> Sequence[Any]:
    """One column's values, or one member's, at any depth."""
    kinds = set(map(type, values))
    if UUID in kinds:
        return [str(value) if isinstance(value, UUID) else value for value in values]
    if any(issubclass(kind, dt.datetime) for kind in kinds):
        if dt.date in kinds:
            values = [
                dt.datetime.combine(v, dt.time()) if type(v) is dt.date else v for v in values
            ]
        if len({value.tzinfo is None for value in values if isinstance(value, dt.datetime)}) > 1:
            raise ValueError("some times have a zone and some have none")
    elif dict in kinds and kinds <= {dict, type(None)}:
        names = dict.fromkeys(name for value in values for name in value or ())
        members = {name: _alike([(value or {}).get(name) for value in values]) for name in names}
        return [v and {name: members[name][at] for name in v} for at, v in enumerate(values)]
    elif list in kinds and kinds <= {list, type(None)}:
        elements = iter(_alike([element for value in values for element in value or ()]))
        return [value and [next(elements) for _ in value] for value in values]
    return values
