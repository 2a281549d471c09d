"""A DuckDB connection with bqfeed's settings and errors."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bqfeed.embedded import core, instances
from bqfeed.embedded.dialect import DATABASE, DUCKDB
from bqfeed.embedded.failures import gist_of, reporting_errors
from bqfeed.embedded.types import field_of
from bqfeed.errors import Error, QueryError
from bqfeed.ports import Rows
from bqfeed.schema import Field, carried

if TYPE_CHECKING:
    from concurrent.futures import Future

    import pyarrow as pa

# With the interpreter and the libraries, this keeps a load under 256 MiB.
DEFAULT_MEMORY = 128 << 20
_MEMORY_PER_THREAD = 48 << 20
_MEMORY_PER_COLUMN = 400 << 10
_ARROW_MEMORY = 40 << 20
_JSON_BUFFER = 32 << 20
_LEAST_MEMORY = 48 << 20
_LEAST_CHANGE = 8 << 20
_BATCH_ROWS = 16_384
# Only a full group is packed by the thread that read it. The usual size is four times this, which
# leaves a load of 200,000 rows to be packed by one.
_ROWS_IN_GROUP = 30_720


class _Lent:
    """DuckDB keeps what it was shown until its transaction ends. Through this, it keeps no rows."""

    def __init__(self, rows: pa.Table | pa.RecordBatchReader) -> None:
        self.rows = rows

    def __arrow_c_schema__(self) -> object:
        return self.rows.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.rows.__arrow_c_stream__(requested_schema)


class Engine:
    dialect = DUCKDB

    def __init__(
        self, database: Path | None, *, memory: int, spill: Path, is_read_only: bool = False
    ) -> None:
        self.after_statement: Callable[[], None] = lambda: None
        self._memory, self._is_interrupted = memory, False
        self._least = min(memory, _LEAST_MEMORY)
        self._adjustments: dict[str, int] = {}
        self._looked_up: dict[str, list[tuple[Any, ...]]] = {}
        self._threads = max(2, min(os.cpu_count() or 2, memory // _MEMORY_PER_THREAD))
        self._functions: set[str] = set()
        attach = (
            attaching(database, DATABASE, is_read_only=is_read_only)
            if database
            else f"ATTACH ':memory:' AS {DATABASE}"
        )
        with reporting_errors():
            self._instance: core.Connection | None = instances.take(self._threads)
            self.connection = self._instance.cursor()
        # Every setting that an engine ever changes is here, since another may have gone before.
        self.execute(f"""
            SET memory_limit = '{memory}B'; SET threads = {self._threads};
            SET temp_directory = {DUCKDB.text(str(spill))};
            SET preserve_insertion_order = true; SET max_vacuum_tasks = 0;
            {attach}; USE {DATABASE};
            SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET enable_progress_bar = false""")

    def allow(self, memory: int) -> None:
        self._memory = memory
        limit = max(memory + sum(self._adjustments.values()), self._least)
        self.execute(f"SET memory_limit = '{limit}B'")

    def adjust_memory(self, reason: str, change: int) -> None:
        """Allow more, or leave some to the rest of the process. Each reason counts once."""
        if abs(change) > max(abs(self._adjustments.get(reason, 0)), _LEAST_CHANGE):
            self._adjustments[reason] = change
            self.allow(self._memory)

    def prepare_for_arrow(self) -> None:
        core.complete()
        self.adjust_memory("Arrow", -_ARROW_MEMORY)

    def allow_json_scans(self) -> None:
        """Each thread claims a large buffer, of which small files touch little."""
        if self._least < (least := _JSON_BUFFER * (self._threads + 1)):
            self._least = least
            self.allow(self._memory)

    def allow_repacking(self) -> None:
        """For when deleted rows waste a table's room. Unasked, DuckDB would also unpack and pack
        again the rows of each large write, only to fill its last row groups."""
        self.execute("RESET max_vacuum_tasks")

    def count_progress(self) -> None:
        self.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")

    def progress(self) -> float:
        """How much of the running query is done, from 0 to 1. Any thread may ask."""
        return max(self.connection.query_progress(), 0) / 100

    def interrupt(self) -> None:
        """Any thread may call it."""
        self._is_interrupted = True
        with suppress(core.Error):  # it has been closed
            self.connection.interrupt()

    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        self._looked_up.clear()
        return self._answer(sql)

    def look_up(self, select: str) -> list[tuple[Any, ...]]:
        """For a query about the tables. The answer is kept until the next `execute`."""
        if select not in self._looked_up:
            self._looked_up[select] = self._answer(select)
        return self._looked_up[select]

    def _answer(self, sql: str) -> list[tuple[Any, ...]]:
        # A script's loop is mostly between statements, where DuckDB hears nothing.
        if self._is_interrupted:
            self._is_interrupted = False
            raise KeyboardInterrupt
        with reporting_errors():
            rows = self.connection.execute(sql).fetchall()
        self.after_statement()
        return rows

    def each_row(self, sql: str) -> Iterator[tuple[Any, ...]]:
        with reporting_errors():
            result = self.connection.execute(sql)
            while rows := result.fetchmany(2048):
                yield from rows

    def columns_of(self, table: str) -> tuple[Field, ...]:
        with reporting_errors():
            result = self.connection.execute(f"FROM {table} LIMIT 0")
            columns, _ = result.description, result.fetchall()
        return tuple(field_of(name, type) for name, type, *_ in columns)

    def describe(self, select: str) -> tuple[Field, ...]:
        core.complete()
        with reporting_errors():
            relation = self.connection.sql(select)
            return tuple(map(field_of, relation.columns, relation.types))

    def read(self, select: str) -> Rows:
        from concurrent.futures import ThreadPoolExecutor

        self.prepare_for_arrow()
        fields = self.describe(select)
        has_carried = any(carried(field) != field for field in fields)
        if has_carried:
            select = _as_carried(select, fields)

        def batches() -> Generator[pa.RecordBatch]:
            with reporting_errors(), ThreadPoolExecutor(1) as thread:
                start = self.connection.sql(select).to_arrow_reader
                reader = self._awaited(thread.submit(start, _BATCH_ROWS))
                try:
                    with closing(reader):
                        while (
                            batch := self._awaited(thread.submit(next, reader, None))
                        ) is not None:
                            yield _as_declared(batch, fields) if has_carried else batch
                except OSError as error:  # how Arrow passes on a failure in mid-stream
                    if self._is_interrupted:
                        raise KeyboardInterrupt from None
                    raise QueryError(gist_of(error)) from error

        return Rows(fields, batches())

    def _awaited(self, work: Future[Any]) -> Any:
        """A thread that waits for Arrow's next batch hears no Ctrl+C, so another waits for it."""
        try:
            return work.result()
        finally:
            while not work.done():
                self.connection.interrupt()
                with suppress(TimeoutError):
                    work.exception(0.1)

    @contextmanager
    def view(self, name: str, rows: pa.Table | pa.RecordBatchReader) -> Iterator[str]:
        """Let queries read Arrow rows under a name."""
        self.prepare_for_arrow()
        lent = _Lent(rows)
        with reporting_errors():
            self.connection.register(name, lent)
        try:
            yield self.dialect.name(name)
        finally:
            del lent.rows
            # After a failure DuckDB takes no more statements until the transaction has ended.
            with suppress(core.Error):
                self.connection.unregister(name)

    @contextmanager
    def streamed(
        self, name: str, schema: pa.Schema, batches: Iterator[pa.RecordBatch]
    ) -> Iterator[str]:
        """A view that can be read once. What the batches raise is raised when the block ends,
        since the engine would pass on only its text."""
        import pyarrow as pa

        failures: list[Error] = []

        def until_failure() -> Iterator[pa.RecordBatch]:
            try:
                yield from batches
            except Error as error:
                failures.append(error)

        with self.view(name, pa.RecordBatchReader.from_batches(schema, until_failure())) as view:
            yield view
        if failures:
            raise failures[0]

    def add_function(
        self, name: str, function: Callable[..., pa.Array], parameters: Sequence[str], result: str
    ) -> None:
        """Let queries call it, with whole columns of these types. Once is enough for a name."""
        if name not in self._functions:
            self._functions.add(name)
            self.prepare_for_arrow()
            with reporting_errors():
                *types, returned = map(self.connection.sqltype, (*parameters, result))
                self.connection.create_function(  # type: ignore[call-overload]
                    name, function, types, returned, type="arrow", null_handling="special"
                )

    @contextmanager
    def in_any_order(self) -> Iterator[None]:
        """Without an ORDER BY to keep, a large result need not wait in memory for its turn."""
        self.execute("SET preserve_insertion_order = false")
        try:
            yield
        finally:
            self.execute("SET preserve_insertion_order = true")

    @contextmanager
    def with_room_for(self, columns: int) -> Iterator[None]:
        """Use only as many threads as can each hold rows this wide."""
        threads = max(1, self._memory // (_MEMORY_PER_COLUMN * max(columns, 1)))
        if threads >= self._threads:
            yield
            return
        self.execute(f"SET threads = {threads}")
        try:
            yield
        finally:
            self.execute(f"SET threads = {self._threads}")

    def close(self) -> None:
        """A second call does nothing: the instance may be another engine's by then."""
        instance, self._instance = self._instance, None
        with reporting_errors():
            self.connection.close()
            if instance and self._functions:  # they go only with it
                instance.close()
            elif instance:
                instances.give_back(instance)


def attaching(database: Path, name: str, *, is_read_only: bool = False) -> str:
    # DuckDB reads the one as the start of a query, and the other as a slash.
    if marks := {"?", "\\"} & {*"".join(database.parts[1:])}:
        message = f"The warehouse cannot be kept under a path with {min(marks)} in it: {database}"
        raise Error(message, hint="Rename that folder, or move the project.")
    options = f"READ_ONLY {is_read_only}, ROW_GROUP_SIZE {_ROWS_IN_GROUP}"
    return f"ATTACH {DUCKDB.text(str(database))} AS {name} ({options})"


def _as_carried(select: str, fields: Sequence[Field]) -> str:
    # By position, since a result may repeat a name.
    names = [f"c{number}" for number in range(len(fields))]
    values = map(DUCKDB.reshape, names, fields, map(carried, fields))
    return f"SELECT {', '.join(values)} FROM ({select}) AS _rows({', '.join(names)})"


def _as_declared(batch: pa.RecordBatch, fields: Sequence[Field]) -> pa.RecordBatch:
    import pyarrow as pa

    from bqfeed.arrow import arrow_type

    # Unchecked, because the greatest values have one digit more than Arrow declares.
    columns = [
        column if carried(field) == field else column.cast(arrow_type(field), safe=False)
        for column, field in zip(batch.columns, fields, strict=True)
    ]
    return pa.record_batch(columns, [field.name for field in fields])
