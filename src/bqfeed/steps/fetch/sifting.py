"""Passes on the records or rows that a cursor takes for new."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO

import msgspec
from xxhash import xxh3_64_intdigest

from bqfeed.errors import Error, suggest
from bqfeed.steps.fetch.cursors import Cursor, key_of

if TYPE_CHECKING:
    import pyarrow as pa

_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(order="sorted").encode


def _hash(row: Any) -> int:
    """A column that has been added since, and is NULL, does not make a row new."""
    own = {name: v for name, v in row.items() if v is not None} if isinstance(row, dict) else row
    return xxh3_64_intdigest(_encode(own))


def new_records(pages: Iterable[list[Any]], cursor: Cursor, field: str) -> Iterator[list[Any]]:
    is_found, sample = False, None
    for page in filter(None, pages):
        records = [_decode(record) for record in page]
        values = [_inside(record, field) for record in records]
        texts = [None if value in (None, "") else str(value) for value in values]
        keys = [text and key_of(text) for text in texts]
        pairs = [(key, text) for key, text in zip(keys, texts, strict=True) if text]
        if len({type(key) for key, _ in pairs}) > 1:
            raise cursor.mixed()
        past = [pair for pair in pairs if not cursor.is_ahead(pair[1], pair[0])]
        cursor.rise(*(max(each, default=(None, ""))[1] for each in (past, pairs)))
        is_found, sample = is_found or bool(pairs), records[0]
        stale = cursor.stale(keys, partial(_hashes, records))
        yield [record for at, record in enumerate(page) if at not in stale]
    if sample is not None and not (is_found or cursor.greatest):
        hint = suggest(field, sample if isinstance(sample, dict) else ())
        raise Error(f'No record has a value in "{field}", for the cursor.', hint=hint)


def _hashes(records: list[Any], places: list[int]) -> Iterator[int]:
    return (_hash(records[at]) for at in places)


def _inside(record: Any, path: str) -> Any:
    for key in [path] if isinstance(record, dict) and path in record else path.split("."):
        record = record.get(key) if isinstance(record, dict) else None
    return record


def new_rows(
    batches: Iterable[pa.RecordBatch], cursor: Cursor, name: str
) -> Iterator[pa.RecordBatch]:
    """Only the rows at either end of the cursor's range pass through Python."""
    import pyarrow as pa
    import pyarrow.compute as pc

    for batch in batches:
        column = batch.column(name)
        greatest = top = pc.max(column)
        if pa.types.is_temporal(column.type):
            has_zone = bool(getattr(column.type, "tz", None))
            limit = pa.scalar(cursor.limit(has_zone=has_zone), column.type)
            if pc.greater(greatest, limit).as_py():
                top = pc.max(column.filter(pc.less_equal(column, limit)))
        cursor.rise(*(each.cast(pa.string()).as_py() or "" for each in (top, greatest)))
        is_near = pc.greater_equal(column, _scalar(cursor.floor, column.type))
        if cursor.greatest_before:
            is_old = pc.less_equal(column, _scalar(cursor.greatest_before, column.type))
            is_near = pc.or_(is_near, is_old)
        places = pc.indices_nonzero(is_near.fill_null(True))
        near = batch.take(places)
        keys = [text and key_of(text) for text in near.column(name).cast(pa.string()).to_pylist()]
        if stale := cursor.stale(keys, partial(_row_hashes, near)):
            is_new = bytearray(b"\1" * len(batch))
            for at in places.take(sorted(stale)).to_pylist():
                is_new[at] = 0
            batch = batch.filter(pa.array(is_new, pa.uint8()).cast(pa.bool_()))
        yield batch


def _scalar(text: str, type: pa.DataType) -> pa.Scalar:
    """NULL if there is no such value, as before the first row."""
    import pyarrow as pa

    key = key_of(text) if text else None
    if pa.types.is_temporal(type):
        return pa.scalar(key if isinstance(key, dt.datetime) else None, type)
    if not isinstance(key, Decimal):
        return pa.scalar(None, type)
    return pa.scalar(int(key), pa.int64()) if pa.types.is_integer(type) else pa.scalar(key)


def _row_hashes(batch: pa.RecordBatch, places: list[int]) -> Iterator[int]:
    import pyarrow as pa

    rows = batch.take(pa.array(places, pa.int64()))
    # Text is several times as quick to bring into Python as times and decimals are.
    columns = [
        (c.cast(pa.string()) if pa.types.is_temporal(c.type) or pa.types.is_decimal(c.type) else c)
        for c in rows.columns
    ]
    return map(_hash, pa.record_batch(columns, rows.schema.names).to_pylist())


def landed_records(file: BinaryIO) -> Iterator[list[bytes]]:
    return iter(lambda: list(islice(file, 1000)), [])


def landed_rows(file: BinaryIO) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet as pq

    yield from pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16).iter_batches(10_000)
