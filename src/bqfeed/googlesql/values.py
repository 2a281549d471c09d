"""Typed pieces of DuckDB SQL, and the templates that combine them.

In a template, $0 and $1 stand for values and $* for all of them. A template never holds a
user's text: that comes in as a value.
"""

import datetime as dt
import re
import zlib
from collections.abc import Callable, Sequence
from decimal import Decimal

from msgspec import Struct, structs

from bqfeed.embedded import big_numbers
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.googlesql import types
from bqfeed.googlesql.problems import MARK, Problem, refusal
from bqfeed.googlesql.types import Type

# Every column in a statement has a name of its own, so none ever needs a qualifier.
COLUMN = re.compile(r"\b_c\d+\b")
_PLACEHOLDER = re.compile(r"\$(\d+|\*)")
_NAME = re.compile(r'[\w.]+|(?:\w+\.)?"[^"]*"')
_QUOTED = re.compile("'[^']*'|\"[^\"]*\"")
# What must not be evaluated twice: it is random, slow, or a subquery.
_COSTLY = re.compile(r"random\(|uuid\(|bqfeed_call_|SELECT ")
# Longer SQL is not copied, or nested calls would grow exponentially.
_LONGEST_COPY = 160
_LITERAL_TYPES: dict[type, Type] = {
    bool: types.BOOL,
    int: types.INT64,
    float: types.FLOAT64,
    Decimal: types.NUMERIC,
    str: types.STRING,
    bytes: types.BYTES,
    dt.datetime: types.DATETIME,
    dt.date: types.DATE,
    dt.time: types.TIME,
}


class Value(Struct, frozen=True):
    # Can stand beside any operator without more parentheses.
    sql: str
    type: Type
    # The Python value, where translation knows it. Otherwise `...`.
    known: object = ...
    # Literals and parameters take the type that their use asks for.
    flexible: bool = False
    # What a struct or an array was just built from.
    parts: tuple["Value", ...] | None = None
    # A FLOAT64 literal as it was written, in case it becomes a NUMERIC.
    digits: str = ""

    @property
    def is_constant(self) -> bool:
        if self.parts is not None:
            return all(part.is_constant for part in self.parts)
        return self.known is not ...

    @property
    def is_simple(self) -> bool:
        return self.is_constant or bool(_NAME.fullmatch(self.sql))

    @property
    def reads_columns(self) -> bool:
        return not self.is_constant and bool(COLUMN.search(self.sql))

    @property
    def is_repeatable(self) -> bool:
        return not (self.is_random or self.has_subquery)

    @property
    def is_random(self) -> bool:
        return bool(re.search(r"random\(|uuid\(", _QUOTED.sub("", self.sql)))

    @property
    def has_subquery(self) -> bool:
        """DuckDB allows none inside a lambda or TRY."""
        return "SELECT " in self.sql and "SELECT " in _QUOTED.sub("", self.sql)


NULL = Value("NULL", types.UNTYPED, None, flexible=True)


def constant(known: object, type: Type) -> Value:
    if isinstance(known, list):
        return array([constant(element, type.element) for element in known], type)
    if known is None:
        return Value(f"CAST(NULL AS {type.sql})", type, None)
    if type in (types.STRING, types.BOOL):
        return Value(DUCKDB.text(known) if isinstance(known, str) else str(known), type, known)
    if isinstance(known, bytes):
        return Value(f"unhex('{known.hex()}')", type, known)
    if isinstance(known, Decimal) and type == types.BIGNUMERIC:
        return Value(big_numbers.units(big_numbers.units_of(known)), type, known)
    text = f"{known:f}" if isinstance(known, Decimal) else str(known)
    return Value(f"CAST({DUCKDB.text(text)} AS {type.sql})", type, known)


def literal(known: object) -> Value:
    """A Python value, with the type that BigQuery's client would give it."""
    if known is None:
        return NULL
    if isinstance(known, list | tuple):
        elements = list(map(literal, known))
        found = {element.type for element in elements} - {types.UNTYPED}
        if len(found) > 1:
            raise Problem("The elements of an array parameter must have one type.")
        type = types.array_of(found.pop() if found else types.UNTYPED)
        return structs.replace(array(elements, type), flexible=not elements)
    kind = next((kind for kind in _LITERAL_TYPES if isinstance(known, kind)), None)
    if kind is None:
        raise Problem(f"A parameter cannot hold a Python {known.__class__.__name__}.")
    if isinstance(known, dt.datetime) and known.tzinfo:
        return constant(known.astimezone(dt.UTC), types.TIMESTAMP)
    return structs.replace(constant(known, _LITERAL_TYPES[kind]), flexible=True)


def word(text: str) -> Value:
    return Value("NULL", types.WORD, text)


def array(elements: Sequence[Value], type: Type) -> Value:
    items = ", ".join(element.sql for element in elements)
    return Value(f"CAST([{items}] AS {type.sql})", type, parts=tuple(elements))


