"""Staged rows to files: many by BigQuery's own export, and few as the laptop writes them."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from bqfeed.arrow import arrow_schema
from bqfeed.columns.conversion import carried
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.unload import copy_to
from bqfeed.exporting.files import gzipped, in_order
from bqfeed.exporting.parquet import parquet_bytes
from bqfeed.gcp.jobs import Jobs
from bqfeed.gcp.store import BucketStore
from bqfeed.ports import Blob, FileFormat, Staged, draft_path
from bqfeed.spelling import csv_line, spelled

if TYPE_CHECKING:
    from bqfeed.gcp.warehouse import BigQueryWarehouse


def through_engine(
    warehouse: BigQueryWarehouse, store: BucketStore, staged: Staged, format: FileFormat
) -> Blob:
    dialect, engine = warehouse.dialect, warehouse.engine()
    fields = [carried(field) for field in staged.fields]
    rows = warehouse.read(in_order(staged, dialect.reshaped(staged.fields, fields)))
    schema = arrow_schema(fields)
    table = pa.Table.from_batches([batch.cast(schema) for batch in rows.batches], schema)
    typed = ", ".join(
        f"CAST({DUCKDB.name(f.name)} AS {DUCKDB.type(f)}) AS {DUCKDB.name(f.name)}" for f in fields
    )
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
    dialect, prefix = warehouse.dialect, f"{draft_path()}-"
    values = spelled(dialect, staged.fields, format.name)
    if format.name == "jsonl":  # as JSON values, or BigQuery would put INT64 in quotes
        values = [f"TO_JSON({value})" for value in values]
    columns = ", ".join(
        f"{value} AS {dialect.name(f.name)}" for value, f in zip(values, staged.fields, strict=True)
    )
    options = {
        "uri": dialect.text(f"{store.address(prefix)}*"),
        "format": dialect.text(format.name.upper().removesuffix("L")),
        "overwrite": "true",
    }
    if format.name == "csv":
        options |= {
            "header": str(bool(format.skip and is_sharded)).lower(),
            "field_delimiter": dialect.text(format.delimiter),
        }
    if format.gzip or format.name == "parquet":
        options["compression"] = "'GZIP'" if format.gzip else "'SNAPPY'"
    jobs.query(
        f"EXPORT DATA OPTIONS ({', '.join(f'{key} = {value}' for key, value in options.items())})"
        f" AS {in_order(staged, columns)}"
    )
    shards = sorted(store.list(prefix), key=lambda blob: blob.path)
    if is_sharded:
        return shards
    if format.name == "parquet" and len(shards) > 1:
        return [_joined_parquet(store, shards)]
    if format.skip:
        header = [csv_line([field.name for field in staged.fields], format.delimiter).encode()]
        # Gzip members, end to end, are one gzip file.
        shards.insert(0, store.put(draft_path(), gzipped(header) if format.gzip else header))
    return shards if len(shards) == 1 else [store.join(draft_path(), shards)]


def _joined_parquet(store: BucketStore, shards: list[Blob]) -> Blob:
    def batches() -> Iterator[pa.RecordBatch]:
        for shard in shards:
            with store.open(shard) as file:
                yield from pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20).iter_batches(
                    8192
                )
            store.delete(shard.path)

    with store.open(shards[0]) as file:
        schema = pq.ParquetFile(file).schema_arrow
    return store.put(draft_path(), parquet_bytes(schema, batches()))
