"""Tables in BigQuery."""

import math
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from bqfeed.arrow import arrow_schema
from bqfeed.dialect import Dialect
from bqfeed.digest import fingerprint
from bqfeed.embedded.engine import Engine
from bqfeed.errors import ONLY_READS, Error, OutOfMemory, QueryError
from bqfeed.gcp import unload, user_sql
from bqfeed.gcp.clients import Google
from bqfeed.gcp.jobs import Jobs
from bqfeed.gcp.sort_keys import SORT_COLUMN, with_sort_keys
from bqfeed.gcp.staging import Staging, as_sent
from bqfeed.gcp.store import BucketStore
from bqfeed.gcp.tables import Tables, fields_of
from bqfeed.gcp.transaction import BigQueryTransaction
from bqfeed.ports import (
    DRAFTS,
    IN_USE_FOR,
    Blob,
    Estimate,
    Fence,
    FileFormat,
    Glance,
    Parameters,
    Rows,
    Staged,
    View,
)
from bqfeed.schema import Field, Table, TableName, carried
from bqfeed.sqltext.references import references
from bqfeed.sqltext.routines import with_libraries
from bqfeed.sqltext.words import split_last

# A function's disk is its memory, and the libraries take this much before any work is done.
_LIBRARY_BYTES = 176 << 20
# The work is sized for the first. A function gets the second, since its libraries count in full.
DEFAULT_MEMORY, DEPLOYED_MEMORY = 256 << 20, 512 << 20
_ENGINE_SHARE, _SCRATCH_SHARE = 0.8, 0.2
# Up to these, requests that are no job are quicker than a query: for tables, and a ledger's rows.
_MOST_LISTED, _MOST_READ, _MOST_GLANCED = 1000, 40, 3000
_REQUESTS_AT_ONCE = 8
_FENCE = (Field("commits", "INT64"),)
_KINDS = {1: "TABLE", 2: "VIEW", 3: "EXTERNAL"}


