"""Makes the warehouse's file fit to open, after a process died while it had the file.

DuckDB rewrites its metadata blocks in place, and a kill can stop such a write between two pages.
So while the file is open, a copy of those blocks as of the last checkpoint stands beside it. A
block is only ever put back from that copy, which has the engine's own checksum.
"""

import re
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import Engine
from bqfeed.errors import Error
from bqfeed.report import Observer
from bqfeed.schema import TableName

_HEADER_BYTES = 12 << 10
_MISMATCH = re.compile(r"computed checksum \d+ .* stored checksum \d+ .* location (\d+)")
TORN_BLOCKS = "torn-*.block"


class _Copy(Struct):
    # The file's headers, which name the checkpoint; and the blocks, by where they start.
    headers: bytes
    blocks: dict[int, bytes]


class Safeguard:
    """Keeps the copy up to date. Close it after the engine, whose lock goes with any handle."""

    def __init__(self, database: Path, copy: Path, engine: Engine) -> None:
        self._file, self._copy, self._engine = database.open("rb", buffering=0), copy, engine
        self._headers = b""

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)

    def keep_up(self) -> None:
        if (headers := self._read(0, _HEADER_BYTES)) == self._headers:
            return
        self._headers = headers
        places = self._engine.execute(f"""
            SELECT {_HEADER_BYTES} + block_id * block_size, block_size
            FROM pragma_metadata_info(), pragma_database_size()
            WHERE database_name = current_database()""")
        copy = _Copy(headers, {start: self._read(start, size) for start, size in places})
        self._copy.write_bytes(msgspec.msgpack.encode(copy))

    def close(self) -> None:
        self._file.close()


def recover(database: Path, copy: Path, memory: int, observer: Observer) -> None:
    """Damage of any other kind is left as it is, for the opening to report."""
    if not database.exists():
        return
    if (
        database.stat().st_size <= _HEADER_BYTES
        and not database.with_suffix(".duckdb.wal").exists()
    ):
        return database.unlink()  # it holds nothing, and its header may be unfinished
    blocks = _blocks_of_last_checkpoint(database, copy)
    while (start := _first_bad_block(database, memory)) in blocks:
        kept, sound = database.with_name(TORN_BLOCKS.replace("*", str(start))), blocks.pop(start)
        with database.open("r+b") as file:
            file.seek(start)
            kept.write_bytes(file.read(len(sound)))
            file.seek(start)
            file.write(sound)
        observer.notice(
            "A command was stopped while it wrote the warehouse. One block has been put back as it"
            f" was before that write. The unfinished one is kept as {kept}."
        )


def _blocks_of_last_checkpoint(database: Path, copy: Path) -> dict[int, bytes]:
    with database.open("rb") as file, suppress(msgspec.DecodeError):
        saved = msgspec.msgpack.decode(copy.read_bytes(), type=_Copy)
        return saved.blocks if saved.headers == file.read(_HEADER_BYTES) else {}
    return {}


def _first_bad_block(database: Path, memory: int) -> int:
    """Reads all the metadata. Returns -1 if no checksum fails."""
    spill = database.with_name("spill")
    try:
        with closing(Engine(database, memory=memory, spill=spill, is_read_only=True)) as engine:
            for names in engine.execute("SELECT schema_name, table_name FROM duckdb_tables()"):
                table = DUCKDB.table(TableName(*names))
                engine.execute(f"SELECT count(*) FROM pragma_storage_info({DUCKDB.text(table)})")
                engine.execute(f"SELECT count(*) FROM {table}")  # for the lists of deleted rows
    except Error as error:
        if found := _MISMATCH.search(error.message):
            return int(found[1])
    return -1
