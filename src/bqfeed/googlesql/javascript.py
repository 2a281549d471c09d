"""JavaScript functions, on V8, which has no files and no network.

DuckDB writes each row's arguments as JSON and reads each result from JSON, so a whole batch
crosses into V8 and back as one string.
"""

import json
import threading
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files
from typing import Any

import py_mini_racer
import pyarrow as pa
from py_mini_racer import JSEvalException, JSOOMException, JSTimeoutException, MiniRacer

from bqfeed.googlesql import bridge, types, values
from bqfeed.googlesql.casts import cast
from bqfeed.googlesql.problems import MARK, Problem, refusal
from bqfeed.googlesql.routines import Routine
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.types import STRING, Type
from bqfeed.googlesql.values import Value, fill
from bqfeed.ports import Store

# For one batch of at most 2,048 rows.
SECONDS = 60
MEMORY = 256 << 20
_USUAL_MEMORY = 40 << 20
# Left to itself, V8 keeps some 45 MiB more for short-lived objects, and is hardly quicker.
_V8_FLAGS = *py_mini_racer.DEFAULT_V8_FLAGS, "--max-semi-space-size=8"

# How a type's values are written for javascript.js.
_TO_TEXT = {
    "INT64": "CAST($0 AS VARCHAR)",
    "FLOAT64": "CAST($0 AS VARCHAR)",
    "BYTES": "to_base64($0)",
    "DATE": "CAST(epoch_ms($0) AS VARCHAR)",
    "TIMESTAMP": "CAST(epoch_ms($0) AS VARCHAR)",
}
_CHANGED = *_TO_TEXT, "NUMERIC", "JSON"


class JavaScript:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Functions that load the same libraries share a context.
        self._contexts: dict[tuple[str, ...], MiniRacer] = {}
        # By the text of a definition: its name in the engine, and its handle in V8.
        self._names: dict[str, str] = {}
        self._compiled: dict[str, Any] = {}
        # DuckDB calls from several threads.
        self._lock = threading.Lock()
        self._exhausted = ""

    def call(self, routine: Routine, arguments: Sequence[Value]) -> Value:
        definition, result = routine.definition, routine.definition.returns
        assert result
        for type in result, *(argument.type for argument in arguments):
            if type.holds("DATETIME", "TIME", "INTERVAL", "BIGNUMERIC", "GEOGRAPHY"):
                raise refusal(f"The type {type} in the JavaScript function {routine.name}")
        if definition.text not in self._names:
            self._compiled[definition.text] = self._compile(routine)
            run = partial(self._batch, routine)
            identity = f"{id(self)} {definition.text}"
            self._names[definition.text] = bridge.publish(
                identity, bridge.Batched(run, (STRING,), STRING, _USUAL_MEMORY)
            )
        texts = [_leafwise(argument, argument.type, _write).sql for argument in arguments]
        if "Math.random" in definition.text:
            texts.append("random()")  # or DuckDB would make one call do for many rows
        row = Value(f"CAST(json_array({', '.join(texts)}) AS VARCHAR)", STRING)
        answer = bridge.call(self._names[definition.text], [row], STRING)
        shape = _as_text(result)
        read = Value(f"CAST(CAST({answer.sql} AS JSON) AS {shape.sql})", shape)
        if shape == STRING:
            read = fill("json_extract_string($0, '$')", STRING, answer)
        return _leafwise(read, result, _read)

    def close(self) -> None:
        for name in self._names.values():
            bridge.withdraw(name)
        with self._lock:
            self._compiled.clear()  # a handle must not outlive its context
            for context in self._contexts.values():
                context.close()

    def _compile(self, routine: Routine) -> Any:
        definition = routine.definition
        option = definition.options.get("library")
        entries = option.elements if isinstance(option, tree.ArrayOf) else filter(None, [option])
        libraries = tuple(str(getattr(entry, "value", "")) for entry in entries)
        plan = {
            "names": [parameter.name for parameter in definition.columns],
            "types": [
                _described(parameter.type) for parameter in definition.columns if parameter.type
            ],
            "returns": _described(definition.returns or STRING),
            "body": definition.body,
        }
        try:
            return self._context(libraries).eval(f"bqfeed({json.dumps(plan)})", timeout_sec=SECONDS)
        except JSEvalException as error:
            traceback.clear_frames(error.__traceback__)
            raise Problem(
                f"The JavaScript function {routine.name} failed: {_reason(error)}"
            ) from None

    def _context(self, libraries: tuple[str, ...]) -> MiniRacer:
        if libraries not in self._contexts:
            sources = list(map(self._library, libraries))
            py_mini_racer.init_mini_racer(flags=_V8_FLAGS, ignore_duplicate_init=True)
            context = MiniRacer()
            try:
                context.set_hard_memory_limit(MEMORY)
                runner = files(__package__).joinpath("javascript.js").read_text("utf-8")
                for source in f"({runner})({MEMORY})", *sources:
                    context.eval(f"{source}\n;undefined", timeout_sec=SECONDS)
            except JSEvalException:
                context.close()
                raise
            self._contexts[libraries] = context
        return self._contexts[libraries]

    def _library(self, address: str) -> str:
        path = address.split("/", 3)[-1] if address.startswith("gs://") else address
        outside = path.startswith("/") or ".." in path.replace("\\", "/").split("/")
        if outside or not path or not (blob := self._store.stat(path)):
            hint = f'Locally it is read from "{path}" in the project\'s folder.'
            raise Problem(f'There is no JavaScript library "{address}".', hint=hint)
        with self._store.open(blob) as file:
            return file.read().decode(errors="replace")

    def _batch(self, routine: Routine, columns: Sequence[pa.ChunkedArray]) -> pa.Array:
        name, text = routine.name, routine.definition.text
        rows = f"[{','.join(columns[0].to_pylist())}]"
        with self._lock:
            try:
                answer = self._exhausted or self._compiled[text](rows, timeout_sec=SECONDS)
                if not isinstance(answer, str):  # promises, which settle between two calls
                    answer = self._compiled[text](timeout_sec=SECONDS)
            except JSEvalException as error:
                # DuckDB tries a failed call again, and each try would run up to the limit.
                full = any(c.was_hard_memory_limit_reached() for c in self._contexts.values())
                answer = self._exhausted = f"!{_reason(JSOOMException() if full else error)}"
                traceback.clear_frames(error.__traceback__)
        if answer.startswith("!"):
            raise ValueError(f"{MARK}The JavaScript function {name} failed: {answer[1:]}")
        return pa.array(answer.split("\n"), pa.string())