class BigQueryWarehouse:
    is_exclusive = _is_read_only = False
    dialect = Dialect()

    def __init__(self, google: Google, store: BucketStore, dataset: str) -> None:
        self._google, self._store, self._dataset = google, store, dataset
        self._environment = environment = google.environment
        spare = (environment.memory or DEFAULT_MEMORY) - _LIBRARY_BYTES
        self._engine_bytes = int(spare * _ENGINE_SHARE)
        self.scratch_bytes: int | None = int(spare * _SCRATCH_SHARE)
        self.rows_worth_a_query = 2000
        self._jobs, self._tables = Jobs(google), Tables(google)
        self._state = self.locate(TableName.parse(f"{environment.state_dataset}.ledger", ""))
        staging = TableName(f"{self._state.dataset}_staging", "", self._state.project)
        self._staging = Staging(self._jobs, self._tables, store, staging)
        self._engine: Engine | None = None
        self._fences: set[str] = set()
        self._depth = 0

    @contextmanager
    def session(
        self,
        labels: Mapping[str, str] | None = None,
        *,
        maximum_bytes_billed: int | None = None,
        deadline: float = math.inf,
    ) -> Iterator[None]:
        jobs, google, staging = self._jobs, self._google, self._staging
        outer = jobs.labels, jobs.maximum_bytes_billed, google.deadline, staging.cleanup
        jobs.labels = {**jobs.labels, **(labels or {})}
        jobs.maximum_bytes_billed = maximum_bytes_billed or jobs.maximum_bytes_billed
        google.deadline, staging.cleanup = min(deadline, google.deadline), ExitStack()
        self._depth += 1
        try:
            with staging.cleanup:
                yield
        except OutOfMemory as error:
            raise Error(error.message, hint=error.hint) from error
        finally:
            jobs.labels, jobs.maximum_bytes_billed, google.deadline, staging.cleanup = outer
            self._depth -= 1
            if not self._depth:
                self._fences.clear()
                self._tables.forget()
                self.pause()

    def open_ahead(self) -> None:
        pass

    def pause(self) -> None:
        if engine := self._engine:
            self._engine = None
            engine.close()

    @property
    def billed(self) -> int:
        return self._jobs.billed

    def purge(self) -> None:
        """What is newer may be in use. It goes when its work ends, or expires."""
        long_ago = time.time() - IN_USE_FOR
        for table in self.tables(self._staging.dataset):
            if table.modified < long_ago * 1e6:
                self._tables.drop(table.name)
        for blob in list(self._store.list(DRAFTS)):
            if blob.modified < long_ago:
                self._store.delete(blob.path)

    def head(self, table: Table, count: int) -> Rows:
        return self._jobs.listed(str(table.name), count)

    def engine(self) -> Engine:
        if self._engine is None:
            self._engine = Engine(
                None, memory=self._engine_bytes, spill=Path(tempfile.gettempdir()) / "bqfeed-spill"
            )
        return self._engine

    def locate(self, name: TableName) -> TableName:
        if name.project:
            return name
        project, _, dataset = self._environment.datasets.get(name.dataset, name.dataset).rpartition(
            "."
        )
        return TableName(dataset, name.table, project or self._environment.project)

    def table(self, name: TableName) -> Table | None:
        return self._tables.get(name)

    def tables(self, prefix: TableName) -> Sequence[Table]:
        if not self._tables.has_dataset(prefix):
            return []
        names = self._tables.names(prefix, _MOST_LISTED)
        if names is not None and len(names) <= _MOST_READ:
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                return [table for table in pool.map(self._tables.get, names) if table]
        return self.tables_by_query(prefix)

    def tables_by_query(self, prefix: TableName) -> Sequence[Table]:
        # tables.list gives neither the time of the last write nor the rows. This reads no bytes.
        listing = self.dialect.table(TableName(prefix.dataset, "__TABLES__", prefix.project))
        found: list[Any] = self.select(f"""
            SELECT table_id, type, creation_time, last_modified_time, row_count FROM {listing}
            WHERE STARTS_WITH(table_id, {self.dialect.text(prefix.table)})""")
        return [
            Table(
                TableName(prefix.dataset, name, prefix.project),
                kind=_KINDS.get(kind, "TABLE"),
                identity=str(created),
                modified=modified * 1000,
                rows=rows or 0,
            )
            for name, kind, created, modified, rows in found
        ]

    def view(self, name: TableName) -> View | None:
        found = self._tables.resource(name)
        sql = found and (found.view_query or found.mview_query)
        return View(sql, name.dataset) if sql else None

    def select(self, select: str) -> list[tuple[object, ...]]:
        return list(self.each_row(select))

    def each_row(self, select: str) -> Iterator[tuple[object, ...]]:
        return self._jobs.rows(self._jobs.query(select))

    def read(self, select: str) -> Rows:
        return self._jobs.stream(self._jobs.query(select))

    @property
    def _default_dataset(self) -> str:
        default = self.locate(TableName(self._dataset, ""))
        return f"{default.project}.{default.dataset}"

    def _prepared(self, sql: str, parameters: Parameters) -> tuple[str, dict[str, Any]]:
        settings = {
            "query_parameters": user_sql.bound(sql, parameters),
            "default_dataset": self._default_dataset,
        }
        sql = with_libraries(sql, self._store.address)
        return user_sql.with_datasets(sql, self._environment.datasets), settings

    def only_read(self) -> None:
        self._is_read_only = True

    def interrupt(self) -> None:
        self._jobs.is_interrupted = True

    def apart(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _check_only_reads(self, sql: str, parameters: Parameters) -> None:
        """BigQuery says no more of a script than that it is one."""
        sql, settings = self._prepared(sql, parameters)
        kind = self._jobs.query(sql, dry_run=True, **settings).statement_type
        if kind != "SELECT":
            raise QueryError(
                ONLY_READS, hint="On BigQuery it takes one query." * (kind == "SCRIPT")
            )

    def query(self, sql: str, parameters: Parameters, *, work: str = "") -> Rows:
        if self._is_read_only:
            self._check_only_reads(sql, parameters)
        for name in references(sql).created:
            self._tables.ensure_dataset(self.locate(TableName.parse(name, self._dataset)))
        sql, settings = self._prepared(sql, parameters)
        own = work and fingerprint(
            self._state, work, sql, {k: str(v) for k, v in parameters.items()}
        )
        job = self._jobs.query(sql, self._jobs.id_for(own), **settings)
        return (
            self._jobs.stream(job)
            if job.statement_type in ("SELECT", "SCRIPT")
            else Rows((), iter(()))
        )

    def estimate(self, sql: str, parameters: Parameters) -> Estimate:
        sql, settings = self._prepared(sql, parameters)
        job = self._jobs.query(sql, dry_run=True, **settings)
        return Estimate(fields_of(job.schema), job.total_bytes_processed or 0)

    def expression(self, sql: str, fields: Sequence[Field], parameters: Parameters) -> str:
        sql = user_sql.with_datasets(sql, self._environment.datasets)
        if references(sql).read:
            self._jobs.default_dataset = self._default_dataset
        # It may end in a comment, so the bracket goes on a new line.
        return f"({user_sql.with_literals(sql, parameters)}\n)"

    def stage(
        self,
        selects: Iterable[str],
        fields: Sequence[Field],
        *,
        fills: TableName | None = None,
        ordered: bool = False,
        size: int = 0,
        only_file: int | None = None,
        varied: Collection[str] = (),
    ) -> Staged:
        engine = self.engine()
        columns = engine.dialect.reshaped(fields, map(as_sent, fields))
        batches = chain.from_iterable(
            engine.read(f"SELECT {columns} FROM ({select})").batches for select in selects
        )
        return self._staging.from_batches(batches, fields, ordered=ordered)

    def stage_select(self, select: str) -> Staged:
        # What it reads is staged, and never changes.
        table = self._staging.table(
            fingerprint(select),
            lambda job_id, name: self._jobs.query(select, job_id, destination=str(name)),
        )
        return Staged(self.dialect.table(table.name), table.fields, table.rows, table.size)

    def stage_query(
        self,
        sql: str,
        parameters: Parameters,
        *,
        work: str = "",
        fills: TableName | None = None,
        lazy: bool = False,
    ) -> Staged:
        sql, settings = self._prepared(sql, parameters)
        before, query = split_last(sql)
        query, keys = with_sort_keys(query) if lazy else (query, [])

        jobs = []

        def run(job_id: str, name: TableName) -> None:
            if before:  # a script can have no destination
                script = f"{before} CREATE TABLE {self.dialect.table(name)} AS {query}"
                self._jobs.query(script, job_id, **settings)
            else:
                jobs.append(self._jobs.query(query, job_id, destination=str(name), **settings))

        table = self._staging.table(
            work and fingerprint(work, sql, {k: str(v) for k, v in parameters.items()}), run
        )
        fields = tuple(field for field in table.fields if not field.name.startswith(SORT_COLUMN))
        if not fields:
            raise QueryError("The SQL gives no rows.", hint="End it with a query.")
        sort_keys = tuple(
            (self.dialect.name(fields[key - 1].name) if isinstance(key, int) else key, way)
            for key, way in keys
        )
        staged = Staged(
            self.dialect.table(table.name), fields, table.rows, table.size, sort_keys=sort_keys
        )
        if lazy and not keys:  # an extract job may then take the rows, for nothing
            staged = replace(staged, table=table.name)
        if fills or not self._is_few(table) or (keys and not jobs):
            return staged
        # A query's own result comes in its order, and a table's rows in any.
        rows = self._jobs.stream(jobs[0]) if keys else self.head(table, table.rows)
        at_hand = pa.Table.from_batches(rows.batches).select(range(len(fields)))
        return replace(staged, at_hand=at_hand.cast(arrow_schema(fields)))

    def _is_few(self, table: Table) -> bool:
        is_plain = all(
            as_sent(carried(f)) == f and not (f.repeated or f.fields) for f in table.fields
        )
        return is_plain and 0 < table.rows <= self.rows_worth_a_query and table.size <= 1 << 20

    def as_staged(self, table: Table) -> Staged | None:
        is_plain = table.kind == "TABLE" and not (table.is_streamed or table.filtered_by)
        staged = Staged(
            self.dialect.table(table.name), table.fields, table.rows, table.size, table=table.name
        )
        return staged if is_plain and table.rows and not self._is_small(staged) else None

    def stage_file(self, blob: Blob, format: FileFormat, fields: Sequence[Field]) -> Staged | None:
        return self._staging.from_file(blob, format, fields)

    def unload(
        self, staged: Staged, format: FileFormat, *, is_sharded: bool
    ) -> tuple[list[Blob], int]:
        assert staged.rows is not None
        if self._is_small(staged) or not staged.rows:
            return [unload.through_engine(self, self._store, staged, format)], staged.rows
        blobs = unload.by_export(
            self, self._jobs, self._store, staged, format, is_sharded=is_sharded
        )
        return blobs, staged.rows

    def _is_small(self, staged: Staged) -> bool:
        return staged.size <= (self.scratch_bytes or 0) // 4

    def _fence_table(self, key: str) -> TableName:
        return TableName(self._state.dataset, f"fence_{key}", self._state.project)

    def glance(self, table: Table, fences: Collection[str]) -> Glance | None:
        if table.rows > _MOST_GLANCED:
            return None

        def count(key: str) -> int:
            self.fence(key)
            if not (rows := self._jobs.all_rows(Table(self._fence_table(key), _FENCE), 2)):
                raise Error(f"{self._fence_table(key)} has lost its one row.", hint="Drop it.")
            return int(rows[0][0])

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            commits = dict(zip(fences, pool.map(count, fences), strict=True))
        rows = self._jobs.all_rows(table, _MOST_GLANCED)
        return None if rows is None else Glance(commits, rows)

    def fence(self, key: str) -> str:
        name = self._fence_table(key)
        table = self.dialect.table(name)
        if key not in self._fences and not self._tables.get(name):
            try:
                # Made with its row in one statement, so that it never has none, or two.
                self._jobs.query(f"CREATE TABLE IF NOT EXISTS {table} AS SELECT 0 AS commits")
            except QueryError:
                if not self._tables.get(name):
                    raise
        self._fences.add(key)
        # With no row, the fence would let everyone pass.
        lost = self.dialect.text(f"{name} has lost its one row. Drop it.")
        return f"(SELECT IF(COUNT(*) = 1, MAX(commits), ERROR({lost})) FROM {table})"

    @contextmanager
    def transaction(self, fence: Fence | None = None) -> Iterator[BigQueryTransaction]:
        table = self._fence_table(fence.key) if fence else None
        transaction = BigQueryTransaction(
            self._jobs, self._tables, self._staging, self._store, table, fence
        )
        yield transaction
        transaction.commit()
