"""HTTP requests. Credentials go to one host only, and no failure quotes an address."""

import gzip
import http.client
import re
import ssl
import threading
import time
import urllib.request
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from http.cookiejar import CookieJar
from typing import NamedTuple

from urllib3 import exceptions
from urllib3.util import Url

from bqfeed.connections.replies import Reply
from bqfeed.connections.routes import Route, basic_login
from bqfeed.connections.urls import invalid, url_of
from bqfeed.errors import Error, TransientError

_MOST_REDIRECTS = 10
_REDIRECTS_TO_GET, _REDIRECTS_AS_IT_WAS = {301, 302, 303}, {307, 308}
_USUAL_HEADERS = {"User-Agent": "bqfeed", "Accept": "*/*", "Accept-Encoding": "gzip, deflate"}
# 202 says that the file is being prepared.
_TRANSIENT_STATUSES = {202, 408, 425, 429, 500, 502, 503, 504}
_KEPT = "Whatever was fetched before is left as it was."
_HINTS = {
    401: "Check the credentials in `headers`.",
    403: "Check the credentials in `headers`, and that they may read this address.",
    404: "Check the `url`.",
}


class Request(NamedTuple):
    url: Url
    method: str = "GET"
    body: bytes | None = None
    # Those that any host may see.
    headers: Mapping[str, str] = {}


class Refused(Error):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, hint=f"{_HINTS.get(status, '')} {_KEPT}".strip())
        self.status = status


class Silent(TransientError):
    """Nothing came from the server within the timeout."""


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
        home: Url,
        credentials: Callable[[], Mapping[str, str]] = dict,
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
        self._routes: dict[object, Route] = {}

    def close(self) -> None:
        for route in list(self._routes.values()):
            route.close()

    def is_home(self, url: Url) -> bool:
        return (url.host, url.port) == (self._home.host, self._home.port)

    @contextmanager
    def reply(self, request: Request) -> Iterator[Reply]:
        """One with a body or, if the request had conditions, 304. Redirects are followed."""
        with self._reporting_faults():
            for _ in range(_MOST_REDIRECTS + 1):
                with closing(self._send(request)) as reply:
                    if not (onward := self._redirected(request, reply)):
                        self._check(request, reply)
                        yield reply
                        return
                request = onward
        raise Error(f"{self.shown} redirects more than {_MOST_REDIRECTS} times.")

    def status(self, request: Request) -> int:
        """Of the first reply, whatever it is."""
        with self._reporting_faults(), closing(self._send(request)) as reply:
            return reply.status

    def _send(self, request: Request) -> Reply:
        url, headers = request.url._replace(auth=None, fragment=None), self._headers(request)
        if (server := (url.scheme, url.netloc)) not in self._routes:
            self._routes[server] = Route(url, self._tls, self._timeout)
        if self._pace:
            self._pace.wait()
        try:
            response = self._routes[server].send(request.method, url, headers, request.body)
        except ValueError:  # a header that cannot be sent, which it would quote
            raise invalid(self.shown) from None
        if "Set-Cookie" in response.headers:
            self._jar.extract_cookies(response, urllib.request.Request(url.url))
        return Reply(response, url)

    def _headers(self, request: Request) -> dict[str, str]:
        headers, login = [*_USUAL_HEADERS.items(), *request.headers.items()], request.url.auth
        # Not only Authorization may hold a key.
        if self.is_home(request.url):
            headers += self._credentials().items()
            login = self._home.auth or login
        elif request.body:
            host = request.url.host
            raise Error(f"{self.shown} asks for the request's body to be sent to {host}.")
        if login:
            headers.append(("Authorization", basic_login(login)))
        if self._jar and (cookies := self._cookies_for(request.url)):
            headers.insert(0, ("Cookie", cookies))
        # Of those with one name, in any letter case, the last counts.
        return dict({name.lower(): (name, value) for name, value in headers}.values())

    def _cookies_for(self, url: Url) -> str | None:
        asked = urllib.request.Request(url._replace(auth=None).url)
        self._jar.add_cookie_header(asked)
        return asked.get_header("Cookie")

    def _redirected(self, request: Request, reply: Reply) -> Request | None:
        if not reply.location or reply.status not in _REDIRECTS_TO_GET | _REDIRECTS_AS_IT_WAS:
            return None
        url = url_of(reply.location, f"The address that {self.shown} redirects to", reply.url)
        if request.url.scheme == "https" and url.scheme != "https":
            raise Error(f"{self.shown} redirects from HTTPS to an address that is not safe.")
        if reply.status in _REDIRECTS_TO_GET:
            return request._replace(url=url, method="GET", body=None)
        return request._replace(url=url)

    def _check(self, request: Request, reply: Reply) -> None:
        status = reply.status
        is_conditional = {"If-None-Match", "If-Modified-Since"} & {*request.headers}
        if status in (200, 203) or (status == 304 and is_conditional):
            return
        message = f"{self.shown} answered {status} {http.client.responses.get(status, '')}"
        if status not in _TRANSIENT_STATUSES:
            raise Refused(f"{message.strip()}.", status)
        raise TransientError(f"{message}.", wait=reply.seconds_to_wait)

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        """urllib3's own words and tracebacks may quote the address, so neither is passed on."""
        try:
            yield
        except (exceptions.HTTPError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            failure = self._failure(error)
        else:
            return
        raise failure from None

    def _failure(self, error: Exception) -> Error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return Error(self._unreachable("its certificate is not trusted", error))
        if isinstance(error, exceptions.ProxyError):
            return TransientError(f"{self.shown} cannot be reached through the proxy.")
        if isinstance(error, exceptions.NewConnectionError | exceptions.SSLError):
            reason = self._unreachable("no connection could be made", error.__cause__ or error)
            return TransientError(reason)
        if isinstance(error, exceptions.TimeoutError):
            message = f"{self.shown} was silent for {self._timeout:g} s."
            return Silent(message, hint="If it is slow, raise `timeout`.")
        return TransientError(f"The download of {self.shown} was cut short.", hint=_KEPT)

    def _unreachable(self, reason: str, cause: BaseException) -> str:
        detail = "" if "${" in self.shown else f" ({cause})"
        return f"{self.shown} cannot be reached: {reason}{detail}."


def checked(headers: Mapping[str, str]) -> Mapping[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\t -~]*", value):
            raise Error(f"The header {name} holds a line break or a character that is not ASCII.")
    return headers
