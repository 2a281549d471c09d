"""Transforms that work across rows."""

from typing import Annotated, Literal

from msgspec import field

from bqfeed.headers import column_names
from bqfeed.options import Names, doc
from bqfeed.recipes.expressions import GOOGLESQL, calls_in, inserted, outermost, quoted
from bqfeed.recipes.frame import Frame, aliased, as_text, group_clause, order_clause, over
from bqfeed.recipes.transform import Transform
from bqfeed.recipes.transforms.columns import By, OrderBy

MOST_PIVOT_VALUES = 1000

_RANKS = {"ROW_NUMBER", "RANK", "DENSE_RANK", "PERCENT_RANK", "CUME_DIST", "NTILE"}
_POSITIONAL = {*_RANKS, "LAG", "LEAD"}
_PICKING = {"FIRST_VALUE", "LAST_VALUE", "NTH_VALUE"}
_PERCENTILES = {"PERCENTILE_CONT", "PERCENTILE_DISC"}
_AGGREGATES = {
    *("ANY_VALUE", "ARRAY_AGG", "AVG", "BIT_AND", "BIT_OR", "BIT_XOR", "COUNT", "COUNTIF"),
    *("LOGICAL_AND", "LOGICAL_OR", "MAX", "MIN", "STRING_AGG", "SUM", "CORR", "COVAR_POP"),
    *("COVAR_SAMP", "STDDEV", "STDDEV_POP", "STDDEV_SAMP", "VARIANCE", "VAR_POP", "VAR_SAMP"),
}


class Group(Transform, frozen=True, kw_only=True):
    """Makes one row of each group, or of all the rows."""

    by: By = ()
    values: Annotated[dict[str, str], doc("New columns, as `name: aggregate expression`.")] = field(
        default_factory=dict
    )

    def apply(self, frame: Frame) -> None:
        if not (self.by or self.values):
            raise frame.fault('group needs "by" or "values".')
        by = frame.columns(self.by, "by")
        values = {name: quoted(name) for name in by}
        for name, text in self.values.items():
            frame.fresh(name, "values", name, beside=values)
            values[name] = _in_order(frame, frame.expression(text, "values", name))
        frame.select(aliased(values), group_clause(by))
        frame.now_has_only(list(values), changed=self.values)
        frame.order = []


def _in_order(frame: Frame, sql: str) -> str:
    """Lists follow an earlier `sort`, unless they say otherwise."""
    insertions = []
    for call in calls_in(sql):
        keywords = {word.keyword: word for word in outermost(call.arguments)}
        is_free = not (call.has_window or keywords.keys() & {"ORDER", "DISTINCT"})
        if call.name in ("ARRAY_AGG", "STRING_AGG") and is_free and frame.order:
            end = keywords["LIMIT"].start - 1 if "LIMIT" in keywords else call.end - 1
            insertions.append((end, f" {order_clause(frame.ordering(()))}"))
    return inserted(sql, insertions)


class Window(Transform, frozen=True, kw_only=True):
    """Adds columns that look at other rows: ranks, totals, the row before."""

    by: By = ()
    order_by: OrderBy = ()
    preceding: (
        Annotated[int, doc("How many rows before this one an aggregate covers.", ge=0)] | None
    ) = None
    following: (
        Annotated[int, doc("How many rows after this one an aggregate covers.", ge=0)] | None
    ) = None
    values: Annotated[dict[str, str], doc("New columns, as `name: expression`, with no OVER.")]

    def apply(self, frame: Frame) -> None:
        by, values = frame.columns(self.by, "by"), dict[str, str]()
        frame.sort_keys(self.order_by, "order_by")
        for name, text in self.values.items():
            frame.fresh(name, "values", name, beside=[*frame.names, *values])
            sql = frame.expression(text, "values", name)
            known = _POSITIONAL | _PICKING | _PERCENTILES | _AGGREGATES
            calls = [call for call in calls_in(sql) if call.name in known or call.has_window]
            if not calls:
                hint = "Use one such as SUM, RANK or LAG, or move this to `derive`."
                raise frame.fault("This calls no window function.", "values", name, hint=hint)
            windows = [
                (call.end, f" {over(frame, by, *self._rows(frame, call.name))}")
                for call in calls
                if not call.has_window
            ]
            values[name] = inserted(sql, windows)
        frame.add(values)

    def _rows(self, frame: Frame, function: str) -> tuple[str, ...]:
        """The order and the frame of the window, as far as the function takes them."""
        is_moving = self.preceding is not None or self.following is not None
        is_total = function in _AGGREGATES and not (is_moving or self.order_by)
        if is_total or function in _PERCENTILES:
            return ()
        if not (order := order_clause(frame.ordering(self.order_by))):
            message = f"The rows have no order for {function} to go by."
            raise frame.fault(message, hint="Give `order_by`, or `sort` first.")
        if function in _POSITIONAL:
            return (order,)
        if is_moving:
            rows = f"{self.preceding or 0} PRECEDING AND {self.following or 0} FOLLOWING"
            return order, f"ROWS BETWEEN {rows}"
        if function in _PICKING:
            # By default SQL would make every row its own LAST_VALUE.
            return order, "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
        return (order,)


