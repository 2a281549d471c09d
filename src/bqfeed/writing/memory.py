"""What the ledger remembers of a table."""

import re
import time

from msgspec.structs import replace

from bqfeed.columns.own import SOURCE_FILE
from bqfeed.digest import fingerprint
from bqfeed.ledger import Ledger
from bqfeed.ledger.items import memory_item
from bqfeed.ledger.records import Memory, Record
from bqfeed.schema import Table, TableName, find
from bqfeed.writing.modes import Mode


def memory_of(ledger: Ledger, name: TableName, table: Table | None, mode: type[Mode]) -> Memory:
    """A table that was dropped, or made anew by another program, is met as a stranger.

    But where it has a side table, one whose rows still say where they came from is the same.
    """
    identity = table.identity if table else ""
    record = ledger.latest(Memory, str(name), memory_item(name))
    known = record.facts if record else Memory()
    if record and identity == (known.remade_as or known.identity):
        return known
    has_rows = table is not None and table.has_rows
    if table and has_rows and known.identity and mode.side:
        whole = table if table.fields else ledger.table.warehouse.table(name)
        if whole and find(whole.fields, SOURCE_FILE):
            return replace(known, remade_as=identity)
    found_at = time.time() if has_rows and mode.accumulates else 0
    return Memory(
        identity=identity,
        found_at=found_at,
        has_erased=known.has_erased,
        erased_by=known.erased_by,
        picked_by=known.picked_by,
    )


def written(memory: Memory, table: Table) -> Memory:
    """The memory of a table that may just have been made."""
    return memory if memory.remade_as else replace(memory, identity=table.identity)


def remember(ledger: Ledger, name: TableName, memory: Memory) -> list[Record[Memory]]:
    """The record to add, if the ledger does not have it."""
    record = ledger.latest(Memory, str(name), memory_item(name))
    is_known = record is not None and record.facts == memory
    return [] if is_known else [Record(str(name), memory_item(name), memory)]


def side_name(ledger: Ledger, kind: str, name: TableName, identity: str | None) -> TableName:
    own = re.sub(r"\W", "_", name.table, flags=re.ASCII)[:200]
    suffix = "" if identity is None else fingerprint(identity)[:8]
    return ledger.table.beside(f"{kind}_{own}_{fingerprint(str(name))[:8]}_{suffix}")
