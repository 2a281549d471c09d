"""What the keyed modes share.

Aliases start with two underscores, since in GoogleSQL a column hides an outer alias of its name:
__t is what is stored, __s what is staged, __e a logged change, and __k a list of keys.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from bqfeed.columns.own import COMMIT, GIVEN, IS_DELETE, LINE, RANK
from bqfeed.dialect import Dialect
from bqfeed.headers import key_of
from bqfeed.schema import Field
from bqfeed.writing import erased
from bqfeed.writing.modes.mode import Change

if TYPE_CHECKING:
    from bqfeed.writing.target import Target


def later(ours: Sequence[str], theirs: Sequence[str]) -> str:
    """Whether the first list of values sorts after the second. NULL sorts after nothing."""
    condition = f"{ours[-1]} > {theirs[-1]}"
    for our, their in zip(ours[-2::-1], theirs[-2::-1], strict=True):
        condition = f"({our} > {their} OR {our} = {their} AND {condition})"
    return condition


def of(alias: str, names: Sequence[str]) -> list[str]:
    return [f"{alias}.{name}" for name in names]


def _barred(target: Target, change: Change, dialect: Dialect) -> str:
    """Whether the change __s is of a key that was erased, and no newer than the erasure."""
    by_key = {key_of(field.name): field for field in change.plan.fields}
    keys, sequence = ([by_key[key] for key in own] for own in (target.keys, target.sequence))
    ours = of("__s", [dialect.name(field.name) for field in sequence])
    theirs = erased.sequence_values(dialect, "__b", sequence)
    ranks = (origin.rank for origin in change.origins.values())
    rank = f"__s.{RANK}" if target.mode.side else dialect.text(max(ranks, default=""))
    is_newer = f"{rank} > __b.{erased.UNTIL_RANK}"
    if sequence:
        is_other = f"__b.{erased.IS_ONE_VERSION} AND {later(theirs, ours)}"
        is_newer = f"COALESCE({later(ours, theirs)} OR {is_other}, {is_newer})"
    return f"""EXISTS (
        SELECT 1 FROM {dialect.table(target.erased_name)} AS __b
        WHERE __b.{erased.KEY} = {erased.key_hash(dialect, "__s", keys)} AND NOT ({is_newer}))"""


class Keyed:
    """The SQL that every look at keyed changes starts from."""

    def __init__(self, target: Target, change: Change, dialect: Dialect) -> None:
        self.keys = [dialect.name(change.name_of(key, "primary_key")) for key in target.keys]
        self.sequence = [
            dialect.name(change.name_of(key, "sequence_by")) for key in target.sequence
        ]
        self._dialect = dialect
        self._types = {dialect.name(field.name): field.type for field in change.plan.fields}
        self.groups = self.grouped(self.keys)
        staged = change.staged
        self.changes = f"""(
            SELECT {dialect.names(field.name for field in staged.fields)},
                {staged.order or 0} AS {LINE}, COALESCE({change.is_delete}, FALSE) AS {IS_DELETE}
            FROM {staged.sql})"""
        if target.memory.has_erased:
            barred = _barred(target, change, dialect)
            self.changes = f"(SELECT * FROM {self.changes} AS __s WHERE NOT {barred})"

    def grouped(self, names: Collection[str], values: Iterable[str] | None = None) -> list[str]:
        """These columns, or `values` that stand for them, as PARTITION BY takes them."""
        pairs = zip(names, names if values is None else values, strict=True)
        return [self._dialect.grouping(value, self._types.get(name, "")) for name, value in pairs]

    def same_key(self, one: str, other: str) -> str:
        return " AND ".join(f"{one}.{key} = {other}.{key}" for key in self.keys)


def has_value(value: str, field: Field) -> str:
    return f"ARRAY_LENGTH({value}) > 0" if field.repeated else f"{value} IS NOT NULL"


def side_fields(target: Target, fields: Sequence[Field]) -> tuple[Field, ...]:
    """Only the key and the order get values. The others stand there for their types."""
    own = {RANK: "STRING", COMMIT: "INT64", LINE: "INT64", IS_DELETE: "BOOL", GIVEN: "STRING"}
    needed = (field for field in fields if key_of(field.name) in target.needed)
    return (
        *(Field(f.name, f.type, f.repeated, f.fields) for f in needed),
        *(Field(name, type) for name, type in own.items()),
    )
