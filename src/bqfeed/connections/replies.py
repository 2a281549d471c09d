"""A web server's reply, whose body is read whole or not at all."""

import datetime as dt
import gzip
import re
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial

from urllib3 import BaseHTTPResponse
from urllib3.util import Url

_CHUNK = 256 << 10
# https://www.rfc-editor.org/rfc/rfc8288#section-3
_LINK = re.compile(r'<([^>]*)>((?:"[^"]*"|[^<"])*)')
_RELATION = re.compile(r""";\s*rel\s*=\s*("[^"]*"|'[^']*'|[^\s,;]*)""", re.IGNORECASE)


class Reply:
    def __init__(self, response: BaseHTTPResponse, url: Url) -> None:
        self._response, self.url = response, url
        self.status, self.headers = response.status, response.headers

    def body(self) -> Iterator[bytes]:
        """In pieces, as they come."""
        return iter(partial(self._unpacked().read1, _CHUNK), b"")

    def read(self, most: int) -> bytes:
        """The body, up to this many bytes."""
        length = self._response.length_remaining
        # With a limit, urllib3 copies the body twice more.
        if length and length <= most and "Content-Encoding" not in self.headers:
            return self._response.read()
        return self._unpacked().read(most)

    def _unpacked(self) -> gzip.GzipFile | BaseHTTPResponse:
        """urllib3 would not notice a gzip that is cut short, so that is unpacked here."""
        is_gzip = self.headers.get("Content-Encoding", "").strip().lower() in ("gzip", "x-gzip")
        self._response.decode_content = not is_gzip
        return gzip.GzipFile(fileobj=self._response) if is_gzip else self._response

    def received(self) -> int:
        """Bytes so far, as they were sent."""
        return self._response.tell()

    @property
    def location(self) -> str:
        return _as_sent(self.headers.get("Location", ""))

    @property
    def next_link(self) -> str:
        for address, parameters in _LINK.findall(self.headers.get("Link", "")):
            relations = "".join(_RELATION.findall(parameters)[:1]).strip("\"'")
            if "next" in relations.lower().split():
                return _as_sent(address.strip())
        return ""

    @property
    def seconds_to_wait(self) -> float:
        if (asked := self.headers.get("Retry-After", "")).strip().isdecimal():
            return float(asked)
        with suppress(TypeError, ValueError):
            return max((parsedate_to_datetime(asked) - dt.datetime.now(dt.UTC)).total_seconds(), 0)
        return 0

    def close(self) -> None:
        """A connection whose body was read to the end is back in its pool already."""
        self._response.close()
        self._response.release_conn()


def _as_sent(header: str) -> str:
    """With the bytes that are not ASCII escaped, which http.client has read as Latin-1."""
    return re.sub(r"[\x80-\xff]", lambda found: f"%{ord(found[0]):02X}", header)
