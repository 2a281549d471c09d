"""File and table triggers, alone or in a list."""

from collections.abc import Iterable

from msgspec import Struct

from bqfeed.digest import fingerprint
from bqfeed.names import matching_files, split_table
from bqfeed.patterns import Pattern, Value, rank
from bqfeed.run import Events, Run
from bqfeed.schema import Table, TableName
from bqfeed.spec.resolved import Feed
from bqfeed.triggers.cause import Cause, Wave, stamp_of


class Birth(Struct):
    """The tables that were there when a feed first ran, of which only the newest sets it off."""

    written_by: int = 0
    newest: str = ""


def watched(run: Run, feed: Feed, events: Events | None, *, with_old_tables: bool = False) -> Wave:
    """What the trigger matches: among the events, or with none, everywhere."""
    if len(feed.files) + len(feed.tables) > 1:
        return _sets(run, feed, events, with_old_tables)
    if feed.files:
        prefix = None if events or feed.files[0].is_literal else feed.files[0].prefix
        return Wave(_files(run, feed.files[0], events), prefix)
    causes = _tables(run, feed, feed.tables[0], events)
    return Wave([cause for cause, is_old in causes if with_old_tables or not is_old])


def _files(run: Run, pattern: Pattern, events: Events | None) -> list[Cause]:
    found = matching_files(run.store, pattern, sorted(events.paths) if events else None)
    return [Cause(blob.path, "file", values, blob=blob) for blob, values in found]


def _matching_tables(
    run: Run, pattern: Pattern, events: Events | None
) -> list[tuple[Table, dict[str, Value]]]:
    start, own = split_table(pattern, run.config.dataset)
    start = run.warehouse.locate(start)
    tables: Iterable[Table | None]
    if events:
        names = (run.warehouse.locate(name) for name in events.tables)
        beside = (n for n in names if TableName(n.dataset, start.table, n.project) == start)
        tables = [run.warehouse.table(name) for name in beside if own.match(name.table) is not None]
    else:
        tables = [run.warehouse.table(start)] if own.is_literal else run.warehouse.tables(start)
    filled = (table for table in tables if table and (table.rows or table.kind == "EXTERNAL"))
    return [
        (table, values) for table in filled if (values := own.match(table.name.table)) is not None
    ]


def birth_of(run: Run, feed: Feed, pattern: Pattern) -> Birth:
    """Asked before a run does any work, so that the tables which it writes count as new."""
    from bqfeed.notes import Note

    note = Note(run.store, Birth, "birth", str(pattern), feed.steps[0].key)
    if (birth := note.read()) is None:
        birth = Birth()
        if tables := _matching_tables(run, pattern, None):
            newest = max(tables, key=lambda found: rank(found[1], found[0].name.table))[0]
            birth = Birth(max(table.modified for table, _ in tables), newest.name.table)
        if not run.is_dry:
            note.write(birth)
    return birth


def _tables(
    run: Run, feed: Feed, pattern: Pattern, events: Events | None
) -> list[tuple[Cause, bool]]:
    """Each with whether it is older than the feed."""
    tables = _matching_tables(run, pattern, events)
    birth = birth_of(run, feed, pattern) if tables else Birth()
    return [
        (
            Cause(
                f"table:{table.name}",
                "table",
                values,
                f"{table.identity} {table.modified} {table.rows}",
            ),
            table.modified <= birth.written_by and table.name.table != birth.newest,
        )
        for table, values in tables
    ]


def _sets(run: Run, feed: Feed, events: Events | None, with_old_tables: bool) -> Wave:
    """One cause for each set of values under which every trigger has a match."""
    if events and not (
        any(_files(run, pattern, events) for pattern in feed.files)
        or any(_matching_tables(run, pattern, events) for pattern in feed.tables)
    ):
        return Wave([])
    members = [[(cause, False) for cause in _files(run, pattern, None)] for pattern in feed.files]
    members += [_tables(run, feed, pattern, None) for pattern in feed.tables]
    sets: list[tuple[dict[str, Value], list[tuple[Cause, bool]]]] = [({}, [])]
    for matches in members:
        shared = sorted(sets[0][0].keys() & matches[0][0].values.keys()) if sets and matches else []
        alike: dict[object, dict[object, list[tuple[Cause, bool]]]] = {}
        for match in matches:
            values = match[0].values
            alike.setdefault(tuple(values[name] for name in shared), {}).setdefault(
                tuple(values.items()), []
            ).append(match)
        sets = [
            (values | dict(group[0][0].values), found + group)
            for values, found in sets
            for group in alike.get(tuple(values[name] for name in shared), {}).values()
        ]
    sets.sort(key=lambda found: rank(found[0]))
    causes, stamps = [], dict[str, str]()
    for number, (values, found) in enumerate(sets, 1):
        # A set with an old table counts if it is the newest, or if another member came since.
        is_old = any(old for _, old in found) and not any(
            c.blob or (not old and c.values) for c, old in found
        )
        if with_old_tables or not is_old or number == len(sets):
            for cause, _ in found:
                if cause.item not in stamps:
                    stamps[cause.item] = (
                        stamp_of(cause.blob, None, run.store) if cause.blob else cause.stamp
                    )
            stamp = fingerprint(sorted((cause.item, stamps[cause.item]) for cause, _ in found))
            name = " ".join(f"{name}={value}" for name, value in sorted(values.items()))
            causes.append(Cause(f"set:{name}", "set", values, stamp))
    return Wave(causes)
