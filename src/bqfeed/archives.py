"""`archive`: a file that has been moved there is still known under the path that it came by."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from bqfeed.digest import fingerprint
from bqfeed.names import match_path
from bqfeed.patterns import Pattern
from bqfeed.ports import Blob, Store
from bqfeed.spec.models import Load
from bqfeed.spec.resolved import Config, Step

# Where an archived file goes when another of its name follows it.
_EARLIER = "_earlier/"


class Archive(NamedTuple):
    files: Pattern
    # The fixed folder of the files, and the folder that takes its place. Each ends in a slash.
    landing: str
    folder: str

    @classmethod
    def of(cls, step: Step) -> "Archive | None":
        if not (isinstance(step.options, Load) and step.options.archive and step.files):
            return None
        return cls(
            step.files.for_matching(), step.files.folder, step.options.archive.rstrip("/") + "/"
        )

    def place(self, path: str) -> str:
        return self.folder + path.removeprefix(self.landing)

    def landed(self, place: str) -> str:
        """Empty if the file there is none of its own."""
        path = self.landing + (own := place.removeprefix(self.folder))
        is_own = own != place and not own.startswith(_EARLIER)
        return path if is_own and match_path(self.files, path) is not None else ""

    def take(self, store: Store, blob: Blob) -> None:
        place = self.place(blob.path)
        if (old := store.stat(place)) and store.digest(old) != store.digest(blob):
            own = (
                f"{_EARLIER}{fingerprint(store.digest(old))[:8]}/{place.removeprefix(self.folder)}"
            )
            store.move(old, self.folder + own)
        store.move(blob, place)


def _archives(config: Config) -> list[Archive]:
    return [archive for step in config.steps if (archive := Archive.of(step))]


def as_landed(config: Config, place: str) -> str:
    return next(filter(None, (archive.landed(place) for archive in _archives(config))), place)


def with_archives(store: Store, config: Config) -> Store:
    archives = _archives(config)
    return (
        _WithArchives(store, archives)
        if archives and not isinstance(store, _WithArchives)
        else store
    )


class _WithArchives:
    def __init__(self, store: Store, archives: list[Archive]) -> None:
        self._store, self._archives = store, archives

    def list(self, prefix: str, *, deep: bool = True) -> Iterator[Blob]:
        # In this order a file that is moved meanwhile is seen twice, and never not at all.
        seen = set()
        for blob in self._store.list(prefix, deep=deep):
            seen.add(blob.path)
            yield blob
        for archive in self._archives:
            if prefix.startswith(archive.landing) or (deep and archive.landing.startswith(prefix)):
                for blob in self._store.list(
                    archive.place(max(prefix, archive.landing)), deep=deep
                ):
                    if (path := archive.landed(blob.path)) and path not in seen:
                        yield replace(blob, path=path, place=blob.path)

    def stat(self, path: str) -> Blob | None:
        if blob := self._store.stat(path):
            return blob
        places = (a.place(path) for a in self._archives if a.landed(a.place(path)) == path)
        blob = next(filter(None, map(self._store.stat, places)), None)
        return blob and replace(blob, path=path, place=blob.path)

    def open(self, blob: Blob) -> BinaryIO:
        return self._store.open(blob.in_place)

    def digest(self, blob: Blob, length: int | None = None) -> str:
        return self._store.digest(blob.in_place, length)

    def is_being_written(self, blob: Blob) -> bool:
        return self._store.is_being_written(blob.in_place)

    def put(self, path: str, chunks: Iterable[bytes]) -> Blob:
        return self._store.put(path, chunks)

    def join(self, path: str, parts: Sequence[Blob]) -> Blob:
        return self._store.join(path, parts)

    def move(self, blob: Blob, path: str) -> None:
        self._store.move(blob, path)

    def delete(self, path: str) -> None:
        self._store.delete(path)

    def on_disk(self, path: str) -> Path | None:
        return self._store.on_disk(path)
