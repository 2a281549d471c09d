"""An API that answers in JSON, or any other address on the web."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bqfeed.connections.kind import Ask, Connection

if TYPE_CHECKING:
    from urllib3.util import Url

    from bqfeed.connections.oauth import Tokens
    from bqfeed.connections.web import Web

RATE = r"(\d{1,6})(?: ?/ ?(\d{0,6}) ?(s|sec|second|m|min|minute|h|hour|d|day)s?)?"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Api(Connection):
    lands = "jsonl"
    keys = ("headers", "oauth", "rate", "ca")

    def check(self, ask: Ask | None) -> None:
        from bqfeed.connections.calls import Call

        # A POST might change something, and a made-up value might name nothing.
        if ask and ask.options.method == "GET" and not ask.path.variables:
            with Call(self, ask).reply(None):
                pass
        elif self.tokens:
            self.tokens.header()

    def fetch(self, ask: Ask) -> Iterator[list[Any]]:
        from bqfeed.connections.calls import Call
        from bqfeed.connections.paging import CountedPages, LinkedPages

        call, pages = Call(self, ask), ask.options.pages
        if pages and (pages.number or pages.offset):
            is_paced = bool(self.options.rate)
            return CountedPages(ask, call.answer, call.shown, is_paced=is_paced).records()
        return LinkedPages(ask, call.answer, call.shown).records()

    @cached_property
    def tokens(self) -> Tokens | None:
        from bqfeed.connections.oauth import Tokens

        return Tokens(self.options.oauth, self.reveal, self.web) if self.options.oauth else None

    def web(
        self,
        home: Url,
        credentials: Callable[[], Mapping[str, str]],
        shown: str,
        rate: str = "",
    ) -> Web:
        from bqfeed.connections.web import Pace, Web

        pace = None
        if found := re.fullmatch(RATE, rate):
            seconds = int(found[2] or 1) * _SECONDS[(found[3] or "s")[0]]
            pace = Pace(seconds / max(int(found[1]), 1))
        tls = self.tls() if self.options.ca else None
        return Web(home, credentials, shown=shown, timeout=self.timeout, tls=tls, pace=pace)


KIND = Api
