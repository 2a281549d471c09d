"""A load's files, opened together. A file that is at fault is set aside, with its delivery."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec import Struct

from bqfeed.columns.untyped import TEXT
from bqfeed.errors import Conflict, DataError, QueryError
from bqfeed.headers import column_names
from bqfeed.patterns import Value
from bqfeed.ports import Blob, Store, Warehouse
from bqfeed.reading.contents import Contents, Scratch
from bqfeed.reading.formats import Opener
from bqfeed.reading.lake_folders import Logs
from bqfeed.reading.limits import MORE_MEMORY, Room
from bqfeed.reading.scans import Opened, Readings, Route, Scan, scans_of
from bqfeed.remedies import adding
from bqfeed.schema import Field, find
from bqfeed.spec.models import Load

_DOWNLOADS_AT_ONCE = _LOADS_AT_ONCE = 8
_MEMORY_PER_FILE = 6 << 10


class File(Struct):
    blob: Blob
    # Files of one delivery are loaded, or set aside, together.
    delivery: str
    path_columns: Mapping[str, Value] = {}
    # Text columns of bqfeed's own, to stage with each row.
    marks: Mapping[str, str] = {}
    after_line: int = 0
    # The values of its key=value folders.
    partition: Mapping[str, str | None] = {}


class Batch:
    def __init__(
        self,
        files: Sequence[File],
        options: Load,
        store: Store,
        warehouse: Warehouse,
        room: Room,
        *,
        in_place: bool = False,
    ) -> None:
        """Files that stay `in_place` are only opened."""
        self._files, self._in_place, self._room = files, in_place, room
        self.options = options
        self._store = store
        self.warehouse = warehouse
        self._logs = Logs(store)
        # Those that the warehouse is to read by itself.
        self._large: list[Opened] = []
        self._scratch = Scratch(warehouse.scratch_bytes)
        # By the file's number. Those in `entries` are still to be loaded.
        self.entries: dict[int, Opened] = {}
        self.held: dict[int, DataError] = {}
        self.changed: set[int] = set()
        # The numbers of each delivery's files, until it is set aside.
        self._parts: dict[str, list[int]] = {}
        for number, file in enumerate(files):
            self._parts.setdefault(file.delivery, []).append(number)

    def close(self) -> None:
        self._scratch.close()

    def open(self, known: tuple[Field, ...]) -> None:
        engine = self.warehouse.engine()
        engine.adjust_memory("files", -_MEMORY_PER_FILE * len(self._files))
        opener = Opener(self.options, known, engine)
        for number, unopened in enumerate(self._contents()):
            file = self._files[number]
            if file.delivery in self._parts:
                with self.setting_aside(number):
                    self.entries[number] = entry = Opened(
                        number, opener.open(unopened()), file.marks
                    )
                    self._prepare(entry, file, known)
                    # Those of many files would fill the memory.
                    entry.source.contents.forget_head()
        if self._large:
            self._stage_large()

    def _contents(self) -> Iterator[Callable[[], Contents]]:
        def contents(file: File) -> Callable[[], Contents]:
            reading = self.options.encoding, self._room.record_characters, self.options.member
            return lambda: Contents(self._store, file.blob, self._scratch, *reading)

        if self._scratch.share is None:
            yield from map(contents, self._files)
            return
        from concurrent.futures import ThreadPoolExecutor

        # Each download is mostly waiting, so small files are fetched several at a time.
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            for start in range(0, len(self._files), _DOWNLOADS_AT_ONCE):
                files = self._files[start : start + _DOWNLOADS_AT_ONCE]
                is_small = sum(file.blob.size for file in files) <= self._scratch.share
                yield from [
                    pool.submit(contents(file)).result if is_small else contents(file)
                    for file in files
                ]

    def _prepare(self, entry: Opened, file: File, known: tuple[Field, ...]) -> None:
        source = entry.source
        self._check_width(entry)
        for name, value in file.path_columns.items():
            if find(source.fields, name):
                raise source.error(
                    f'It has a column "{name}" of its own, as well as in path_columns.',
                    [adding("To keep both", rename={name: f"{name}_in_file"})],
                )
            type = "DATE" if isinstance(value, dt.date) else "STRING"
            if isinstance(value, dt.datetime):
                type = "TIMESTAMP" if value.tzinfo else "DATETIME"
            entry.constants[Field(name, type)] = str(value)
        if source.contents.head.startswith(b"PAR1") and not self.options.format:
            self._logs.check(file.blob.path)
        if self._in_place:
            return
        is_closed = known and self.options.on_schema_change == "fail"
        for name, text in zip(
            column_names(file.partition, self.options.rename), file.partition.values(), strict=True
        ):
            if not find(entry.fields, name) and (find(known, name) or not is_closed):
                entry.constants[Field(name, TEXT)] = text
        if file.after_line:
            source.after_line, source.layout = file.after_line, None
        elif source.contents.is_large and not self.options.withholds and source.direct():
            return self._large.append(entry)
        if entry.route is Route.CAREFUL:
            self._examine(entry)
        return None

    def _stage_large(self) -> None:
        """Together, since each is mostly waiting."""
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_LOADS_AT_ONCE) as pool:
            loads = [(entry, pool.submit(self._stage, entry)) for entry in self._large]
        for entry, load in loads:
            with self.setting_aside(entry.number):
                load.result()
                if entry.route is Route.CAREFUL:
                    self._examine(entry)

    def _stage(self, entry: Opened) -> None:
        source = entry.source
        while direct := source.direct():
            entry.raw = self.warehouse.stage_file(source.contents.blob, *direct)
            if entry.raw or source.give_up_direct():
                return

    def _examine(self, entry: Opened) -> None:
        entry.source.examine(self.warehouse.engine())
        self._check_width(entry)
        # What its good rows show must not count against the other files.
        if entry.source.has_too_many_faults:
            raise entry.source.faults(are_all=True)

    def _check_width(self, entry: Opened) -> None:
        if (width := len(entry.source.fields)) > self._room.columns:
            message = (
                f"The file has {width:,} columns, and there is room for {self._room.columns:,}."
            )
            raise entry.source.error(message, MORE_MEMORY)

    @contextmanager
    def setting_aside(self, number: int) -> Iterator[None]:
        try:
            yield
        except (DataError, Conflict) as error:
            self.set_aside(number, error)
        except QueryError as error:
            path = self._files[number].blob.path
            self.set_aside(
                number, DataError(f"The file cannot be read: {error.message}", path=path)
            )

    def set_aside(self, number: int, error: DataError | Conflict) -> None:
        file = self._files[number]
        # A file that is still being written is not a bad one.
        if isinstance(error, DataError) and file.blob.is_same(self._store.stat(file.blob.path)):
            source = entry.source if (entry := self.entries.get(number)) else None
            # Bad rows that were passed over in search of more may be what led to this.
            if source and source.has_too_many_faults and not (error.others or error.remedies):
                error = source.faults(are_all=False)
            self.held.setdefault(number, error)
        else:
            self.changed.add(number)
        for part in self._parts.pop(file.delivery, ()):
            self.entries.pop(part, None)

    def are_sound(self) -> bool:
        """Once all rows have been read. Sets aside the files that have too many bad ones."""
        faulty = [entry for entry in self.entries.values() if entry.source.has_too_many_faults]
        for entry in faulty:
            self.set_aside(entry.number, entry.source.faults(are_all=True))
        return not faulty

    def demote(self, entry: Opened, *, needs_lines: bool = False) -> None:
        """Give up this file's route for the next, or for the careful one if it `needs_lines`."""
        was_direct, entry.raw, entry.evidence = bool(entry.raw), None, None
        if was_direct and not needs_lines and not entry.source.give_up_direct():
            with self.setting_aside(entry.number):
                self._stage(entry)
        self.examine([entry])
        entry.source.layout = None

    def examine(self, entries: Sequence[Opened]) -> bool:
        """Settle the columns of files that were judged by their first rows. True if any change."""
        before = [entry.fields for entry in entries]
        for entry in entries:
            if entry.route is not Route.DIRECT and entry.number in self.entries:
                with self.setting_aside(entry.number):
                    self._examine(entry)
        return [entry.fields for entry in entries if entry.number in self.entries] != before

    def scans(self, entries: Sequence[Opened], readings: Readings | None = None) -> list[Scan]:
        return scans_of(entries, self.warehouse, self._scratch, readings)

    @property
    def readable(self) -> list[Opened]:
        """JSON with no records has no columns either."""
        return [entry for entry in self.entries.values() if entry.source.fields]

    def are_unchanged(self) -> bool:
        """Sets aside those that are not. Engines read by name, whatever version that now means."""
        read = ((number, entry.source.contents) for number, entry in self.entries.items())
        changed = [
            (n, c.blob) for n, c in read if c.place and self._store.stat(c.blob.path) != c.blob
        ]
        for number, blob in changed:
            self.set_aside(number, Conflict(f"{blob.path} changed."))
        return not changed