def struct(names: Sequence[str], members: Sequence[Value]) -> Value:
    type = types.struct_of(names, (member.type for member in members))
    pairs = (
        f"{DUCKDB.name(key)} := {'CAST(NULL AS BIGINT)' if member == NULL else member.sql}"
        for key, member in zip(type.keys, members, strict=True)
    )
    return Value(f"struct_pack({', '.join(pairs)})", type, parts=tuple(members))


def member(value: Value, index: int) -> Value:
    if value.parts is not None:
        return structs.replace(value.parts[index], flexible=False)
    key = DUCKDB.text(value.type.keys[index])
    return Value(f"struct_extract({value.sql}, {key})", value.type.parts[index])


def members(value: Value) -> list[Value]:
    return [member(value, index) for index in range(len(value.type.parts))]


def unless_null(value: Value, result: Value) -> Value:
    return fill("CASE WHEN $0 IS NOT NULL THEN $1 END", result.type, value, result)


def bound(
    values: Sequence[Value],
    body: Callable[[list[Value]], Value],
    *,
    which: Callable[[int, Value], bool] = lambda _, value: not value.is_simple,
) -> Value:
    """The body's result, with the values evaluated once and ahead of it."""
    chosen = {index: value for index, value in enumerate(values) if which(index, value)}
    if not chosen:
        return body(list(values))
    packed = struct([f"v{index}" for index in chosen], list(chosen.values()))
    whole = next(iter(chosen.values())) if len(chosen) == 1 else packed
    name = _variable(whole)
    result = body(
        [
            Value(name if len(chosen) == 1 else f"{name}.v{index}", value.type)
            if index in chosen
            else value
            for index, value in enumerate(values)
        ]
    )
    if result.has_subquery:
        return Value(f"(SELECT {result.sql} FROM (SELECT {whole.sql} AS {name}))", result.type)
    return Value(f"list_transform([{whole.sql}], lambda {name}: {result.sql})[1]", result.type)


def shared(values: Sequence[Value], body: Callable[[list[Value]], Value]) -> Value:
    """Like `bound`, for a body that uses the values more than once. Small ones are copied."""
    return bound(values, body, which=lambda _, value: _is_costly(value))


def each(items: Value, body: Callable[[Value], Value]) -> Value:
    name = _variable(items)
    result = body(Value(name, items.type.element))
    sql = f"list_transform({items.sql}, lambda {name}: {result.sql})"
    return Value(sql, types.array_of(result.type))


def fill(template: str, type: Type, *values: Value) -> Value:
    uses = _PLACEHOLDER.findall(template)

    def body(ready: list[Value]) -> Value:
        texts = {str(index): value.sql for index, value in enumerate(ready)}
        texts["*"] = ", ".join(texts.values())
        return Value(_PLACEHOLDER.sub(lambda use: texts[use[1]], template), type)

    def repeated(index: int, value: Value) -> bool:
        count = uses.count(str(index)) + uses.count("*")
        return (count > 1 or "lambda" in template) and _is_costly(value)

    return bound(values, body, which=repeated)


def guard(template: str, when: str, message: str, shown: str = "") -> str:
    """A template that fails `when` a condition holds. The value `shown` follows the message.

    It fails by a cast. DuckDB's error() could not stand inside TRY, which SAFE needs, and would
    keep filters from reaching the scan.
    """
    text = DUCKDB.text(MARK + message)
    text = f"concat({text}, {shown})" if shown else text
    failure = f"CAST(CASE WHEN {when} THEN {text} END AS BOOLEAN)"
    return f"CASE WHEN {failure} THEN NULL ELSE {template} END"


def failure(message: Value, type: Type) -> Value:
    """A value that fails if it is ever evaluated."""
    return fill(guard("$1", "true", "", "$0"), type, message, constant(None, type))


def safely(values: Sequence[Value], body: Callable[[list[Value]], Value]) -> Value:
    """NULL where the body fails. A failure of the values themselves still counts."""

    def tried(ready: list[Value]) -> Value:
        # Even a bad literal is no mistake here.
        result = body([structs.replace(value, flexible=False) for value in ready])
        if result.is_constant:
            return result
        if result.has_subquery and result.reads_columns:
            raise refusal("SAFE. on a function that holds a subquery")
        if result.is_random:
            raise refusal("SAFE. on a function that is random")
        return Value(f"TRY({result.sql})", result.type)

    return bound(values, tried)


def _is_costly(value: Value) -> bool:
    return not value.is_constant and (
        len(value.sql) > _LONGEST_COPY or bool(_COSTLY.search(value.sql))
    )


def _variable(value: Value) -> str:
    # Named after the value, so that equal expressions have equal text.
    return f"_v{zlib.crc32(value.sql.encode(errors='replace')):x}"
