"""What sets a feed off: a file, a table, a slot, a set of files and tables, or changed rows."""

import datetime as dt
from collections.abc import Callable, Mapping

from msgspec import Struct

from bqfeed.errors import DataError
from bqfeed.ledger.records import Answer, LoadedFile, Record
from bqfeed.ledger.scope import Scope
from bqfeed.patterns import Value, Values
from bqfeed.pending.work import Verdict
from bqfeed.ports import Blob, Store
from bqfeed.spec.resolved import Step

# The variable that tells files apart where each replaces a table that later steps need.
FILE_VARIABLE = "_file"
Parsers = Mapping[str, Callable[[str], Value]]


class Cause(Struct, frozen=True):
    """One with no item stands for a part that the ledger knows of, and brings nothing new."""

    values: Values
    item: str = ""
    # Differs when it has changed. A file's is empty until a step has needed it.
    digest: str = ""
    # The latest loading of other files on its behalf.
    commit: int = 0
    # When it came, in microseconds since 1970.
    time: int = 0
    blob: Blob | None = None
    # The path that its file was moved from.
    former: str = ""
    # Whether its file was undone; and then the sets of variables whose values have no file left.
    is_undone: bool = False
    last_of: tuple[tuple[str, ...], ...] = ()
    # A slot that has been through its steps.
    is_past: bool = False
    is_forced: bool = False
    # It makes no new work for the steps before this one.
    first_step: int = 0
    # What the steps so far made of it: the commit of each one's result, the ones whose
    # destination holds another value, and the verdict on later work if it got no further.
    results: dict[Step, int] = {}
    overtaken: frozenset[Step] = frozenset()
    stopped: Verdict | None = None


class Sight(Struct):
    """What a look at a feed's trigger found."""

    causes: list[Cause]
    # The records about them, and about any that are no longer there.
    scope: Scope
    # Whether it looked everywhere; and whether it left out files that are through every step.
    is_whole: bool = False
    is_narrowed: bool = False
    # From the spelling of each variable's value to the value.
    parsers: Parsers = {}


def parse_time(text: str) -> dt.date:
    is_day = len(text) == len("2025-01-01")
    return dt.date.fromisoformat(text) if is_day else dt.datetime.fromisoformat(text)


def digest_of(blob: Blob, record: Record[LoadedFile | Answer] | None, store: Store) -> str:
    """The content is read only if the file was touched since its record."""
    known = record.facts if record else None
    if known and known.version == blob.version and not known.digest.startswith("unreadable"):
        return known.digest
    try:
        return store.digest(blob)
    except DataError:
        return f"unreadable {blob.version}"
