"""The ledger's table: its columns, its format, and its rows as records."""

import datetime as dt
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from bqfeed.errors import Conflict, Error
from bqfeed.ledger import format_1
from bqfeed.ledger.records import KINDS, Facts, Record, moment
from bqfeed.ports import Transaction, Warehouse
from bqfeed.schema import Field, Table, TableName

FORMAT = 2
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
_MICROSECOND = dt.timedelta(microseconds=1)
_DECODERS = {kind: msgspec.json.Decoder(facts) for kind, facts in KINDS.items()}


class LedgerTable:
    def __init__(self, warehouse: Warehouse, dataset: str) -> None:
        self.warehouse = warehouse
        self._dataset = dataset
        self._table: Table | None = None

    def beside(self, table: str) -> TableName:
        """Where a table of bqfeed's own lives."""
        return self.warehouse.locate(TableName.parse(f"{self._dataset}.{table}", ""))

    @property
    def sql(self) -> str:
        return self.warehouse.dialect.table(self.beside("ledger"))

    def found(self) -> Table | None:
        if self._table is None and (table := self.warehouse.table(self.beside("ledger"))):
            if (format := table.labels.get(_FORMAT_LABEL)) not in ("1", str(FORMAT)):
                message = (
                    f"{table.name} is not a ledger of format {FORMAT}, which this bqfeed reads."
                )
                newer = f"It has format {format}: upgrade bqfeed. Nothing was changed."
                raise Error(message, hint=newer if format else "Choose another state_dataset.")
            self._table = table
        return self._table

    def created(self) -> Table:
        while not (table := self.found()):
            labels = {_FORMAT_LABEL: str(FORMAT)}
            new = Table(self.beside("ledger"), _COLUMNS, clustering=("item",), labels=labels)
            with suppress(Conflict), self.warehouse.transaction() as transaction:
                transaction.create(new)
        return table

    @property
    def has_format_1(self) -> bool:
        table = self.found()
        return table is not None and table.labels[_FORMAT_LABEL] == "1"

    def mark_upgraded(self) -> None:
        """From here on, an earlier bqfeed refuses it."""
        table, self._table = self.created(), None
        with self.warehouse.transaction() as transaction:
            transaction.label(table, {_FORMAT_LABEL: str(FORMAT)})

    def select(self, detail: str = "detail") -> str:
        """The start of a query whose rows `records` takes."""
        micros = self.warehouse.dialect.micros
        columns = [micros(f.name) if f.type == "TIMESTAMP" else f.name for f in _COLUMNS]
        return f"SELECT {', '.join(columns[:-1])}, {detail} FROM {self.sql}"

    def records(self, rows: Iterable[Any]) -> Iterator[Record[Facts]]:
        decode = lru_cache(1)(lambda kind, detail: _DECODERS[kind].decode(detail))
        for target, item, kind, *names, count, at, detail in rows:
            outcome, feed, step, run = map(sys.intern, names)
            if format_1.is_format_1(kind, target, outcome):
                facts = format_1.facts_of(kind, target, item, detail)
            else:
                facts = decode(kind, detail)
            yield Record(sys.intern(target), item, facts, outcome, feed, step, run, count, at)

    def listed(self, rows: Iterable[Any]) -> Iterator[Record[Facts]]:
        """From whole rows of the table, oldest first."""
        timed = [(*row[:8], (row[8] - moment(0)) // _MICROSECOND, row[9]) for row in rows]
        return self.records(sorted(timed, key=lambda row: row[8]))

    def insert(self, transaction: Transaction, records: Sequence[Record[Facts]]) -> None:
        encode = msgspec.json.encode
        rows = [
            (r.target, r.item, r.facts.kind, r.outcome, r.feed, r.step, r.run, r.rows, r.time,
             encode(r.facts).decode())
            for r in records
        ]  # fmt: skip
        transaction.insert(self.created(), rows)
