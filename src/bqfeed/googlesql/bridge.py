"""Lets translated SQL call Python, for what DuckDB's SQL cannot say exactly.

A call whose arguments are all known is made during translation. Any other is written into the
SQL by name, and `register` gives the engine the functions that a statement names.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from importlib import import_module
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from bqfeed.embedded import big_numbers
from bqfeed.embedded.engine import Engine
from bqfeed.googlesql.problems import MARK
from bqfeed.googlesql.runtime.decimals import fitted
from bqfeed.googlesql.types import JSON, STRING, WORD, Type
from bqfeed.googlesql.values import NULL, Value, constant, failure
from bqfeed.schema import CARRIED_AS_TEXT

if TYPE_CHECKING:
    import pyarrow as pa


class Batched(Struct, frozen=True):
    """A function from columns of arguments to a column of results."""

    run: Callable[[Sequence[pa.ChunkedArray]], pa.Array]
    parameters: tuple[Type, ...]
    result: Type
    # Bytes that it needs outside the engine.
    memory: int = 0


_FUNCTIONS: dict[str, Batched] = {}


class Python(Struct, frozen=True):
    """A function of one row in the `runtime` package. It fails by raising ValueError."""

    path: str
    # The first `strict` arguments make the result NULL if they are. By default, all do.
    strict: int | None = None
    # Whether the function takes the types of its arguments, as `types`.
    typed: bool = False

    def __call__(self, result: Type, *arguments: Value, safe: bool = False) -> Value:
        arguments = tuple(constant(a.known, STRING) if a.type == WORD else a for a in arguments)
        parameters = tuple(argument.type.settled for argument in arguments)
        arguments = tuple(constant(None, a.type.settled) if a == NULL else a for a in arguments)
        function = self._function(parameters, result, safe)
        if all_known(arguments):
            try:
                return constant(function(*(argument.known for argument in arguments)), result)
            except ValueError as error:
                return failure(constant(str(error).removeprefix(MARK), STRING), result)

        def run(columns: Sequence[pa.ChunkedArray]) -> pa.Array:
            import pyarrow as pa

            given = (_received(c.to_pylist(), t) for c, t in zip(columns, parameters, strict=True))
            return pa.array(_returned(list(map(function, *given)), result))

        batched = Batched(run, tuple(type.crossing for type in parameters), result.crossing)
        name = publish(repr((self, parameters, result, safe)), batched)
        return call(name, list(map(_crossing, arguments)), result)

    def _function(
        self, parameters: tuple[Type, ...], result: Type, safe: bool
    ) -> Callable[..., Any]:
        module, _, name = self.path.partition(".")
        function = getattr(import_module(f"{__package__}.runtime.{module}"), name)
        keywords = {"types": parameters} if self.typed else {}

        def one_row(*row: object) -> Any:
            if None in row[: self.strict]:
                return None
            try:
                answer = function(*row, **keywords)
                return fitted(answer, result.kind) if isinstance(answer, Decimal) else answer
            except (ValueError, ArithmeticError) as error:
                if safe:
                    return None
                reason = error if isinstance(error, ValueError) else "A value is out of range."
                raise ValueError(f"{MARK}{reason}") from None

        return one_row


def _crossing(value: Value) -> Value:
    type = value.type.crossing
    return value if type == value.type else Value(f"CAST({value.sql} AS {type.sql})", type)


def _received(values: list[Any], type: Type) -> list[Any]:
    return _converted(values, type, big_numbers.number_of)


def _returned(values: list[Any], type: Type) -> list[Any]:
    return _converted(values, type, lambda number: str(big_numbers.units_of(number)))


def _converted(values: list[Any], type: Type, convert: Callable[[Any], Any]) -> list[Any]:
    """With each BIGNUMERIC converted, at any depth."""

    def one(value: Any, type: Type) -> Any:
        if value is None or not type.holds("BIGNUMERIC"):
            return value
        if type.kind == "ARRAY":
            return [one(item, type.element) for item in value]
        if type.kind == "STRUCT":
            return dict(zip(value, map(one, value.values(), type.parts), strict=True))
        return convert(value)

    return [one(value, type) for value in values] if type.holds("BIGNUMERIC") else values


def all_known(arguments: Sequence[Value]) -> bool:
    return all(argument.known is not ... for argument in arguments)


def publish(identity: str, function: Batched) -> str:
    name = f"bqfeed_call_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    _FUNCTIONS[name] = function
    return name


def withdraw(name: str) -> None:
    _FUNCTIONS.pop(name, None)


def call(name: str, arguments: Sequence[Value], result: Type) -> Value:
    sql = f"{name}({', '.join(argument.sql for argument in arguments)})"
    is_text = result.holds("JSON", *CARRIED_AS_TEXT)
    return Value(f"CAST({sql} AS {result.sql})" if is_text else sql, result)


def needed(sql: str) -> set[str]:
    return set(re.findall(r"bqfeed_call_\w{16}", sql)) & _FUNCTIONS.keys()


def register(engine: Engine, sql: str) -> None:
    for name in needed(sql):
        function = _FUNCTIONS[name]
        engine.adjust_memory("functions", -function.memory)
        # JSON crosses as text.
        result = STRING if function.result == JSON else function.result
        parameters = [type.sql for type in function.parameters]
        engine.add_function(name, _entry(name), parameters, result.sql)


def _entry(name: str) -> Callable[..., pa.Array]:
    # Looked up at each call, so that the engine keeps no withdrawn function alive.
    def entry(*columns: pa.ChunkedArray) -> pa.Array:
        return _FUNCTIONS[name].run(columns)

    # DuckDB counts the parameters.
    names = (f"column{number}" for number in range(len(_FUNCTIONS[name].parameters)))
    signature = Signature([Parameter(name, Parameter.POSITIONAL_ONLY) for name in names])
    entry.__signature__ = signature  # type: ignore[attr-defined]
    return entry
