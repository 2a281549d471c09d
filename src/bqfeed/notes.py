"""Small facts kept as private files, for what must be known without a query.

A schedule's place and a download's validators are read at every tick, and a query costs seconds
and money. Losing a note never doubles a row: the ledger still knows what was written.
"""

from functools import cached_property
from typing import Generic, TypeVar

import msgspec

from bqfeed.digest import fingerprint
from bqfeed.errors import Error
from bqfeed.ports import PRIVATE, Store

T = TypeVar("T")


class Note(Generic[T]):
    def __init__(self, store: Store, type: type[T], *key: str) -> None:
        self._store = store
        self._type = type
        self.path = f"{PRIVATE}/notes/{key[0]}-{fingerprint(*key)}.json"

    def read(self) -> T | None:
        if (blob := self._store.stat(self.path)) is None:
            return None
        with self._store.open(blob) as file:
            try:
                return msgspec.json.decode(file.read(), type=self._type)
            except msgspec.DecodeError as error:
                raise Error(f"{self.path} is damaged: {error}.", hint="Remove it.") from error

    def write(self, value: T) -> None:
        self._store.put(self.path, [msgspec.json.encode(value)])


class Digest(Generic[T]):
    """A copy, in one note, of many that never change once they are written. It saves requests."""

    def __init__(self, store: Store, type: type[T], name: str) -> None:
        self._note = Note(store, dict[str, type], name)  # type: ignore[valid-type]
        self._has_news = False

    @cached_property
    def _copies(self) -> dict[str, T]:
        return self._note.read() or {}

    def read(self, note: Note[T]) -> T | None:
        if note.path not in self._copies and (value := note.read()) is not None:
            self.add(note, value)
        return self._copies.get(note.path)

    def add(self, note: Note[T], value: T) -> None:
        self._copies[note.path], self._has_news = value, True

    def save(self) -> None:
        if self._has_news:
            self._note.write(self._copies)
            self._has_news = False
