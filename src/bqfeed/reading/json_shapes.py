"""The one shape that all of a file's JSON records have."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from bqfeed.columns.conversion import Path
from bqfeed.columns.untyped import EMPTY, QUOTED, TEXT
from bqfeed.embedded.engine import Engine
from bqfeed.headers import column_names, key_of
from bqfeed.reading import limits
from bqfeed.reading.source import Source
from bqfeed.schema import Field, find

# A leaf is TEXT (numbers and booleans), QUOTED, STRING (both), EMPTY, or JSON (no one shape).
# In a shape that is `typed`, it may also be INT64 or FLOAT64.
Shape: TypeAlias = "str | list[Shape] | dict[str, Shape]"
TOO_DEEP = f"Records are nested more than {limits.NESTING} deep, which BigQuery cannot hold."
_LEAVES = {"NULL": EMPTY, "VARCHAR": QUOTED}
# Found before DuckDB parses it, whose stack such a record would overflow.
_DEEP_NEST = r"(?:[\[{][^\[\]{}]*){200}"


def of_rows(engine: Engine, rows: str, source: Source) -> Shape:
    text = engine.dialect.text
    if engine.execute(f"FROM {rows} WHERE regexp_matches(json, {text(_DEEP_NEST)}) LIMIT 1"):
        raise source.error(TOO_DEEP)
    ((structure, has_null_items),) = engine.execute(
        r"SELECT json_group_structure(CAST(json AS JSON)), bool_or(regexp_matches(json,"
        rf" '[\[,]\s*null')) FROM {rows}"
    )

    def types_at(path: str) -> set[str]:
        found = f"json_type(json, {text(path)})"
        listed = f"unnest({found})" if "[*]" in re.sub(r'"(\\.|[^"\\])*"', "", path) else found
        return {type for (type,) in engine.execute(f"SELECT DISTINCT {listed} FROM {rows}") if type}

    def settle(node: Shape, path: str) -> Shape:
        if isinstance(node, dict):
            # A path cannot name the empty key.
            return {k: settle(v, path + step(k)) if k else "JSON" for k, v in node.items()}
        if isinstance(node, list):
            # BigQuery's arrays hold neither NULL nor arrays.
            item = settle(node[0], f"{path}[*]")
            has_nulls = has_null_items and "NULL" in types_at(f"{path}[*]")
            return "JSON" if has_nulls or isinstance(item, list) or item == "JSON" else [item]
        if node != "JSON":
            return _LEAVES.get(node, TEXT)
        types = types_at(path) - {"NULL"}
        return {} if types == {"OBJECT"} else "JSON" if types & {"OBJECT", "ARRAY"} else "STRING"

    try:
        found = json.loads(structure or "{}")
    except RecursionError:
        raise source.error(TOO_DEEP) from None
    check_size(found, source)
    # DuckDB gives "JSON" for objects that are all empty.
    return {} if found == "JSON" else settle(found, "$")


def step(key: str) -> str:
    """A key as a step of a JSON path."""
    return '."' + key.replace("\\", "\\\\").replace('"', '\\"') + '"'


def merge(one: Shape, other: Shape) -> Shape:
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: merge(one.get(key, EMPTY), other.get(key, EMPTY)) for key in one | other}
    if isinstance(one, list) and isinstance(other, list):
        item = merge(one[0], other[0])
        return "JSON" if item == "JSON" else [item]
    if EMPTY in (one, other) or one == other:
        return other if one == EMPTY else one
    return "STRING" if all(side in (TEXT, QUOTED, "STRING") for side in (one, other)) else "JSON"


def fitted(shape: Shape, known: Field | None) -> Shape:
    """As a column can hold it. What the table keeps as JSON is not taken apart."""
    if known and known.type == "JSON" and not known.repeated:
        return "JSON"
    if isinstance(shape, list):
        if shape[0] == {} and not (known and known.repeated):  # no struct is without members
            return "JSON"
        return [fitted(shape[0], known and known.element)]
    if not isinstance(shape, dict):
        return shape
    if len(distinct_keys(shape)) < len(shape):
        return "JSON"
    members = known.fields if known else ()
    return {
        key: fitted(member, find(members, name))
        for (key, member), name in zip(shape.items(), column_names(shape), strict=True)
    } or EMPTY


def typed(shape: Shape, field: Field, types: Mapping[Path, str], outer: Path = ()) -> Shape:
    """With these types for its bare values. `field` has the names that their paths go by."""
    if isinstance(shape, list):
        return [typed(shape[0], field.element, types, outer)]
    path = (*outer, key_of(field.name))
    if isinstance(shape, dict):
        members = zip(shape.items(), field.fields, strict=True)
        return {key: typed(member, own, types, path) for (key, member), own in members}
    return types.get(path, TEXT) if shape == TEXT else shape


def distinct_keys(shape: dict[str, Shape]) -> list[str]:
    uses = Counter(key.lower() for key in shape)
    return [key for key in shape if key and uses[key.lower()] == 1]


def field_of(name: str, shape: Shape) -> Field:
    if isinstance(shape, list):
        item = field_of(name, shape[0])
        return Field(name, item.type, repeated=True, fields=item.fields)
    if isinstance(shape, dict):
        return Field(
            name, "STRUCT", fields=tuple(map(field_of, column_names(shape), shape.values()))
        )
    return Field(name, shape)


def keys_of(shape: Shape, depth: int = 0) -> Iterator[tuple[str, int]]:
    if isinstance(shape, list):
        yield from keys_of(shape[0], depth) if depth < 100 else ()
    elif isinstance(shape, dict):
        for key, member in shape.items():
            yield key, depth
            yield from keys_of(member, depth + 1) if depth <= limits.NESTING else ()


def has_plain_keys(shape: Shape) -> bool:
    return all(re.fullmatch(r"[A-Za-z]\w*", key, re.ASCII) for key, _ in keys_of(shape))


def check_size(shape: Shape, source: Source) -> None:
    depths = [depth for _, depth in keys_of(shape)]
    if len(depths) > limits.COLUMNS:
        hint = "An object that uses data as its keys is better written as an array of pairs."
        raise source.error(f"The records have more than {limits.COLUMNS:,} different keys.", hint)
    if max(depths, default=0) > limits.NESTING:
        raise source.error(TOO_DEEP)
