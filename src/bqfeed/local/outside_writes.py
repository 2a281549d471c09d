"""Notices tables that another program wrote, so that their triggers fire.

DuckDB keeps no time of a table's last write. So on closing, bqfeed notes the file's version and
how each table that it looked at is stored. If the file has changed when it is next opened, a
table that is stored differently was written.
"""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from bqfeed.embedded.catalog import Catalog
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import Engine
from bqfeed.schema import Table, TableName


class _AsLeft(Struct):
    file: str = ""
    # By name: when bqfeed knew it to be last written, and how it was stored then.
    tables: dict[str, tuple[int, str]] = {}


class OutsideWrites:
    def __init__(self, database: Path, engine: Engine) -> None:
        self._database, self._engine = database, engine
        self._note = database.with_name("as-left.json")
        self._catalog = Catalog(engine)
        self._left = _AsLeft()
        self._looked_at: set[TableName] = set()
        with suppress(FileNotFoundError, msgspec.DecodeError):
            self._left = msgspec.json.decode(self._note.read_bytes(), type=_AsLeft)

    def notice(self, version_before_opening: str) -> None:
        if version_before_opening == self._left.file:
            return
        for text, (modified, storage) in list(self._left.tables.items()):
            name = TableName.parse(text, "")
            entry = self._catalog.entry(name)
            if entry is None or entry.kind != "TABLE":
                del self._left.tables[text]
            elif entry.facts.modified == modified and self._storage(name) != storage:
                self._catalog.written(name)

    def look_at(self, table: Table) -> None:
        known = self._left.tables.get(str(table.name))
        if table.kind == "TABLE" and (known is None or known[0] != table.modified):
            self._looked_at.add(table.name)

    def before_closing(self) -> None:
        if self._looked_at:
            self._engine.execute("CHECKPOINT")
        for name in self._looked_at:
            if (entry := self._catalog.entry(name)) and entry.kind == "TABLE":
                self._left.tables[str(name)] = entry.facts.modified, self._storage(name)

    def after_closing(self) -> None:
        self._left.file = version_of(self._database)
        self._note.write_bytes(msgspec.json.encode(self._left))

    def _storage(self, name: TableName) -> str:
        table = DUCKDB.table(name)
        facts = (
            "row_group_id, column_path, segment_id, count, stats, has_updates, block_id,"
            " block_offset"
        )
        select = f"""
            SELECT (SELECT count(*) FROM {table}), sum(hash({facts}))
            FROM pragma_storage_info({DUCKDB.text(table)})"""
        return str(self._engine.execute(select))


def version_of(database: Path) -> str:
    files = (database, database.with_name(f"{database.name}.wal"))
    return str([file.stat().st_mtime_ns for file in files if file.exists()])
