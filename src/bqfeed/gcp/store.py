"""Files in Cloud Storage."""

from __future__ import annotations

import base64
import builtins
import io
import mimetypes
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import google_crc32c
from google.api_core.exceptions import NotFound, PreconditionFailed

from bqfeed.errors import Conflict, Error
from bqfeed.gcp.clients import Google
from bqfeed.gcp.failures import reporting
from bqfeed.ports import ABANDONED_AFTER, DRAFTS, Blob, draft_path

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# A multiple of 256 KiB, as resumable uploads need. A few copies of one are in memory at a time.
_CHUNK = 2 << 20
# Each part of an upload is a request, and Google advises at least this much.
_UPLOAD_PART = 8 << 20
_FIRST_READ = 256 << 10
_MOST_COMPOSED = 32
_LISTED = "items(name,size,generation,timeCreated,crc32c,md5Hash),prefixes,nextPageToken"


class BucketStore:
    def __init__(self, google: Google) -> None:
        self._google = google
        environment = google.environment
        # How paths start, and the address that stands for that. A folder comes after those in it.
        folders = {f"{name.strip('/')}/": address for name, address in environment.buckets.items()}
        roots = sorted((folders | {"": environment.storage}).items(), reverse=True)
        self._roots = {start: f"{address.rstrip('/')}/" for start, address in roots}
        self._known_buckets: set[str] = set()
        self._has_tidied = False
        self._starts: dict[tuple[str, str], bytes] = {}

    def address(self, path: str) -> str:
        start = next(start for start in self._roots if path.startswith(start))
        return self._roots[start] + path.removeprefix(start)

    def paths_of(self, address: str) -> builtins.list[str]:
        """What feeds.yaml calls the object at a gs:// address, if anything."""
        paths = (
            start + address.removeprefix(root)
            for start, root in self._roots.items()
            if address.startswith(root)
        )
        return [path for path in paths if self.address(path) == address]

    def place(self, path: str) -> tuple[str, str]:
        """The bucket's name and the object's."""
        bucket, _, name = self.address(path).removeprefix("gs://").partition("/")
        return bucket, name

    def folders_within(self, prefix: str) -> builtins.list[str]:
        """Those of `buckets`, whose files are not where the others with this prefix are."""
        return [start for start in self._roots if start.startswith(prefix) and start != prefix]

    def in_bucket(self, path: str) -> tuple[Any, str]:
        """The client's bucket, and the object's name."""
        bucket, name = self.place(path)
        return self._google.storage.bucket(bucket), name

    def _object(self, path: str, version: str = "") -> Any:
        bucket, name = self.in_bucket(path)
        return bucket.blob(name, generation=int(version) if version else None)

    @contextmanager
    def _reporting(self, verb: str, path: str) -> Iterator[None]:
        with reporting(f"{verb} {self.address(path)}"):
            try:
                yield
            except NotFound:
                self._require_bucket(path)
                raise Conflict(f"{path} was changed or removed while it was in use.") from None

    def _require_bucket(self, path: str) -> None:
        """A missing bucket answers as a missing object does."""
        bucket, name = self.in_bucket(path)
        if bucket.name not in self._known_buckets:
            try:
                next(
                    iter(bucket.list_blobs(prefix=name, max_results=1, **self._google.patience)),
                    None,
                )
            except NotFound:
                location = self._google.environment.location
                hint = (
                    f"Create it with `gcloud storage buckets create gs://{bucket.name}"
                    f" --location={location}`."
                )
                raise Error(f"The bucket gs://{bucket.name} does not exist.", hint=hint) from None
            self._known_buckets.add(bucket.name)

    def list(self, prefix: str, *, deep: bool = True) -> Iterator[Blob]:
        for start in (prefix, *(self.folders_within(prefix) if deep else ())):
            bucket, name = self.in_bucket(start)
            with self._reporting("list", start):
                for found in bucket.list_blobs(
                    prefix=name,
                    delimiter=None if deep else "/",
                    fields=_LISTED,
                    **self._google.patience,
                ):
                    path = start + found.name.removeprefix(name)
                    if self.address(path) == f"gs://{bucket.name}/{found.name}":
                        yield _blob(path, found)

    def stat(self, path: str) -> Blob | None:
        bucket, name = self.in_bucket(path)
        with self._reporting("read", path):
            if (found := bucket.get_blob(name, **self._google.patience)) is None:
                self._require_bucket(path)
        return found and _blob(path, found)

    def open(self, blob: Blob) -> BinaryIO:
        return io.BufferedReader(_Ranges(self, blob))

    def start_of(self, blob: Blob) -> bytes:
        """Its first bytes, which are read several times over to tell how it is laid out."""
        key = blob.path, blob.version
        if (start := self._starts.get(key)) is None:
            start = self.read(blob, 0, blob.size if blob.size <= _CHUNK else _FIRST_READ)
            self._starts = {key: start} if blob.size > _CHUNK else self._starts
        return start

    def read(self, blob: Blob, start: int, end: int) -> bytes:
        with self._reporting("read", blob.path):
            # Raw, so that an object stored with Content-Encoding: gzip keeps its size and offsets.
            data: bytes = self._object(blob.path, blob.version).download_as_bytes(
                start=start, end=end - 1, raw_download=True, checksum=None, **self._google.patience
            )
        if len(data) != end - start:
            raise Conflict(f"{blob.path} changed while it was being read.")
        return data

    def digest(self, blob: Blob, length: int | None = None) -> str:
        if length is None:
            # A listing has no checksum of an object that a customer's own key encrypts.
            found = blob if blob.digest else self.stat(blob.path)
            if found and blob.is_same(found) and found.digest:
                return found.digest
            length = blob.size
        checksum = _Checksum()
        for start in range(0, length, _CHUNK):
            checksum.add(self.read(blob, start, min(start + _CHUNK, length)))
        return str(checksum)

    def is_being_written(self, blob: Blob) -> bool:
        return False  # an object appears whole

    def put(self, path: str, chunks: Iterable[bytes]) -> Blob:
        checksum, head = _Checksum(), bytearray()
        rest = map(checksum.add, chunks)
        for chunk in rest:
            head += chunk
            if len(head) >= _CHUNK:
                return self._put_large(path, chain([bytes(head)], rest), checksum)
        if (
            not path.startswith(DRAFTS)
            and (earlier := self.stat(path))
            and earlier.digest == str(checksum)
        ):
            return earlier
        target = self._object(path)
        with self._reporting("write", path):
            target.upload_from_string(bytes(head), _content_type(path), **self._google.patience)
        self._tidy(path)
        return _blob(path, target)

    def _put_large(self, path: str, chunks: Iterable[bytes], checksum: _Checksum) -> Blob:
        draft = path if path.startswith(DRAFTS) else draft_path()
        self._tidy(draft)
        try:
            with (
                self._reporting("write", draft),
                self._object(draft).open(
                    "wb", _UPLOAD_PART, ignore_flush=True, **self._google.patience
                ) as file,
            ):
                for chunk in chunks:
                    for start in range(0, len(chunk), _CHUNK):
                        file.write(chunk[start : start + _CHUNK])
            if (written := self.stat(draft)) is None or written.digest != str(checksum):
                raise Conflict(f"The upload of {path} arrived damaged.")
        except BaseException:
            with suppress(Error):
                self.delete(draft)
            raise
        if draft != path and (earlier := self.stat(path)) and earlier.digest == written.digest:
            self.delete(draft)
            return earlier
        return written if draft == path else self.join(path, [written])

    def _tidy(self, path: str) -> None:
        """Remove the drafts of workers that died, the first time that one is written."""
        if path.startswith(DRAFTS) and not self._has_tidied:
            self._has_tidied = True
            for blob in builtins.list(self.list(DRAFTS)):
                if blob.modified < time.time() - ABANDONED_AFTER:
                    self.delete(blob.path)

    def join(self, path: str, parts: Sequence[Blob]) -> Blob:
        drafts = [part.path for part in parts]
        try:
            with self._reporting("write", path):
                # Compose takes a few objects, all of one bucket. A rewrite can cross buckets.
                level = builtins.list(drafts)
                while len(level) > 1:
                    starts = range(0, len(level), _MOST_COMPOSED)
                    groups = [level[start : start + _MOST_COMPOSED] for start in starts]
                    level = [draft_path() for _ in groups]
                    drafts += level
                    for name, group in zip(level, groups, strict=True):
                        self._object(name).compose(
                            [*map(self._object, group)], **self._google.patience
                        )
                target, token = self._object(path), None
                target.content_type = _content_type(path)
                while token := target.rewrite(
                    self._object(level[0]), token, **self._google.patience
                )[0]:
                    pass
            return _blob(path, target)
        finally:
            for draft in drafts:
                with suppress(Error):
                    self.delete(draft)

    def move(self, blob: Blob, path: str) -> None:
        source, target, token = self._object(blob.path, blob.version), self._object(path), None
        with self._reporting("move", blob.path):
            while token := target.rewrite(source, token, **self._google.patience)[0]:
                pass
            # By the name, so that a bucket with versions keeps this one; but never a newer one.
            with suppress(PreconditionFailed):
                self._object(blob.path).delete(
                    if_generation_match=int(blob.version), **self._google.patience
                )

    def delete(self, path: str) -> None:
        with reporting(f"remove {self.address(path)}"), suppress(NotFound):
            self._object(path).delete(**self._google.patience)

    def on_disk(self, path: str) -> Path | None:
        return None


