"""Tells the rows that a fetch with a `cursor` has not landed before.

A source is asked for all from the cursor's value on, less `lookback`, since a row may be committed
late. The hashes of the rows in that window say which have landed. Rows that are alike are counted.
"""

from __future__ import annotations

import datetime as dt
import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from bqfeed.errors import Error
from bqfeed.ledger.records import Bookmark
from bqfeed.spec.models import Fetch

_NUMBER = re.compile(r"-?\d{1,29}(\.\d+)?")
# A time that names no zone may be this far ahead of UTC.
_FARTHEST_ZONE = dt.timedelta(hours=14)
# Between these a number is taken for the seconds, or the milliseconds, since 1970.
_SECONDS, _MILLISECONDS = (10**8, 10**11), (10**11, 10**14)


def key_of(text: str) -> Any:
    """What a cursor's value sorts by."""
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    with suppress(ValueError):
        moment = dt.datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)
    if not re.fullmatch(r"\w+", text, re.ASCII):
        hint = (
            "A cursor is a number, a time like 2025-03-14T09:30:00Z, or an id that sorts as text."
        )
        raise Error(f'"{text}" has no order to go by.', hint=hint)
    return text


def _has_zone(text: str) -> bool:
    return bool(re.search(r":\d\d(\.\d+)?(Z|[+-][\d:]+)$", text))


def _earlier(text: str, lookback: dt.timedelta | None) -> str:
    """Spelled as the source spells it."""
    key = key_of(text) if text and lookback else None
    if key is None or lookback is None:
        return text
    if isinstance(key, dt.datetime):
        moment = key - lookback
        spelled = moment.isoformat(text[10:11] or "T", "seconds")
        if not _has_zone(text):
            return spelled[: 19 if ":" in text else 10]
        return spelled.replace("+00:00", "Z") if text.endswith("Z") else spelled
    for (low, high), unit in ((_SECONDS, 1), (_MILLISECONDS, 1000)):
        if isinstance(key, Decimal) and low <= key < high:
            return str(int(key - int(lookback.total_seconds() * unit)))
    raise Error(f'The cursor is at "{text}", which is no time.', hint="Remove `lookback`.")


class Cursor:
    def __init__(self, options: Fetch, mark: Bookmark, seen: bytes, now: dt.datetime) -> None:
        """`seen` is the `hashes` of the fetch that left the `mark`."""
        self._options, self._now = options, now
        self._seen, self._is_met = array("Q", seen), bytearray(len(seen) // 8)
        # No row that has landed has a greater value. Rows from `known` up to `floor` all have.
        self.greatest_before = self.greatest = mark.greatest
        self._known, self._floor = mark.start, mark.floor
        self.top = mark.top
        is_widened = bool(mark.start) and (
            not options.start or self._is_less(options.start, mark.start)
        )
        self.start = options.start if is_widened or not mark.greatest else mark.start
        # What to ask the source for; and the least value that the next fetch will ask for.
        self.since = options.start if is_widened else mark.floor or options.start
        self.floor = mark.floor or self.start
        self._window: list[tuple[list[Any], array[int]]] = []

    def _is_less(self, one: Any, other: Any) -> bool:
        try:
            return bool(key_of(one) < key_of(other))
        except TypeError:
            raise self.mixed() from None

    def mixed(self) -> Error:
        message = f'The values of the cursor "{self._options.cursor}" are not all of one kind.'
        return Error(message, hint="They and `start` must all be times, all numbers or all text.")

    def limit(self, *, has_zone: bool) -> dt.datetime:
        """The cursor stays behind the start of the read. So it passes no row that was changed
        during the read, and one row that is dated years ahead hides no others."""
        return self._now if has_zone else self._now + _FARTHEST_ZONE

    def is_ahead(self, text: str, key: Any) -> bool:
        return isinstance(key, dt.datetime) and key > self.limit(has_zone=_has_zone(text))

    def rise(self, top: str, greatest: str) -> None:
        """For a batch: its greatest value that is not ahead, and its greatest."""
        if greatest and (not self.greatest or self._is_less(self.greatest, greatest)):
            self.greatest = greatest
        if top and (not self.top or self._is_less(self.top, top)):
            self.top, floor = top, _earlier(top, self._options.lookback)
            # It never goes back, since no hashes were kept of what lies behind it.
            if not self.floor or self._is_less(self.floor, floor):
                self.floor, least = floor, key_of(floor)
                self._window = [
                    (k, h) for k, h in self._window if any(v is None or v >= least for v in k)
                ]

    def stale(self, keys: Sequence[Any], hashes: Callable[[list[int]], Iterable[int]]) -> set[int]:
        """The places of the rows that are not to land. `hashes` takes places."""
        known, floor, since, last, least = (
            key_of(text) if text else None
            for text in (self._known, self._floor, self.since, self.greatest_before, self.floor)
        )
        stale, unsure = set(), []
        try:
            for at, key in enumerate(keys):
                if key is None:  # such a row is read each time, or it would never be
                    unsure.append(at)
                elif since is not None and key < since:
                    stale.add(at)
                elif floor is not None and key < floor:
                    stale.update([at] if known is None or key >= known else [])
                elif least is None or key >= least or (last is not None and key <= last):
                    unsure.append(at)
        except TypeError:
            raise self.mixed() from None
        found = array("Q", hashes(unsure))
        self._window.append(([keys[at] for at in unsure], found))
        return stale | {at for at, own in zip(unsure, found, strict=True) if self._has_landed(own)}

    def _has_landed(self, hash: int) -> bool:
        seen, at = self._seen, bisect_left(self._seen, hash)
        at = self._is_met.find(0, at, bisect_left(seen, hash + 1, at))
        if at >= 0:
            self._is_met[at] = 1
        return at >= 0

    @property
    def hashes(self) -> bytes:
        least = key_of(self.floor) if self.floor else None
        pairs = (pair for keys, found in self._window for pair in zip(keys, found, strict=True))
        kept = (hash for key, hash in pairs if key is None or least is None or key >= least)
        return array("Q", sorted(kept)).tobytes()
