"""Tables in one DuckDB file."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bqfeed.embedded.catalog import STAGING_PREFIX, Catalog
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import DEFAULT_MEMORY, Engine
from bqfeed.errors import Error, OutOfMemory, QueryError
from bqfeed.local.database import Database
from bqfeed.local.packing import columns_for
from bqfeed.local.transaction import LocalTransaction, atomically
from bqfeed.ports import (
    FILE,
    Blob,
    Estimate,
    Fence,
    FileFormat,
    Glance,
    Parameters,
    Rows,
    Staged,
    Store,
    View,
    draft_path,
)
from bqfeed.report import Observer
from bqfeed.schema import Field, Table, TableName, find

if TYPE_CHECKING:
    from bqfeed.dialect import Dialect
    from bqfeed.googlesql import Translator

# Work that cannot spill gets four times the memory on each new try, up to this.
_MOST_MEMORY = 8 << 30
# A table has no order, but people who look at a small one expect their file's.
# To keep the order of rows takes twice as long.
_MOST_BYTES_IN_ORDER = 1 << 20
_ROW = "_bqfeed_row"


class LocalWarehouse:
    dialect: Dialect = DUCKDB
    scratch_bytes: int | None = None
    rows_worth_a_query = 500
    is_exclusive = True
    billed = None

    def __init__(
        self,
        folder: Path,
        store: Store,
        *,
        dataset: str,
        memory: int | None,
        observer: Observer,
        has_table_triggers: bool,
    ) -> None:
        self._folder = folder
        self._store = store
        self._dataset = dataset
        self._is_elastic = memory is None
        allowance = DEFAULT_MEMORY if memory is None else memory - DEFAULT_MEMORY
        self._database = Database(
            folder, allowance, observer, has_table_triggers=has_table_triggers
        )
        self._sessions: list[ExitStack] = []
        self._is_read_only = False
        self._ready: dict[str, TableName] = {}

    @contextmanager
    def session(
        self,
        labels: Mapping[str, str] | None = None,
        *,
        maximum_bytes_billed: int | None = None,
        deadline: float = math.inf,
    ) -> Iterator[None]:
        self._sessions.append(ExitStack())
        try:
            with self._sessions[-1]:
                yield
        except OutOfMemory as error:
            if not self._is_elastic or self._database.memory >= _MOST_MEMORY:
                raise Error(error.message, hint=error.hint) from error
            self._database.memory *= 4
            self._database.allow(self._database.memory)
            raise
        finally:
            self._sessions.pop()
            if not self._sessions:
                self.pause()

    def only_read(self) -> None:
        self._is_read_only = True

    def interrupt(self) -> None:
        self._database.interrupt()

    @contextmanager
    def apart(self) -> Iterator[None]:
        shared = self._database
        try:
            with shared.copied() as self._database:
                yield
        finally:
            self._database = shared

    def open_ahead(self) -> None:
        self._database.open_ahead()

    def pause(self) -> None:
        self._database.close()

    def purge(self) -> None:
        self._database.compact_when_closed()

    def head(self, table: Table, count: int) -> Rows:
        columns = DUCKDB.names(field.name for field in table.fields)
        return self.read(f"SELECT {columns} FROM {DUCKDB.table(table.name)} LIMIT {count}")

    def engine(self) -> Engine:
        return self._database.engine()

    def locate(self, name: TableName) -> TableName:
        return TableName(name.dataset, name.table)

    def table(self, name: TableName) -> Table | None:
        catalog = Catalog(self.engine())
        table = catalog.table(name)
        # One that another program made gets its identity when it is first seen.
        if table and not table.identity:
            table = catalog.created(table)
        if table and self._database.outside:
            self._database.outside.look_at(table)
        return table

    def tables(self, prefix: TableName) -> Sequence[Table]:
        return [
            table for name in Catalog(self.engine()).names(prefix) if (table := self.table(name))
        ]

    def view(self, name: TableName) -> View | None:
        entry = Catalog(self.engine()).entry(name)
        definition = entry.facts.definition if entry else None
        return View(definition.text, definition.dataset) if definition else None

    def select(self, select: str) -> list[tuple[object, ...]]:
        return self.engine().execute(select)

    def each_row(self, select: str) -> Iterator[tuple[object, ...]]:
        return self.engine().each_row(select)

    def read(self, select: str) -> Rows:
        rows = self.engine().read(select)
        if isinstance(rows.batches, Generator):  # a result that is left open blocks the connection
            self._sessions[-1].callback(rows.batches.close)
        return rows

    def _translator(self) -> Translator:
        from bqfeed.googlesql import Translator

        engine = self.engine()
        translator = Translator(
            engine,
            Catalog(engine),
            dataset=self._dataset,
            store=self._store,
            is_read_only=self._is_read_only,
        )
        self._sessions[-1].callback(translator.close)
        self._sessions[-1].enter_context(_in_the_users_terms())
        return translator

    def query(self, sql: str, parameters: Parameters, *, work: str = "") -> Rows:
        translator = self._translator()
        if self._is_elastic:
            # A script cannot be started again for want of memory, so it has plenty from the start.
            self._database.allow(_MOST_MEMORY)
            self._sessions[-1].callback(self._database.allow, self._database.memory)
        select = translator.run(sql, parameters)
        if not select:
            return Rows((), iter(()))
        rows = self.read(select)
        return Rows(_with_distinct_names(rows.fields), rows.batches)

    def estimate(self, sql: str, parameters: Parameters) -> Estimate:
        return Estimate(self._translator().describe(sql, parameters))

    def expression(self, sql: str, fields: Sequence[Field], parameters: Parameters) -> str:
        return f"({self._translator().expression(sql, fields, parameters)})"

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
        if ordered:
            # DuckDB keeps order on one thread only, unless it has 16 MB for each column. So it is
            # given one column.
            packed = self._materialise(f"SELECT {_ROW} FROM ({s}) AS {_ROW}" for s in selects)
            rows = f"(SELECT {_ROW}.*, rowid AS {_ROW}_number FROM {packed})"
        else:
            with engine.in_any_order() if size > _MOST_BYTES_IN_ORDER else nullcontext():
                rows = self._materialise(selects, fills, only_file, varied)
        if only_file is None and find(fields, FILE):
            counts = dict(engine.execute(f"SELECT {FILE}, count(*) FROM {rows} GROUP BY 1"))
        else:
            ((count,),) = engine.execute(f"SELECT count(*) FROM {rows}")
            counts = {only_file or 0: count} if count else {}
        order = f"{_ROW}_number" if ordered else ""
        return Staged(rows, tuple(fields), sum(counts.values()), order=order, counts=counts)

    def stage_select(self, select: str, fills: TableName | None = None) -> Staged:
        engine, name = self.engine(), self._materialise([select], fills)
        ((rows,),) = engine.execute(f"SELECT count(*) FROM {name}")
        return Staged(name, engine.columns_of(name), rows)

    def stage_query(
        self,
        sql: str,
        parameters: Parameters,
        *,
        work: str = "",
        fills: TableName | None = None,
        lazy: bool = False,
    ) -> Staged:
        if not (select := self._translator().run(sql, parameters)):
            raise QueryError("The SQL gives no rows.", hint="End it with a query.")
        fields = self.engine().describe(select)
        names = [field.name.lower() for field in fields]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            hint = "Give each its own name with AS."
            raise QueryError(f'The query has two columns named "{repeated}".', hint=hint)
        if any(field.repeated for field in fields):
            select = f"SELECT {', '.join(map(_as_stored, fields))} FROM ({select})"
        if lazy:
            return Staged(f"({select})", fields)
        with self.engine().in_any_order():
            return self.stage_select(select, fills)

    def _materialise(
        self,
        selects: Iterable[str],
        fills: TableName | None = None,
        only_file: int | None = None,
        varied: Collection[str] = (),
    ) -> str:
        """Gives what stands after FROM for the rows."""
        engine, own = self.engine(), STAGING_PREFIX + os.urandom(6).hex()
        # Rows that will be a whole table are stored as one at once, and later renamed into place.
        name = rows = DUCKDB.table(TableName(fills.dataset, own)) if fills else own
        if only_file is not None:  # a constant takes as long to store as any other column
            selects = (f"SELECT * EXCLUDE ({FILE}) FROM ({select})" for select in selects)
            rows = f"(SELECT *, CAST({only_file} AS BIGINT) AS {FILE} FROM {name})"
        with atomically(engine):
            if fills:
                engine.execute(f"CREATE SCHEMA IF NOT EXISTS {DUCKDB.dataset(fills.dataset)}")
            create, selects = f"CREATE {'' if fills else 'TEMP '}TABLE {name}", iter(selects)
            first = next(selects)
            if varied:
                engine.execute(f"{create} ({columns_for(engine, first, varied)})")
            engine.execute(f"INSERT INTO {name} {first}" if varied else f"{create} AS {first}")
            for select in selects:
                engine.execute(f"INSERT INTO {name} {select}")
        self._sessions[-1].callback(self._discard, name)
        if fills:
            self._ready[rows] = TableName(fills.dataset, own)
            self._sessions[-1].callback(self._ready.pop, rows)
        return rows

    def _discard(self, name: str) -> None:
        with suppress(Error):  # the next opening removes it
            self.engine().execute(f"DROP TABLE IF EXISTS {name}")

    def as_staged(self, table: Table) -> Staged | None:
        return None

    def glance(self, table: Table, fences: Collection[str]) -> Glance | None:
        return None

    def stage_file(self, blob: Blob, format: FileFormat, fields: Sequence[Field]) -> Staged | None:
        return None

    def unload(
        self, staged: Staged, format: FileFormat, *, is_sharded: bool
    ) -> tuple[list[Blob], int]:
        from bqfeed.embedded.unload import copy_to

        path = draft_path()
        engine = self.engine()
        # Rows that were worked out already have nothing but their order to show for their ORDER BY.
        with engine.in_any_order() if staged.rows is None else nullcontext():
            count = copy_to(engine, staged.sql, staged.fields, format, self._folder / path)
        return [blob for blob in [self._store.stat(path)] if blob], count

    def fence(self, key: str) -> str:
        # The lock is held from the reading of the ledger to the commit, so no one comes between.
        return "0"

    @contextmanager
    def transaction(self, fence: Fence | None = None) -> Iterator[LocalTransaction]:
        engine = self.engine()
        with atomically(engine):
            transaction = LocalTransaction(engine, self._ready)
            yield transaction
            transaction.finish()


def _with_distinct_names(fields: Iterable[Field]) -> tuple[Field, ...]:
    """As BigQuery names the repeats in a result: a, a_1, a_2."""
    uses, distinct = Counter[str](), []
    for field in fields:
        earlier = uses[field.name.lower()]
        uses[field.name.lower()] += 1
        distinct.append(replace(field, name=f"{field.name}_{earlier}") if earlier else field)
    return tuple(distinct)


def _as_stored(field: Field) -> str:
    """BigQuery stores a NULL array as an empty one, and no NULL inside one."""
    name = DUCKDB.name(field.name)
    failure = DUCKDB.text(f'The array "{field.name}" has a NULL element, which cannot be stored.')
    checked = (
        f"CASE WHEN list_count({name}) < len({name}) THEN error({failure}) ELSE coalesce({name},"
        " []) END"
    )
    return f"{checked} AS {name}" if field.repeated else name


@contextmanager
def _in_the_users_terms() -> Iterator[None]:
    """A translated query fails when its rows are read, which may be anywhere in its session."""
    from bqfeed.googlesql import explain

    try:
        yield
    except QueryError as error:
        raise explain(error) from None
