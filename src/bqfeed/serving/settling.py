"""Keeps a file out of every run's sight until its writer has finished with it."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from bqfeed.local.open_files import is_open_for_writing
from bqfeed.ports import PRIVATE, Blob, Store

# Some programs close a file and open it again at once.
AFTER_CLOSE = 0.05
_LOOK_AGAIN = 0.5
# How long a file that was written and never closed is waited for, if the system cannot say.
_PATIENCE = 600


@dataclass
class _Waiting:
    # Both by time.monotonic.
    due: float
    touched: float
    awaits_close: bool = False
    # A run looked for it in vain, and may have to look again.
    was_hidden: bool = False


class Settling:
    """The files that have changed lately. Any thread may call."""

    def __init__(self, store: Store, quiet_seconds: float, on_change: threading.Event) -> None:
        self._store = store
        # As bytes, since a sweep asks about every file, and joining paths is slow.
        self._folder = os.fsencode(store.on_disk("") or "") + b"/"
        self._quiet = quiet_seconds
        self._on_change = on_change
        self._lock = threading.RLock()
        self._waiting: dict[str, _Waiting] = {}
        # Versions that are known to be whole, kept only while they are too young to be trusted.
        self._whole: dict[str, Blob] = {}
        self._published: set[str] = set()

    def written(self, path: str, *, awaits_close: bool = False) -> None:
        self.finished(path, self._quiet, awaits_close=awaits_close)

    def finished(self, path: str, after: float = 0, *, awaits_close: bool = False) -> None:
        now = time.monotonic()
        with self._lock:
            earlier = self._waiting.get(path)
            was_hidden = bool(earlier and earlier.was_hidden)
            self._waiting[path] = _Waiting(now + after, now, awaits_close, was_hidden)
        if earlier is None or now + after < earlier.due:
            self._on_change.set()

    def published(self, blob: Blob) -> Blob:
        """A run wrote it whole, and answers it itself."""
        if not blob.path.startswith(PRIVATE):
            with self._lock:
                self._whole[blob.path] = blob
                self._published.add(blob.path)
        return blob

    def seconds_to_next(self) -> float:
        with self._lock:
            due = min((each.due for each in self._waiting.values()), default=float("inf"))
        return max(due - time.monotonic(), 0)

    def release(self) -> tuple[set[str], set[str]]:
        """The paths that have become ready; and those of them that a run has missed."""
        now, ready, missed = time.monotonic(), set[str](), set[str]()
        with self._lock:
            for path, waiting in list(self._waiting.items()):
                if waiting.due > now:
                    continue
                blob = None
                with suppress(OSError):  # the next sweep tells of it
                    blob = self._store.stat(path)
                if blob and self._is_in_use(path, waiting):
                    waiting.due = now + _LOOK_AGAIN
                    continue
                del self._waiting[path]
                if blob and not (path in self._published and self._whole.get(path) == blob):
                    self._whole[path] = blob
                    self._published.discard(path)
                    ready.add(path)
                    missed.update([path] if waiting.was_hidden else ())
            self._whole = {p: blob for p, blob in self._whole.items() if self._is_young(blob)}
            self._published &= self._whole.keys()
        return ready, missed

    def _is_in_use(self, path: str, waiting: _Waiting) -> bool:
        is_open = is_open_for_writing(self._folder + path.encode())
        if is_open is None:
            return waiting.awaits_close and time.monotonic() - waiting.touched < _PATIENCE
        return is_open

    def _is_young(self, blob: Blob) -> bool:
        return time.time() - blob.modified < self._quiet

    def is_whole(self, blob: Blob) -> bool:
        """If it is not, `release` gives its path once it is."""
        path = blob.path
        if path.startswith(PRIVATE) or self._whole.get(path) == blob:
            return True
        is_open = is_open_for_writing(self._folder + path.encode())
        if is_open is False:
            # Waiting it out keeps a marker from overtaking the files that were written before it.
            if (pause := min(blob.modified + AFTER_CLOSE - time.time(), AFTER_CLOSE)) <= 0:
                return True
            time.sleep(pause)
            if self._store.stat(path) == blob:
                return True
        with self._lock:
            if is_open is None and path not in self._waiting and not self._is_young(blob):
                return True
            if path not in self._waiting:
                self.written(path)
            self._waiting[path].was_hidden = True
        return False


class SettledStore:
    """A store that shows only the files that are whole."""

    def __init__(self, store: Store, settling: Settling) -> None:
        self._store = store
        self._settling = settling

    def list(self, prefix: str, *, deep: bool = True) -> Iterator[Blob]:
        return filter(self._settling.is_whole, self._store.list(prefix, deep=deep))

    def stat(self, path: str) -> Blob | None:
        blob = self._store.stat(path)
        return blob if blob and self._settling.is_whole(blob) else None

    def put(self, path: str, chunks: Iterable[bytes]) -> Blob:
        return self._settling.published(self._store.put(path, chunks))

    def join(self, path: str, parts: Sequence[Blob]) -> Blob:
        return self._settling.published(self._store.join(path, parts))

    def open(self, blob: Blob) -> BinaryIO:
        return self._store.open(blob)

    def digest(self, blob: Blob, length: int | None = None) -> str:
        return self._store.digest(blob, length)

    def is_being_written(self, blob: Blob) -> bool:
        return False

    def move(self, blob: Blob, path: str) -> None:
        self._store.move(blob, path)
        if moved := self._store.stat(path):
            self._settling.published(moved)

    def delete(self, path: str) -> None:
        self._store.delete(path)

    def on_disk(self, path: str) -> Path | None:
        return self._store.on_disk(path)
