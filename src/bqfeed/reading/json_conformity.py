"""SQL that tells whether a record, in the column `json`, has a shape that is known already."""

import json
import re
from collections.abc import Iterator

from bqfeed.columns.untyped import EMPTY, QUOTED, TEXT
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.reading.json_numbers import EXACT, SHORT, STRING
from bqfeed.reading.json_shapes import Shape, keys_of, step

# With more, the patterns outgrow the engine's quick matcher.
_MOST_KEYS = 300


class _Shapeless(Exception):
    pass


def conforms(shape: Shape, *, has_long_numbers: bool) -> str:
    """True of valid JSON that would change nothing that is known. Empty if no pattern can tell."""
    bare = f"{'[-+.0-9eE]+' if has_long_numbers else SHORT}|true|false"
    # No character is outside every class, so that an EMPTY member can only be null.
    leaves = {TEXT: bare, QUOTED: STRING, "STRING": f"{bare}|{STRING}", EMPTY: r"[^\s\S]"}
    leaves |= EXACT

    def pattern(shape: Shape, in_order: bool) -> str:
        if isinstance(shape, list):
            return rf"\[\s*(?:(?:{pattern(shape[0], in_order)})\s*,?\s*)*\]"
        if isinstance(shape, dict):
            members = [
                rf"{_key(key)}\s*:\s*(?:null|{pattern(member, in_order)})\s*,?\s*"
                for key, member in shape.items()
            ]
            listed = "".join(f"(?:{member})?" for member in members)
            return rf"\{{\s*{listed if in_order else '(?:' + '|'.join(members) + ')*'}\}}"
        if shape not in leaves:
            raise _Shapeless
        return leaves[shape]

    if not 0 < len(list(keys_of(shape))) <= _MOST_KEYS:
        return ""
    try:
        usual, shuffled = (
            DUCKDB.matches("json", rf"\s*{pattern(shape, o)}\s*") for o in (True, False)
        )
    except _Shapeless:
        return ""
    # Keys in their usual order cannot be there twice, which saves parsing the record.
    return f"""CASE WHEN {usual} THEN TRUE
        WHEN {shuffled} THEN NOT {repeats_a_key(shape)} ELSE FALSE END"""


def _key(key: str) -> str:
    spellings = {json.dumps(key, ensure_ascii=is_escaped) for is_escaped in (True, False)}
    return f"(?:{'|'.join(map(re.escape, sorted(spellings)))})"


def repeats_a_key(shape: Shape) -> str:
    """Whether the record, or an object in it that becomes a struct, has a key twice."""
    paths = dict(_objects(shape, "$", is_many=False))
    lists = [f"json_keys(json, {DUCKDB.text(path)})" for path in paths if paths[path]]
    lists.append(f"json_keys(json, [{DUCKDB.texts(path for path in paths if not paths[path])}])")
    repeats = DUCKDB.each(f"flatten([{', '.join(lists)}])", "keys", "list_unique(keys) < len(keys)")
    return f"coalesce(list_contains({repeats}, TRUE), FALSE)"


def _objects(shape: Shape, path: str, *, is_many: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(shape, list):
        yield from _objects(shape[0], f"{path}[*]", is_many=True)
    elif isinstance(shape, dict):
        yield path, is_many
        for key, member in shape.items():
            yield from _objects(member, path + step(key), is_many=is_many)
