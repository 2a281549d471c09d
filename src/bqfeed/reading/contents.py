"""A file's bytes, out of their gzip or zip, as a stream or as a copy on disk."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import shutil
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, TextIO, TypeVar, cast

from bqfeed.errors import DataError
from bqfeed.ports import Blob, Store
from bqfeed.reading import limits
from bqfeed.reading.zip_members import choose_member
from bqfeed.remedies import Hint, adding

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

T = TypeVar("T")

HEAD_BYTES = 1 << 16
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class _TooLarge(Exception):
    pass


class Scratch:
    """Temporary copies of files. Under a budget, those used longest ago make room."""

    def __init__(self, budget: int | None) -> None:
        self._budget = budget
        # No one copy, and no set of files that is read at once, is larger.
        self.share = None if budget is None else budget // 2
        self._folder: Path | None = None
        self._copies: dict[object, tuple[Path, int]] = {}
        self._lock = threading.Lock()
        self._latest: tuple[object, object] | None = None

    def copy(self, key: object, write: Callable[[IO[bytes]], None]) -> Path:
        with self._lock:
            self._folder = self._folder or Path(tempfile.mkdtemp(prefix="bqfeed-"))
            if key in self._copies:
                self._copies[key] = self._copies.pop(key)
                return self._copies[key][0]
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
            path = Path(file.name)
            try:
                write(file)
            except BaseException:
                path.unlink()
                raise
        with self._lock:
            self._copies[key] = path, path.stat().st_size
            while self._budget and sum(size for _, size in self._copies.values()) > self._budget:
                self._copies.pop(next(iter(self._copies)))[0].unlink()
        return path

    def remembered(self, key: object, make: Callable[[], T]) -> T:
        """Something large that is made from a file. Only the latest is kept."""
        if not self._latest or self._latest[0] != key:
            self._latest = None
            self._latest = key, make()
        return cast(T, self._latest[1])

    def close(self) -> None:
        self._latest = None
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)


class Contents:
    def __init__(
        self,
        store: Store,
        blob: Blob,
        scratch: Scratch,
        encoding: str,
        longest: int = limits.RECORD_CHARACTERS,
        member: str = "",
    ) -> None:
        """`longest` is how many characters a record may have. `member` chooses in a zip."""
        self.blob, self.longest = blob, longest
        # The name of what is inside, whose extension hints at the format.
        self.name = blob.path
        self.archive = ""
        self._store, self.place = store, store.on_disk(blob.path)
        self._scratch = scratch
        # What its copies take of the scratch space.
        self.room_taken = blob.size
        if self.head.startswith(b"\x1f\x8b"):
            self.archive, self.name = "gzip", re.sub(r"(?i)\.gz(ip)?$", "", blob.path)
        elif self.head.startswith(b"PK\x03\x04") and (inner := self._zip_member(member)):
            self.archive, self.name = "zip", inner
        if self.archive:
            self.forget_head()
        marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if self.head.startswith(mark))
        self.encoding = next(marked, "") or self._unless_utf8(
            codecs.lookup(encoding or "utf-8").name
        )

    def _unless_utf8(self, named: str) -> str:
        """A legacy encoding takes any bytes, so it would garble a supplier's later UTF-8 unseen."""
        if named.startswith("utf"):
            return named
        with self.binary() as stream:
            chunks = iter(lambda: stream.read(1 << 20), b"")
            start = next((chunk for chunk in chunks if not chunk.isascii()), b"") + stream.read(3)
        try:
            text = codecs.getincrementaldecoder("utf-8")().decode(start)
        except UnicodeError:
            return named
        # A few characters of Chinese or Japanese can be valid UTF-8 by chance.
        is_double_byte = len(start.decode(named, "replace")) < len(start)
        return (
            "utf-8" if max(text, default="") >= ("\u0800" if is_double_byte else "\x80") else named
        )

    def remembered(self, make: Callable[[], T]) -> T:
        return self._scratch.remembered(self.blob, make)

    @property
    def is_utf8(self) -> bool:
        return self.encoding in ("utf-8", "utf-8-sig")

    @property
    def is_large(self) -> bool:
        """Too large to copy here, so best left to the warehouse."""
        return self._scratch.share is not None and self.blob.size > self._scratch.share

    def error(self, message: str, hint: Hint = "", line: int = 0) -> DataError:
        return DataError(message, path=self.blob.path, line=line, hint=hint)

    @cached_property
    def head(self) -> bytes:
        with self.binary() as stream:
            return stream.read(HEAD_BYTES)

    def forget_head(self) -> None:
        vars(self).pop("head", None)

    def _stored(self) -> IO[bytes]:
        if self.place or self.is_large:
            return self._store.open(self.blob)
        with suppress(FileNotFoundError):  # another thread's copy may have taken its room
            return self._downloaded().open("rb")
        return self._store.open(self.blob)

    def _downloaded(self) -> Path:
        def download(file: IO[bytes]) -> None:
            with self._store.open(self.blob) as stream:
                shutil.copyfileobj(stream, file)

        return self._scratch.copy(self.blob, download)

    def _zip_member(self, wanted: str) -> str:
        """The one data file in a zip, or nothing if the zip is a workbook."""
        with self._reporting_damage(), self._stored() as stream, zipfile.ZipFile(stream) as archive:
            entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > self._most_bytes:
            raise self._too_expansive()
        return choose_member([entry.filename for entry in entries], wanted, self.error)

    @property
    def _most_bytes(self) -> int:
        return max(limits.EXPANDED_BYTES, self.blob.size * limits.EXPANSION)

    def _too_expansive(self) -> DataError:
        message = f"The archive expands to more than {limits.EXPANSION} times its size."
        return self.error(message, "If that is as it should be, deliver it uncompressed.")

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            message = f"The archive is cut short or damaged ({error})."
            raise self.error(message, "Have it delivered again.") from error

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        with self._reporting_damage(), ExitStack() as stack:
            stream = stack.enter_context(self._stored())
            if self.archive:
                inner = self._unpack(stream)
                stack.callback(inner.close)
                stream = io.BufferedReader(_Capped(inner, self._most_bytes, self._too_expansive))
            yield stream

    def _unpack(self, stream: IO[bytes]) -> gzip.GzipFile | IO[bytes]:
        if self.archive == "gzip":
            return gzip.GzipFile(fileobj=stream)
        try:
            return zipfile.ZipFile(stream).open(self.name)
        except RuntimeError as error:  # a password, or a compression that Python lacks
            hint = "Zip it again with no password and ordinary compression."
            raise self.error(f"The zip cannot be opened: {error}.", hint) from error

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        with self.binary() as stream:
            yield io.TextIOWrapper(stream, self.encoding, newline="")

    def lines(self) -> Iterator[str]:
        """Each line with its ending."""
        number = 0
        try:
            with self.text() as stream:
                while line := stream.readline(self.longest):
                    number += 1
                    if len(line) == self.longest:
                        raise self.too_long(number)
                    yield line
        except UnicodeError as error:
            raise self.undecodable(error, number) from error

    def too_long(self, line: int) -> DataError:
        message = f"The row is longer than {self.longest:,} characters."
        return self.error(
            message, f"Look for a quote that is never closed. {limits.MORE_MEMORY}", line
        )

    def undecodable(self, error: UnicodeError, lines_read: int) -> DataError:
        before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        hint = (
            "Save it as UTF-8, or name its `encoding`.",
            adding("If it is from Windows in a Western European language", encoding="windows-1252"),
        )
        line = lines_read + before.count(b"\n") + 1
        return self.error(
            f"The text is not valid {self.encoding.removesuffix('-sig')}.", hint, line
        )

    def on_disk(self, *, as_text: bool, up_to: int = 0) -> Path | None:
        """The plain bytes, as UTF-8 if they are text. None if there is no room for them."""
        whole = self._whole_on_disk(as_text=as_text)
        if not (whole and up_to):
            return whole
        with whole.open("rb") as source:

            def write(file: IO[bytes]) -> None:
                shutil.copyfileobj(source, file, 1 << 20)
                file.truncate(up_to)

            self.room_taken = self.blob.size + whole.stat().st_size * (1 + bool(self.archive))
            return self._scratch.copy((self.blob, up_to), write)

    def _whole_on_disk(self, *, as_text: bool) -> Path | None:
        if self.is_large:
            return None
        recode = as_text and not self.is_utf8
        if not self.archive and not recode:
            return self.place or self._downloaded()

        def write(file: IO[bytes]) -> None:
            with self.text() if recode else self.binary() as stream:
                while chunk := stream.read(1 << 20):
                    file.write(chunk.encode() if isinstance(chunk, str) else chunk)
                    if self._scratch.share is not None and file.tell() > self._scratch.share:
                        raise _TooLarge

        try:
            path = self._scratch.copy((self.blob, "plain"), write)
        except (_TooLarge, UnicodeError):  # reading by lines finds the bytes that do not decode
            return None
        self.room_taken = self.blob.size + path.stat().st_size
        return path

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """For the formats that are read from their end."""
        if self.archive and not (path := self.on_disk(as_text=False)):
            raise self.error("It is too large to unpack here.", "Deliver it uncompressed.")
        with path.open("rb") if self.archive and path else self._stored() as stream:
            yield stream


class _Capped(io.RawIOBase):
    def __init__(
        self, stream: gzip.GzipFile | IO[bytes], most: int, error: Callable[[], Exception]
    ) -> None:
        self._stream, self._left, self._error = stream, most, error

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        chunk = self._stream.read(len(view))
        self._left -= len(chunk)
        if self._left < 0:
            raise self._error()
        view[: len(chunk)] = chunk
        return len(chunk)
