"""Removes the records that only kept the books, once a newer one has taken their place."""

from bqfeed.ledger.records import Answer, Content, Head, Holding, Installed, Member
from bqfeed.ledger.table import LedgerTable
from bqfeed.notes import Note
from bqfeed.ports import Store

_FEWEST_ROWS = 2500
# Of these only the newest is ever read.
_KINDS = [kind.kind for kind in (Answer, Content, Head, Holding, Installed, Member)]


def compact(ledger: LedgerTable, store: Store) -> None:
    """Each time that it has grown by half, so that a record is scanned about three times in all."""
    table, dialect = ledger.found(), ledger.warehouse.dialect
    if table is None or table.rows < _FEWEST_ROWS:
        return
    note = Note(store, int, "compacted", table.identity)
    if table.rows < (note.read() or 0) * 1.5:
        return
    note.write(table.rows)
    is_book = f"step = '' AND kind IN ({dialect.texts(_KINDS)})"
    statement = f"""
        DELETE FROM {ledger.sql} AS __t WHERE {is_book} AND EXISTS (
            SELECT 1 FROM (
                SELECT target, item, outcome, MAX(recorded_at) AS newest
                FROM {ledger.sql} WHERE {is_book} GROUP BY target, item, outcome) AS __n
            WHERE __n.target = __t.target AND __n.item = __t.item AND __n.outcome = __t.outcome
                AND __n.newest > __t.recorded_at)"""
    with ledger.warehouse.transaction() as transaction:
        transaction.execute(statement, writes=table.name)
