"""JSON that is held in a STRING, where keys keep their order and numbers their spelling."""

import itertools
import json
import math
import re
from collections.abc import Sequence
from typing import Any

from bqfeed.googlesql.runtime import json_values
from bqfeed.googlesql.runtime.decimals import numeric_text
from bqfeed.googlesql.runtime.json_paths import Steps, parse_path
from bqfeed.googlesql.runtime.printing import float_text
from bqfeed.googlesql.types import Type


class _Verbatim(str):
    """Text that is JSON already."""


class _Members(tuple[tuple[str, Any], ...]):
    """An object, whose keys may repeat."""


_read = json.JSONDecoder(
    object_pairs_hook=_Members, parse_int=_Verbatim, parse_float=_Verbatim, strict=False
).raw_decode
_quote = json.JSONEncoder(ensure_ascii=False).encode
_SURROGATE = re.compile(r"(\\\\)|\\u[dD][89a-fA-F]\w\w")
_PUNCTUATION = re.compile(r"\s*([{\[:,]?)\s*")
_STRINGS = re.compile(r""""(?:\\.|[^"\\])*"|'((?:\\.|[^'\\])*)'""")
# BigQuery passes over a comma before a closing bracket. The group keeps strings as they are.
_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|(?<=[^\s\[{,])\s*,(?=\s*[\]}])')


def _write(value: Any, indent: str | None = None) -> str:
    if isinstance(value, _Verbatim):
        return str(value)
    if not isinstance(value, _Members | list):
        return _quote(value).replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    inner = indent and indent + "  "
    if isinstance(value, list):
        ends, items = "[]", [_write(item, inner) for item in value]
    else:
        colon = ": " if indent else ":"
        ends, items = "{}", [_write(key) + colon + _write(item, inner) for key, item in value]
    inside = f",{inner or ''}".join(items)
    return ends[0] + (f"{inner}{inside}{indent}" if indent and items else inside) + ends[1]


def _pass(text: str, at: int, mark: str) -> int:
    found = _PUNCTUATION.match(text, at)
    if not found or found[1] != mark:
        raise ValueError
    return found.end()


def _find(text: str, steps: Steps) -> Any:
    """Reads no further than the value, as BigQuery does, so a later fault does not matter."""
    at = len(text) - len(text.lstrip())
    for step in map(str, steps):
        is_array = text.startswith("[", at)
        at = _pass(text, at, "[" if is_array else "{")
        for index in itertools.count():
            key, at = (str(index), at) if is_array else _read(text, at)
            at = at if is_array else _pass(text, at, ":")
            if key == step:
                break
            at = _pass(text, _read(text, at)[1], ",")
    return _read(text, at)[0]


def _double_quoted(found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0]
    return (
        '"' + re.sub(r'\\.|"', lambda c: {"\\'": "'", '"': '\\"'}.get(c[0], c[0]), found[1]) + '"'
    )


def _scalar(value: Any) -> str | None:
    if value is None or isinstance(value, _Members | list):
        return None
    return str(value) if isinstance(value, str) else _write(value)


def extract(text: str, path: str, kind: str, legacy: bool) -> Any:
    steps = parse_path(path, legacy)
    # BigQuery reads each half of an escaped surrogate pair by itself, as a bad character.
    text = _SURROGATE.sub(lambda found: found[1] or "\ufffd", text)
    try:
        text = _STRINGS.sub(_double_quoted, text) if "'" in text else text
        found = _find(_LAST_COMMA.sub(lambda found: found[1] or "", text), steps)
    except (ValueError, RecursionError):
        return None
    if isinstance(found, float | None) or ("array" in kind and not isinstance(found, list)):
        return None
    if kind == "value_array" and any(isinstance(item, _Members | list | float) for item in found):
        return None
    write = _write if "query" in kind else _scalar
    return list(map(write, found)) if "array" in kind else write(found)


def _from_sql(value: Any, type: Type) -> Any:
    if value is None:
        return None
    match type.kind:
        case "ARRAY":
            return [_from_sql(item, type.element) for item in value]
        case "STRUCT":
            return _Members(
                zip(type.names, map(_from_sql, value.values(), type.parts), strict=True)
            )
        case "JSON":
            return _read(json_values.dump(json_values.load(value)))[0]
        case "FLOAT64" if math.isfinite(value):
            return _Verbatim(float_text(value))
        case "NUMERIC" | "BIGNUMERIC" if value != int(value):
            return numeric_text(value)
    return json_values.from_sql(value, type, stringify_wide=True)


def to_json_string(value: Any, pretty: bool | None, *, types: Sequence[Type]) -> str | None:
    return None if pretty is None else _write(_from_sql(value, types[0]), "\n" if pretty else None)