def _reason(error: JSEvalException) -> str:
    if isinstance(error, JSTimeoutException):
        return f"it ran for more than {SECONDS} seconds."
    if isinstance(error, JSOOMException):
        return f"it needed more than {MEMORY >> 20} MB of memory."
    return str(error).partition("\n")[0].partition(": ")[2] or str(error)


def _described(type: Type) -> dict[str, object]:
    return {"kind": type.kind, "keys": type.keys, "parts": list(map(_described, type.parts))}


def _as_text(type: Type) -> Type:
    if type.kind in _CHANGED:
        return STRING
    return Type(type.kind, tuple(map(_as_text, type.parts)), type.names)


def _write(value: Value, type: Type) -> Value:
    if type.kind in _TO_TEXT:
        return fill(_TO_TEXT[type.kind], STRING, value)
    return value if type == types.JSON else cast(value, STRING)


def _read(text: Value, type: Type) -> Value:
    return fill("from_base64($0)" if type == types.BYTES else f"CAST($0 AS {type.sql})", type, text)


def _leafwise(value: Value, type: Type, convert: Callable[[Value, Type], Value]) -> Value:
    """Convert each scalar inside a value whose true type is `type`."""
    if not type.holds(*_CHANGED):
        return value
    if type.kind == "ARRAY":
        return values.each(value, lambda element: _leafwise(element, type.element, convert))
    if type.kind != "STRUCT":
        return convert(value, type)

    def rebuilt(ready: list[Value]) -> Value:
        pairs = zip(values.members(ready[0]), type.parts, strict=True)
        members = [_leafwise(member, part, convert) for member, part in pairs]
        return values.unless_null(ready[0], values.struct(type.names, members))

    return values.shared([value], rebuilt)
