"""A fetch to one file, which is published only if it differs from what is there."""

from __future__ import annotations

import datetime as dt
import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import chain

from msgspec import Struct

from bqfeed.connections.api import Api
from bqfeed.connections.calls import Call
from bqfeed.connections.json_pages import doubt_of_more
from bqfeed.connections.kind import Connection
from bqfeed.connections.options import Pages
from bqfeed.names import check_path
from bqfeed.notes import Note
from bqfeed.ports import Blob
from bqfeed.steps.fetch.errand import Errand, Fetched

# No API's page is larger.
_MOST_LOOKED_INTO = 8 << 20


class Validators(Struct, omit_defaults=True):
    """What to send so that the server can answer "not modified", and when that is safe."""

    request: str
    version: str
    headers: dict[str, str] = {}


def fetch(errand: Errand) -> Fetched:
    run, options, path = errand.run, errand.options, check_path(str(errand.landing))
    earlier = run.store.stat(path)

    def save(connection: Connection) -> Blob:
        is_plain = not options.records and options.pages in (None, Pages(most=1))
        if isinstance(connection, Api) and is_plain:
            if blob := _download(errand, Call(connection, errand.ask()), path, earlier):
                return blob
        return run.store.put(path, errand.as_file(connection.fetch(errand.ask())))

    blob = errand.persist(save)
    if blob != earlier:
        run.written.append(blob.path)
    return Fetched(blob.version, int(blob != earlier), blob.size)


def _download(errand: Errand, call: Call, path: str, earlier: Blob | None) -> Blob | None:
    """None if the answer is only the first of some pages."""
    run, wants_all = errand.run, errand.options.pages is None
    note = Note(run.store, Validators, "download", path)
    # Slow to work out, so that the note does not help to guess a secret.
    request = hashlib.pbkdf2_hmac("sha256", call.identity.encode(), path.encode(), 50_000)[:8].hex()
    known = note.read() if errand.options.method == "GET" else None
    is_ours = known and earlier and (known.request, known.version) == (request, earlier.version)
    with call.reply(None, known.headers if known and is_ours else {}) as reply:
        if reply.status == 304:
            return earlier
        if wants_all and reply.next_link:
            return None
        length = reply.headers.get("Content-Length", "")
        total = int(length) if length.isdecimal() else None
        with run.observer.progress(path, total, reply.received):
            chunks = errand.in_time(reply.body())
            blob = run.store.put(path, _if_only_page(chunks, call.shown) if wants_all else chunks)
    note.write(Validators(request, blob.version, _conditions(reply.headers)))
    return blob


def _if_only_page(chunks: Iterator[bytes], shown: str) -> Iterator[bytes]:
    start = bytearray()
    for chunk in chunks:
        start += chunk
        if (
            len(start) > _MOST_LOOKED_INTO
            or start[:64].lstrip(b"\xef\xbb\xbf \t\r\n")[:1] not in b"{"
        ):
            return chain([bytes(start)], chunks)
    if doubt := doubt_of_more(bytes(start), shown):
        raise doubt
    return iter([bytes(start)])


def _conditions(headers: Mapping[str, str]) -> dict[str, str]:
    if (tag := headers.get("ETag", "")) and tag.isascii():
        return {"If-None-Match": tag}
    with suppress(KeyError, TypeError, ValueError):
        # A file can change twice within the second that its time names.
        age = parsedate_to_datetime(headers["Date"]) - parsedate_to_datetime(
            headers["Last-Modified"]
        )
        if age > dt.timedelta(seconds=1):
            return {"If-Modified-Since": headers["Last-Modified"]}
    return {}
