"""Among many files, passes over those that are known to be through every step.

This only saves the judge's time: it leaves out no file on which the verdict would not be done.
"""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from bqfeed.archives import Archive
from bqfeed.ledger.items import memory_item
from bqfeed.ledger.records import SETTLED
from bqfeed.ledger.scope import Scope
from bqfeed.pending.scene import Scene
from bqfeed.ports import Blob
from bqfeed.schema import MANAGED
from bqfeed.spec.resolved import Feed, Step


def many_files(scene: Scene) -> int:
    """With fewer, reading all their records is cheaper than a second query."""
    return scene.run.warehouse.rows_worth_a_query


def swept(scene: Scene, feed: Feed) -> tuple[list[Blob], Scope | None]:
    """The files to look at; and if some were left out, the items whose records still matter."""
    (pattern,), request = feed.files, scene.request
    listing: Iterator[Blob] = scene.run.store.list(pattern.prefix, deep=pattern.is_deep)
    many = many_files(scene)
    blobs = list(islice(listing, many))
    is_asked = request.is_thorough or request.is_forced or request.days
    if len(blobs) < many or is_asked or not all(_is_plain(scene, s) for s in feed.steps):
        return [*blobs, *listing], None
    through, unfinished = _Versions(), list[str]()
    for path, version in _versions_through(scene, feed.steps, pattern.prefix):
        through.add(path, version) if version else unfinished.append(path)
    through.sort()
    is_archived = any(map(Archive.of, feed.steps))
    blobs = [b for b in chain(blobs, listing) if b not in through or (is_archived and not b.place)]
    return blobs, Scope(chain(unfinished, (blob.path for blob in blobs))) if through else None


class _Versions:
    """Versions of files, in eight bytes each. A clash of hashes lasts for one process only."""

    def __init__(self) -> None:
        # In many parts, since sorting one takes several times its size.
        self._parts: dict[int, array[int]] = defaultdict(lambda: array("q"))

    def __bool__(self) -> bool:
        return bool(self._parts)

    def add(self, path: str, version: str) -> None:
        key = hash((path, version))
        self._parts[key % 256].append(key)

    def sort(self) -> None:
        for number, part in self._parts.items():
            self._parts[number] = array("q", sorted(part))

    def __contains__(self, blob: Blob) -> bool:
        key = hash((blob.path, blob.version))
        part = self._parts.get(key % 256, ())
        return (at := bisect_left(part, key)) < len(part) and part[at] == key


def _is_plain(scene: Scene, step: Step) -> bool:
    """Whether each file's work depends on its own records alone, and on a table of a fixed name."""
    role = scene.roles[step]
    takes_files_singly = not (role.mode.takes_deliveries or role.mode.reads_in_place)
    is_fixed = step.table is None or step.table.is_literal
    return (
        is_fixed
        and not role.takes_turns
        and (not step.files or (step.takes_trigger and takes_files_singly))
    )


def _versions_through(scene: Scene, steps: list[Step], prefix: str) -> Iterable[Any]:
    """Each recorded file, with the version that is settled for every step, or ""."""
    run, ledger = scene.run, scene.run.ledger.table
    if not ledger.found():
        return ()
    dialect = run.warehouse.dialect
    digest, identity, version, definition = (
        f"COALESCE({dialect.json_text('detail', key)}, '')"
        for key in ("stamp", "identity", "version", "definition")
    )
    conditions = {}
    for step in steps:
        member, name = scene.roster[step], step.table and run.table_name(step.table, {})
        table = run.table(name) if name else None
        own = dialect.text(table.identity if table else "")
        condition = f"{identity} = {own}"
        if name and table and step.files and MANAGED not in table.labels:
            condition = f"""({condition} OR {identity} IN (
                SELECT {identity} FROM {ledger.sql} WHERE item = {dialect.text(memory_item(name))}
                    AND {dialect.json_text("detail", "remade_as")} = {own}))"""
        if step.files and (earlier := member.facts.earlier):
            unnamed = [""] * (member.facts.original in earlier)
            condition += f" AND {definition} NOT IN ({dialect.texts([*earlier, *unnamed])})"
        conditions[f"{name}{member.facts.lane}" if step.files else member.target] = condition
    is_valid = " OR ".join(f"target = {dialect.text(t)} AND {c}" for t, c in conditions.items())
    records = f"""(
        SELECT target, item, recorded_at, {digest} AS digest, {version} AS version,
            {dialect.json_text("detail", "has_left")} IS NOT NULL AS has_left,
            outcome IN ({dialect.texts(SETTLED)}) AND ({is_valid}) AS is_settled
        FROM {ledger.sql}
        WHERE STARTS_WITH(item, {dialect.text(prefix)})
            AND target IN ({dialect.texts(conditions)}))"""
    return run.warehouse.each_row(f"""
        SELECT item, CASE
            WHEN COUNTIF(is_settled) = {len(conditions)} AND MIN(digest) = MAX(digest)
            THEN MAX(CASE WHEN target = {dialect.text(next(iter(conditions)))} THEN version END)
            ELSE '' END
        FROM ({dialect.first_of_each(records, ("target", "item"), "recorded_at DESC")})
        GROUP BY item HAVING COUNTIF(has_left) = 0""")