class _Checksum:
    """CRC32C is the one checksum that every object has, composed ones too."""

    def __init__(self) -> None:
        self._crc = self._size = 0

    def add(self, chunk: bytes) -> bytes:
        self._crc = google_crc32c.extend(self._crc, chunk)
        self._size += len(chunk)
        return chunk

    def __str__(self) -> str:
        return f"{self._size}:{base64.b64encode(self._crc.to_bytes(4)).decode()}"


def _blob(path: str, found: Any) -> Blob:
    size = found.size or 0
    created, digest = found.time_created.timestamp(), f"{size}:{found.crc32c}" * bool(found.crc32c)
    checksum = "" if found.kms_key_name else found.md5_hash or ""
    return Blob(path, size, str(found.generation), created, digest, checksum)


def _content_type(path: str) -> str:
    type, encoding = mimetypes.guess_type(path)
    return "application/gzip" if encoding == "gzip" else type or "application/octet-stream"


class _Ranges(io.RawIOBase):
    def __init__(self, store: BucketStore, blob: Blob) -> None:
        self._store, self._blob, self._at = store, blob, 0
        # The bytes of the last request, and where they start.
        self._held, self._held_at = b"", 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, self._blob.size)[whence], 0)
        return self._at

    def readinto(self, buffer: WriteableBuffer) -> int:
        view, at = memoryview(buffer), self._at
        if at >= self._blob.size:
            return 0
        if not self._held_at <= at < self._held_at + len(self._held):
            self._held, self._held_at = self._fetch(at, len(view)), at
        part = memoryview(self._held)[at - self._held_at :][: len(view)]
        view[: len(part)] = part
        self._at += len(part)
        return len(part)

    def _fetch(self, at: int, wanted: int) -> bytes:
        """Requests grow for as long as the reading goes straight on."""
        if at == 0:
            return self._store.start_of(self._blob)
        is_onward = at == self._held_at + len(self._held)
        size = max(wanted, min(2 * len(self._held), _CHUNK) if is_onward else 0, _FIRST_READ)
        return self._store.read(self._blob, at, min(at + size, self._blob.size))
