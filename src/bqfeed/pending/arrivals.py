"""The files that a load finds for its causes, and their places in the order of deliveries."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import Struct

from bqfeed.ledger.records import LoadedFile, Record
from bqfeed.names import match_path, matching_files
from bqfeed.patterns import Pattern, Value, Values
from bqfeed.pending.causes import FILE_VARIABLE, Cause
from bqfeed.pending.scene import Scene
from bqfeed.pending.work import Verdict
from bqfeed.ports import Blob
from bqfeed.ranks import rank
from bqfeed.spec.models import Load
from bqfeed.spec.resolved import Step

_DATA_EXTENSIONS = (
    *(".csv", ".tsv", ".json", ".jsonl", ".ndjson"),
    *(".parquet", ".avro", ".xlsx", ".gz", ".zip"),
)
# For more patterns than this, one listing serves all.
_MOST_LISTINGS = 3
# In seconds. When a whole folder is copied, its marker may come a moment before its files.
_MARKER_LEEWAY = 1


class Arrival(Struct):
    # The path that it came under, and the file where it is now.
    path: str
    blob: Blob
    values: Values
    # Its own place in the order of files, and its delivery's.
    rank: str
    delivery: str
    digest: str = ""
    # Why it must not be loaded yet, if it must not.
    wait: Verdict | None = None


class Finder:
    def __init__(self, scene: Scene, step: Step) -> None:
        assert isinstance(step.options, Load) and step.files and step.table
        self._store, self._step, self._pattern = scene.run.store, step, step.files
        self._feed, self._role = scene.run.config.feeds[step.feed], scene.roles[step]
        self._files, self._table = step.options.files, step.table
        # The variables that a download goes by and its path does not show.
        self._hidden = [n for n in self._role.uses if n not in (*step.uses, FILE_VARIABLE)]
        self._is_snapshot = step.options.snapshot

    def turn(self, values: Values) -> str:
        """How a delivery's rank ends, where its path is every value's in turn."""
        hidden = {name: values[name] for name in self._hidden if name in values}
        return f"\t{rank(hidden)}" if hidden else ""

    def ranks(self, path: str, values: Values) -> tuple[str, str]:
        """The file's own, and its delivery's."""
        mode, turn = self._role.mode, self.turn(values)
        shown = {n: v for n, v in values.items() if n not in (*self._hidden, FILE_VARIABLE)}
        own = rank(shown, path) + turn
        shown = {n: v for n, v in shown.items() if not self._role.gathers(n, v)}
        is_marked = self._feed.is_watching and not self._step.takes_trigger
        in_parts = (mode.overwrites and not self._is_snapshot) or (
            mode.takes_deliveries and (shown or is_marked or self._files)
        )
        return own, rank(shown) + turn if in_parts and self._files != "latest" else own

    def _arrival(self, blob: Blob, values: Values) -> Arrival:
        return Arrival(blob.path, blob, values, *self.ranks(blob.path, values))

    def values_at(self, path: str) -> Values | None:
        return match_path(self._pattern, path) if self._pattern.is_matchable else None

    def rank_of(self, record: Record[LoadedFile]) -> str:
        """Of the delivery that a file was loaded with. The file may be gone."""
        return record.facts.rank or self.ranks(record.item, self.values_at(record.item) or {})[1]

    def arrival_at(self, path: str) -> Arrival | None:
        values = self.values_at(path)
        blob = None if values is None else self._store.stat(path)
        return self._arrival(blob, values) if blob and values is not None else None

    def find(self, causes: Sequence[Cause], *, is_whole: bool) -> list[list[Arrival]]:
        """For each cause. `is_whole` says that they are all of the trigger's files."""
        if not self._step.takes_trigger:
            listed = self._listed([cause.values for cause in causes])
            self._await_markers(causes, listed)
            return listed
        own = [[self._arrival(c.blob, self._values_of(c))] if c.blob else [] for c in causes]
        mode = self._role.mode
        if (
            is_whole and not (self._role.shops and self._role.takes_turns)
        ) or self._pattern.is_literal:
            return own
        if mode.reads_in_place:
            return self._listed([{n: c.values[n] for n in self._table.names} for c in causes])
        # An event names one part, and a delivery is all of them.
        partial = [
            at
            for at, (cause, found) in enumerate(zip(causes, own, strict=True))
            if (found[0].rank != found[0].delivery if found else self._role.takes_turns)
        ]
        for at, found in zip(
            partial, self._listed([causes[n].values for n in partial]), strict=True
        ):
            named = causes[at].values.get(FILE_VARIABLE)
            own[at] = [arrival for arrival in found if named in (None, arrival.path)]
        return own

    def _values_of(self, cause: Cause) -> Values:
        is_whole = all(self._role.shops.values())
        return cause.values if is_whole else {**cause.values, **(self.values_at(cause.item) or {})}

    def _await_markers(self, causes: Sequence[Cause], found: list[list[Arrival]]) -> None:
        """A file that is newer than its every marker is of a delivery that is not complete."""
        steps = self._feed.steps
        if self._role.sources or any(step.takes_trigger for step in steps):
            return
        is_tied, newest = bool(self._step.uses), dict[str, Blob]()
        markers = ((c.blob, own) for c, own in zip(causes, found, strict=True) if c.blob)
        for marker, arrivals in sorted(markers, key=lambda pair: pair[0].modified):
            folder = marker.path.rpartition("/")[0] + "/"
            if self._is_marker(marker):
                own = (a.path for a in arrivals if is_tied or a.path.startswith(folder))
                newest |= dict.fromkeys(own, marker)
        for arrival in chain(*found):
            last = newest.get(arrival.path)
            if (
                last
                and not arrival.blob.place
                and arrival.blob.modified > last.modified + _MARKER_LEEWAY
            ):
                reason = f"It is newer than {last.path}, and waits until that is written again."
                arrival.wait = Verdict("waiting", reason)

    def _listed(self, fillings: Sequence[Values]) -> list[list[Arrival]]:
        """The files that match once each of these is filled in."""
        names = {*self._role.uses} - self._role.shops.keys()
        keys = [tuple((n, v) for n, v in each.items() if n in names) for each in fillings]
        patterns = {key: self._pattern.bind(dict(key)) for key in keys}
        found = {
            key: [
                self._arrival(blob, dict(key) | values)
                for blob, values in matches
                if not self._is_marker(blob)
            ]
            for key, matches in zip(patterns, self._matches([*patterns.values()]), strict=True)
        }
        return [found[key] for key in keys]

    def _matches(self, patterns: list[Pattern]) -> Iterator[list[tuple[Blob, dict[str, Value]]]]:
        if len(patterns) <= _MOST_LISTINGS:
            yield from (list(matching_files(self._store, pattern)) for pattern in patterns)
            return
        listing = self._store.list(os.path.commonprefix([p.prefix for p in patterns]))
        blobs = sorted(listing, key=lambda blob: blob.path)
        paths = [blob.path for blob in blobs]
        for pattern in patterns:
            first, last = (bisect_left(paths, pattern.prefix + end) for end in ("", "\U0010ffff"))
            matches = ((blob, match_path(pattern, blob.path)) for blob in blobs[first:last])
            yield [(blob, values) for blob, values in matches if values is not None]

    def _is_marker(self, blob: Blob) -> bool:
        """A file that only says that a delivery is complete."""
        is_watched = any(pattern.match(blob.path) is not None for pattern in self._feed.files)
        has_data = blob.size and blob.path.lower().endswith(_DATA_EXTENSIONS)
        is_named = str(self._pattern) in map(str, self._feed.files)
        return is_watched and not (self._step.takes_trigger or is_named or has_data)
