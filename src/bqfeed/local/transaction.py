"""Changes to local tables. DuckDB takes those to the schema inside a transaction too."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import msgspec
from msgspec.structs import replace

from bqfeed.embedded.catalog import STAGING_PREFIX, Catalog
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import Engine
from bqfeed.errors import Error
from bqfeed.local.packing import free_columns
from bqfeed.ports import Cell, FileFormat, Staged
from bqfeed.schema import MANAGED, Field, Table, TableName, carried, find

_ROWS_PER_INSERT = 2000
_ROWS_DELETED_FREELY = 4_000_000


@contextmanager
def atomically(engine: Engine) -> Iterator[None]:
    engine.execute("BEGIN")
    try:
        yield
    except BaseException:
        with suppress(Error):  # DuckDB has ended the transaction itself after some failures
            engine.execute("ROLLBACK")
        raise
    engine.execute("COMMIT")


class LocalTransaction:
    commits = 0

    def __init__(self, engine: Engine, ready: Mapping[str, TableName]) -> None:
        """`ready` has the staged rows that are stored as a table, by their SQL."""
        self._engine, self._ready = engine, ready
        self._catalog = Catalog(engine)
        self._written: set[TableName] = set()
        self._markable: dict[TableName, int] = {}
        self._kept: list[str] = []

    def create(self, table: Table) -> Table:
        columns = ", ".join(
            f"{DUCKDB.name(field.name)} {DUCKDB.type(field)}{' NOT NULL' if field.required else ''}"
            for field in table.fields
        )
        self._engine.execute(f"""
            CREATE SCHEMA IF NOT EXISTS {DUCKDB.dataset(table.name.dataset)};
            CREATE TABLE {DUCKDB.table(table.name)} ({columns})""")
        return self._catalog.created(table)

    def create_external(self, table: Table, paths: Sequence[str], format: FileFormat) -> Table:
        globs = DUCKDB.texts("*".join(map(glob.escape, path.split("*"))) for path in paths)
        read = list(map(carried, table.fields))
        types = DUCKDB.struct((field.name, DUCKDB.text(DUCKDB.type(field))) for field in read)
        options = f"columns = {types}, compression = '{'gzip' if format.gzip else 'uncompressed'}'"
        readers = {
            "csv": f"""read_csv([{globs}], {options}, auto_detect = false, header = false,
                skip = {format.skip}, delim = {DUCKDB.text(format.delimiter)},
                quote = '"', escape = '"'""",
            "jsonl": f"read_ndjson([{globs}], {options}",
            "parquet": f"read_parquet([{globs}], union_by_name = true",
        }
        if format.name not in readers:
            hint = "Load them into a table, or run the feed in a cloud environment."
            raise Error(f"Only BigQuery can query {format.name} files in place.", hint=hint)
        columns = DUCKDB.typed(read)
        self._engine.execute(f"""
            CREATE SCHEMA IF NOT EXISTS {DUCKDB.dataset(table.name.dataset)};
            CREATE OR REPLACE VIEW {DUCKDB.table(table.name)} AS
            SELECT {DUCKDB.reshaped(read, table.fields)}
            FROM (SELECT {columns} FROM {readers[format.name]}, hive_partitioning = false))""")
        return self._catalog.created(table)

    def alter(self, table: Table, fields: Sequence[Field], *, emptied: Sequence[str] = ()) -> Table:
        changes = []
        for field in fields:
            name, type, old = (
                DUCKDB.name(field.name),
                DUCKDB.type(field),
                find(table.fields, field.name),
            )
            if old is None:
                changes.append(f"ADD COLUMN {name} {type}")
            elif old.type_text != field.type_text:
                if old.type_text == "STRING":
                    free_columns(self._engine, table.name)
                value = (
                    DUCKDB.null(field)
                    if field.name in emptied
                    else DUCKDB.reshape(name, old, field)
                )
                changes.append(f"ALTER COLUMN {name} TYPE {type} USING {value}")
        dropped = [field for field in table.fields if not find(fields, field.name)]
        for change in [*changes, *(f"DROP COLUMN {DUCKDB.name(field.name)}" for field in dropped)]:
            self._engine.execute(f"ALTER TABLE {DUCKDB.table(table.name)} {change}")
        return replace(table, fields=tuple(fields))

    def finish_altering(self, table: Table) -> None:
        raise AssertionError("Here a table is altered in the transaction.")

    def drop(self, name: TableName) -> None:
        self._engine.execute(f"DROP TABLE IF EXISTS {DUCKDB.table(name)}")

    def label(self, table: Table, labels: dict[str, str]) -> None:
        self._catalog.label(table.name, table.labels | labels)

    def execute(self, statement: str, *, writes: TableName) -> None:
        if statement.startswith("DELETE") and (entry := self._catalog.entry(writes)):
            # DuckDB keeps a mark for each row near a deleted one, and cannot spill them.
            self._markable[writes] = entry.stored_rows
            beyond = sum(self._markable.values()) - _ROWS_DELETED_FREELY
            self._engine.adjust_memory("deletes", 13 * max(beyond, 0))
        ((count,),) = self._engine.execute(statement)
        if count:
            self._written.add(writes)

    def keep(self, select: str) -> str:
        self._kept.append(STAGING_PREFIX + os.urandom(6).hex())
        self._engine.execute(f"CREATE TEMP TABLE {self._kept[-1]} AS {select}")
        return self._kept[-1]

    def insert(self, table: Table, rows: Sequence[Sequence[Cell]]) -> None:
        columns = ", ".join(f"cells[{number + 1}]" for number in range(len(table.fields)))
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            # One literal is parsed far quicker than a literal for each cell.
            cells = msgspec.json.encode(rows[start : start + _ROWS_PER_INSERT]).decode()
            self._engine.execute(f"""
                INSERT INTO {DUCKDB.table(table.name)} SELECT {columns}
                FROM (SELECT unnest(from_json({DUCKDB.text(cells)}, '[["VARCHAR"]]')) AS cells)""")

    def fill(self, table: Table, staged: Staged) -> None:
        name = DUCKDB.table(table.name)
        shared = [field for field in staged.fields if find(table.fields, field.name)]
        ready = self._ready.get(staged.sql)
        beside = ready if ready and ready.dataset == table.name.dataset else None
        # Another's table may have defaults and constraints that a swap would lose.
        plain = MANAGED in table.labels and not any(field.required for field in table.fields)
        if beside and plain and [f.name for f in shared] == [f.name for f in table.fields]:
            stored = DUCKDB.table(beside)
            for field in self._catalog.fields(stored):
                if not find(shared, field.name):
                    self._engine.execute(f"ALTER TABLE {stored} DROP {DUCKDB.name(field.name)}")
            self._engine.execute(f"""
                DROP TABLE {name};
                ALTER TABLE {stored} RENAME TO {DUCKDB.name(table.name.table)}""")
            self._catalog.created(table)
        else:
            columns = DUCKDB.names(field.name for field in shared)
            self._engine.execute(f"""
                DELETE FROM {name};
                INSERT INTO {name} ({columns}) SELECT {columns} FROM {staged.sql}""")
            self._written.add(table.name)

    def finish(self) -> None:
        for name in self._written:
            self._catalog.written(name)
        for kept in self._kept:
            self._engine.execute(f"DROP TABLE {kept}")
