"""The warehouse's DuckDB file, which one process holds at a time, and only while it works."""

import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bqfeed.embedded.catalog import STAGING_PREFIX
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import Engine
from bqfeed.errors import Error, InUse
from bqfeed.local.outside_writes import OutsideWrites, version_of
from bqfeed.local.recovery import Safeguard, recover
from bqfeed.ports import PRIVATE
from bqfeed.report import Observer
from bqfeed.schema import TableName

# A notebook may keep the file open for days, and its user must be told.
_SECONDS_FOR_OTHER_PROGRAMS = 30
# An allowance, of which it takes only what its widest table needs.
_TO_COMPACT = 1 << 30
_COPIES = "copies"


class Database:
    def __init__(
        self,
        folder: Path,
        memory: int,
        observer: Observer,
        *,
        has_table_triggers: bool,
        state: str = PRIVATE,
    ) -> None:
        """`state` is the folder of its files, within the project's."""
        self._folder, self._state = folder, folder / state
        # What the engine is allowed when it opens.
        self.memory = memory
        self._observer = observer
        self._has_table_triggers = has_table_triggers
        self._lock = FileLock(self._state / "warehouse.lock")
        # Stands while the file is open, and so after a crash.
        self._in_use = self._state / "warehouse.open"
        # Stands from before rows are erased until their bytes have left the file.
        self._to_compact = self._state / "warehouse.compact"
        self._engine: Engine | None = None
        self._opening: threading.Thread | None = None
        self._safeguard: Safeguard | None = None
        self.outside: OutsideWrites | None = None

    def close(self) -> None:
        if engine := self._opened():
            outside, self._engine, self.outside = self.outside, None, None
            with ExitStack() as stack:
                stack.callback(self._lock.release)
                if outside:
                    stack.callback(outside.after_closing)
                stack.callback(self._close, engine)
                if outside:
                    outside.before_closing()

    def _close(self, engine: Engine) -> None:
        try:
            engine.close()
        finally:
            if self._safeguard:
                self._safeguard.close()
        self._in_use.unlink(missing_ok=True)
        if self._to_compact.exists():
            from bqfeed.local.compaction import compact

            compact(self._state / "warehouse.duckdb", max(self.memory, _TO_COMPACT))
            self._to_compact.unlink()

    def compact_when_closed(self) -> None:
        self.engine()
        self._to_compact.touch()

    def open_ahead(self) -> None:
        """On another thread, if it is free. Waits and failures are left for `engine` to meet."""

        def try_to_open() -> None:
            with suppress(Error, OSError):
                self._engine = self._open()

        if not (self._engine or self._opening):
            with suppress(Timeout, OSError):
                self._lock.acquire(blocking=False)
                self._opening = threading.Thread(target=try_to_open)
                self._opening.start()

    def _opened(self) -> Engine | None:
        if self._opening:
            self._opening.join()
            self._opening = None
            if not self._engine:
                self._lock.release()
        return self._engine

    def engine(self) -> Engine:
        if engine := self._opened():
            return engine
        self._wait_for_lock()
        try:
            self._engine = self._open_when_free()
        except BaseException:
            self._lock.release()
            raise
        return self._engine

    def _wait_for_lock(self) -> None:
        try:
            self._lock.acquire(timeout=1, poll_interval=0.01)
        except Timeout:
            self._observer.notice(
                "Waiting for another bqfeed command to finish with the warehouse."
            )
            self._lock.acquire(poll_interval=0.02)

    def _open_when_free(self) -> Engine:
        for attempt in range(_SECONDS_FOR_OTHER_PROGRAMS * 4):
            with suppress(InUse):
                return self._open()
            if attempt == 4:
                self._observer.notice("Waiting for another program to close the warehouse.")
            time.sleep(0.25)
        return self._open()

    def _open(self) -> Engine:
        state = self._state
        database = state / "warehouse.duckdb"
        # They may hold rows that have been erased since.
        self._remove_abandoned_copies()
        if self._in_use.exists():
            recover(database, self._in_use, self.memory, self._observer)
        version = version_of(database)
        if not database.exists():
            self._in_use.touch()
        engine = Engine(database, memory=self.memory, spill=state / "spill")
        self._in_use.touch()
        with suppress(PermissionError):  # Windows lets nothing else read an open file
            self._safeguard = Safeguard(database, self._in_use, engine)
            engine.after_statement = self._safeguard.keep_up
        engine.execute(f"SET file_search_path = {DUCKDB.text(str(self._folder))}")
        abandoned = f"""
            SELECT schema_name, table_name FROM duckdb_tables()
            WHERE starts_with(table_name, '{STAGING_PREFIX}')"""
        for dataset, name in engine.execute(abandoned):
            engine.execute(f"DROP TABLE {DUCKDB.table(TableName(dataset, name))}")
        if self._has_table_triggers:
            self.outside = OutsideWrites(database, engine)
            self.outside.notice(version)
        return engine

    def interrupt(self) -> None:
        if engine := self._engine:
            engine.interrupt()

    @contextmanager
    def copied(self) -> Iterator["Database"]:
        """One that nobody else uses. It is gone afterwards."""
        state = f"{PRIVATE}/{_COPIES}/{os.urandom(6).hex()}"
        copy = Database(
            self._folder, self.memory, Observer(), has_table_triggers=False, state=state
        )
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, self._folder / state, ignore_errors=True)
            self._wait_for_lock()
            try:
                stack.enter_context(copy._lock)
                for file in self._state.glob("warehouse.duckdb*"):
                    shutil.copyfile(file, copy._state / file.name)
            finally:
                self._lock.release()
            yield copy

    def _remove_abandoned_copies(self) -> None:
        for folder in self._state.glob(f"{_COPIES}/*"):
            with suppress(Timeout), FileLock(folder / "warehouse.lock", timeout=0):
                shutil.rmtree(folder, ignore_errors=True)

    def allow(self, memory: int) -> None:
        if engine := self._opened():
            engine.allow(memory)
