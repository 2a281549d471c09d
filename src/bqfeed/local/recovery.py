"""Makes the warehouse's file fit to open, after a process died while it had the file.

DuckDB rewrites its metadata blocks in place, and a kill can stop such a write between two pages.
What the last checkpoint uses of a block is the same before and after, so only the checksum at the
block's start is then wrong.
"""

import re
from contextlib import closing, suppress
from pathlib import Path

from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import Engine
from bqfeed.errors import Error
from bqfeed.schema import TableName

_HEADER_BYTES = 12 << 10
_MISMATCH = re.compile(r"computed checksum (\d+) .* stored checksum (\d+) .* location (\d+)")


def recover(database: Path, memory: int) -> None:
    """Damage of any other kind is left as it is, for the opening to report."""
    if not database.exists():
        return
    if (
        database.stat().st_size <= _HEADER_BYTES
        and not database.with_suffix(".duckdb.wal").exists()
    ):
        return database.unlink()  # it holds nothing, and its header may be unfinished
    try:
        _read_metadata(database, memory)
    except Error as error:
        if found := _MISMATCH.search(error.message):
            _mend(database, memory, *map(int, found.groups()))


def _mend(database: Path, memory: int, computed: int, stored: int, location: int) -> None:
    def set_checksum(checksum: int) -> None:
        with database.open("r+b") as file:
            file.seek(location)
            file.write(checksum.to_bytes(8, "little"))

    set_checksum(computed)
    with suppress(Error):
        if location in _read_metadata(database, memory):
            return
    set_checksum(stored)


def _read_metadata(database: Path, memory: int) -> list[int]:
    """Read every block of it, and return where they start."""
    engine = Engine(database, memory=memory, spill=database.with_name("spill"), is_read_only=True)
    with closing(engine):
        for dataset, name in engine.execute("SELECT schema_name, table_name FROM duckdb_tables()"):
            table = DUCKDB.table(TableName(dataset, name))
            engine.execute(f"SELECT count(*) FROM pragma_storage_info({DUCKDB.text(table)})")
            engine.execute(f"SELECT count(*) FROM {table}")  # which reads the lists of deleted rows
        starts = engine.execute(f"""
            SELECT {_HEADER_BYTES} + block_id * block_size
            FROM pragma_metadata_info(), pragma_database_size()""")
    return [start for (start,) in starts]
