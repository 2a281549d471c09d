"""File and table triggers, alone or in a list."""

from collections.abc import Collection, Iterable
from functools import cached_property

from msgspec.structs import replace

from bqfeed.digest import fingerprint
from bqfeed.ledger.records import Answer
from bqfeed.ledger.scope import Scope
from bqfeed.names import match_path, matching_files, split_table
from bqfeed.notes import Note
from bqfeed.patterns import Pattern, Value
from bqfeed.pending.causes import FILE_VARIABLE, Cause, Parsers, Sight, digest_of, parse_time
from bqfeed.pending.changed_rows import changed_values
from bqfeed.pending.contents import contents_scope
from bqfeed.pending.scene import Birth, Scene
from bqfeed.pending.sweep import swept
from bqfeed.ports import Blob
from bqfeed.ranks import rank
from bqfeed.schema import Table, TableName
from bqfeed.spec.resolved import Feed
from bqfeed.writing.watches import version_of

# Paths and tables that may have changed.
Hints = Collection[str | TableName]
# With whether it is older than the feed.
_Match = tuple[Cause, bool]


class Watcher:
    def __init__(self, scene: Scene, feed: Feed) -> None:
        self._scene, self._run, self._feed = scene, scene.run, feed
        self._births: dict[str, Birth] = {}
        # The files that a look everywhere has listed, and that the trigger does not take.
        self.unmatched: list[str] | None = None
        self._unsaved: list[tuple[Note[Birth], Birth]] = []

    @property
    def _parsers(self) -> Parsers:
        variables = self._feed.matched
        return {FILE_VARIABLE: str} | {v.name: parse_time if v.format else str for v in variables}

    def scope(self) -> Scope:
        """What a look everywhere will ask of the ledger, as far as the files' listing can tell."""
        feed = self._feed
        if feed.each:
            return Scope(prefixes=[self._scene.roles.each(feed).prefix])
        if len(feed.files) + len(feed.tables) > 1:
            return Scope(prefixes=["set:"])
        if feed.tables:
            return Scope(prefixes=[f"table:{self._run.table_start(feed.tables[0])}"])
        (pattern,) = feed.files
        if pattern.is_literal:
            return Scope([pattern.prefix])
        narrowed = self._listing[1]
        scope = Scope(prefixes=[pattern.prefix]) if narrowed is None else Scope(narrowed.items)
        for step in (step for step in feed.steps if step.takes_trigger):
            files = ((blob, pattern.match(blob.path) or {}) for blob in self._listing[0])
            scope.add(contents_scope(step, files))
        return scope

    @cached_property
    def _listing(self) -> tuple[list[Blob], Scope | None]:
        return swept(self._scene, self._feed)

    def look(self, hints: Hints, *, is_whole: bool) -> Sight:
        """What the trigger matches: everywhere, or among the hints."""
        feed = self._feed
        if feed.each:
            if not (is_whole or self.is_hinted(hints)):
                return Sight([], Scope())
            return changed_values(self._scene, feed, is_whole=is_whole)
        if len(feed.files) + len(feed.tables) > 1:
            causes = self._sets() if is_whole or self.is_hinted(hints) else []
        elif feed.tables:
            matches = self._tables(feed.tables[0], None if is_whole else hints)
            causes = [cause for cause, is_old in matches if self._scene.request.days or not is_old]
        elif is_whole and not feed.files[0].is_literal:
            blobs, narrowed = self._listing
            del self._listing
            # Those that this run has written may be newer than the listing.
            found = {c.item: c for c in (*self._among(blobs), *self._files(feed.files[0], hints))}
            self.unmatched = [blob.path for blob in blobs if blob.path not in found]
            scope = Scope(prefixes=[feed.files[0].prefix]) if narrowed is None else narrowed
            return Sight([*found.values()], scope, True, narrowed is not None, self._parsers)
        else:
            causes = self._files(feed.files[0], None if is_whole else hints)
        scope = self.scope() if is_whole else Scope(cause.item for cause in causes)
        return Sight(causes, scope, is_whole, parsers=self._parsers)

    def is_hinted(self, hints: Hints) -> bool:
        paths = [hint for hint in hints if isinstance(hint, str)]
        return any(
            match_path(pattern, path) is not None for pattern in self._feed.files for path in paths
        ) or any(self._hinted_tables(pattern, hints) for pattern in self._feed.tables)

    def _among(self, blobs: Iterable[Blob]) -> list[Cause]:
        matches = ((blob, match_path(self._feed.files[0], blob.path)) for blob in blobs)
        return [self._of_file(blob, values) for blob, values in matches if values is not None]

    def _files(self, pattern: Pattern, hints: Hints | None) -> list[Cause]:
        paths = None if hints is None else sorted({h for h in hints if isinstance(h, str)})
        return [self._of_file(*match) for match in matching_files(self._run.store, pattern, paths)]

    def _of_file(self, blob: Blob, values: dict[str, Value]) -> Cause:
        if self.names_files:
            values[FILE_VARIABLE] = blob.path
        return Cause(values, blob.path, time=int(blob.modified * 1e6), blob=blob)

    @cached_property
    def names_files(self) -> bool:
        """Whether a step tells the files of one value apart."""
        return any(FILE_VARIABLE in self._scene.roles[step].uses for step in self._feed.steps)

    def _hinted_tables(self, pattern: Pattern, hints: Hints) -> list[TableName]:
        run, start = self._run, self._run.table_start(pattern)
        names = {run.warehouse.locate(hint) for hint in hints if isinstance(hint, TableName)}
        if pattern.is_literal:
            beneath = self._scene.lineage.expanded([pattern]) if names else []
            lowered = [str(name).lower() for name in names]
            return [start] if any(t.match(n) is not None for t in beneath for n in lowered) else []
        own = split_table(pattern, run.config.dataset)[1]
        beside = (name for name in names if replace(name, table=start.table) == start)
        return [name for name in beside if own.match(name.table) is not None]

    def _matching(self, pattern: Pattern, hints: Hints | None) -> list[tuple[Table, Cause]]:
        run, own = self._run, split_table(pattern, self._run.config.dataset)[1]
        tables: Iterable[Table | None]
        if hints is not None:
            tables = map(run.table, self._hinted_tables(pattern, hints))
        elif own.is_literal:
            tables = [run.table(run.table_start(pattern))]
        else:
            tables = run.listing(pattern).values()
        found = []
        for table in filter(None, tables):
            if (values := own.match(table.name.table)) is not None:
                version, time = self.version(table)
                found.append((table, Cause(values, f"table:{table.name}", version, time=time)))
        return found

    def version(self, table: Table) -> tuple[str, int]:
        """What differs after any write, and the time of the last. A view's are its tables'."""
        if table.kind != "VIEW":
            return version_of(table), table.modified
        tables = [table, *self._scene.lineage.beneath(table.name)]
        return fingerprint(list(map(version_of, tables))), max(each.modified for each in tables)

    def uncounted(self) -> tuple[Table, str] | None:
        """With `each`: the table and its version, if it has changed in ways that are not known."""
        each = self._scene.roles.each(self._feed)
        if (table := self._run.table(each.table)) is None:
            return None
        version, counted = self.version(table)[0], each.note(self._run).read()
        return None if counted and counted.version == version else (table, version)

    def birth(self, pattern: Pattern) -> Birth:
        """Asked before a run does any work, so that the tables which it writes count as new."""
        if str(pattern) not in self._births:
            key = str(pattern), self._scene.feed_ids[self._feed.name]
            note = Note(self._run.store, Birth, "birth", *key)
            if (birth := self._scene.births.read(note)) is None:
                birth = Birth()
                if found := [(t, c) for t, c in self._matching(pattern, None) if _is_filled(t)]:
                    newest = max(found, key=lambda pair: rank(pair[1].values, pair[0].name.table))[
                        0
                    ]
                    birth = Birth(max(cause.time for _, cause in found), newest.name.table)
                self._unsaved.append((note, birth))
            self._births[str(pattern)] = birth
        return self._births[str(pattern)]

    def save_births(self) -> None:
        for pattern in () if self._feed.each else self._feed.tables:
            self.birth(pattern)
            self._scene.feed_ids.save()
        while self._unsaved:
            note, birth = self._unsaved.pop()
            note.write(birth)
            self._scene.births.add(note, birth)

    def _tables(self, pattern: Pattern, hints: Hints | None) -> list[_Match]:
        found = self._matching(pattern, hints)
        birth = self.birth(pattern) if found else Birth()
        return [
            (cause, cause.time <= birth.written_by and table.name.table != birth.newest)
            for table, cause in found
            if _is_filled(table) or self._was_answered(cause)
        ]

    def _was_answered(self, cause: Cause) -> bool:
        """A new table is often made first and filled later. One that is emptied is news."""
        ledger, is_listed = self._run.ledger, len(self._feed.files) + len(self._feed.tables) > 1
        ledger.recall(self.scope() if is_listed else Scope([cause.item]))
        steps = (step for step in self._feed.steps if not step.files)
        answers = (a for s in steps for a in ledger.about(Answer, self._scene.roster[s].target))
        own = {f"{name}={value}" for name, value in cause.values.items()}
        return any(
            own <= {*a.item.removeprefix("set:").split(" ")} if is_listed else a.item == cause.item
            for a in answers
        )

    def _sets(self) -> list[Cause]:
        """One cause for each set of values under which every trigger has a match."""
        feed = self._feed
        members = [[(c, False) for c in self._files(pattern, None)] for pattern in feed.files]
        members += [self._tables(pattern, None) for pattern in feed.tables]
        sets: list[tuple[dict[str, Value], list[_Match]]] = [({}, [])]
        for matches in members:
            shared = (
                sorted(sets[0][0].keys() & matches[0][0].values.keys()) if sets and matches else []
            )
            alike: dict[object, dict[object, list[_Match]]] = {}
            for match in matches:
                values = match[0].values
                group = alike.setdefault(tuple(values[name] for name in shared), {})
                group.setdefault(tuple(values.items()), []).append(match)
            sets = [
                (values | dict(group[0][0].values), found + group)
                for values, found in sets
                for group in alike.get(tuple(values[name] for name in shared), {}).values()
            ]
        sets.sort(key=lambda found: rank(found[0]))
        causes, digests = [], dict[str, str]()
        for number, (values, found) in enumerate(sets, 1):
            # A set with an old table counts if it is the newest, or if another member came since.
            is_old = any(old for _, old in found) and not any(
                c.blob or (not old and c.values) for c, old in found
            )
            if self._scene.request.days or not is_old or number == len(sets):
                for c in (cause for cause, _ in found if cause.item not in digests):
                    digests[c.item] = (
                        digest_of(c.blob, None, self._run.store) if c.blob else c.digest
                    )
                digest = fingerprint(sorted((c.item, digests[c.item]) for c, _ in found))
                name = " ".join(f"{name}={value}" for name, value in sorted(values.items()))
                causes.append(
                    Cause(values, f"set:{name}", digest, time=max(c.time for c, _ in found))
                )
        return causes


def _is_filled(table: Table) -> bool:
    return bool(table.rows) or table.kind != "TABLE"