class Pivot(Transform, frozen=True, kw_only=True):
    """Makes a column of each value of a column, and a row of each group."""

    by: By = ()
    column: Annotated[str, doc("The column whose values name the new columns.")]
    labels: Annotated[
        Names, doc("The values that get a column. The default is all, which takes a second query.")
    ] = ()
    value: Annotated[str, doc("The column or expression that fills the cells.")]
    aggregate: Annotated[
        Literal["sum", "count", "avg", "min", "max"], doc("How a cell's rows become one value.")
    ] = "sum"

    def apply(self, frame: Frame) -> None:
        by, value = frame.columns(self.by, "by"), frame.expression(self.value, "value")
        column = as_text(frame, frame.column(self.column, "column"))
        labels = self.labels or self._found(frame, column)
        names = column_names([*by, *("null" if label is None else label for label in labels or ())])
        values = {name: quoted(name) for name in by}
        for name, label in zip(names[len(by) :], labels or (), strict=True):
            test = "IS NULL" if label is None else f"= {GOOGLESQL.text(label)}"
            values[name] = f"{self.aggregate.upper()}(IF({column} {test}, {value}, NULL))"
        if labels is not None and not values:
            raise frame.fault("There are no rows to take columns from.", hint="Give `labels`.")
        frame.select(aliased(values) or ["*"], group_clause(by))
        frame.now_has_only(list(values), changed=values.keys() - by)
        frame.order = []
        if labels is None:
            frame.lose_track()

    def _found(self, frame: Frame, column: str) -> list[str | None] | None:
        if frame.is_open:
            return None
        select = (
            f"SELECT {column} FROM {frame.last} GROUP BY 1"
            f" ORDER BY MIN({quoted(self.column)}) NULLS LAST LIMIT {MOST_PIVOT_VALUES + 1}"
        )
        labels = frame.catalog.values(frame.statement(select))
        if labels and len(labels) > MOST_PIVOT_VALUES:
            message = f'"{self.column}" has more than {MOST_PIVOT_VALUES:,} values.'
            raise frame.fault(message, "column", hint="Filter the rows first, or give `labels`.")
        return labels


class Unpivot(Transform, frozen=True, kw_only=True):
    """Makes a row of each of these columns, with its name and its value."""

    short = "columns"

    columns: Annotated[Names, doc("The columns that become rows. They need a common type.")]
    names: Annotated[Names, doc("The columns for the name and the value.")] = field(
        default=("name", "value"), name="as"
    )

    def apply(self, frame: Frame) -> None:
        columns = frame.columns(self.columns, "columns")
        if len(self.names) != 2:
            raise frame.fault("`as` takes two names.", "as", hint="Write it like [month, amount].")
        kept = [name for name in frame.names if name not in columns]
        label = frame.fresh(self.names[0], "as", 0, beside=kept)
        value = frame.fresh(self.names[1], "as", 1, beside=[*kept, label])
        # Unlike UNPIVOT, CASE finds a common type for whole and fractional numbers.
        cases = "".join(f"\n  WHEN {GOOGLESQL.text(name)} THEN {quoted(name)}" for name in columns)
        alias = frame.alias("_label")
        made = {label: alias, value: f"CASE {alias}{cases}\nEND"}
        labels = f"CROSS JOIN UNNEST([{GOOGLESQL.texts(columns)}]) AS {alias}"
        frame.select([*map(quoted, kept), *aliased(made)], labels)
        frame.now_has([*kept, *made], changed=made, removed=columns)
