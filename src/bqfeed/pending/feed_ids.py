"""Gives each feed the id that its notes are kept under, whatever it is called by now.

It is a note itself, so that a tick with an unchanged download needs no query.
"""

from collections.abc import Callable, Hashable

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.notes import Note
from bqfeed.pending.matching import pair_up, unused
from bqfeed.run import Run


class _Known(Struct, frozen=True):
    id: str
    name: str
    trigger: str
    outputs: frozenset[str]
    definitions: frozenset[str]
    is_retired: bool = False


_LIKENESSES: list[Callable[[_Known], Hashable]] = [
    lambda feed: (feed.name, feed.trigger, feed.outputs, feed.definitions),
    lambda feed: (feed.trigger, feed.outputs, feed.definitions),
    lambda feed: (feed.name, feed.outputs),
    lambda feed: (feed.trigger, feed.outputs),
    lambda feed: not feed.is_retired and feed.name,
    lambda feed: feed.outputs,
    lambda feed: not feed.is_retired and (feed.trigger, feed.definitions),
    lambda feed: not feed.is_retired and feed.trigger,
]


class FeedIds:
    def __init__(self, run: Run) -> None:
        self._note = Note(run.store, list[_Known], "feeds")
        feeds = [feed for feed in run.config.feeds.values() if feed.tables or not feed.files]
        stored = [] if run.config.is_ad_hoc or not feeds else self._note.read() or []
        seen = [
            _Known(
                feed.steps[0].key,
                feed.name,
                feed.trigger_text,
                frozenset(step.key.partition(" #")[0] for step in feed.steps),
                frozenset(step.definition for step in feed.steps),
            )
            for feed in feeds
        ]
        pairs = pair_up(seen, stored, _LIKENESSES)
        self._known = [
            replace(f, is_retired=True) for n, f in enumerate(stored) if n not in pairs.values()
        ]
        self._ids: dict[str, str] = {}
        for at, feed in enumerate(seen):
            # Feeds with different triggers have different notes, so those may share an id.
            rivals = (f.id for f in (*stored, *self._known) if _kind(f) == _kind(feed))
            self._ids[feed.name] = stored[pairs[at]].id if at in pairs else unused(feed.id, rivals)
            self._known.append(replace(feed, id=self._ids[feed.name]))
        self._is_saved = run.config.is_ad_hoc or {*self._known} == {*stored}

    def __getitem__(self, feed: str) -> str:
        return self._ids[feed]

    def save(self) -> None:
        if not self._is_saved:
            self._note.write(self._known)
            self._is_saved = True


def _kind(feed: _Known) -> str:
    return "schedule" if feed.trigger.startswith("schedule ") else feed.trigger
