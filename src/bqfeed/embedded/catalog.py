"""What BigQuery knows about a table and DuckDB does not: identity, layout, labels, last write.

It is kept as JSON in the table's comment, so it commits, and is dropped, with the table.
"""

import os
import time
from collections.abc import Callable, Iterator

import msgspec
from msgspec import Struct, structs

from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import Engine
from bqfeed.schema import Field, Partitioning, Table, TableName

# Staged rows wait beside their table under this prefix, since DuckDB renames only within a schema.
STAGING_PREFIX = "_bqfeed_staged_"
# A table that is partitioned by the time of ingestion has this column besides its fields.
PARTITION_TIME = "_PARTITIONTIME"
_WORTH_REPACKING = 10_000


class Definition(Struct, frozen=True):
    """A view's CREATE statement in GoogleSQL, and the default dataset that it was run with."""

    text: str
    dataset: str


class TableFacts(Struct, frozen=True, omit_defaults=True):
    identity: str = ""
    modified: int = 0
    partitioning: Partitioning | None = None
    clustering: tuple[str, ...] = ()
    labels: dict[str, str] = {}
    external: bool = False
    # When it was made, in microseconds since 1970.
    created: int = 0
    definition: Definition | None = None

    @property
    def ingestion_unit(self) -> str:
        """HOUR, DAY, MONTH or YEAR, if it is partitioned by the time of ingestion."""
        by = self.partitioning
        return by.unit if by and by.column == PARTITION_TIME else ""


class Listed(Struct, frozen=True):
    # In the letter case that it was made with.
    name: TableName
    # TABLE or VIEW, which an external table also is to DuckDB.
    kind: str
    facts: TableFacts
    # With the deleted ones that still take room.
    stored_rows: int


class Catalog:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def names(self, prefix: TableName) -> list[TableName]:
        """The dataset's tables and views whose names start with the prefix's."""
        return [TableName(prefix.dataset, entry.name.table) for entry in self.matching(prefix)]

    def matching(self, prefix: TableName) -> list[Listed]:
        found = self._entries(prefix.dataset, lambda name: name.startswith(prefix.table))
        return [entry for entry in found if not entry.name.table.startswith(STAGING_PREFIX)]

    def has_dataset(self, name: str) -> bool:
        named = f"lower(schema_name) = lower({DUCKDB.text(name)}) AND NOT internal"
        return bool(self._engine.execute(f"SELECT 1 FROM duckdb_schemas() WHERE {named}"))

    def entry(self, name: TableName) -> Listed | None:
        wanted = name.table.lower()
        return next(self._entries(name.dataset, lambda own: own.lower() == wanted), None)

    def fields(self, table: str) -> tuple[Field, ...]:
        """`table` is its name in SQL."""
        return tuple(f for f in self._engine.columns_of(table) if f.name != PARTITION_TIME)

    def table(self, name: TableName) -> Table | None:
        if (entry := self.entry(name)) is None:
            return None
        kind, facts = entry.kind, entry.facts
        sql = DUCKDB.table(name)
        fields, rows = self.fields(sql), 0
        if kind == "TABLE":
            ((rows,),) = self._engine.look_up(f"SELECT count(*) FROM {sql}")
            required = self._engine.look_up(
                f'SELECT name FROM pragma_table_info({DUCKDB.text(sql)}) WHERE "notnull"'
            )
            fields = tuple(structs.replace(f, required=(f.name,) in required) for f in fields)
        return Table(
            name,
            fields,
            None if facts.ingestion_unit else facts.partitioning,
            facts.clustering,
            facts.labels,
            "EXTERNAL" if facts.external else kind,
            facts.identity,
            facts.modified,
            rows,
            spelling="" if entry.name.table == name.table else entry.name.table,
        )

    def created(self, table: Table, definition: Definition | None = None) -> Table:
        """Record the layout of a table or view that was just made, under a new identity."""
        now = time.time_ns() // 1000
        facts = TableFacts(
            table.identity or os.urandom(8).hex(),
            now,
            table.partitioning,
            table.clustering,
            table.labels,
            external=table.kind == "EXTERNAL",
            created=now,
            definition=definition,
        )
        self._save(table.name, "TABLE" if table.kind == "TABLE" else "VIEW", facts)
        return structs.replace(table, identity=facts.identity, modified=facts.modified)

    def written(self, name: TableName) -> None:
        """Record that a table's rows changed, which is what a table trigger looks for."""
        if entry := self.entry(name):
            now = max(time.time_ns() // 1000, entry.facts.modified + 1)
            self._save(name, entry.kind, structs.replace(entry.facts, modified=now))
            if entry.stored_rows > _WORTH_REPACKING:
                ((rows,),) = self._engine.execute(f"SELECT count(*) FROM {DUCKDB.table(name)}")
                if 4 * rows < 3 * entry.stored_rows:
                    self._engine.allow_repacking()

    def label(self, name: TableName, labels: dict[str, str]) -> None:
        if entry := self.entry(name):
            self._save(name, entry.kind, structs.replace(entry.facts, labels=labels))

    def _entries(self, dataset: str, is_wanted: Callable[[str], bool]) -> Iterator[Listed]:
        # Listing views is slow, so it waits until the caller has passed over every table.
        for kind, size in ("table", "estimated_size"), ("view", "0"):
            # To find one takes DuckDB as long as to list them all.
            listed = self._engine.look_up(f"""
                SELECT {kind}_name, schema_name, comment, {size} FROM duckdb_{kind}s()
                WHERE NOT temporary AND NOT internal
                  AND lower(schema_name) = lower({DUCKDB.text(dataset)})""")
            for name, schema, comment, rows in (row for row in listed if is_wanted(row[0])):
                try:
                    facts = msgspec.json.decode(comment or "{}", type=TableFacts)
                except msgspec.DecodeError:  # made by another program, with its own comment
                    facts = TableFacts()
                # DuckDB makes "main" itself, so that spelling is nobody's choice.
                own = TableName(dataset if schema == "main" else schema, name)
                yield Listed(own, kind.upper(), facts, rows)

    def _save(self, name: TableName, kind: str, facts: TableFacts) -> None:
        comment = DUCKDB.text(msgspec.json.encode(facts).decode())
        self._engine.execute(f"COMMENT ON {kind} {DUCKDB.table(name)} IS {comment}")
