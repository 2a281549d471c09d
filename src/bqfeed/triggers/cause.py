"""One thing that sets a feed off: a file, a table, a slot, or a set of files and tables."""

from msgspec import Struct

from bqfeed.errors import DataError
from bqfeed.ledger import Record, Scope
from bqfeed.patterns import Values
from bqfeed.ports import Blob, Store


class Cause(Struct, frozen=True):
    # Its name in the ledger, and which of the four it is.
    item: str
    kind: str
    values: Values
    # Differs when it has changed. A file's is empty until a step has needed it.
    stamp: str = ""
    blob: Blob | None = None
    # The latest loading of files on its behalf. Later steps run again after a later one.
    commit: int = 0
    # Tables that an earlier step did not write for it, because a later delivery is in them.
    overtaken: frozenset[str] = frozenset()
    # A slot that no run has started, so the ledger need not be asked about its download.
    is_new: bool = False
    is_forced: bool = False


class Wave(Struct, frozen=True):
    """The causes that have come through the steps so far."""

    causes: list[Cause]
    # Set if these are all the files that the trigger matches: how their paths start.
    prefix: str | None = None
    # Set if files that are done with were left out: the items whose records still matter.
    narrowed: Scope | None = None

    @property
    def scope(self) -> Scope:
        if self.narrowed:
            return self.narrowed
        if self.prefix is not None:
            return Scope(prefixes=frozenset([self.prefix]))
        return Scope.of(*(cause.item for cause in self.causes))


def stamp_of(blob: Blob, record: Record | None, store: Store) -> str:
    """The digest of a file's content, which is read only if it was touched since its record."""
    if (
        record
        and record.detail.version == blob.version
        and not record.detail.stamp.startswith("unreadable")
    ):
        return record.detail.stamp
    try:
        return store.digest(blob)
    except DataError:
        return f"unreadable {blob.version}"
