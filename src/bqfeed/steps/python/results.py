"""What a Python function returned, on its way to the warehouse with one type for each column."""

from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa
from msgspec.structs import replace
from pyarrow import types

from bqfeed.arrow import arrow_schema, arrow_type
from bqfeed.errors import Error
from bqfeed.headers import column_names
from bqfeed.ports import Staged, Warehouse
from bqfeed.schema import Field, TableName, carried, find

_LENGTH_BYTES = 8
_SCALARS = (
    (types.is_boolean, "BOOL"),
    (types.is_integer, "INT64"),
    (types.is_floating, "FLOAT64"),
    (types.is_decimal, "NUMERIC"),
    (types.is_date, "DATE"),
    (types.is_time, "TIME"),
    (lambda type: types.is_timestamp(type) and type.tz, "TIMESTAMP"),
    (types.is_timestamp, "DATETIME"),
    (lambda type: type in (pa.string(), pa.large_string(), pa.string_view()), "STRING"),
    (lambda type: type in (pa.binary(), pa.large_binary(), pa.binary_view()), "BYTES"),
)


class Results:
    def __init__(self, call: str) -> None:
        self._call = call
        self._schema = pa.schema([])

    def encoded(self, tables: Iterable[pa.Table]) -> Iterator[bytes]:
        """Their types may differ, so each is an Arrow stream of its own, after its length."""
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        for table in tables:
            try:
                schemas = [self._schema, table.schema]
                self._schema = pa.unify_schemas(schemas, promote_options="permissive")
            except pa.ArrowException as error:
                hint = "Give each column a name of its own, and the same type in every batch."
                raise Error(f"The results of {self._call} clash: {error}.", hint=hint) from None
            if len(table):
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
                    writer.write_table(table)
                stream = sink.getvalue().to_pybytes()
                yield len(stream).to_bytes(_LENGTH_BYTES) + stream

    def stage(
        self,
        file: BinaryIO,
        warehouse: Warehouse,
        *,
        source: Sequence[Field],
        known: Sequence[Field],
        fills: TableName | None,
        size: int,
    ) -> Staged:
        """Stage what `encoded` gave. A column that holds only NULL is typed as it is `known`."""
        hints = (*known, *source)
        fields = [self._field(column.name, column.type, hints) for column in self._schema]
        if not fields:  # no rows, and no word on their columns
            fields = [field for field in known or source if not field.name.startswith("_source_")]
            fields = [field for field in fields if find(fields, field.name) is field]
        names = _column_names(fields)
        engine, dialect = warehouse.engine(), warehouse.engine().dialect
        # JSON reaches the function as text, and is JSON again if it comes back under its name.
        typed = [
            Field(field.name, "JSON") if _is_json(field, source) else field for field in fields
        ]
        columns = ", ".join(
            f"CAST(c{number} AS {dialect.type(field)}) AS {dialect.name(name)}"
            for number, (field, name) in enumerate(zip(typed, names, strict=True))
        )
        own = [replace(field, name=name) for field, name in zip(typed, names, strict=True)]
        schema = arrow_schema(replace(f, name=f"c{number}") for number, f in enumerate(fields))

        def batches() -> Iterator[pa.RecordBatch]:
            while length := int.from_bytes(file.read(_LENGTH_BYTES)):
                table = pa.ipc.open_stream(file.read(length)).read_all()
                yield pa.record_batch([self._column(table, f) for f in fields], schema=schema)

        with engine.streamed("_bqfeed_results", schema, batches()) as view:
            return warehouse.stage([f"SELECT {columns} FROM {view}"], own, fills=fills, size=size)

    def _field(self, name: str, type: pa.DataType, known: Sequence[Field]) -> Field:
        like = find(known, name)
        if types.is_null(type):
            return replace(carried(like), name=name) if like else Field(name, "STRING")
        if types.is_dictionary(type):
            return self._field(name, type.value_type, known)
        if types.is_struct(type) and type.num_fields:
            members = (self._field(f.name, f.type, like.fields if like else ()) for f in type)
            return Field(name, "STRUCT", fields=tuple(members))
        if types.is_list(type) or types.is_large_list(type) or types.is_fixed_size_list(type):
            element = self._field(name, type.value_type, [like.element] if like else [])
            if not element.repeated:
                return replace(element, repeated=True)
        if scalar := next((scalar for test, scalar in _SCALARS if test(type)), None):
            return Field(name, scalar)
        hint = "Return it as text, or as a list of structs."
        raise Error(f'{self._call} gave "{name}" the type {type}, which BigQuery lacks.', hint=hint)

    def _column(self, table: pa.Table, field: Field) -> pa.Array:
        if field.name not in table.column_names:
            return pa.nulls(len(table), arrow_type(field))
        try:
            column = table[field.name].cast(arrow_type(field)).combine_chunks()
        except pa.ArrowException as error:
            message = (
                f'A value of "{field.name}" from {self._call} is no {field.type_text}: {error}.'
            )
            raise Error(message, hint="Round it in the function, or return it as text.") from None
        if _has_null_element(column):
            message = f'{self._call} put None in a list in "{field.name}".'
            raise Error(message, hint="BigQuery stores no NULL in an array. Leave it out.")
        return column


def _column_names(fields: Sequence[Field]) -> list[str]:
    """As a file's headers would be cleaned. A mark that came from the source stays one."""
    cleaned = zip(fields, column_names(field.name for field in fields), strict=True)
    return [field.name if field.name.startswith("_source_") else name for field, name in cleaned]


def _is_json(field: Field, source: Sequence[Field]) -> bool:
    given = find(source, field.name)
    return field.type_text == "STRING" and given is not None and given.type_text == "JSON"


def _has_null_element(array: pa.Array) -> bool:
    if types.is_list(array.type):
        elements = array.flatten()
        return bool(elements.null_count) or _has_null_element(elements)
    return types.is_struct(array.type) and any(map(_has_null_element, array.flatten()))
