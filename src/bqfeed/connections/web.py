"""HTTP requests. Credentials go to one host only, and no failure quotes an address."""

from __future__ import annotations

import datetime as dt
import gzip
import io
import logging
import re
import ssl
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar
from typing import Any, NamedTuple

import httpx

from bqfeed.errors import Error, TransientError

_MOST_REDIRECTS = 10
# 202 says that the file is being prepared.
_TRANSIENT_STATUSES = {202, 408, 425, 429, 500, 502, 503, 504}
_KEPT = "Whatever was fetched before is left as it was."
_HINTS = {
    401: "Check the credentials in `headers`.",
    403: "Check the credentials in `headers`, and that they may read this address.",
    404: "Check the `url`.",
}


class Request(NamedTuple):
    url: httpx.URL
    method: str = "GET"
    body: bytes | None = None
    # Those that any host may see.
    headers: Mapping[str, str] = {}


class Refused(Error):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, hint=f"{_HINTS.get(status, '')} {_KEPT}".strip())
        self.status = status


class Pace:
    """Spaces the requests of all threads."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next, self._lock = seconds, 0.0, threading.Lock()

    def wait(self) -> None:
        with self._lock:
            time.sleep(max(self._next - time.monotonic(), 0))
            self._next = time.monotonic() + self._seconds


class Web:
    def __init__(
        self,
        home: httpx.URL,
        credentials: Callable[[], Mapping[str, str]],
        *,
        shown: str,
        timeout: float,
        tls: ssl.SSLContext | None = None,
        pace: Pace | None = None,
    ) -> None:
        """`credentials` gives the headers for `home`. `shown` is what messages call that."""
        self._home, self._credentials, self.shown = home, credentials, shown
        self._timeout, self._pace = timeout, pace
        self._tls, self._jar = tls, CookieJar()
        self._clients: dict[tuple[int, str], httpx.Client] = {}

    def _client(self, scheme: str) -> httpx.Client:
        """One for each thread, since a shared one looks at all its connections at each request."""
        if (key := (threading.get_ident(), scheme)) not in self._clients:
            # To load the authorities takes as long as many requests.
            if scheme == "https" and not self._tls:
                self._tls = httpx.create_ssl_context()
            tls = self._tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._clients[key] = httpx.Client(
                timeout=self._timeout,
                headers={"User-Agent": "bqfeed"},
                verify=tls,
                cookies=self._jar,
            )
        return self._clients[key]

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()

    def is_home(self, url: httpx.URL) -> bool:
        return (url.host, url.port) == (self._home.host, self._home.port)

    @contextmanager
    def response(self, request: Request) -> Iterator[httpx.Response]:
        """One with a body or, if the request had conditions, 304. Redirects are followed."""
        with self._reporting_faults(), unlogged():
            for _ in range(_MOST_REDIRECTS + 1):
                with closing(self._send(request)) as response:
                    if not (onward := response.next_request):
                        self._check(response)
                        yield response
                        return
                if request.url.scheme == "https" and onward.url.scheme != "https":
                    raise Error(
                        f"{self.shown} redirects from HTTPS to an address that is not safe."
                    )
                body = request.body if onward.method == request.method else None
                request = request._replace(url=onward.url, method=onward.method, body=body)
        raise Error(f"{self.shown} redirects more than {_MOST_REDIRECTS} times.")

    def _send(self, request: Request) -> httpx.Response:
        url, headers = request.url, httpx.Headers(request.headers)
        # httpx would pass on every header but Authorization, and any may hold a key.
        if self.is_home(url):
            headers.update(self._credentials())
            url = url.copy_with(userinfo=self._home.userinfo) if self._home.userinfo else url
        elif request.body:
            raise Error(f"{self.shown} asks for the request's body to be sent to {url.host}.")
        if self._pace:
            self._pace.wait()
        client = self._client(url.scheme)
        built = client.build_request(request.method, url, headers=headers, content=request.body)
        return client.send(built, stream=True)

    def _check(self, response: httpx.Response) -> None:
        status = response.status_code
        is_conditional = {"if-none-match", "if-modified-since"} & {*response.request.headers}
        if status in (200, 203) or (status == 304 and is_conditional):
            return
        message = f"{self.shown} answered {status} {httpx.codes.get_reason_phrase(status)}"
        if status not in _TRANSIENT_STATUSES:
            raise Refused(f"{message.strip()}.", status)
        wait = _seconds(response.headers.get("Retry-After", ""))
        raise TransientError(f"{message}.", wait=wait)

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        """httpx's own words and tracebacks may quote the address, so neither is passed on."""
        failure: Error | None = None
        try:
            yield
        except httpx.TimeoutException:
            failure = TransientError(
                f"{self.shown} was silent for {self._timeout:g} s.",
                hint="If it is slow, raise `timeout`.",
            )
        except httpx.ConnectError as error:
            is_certificate = "CERTIFICATE_VERIFY_FAILED" in str(error)
            reason = (
                "its certificate is not trusted"
                if is_certificate
                else "no connection could be made"
            )
            detail = "" if "${" in self.shown else f" ({error})"
            failure = (Error if is_certificate else TransientError)(
                f"{self.shown} cannot be reached: {reason}{detail}."
            )
        except (
            httpx.InvalidURL,
            httpx.UnsupportedProtocol,
            httpx.LocalProtocolError,
            UnicodeError,
        ):
            failure = invalid(self.shown)
        except (httpx.HTTPError, EOFError, gzip.BadGzipFile, zlib.error):
            failure = TransientError(f"The download of {self.shown} was cut short.", hint=_KEPT)
        if failure:
            raise failure from None


def invalid(shown: str) -> Error:
    return Error(f"{shown} is not a valid http:// or https:// address.")


def url_of(text: str, shown: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, UnicodeError):
        return httpx.URL(text)
    raise invalid(shown)


def checked(headers: Mapping[str, str]) -> Mapping[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\t -~]*", value):
            raise Error(f"The header {name} holds a line break or a character that is not ASCII.")
    return headers


def body_of(response: httpx.Response) -> Iterator[bytes]:
    """httpx would stop after the first member of a gzip, and not notice one that is cut short."""
    if response.headers.get("Content-Encoding", "").strip().lower() not in ("gzip", "x-gzip"):
        return response.iter_bytes()
    unpacked = gzip.GzipFile(fileobj=io.BufferedReader(_Chunks(response.iter_raw())))
    return iter(lambda: unpacked.read(1 << 17), b"")


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or next(self._chunks, b"")
        size = min(len(rest), len(buffer))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


@contextmanager
def unlogged() -> Iterator[None]:
    """httpx logs each address, and httpcore the headers, for any program that listens."""
    loggers = [
        logging.getLogger(name) for name in ("httpx", "httpcore.connection", "httpcore.http11")
    ]

    def never(_: logging.LogRecord) -> bool:
        return False

    for logger in loggers:
        logger.addFilter(never)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(never)


def _seconds(retry_after: str) -> float:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(TypeError, ValueError):
        return max(
            (parsedate_to_datetime(retry_after) - dt.datetime.now(dt.UTC)).total_seconds(), 0
        )
    return 0
