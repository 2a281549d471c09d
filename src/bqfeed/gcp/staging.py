"""Rows on their way into or out of BigQuery, in tables that go when the work ends, or expire."""

import datetime as dt
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from google.cloud import bigquery
from msgspec.structs import replace

from bqfeed.arrow import arrow_schema
from bqfeed.dialect import Dialect
from bqfeed.digest import fingerprint
from bqfeed.errors import Conflict, Error, TransientError
from bqfeed.exporting.parquet import parquet_bytes
from bqfeed.gcp.jobs import Jobs
from bqfeed.gcp.store import BucketStore
from bqfeed.gcp.tables import SOURCE_FORMATS, Tables, api_fields
from bqfeed.ports import FILE, Blob, FileFormat, Staged, draft_path
from bqfeed.schema import Field, Table, TableName

_EXPIRY = dt.timedelta(days=1)
# So little goes with the statement that reads it, and needs no load job.
_MOST_INLINE_BYTES, _MOST_INLINE_COLUMNS = 1 << 20, 100
_ROW = "_bqfeed_row"
_DIALECT = Dialect()


class Staging:
    def __init__(self, jobs: Jobs, tables: Tables, store: BucketStore, dataset: TableName) -> None:
        self._jobs, self._tables, self._store = jobs, tables, store
        self.dataset = dataset
        # What the innermost session is to remove.
        self.cleanup = ExitStack()

    def _name(self, job_id: str) -> TableName:
        self._tables.ensure_dataset(self.dataset, expiry=_EXPIRY)
        return TableName(self.dataset.dataset, job_id, self.dataset.project)

    def _discard(self, remove: Callable[[], object], *, is_reusable: bool = False) -> None:
        def leave(_: object, failure: BaseException | None, __: object) -> None:
            # The next try takes up what this one had finished. Either way, it expires.
            is_put_off = isinstance(failure, TransientError) and not isinstance(failure, Conflict)
            if not (is_reusable and is_put_off):
                with suppress(Error):
                    remove()

        self.cleanup.push(leave)

    def table(self, work: str, run_job: Callable[[str, TableName], object]) -> Table:
        """A table that a job of its own name fills.

        `work` names everything that its rows depend on. A worker that comes back, or a second
        one, then takes up the first one's job and does not start another.
        """
        own = work and fingerprint(self.dataset, work)
        job_id = self._jobs.id_for(own, lambda id: bool(self._tables.get(self._name(id))))
        name = self._name(job_id)
        run_job(job_id, name)
        self._discard(lambda: self._tables.drop(name), is_reusable=bool(work))
        if (table := self._tables.get(name)) is None:
            raise Conflict("Another worker finished the same work first.")
        return table

    def from_batches(
        self, batches: Iterable[pa.RecordBatch], fields: Sequence[Field], *, ordered: bool = False
    ) -> Staged:
        """As a parameter; or as one Parquet file and one load job. See `as_sent`."""
        # A load job does not take every name that a column can have.
        sent = [replace(as_sent(field), name=f"c{number}") for number, field in enumerate(fields)]
        sent += [Field(_ROW, "INT64")] * ordered
        schema, counts = arrow_schema(sent), Counter[int]()
        names = [field.name for field in fields]

        def numbered() -> Iterator[pa.RecordBatch]:
            for batch in batches:
                columns = [
                    *batch.columns,
                    *([pa.arange(counts.total(), counts.total() + len(batch))] * ordered),
                ]
                tally = (
                    pc.value_counts(batch.column(names.index(FILE))).to_pylist()
                    if FILE in names
                    else [{"values": 0, "counts": len(batch)}]
                )
                counts.update({entry["values"]: entry["counts"] for entry in tally})
                yield pa.record_batch(columns, schema.names).cast(schema)

        rest, first, size = numbered(), list[pa.RecordBatch](), 0
        while size <= _MOST_INLINE_BYTES and (batch := next(rest, None)) is not None:
            first.append(batch)
            size += batch.nbytes
        whole = pa.Table.from_batches(first, schema) if size <= _MOST_INLINE_BYTES else None
        source = self._inline(whole, sent) or self._loaded(schema, chain(first, rest), sent)
        columns = [
            f"{_DIALECT.reshape(old.name, old, new)} AS {_DIALECT.name(new.name)}"
            for old, new in zip(sent, fields, strict=False)
        ]
        rows = f"(SELECT {', '.join(columns + [_ROW] * ordered)} FROM {source})"
        at_hand = None if whole is None else whole.select(range(len(names))).rename_columns(names)
        return Staged(
            rows,
            tuple(fields),
            counts.total(),
            order=_ROW * ordered,
            counts=dict(counts),
            at_hand=at_hand,
        )

    def _inline(self, table: pa.Table | None, fields: Sequence[Field]) -> str:
        is_nested = any(field.repeated or field.fields for field in fields)
        if table is None or is_nested or len(fields) > _MOST_INLINE_COLUMNS:
            return ""
        texts = (column.cast(pa.string()).to_pylist() for column in table.columns)
        text = msgspec.json.encode(list(zip(*texts, strict=True))).decode()
        return self.as_parameter(text, fields) if len(text) <= _MOST_INLINE_BYTES else ""

    def as_parameter(self, rows: str, fields: Sequence[Field]) -> str:
        """What stands after FROM for a JSON array of rows, each an array of scalars."""
        name = f"rows_{os.urandom(6).hex()}"
        self._jobs.texts[name] = rows
        self._discard(lambda: self._jobs.texts.pop(name))
        cells = (
            _DIALECT.cast(f"JSON_VALUE(cells, '$[{at}]')", f.type) + f" AS {_DIALECT.name(f.name)}"
            for at, f in enumerate(fields)
        )
        return f"(SELECT {', '.join(cells)} FROM UNNEST(JSON_QUERY_ARRAY(@{name})) AS cells)"

    def _loaded(
        self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], fields: Sequence[Field]
    ) -> str:
        blob, format = (
            self._store.put(draft_path(), parquet_bytes(schema, batches)),
            FileFormat("parquet"),
        )
        try:
            table = self.table(
                "", lambda job_id, name: self._load(blob, format, fields, job_id, name)
            )
        finally:
            with suppress(Error):
                self._store.delete(blob.path)
        return _DIALECT.table(table.name)

    def from_file(self, blob: Blob, format: FileFormat, fields: Sequence[Field]) -> Staged | None:
        address = self._store.address(blob.path)
        if "*" in address or "//" in address.removeprefix("gs://"):
            return None
        table = None
        try:
            work = fingerprint(address, blob.version, format, fields)
            table = self.table(
                work, lambda job_id, name: self._load(blob, format, fields, job_id, name)
            )
        except Error as error:
            # A fault in the file is for the embedded reader to name, with its line.
            if isinstance(error, TransientError) or error.hint:
                raise
        # A load job reads whichever version is there, and cannot be told which.
        if not blob.is_same(self._store.stat(blob.path)):
            raise Conflict(f"{blob.path} was overwritten while it was being loaded.")
        return Staged(_DIALECT.table(table.name), table.fields, table.rows) if table else None

    def _load(
        self, blob: Blob, format: FileFormat, fields: Sequence[Field], job_id: str, name: TableName
    ) -> None:
        lists = bigquery.ParquetOptions.from_api_repr({"enableListInference": True})
        settings: dict[str, dict[str, Any]] = {
            "csv": {
                "field_delimiter": format.delimiter,
                "skip_leading_rows": format.skip,
                # With this a file is read by one worker, and may have 4 GB.
                "allow_quoted_newlines": bool(format.quote),
                "quote_character": format.quote,
                "max_bad_records": format.ragged_rows,
            },
            "parquet": {"parquet_options": lists},
            "avro": {"use_avro_logical_types": True},
        }
        self._jobs.load(
            self._store.address(blob.path),
            str(name),
            job_id,
            source_format=SOURCE_FORMATS[format.name],
            schema=api_fields(fields),
            write_disposition="WRITE_TRUNCATE",
            **settings.get(format.name, {}),
        )


def as_sent(field: Field) -> Field:
    """A load job takes no JSON from Parquet, so it goes as text, and so do bytes."""
    return field.with_scalars({"JSON": "STRING", "BYTES": "STRING"})
