"""DuckDB itself. To start one takes longer than most runs' queries, so an idle one is kept."""

import os
from collections import deque
from contextlib import suppress
from typing import Any

from bqfeed.embedded import core
from bqfeed.embedded.dialect import DUCKDB

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    # A writing thread holds a block for each column. The usual size is four times this.
    "default_block_size": 64 << 10,
    # By default it keeps up to 512 MiB that it has freed.
    "allocator_bulk_deallocation_flush_threshold": "8MB",
    "allocator_flush_threshold": "8MB",
    # Both are for remote files. Here they only take time from the threads that work.
    "async_threads": 0,
    "enable_external_file_cache": False,
}
# It must have some database, and the usual name, "memory", could be a dataset's.
_EMPTY = "_bqfeed_empty"
_idle = deque[core.Connection](maxlen=1)

# Its threads would not go with it into a child process.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_idle.clear)


def take(threads: int) -> core.Connection:
    """One with no database, which nobody else uses."""
    with suppress(IndexError):
        return _idle.pop()
    instance = core.connect(config=_SETTINGS | {"threads": threads})
    instance.execute(f"ATTACH ':memory:' AS {_EMPTY}; USE {_EMPTY}; DETACH memory")
    return instance


def give_back(instance: core.Connection) -> None:
    """Its files are closed, whatever happens."""
    try:
        others = f"FROM duckdb_databases() WHERE NOT internal AND database_name != '{_EMPTY}'"
        for (name,) in instance.execute(f"SELECT database_name {others}").fetchall():
            instance.execute(f"DETACH {DUCKDB.name(name)}")
        # One that has spilled refuses to leave that folder, and would clear it when it ends.
        instance.execute("SET temp_directory = ''")
    except core.Error:
        instance.close()
    else:
        _idle.append(instance)
