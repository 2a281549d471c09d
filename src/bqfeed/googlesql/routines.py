"""The user's functions. A persistent one is kept as the statement that created it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from bqfeed.embedded.dialect import DUCKDB
from bqfeed.googlesql.syntax.commands import Create
from bqfeed.googlesql.syntax.statements import parse_script
from bqfeed.schema import TableName

if TYPE_CHECKING:
    from bqfeed.googlesql.session import Session

_TABLE = TableName("bqfeed_state", "local_functions")
_SQL = DUCKDB.table(_TABLE)


class Routine(Struct, frozen=True):
    name: str
    definition: Create
    # Where the names in its body are looked up.
    dataset: str


class Routines:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.temporary: dict[str, Routine] = {}
        self._read: dict[str, Routine | None] = {}

    def find(self, written: str, *, temporary_only: bool = False) -> Routine | None:
        if temporary_only or written.lower() in self.temporary:
            return self.temporary.get(written.lower())
        name = self._session.locate(written.split("."))
        if str(name) not in self._read:
            self._read[str(name)] = self._load(name)
        return self._read[str(name)]

    def save(self, name: TableName, routine: Routine) -> None:
        self._session.execute(f"""
            CREATE SCHEMA IF NOT EXISTS {DUCKDB.dataset(_TABLE.dataset)};
            CREATE TABLE IF NOT EXISTS {_SQL}
                (dataset VARCHAR, name VARCHAR, default_dataset VARCHAR, statement VARCHAR)""")
        self.remove(name.dataset, name.table)
        row = name.dataset, name.table, routine.dataset, routine.definition.text
        self._session.engine.execute(f"INSERT INTO {_SQL} VALUES ({DUCKDB.texts(row)})")

    def remove(self, dataset: str, name: str | None = None) -> None:
        """Drop one function, or all of a dataset's."""
        self._read.clear()
        if self._session.catalog.entry(_TABLE):
            self._session.execute(f"DELETE FROM {_SQL} WHERE {_naming(dataset, name)}")

    def _load(self, name: TableName) -> Routine | None:
        if not self._session.catalog.entry(_TABLE):
            return None
        select = f"SELECT default_dataset, statement FROM {_SQL}"
        for dataset, text in self._session.execute(
            f"{select} WHERE {_naming(name.dataset, name.table)}"
        ):
            (definition,) = parse_script(text)
            assert isinstance(definition, Create)
            return Routine(str(name), definition, dataset)
        return None


def _naming(dataset: str, name: str | None) -> str:
    if name:
        return f"dataset = {DUCKDB.text(dataset)} AND name = {DUCKDB.text(name)}"
    return f"lower(dataset) = lower({DUCKDB.text(dataset)})"
