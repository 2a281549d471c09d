"""The JSON type: reading it, building it and looking inside it."""

import base64
import json
import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from bqfeed.googlesql.runtime import geography, intervals
from bqfeed.googlesql.runtime.decimals import numeric_text
from bqfeed.googlesql.runtime.json_paths import Steps, parse_path, split_mode
from bqfeed.googlesql.runtime.time_printing import civil_text
from bqfeed.googlesql.types import Type

# What a path leads to when it leads nowhere. None is JSON's null.
MISSING: Any = object()


def _first_wins(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    return dict(reversed(pairs))


def _not_json(text: str) -> None:
    raise ValueError(f"{text} is not JSON.")


def _number(text: str, exact: bool) -> int | float:
    if re.fullmatch(r"-?\d{1,20}", text) and -(2**63) <= int(text) < 2**64:
        return int(text)
    number = float(text)
    if math.isinf(number) or (exact and Decimal(repr(number)) != Decimal(text)):
        raise ValueError(f"JSON cannot hold the number {text} without loss.")
    return number


def load(text: str, **hooks: Any) -> Any:
    return json.loads(text, object_pairs_hook=_first_wins, **hooks)


def dump(value: Any, indent: int | None = None) -> str:
    separators = (",", ": " if indent else ":")
    text = json.dumps(
        value, ensure_ascii=False, sort_keys=True, separators=separators, indent=indent
    )
    text.encode()  # half of a surrogate pair is not text
    return text


def exactness(mode: str) -> bool:
    if mode not in ("exact", "round"):
        raise ValueError("wide_number_mode must be 'exact' or 'round'.")
    return mode == "exact"


def parse(text: str, mode: str) -> str:
    number = partial(_number, exact=exactness(mode))
    try:
        return dump(load(text, parse_int=number, parse_float=number, parse_constant=_not_json))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"Bad JSON: {error}") from None


def from_sql(value: Any, type: Type, *, stringify_wide: bool = False) -> Any:
    """A value of any type as JSON holds it."""
    if value is None:
        return None
    match type.kind:
        case "ARRAY":
            return [from_sql(item, type.element, stringify_wide=stringify_wide) for item in value]
        case "STRUCT":
            members = zip(type.names, value.values(), type.parts, strict=True)
            return _first_wins(
                [(n, from_sql(v, t, stringify_wide=stringify_wide)) for n, v, t in members]
            )
        case "INT64":
            return str(value) if stringify_wide and abs(value) > 2**53 else value
        case "GEOGRAPHY":
            return geography.to_text(value)
        case "NUMERIC" | "BIGNUMERIC":
            digits = numeric_text(value)
            inexact = abs(value) > 2**53 or Decimal(repr(float(value))) != value
            return digits if stringify_wide and inexact else _number(digits, exact=False)
        case "FLOAT64" if not math.isfinite(value):
            return json.dumps(value)
        case "BYTES":
            return base64.b64encode(value).decode()
        case "DATE" | "TIME" | "DATETIME" | "TIMESTAMP":
            return civil_text(value, "T") + "Z" * (type.kind == "TIMESTAMP")
        case "INTERVAL":
            return intervals.to_iso(value)
    return load(value) if type.kind == "JSON" else value


def to_json(value: Any, stringify_wide: bool | None, *, types: Sequence[Type]) -> str | None:
    if stringify_wide is None:
        return None
    return dump(from_sql(value, types[0], stringify_wide=stringify_wide))


def make_array(*values: Any, types: Sequence[Type]) -> str:
    return dump(list(map(from_sql, values, types)))


def make_object(*arguments: Any, types: Sequence[Type]) -> str:
    converted = list(map(from_sql, arguments, types))
    keys, values = converted[::2], converted[1::2]
    if types and types[0].kind == "ARRAY":
        keys, values = converted
        if keys is None or values is None or len(keys) != len(values):
            raise ValueError("JSON_OBJECT needs two arrays of the same length.")
    if None in keys:
        raise ValueError("A key of JSON_OBJECT cannot be NULL.")
    return dump(_first_wins(list(zip(keys, values, strict=True))))


def follow(value: Any, steps: Steps) -> Any:
    for step in steps:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and step < len(value) else MISSING
        else:
            value = value.get(step, MISSING) if isinstance(value, dict) else MISSING
    return value


def _reach(value: Any, steps: Steps) -> Any:
    """Like `follow`, but a number can be an index or a key, however it is written."""
    for step in map(str, steps):
        value = follow(value, (int(step) if isinstance(value, list) and step.isdigit() else step,))
    return value


def scalar_text(value: Any) -> str | None:
    if value is None or isinstance(value, list | dict):
        return None
    return value if isinstance(value, str) else dump(value)


def extract(document: str, path: str, kind: str, legacy: bool) -> Any:
    mode, rest = split_mode(path)
    if mode and kind == "query" and not legacy:
        return dump(list(_follow_laxly(load(document), parse_path(rest), "recursive" in mode)))
    found = _reach(load(document), parse_path(path, legacy))
    if found is MISSING or ("array" in kind and not isinstance(found, list)):
        return None
    if kind == "value_array" and any(isinstance(item, list | dict) for item in found):
        return None
    write = dump if "query" in kind else scalar_text
    return list(map(write, found)) if "array" in kind else write(found)


def _follow_laxly(value: Any, steps: Steps, recursive: bool) -> Iterator[Any]:
    """Arrays are opened where a key is wanted, and other values wrapped where an index is."""
    if not steps:
        yield value
        return
    if isinstance(steps[0], int):
        holders = [value if isinstance(value, list) else [value]]
    else:
        holders = list(_flat(value)) if recursive else value if isinstance(value, list) else [value]
    for holder in holders:
        if (found := follow(holder, steps[:1])) is not MISSING:
            yield from _follow_laxly(found, steps[1:], recursive)


def _flat(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        yield from (leaf for item in value for leaf in _flat(item))
    else:
        yield value


def flatten(document: str) -> list[str]:
    return list(map(dump, _flat(load(document))))


def keys(document: str, depth: int | None, mode: str | None) -> list[str] | None:
    if mode is None:
        return None
    mode = mode.lower()
    if mode not in ("strict", "lax", "lax recursive") or (depth is not None and depth < 1):
        raise ValueError(
            "JSON_KEYS needs a positive depth, and the mode strict, lax or lax recursive."
        )

    def below(value: Any, prefix: str, left: float) -> Iterator[str]:
        opened = value if isinstance(value, list) and mode == "lax" else [value]
        for holder in _flat(value) if mode == "lax recursive" else opened:
            for key, inner in holder.items() if isinstance(holder, dict) and left else ():
                name = prefix + (key if re.fullmatch(r"[-\w ]*", key) else dump(key))
                yield name
                yield from below(inner, f"{name}.", left - 1)

    return sorted(set(below(load(document), "", depth or math.inf)))
