"""The way to a web server: through the environment's proxy, if it names one, and with its trust."""

import logging
import os
import ssl
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote_to_bytes
from urllib.request import getproxies, proxy_bypass

from urllib3 import PoolManager, ProxyManager
from urllib3.util import Url

from bqfeed.connections.urls import url_of

# Requests to one server.
MOST_AT_ONCE = 24
_LOGGERS = [logging.getLogger(f"urllib3.{name}") for name in ("connectionpool", "connection")]


class Route:
    """The open connections to one server."""

    def __init__(self, server: Url, tls: ssl.SSLContext | None, timeout: float) -> None:
        settings: dict[str, Any] = {"maxsize": MOST_AT_ONCE, "timeout": timeout, "retries": False}
        # To load the authorities takes as long as many requests.
        if server.scheme == "https":
            settings["ssl_context"] = tls or _usual_trust()
        if proxy := _proxy_for(server):
            login = {"Proxy-Authorization": basic_login(proxy.auth)} if proxy.auth else {}
            address = proxy._replace(auth=None).url
            pools: PoolManager = ProxyManager(address, proxy_headers=login, **settings)
        else:
            pools = PoolManager(**settings)
        self._pool = pools.connection_from_host(server.host, server.port, server.scheme)
        # HTTPS goes through a tunnel. For plain HTTP, the proxy itself is asked.
        self._is_forwarded = bool(proxy) and server.scheme == "http"

    def send(self, method: str, url: Url, headers: Mapping[str, str], body: bytes | None) -> Any:
        """Returns once the reply's headers have come."""
        with _unlogged():
            return self._pool.urlopen(
                method,
                url.url if self._is_forwarded else url.request_uri,
                body,
                headers,
                redirect=False,
                assert_same_host=False,
                preload_content=False,
            )

    def close(self) -> None:
        self._pool.close()


def _proxy_for(server: Url) -> Url | None:
    proxies = getproxies()
    named = proxies.get(server.scheme or "") or proxies.get("all")
    if not named or proxy_bypass(server.netloc or ""):
        return None
    return url_of(named if "://" in named else f"http://{named}", "The environment's proxy")


def basic_login(auth: str) -> str:
    """From an address's user and password."""
    user, _, password = auth.partition(":")
    return f"Basic {b64encode(unquote_to_bytes(f'{user}:{password}')).decode()}"


def _usual_trust() -> ssl.SSLContext:
    """Python for macOS comes with no authorities of its own."""
    import certifi

    is_given = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    return ssl.create_default_context(cafile=None if is_given else certifi.where())


@contextmanager
def _unlogged() -> Iterator[None]:
    """urllib3 logs each address, for any program that listens."""

    def never(_: logging.LogRecord) -> bool:
        return False

    for logger in _LOGGERS:
        logger.addFilter(never)
    try:
        yield
    finally:
        for logger in _LOGGERS:
            logger.removeFilter(never)
