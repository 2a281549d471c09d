"""Transforms into and out of structs and arrays."""

import re
from typing import Annotated, Literal

from msgspec import field

from bqfeed.errors import suggest
from bqfeed.options import Names, doc
from bqfeed.recipes.expressions import GOOGLESQL, listed, quoted, record_of
from bqfeed.recipes.frame import ITEMS, Frame, aliased
from bqfeed.recipes.transform import Transform
from bqfeed.schema import Field, find


def _in_place_of(frame: Frame, column: str, made: dict[str, str], join: str = "") -> None:
    # The fields of an array's structs come into scope, and may have the names of columns.
    known = frame.field(column) if join else None
    values: dict[str, str] = {}
    for name in frame.names if frame.has(column) else [*frame.names, column]:
        table = f"{frame.last}." if known and find(known.fields, name) else ""
        values |= made if name == column else {name: table + quoted(name)}
    frame.select(aliased(values), join)
    frame.now_has(values, changed=made, removed=[column])


class Nest(Transform, frozen=True, kw_only=True):
    """Gathers columns into a new one."""

    columns: Annotated[Names, doc("The columns to gather.")]
    name: Annotated[str, doc("The new column.")] = field(name="as")
    into: Annotated[Literal["struct", "array"], doc("What to make of them.")] = "struct"

    def apply(self, frame: Frame) -> None:
        columns = frame.columns(self.columns, "columns")
        name = frame.fresh(self.name, "as", beside=frame.names)
        if self.into == "struct":
            frame.add({name: record_of(columns)})
        else:
            frame.add({name: frame.without_nested_arrays(f"[{listed(columns)}]")})


class Unnest(Transform, frozen=True, kw_only=True):
    """Puts the fields of a struct or of a JSON object in its place, as columns."""

    short = "column"

    column: Annotated[str, doc("A STRUCT column, or one of JSON or JSON text.")]
    fields: Annotated[
        Names, doc("The default is all of a struct's. Those of JSON must be named, and are text.")
    ] = ()
    prefix: Annotated[str, doc("Goes before the names of the new columns.")] = ""

    def apply(self, frame: Frame) -> None:
        column = frame.column(self.column, "column")
        known = frame.field(column)
        if known and (known.repeated or known.type not in ("STRUCT", "JSON", "STRING")):
            hint = "Use `flatten` to make rows of an array." if known.repeated else ""
            message = f'"{column}" is {known.type_text}, which has no fields.'
            raise frame.fault(message, "column", hint=hint)
        if known and known.type != "STRUCT" and not self.fields:
            raise frame.fault(f'"{column}" is {known.type}, so unnest needs "fields".')
        others, made = [name for name in frame.names if name != column], dict[str, str]()
        names = self.fields or [member.name for member in (known.fields if known else ())]
        for index, name in enumerate(names):
            hint = "Give a `prefix`, or choose `fields`."
            own = frame.fresh(
                self.prefix + name, "fields", index, beside=[*others, *made], hint=hint
            )
            made[own] = _member(frame, known, name, index) if known else "NULL"
        _in_place_of(frame, column, made)
        if not names:
            frame.lose_track()


def _member(frame: Frame, record: Field, name: str, index: int) -> str:
    column = quoted(record.name)
    if record.type != "STRUCT":
        path = GOOGLESQL.text(
            f"$.{name}" if re.fullmatch(r"\w+", name, re.ASCII) else f'$."{name}"'
        )
        # JSON_VALUE gives NULL for an object or an array, which is kept as JSON text.
        nested = f"JSON_QUERY({column}, {path})"
        nested = f"TO_JSON_STRING({nested})" if record.type == "JSON" else nested
        return f"COALESCE(JSON_VALUE({column}, {path}), NULLIF({nested}, 'null'))"
    if not (member := find(record.fields, name)):
        hint = suggest(name, (member.name for member in record.fields))
        raise frame.fault(f'"{record.name}" has no field "{name}".', "fields", index, hint=hint)
    return f"{column}.{quoted(member.name)}"


class Flatten(Transform, frozen=True, kw_only=True):
    """Makes a row of each element of an array, which takes the array's place."""

    short = "column"

    column: Annotated[str, doc("An array, or a JSON array.")]
    name: Annotated[str, doc("The element's column. The default is the array's name.")] = field(
        default="", name="as"
    )
    position: Annotated[str, doc("A new column for the element's position, from 0.")] = ""
    keep_empty: Annotated[bool, doc("Keeps a row whose array is empty, with NULL.")] = True

    def apply(self, frame: Frame) -> None:
        column = frame.column(self.column, "column")
        known, array = frame.field(column), quoted(column)
        element = alias = frame.alias("_element")
        if known and not known.repeated:
            if known.type not in ("JSON", "STRING"):
                hint = "Use `unnest` to make columns of a struct." if known.fields else ""
                message = f'"{column}" is {known.type_text}, not an array.'
                raise frame.fault(message, "column", hint=hint)
            array = _json_elements(known)
        elif known and [(each.name, each.repeated) for each in known.fields] == [(ITEMS, True)]:
            element = f"{alias}.{ITEMS}"
        others = [name for name in frame.names if name != column]
        made = {frame.fresh(self.name or column, "as", beside=others): element}
        join = f"{'LEFT' if self.keep_empty else 'CROSS'} JOIN UNNEST({array}) AS {alias}"
        if self.position:
            offset = frame.alias("_position")
            made[frame.fresh(self.position, "position", beside=[*others, *made])] = offset
            join += f" WITH OFFSET AS {offset}"
        _in_place_of(frame, column, made, join)


def _json_elements(column: Field) -> str:
    value = quoted(column.name)
    # Text that is no JSON array would otherwise vanish without a word.
    message = GOOGLESQL.text(f'A value of "{column.name}" is not a JSON array.')
    text = value if column.type == "STRING" else f"TO_JSON_STRING({value})"
    is_empty = f"COALESCE({text}, 'null') = 'null'"
    array = f"JSON_QUERY_ARRAY({value})"
    return f"IF({array} IS NOT NULL OR {is_empty}, {array}, ERROR({message}))"
