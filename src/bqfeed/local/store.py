"""Files in the project's folder."""

import errno
import os
import shutil
import stat
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

import xxhash
from msgspec.structs import replace

from bqfeed.errors import Conflict, DataError
from bqfeed.local.open_files import is_open_for_writing
from bqfeed.ports import ABANDONED_AFTER, DRAFTS, Blob, draft_path

T = TypeVar("T")
_CHUNK = 128 << 10
_DIGESTS_KEPT = 2000
# The disk catches up while a slow source is awaited, and not all at the end.
_MOST_UNSAVED = 8 << 20
# A file that has gone, or a link that is broken or goes in a circle.
_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class FolderStore:
    def __init__(self, folder: Path) -> None:
        self._folder = os.path.join(os.fsencode(folder), b"")
        self._tidied_at = 0.0
        # Of the files that it has lately written, which a load is about to ask for.
        self._digests = OrderedDict[Blob, str]()

    def list(self, prefix: str, *, deep: bool = True) -> Iterator[Blob]:
        parent, slash, start = prefix.rpartition("/")
        todo, visited = [(parent + slash, start)], set()
        while todo:
            parent, start = todo.pop()
            for entry, facts in self._entries(parent, start):
                if stat.S_ISREG(facts.st_mode):
                    yield _blob(parent + entry, facts)
                elif stat.S_ISDIR(facts.st_mode) and deep and not entry.startswith("."):
                    if (facts.st_dev, facts.st_ino) not in visited:  # links can make a circle
                        visited.add((facts.st_dev, facts.st_ino))
                        todo.append((f"{parent}{entry}/", ""))

    def _entries(self, parent: str, start: str) -> Iterator[tuple[str, os.stat_result]]:
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            os.scandir(self.on_disk(parent)) as entries,
        ):
            for entry in entries:
                if not (name := entry.name).isascii():
                    name = os.fsencode(name).decode(errors="replace")
                try:
                    if name.startswith(start):
                        yield name, entry.stat()
                except OSError as error:
                    if error.errno not in _LEADS_NOWHERE:
                        raise

    def stat(self, path: str) -> Blob | None:
        if "\ufffd" in path:  # its real name may not be UTF-8
            return next(
                (b for b in self.list(path[: path.index("\ufffd")]) if b.path == path), None
            )
        try:
            facts = os.stat(self._place(path))
        except OSError as error:
            if error.errno in _LEADS_NOWHERE:
                return None
            raise
        return _blob(path, facts) if stat.S_ISREG(facts.st_mode) else None

    def open(self, blob: Blob) -> BinaryIO:
        try:
            file = open(self._place(blob.path), "rb")
        except FileNotFoundError:
            if "\ufffd" in blob.path:
                raise DataError(
                    "Its name is not UTF-8.", path=blob.path, hint="Rename it."
                ) from None
            raise Conflict(f"{blob.path} was removed while it was being read.") from None
        except PermissionError:
            hint = "Give this user the right to read it."
            raise DataError("It cannot be read.", path=blob.path, hint=hint) from None
        if _blob(blob.path, os.fstat(file.fileno())) != blob:
            file.close()
            raise Conflict(f"{blob.path} changed while it was being read.")
        return file

    def digest(self, blob: Blob, length: int | None = None) -> str:
        if length is None and (known := self._digests.get(blob)):
            return known
        left = blob.size if length is None else length
        checksum = xxhash.xxh3_128()
        with self.open(blob) as file:
            while chunk := file.read(min(left, _CHUNK)):
                checksum.update(chunk)
                left -= len(chunk)
        return checksum.hexdigest()

    def is_being_written(self, blob: Blob) -> bool:
        return bool(is_open_for_writing(self._place(blob.path)))

    def put(self, path: str, chunks: Iterable[bytes]) -> Blob:
        draft, checksum, size, saved = self._draft(), xxhash.xxh3_128(), 0, 0
        try:
            with _in_its_folder(draft, lambda: draft.open("wb")) as file:
                for chunk in chunks:
                    checksum.update(chunk)
                    size += file.write(chunk)
                    if size - saved > _MOST_UNSAVED:
                        os.fsync(file.fileno())
                        saved = size
                earlier = self.stat(path)
                if not (
                    earlier
                    and earlier.size == size
                    and self.digest(earlier) == checksum.hexdigest()
                ):
                    earlier = None
                    file.flush()
                    os.fsync(file.fileno())
            if not earlier:
                return self._publish(draft, _blob(path, draft.stat()), checksum.hexdigest())
            draft.unlink()
            return earlier
        except BaseException:
            draft.unlink(missing_ok=True)
            raise

    def join(self, path: str, parts: Sequence[Blob]) -> Blob:
        first = self.on_disk(parts[0].path)
        with first.open("ab") as whole:
            for part in parts[1:]:
                with self.open(part) as file:
                    shutil.copyfileobj(file, whole)
                self.delete(part.path)
            whole.flush()
            os.fsync(whole.fileno())
        return self._rename(first, path)

    def move(self, blob: Blob, path: str) -> None:
        if self.stat(blob.path) != blob:
            raise Conflict(f"{blob.path} changed before it could be moved.")
        known = self._digests.pop(blob, "")
        self._publish(self.on_disk(blob.path), replace(blob, path=path), known)

    def _publish(self, file: Path, meant: Blob, digest: str) -> Blob:
        blob = self._rename(file, meant.path)
        # Another writer's file may be there by now.
        if digest and blob.node == meant.node:
            self._digests[blob] = digest
        if len(self._digests) > _DIGESTS_KEPT:
            self._digests.popitem(last=False)
        return blob

    def delete(self, path: str) -> None:
        self.on_disk(path).unlink(missing_ok=True)

    def on_disk(self, path: str) -> Path:
        return Path(os.fsdecode(self._place(path)))

    def _place(self, path: str) -> bytes:
        """A load asks for each file's many times, and making a Path takes longer than the look."""
        return os.path.join(self._folder, path.encode())

    def _draft(self) -> Path:
        """A name where no reader looks, so that a crash leaves nothing among the user's files."""
        if self._tidied_at < (long_ago := time.time() - ABANDONED_AFTER):
            self._tidied_at = time.time()
            for blob in self.list(DRAFTS):
                if blob.modified < long_ago:
                    self.delete(blob.path)
        return self.on_disk(draft_path())

    def _rename(self, draft: Path, path: str) -> Blob:
        target = self.on_disk(path)
        try:
            _in_its_folder(target, partial(draft.replace, target))
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            # The folder is on another disk, where only a rename within it is atomic.
            beside = target.with_name(f".{draft.name}")
            try:
                Path(shutil.copy2(draft, beside)).replace(target)
                draft.unlink()
            finally:
                beside.unlink(missing_ok=True)
        return _blob(path, target.stat())


def _in_its_folder(path: Path, make: Callable[[], T]) -> T:
    try:
        return make()
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        return make()


def _blob(path: str, facts: os.stat_result) -> Blob:
    # A copy can keep the old modification time, but not the time of the last change of status.
    version = f"{facts.st_size}-{facts.st_mtime_ns}-{facts.st_ctime_ns}"
    return Blob(
        path, facts.st_size, version, facts.st_ctime, node=f"{facts.st_ino}-{facts.st_mtime_ns}"
    )
