"""What ran, and how it ended. Pending work is what exists, less what is recorded here.

Rows are only ever added, since BigQuery lets any number of transactions add to a table at once.
A run says what it expects to ask, reads that in one query, and keeps it up with its own commits.
"""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, TypeVar

from msgspec.structs import replace

from bqfeed.digest import fingerprint
from bqfeed.errors import Conflict
from bqfeed.ledger.records import ChangedRows, Facts, LoadedFile, Record
from bqfeed.ledger.scope import Scope
from bqfeed.ledger.table import LedgerTable
from bqfeed.ports import Fence, Transaction, Warehouse

F = TypeVar("F", bound=Facts)
_Index = dict[str, dict[str, Record[Any]]]


def fence_key(name: str) -> str:
    """Tables of one series, such as events_20250101, take turns at one fence."""
    return fingerprint(re.sub(r"\d+", "#", name.lower()))


class Ledger:
    def __init__(self, warehouse: Warehouse, dataset: str) -> None:
        self.table = LedgerTable(warehouse, dataset)
        self._warehouse = warehouse
        # Differs whenever what was seen of the tables may be older than the records or a fence.
        self.generation = 0
        self._newest = 0
        self._expected, self._expected_fences = Scope(), set[str]()
        self._deferred: list[Record[Facts]] = []
        # By target and item. Work that is held may have an earlier result that still stands.
        self._latest: _Index = {}
        self.forget()

    def forget(self) -> None:
        """After another process may have had its turn."""
        self.generation += 1
        self._known = Scope()
        # Each was read no later than any of the records, so a commit under it can trust them all.
        self._fences: dict[str, Fence] = {}
        # That rows have changed stays true, and no plan asks for those records again.
        known = (record for items in self._latest.values() for record in items.values())
        changes = [record for record in known if isinstance(record.facts, ChangedRows)]
        self._latest = {}
        self._done: _Index = {}
        self._keep([*changes, *self._deferred])

    def expect(self, scope: Scope, fences: Collection[str] = ()) -> None:
        """Have the next read take in these too."""
        if not (self._known.covers(scope) and self._fences.keys() >= set(fences)):
            self._expected.add(scope)
            self._expected_fences.update(fences)

    def recall(self, scope: Scope) -> None:
        """Read these records, unless they are known."""
        if self._known.covers(scope) and self._fences.keys() >= self._expected_fences:
            return
        wanted, fences = self._expected, self._expected_fences - self._fences.keys()
        wanted.add(scope)
        if fences:
            fences = self._expected_fences
            self.forget()
        self._fences |= self._read(wanted, fences)
        self._known.add(wanted)
        self._expected, self._expected_fences = Scope(), set()

    def recall_about(self, target: str) -> None:
        """Read all of a target's records. This scans the whole ledger."""
        self._read(Scope(prefixes=[""]), (), target=target)

    def count_versions(self, record: Record[LoadedFile]) -> int:
        """How many different contents of a file have been in its table since it last left."""
        dialect = self._warehouse.dialect
        rows: list[Any] = self._warehouse.select(f"""
            SELECT {dialect.json_text("detail", "stamp")} FROM {self.table.sql}
            WHERE item = {dialect.text(record.item)} AND target = {dialect.text(record.target)}
                AND outcome = 'done' ORDER BY recorded_at DESC""")
        return len(set(takewhile(bool, (digest for (digest,) in rows))))

    def claim(self, key: str, scope: Scope) -> Fence | None:
        """The fence to commit work under, if it has a key. `scope` is what it was judged by.

        Raises Conflict if another worker is seen to have changed that.
        """
        if key in self._fences:
            return self._fences[key]
        self.generation += 1
        before = self._newest_in(scope)
        fences = self._read(scope, [key] if key else [])
        if self._newest_in(scope) != before:
            raise Conflict("Another worker got there first.")
        return fences.get(key)

    def take_turn(self, fence: Fence) -> Fence:
        """For work outside the warehouse, before it begins: raises Conflict if a rival was first.

        A commit under the result fails if another worker has taken its turn since.
        """
        is_kept = self._fences.pop(fence.key, None) is not None
        with self._warehouse.transaction(fence) as transaction:
            pass
        if is_kept:
            self._fences[fence.key] = Fence(fence.key, transaction.commits)
        return Fence(fence.key, transaction.commits, is_own=True)

    def _newest_in(self, scope: Scope) -> list[tuple[str, str, int]]:
        found = (items.get(item) for items in self._latest.values() for item in scope.items)
        return sorted((record.target, record.item, record.at) for record in found if record)

    def catch_up(self, scope: Scope, since: int) -> None:
        """Read the records that a commit's own statements added."""
        self._read(scope, (), since=since)

    def _read(
        self, scope: Scope, keys: Collection[str], *, target: str = "", since: int = 0
    ) -> dict[str, Fence]:
        if not (table := self.table.created() if keys else self.table.found()):
            return {}
        if glance := self._warehouse.glance(table, keys):
            records = self.table.listed(row for row in glance.rows if scope.has(str(row[1])))
            self._keep(r for r in records if r.at >= since and target in ("", r.target))
            return {key: Fence(key, count) for key, count in glance.commits.items()}
        dialect = self._warehouse.dialect
        when = f"target = {dialect.text(target)}" if target else "TRUE"
        when += f" AND {dialect.micros('recorded_at')} >= {since}" if since else ""
        select = f"""
            {self.table.select()} WHERE ({scope.condition(dialect)}) AND {when}
            QUALIFY ROW_NUMBER() OVER (
                PARTITION BY target, item, outcome = 'done' ORDER BY recorded_at DESC) = 1"""
        for key in sorted(keys):
            count = self._warehouse.fence(key)
            select += f" UNION ALL SELECT '{key}', '', 'fence', '', '', '', '', {count}, 0, ''"
        fences: dict[str, Fence] = {}

        def without_fences(rows: Iterable[Any]) -> Iterator[Any]:
            for row in rows:
                if row[2] == "fence":
                    fences[row[0]] = Fence(row[0], row[7])
                else:
                    yield row

        self._keep(self.table.records(without_fences(self._warehouse.each_row(select))))
        return fences

    def _keep(self, records: Iterable[Record[Facts]]) -> None:
        for record in records:
            self._newest = max(self._newest, record.at)
            for index in (self._latest, self._done)[: 1 + (record.outcome == "done")]:
                items = index.setdefault(record.target, {})
                if record.item not in items or items[record.item].at <= record.at:
                    items[record.item] = record

    def latest(self, kind: type[F], target: str, item: str) -> Record[F] | None:
        """Among the records that were read."""
        return _of_kind(kind, self._latest.get(target), item)

    def done(self, kind: type[F], target: str, item: str) -> Record[F] | None:
        """The latest with the outcome done."""
        return _of_kind(kind, self._done.get(target), item)

    def about(self, kind: type[F], target: str) -> list[Record[F]]:
        return [r for r in self._latest.get(target, {}).values() if isinstance(r.facts, kind)]

    @property
    def targets(self) -> Collection[str]:
        return list(self._latest)

    def next_commit(self) -> int:
        """A worker whose clock is behind must still write the newest record."""
        self._newest = max(time.time_ns() // 1000, self._newest + 1)
        return self._newest

    def defer(self, records: Iterable[Record[Facts]]) -> None:
        """Go by these from now on, and store them with the next commit, if there is one."""
        timed = self._timed(records)
        self._deferred += timed
        self._keep(timed)

    def flush(self) -> None:
        if self._deferred:
            self.add([])

    def _timed(self, records: Iterable[Record[Facts]]) -> list[Record[Facts]]:
        at = self.next_commit()
        return [record if record.at else replace(record, at=at) for record in records]

    @contextmanager
    def commit(
        self, fence: Fence | None = None
    ) -> Iterator[tuple[Transaction, list[Record[Facts]]]]:
        """A transaction, and a list for the records that commit with it."""
        self.table.created()
        records: list[Record[Facts]] = []
        self.generation += 1
        # After a failure its count is not known.
        is_kept = fence is not None and self._fences.pop(fence.key, None) is not None
        with self._warehouse.transaction(fence) as transaction:
            yield transaction, records
            records = self._timed(records)
            if records or self._deferred:
                self.table.insert(transaction, [*self._deferred, *records])
        self.generation += 1
        self._deferred = []
        self._keep(records)
        if fence and is_kept:
            self._fences[fence.key] = Fence(fence.key, transaction.commits)

    def add(self, records: Iterable[Record[Facts]], fence: Fence | None = None) -> None:
        with self.commit(fence) as (_, added):
            added += records


def _of_kind(kind: type[F], items: Mapping[str, Record[Any]] | None, item: str) -> Record[F] | None:
    record = items.get(item) if items else None
    return record if record and isinstance(record.facts, kind) else None
