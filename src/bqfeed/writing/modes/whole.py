"""The modes that take rows as they come: append, replace and external."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bqfeed.schema import Table
from bqfeed.writing.modes.mode import Mode

if TYPE_CHECKING:
    from bqfeed.writing.edits import Edits


class Append(Mode):
    words = "Adds the rows of {} to"
    accumulates = True

    def run(self, edits: Edits, table: Table, side: Table | None) -> None:
        dialect, staged = self._dialect, self.change.staged
        if self._target.table is None:
            return edits.fill(table, staged)
        if labels := [earlier.label for earlier in self.change.earlier]:
            is_earlier = f"{self._target.source_column} IN ({dialect.texts(labels)})"
            edits.delete(table, f"{dialect.any_row(table, '__t')} AND {is_earlier}")
        if staged.rows:
            edits.insert(table, self._shared(table), staged.sql)


class Replace(Mode):
    words = "Makes the rows of {} all of"
    overwrites = takes_deliveries = True

    def run(self, edits: Edits, table: Table, side: Table | None) -> None:
        edits.fill(table, self.change.staged)


class External(Mode):
    words = "Reads {} in place, as"
    reads_in_place = True
