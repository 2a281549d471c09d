"""The statements that change a table's rows. They also note which watched values those had."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from bqfeed.columns.own import ROWS, SOURCE_FILE, SOURCE_RUN
from bqfeed.dialect import Dialect
from bqfeed.ledger.records import ChangedRows, moment
from bqfeed.ledger.table import LedgerTable
from bqfeed.ports import Staged, Transaction
from bqfeed.schema import Field, Table, TableName, find

# Stands between the values of a watch that has several.
SEPARATOR = "\x1f"


class Watched(Struct, frozen=True):
    """A watch on one table: how its records are named, and its expressions in the dialect."""

    prefix: str
    expressions: Sequence[str]
    # Whether a row has changed when it only comes again, from another file.
    sees_source: bool = False


def sums(dialect: Dialect, rows: str, fields: Sequence[Field], watches: Sequence[Watched]) -> str:
    """A query for `item` and `total`: the checksum of the rows of each watched value."""
    columns, groups, selects = [], list[str](), []
    for number, watch in enumerate(watches):
        # A query that is repeated gives the same rows another label.
        unseen = (SOURCE_RUN,) if watch.sees_source else (SOURCE_RUN, SOURCE_FILE)
        checksum = dialect.checksum([dialect.name(f.name) for f in fields if f.name not in unseen])
        columns.append(f"{dialect.cast(f'SUM({checksum})', 'INT64')} AS total{number}")
        texts = [
            dialect.cast(f"v{len(groups) + at}", "STRING") for at in range(len(watch.expressions))
        ]
        groups += watch.expressions
        item = f"{dialect.text(watch.prefix)} || " + f" || CHR({ord(SEPARATOR)}) || ".join(texts)
        selects.append(f"SELECT {item} AS item, total{number} AS total FROM _bqfeed_sums")
    return f"""
        WITH _bqfeed_sums AS (
            SELECT {", ".join(f"{value} AS v{at}" for at, value in enumerate(groups))},
                {", ".join(columns)}
            FROM {rows} AS {ROWS} GROUP BY {", ".join(str(at + 1) for at in range(len(groups)))})
        {" UNION ALL ".join(selects)}"""


def record_changes(
    transaction: Transaction, ledger: LedgerTable, gains: Sequence[str], commit: int
) -> None:
    """Add a record for each value whose checksum these queries for `item` and `total` change."""
    dialect = ledger.warehouse.dialect
    at = dialect.cast(dialect.text(str(moment(commit))), "TIMESTAMP")
    watch = dialect.extract("item", "^([^:]*:[^:]*:)")
    transaction.execute(
        f"""INSERT INTO {ledger.sql}
            (target, item, kind, outcome, feed, step, run, row_count, recorded_at, detail)
        SELECT {watch}, item, '{ChangedRows.kind}', 'done', '', '', '', gain, {at}, '{{}}'
        FROM (
            SELECT item, {dialect.cast("SUM(total)", "INT64")} AS gain
            FROM ({" UNION ALL ".join(gains)}) AS gains GROUP BY item) AS changes
        WHERE item IS NOT NULL AND gain != 0""",
        writes=ledger.beside("ledger"),
    )


class Edits:
    def __init__(
        self, transaction: Transaction, dialect: Dialect, name: TableName, watches: list[Watched]
    ) -> None:
        """`watches` are those on the table of this name."""
        self._transaction, self._dialect = transaction, dialect
        self._name, self._watches = name, watches
        self.keep = transaction.keep
        # For a side table, which nobody watches.
        self.add = transaction.insert
        # Queries for what each watched value's checksum gains.
        self.gains: list[str] = []

    def delete(self, table: Table, condition: str, alias: str = "__t") -> None:
        rows = f"{self._dialect.table(table.name)} AS {alias} WHERE {condition}"
        self._note(table, f"SELECT * FROM {rows}", "-")
        self._transaction.execute(f"DELETE FROM {rows}", writes=table.name)

    def insert(self, table: Table, values: Mapping[str, str], rows: str) -> None:
        """`values` maps quoted columns to their expressions over `rows`."""
        self._note_new(table, values, rows)
        self._transaction.execute(
            f"INSERT INTO {self._dialect.table(table.name)} ({', '.join(values)}) SELECT"
            f" {', '.join(values.values())} FROM {rows}",
            writes=table.name,
        )

    def update(self, table: Table, values: Mapping[str, str], condition: str) -> None:
        """Of columns that no reader goes by."""
        assignments = ", ".join(f"{name} = {value}" for name, value in values.items())
        self._transaction.execute(
            f"UPDATE {self._dialect.table(table.name)} AS __t SET {assignments} WHERE {condition}",
            writes=table.name,
        )

    def fill(self, table: Table, staged: Staged) -> None:
        dialect = self._dialect
        stored = f"{dialect.table(table.name)} AS __t WHERE {dialect.any_row(table, '__t')}"
        self._note(table, f"SELECT * FROM {stored}", "-")
        names = (dialect.name(f.name) for f in table.fields if find(staged.fields, f.name))
        self._note_new(table, {name: name for name in names}, staged.sql)
        self._transaction.fill(table, staged)

    def _note_new(self, table: Table, values: Mapping[str, str], rows: str) -> None:
        if self._watches:
            dialect, given = self._dialect, {name.lower(): v for name, v in values.items()}
            columns = (
                f"CAST({given.get(name.lower(), dialect.null(f))} AS {dialect.type(f)}) AS {name}"
                for f in table.fields
                if (name := dialect.name(f.name))
            )
            self._note(table, f"SELECT {', '.join(columns)} FROM {rows}", "")

    def _note(self, table: Table, select: str, sign: str) -> None:
        if self._watches and table.name == self._name:
            kept = self.keep(sums(self._dialect, f"({select})", table.fields, self._watches))
            self.gains.append(f"SELECT item, {sign}total AS total FROM {kept}")
