"""The requests of one fetch from an API: their addresses, parameters, headers and bodies."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import quote, quote_plus, urlencode

import msgspec
from urllib3.util import Url

from bqfeed.connections.api import Api
from bqfeed.connections.json_pages import Page
from bqfeed.connections.kind import Ask
from bqfeed.connections.paging import Answer, Place
from bqfeed.connections.replies import Reply
from bqfeed.connections.urls import parameter_names, url_of, with_more_query, without_parameter
from bqfeed.connections.web import Refused, Request, checked
from bqfeed.errors import Error
from bqfeed.patterns import Pattern, Secret
from bqfeed.templates import filled

_LARGEST_PAGE = 48 << 20
_PUBLIC_HEADERS = ("accept", "user-agent", "content-type")


class Call:
    def __init__(self, api: Api, ask: Ask) -> None:
        self._api, self._ask, options = api, ask, ask.options
        own = ask.path.bind(ask.values, _as_segment)
        # Messages show the address with its secrets' names, and never with a password.
        whole = (
            str(own) if _is_absolute(own) else _joined(api.options.url.partition("?")[0], str(own))
        )
        self.shown = re.sub(r"(?<=://)[^/?#]*@", "", whole)
        self._params = {
            name: self._filled(text)
            for name, text in options.params.items()
            if text != "{cursor}" or "cursor" in ask.values
        }
        home, self._url = self._addresses(own)
        given = api.options.headers | options.headers
        self._private = checked({name: api.reveal(text) for name, text in given.items()})
        self._public = {
            name: text
            for name, text in given.items()
            if name.lower() in _PUBLIC_HEADERS and "${" not in text
        }
        self._web = api.stack.enter_context(
            closing(api.web(home, self._credentials, self.shown, api.options.rate))
        )
        if not self._web.is_home(self._url):
            raise Error(f"{self.shown} is not at the host of the connection {api.name}.")

    def _addresses(self, own: Pattern) -> tuple[Url, Url]:
        """The one that credentials are for, and the one to ask."""
        api = self._api
        parts = (api.reveal(str(Pattern([p]))) if isinstance(p, Secret) else p for p in own.parts)
        text = str(Pattern(parts))
        if not api.options.url:
            return (url := url_of(text, self.shown)), url
        at = api.address
        user = f"{quote(at.user, safe='')}:{quote(at.password, safe='')}@" * bool(at.user)
        host = (f"[{at.host}]" if ":" in at.host else at.host) + f":{at.port}" * bool(at.port)
        home = f"{at.scheme}://{user}{host}/{quote(at.path, safe='/:@,=+$')}"
        self._params = at.query | self._params
        whole = text if _is_absolute(own) else _joined(home, text)
        return url_of(home, self.shown), url_of(whole, self.shown)

    @property
    def identity(self) -> str:
        """Differs whenever the answer may. It holds secrets."""
        return repr((str(self._request(None).url), dict(self._private)))

    def _credentials(self) -> Mapping[str, str]:
        tokens = self._api.tokens
        return {**self._private, **(tokens.header() if tokens else {})}

    def _filled(self, text: str, escape: Callable[[str], str] = str) -> str:
        return filled(text, self._ask.values, self._api.reveal, escape)

    def _request(self, place: Place) -> Request:
        options, url, params = self._ask.options, self._url, dict(self._params)
        body, type = self._body()
        if isinstance(place, str):
            url = url_of(place, f"The next page of {self.shown}")
            is_home = self._web.is_home(url)
            # A server behind a proxy may not know that it is reached by HTTPS.
            if self._url.scheme == "https" and url.scheme == "http":
                url = url._replace(scheme="https")
            # The server leaves keys out of the addresses that it gives.
            secret = {n for n, text in options.params.items() if "${" in text}
            kept = secret | self._api.address.query.keys() if self._api.options.url else secret
            params = {n: params[n] for n in kept - parameter_names(url) if is_home}
        elif place and not _set_inside(body, *place):
            url = without_parameter(url, place[0])
            params[place[0]] = str(place[1])
        url = with_more_query(url, urlencode(params, quote_via=quote))
        content = body.encode() if isinstance(body, str) else body and msgspec.json.encode(body)
        is_typed = any(name.lower() == "content-type" for name in self._public)
        headers = self._public | ({"Content-Type": type} if content and not is_typed else {})
        return Request(url, options.method, content or None, headers)

    def _body(self) -> tuple[Any, str]:
        def fill(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: fill(each) for name, each in value.items()}
            if isinstance(value, list):
                return list(map(fill, value))
            if value == "{cursor}":
                cursor = self._ask.values.get("cursor")
                return int(str(cursor)) if re.fullmatch(r"[1-9]\d*|0", str(cursor)) else cursor
            return self._filled(value) if isinstance(value, str) else value

        body = self._ask.options.body
        if not isinstance(body, str):
            return fill(body), "application/json"
        if body.lstrip().startswith(("{", "[")):
            return self._filled(
                body, lambda text: msgspec.json.encode(text).decode()[1:-1]
            ), "application/json"
        return self._filled(body, quote_plus), "application/x-www-form-urlencoded"

    @contextmanager
    def reply(self, place: Place, conditions: Mapping[str, str] = {}) -> Iterator[Reply]:
        request = self._request(place)
        request = request._replace(headers={**request.headers, **conditions})
        try:
            with self._web.reply(request) as reply:
                yield reply
        except Refused as error:
            # A token may have been withdrawn, or have ended sooner than was said.
            if error.status != 401 or not self._api.tokens:
                raise
            self._api.tokens.forget()
            with self._web.reply(request) as reply:
                yield reply

    def answer(self, place: Place) -> Answer:
        with self.reply(place) as reply:
            body = reply.read(_LARGEST_PAGE + 1)
        if len(body) > _LARGEST_PAGE:
            hint = "Ask for smaller pages; or give `to` a file's name, and `records` to load."
            raise Error(f"A page of {self.shown} is over {_LARGEST_PAGE >> 20} MiB.", hint=hint)
        return Answer(Page(body, self.shown), reply.url, reply.next_link)


def _set_inside(body: Any, path: str, value: str | int) -> bool:
    """A page's parameter goes into the body, if that has its place."""
    *parents, key = path.split(".")
    with suppress(KeyError, TypeError):
        for parent in parents:
            body = body[parent]
        if isinstance(body, dict) and (parents or key in body):
            body[key] = value
            return True
    return False


def _is_absolute(path: Pattern) -> bool:
    return bool(re.match(r"https?://", path.prefix, re.IGNORECASE))


def _joined(base: str, path: str) -> str:
    is_query = path.startswith("?") or not (base and path)
    return base + path if is_query else f"{base.rstrip('/')}/{path.lstrip('/')}"


def _as_segment(value: str) -> str:
    if value in (".", ".."):
        raise Error(f'"{value}" cannot be part of an address.')
    return quote(value, safe="")
