"""What the ledger remembers of a table."""

import time

from bqfeed.ledger import Ledger
from bqfeed.ledger.records import Memory, Record
from bqfeed.schema import Table, TableName
from bqfeed.writing.modes import Mode


def memory_item(name: TableName) -> str:
    return f"memory:{name}"


def memory_of(ledger: Ledger, name: TableName, table: Table | None, mode: type[Mode]) -> Memory:
    """A table that was dropped, or made anew by another program, is met as a stranger."""
    identity = table.identity if table else ""
    record = ledger.latest(Memory, str(name), memory_item(name))
    if record and record.facts.identity == identity:
        return record.facts
    is_filled = table is not None and table.has_rows and mode.accumulates
    return Memory(identity=identity, found_at=time.time() if is_filled else 0)


def remember(ledger: Ledger, name: TableName, memory: Memory) -> list[Record[Memory]]:
    """The record to add, if the ledger does not have it."""
    record = ledger.latest(Memory, str(name), memory_item(name))
    is_known = record is not None and record.facts == memory
    return [] if is_known else [Record(str(name), memory_item(name), memory)]
