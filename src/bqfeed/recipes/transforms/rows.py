"""Transforms that choose and order rows."""

from typing import Annotated

from bqfeed.options import Names, doc
from bqfeed.recipes.expressions import record_of
from bqfeed.recipes.frame import MARKS, Frame, order_clause, over
from bqfeed.recipes.transform import Transform
from bqfeed.recipes.transforms.columns import OrderBy


class Filter(Transform, frozen=True, kw_only=True):
    """Keeps the rows of which this condition, or each of a list, is true."""

    conditions: Names

    def apply(self, frame: Frame) -> None:
        conditions = [
            frame.expression(text, "conditions", index)
            for index, text in enumerate(self.conditions)
        ]
        if len(conditions) > 1:
            conditions = [f"({condition})" for condition in conditions]
        frame.select(["*"], "WHERE " + "\n  AND ".join(conditions))


class Deduplicate(Transform, frozen=True, kw_only=True):
    """Keeps the first of the rows that are alike."""

    short = "by"

    by: Annotated[Names, doc("The columns that make rows alike. The default is all.")] = ()
    order_by: OrderBy = ()

    def apply(self, frame: Frame) -> None:
        by = frame.columns(self.by, "by") or [name for name in frame.names if name not in MARKS]
        others = [name for name in frame.names if name not in by]
        order = order_clause(frame.ordering(self.order_by)) if self.by or self.order_by else ""
        if not others and all(map(frame.is_groupable, by)):
            return frame.select(["DISTINCT *"])
        if others and not order:
            # Any order will do, so long as every run and both back ends keep the same row.
            order = f"ORDER BY TO_JSON_STRING({record_of(others)})"
        frame.select(["*"], f"QUALIFY ROW_NUMBER() {over(frame, by, order)} = 1")


class Sort(Transform, frozen=True, kw_only=True):
    """Orders the rows, for the result and for the transforms after it that need an order."""

    short = "by"

    by: Annotated[Names, doc("Columns, each with DESC, and NULLS FIRST or LAST, if wanted.")]
    limit: Annotated[int, doc("Keeps only so many rows from the top.", ge=0)] | None = None

    def apply(self, frame: Frame) -> None:
        # SQL keeps no order from one query to the next, so it is said again where it is needed.
        frame.order = frame.sort_keys(self.by, "by")
        if self.limit is not None:
            frame.select(["*"], order_clause(frame.order), f"LIMIT {self.limit}")
