"""Watches: expressions on a table whose changed values some step must hear of.

The ledger has a checksum for the rows of each value. bqfeed's own writes add to it what they
change. For `each`, a note says which state of the table the checksums describe, so that another
program's write is seen, and then the table is read to find what changed.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.dialect import Dialect
from bqfeed.digest import fingerprint
from bqfeed.ledger.items import head_item
from bqfeed.ledger.records import Head, Record
from bqfeed.notes import Note
from bqfeed.run import Run
from bqfeed.schema import Field, Table, TableName, find
from bqfeed.sqltext.filters import Picked
from bqfeed.writing.edits import Watched

_DATED = ("DATE", "DATETIME", "TIMESTAMP")
_COMPARABLE = (*_DATED, "STRING", "INT64")


class Counted(Struct):
    # The version of the table that the checksums describe, and the types of the expressions.
    version: str
    types: list[str]


class Each(Struct, frozen=True):
    """The watch of a trigger's `each`. The expressions are GoogleSQL."""

    table: TableName
    expressions: tuple[str, ...]
    prefix: str

    def note(self, run: Run) -> Note[Counted]:
        return Note(run.store, Counted, "each", self.prefix)

    def on(self, run: Run, fields: Sequence[Field]) -> Watched:
        translate, constants = run.warehouse.expression, run.config.vars
        return Watched(self.prefix, [translate(sql, fields, constants) for sql in self.expressions])


class Audience(Struct, frozen=True):
    """Who hears of a step's writes."""

    # The destination's name, with a * for each variable.
    key: str
    picked: tuple[Picked, ...] = ()
    each: tuple[Each, ...] = ()
    # Whether a reader may show which file a row came from.
    sees_source: bool = False

    def head(self, facts: Head) -> Record[Head]:
        return Record(self.key, head_item(self.key), facts)


def picked_prefix(key: str, picked: Picked) -> str:
    return f"rows:{fingerprint(key, picked)}:"


def version_of(table: Table) -> str:
    return f"{table.identity} {table.modified} {table.rows}"


class Keeping:
    """The watches that one commit keeps up."""

    def __init__(
        self, run: Run, name: TableName, audience: Audience, fields: Sequence[Field]
    ) -> None:
        self._run, self._name = run, name
        self.watches = [
            Watched(picked_prefix(audience.key, picked), [expression], audience.sees_source)
            for picked in audience.picked
            if (expression := self._expression(picked, fields))
        ]
        # Checksums that are behind already are mended by reading the table.
        own = [each for each in audience.each if each.table == name]
        table = run.warehouse.table(name) if own else None
        self._counted = {
            each: counted
            for each in own
            if table and _keeps_columns(table, fields) and (counted := each.note(run).read())
            if counted.version == version_of(table)
        }
        self.watches += [each.on(run, table.fields) for each in self._counted if table]

    def _expression(self, picked: Picked, fields: Sequence[Field]) -> str:
        """Empty if the filter is on some other table's column."""
        field, warehouse = find(fields, picked.column), self._run.warehouse
        if field is None or field.type_text not in _COMPARABLE:
            return ""
        column = warehouse.dialect.name(field.name)
        if not picked.is_date:
            return column
        if picked.zone and field.type == "TIMESTAMP":
            sql = f"DATE({Dialect().name(field.name)}, {picked.zone})"
            return warehouse.expression(sql, [field], {})
        if field.type in _DATED:
            return warehouse.dialect.cast(column, "DATE")
        return warehouse.dialect.safe_cast(column, "DATE") if field.type == "STRING" else ""

    def finish(self) -> None:
        for each, counted in self._counted.items():
            if table := self._run.table(self._name):
                each.note(self._run).write(replace(counted, version=version_of(table)))


def _keeps_columns(table: Table, fields: Sequence[Field]) -> bool:
    stored = {(field.name.lower(), field.type_text) for field in table.fields}
    return stored >= {(field.name.lower(), field.type_text) for field in fields}
