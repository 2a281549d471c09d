"""Finds files whose columns say that they are not what their table has had so far."""

from collections.abc import Iterator, Sequence
from typing import Any

from bqfeed.columns.own import ROWS
from bqfeed.dialect import Dialect
from bqfeed.headers import key_of
from bqfeed.ports import Warehouse
from bqfeed.reading.scans import Opened
from bqfeed.remedies import Hint, adding, running
from bqfeed.schema import Field
from bqfeed.spec.models import Load
from bqfeed.writing.modes.keyed import has_value
from bqfeed.writing.modes.mode import Change
from bqfeed.writing.target import Target

_ERROR_KEYS = {"error", "errors", "errorcode", "errormessage", "error_code", "error_message"}
_BESIDE_AN_ERROR = {"code", "detail", "error_description", "message", "ok", "status", "success"}

# A file's number, what is wrong with it, and the remedy.
Objection = tuple[int, str, Hint]


def error_documents(target: Target, change: Change, files: Sequence[Opened]) -> Iterator[Objection]:
    """Before there are rows to compare it with, an error can be told only by its words."""
    for file in files if not (target.has_rows or target.declared) else ():
        keys = {field.name.lower() for field in file.source.fields}
        is_one = file.source.is_sparse and change.staged.counts.get(file.number) == 1
        if is_one and keys & _ERROR_KEYS and keys <= _ERROR_KEYS | _BESIDE_AN_ERROR:
            hint = "See what it says. If it is the data, name one of its columns under `columns`."
            yield file.number, "It looks like an error message, and not like data.", hint


def vanished_columns(
    target: Target, change: Change, files: Sequence[Opened], warehouse: Warehouse
) -> Iterator[Objection]:
    """A column with values is gone, and another has come or the table is to be replaced."""
    options = target.options
    if not target.has_rows or target.has_envelope or options.ignore_null_updates:
        return
    stored = {key_of(field.name): field for field in target.stored}
    known = stored.keys() | {key_of(field.name) for field in target.declared} | target.conditions
    known |= {path[0] for path in target.dropped}
    suspects = []
    for file in files:
        own = {key_of(field.name): field.name for field in file.fields}
        new = [name for key, name in own.items() if key not in known]
        gone = [field for key, field in stored.items() if key not in own.keys() | target.conditions]
        if gone and (new or target.mode.overwrites):
            suspects.append((file, gone, new))
    if not suspects:
        return
    rows, filled = _count_values(target, {f for _, gone, _ in suspects for f in gone}, warehouse)
    for file, gone, new in suspects:
        # JSON leaves out a key that has no value, so a rare one is not missed.
        least = rows // 2 if file.source.is_sparse else 0
        if lost := next((field.name for field in gone if filled[field] > least), None):
            yield file.number, *_words(target, change, lost, new)


def unseen_secrets(target: Target, files: Sequence[Opened]) -> Iterator[Objection]:
    """A column of `drop` or `hash` is missing, and may be there under a name that is new."""
    assert isinstance(target.options, Load)
    named = (*target.options.drop, *target.options.hash)
    known = {key_of(f.name) for f in (*target.stored, *target.declared)} | {
        p[0] for p in target.dropped
    }
    for file in files if named else ():
        own = {key_of(field.name): field.name for field in file.fields}
        new = [name for key, name in own.items() if key not in known]
        missing = [n for n in named if not {key_of(n), key_of(n.partition(".")[0])} & own.keys()]
        if missing and new:
            from difflib import get_close_matches

            closest = get_close_matches(missing[0], new, 1, 0)[0]
            message = f'It has no column "{missing[0]}" to withhold, and "{closest}" is new.'
            advice = "If no new column is that one, name them all under `columns`."
            yield (
                file.number,
                message,
                [advice, adding("If that is it", rename={closest: missing[0]})],
            )


def _count_values(
    target: Target, fields: set[Field], warehouse: Warehouse
) -> tuple[int, dict[Field, int]]:
    assert target.table
    dialect, ordered = warehouse.dialect, sorted(fields, key=lambda field: field.name)
    counts = (f"COUNTIF({has_value(dialect.name(field.name), field)})" for field in ordered)
    found: Any = warehouse.select(f"""
        SELECT COUNT(*), {", ".join(counts)} FROM {dialect.table(target.name)} AS {ROWS}
        WHERE {dialect.any_row(target.table, ROWS)}""")[0]
    return found[0], {field: count or 0 for field, count in zip(ordered, found[1:], strict=True)}


def _words(target: Target, change: Change, lost: str, new: list[str]) -> tuple[str, Hint]:
    message = f'It has no column "{lost}", which has values in {target.name}'
    remedies = [adding("If it was renamed", rename={new[0]: lost})] if new else []
    if target.mode.overwrites:
        drop = f"ALTER TABLE {Dialect().name(str(target.name))} DROP COLUMN {Dialect().name(lost)}"
        remedies.append(running(f'If "{lost}" is gone for good', "query", drop))
    else:
        types = {key_of(field.name): field.type_text for field in change.plan.fields}
        columns = {name: types.get(key_of(name), "STRING") for name in new}
        remedies.append(adding("If they are different things", columns=columns))
    return message + (f', and it has a new column "{new[0]}".' if new else "."), remedies
