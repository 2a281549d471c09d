"""Addresses on the web, each in one spelling."""

import re
from contextlib import suppress
from urllib.parse import unquote_plus, urljoin

from urllib3.util import Url, parse_url

from bqfeed.errors import Error

_USUAL_PORTS = {"http": 80, "https": 443}


def url_of(text: str, shown: str, base: Url | None = None) -> Url:
    """`base` is what a relative address starts from."""
    with suppress(ValueError):
        whole = urljoin(base.url, text) if base else text
        # For one % that starts no escape, urllib3 would escape all the others again.
        url = parse_url(re.sub("%(?![0-9A-Fa-f]{2})", "%25", whole))
        if url.host and url.scheme in _USUAL_PORTS:
            return url._replace(port=None) if url.port == _USUAL_PORTS[url.scheme] else url
    raise invalid(shown)


def invalid(shown: str) -> Error:
    return Error(f"{shown} is not a valid http:// or https:// address.")


def parameter_names(url: Url) -> set[str]:
    return set(map(_name, _pairs(url)))


def without_parameter(url: Url, name: str) -> Url:
    return url._replace(query="&".join(p for p in _pairs(url) if _name(p) != name) or None)


def with_more_query(url: Url, query: str) -> Url:
    return url._replace(query="&".join(filter(None, (url.query, query))) or None)


def _pairs(url: Url) -> list[str]:
    return url.query.split("&") if url.query else []


def _name(pair: str) -> str:
    return unquote_plus(pair.partition("=")[0])
