"""Formats that carry their own types, once they are Arrow batches."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from bqfeed.columns.own import LINE
from bqfeed.columns.untyped import EMPTY, TEXT
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import Engine
from bqfeed.errors import Error
from bqfeed.headers import column_names
from bqfeed.ports import FileFormat
from bqfeed.reading import limits
from bqfeed.reading.contents import Contents
from bqfeed.reading.source import Source, views
from bqfeed.schema import Field, find
from bqfeed.spec.models import Load

Place = tuple[str, ...]
_AS_TEXT = {TEXT: "STRING", EMPTY: "STRING"}
_SCALARS = (
    (types.is_null, EMPTY),
    (types.is_boolean, "BOOL"),
    # Its values say whether INT64 is enough.
    (types.is_uint64, TEXT),
    (types.is_integer, "INT64"),
    (types.is_floating, "FLOAT64"),
    (lambda t: types.is_decimal(t) and t.scale <= 9 and t.precision - t.scale <= 29, "NUMERIC"),
    (types.is_decimal, TEXT),
    (types.is_date, "DATE"),
    (types.is_time, "TIME"),
    (lambda t: types.is_timestamp(t) and t.tz, "TIMESTAMP"),
    (types.is_timestamp, "DATETIME"),
    (lambda t: isinstance(t, pa.JsonType), "JSON"),
    (lambda t: t in (pa.string(), pa.large_string(), pa.string_view(), pa.uuid()), "STRING"),
    (lambda t: t in (pa.binary(), pa.large_binary(), pa.binary_view()), "BYTES"),
    (types.is_fixed_size_binary, "BYTES"),
)


class ArrowSource(Source):
    unit = "row"
    format = ""

    def __init__(self, contents: Contents, options: Load, known: tuple[Field, ...]) -> None:
        super().__init__(contents, options)
        self._known = known
        with self._reporting_faults():
            self.schema = self.read_schema()
            self.held_as = pa.schema(f.with_type(self._holdable(f.type, 0)) for f in self.schema)
        if len(self.schema) > limits.COLUMNS:
            raise self.error(f"The file has more than {limits.COLUMNS:,} columns.")
        self._with_null_items: set[Place] = set()
        self._with_null_lists: set[Place] = set()
        self._is_examined = False
        self._settle() if contents.is_large else self._examine()

    @abstractmethod
    def read_schema(self) -> pa.Schema: ...

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]: ...

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except Exception as error:  # damaged bytes make these libraries raise nearly anything
            if "would lose data" in str(error):
                hint = "BigQuery keeps microseconds. Have the times written so, or as text."
                raise self.error(f"A time has nanoseconds: {error}.", hint) from error
            message = (
                f"The file cannot be read as {self.format} ({str(error).strip() or repr(error)})."
            )
            raise self.error(message, "It may be cut short: have it delivered again.") from error

    def _holdable(self, type: pa.DataType, depth: int) -> pa.DataType:
        """What Arrow must cast it to, where the engine would round it unasked."""
        if depth > 2 * limits.NESTING:
            raise self.error(f"Records are nested more than {limits.NESTING} deep.")
        if types.is_struct(type):
            return pa.struct(f.with_type(self._holdable(f.type, depth + 1)) for f in type)
        if types.is_map(type):
            return pa.map_(
                type.key_field, type.item_field.with_type(self._holdable(type.item_type, depth + 1))
            )
        if types.is_nested(type):
            return pa.list_(type.value_field.with_type(self._holdable(type.value_type, depth + 1)))
        if types.is_dictionary(type):
            return type.value_type
        if types.is_timestamp(type) and type.unit == "ns":
            return pa.timestamp("us", type.tz)
        if types.is_decimal(type) and type.precision > 38:
            return pa.string()
        return {pa.time64("ns"): pa.time64("us"), pa.float16(): pa.float32()}.get(type, type)

    def examine(self, engine: Engine) -> None:
        if not self._is_examined:
            self._examine()

    def _examine(self) -> None:
        if listed := [field.name for field in self.held_as if _has_list(field.type)]:
            for batch in self._held_batches():
                for name in listed:
                    self._find_nulls(batch.column(batch.schema.names.index(name)), (name,))
        self._is_examined = True
        self._settle()

    def _find_nulls(self, array: pa.Array, place: Place) -> None:
        if types.is_struct(array.type):
            # A member of a NULL struct is NULL too, but no query can tell.
            whole = array.drop_null() if array.null_count else array
            for field, member in zip(array.type, whole.flatten(), strict=True):
                self._find_nulls(member, (*place, field.name))
        elif types.is_map(array.type):
            self._find_nulls(array.items, (*place, "[]", "value"))
        elif types.is_list(array.type):
            items = array.flatten()
            self._with_null_lists.update([place] if array.null_count else [])
            self._with_null_items.update([place] if items.null_count else [])
            self._find_nulls(items, (*place, "[]"))

    def _held_batches(self) -> Iterator[pa.RecordBatch]:
        with self._reporting_faults():
            for batch in self.batches():
                yield batch if batch.schema == self.held_as else batch.cast(self.held_as)

    def _settle(self) -> None:
        names = column_names(self.schema.names, self.options.rename)
        read = [
            self._read(f"r{i}", field.type, name, (field.name,), find(self._known, name))
            for i, (field, name) in enumerate(zip(self.held_as, names, strict=True))
        ]
        self.fields = tuple(field for field, _ in read)
        self.columns = ", ".join(f"{sql} AS c{i}" for i, (_, sql) in enumerate(read))
        self.aliases = ", ".join(f"r{i}" for i in range(len(read)))

    def _read(
        self, value: str, type: pa.DataType, name: str, place: Place, known: Field | None
    ) -> tuple[Field, str]:
        """The value's field, and the SQL that makes it so."""
        field, sql = self._rebuilt(value, type, name, place, known)
        has_nulls = any(found[: len(place)] == place for found in self._with_null_lists)
        if types.is_nested(type) and not has_nulls and _is_written_as(type, field):
            return field, f"CAST({value} AS {DUCKDB.type(field.with_scalars(_AS_TEXT))})"
        return field, sql

    def _rebuilt(
        self, value: str, type: pa.DataType, name: str, place: Place, known: Field | None
    ) -> tuple[Field, str]:
        members = known.fields if known else ()
        if types.is_struct(type):
            read = [
                self._read(
                    f"struct_extract_at({value}, {i + 1})",
                    f.type,
                    own,
                    (*place, f.name),
                    find(members, own),
                )
                for i, (f, own) in enumerate(
                    zip(type, column_names(f.name for f in type), strict=True)
                )
            ]
            return _record(name, value, read)
        if types.is_map(type):
            entries = pa.list_(pa.struct([("key", type.key_type), ("value", type.item_type)]))
            pairs = self._read(
                f"map_entries({value})", entries, "key_value", place, find(members, "key_value")
            )
            return _record(name, value, [pairs])
        if types.is_list(type):
            return self._read_list(value, type.value_type, name, place, known)
        scalar = next((scalar for test, scalar in _SCALARS if test(type)), None)
        if scalar is None:
            raise self.error(f'Column "{name}" has the type {type}, which BigQuery does not have.')
        return Field(name, scalar), DUCKDB.cast(value, _AS_TEXT.get(scalar, scalar))

    def _read_list(
        self, value: str, item_type: pa.DataType, name: str, place: Place, known: Field | None
    ) -> tuple[Field, str]:
        item, inside = f"_a{len(place)}", (*place, "[]")
        wrapper = known and not known.repeated and find(known.fields, "list")
        if wrapper or types.is_list(item_type) or place in self._with_null_items:
            # An array holds neither NULL nor arrays, so BigQuery's own loads keep Parquet's
            # wrappers: STRUCT<list ARRAY<STRUCT<element T>>>.
            if types.is_list(item_type):
                self._with_null_items.add(inside)
            wrapped = find(wrapper.fields, "element") if wrapper else None
            field, sql = self._read(item, item_type, "element", inside, wrapped)
            items = DUCKDB.each(value, item, DUCKDB.struct([("element", sql)]))
            return _record(name, value, [(Field("list", "STRUCT", True, (field,)), items)])
        field, sql = self._read(item, item_type, name, inside, known and known.element)
        items = f"coalesce({DUCKDB.each(value, item, sql)}, [])"
        return Field(name, field.type, True, field.fields), items

    def is_held_as_written(self) -> bool:
        """Whether nothing was renamed, wrapped or cast, so the warehouse would read it the same."""
        whole = Field("", "STRUCT", fields=self.fields)
        return self.schema == self.held_as and _is_written_as(pa.struct(self.schema), whole)

    def in_place(self) -> FileFormat | None:
        is_plain = not self.contents.archive and self.schema.names == [f.name for f in self.fields]
        return FileFormat(self.format.lower()) if is_plain else None

    def careful(self, engine: Engine) -> Iterator[str]:
        return (
            f"SELECT {self.columns}, {LINE} FROM {view}" for view in views(engine, self._chunks())
        )

    def _chunks(self) -> Iterator[pa.Table]:
        names, first = [*self.aliases.split(", "), LINE], 1
        for batch in self._held_batches():
            numbers = pa.arange(first, first + len(batch))
            first += len(batch)
            table = pa.table([*batch.columns, numbers], names)
            for number in (
                self.rejected.keys() & range(first - len(batch), first) if self.rejected else ()
            ):
                self.skips(number, str(batch.slice(number - first + len(batch), 1).to_pylist()[0]))
            left_out = pa.array(self.rejected, pa.int64())
            yield table.filter(pc.invert(pc.is_in(numbers, left_out))) if self.rejected else table
        if first == 1:
            yield pa.table([*self.held_as.empty_table().columns, pa.arange(0, 0)], names)


def _record(name: str, value: str, members: list[tuple[Field, str]]) -> tuple[Field, str]:
    if not members:
        return Field(name, EMPTY), DUCKDB.cast("NULL", "STRING")
    struct = DUCKDB.struct((field.name, sql) for field, sql in members)
    fields = tuple(field for field, _ in members)
    return Field(name, "STRUCT", fields=fields), f"CASE WHEN {value} IS NOT NULL THEN {struct} END"


def _is_written_as(type: pa.DataType, field: Field) -> bool:
    """Whether the two have one shape, and the same plain names inside."""
    if types.is_map(type) or types.is_list(type) != field.repeated:
        return False
    type = type.value_type if field.repeated else type
    members = list(type) if types.is_struct(type) else []
    return (
        bool(members) == types.is_struct(type)
        and len(members) == len(field.fields)
        and all(
            written.name == member.name
            and member.name.isascii()
            and _is_written_as(written.type, member)
            for written, member in zip(members, field.fields, strict=True)
        )
    )


def _has_list(type: pa.DataType) -> bool:
    return types.is_list(type) or any(_has_list(type.field(i).type) for i in range(type.num_fields))
