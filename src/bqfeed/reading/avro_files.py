"""Avro container files."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import fastavro
import pyarrow as pa

from bqfeed.columns.untyped import EMPTY, TEXT
from bqfeed.ports import FileFormat
from bqfeed.reading import limits
from bqfeed.reading.arrow_source import ArrowSource
from bqfeed.schema import Field, leaves

# What must be done to a value before Arrow takes it, if anything.
Adapter = Callable[[Any], Any] | None

_TYPES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    **dict.fromkeys(("int", "long"), pa.int64()),
    **dict.fromkeys(("float", "double"), pa.float64()),
    **dict.fromkeys(("bytes", "fixed"), pa.binary()),
    **dict.fromkeys(("string", "enum"), pa.string()),
    "date": pa.date32(),
    **dict.fromkeys(("time-millis", "time-micros"), pa.time64("us")),
    **dict.fromkeys(("timestamp-millis", "timestamp-micros"), pa.timestamp("us", "UTC")),
    **dict.fromkeys(("local-timestamp-millis", "local-timestamp-micros"), pa.timestamp("us")),
    "timestamp-nanos": pa.timestamp("ns", "UTC"),
    "local-timestamp-nanos": pa.timestamp("ns"),
}


class AvroSource(ArrowSource):
    format = "Avro"

    def read_schema(self) -> pa.Schema:
        self._named: dict[str, Any] = {}
        self._is_adapted = False
        with self.contents.binary() as stream:
            record, self._adapt = self._arrow(fastavro.reader(stream).writer_schema, 0)
        return pa.schema(record)

    def batches(self) -> Iterator[pa.RecordBatch]:
        with self.contents.binary() as stream:
            reader = fastavro.reader(
                stream, return_record_name=True, return_record_name_override=True
            )
            records = map(self._adapt, reader) if self._adapt else reader
            count = 64
            while rows := list(islice(records, count)):
                batch = pa.RecordBatch.from_pylist(rows, self.schema)
                yield batch
                # As Python objects, the rows take several times the room.
                count = max(
                    16, len(rows) * (limits.CHUNK_CHARACTERS // 4) // max(batch.nbytes, len(rows))
                )

    def direct(self) -> tuple[FileFormat, tuple[Field, ...]] | None:
        unsure = {TEXT, EMPTY} & {leaf.type for leaf in leaves(self.fields)}
        if unsure or self._is_adapted or self.contents.archive or not self.is_held_as_written():
            return None
        return FileFormat("avro"), self.fields

    def _arrow(self, schema: Any, depth: int) -> tuple[pa.DataType, Adapter]:
        if depth > limits.NESTING:
            raise self.error(
                f"Records hold themselves, or are nested more than {limits.NESTING} deep."
            )
        if isinstance(schema, list):
            return self._union([branch for branch in schema if branch != "null"] or ["null"], depth)
        if isinstance(schema, str):
            return (
                (_TYPES[schema], None)
                if schema not in self._named
                else self._arrow(self._named[schema], depth)
            )
        if "name" in schema:
            self._named[schema["name"]] = schema
        kind, logical = schema["type"], schema.get("logicalType")
        if logical == "decimal":
            return (pa.decimal256 if schema["precision"] > 38 else pa.decimal128)(
                schema["precision"], schema.get("scale", 0)
            ), None
        if logical == "uuid" and kind == "string":
            return pa.string(), _unless_null(str)
        if kind in ("record", "error"):
            return _record({f["name"]: self._arrow(f["type"], depth + 1) for f in schema["fields"]})
        if kind == "array":
            type, adapt = self._arrow(schema["items"], depth)
            item = pa.field("item", type, nullable=isinstance(schema["items"], list))
            each = adapt or (lambda value: value)
            return pa.list_(item), adapt and _unless_null(lambda items: [*map(each, items)])
        if kind == "map":
            # As BigQuery's own loads store it: ARRAY<STRUCT<key STRING, value T>>.
            pair, adapt = _record(
                {"key": (pa.string(), None), "value": self._arrow(schema["values"], depth + 1)}
            )
            each = adapt or dict
            pairs = pa.list_(pa.field("item", pair, nullable=False))
            return pairs, _unless_null(
                lambda entries: [each({"key": k, "value": v}) for k, v in entries.items()]
            )
        return (_TYPES[logical], None) if logical in _TYPES else self._arrow(kind, depth)

    def _union(self, branches: list[Any], depth: int) -> tuple[pa.DataType, Adapter]:
        if len(branches) == 1:
            return self._arrow(branches[0], depth)
        # As BigQuery's own loads store it: a STRUCT with a member for each branch, one of them set.
        self._is_adapted = True
        names = [b if isinstance(b, str) else b.get("name", b["type"]) for b in branches]
        members = [f"{name.rpartition('.')[2]}_value" for name in names]
        type, adapt = _record(
            {member: self._arrow(b, depth + 1) for member, b in zip(members, branches, strict=True)}
        )
        parsed = [self._named.get(b, b) if isinstance(b, str) else b for b in branches]

        def place(value: Any) -> Any:
            if isinstance(value, tuple):
                at, value = names.index(value[0]), value[1]
            else:
                fits = (fastavro.validate(value, branch, raise_errors=False) for branch in parsed)
                at = list(fits).index(True)
            record = dict.fromkeys(members) | {members[at]: value}
            return adapt(record) if adapt else record

        return type, _unless_null(place)


def _unless_null(adapt: Callable[[Any], Any]) -> Adapter:
    return lambda value: None if value is None else adapt(value)


def _record(members: dict[str, tuple[pa.DataType, Adapter]]) -> tuple[pa.DataType, Adapter]:
    type = pa.struct((name, member) for name, (member, _) in members.items())
    adapters = {name: adapt for name, (_, adapt) in members.items() if adapt}
    if not adapters:
        return type, None
    return type, _unless_null(
        lambda row: row | {name: adapt(row[name]) for name, adapt in adapters.items()}
    )
