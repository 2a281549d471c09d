"""The columns and the layout that a step declares for its table."""

import json
import re
from collections.abc import Iterator

from bqfeed.errors import Error, suggest
from bqfeed.schema import SCALAR_TYPES, Field, Partitioning, type_named

_COLUMN = r"`?(\w+)`?"
_PARTITION = re.compile(
    rf"{_COLUMN}|DATE\(\s*{_COLUMN}\s*\)"
    rf"|(?:DATE|DATETIME|TIMESTAMP)_TRUNC\(\s*{_COLUMN}\s*,\s*(HOUR|DAY|MONTH|YEAR)\s*\)",
    re.IGNORECASE,
)


def parse_partitioning(text: str) -> Partitioning:
    if not (found := _PARTITION.fullmatch(text.strip())):
        hint = "Give a column, or DATE_TRUNC(column, MONTH) with HOUR, DAY, MONTH or YEAR."
        raise Error(f'A table cannot be partitioned by "{text}".', hint=hint)
    return Partitioning(found[1] or found[2] or found[3], (found[4] or "DAY").upper())


def parse_column(name: str, type_text: str) -> Field:
    """A column from a type such as INT64 or ARRAY<STRUCT<sku STRING>>."""
    words = iter([*re.findall(r"\w+|\S", type_text.replace("`", "")), ""])
    field = _field(name, words)
    if next(words, None) != "":
        raise Error(f'"{type_text}" is not a type.', hint="Write it like INT64 or ARRAY<STRING>.")
    return field


def _field(name: str, words: Iterator[str]) -> Field:
    word = type_named(next(words, ""))
    if word not in ("ARRAY", "STRUCT"):
        return Field(name, _scalar(word))
    opened = next(words, "") == "<"
    if word == "ARRAY":
        element = _field(name, words)
        field = Field(name, element.type, repeated=True, fields=element.fields)
        closer = "" if element.repeated else next(words, "")
    else:
        members = [_field(next(words, ""), words)]
        while (closer := next(words, "")) == ",":
            members.append(_field(next(words, ""), words))
        field = Field(name, "STRUCT", fields=tuple(members))
    if not opened or closer != ">":
        raise Error(f'The type of "{name}" is not a whole {word}<...> that BigQuery has.')
    return field


def _scalar(type: str) -> str:
    if type not in SCALAR_TYPES:
        raise Error(f'BigQuery has no type "{type}".', hint=suggest(type, SCALAR_TYPES))
    return type


def parse_schema(text: str) -> tuple[Field, ...]:
    """Columns from what `bq show --schema` or the tables API writes."""
    try:
        entries = json.loads(text)
        if isinstance(entries, dict):
            entries = entries.get("schema", entries)["fields"]
        fields = tuple(map(Field.from_api, entries))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        hint = 'It is a list like [{"name": "id", "type": "INT64"}].'
        raise Error(f"This is not BigQuery's schema JSON: {error!r}.", hint=hint) from None
    todo = list(fields)
    while todo:
        field = todo.pop()
        todo += field.fields
        if not (field.type == "STRUCT" and field.fields):
            _scalar(field.type)
    return fields
