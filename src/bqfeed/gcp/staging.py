"""Rows on their way into or out of BigQuery, in tables that go when the work ends, or expire."""

import datetime as dt
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from google.cloud import bigquery
from msgspec.structs import replace

from bqfeed.arrow import arrow_schema
from bqfeed.dialect import Dialect
from bqfeed.digest import fingerprint
from bqfeed.errors import Conflict, Error, TransientError
from bqfeed.exporting.parquet import parquet_bytes
from bqfeed.gcp.jobs import Jobs, new_id
from bqfeed.gcp.store import BucketStore
from bqfeed.gcp.tables import SOURCE_FORMATS, Tables, api_fields
from bqfeed.ports import FILE, Blob, FileFormat, Staged, draft_path
from bqfeed.schema import Field, Table, TableName

_EXPIRY = dt.timedelta(days=1)
# How many earlier jobs for the same work are looked at before one is started under a fresh id.
_ATTEMPTS = 3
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

    def _discard(self, remove: Callable[[], None]) -> None:
        def quietly() -> None:
            with suppress(Error):  # it expires
                remove()

        self.cleanup.callback(quietly)

    def table(self, work: str, run_job: Callable[[str, TableName], object]) -> Table:
        """A table that a job of its own name fills.

        `work` names everything that its rows depend on. A worker that comes back, or a second
        one, then takes up the first one's job and does not start another.
        """
        job_id = next(self._usable_ids(work))
        name = self._name(job_id)
        run_job(job_id, name)
        self._discard(lambda: self._tables.drop(name))
        if (table := self._tables.get(name)) is None:
            raise Conflict("Another worker finished the same work first.")
        return table

    def _usable_ids(self, work: str) -> Iterator[str]:
        for attempt in range(_ATTEMPTS if work else 0):
            job_id = f"bqfeed_{fingerprint(self.dataset, work)}_{attempt}"
            job = self._jobs.find(job_id)
            if (
                job is None
                or job.state != "DONE"
                or (not job.error_result and self._tables.get(self._name(job_id)))
            ):
                yield job_id
        yield new_id()

    def from_batches(
        self, batches: Iterable[pa.RecordBatch], fields: Sequence[Field], *, ordered: bool = False
    ) -> Staged:
        """One Parquet file, streamed to the bucket, and one load job. See `as_sent`."""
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

        blob = self._store.put(draft_path(), parquet_bytes(schema, numbered()))
        try:
            table = self.table(
                "", lambda job_id, name: self._load(blob, FileFormat("parquet"), sent, job_id, name)
            )
        finally:
            with suppress(Error):
                self._store.delete(blob.path)
        columns = [
            f"{_DIALECT.reshape(old.name, old, new)} AS {_DIALECT.name(new.name)}"
            for old, new in zip(sent, fields, strict=False)
        ]
        rows = f"(SELECT {', '.join(columns + [_ROW] * ordered)} FROM {_DIALECT.table(table.name)})"
        return Staged(
            rows, tuple(fields), counts.total(), order=_ROW * ordered, counts=dict(counts)
        )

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
        if self._store.stat(blob.path) != blob:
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
                "allow_quoted_newlines": True,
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
