"""Staged rows to files: many by BigQuery's own export, and few as the laptop writes them."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from bqfeed.arrow import arrow_schema
from bqfeed.dialect import Dialect
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.unload import copy_to
from bqfeed.exporting.files import gzipped, in_order
from bqfeed.exporting.parquet import parquet_bytes
from bqfeed.gcp.jobs import Jobs
from bqfeed.gcp.store import BucketStore
from bqfeed.gcp.tables import SOURCE_FORMATS
from bqfeed.ports import Blob, FileFormat, Staged, draft_path
from bqfeed.schema import carried
from bqfeed.spelling import csv_line, spelled

if TYPE_CHECKING:
    from bqfeed.gcp.warehouse import BigQueryWarehouse

_PLAIN_IN_CSV = {"STRING", "INT64", "BOOL", "DATE"}


def through_engine(
    warehouse: BigQueryWarehouse, store: BucketStore, staged: Staged, format: FileFormat
) -> Blob:
    dialect, engine = warehouse.dialect, warehouse.engine()
    fields = [carried(field) for field in staged.fields]
    if (table := staged.at_hand) is None:
        rows = warehouse.read(in_order(staged, dialect.reshaped(staged.fields, fields)))
        schema = arrow_schema(fields)
        table = pa.Table.from_batches([batch.cast(schema) for batch in rows.batches], schema)
    typed = DUCKDB.typed(fields)
    with (
        tempfile.TemporaryDirectory(prefix="bqfeed-") as folder,
        engine.view("_bqfeed_export", table) as view,
    ):
        copy_to(
            engine, f"(SELECT {typed} FROM {view})", fields, format, path := Path(folder) / "rows"
        )
        with path.open("rb") as file:
            return store.put(draft_path(), iter(lambda: file.read(1 << 20), b""))


def by_export(
    warehouse: BigQueryWarehouse,
    jobs: Jobs,
    store: BucketStore,
    staged: Staged,
    format: FileFormat,
    *,
    is_sharded: bool,
) -> list[Blob]:
    prefix, has_header = f"{draft_path()}-", bool(format.skip and is_sharded)
    address = f"{store.address(prefix)}*"
    if staged.table and _is_spelled_alike(staged, format):
        compression = "GZIP" if format.gzip else "SNAPPY" if format.name == "parquet" else "NONE"
        csv = {"print_header": has_header, "field_delimiter": format.delimiter}
        settings = {"destination_format": SOURCE_FORMATS[format.name], "compression": compression}
        jobs.extract(
            str(staged.table), address, **settings, **(csv if format.name == "csv" else {})
        )
    else:
        jobs.query(_exporting(warehouse.dialect, staged, format, address, has_header))
    return _gathered(store, prefix, staged, format, is_sharded=is_sharded)


def _is_spelled_alike(staged: Staged, format: FileFormat) -> bool:
    """Whether an extract job, which is free, writes its values as bqfeed would."""
    types = {field.type_text for field in staged.fields}
    return format.name == "parquet" or (format.name == "csv" and types <= _PLAIN_IN_CSV)


def _exporting(
    dialect: Dialect, staged: Staged, format: FileFormat, address: str, has_header: bool
) -> str:
    values = spelled(dialect, staged.fields, format.name)
    if format.name == "jsonl":  # as JSON values, or BigQuery would put INT64 in quotes
        values = [f"TO_JSON({value})" for value in values]
    columns = ", ".join(
        f"{value} AS {dialect.name(f.name)}" for value, f in zip(values, staged.fields, strict=True)
    )
    options = {
        "uri": dialect.text(address),
        "format": dialect.text(format.name.upper().removesuffix("L")),
        "overwrite": "true",
    }
    if format.name == "csv":
        options |= {
            "header": str(has_header).lower(),
            "field_delimiter": dialect.text(format.delimiter),
        }
    if format.gzip or format.name == "parquet":
        options["compression"] = "'GZIP'" if format.gzip else "'SNAPPY'"
    listed = ", ".join(f"{key} = {value}" for key, value in options.items())
    return f"EXPORT DATA OPTIONS ({listed}) AS {in_order(staged, columns)}"


def _gathered(
    store: BucketStore, prefix: str, staged: Staged, format: FileFormat, *, is_sharded: bool
) -> list[Blob]:
    shards = sorted(store.list(prefix), key=lambda blob: blob.path)
    if is_sharded:
        return shards
    instants = {field.name for field in staged.fields if field.type_text == "TIMESTAMP"}
    if format.name == "parquet" and (len(shards) > 1 or instants):
        return [_joined_parquet(store, shards, instants)]
    if format.skip:
        header = [csv_line([field.name for field in staged.fields], format.delimiter).encode()]
        # Gzip members, end to end, are one gzip file.
        shards.insert(0, store.put(draft_path(), gzipped(header) if format.gzip else header))
    return shards if len(shards) == 1 else [store.join(draft_path(), shards)]


def _joined_parquet(store: BucketStore, shards: list[Blob], instants: set[str]) -> Blob:
    """BigQuery writes a TIMESTAMP as a time with no zone, so the `instants` get theirs back."""

    def batches() -> Iterator[pa.RecordBatch]:
        for shard in shards:
            with store.open(shard) as file:
                yield from pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20).iter_batches(
                    8192
                )
            store.delete(shard.path)

    with store.open(shards[0]) as file:
        written = pq.ParquetFile(file).schema_arrow
    schema = pa.schema(
        field.with_type(pa.timestamp("us", "UTC")) if field.name in instants else field
        for field in written
    )
    return store.put(draft_path(), parquet_bytes(schema, (b.cast(schema) for b in batches())))
