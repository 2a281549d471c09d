"""Transforms that choose, name and work out columns."""

from typing import Annotated, Literal

from msgspec import field

from bqfeed.declared import parse_column
from bqfeed.options import Names, doc
from bqfeed.recipes.expressions import GOOGLESQL, listed, quoted
from bqfeed.recipes.frame import Frame, SortKey, aliased, order_clause, over
from bqfeed.recipes.transform import Transform
from bqfeed.sqltext.words import names_in

By = Annotated[Names, doc("The columns whose values make a group of rows.")]
OrderBy = Annotated[
    Names, doc("Columns, each with DESC if wanted. The default is the order of an earlier `sort`.")
]


class Select(Transform, frozen=True, kw_only=True):
    """Keeps these columns, in this order."""

    columns: Names

    def apply(self, frame: Frame) -> None:
        names = frame.columns(self.columns, "columns")
        frame.select([quoted(name) for name in names])
        frame.now_has_only(names)


class Drop(Transform, frozen=True, kw_only=True):
    """Removes these columns."""

    columns: Names

    def apply(self, frame: Frame) -> None:
        dropped = frame.columns(self.columns, "columns")
        kept = [name for name in frame.names if name not in dropped]
        if not (kept or frame.is_open):
            raise frame.fault("This would leave no column.")
        frame.select([f"* EXCEPT ({listed(dropped)})"])
        frame.now_has(kept, removed=dropped)


class Rename(Transform, frozen=True, kw_only=True):
    """Gives columns new names, as `old: new`."""

    names: dict[str, str]

    def apply(self, frame: Frame) -> None:
        renamed = {frame.column(old, "names", old): new for old, new in self.names.items()}
        taken = [name for name in frame.names if name not in renamed]
        for old, new in self.names.items():
            taken.append(frame.fresh(new, "names", old, beside=taken))
        sources = {renamed.get(name, name): quoted(name) for name in [*frame.names, *renamed]}
        frame.select(aliased(sources))
        frame.now_has(sources, changed=renamed.values(), removed=renamed)
        frame.order = [SortKey(renamed.get(name, name), way) for name, way in frame.order]


class Derive(Transform, frozen=True, kw_only=True):
    """Adds columns, as `name: expression`. Each may use those above it."""

    values: dict[str, str]

    def apply(self, frame: Frame) -> None:
        waiting: dict[str, str] = {}
        for name, text in self.values.items():
            # A SELECT cannot read its own aliases.
            if names_in(text) & set(map(str.lower, waiting)):
                frame.add(waiting)
                waiting = {}
            hint = "Use `set` to change a column."
            frame.fresh(name, "values", name, beside=[*frame.names, *waiting], hint=hint)
            waiting[name] = frame.expression(text, "values", name)
        frame.add(waiting)


class Set(Transform, frozen=True, kw_only=True):
    """Changes columns, as `name: expression`. Each sees the values from before the change."""

    values: dict[str, str]

    def apply(self, frame: Frame) -> None:
        values = {
            frame.column(name, "values", name): frame.expression(text, "values", name)
            for name, text in self.values.items()
        }
        # In brackets, a column that is set to itself keeps the alias that REPLACE needs.
        frame.change({n: f"({sql})" if sql == quoted(n) else sql for n, sql in values.items()})


class Cast(Transform, frozen=True, kw_only=True):
    """Changes types, as `name: TYPE`. A value that has no such form fails the step."""

    types: dict[str, str]

    def apply(self, frame: Frame) -> None:
        values = {}
        for written, type_text in self.types.items():
            name = frame.column(written, "types", written)
            with frame.at("types", written):
                wanted = parse_column(name, type_text)
            values[name] = f"CAST({quoted(name)} AS {GOOGLESQL.type(wanted)})"
            if "JSON" in (wanted.type_text, *(f.type_text for f in [frame.field(name)] if f)):
                values[name] = _json_cast(frame, name, wanted.type_text) or values[name]
        frame.change(values)


def _json_cast(frame: Frame, name: str, wanted: str) -> str:
    """CAST neither reads nor writes JSON."""
    known, value = frame.field(name), quoted(name)
    casts = {
        ("STRING", "JSON"): f"PARSE_JSON({value})",
        ("JSON", "STRING"): GOOGLESQL.as_text(value, "JSON"),
    }
    return casts.get((known.type_text if known else "", wanted), "")


class Fill(Transform, frozen=True, kw_only=True):
    """Puts a value in place of NULL. Give one of `with`, `expression` and `direction`."""

    columns: Annotated[Names, doc("The columns to fill.")]
    value: Annotated[str | None, doc("A plain value, read as each column's type.")] = field(
        default=None, name="with"
    )
    expression: Annotated[str, doc("An expression for the value.")] = ""
    direction: Annotated[
        Literal["down", "up"] | None, doc("Carries the nearest value down or up the rows.")
    ] = None
    by: By = ()
    order_by: OrderBy = ()

    def apply(self, frame: Frame) -> None:
        if [self.value is not None, bool(self.expression), bool(self.direction)].count(True) != 1:
            raise frame.fault("fill takes exactly one of with, expression, direction.")
        if (self.by or self.order_by) and not self.direction:
            raise frame.fault("by and order_by belong with `direction`.")
        names = frame.columns(self.columns, "columns")
        frame.change({name: self._filled(frame, name) for name in names})

    def _filled(self, frame: Frame, name: str) -> str:
        if self.direction:
            return self._carried(frame, name)
        if self.value is None:
            return f"COALESCE({quoted(name)}, {frame.expression(self.expression, 'expression')})"
        known, text = frame.field(name), GOOGLESQL.text(self.value)
        if known and known.type_text != "STRING":
            text = f"CAST({text} AS {GOOGLESQL.type(known)})"
        return f"COALESCE({quoted(name)}, {text})"

    def _carried(self, frame: Frame, name: str) -> str:
        if not (order := frame.ordering(self.order_by)):
            message = f"The rows have no order to fill {self.direction} by."
            raise frame.fault(message, hint="Give `order_by`, or `sort` first.")
        function, rows = {
            "down": ("LAST_VALUE", "UNBOUNDED PRECEDING AND CURRENT ROW"),
            "up": ("FIRST_VALUE", "CURRENT ROW AND UNBOUNDED FOLLOWING"),
        }[self.direction or ""]
        by = frame.columns(self.by, "by")
        window = over(frame, by, order_clause(order), f"ROWS BETWEEN {rows}")
        return f"{function}({quoted(name)} IGNORE NULLS) {window}"
