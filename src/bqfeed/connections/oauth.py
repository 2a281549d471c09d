"""Access tokens by OAuth 2.0, kept in memory only. https://www.rfc-editor.org/rfc/rfc6749"""

import base64
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from urllib.parse import quote_plus, urlencode

import msgspec

from bqfeed.connections.options import OAuth
from bqfeed.connections.urls import url_of
from bqfeed.connections.web import Refused, Request, Web, checked
from bqfeed.errors import Error
from bqfeed.masking import keep_secret

_FORM = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
# Of a token's life, after which another is asked for.
_SHARE_USED = 0.9
_LARGEST_GRANT = 1 << 20


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float | None = None
    refresh_token: str | None = None


class Tokens:
    def __init__(
        self, options: OAuth, reveal: Callable[[str], str], web: Callable[..., Web]
    ) -> None:
        """`web` makes a client from a home, its credentials and what to call it."""
        self._options, self._reveal, self._web = options, reveal, web
        self._refresh_token = reveal(options.refresh_token)
        self._token, self._until, self._lock = "", 0.0, threading.Lock()

    def header(self) -> dict[str, str]:
        with self._lock:
            if time.monotonic() >= self._until:
                asked, grant = time.monotonic(), self._grant()
                self._token = grant.access_token
                self._until = asked + (grant.expires_in or math.inf) * _SHARE_USED
                self._refresh_token = self._refresh_token and (
                    grant.refresh_token or self._refresh_token
                )
                for secret in (self._token, self._refresh_token):
                    keep_secret(secret, "***")
            return dict(checked({"Authorization": f"Bearer {self._token}"}))

    def forget(self) -> None:
        """After a server has refused the token."""
        self._until = 0.0

    def _grant(self) -> _Grant:
        options, reveal = self._options, self._reveal
        fields = {
            "grant_type": "refresh_token" if self._refresh_token else "client_credentials",
            "refresh_token": self._refresh_token,
            "scope": reveal(options.scope),
            **{name: reveal(value) for name, value in options.params.items()},
        }
        client = {
            "client_id": reveal(options.client_id),
            "client_secret": reveal(options.client_secret),
        }
        # The standard has every server take the client in a header. Many take it only in the form.
        if options.client_secret:
            pair = ":".join(map(quote_plus, client.values())).encode()
            with suppress(Refused):
                return self._ask(
                    fields, {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
                )
        try:
            return self._ask(fields | client, {})
        except Refused as error:
            raise Error(error.message, hint="Check the keys under `oauth`.") from None

    def _ask(self, fields: dict[str, str], headers: dict[str, str]) -> _Grant:
        shown = self._options.token_url
        url = url_of(self._reveal(shown), shown)
        body = urlencode({name: value for name, value in fields.items() if value}).encode()
        with (
            closing(self._web(url, lambda: headers, shown)) as web,
            web.reply(Request(url, "POST", body, _FORM)) as reply,
            suppress(msgspec.DecodeError),
        ):
            return msgspec.json.decode(reply.read(_LARGEST_GRANT), type=_Grant, strict=False)
        raise Error(f"{shown} gave no access token.", hint="Check the keys under `oauth`.")
