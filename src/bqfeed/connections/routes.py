"""The way to a web server: through the environment's proxy, if it names one, and with its trust."""

import os
import ssl
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.util import Url

from bqfeed.connections.urls import url_of

# Requests to one server.
MOST_AT_ONCE = 24


def route_to(url: Url, *, tls: ssl.SSLContext | None) -> urllib3.PoolManager:
    settings: dict[str, Any] = {"maxsize": MOST_AT_ONCE}
    # To load the authorities takes as long as many requests.
    if url.scheme == "https":
        settings["ssl_context"] = tls or _usual_trust()
    proxies = getproxies()
    named = proxies.get(url.scheme or "") or proxies.get("all")
    if not named or proxy_bypass(url.netloc or ""):
        return urllib3.PoolManager(**settings)
    proxy = url_of(named if "://" in named else f"http://{named}", "The environment's proxy")
    login = {"Proxy-Authorization": basic_login(proxy.auth)} if proxy.auth else {}
    return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=login, **settings)


def basic_login(auth: str) -> str:
    """From an address's user and password."""
    user, _, password = auth.partition(":")
    pair = f"{unquote(user)}:{unquote(password)}"
    return urllib3.make_headers(basic_auth=pair, basic_auth_encoding="utf-8")["authorization"]


def _usual_trust() -> ssl.SSLContext:
    """Python for macOS comes with no authorities of its own."""
    import certifi

    is_given = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    return ssl.create_default_context(cafile=None if is_given else certifi.where())
