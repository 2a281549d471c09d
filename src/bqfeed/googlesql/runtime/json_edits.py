"""The functions that give a changed copy of a JSON value. A path that does not fit is ignored."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from bqfeed.googlesql.runtime.json_paths import Steps, parse_path
from bqfeed.googlesql.runtime.json_values import MISSING, dump, follow, from_sql, load
from bqfeed.googlesql.types import Type

_LONGEST_PADDING = 1_000_000


def _changed(root: Any, steps: Steps, change: Callable[[Any], Any]) -> Any:
    """The root, with the value at an existing path replaced by its change."""
    holder = [root]
    parent = follow(holder, (0, *steps)[:-1])
    last = (0, *steps)[-1]
    if (old := follow(parent, (last,))) is not MISSING:
        parent[last] = change(old)
    return holder[0]


def _padded(items: list[Any], length: int) -> list[Any]:
    if length > _LONGEST_PADDING:
        raise ValueError("The JSON array would be too long.")
    return items + [None] * (length - len(items))


def _created(old: Any, steps: Steps, value: Any) -> Any:
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    if isinstance(step, int) and isinstance(old, list | None):
        items = _padded(old or [], step + 1)
        items[step] = _created(items[step], rest, value)
        return items
    if isinstance(step, str) and isinstance(old, dict | None):
        return {**(old or {}), step: _created((old or {}).get(step), rest, value)}
    return old


def _put(root: Any, steps: Steps, value: Any, type: Type, create: bool) -> Any:
    return _created(root, steps, value) if create else _changed(root, steps, lambda _: value)


def _items(value: Any, type: Type, each: bool) -> list[Any]:
    return value or [] if each and type.kind == "ARRAY" else [value]


def _append(root: Any, steps: Steps, value: Any, type: Type, each: bool) -> Any:
    def longer(old: Any) -> Any:
        return (old or []) + _items(value, type, each) if isinstance(old, list | None) else old

    return _changed(root, steps, longer)


def _insert(root: Any, steps: Steps, value: Any, type: Type, each: bool) -> Any:
    if not steps or not isinstance(at := steps[-1], int):
        return root

    def longer(old: Any) -> Any:
        if not isinstance(old, list | None):
            return old
        items = _padded(old or [], at)
        return _padded(items[:at] + _items(value, type, each) + items[at:], at + 1)

    return _changed(root, steps[:-1], longer)


def _pairwise(edit: Callable[..., Any], document: str, *rest: Any, types: Sequence[Type]) -> str:
    *pairs, option = rest
    root = load(document)
    for path, value, type in zip(pairs[::2], pairs[1::2], types[2::2], strict=True):
        if path is not None and option is not None:
            root = edit(root, parse_path(path), from_sql(value, type), type, option)
    return dump(root)


put, append, insert = (partial(_pairwise, edit) for edit in (_put, _append, _insert))


def remove(document: str, *paths: str | None) -> str:
    root = load(document)
    for steps in (parse_path(path) for path in paths if path is not None):
        if not steps:
            raise ValueError("JSON_REMOVE cannot remove the whole value.")
        if follow(root, steps) is not MISSING:
            del follow(root, steps[:-1])[steps[-1]]
    return dump(root)


def strip_nulls(
    document: str, path: str | None, in_arrays: bool | None, empties: bool | None
) -> str:
    def kept(value: Any) -> bool:
        emptied = value == {} or (value == [] and in_arrays)
        return value is not None and not (empties and emptied)

    def stripped(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: inner for key, item in value.items() if kept(inner := stripped(item))}
        if isinstance(value, list):
            return [item for item in map(stripped, value) if not in_arrays or kept(item)]
        return value

    def top(value: Any) -> Any:
        return result if kept(result := stripped(value)) else None

    root = load(document)
    ignored = path is None or None in (in_arrays, empties)
    return dump(root if ignored else _changed(root, parse_path(path), top))
