"""Which records to read. The table is clustered by item, so only those blocks are scanned."""

import re
from collections.abc import Iterable
from itertools import groupby

from bqfeed.dialect import Dialect

# More items of one kind than this are asked for as one range.
_MOST_NAMED = 500


class Scope:
    """These items, and all that start with one of the prefixes."""

    def __init__(self, items: Iterable[str] = (), prefixes: Iterable[str] = ()) -> None:
        self.items, self.prefixes = set(items), set(prefixes)

    def __bool__(self) -> bool:
        return bool(self.items or self.prefixes)

    def add(self, other: "Scope") -> None:
        self.items |= other.items
        self.prefixes |= other.prefixes

    def has(self, item: str) -> bool:
        return item in self.items or item.startswith(tuple(self.prefixes))

    def covers(self, other: "Scope") -> bool:
        prefixes = tuple(self.prefixes)
        rest = (other.items - self.items) | other.prefixes
        return all(item.startswith(prefixes) for item in rest)

    def condition(self, dialect: Dialect) -> str:
        prefixes, text = tuple(sorted(self.prefixes)), dialect.text
        conditions = [f"STARTS_WITH(item, {text(prefix)})" for prefix in prefixes]
        rest, named = sorted(item for item in self.items if not item.startswith(prefixes)), []
        for _, group in groupby(rest, _kind) if len(rest) > _MOST_NAMED else [("", iter(rest))]:
            if len(items := list(group)) > _MOST_NAMED:
                conditions.append(f"item BETWEEN {text(items[0])} AND {text(items[-1])}")
            else:
                named += items
        if named:
            conditions.append(f"item IN ({dialect.texts(named)})")
        return " OR ".join(conditions) or "FALSE"


def _kind(item: str) -> str:
    """What stands before a colon, or a path's first folder."""
    found = re.match("[^:/]*[:/]", item)
    return found[0] if found else ""
