"""Amazon S3, and the services that speak its protocol."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from bqfeed.connections.addresses import as_segment, inside
from bqfeed.connections.kind import Ask, Connection, Parcel, RemoteFile
from bqfeed.errors import Conflict, Error, TransientError

if TYPE_CHECKING:
    from obstore.store import S3Store

_CHUNK = 1 << 20
# Of 5 MiB each, which is the least that S3 takes.
_PARTS_AT_ONCE = 3


class S3(Connection):
    lands, sends, extra = "files", "folder", "s3"
    keys = ("access_key", "secret_key", "session_token", "region", "endpoint", "ca")

    def check(self, ask: Ask | None) -> None:
        store = self._store
        if ask:  # a key that only sends need not be allowed to list
            with self._reporting(ask.path.prefix):
                next(iter(store.list(ask.path.folder, chunk_size=1)), None)

    def fetch(self, ask: Ask) -> Iterator[RemoteFile]:
        store, pattern = self._store, ask.path.bind(ask.values, as_segment)
        folder = pattern.folder
        with self._reporting(folder):
            pages: Any = (
                store.list(folder, chunk_size=1000)
                if pattern.is_deep
                else [store.list_with_delimiter(folder)["objects"]]
            )
            for found in (found for page in pages for found in page):
                path, size, tag = found["path"], found["size"], found["e_tag"]
                version = tag or f"{size}-{found['last_modified']}"
                yield RemoteFile(path, size, version, partial(self._read, path, size, tag))

    def _read(self, path: str, size: int, tag: str | None) -> Iterator[bytes]:
        with self._reporting(path):
            answer = self._store.get(path, options={"if_match": tag} if tag else None)
            for chunk in answer.stream(_CHUNK) if size > _CHUNK else [answer.bytes()]:
                size -= len(chunk)
                yield bytes(chunk)
        if size:
            raise Conflict(f"{path} changed on {self.name} while it was being read.")

    def send(self, parcel: Parcel) -> None:
        (folder,), store = parcel.to, self._store
        for enclosure in parcel.files:
            with enclosure.open() as file, self._reporting(path := inside(folder, enclosure.name)):
                store.put(path, file, max_concurrency=_PARTS_AT_ONCE)
        for name in parcel.withdrawn:
            with self._reporting(path := inside(folder, name)):
                store.delete(path)

    @cached_property
    def _store(self) -> S3Store:
        with self.importing():
            from obstore.store import S3Store

        options, seconds = self.options, dt.timedelta(seconds=self.timeout)
        given = {
            "access_key_id": options.access_key,
            "secret_access_key": options.secret_key,
            "session_token": options.session_token,
            "region": options.region or "us-east-1",
            "endpoint": options.endpoint,
        }
        settings: Any = {name: self.reveal(text) for name, text in given.items() if text}
        client: Any = {
            "allow_http": settings.get("endpoint", "").startswith("http://"),
            "connect_timeout": seconds,
            "read_timeout": seconds,
            # Its default of 30 s is for a whole request, which a large file outlasts.
            "timeout": dt.timedelta(days=1),
            **({"root_certificate": self.reveal(options.ca)} if options.ca else {}),
        }
        with self._reporting(""):
            return S3Store(
                self.address.host,
                prefix=self.address.path.strip("/") or None,
                # With no key, the library would ask a metadata server for one.
                skip_signature=not options.access_key,
                client_options=client,
                retry_config={"max_retries": 1},
                **settings,
            )

    @contextmanager
    def _reporting(self, path: str) -> Iterator[None]:
        from obstore import exceptions

        place = f"s3://{self.address.host}/{inside(self.address.path, path)}"
        try:
            yield
        except exceptions.PreconditionError:
            raise Conflict(f"{place} changed while it was being read.") from None
        except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
            raise self._failure(place, str(error).partition("\n\nDebug source")[0]) from None

    def _failure(self, place: str, text: str) -> Error:
        """The server's own answer may quote a key, so only its code is passed on."""
        code = (re.findall(r"<Code>(\w+)</Code>", text) or [""])[0]
        status = int((re.findall(r"status code: (\d{3})", text) or [0])[0])
        if code == "NoSuchKey":
            return Conflict(f"{place} was removed while it was being read.")
        if code in ("PermanentRedirect", "AuthorizationHeaderMalformed") or "redirect" in text:
            return Error(f"{place} is in another region.", hint="Give the bucket's `region`.")
        if 400 <= status < 500 and status not in (408, 429):
            hint = "Check the bucket's name, the two keys and their rights."
            return Error(f"{place} answered {status} {code}".strip() + ".", hint=hint)
        if status or "request" in text:
            return TransientError(f"{place} cannot be reached: {status or 'no whole answer came'}.")
        return Error(f"{place} cannot be used: {text}.")


KIND = S3
