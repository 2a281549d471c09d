"""Writes the warehouse's file anew, since DuckDB leaves deleted rows in their blocks."""

import shutil
import time
from contextlib import closing
from pathlib import Path

from bqfeed.embedded.dialect import DATABASE
from bqfeed.embedded.engine import Engine, attaching
from bqfeed.local.recovery import TORN_BLOCKS
from bqfeed.ports import DRAFTS, IN_USE_FOR


def compact(database: Path, memory: int) -> None:
    """The caller holds the lock, and has the file closed. It can be cut short, and repeated."""
    new, spill = database.with_name("compacted.duckdb"), database.with_name("spill")
    for old in new.parent.glob(f"{new.name}*"):
        old.unlink()
    with closing(Engine(database, memory=memory, spill=spill)) as engine, engine.in_any_order():
        engine.execute(f"""
            CHECKPOINT; {attaching(new, "compacted")};
            COPY FROM DATABASE {DATABASE} TO compacted; DETACH compacted""")
    shutil.copymode(database, new)
    new.replace(database)
    shutil.rmtree(spill, ignore_errors=True)
    # A download may be writing a draft, since it needs no lock.
    for draft in (database.parent.parent / DRAFTS).glob("*"):
        if draft.stat().st_mtime < time.time() - IN_USE_FOR:
            draft.unlink(missing_ok=True)
    for kept in database.parent.glob(TORN_BLOCKS):
        kept.unlink()
