"""Transforms that bring in other tables."""

from typing import Annotated, Literal

from bqfeed.errors import suggest
from bqfeed.options import Names, doc
from bqfeed.recipes.expressions import quoted
from bqfeed.recipes.frame import MARKS, Frame, aliased, query
from bqfeed.recipes.transform import Transform
from bqfeed.schema import Field, find


def _look_up(frame: Frame, name: str, *at: str | int) -> tuple[str, tuple[Field, ...] | None]:
    with frame.at(*at):
        table = frame.catalog.table(name)
        return table, frame.catalog.fields(f"SELECT * FROM {table}")


class Join(Transform, frozen=True, kw_only=True):
    """Adds the columns of another table's matching rows."""

    table: Annotated[str, doc("The other table.")]
    on: Annotated[Names, doc("Columns that both have, or pairs written `ours = theirs`.")]
    how: Annotated[
        Literal["left", "inner", "right", "full"],
        doc("Which unmatched rows stay: ours, none, theirs or both."),
    ] = "left"
    columns: Annotated[Names, doc("Its columns to add. The default is all but its keys.")] = ()
    prefix: Annotated[str, doc("Goes before the names of the added columns.")] = ""

    def apply(self, frame: Frame) -> None:
        table, fields = _look_up(frame, self.table, "table")
        keys = []
        for index, pair in enumerate(self.on):
            ours, _, theirs = (part.strip(" `") for part in pair.partition("="))
            other = self._theirs(frame, fields, theirs or ours, "on", index)
            keys.append((frame.column(ours, "on", index), other))
        added = [
            self._theirs(frame, fields, name, "columns", index)
            for index, name in enumerate(self.columns)
        ]
        if not added:
            left_out = {*MARKS, *(theirs for _, theirs in keys)}
            added = [field.name for field in fields or () if field.name not in left_out]
        values = {name: f"ours.{quoted(name)}" for name in frame.names}
        for ours, theirs in keys if self.how in ("right", "full") else ():
            values[ours] = f"COALESCE(ours.{quoted(ours)}, theirs.{quoted(theirs)})"
        hint = "Give a `prefix`, or choose `columns`."
        for name in added:
            own = frame.fresh(self.prefix + name, "columns", beside=values, hint=hint)
            values[own] = f"theirs.{quoted(name)}"
        items = [
            sql if sql.partition(".")[2] == quoted(name) else f"{sql} AS {quoted(name)}"
            for name, sql in values.items()
        ]
        condition = " AND ".join(f"ours.{quoted(a)} = theirs.{quoted(b)}" for a, b in keys)
        join = f"{self.how.upper()} JOIN {table} AS theirs ON {condition}"
        frame.then(query(items, f"FROM {frame.last} AS ours", join))
        frame.now_has(values, changed=[ours for ours, _ in keys if self.how in ("right", "full")])
        if fields is None and not self.columns:
            frame.lose_track()

    def _theirs(
        self, frame: Frame, fields: tuple[Field, ...] | None, name: str, *at: str | int
    ) -> str:
        if fields is None:
            return name
        if field := find(fields, name):
            return field.name
        hint = suggest(name, (field.name for field in fields))
        raise frame.fault(f'{self.table} has no column "{name}".', *at, hint=hint)


class Union(Transform, frozen=True, kw_only=True):
    """Adds the rows of these tables. Columns match by name, and are NULL where one is lacking."""

    tables: Names

    def apply(self, frame: Frame) -> None:
        parts, is_known = [(frame.last, frame.names)], True
        for index, name in enumerate(self.tables):
            table, fields = _look_up(frame, name, "tables", index)
            parts.append((table, [field.name for field in fields or ()]))
            is_known = is_known and fields is not None
        names: dict[str, str] = {}
        for _, columns in parts:
            names |= {name.lower(): name for name in columns if name.lower() not in names}
        selects = []
        for table, columns in parts:
            present = set(map(str.lower, columns))
            values = {
                name: quoted(name) if key in present else "NULL" for key, name in names.items()
            }
            selects.append(query(aliased(values), f"FROM {table}"))
        frame.then("\nUNION ALL\n".join(selects))
        frame.now_has(names.values(), changed=names.values())
        if not is_known:
            frame.lose_track()
