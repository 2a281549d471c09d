"""What ran, and how it ended. Pending work is what exists, less what is recorded here.

Rows are only ever added, since BigQuery lets any number of transactions add to a table at once.
The newest row about a target and an item is the truth about them.
"""

import datetime as dt
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from bqfeed.errors import Conflict, Error
from bqfeed.ports import Fence, Transaction, Warehouse
from bqfeed.report import Problem
from bqfeed.schema import Field, Table, TableName

FORMAT = 1
# The outcomes that leave nothing to do.
SETTLED = ("done", "superseded", "skipped")
_FORMAT_LABEL = "bqfeed_format"
_COLUMNS = (
    *(
        Field(name, "STRING")
        for name in ("target", "item", "kind", "outcome", "feed", "step", "run")
    ),
    Field("row_count", "INT64"),
    Field("recorded_at", "TIMESTAMP"),
    Field("detail", "STRING"),
)
# More items than this are asked for as one range.
_MOST_NAMED = 500
_EPOCH = dt.datetime.fromtimestamp(0, dt.UTC)


class Detail(Struct, frozen=True, omit_defaults=True):
    # The content of the file, or the state of the table or slot, that was worked on.
    stamp: str = ""
    # The written table's. A record is void once its table has another.
    identity: str = ""
    # A file's, so that one that has not been touched is not read again.
    version: str = ""
    size: int = 0
    # Which loading of the file this was, and what its rows hold in _source_file, if anything.
    commit: int = 0
    label: str = ""
    rejected: int = 0
    # What a held file was judged against. It is tried again when that changes.
    context: str = ""
    problem: Problem | None = None
    failures: int = 0
    is_transient: bool = False
    # The key of the last of the steps that were to follow a file's load.
    owes: str = ""
    destination: str = ""
    values: dict[str, str] = {}
    # What a note remembers.
    note: dict[str, Any] = {}


class Record(Struct, frozen=True):
    # The table that a file was loaded into, or the key of another kind of step.
    target: str
    # A file's path; or `slot:`, `table:` and the like, then a name.
    item: str
    # file, table, slot, set (of a list of triggers), or note.
    kind: str
    # done, superseded, skipped, held or failed.
    outcome: str
    feed: str = ""
    # Empty in a record that only keeps the books, which history leaves out.
    step: str = ""
    run: str = ""
    rows: int = 0
    # Microseconds since 1970.
    at: int = 0
    detail: Detail = Detail()

    @property
    def time(self) -> dt.datetime:
        return _EPOCH + dt.timedelta(microseconds=self.at)


class Scope(Struct, frozen=True):
    """The items to read: these, and all that start with one of the prefixes."""

    items: frozenset[str] = frozenset()
    prefixes: frozenset[str] = frozenset()

    @classmethod
    def of(cls, *items: str) -> "Scope":
        return cls(frozenset(items))

    def __or__(self, other: "Scope") -> "Scope":
        return Scope(self.items | other.items, self.prefixes | other.prefixes)

    def covers(self, other: "Scope") -> bool:
        rest = (other.items - self.items) | other.prefixes
        return all(item.startswith(tuple(self.prefixes)) for item in rest)


class Snapshot:
    def __init__(self, scope: Scope, records: Iterable[Record], fence: Fence | None) -> None:
        self.scope = scope
        self.fence = fence
        self.latest: dict[tuple[str, str], Record] = {}
        # A file that is held may have an earlier version whose rows are still in the table.
        self.done: dict[tuple[str, str], Record] = {}
        self.newest = 0
        for record in sorted(records, key=lambda record: record.at):
            self.add(record)

    def add(self, record: Record) -> None:
        self.latest[record.target, record.item] = record
        if record.outcome == "done":
            self.done[record.target, record.item] = record
        self.newest = max(self.newest, record.at)


