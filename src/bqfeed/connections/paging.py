"""Takes an API through all of its pages, asking ahead for those that can be foreseen."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

from urllib3.util import Url

from bqfeed.connections.ahead import one_ahead
from bqfeed.connections.json_pages import Page
from bqfeed.connections.kind import Ask
from bqfeed.connections.options import Pages
from bqfeed.connections.routes import MOST_AT_ONCE
from bqfeed.connections.urls import url_of
from bqfeed.errors import Error

_MOST_BYTES_AHEAD = 24 << 20
# Threads take turns in Python, so work on a page would hold back the request for the next.
_SECONDS_TO_SEND = 0.001


class Answer(NamedTuple):
    page: Page
    # Where it came from, and the next address in its Link header.
    url: Url
    link: str


class Turn(NamedTuple):
    page: Page
    # Whether the page that it names as the next has been read already.
    leads_back: bool


# Asks for the first page; for the one with this value of a parameter; or for one at an address.
Place = tuple[str, str | int] | str | None


class CountedPages:
    """Each has a number or an offset, so many can be asked for at once."""

    def __init__(
        self, ask: Ask, get: Callable[[Place], Answer], shown: str, *, is_paced: bool
    ) -> None:
        self._ask, self._get, self._shown = ask, get, shown
        self._pages = ask.options.pages or Pages()
        self._most_ahead = 0 if is_paced else MOST_AT_ONCE
        self._pool = ThreadPoolExecutor(MOST_AT_ONCE)
        self._asked: dict[Place, Future[Answer]] = {}

    def records(self) -> Iterator[list[Any]]:
        try:
            yield from islice(self._walk(), self._pages.most)
        finally:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def _answer(self, place: Place) -> Answer:
        def once() -> Answer:
            try:
                return self._asked.pop(place).result() if place in self._asked else self._get(place)
            except Error:  # a server that is in trouble gets one request at a time
                self._most_ahead = 0
                self._forget()
                raise

        answer: Answer = self._ask.persist(once)
        return answer

    def _ask_ahead(self, places: list[Place], number: int) -> None:
        for place in places[: self._pages.most and self._pages.most - number]:
            if place not in self._asked:
                self._asked[place] = self._pool.submit(partial(self._get, place))

    def _forget(self) -> None:
        while self._asked:
            self._asked.popitem()[1].cancel()

    def _walk(self) -> Iterator[list[Any]]:
        name, at = self._pages.number or self._pages.offset, int(bool(self._pages.number))
        last: list[Any] = []
        for number in count(1):
            page = self._answer((name, at)).page
            if not (records := page.records(self._ask.options.records)):
                return
            if records == last:
                hint = f'Check that the parameter is called "{name}".'
                raise Error(f"{self._shown} gives the same page for another {name}.", hint=hint)
            step = 1 if self._pages.number else len(records)
            if self._pages.offset and len(records) != len(last):
                self._forget()
            # It grows with the pages so far, so that a short list is not asked for many times over.
            ahead = min(2 * number - 1, self._most_ahead, _MOST_BYTES_AHEAD // len(page))
            at, last = at + step, records
            self._ask_ahead([(name, at + step * n) for n in range(ahead)], number)
            yield records


class LinkedPages:
    """Each names the next, by a token or an address."""

    def __init__(self, ask: Ask, get: Callable[[Place], Answer], shown: str) -> None:
        self._ask, self._get, self._shown = ask, get, shown
        self._pages = ask.options.pages or Pages()

    def records(self) -> Iterator[list[Any]]:
        trail: dict[Place, None] = {None: None}
        turns, last = one_ahead(self._follow(trail), _SECONDS_TO_SEND), list[Any]()

        def take() -> Turn | None:
            nonlocal turns
            try:
                return next(turns, None)
            except Error:
                turns = one_ahead(self._follow(trail), _SECONDS_TO_SEND)
                raise

        while turn := self._ask.persist(take):
            records = turn.page.records(self._ask.options.records)
            # Some APIs end with an empty page that names itself.
            if records and (records == last or turn.leads_back):
                raise Error(f"The pages of {self._shown} go in a circle.", hint="Check `pages`.")
            yield records
            last = records

    def _follow(self, trail: dict[Place, None]) -> Generator[Turn]:
        """The pages from the last place of the trail on, which each one lengthens."""
        while True:
            place = next(reversed(trail))
            answer = self._get(place)
            onward = self._onward(answer, is_first=place is None)
            yield Turn(answer.page, bool(onward) and onward in trail)
            if not onward or onward in trail or len(trail) == self._pages.most:
                return
            trail[onward] = None

    def _onward(self, answer: Answer, *, is_first: bool) -> Place:
        pages, page = self._pages, answer.page
        path = pages.token or pages.next
        if pages.token and (token := page.value(path)):
            return pages.param, token
        if link := (pages.next and page.value(path)) or answer.link:
            return url_of(link, f"The next page of {self._shown}", answer.url).url
        is_named = bool(path) and page.has(path)
        if is_first and not (is_named or pages.most == 1) and (doubt := page.doubt_of_more()):
            raise doubt
        return None