class Ledger:
    def __init__(self, warehouse: Warehouse, dataset: str) -> None:
        self._warehouse = warehouse
        self._dataset = dataset
        self._table: Table | None = None
        self._standing = Scope()
        self._last: Snapshot | None = None

    def name_of(self, table: str) -> TableName:
        """Where a table of bqfeed's own lives."""
        return self._warehouse.locate(TableName.parse(f"{self._dataset}.{table}", ""))

    def expect(self, scope: Scope) -> None:
        """Start on new work, all of whose reads will take in this scope too, to save queries."""
        self._standing, self._last = scope, None

    def recall(self, scope: Scope) -> Snapshot:
        """A recent view, good for finding that there is nothing to do. Work needs `read`."""
        return self._last if self._last and self._last.scope.covers(scope) else self.read(scope)

    def read(self, scope: Scope, fence: str = "") -> Snapshot:
        """The records now, and with them the count of commits under the key `fence`."""
        self._last = self.peek(scope | self._standing, fence)
        return self._last

    def peek(self, scope: Scope, fence: str = "") -> Snapshot:
        """The same, for a question that is aside from the work in hand."""
        table = self._created() if fence else self._found()
        records = []
        if table and (scope.items or scope.prefixes):
            select = f"""
                {self._select(table)} WHERE {self._condition(scope)}
                QUALIFY ROW_NUMBER() OVER (
                    PARTITION BY target, item, outcome = 'done' ORDER BY recorded_at DESC) = 1"""
            if fence:
                count = self._warehouse.fence(fence)
                select += f" UNION ALL SELECT '', '', 'fence', '', '', '', '', {count}, 0, '{{}}'"
            records = self._records(select)
        seen = next((Fence(fence, r.rows) for r in records if r.kind == "fence"), None)
        return Snapshot(scope, (r for r in records if r.kind != "fence"), seen)

    def versions_through(self, targets: Sequence[tuple[str, str]], prefix: str) -> dict[str, str]:
        """For each recorded file, the version that is settled for every target, or "".

        Each target comes with the identity that its records must have.
        """
        if not (table := self._found()):
            return {}
        dialect, identities = self._warehouse.dialect, dict(targets)
        stamp, identity, version = (
            f"COALESCE({dialect.json_text('detail', key)}, '')"
            for key in ("stamp", "identity", "version")
        )
        is_valid = " OR ".join(
            f"target = {dialect.text(target)} AND {identity} = {dialect.text(wanted)}"
            for target, wanted in identities.items()
        )
        records = f"""(
            SELECT target, item, recorded_at, {stamp} AS stamp, {version} AS version,
                outcome IN ({dialect.texts(SETTLED)}) AND ({is_valid}) AS is_settled
            FROM {dialect.table(table.name)}
            WHERE STARTS_WITH(item, {dialect.text(prefix)})
                AND target IN ({dialect.texts(identities)}))"""
        rows: list[Any] = self._warehouse.select(f"""
            SELECT item, CASE
                WHEN COUNTIF(is_settled) = {len(identities)} AND MIN(stamp) = MAX(stamp)
                THEN MAX(CASE WHEN target = {dialect.text(targets[0][0])} THEN version END)
                ELSE '' END
            FROM ({dialect.first_of_each(records, ("target", "item"), "recorded_at DESC")})
            GROUP BY item""")
        return dict(rows)

    def history(self, feeds: Sequence[str], runs: int) -> list[Record]:
        """The records of the latest runs, oldest first, with only the detail that people see."""
        if not (table := self._found()):
            return []
        dialect = self._warehouse.dialect
        wanted = "step != ''" + (f" AND feed IN ({dialect.texts(feeds)})" if feeds else "")
        # Most records are of files that loaded with nothing to tell, and most of each is detail.
        notes = ", ".join(dialect.json_text("detail", key) for key in ("context", "rejected"))
        is_plain = f"kind = 'file' AND outcome = 'done' AND COALESCE({notes}) IS NULL"
        detail = f"CASE WHEN {is_plain} THEN '{{}}' ELSE detail END"
        return self._records(f"""
            {self._select(table, detail)} WHERE {wanted} AND run IN (
                SELECT run FROM {dialect.table(table.name)} WHERE {wanted}
                GROUP BY run ORDER BY MAX(recorded_at) DESC LIMIT {runs})
            ORDER BY recorded_at, item""")

    def last_runs(self) -> dict[str, dt.datetime]:
        if not (table := self._found()):
            return {}
        dialect = self._warehouse.dialect
        latest = dialect.micros("MAX(recorded_at)")
        rows: list[Any] = self._warehouse.select(
            f"SELECT feed, {latest} FROM {dialect.table(table.name)} WHERE step != '' GROUP BY feed"
        )
        return {feed: _EPOCH + dt.timedelta(microseconds=at) for feed, at in rows}

    @contextmanager
    def commit(self, fence: Fence | None = None) -> Iterator[tuple[Transaction, list[Record]]]:
        """A transaction, and a list for the records that commit with it."""
        table = self._created()
        records: list[Record] = []
        with self._warehouse.transaction(fence) as transaction:
            yield transaction, records
            # A worker whose clock is behind must still write the newest record.
            at = max(time.time_ns() // 1000, self._last.newest + 1 if self._last else 0)
            records[:] = [msgspec.structs.replace(record, at=at) for record in records]
            if records:
                transaction.insert(table, [_row(record) for record in records])
        if self._last:
            for record in records:
                self._last.add(record)

    def add(self, records: Iterable[Record], fence: Fence | None = None) -> None:
        with self.commit(fence) as (_, added):
            added += records

    def _found(self) -> Table | None:
        if self._table is None and (table := self._warehouse.table(self.name_of("ledger"))):
            if (format := table.labels.get(_FORMAT_LABEL)) != str(FORMAT):
                message = (
                    f"{table.name} is not a ledger of format {FORMAT}, which this bqfeed reads."
                )
                newer = f"It has format {format}: upgrade bqfeed. Nothing was changed."
                raise Error(message, hint=newer if format else "Choose another state_dataset.")
            self._table = table
        return self._table

    def _created(self) -> Table:
        while not (table := self._found()):
            labels = {_FORMAT_LABEL: str(FORMAT)}
            new = Table(self.name_of("ledger"), _COLUMNS, clustering=("item",), labels=labels)
            with suppress(Conflict), self._warehouse.transaction() as transaction:
                transaction.create(new)
        return table

    def _select(self, table: Table, detail: str = "detail") -> str:
        dialect = self._warehouse.dialect
        columns = [dialect.micros(f.name) if f.type == "TIMESTAMP" else f.name for f in _COLUMNS]
        return f"SELECT {', '.join(columns[:-1])}, {detail} FROM {dialect.table(table.name)}"

    def _condition(self, scope: Scope) -> str:
        text = self._warehouse.dialect.text
        prefixes = sorted(scope.prefixes)
        items = sorted(item for item in scope.items if not item.startswith(tuple(prefixes)))
        conditions = [f"STARTS_WITH(item, {text(prefix)})" for prefix in prefixes]
        if len(items) > _MOST_NAMED:
            conditions.append(f"item BETWEEN {text(items[0])} AND {text(items[-1])}")
        elif items:
            conditions.append(f"item IN ({', '.join(map(text, items))})")
        return " OR ".join(conditions)

    def _records(self, select: str) -> list[Record]:
        decode = lru_cache(1)(msgspec.json.Decoder(Detail).decode)
        rows: list[Any] = self._warehouse.select(select)
        for at, row in enumerate(rows):  # in place, so that a long result is not held twice
            names = map(sys.intern, row[2:7])
            rows[at] = Record(sys.intern(row[0]), row[1], *names, *row[7:9], detail=decode(row[9]))  # type: ignore[misc, arg-type]
        return rows


def _row(record: Record) -> tuple[Any, ...]:
    detail = msgspec.json.encode(record.detail).decode()
    return (*msgspec.structs.astuple(record)[:-2], record.time, detail)
