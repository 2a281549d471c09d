"""The kinds of record. A field's name in JSON is part of the stored format."""

import datetime as dt
from typing import Any, ClassVar, Generic, TypeVar, final

from msgspec import Struct, field

from bqfeed.report import Problem

# The outcomes that leave nothing to do, and those that need attention.
SETTLED = ("done", "superseded", "skipped")
# Those of a file that a person has kept out of its table.
LEFT_OUT = ("skipped", "undone")
TROUBLED = ("held", "failed")
_EPOCH = dt.datetime.fromtimestamp(0, dt.UTC)


class Facts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: ClassVar[str]


class Tried(Facts, frozen=True, kw_only=True):
    """What every try at a piece of work leaves."""

    # The written table's. A record is void once its table has another.
    identity: str = ""
    definition: str = ""
    size: int = 0
    # What held or failed work was tried against. It is due again when that changes.
    context: str = ""
    problem: Problem | None = None
    failures: int = 0
    # Whether it may be tried again at once; and if not, the least seconds that were asked for.
    is_transient: bool = False
    wait: int = 0


class LoadedFile(Tried, frozen=True, kw_only=True):
    """Under a table and a path."""

    kind = "file"

    digest: str = field(default="", name="stamp")
    # So that a file that has not been touched is not read again.
    version: str = ""
    # Which loading of the file this was, and what its rows hold in _source_file, if anything.
    commit: int = 0
    label: str = ""
    # When these bytes were first recorded, if that was earlier and may bear on erased rows.
    known_since: int = 0
    rejected: int = 0
    # What was said of how it was read, such as which totals were left out.
    remark: str = ""
    # Whether it is held because its rows may have been in the table before bqfeed came.
    is_doubtful: bool = False
    # If it is held because it reads two ways: which question that is, and the other file in it.
    # If it was skipped, that is the file whose bytes it has.
    doubt: str = ""
    other: str = ""
    # If it was moved here: the path and the rank that it had.
    moved_from: str = ""
    rank: str = ""
    # The type, least and greatest of its keys or partitions.
    span: tuple[str, ...] = ()
    # Whether the table also has changes from earlier versions of it.
    is_partial: bool = False
    # Whether the path's rows have gone, or belong to another path by now.
    has_left: bool = False
    # If it was undone: the sets of variables whose values no other file has.
    last_of: tuple[tuple[str, ...], ...] = ()


class Content(Facts, frozen=True, kw_only=True):
    """Under a table and `content:`: the latest loaded file that had some bytes."""

    kind = "content"

    path: str = ""
    variables: str = ""
    node: str = ""


class Part(Tried, frozen=True, kw_only=True):
    """Under a step's writer id and `part:`, for one value of its variables."""

    kind = "part"

    destination: str = ""
    values: dict[str, str] = {}
    trigger: str = ""
    # The commit at which its result last changed.
    commit: int = 0
    # If its rows can be taken back: what they are found by, and the commit that wrote them.
    label: str = ""
    written: int = 0
    # The latest commit of each table that it read. Of any other, it saw all up to `since`.
    tables: dict[str, int] = {}
    since: int = 0
    # Whether all of its files were undone, so that it has no result.
    is_retracted: bool = False


class Answer(Tried, frozen=True, kw_only=True):
    """Under a step's writer id and a cause: the version of the cause that the step has tried."""

    kind = "answer"

    digest: str = field(default="", name="stamp")
    version: str = ""
    commit: int = 0
    part: str = ""
    destination: str = ""
    values: dict[str, str] = {}


class Holding(Facts, frozen=True, kw_only=True):
    """Under a writer id and `latest:`: which value a destination holds, where values share it."""

    kind = "holding"

    rank: str = ""
    # The greatest rank that it has held, and whether that value must go again.
    top: str = ""
    is_behind: bool = False
    # The variables that these are ranks of.
    names: tuple[str, ...] = ()
    # The commit that took back a result which may have overwritten those of other values.
    reopened: int = 0


class Layout(Facts, frozen=True, kw_only=True):
    """Under a query's writer id and `layout:`: how the rows that it has in a table were written."""

    kind = "layout"

    identity: str = ""
    # A fingerprint of the mode and its keys. Empty if the rows were written in several ways.
    keys: str = ""
    # The variables of its parts, and a fingerprint of the trigger that gave their values.
    names: tuple[str, ...] = ()
    trigger: str = ""
    # Whether all the rows could be worked out again.
    is_derived: bool = False
    # The commit that last took them all away.
    rebuilt_at: int = 0


class Memory(Facts, frozen=True, kw_only=True):
    """Under a table and `memory:`: what its files have shown, so that later ones are read alike."""

    kind = "memory"

    identity: str = ""
    # Keys of the text columns that have had a value.
    filled: list[str] = []
    conventions: list[str] = []
    # For `replace`: the pattern and rank of the delivery that it holds, and the greatest so far.
    source: str = ""
    rank: str = ""
    top: str = ""
    # A file of that greatest delivery.
    path: str = ""
    # When it was first seen with rows that bqfeed did not write. Older files may be among them.
    found_at: float = 0
    # The commit that added the column of sources, if the table had rows without it.
    traced_since: int = 0
    # The table's own identity, if a person has made it anew from its rows.
    remade_as: str = ""
    # Whether its rows are versions; and whether its side table is of today's format.
    has_periods: bool = False
    has_order_only: bool = False
    # Whether keys were ever erased from a table of this name.
    has_erased: bool = False
    # Where it has no keys: the columns that each erased row was hashed by.
    erased_by: tuple[tuple[str, ...], ...] = ()
    # The columns that picked the erased rows: its keys then, or those of the condition.
    picked_by: tuple[tuple[str, ...], ...] = ()
    # A fingerprint of the key that its hashed columns were made with.
    hash_key: str = ""


class Head(Facts, frozen=True, kw_only=True):
    """Under a destination and `head:`: its latest commit, and the watches that it kept up."""

    kind = "head"

    commit: int = 0
    watches: tuple[str, ...] = ()


class ChangedRows(Facts, frozen=True, kw_only=True):
    """Under a watch and a value. Its time is the commit, and its rows what the checksum gained."""

    kind = "rows"


class Member(Facts, frozen=True, kw_only=True):
    """Under a writer id and `step:`: the step that has the id, as it was last seen."""

    kind = "step"

    output: str = ""
    feed: str = ""
    name: str = ""
    trigger: str = ""
    # What tells it from steps with the same output: its own definition, and a script's tables.
    likeness: str = ""
    tables: tuple[str, ...] = ()
    is_retired: bool = False
    # The definition that its work should have, the first that it had, and all the others.
    definition: str = ""
    original: str = ""
    earlier: tuple[str, ...] = ()
    # For a load: its options, its files, and what follows the table's name in its records.
    options: dict[str, Any] = {}
    files: str = ""
    lane: str = ""
    # For a step that sends messages: when it was first seen.
    since: int = 0
    # When a command last put its results right; and when its definition last changed.
    mended_at: int = 0
    edited_at: int = 0


class Bookmark(Facts, frozen=True, kw_only=True):
    """Under a series of fetched files and `bookmark:`: the latest of them, and how far it goes."""

    kind = "bookmark"

    # Where the file is until it has been published, and where it is then.
    draft: str = ""
    path: str = ""
    # For a whole delivery.
    digest: str = ""
    # The cursor's field; the values from which, and up to which, every row has landed; the
    # cursor's own value; and the greatest that any row had.
    cursor: str = ""
    start: str = ""
    floor: str = ""
    top: str = ""
    greatest: str = ""


class Question(Facts, frozen=True, kw_only=True):
    """Under a fetch's writer id and `question:`: what the rows behind its cursor answer."""

    kind = "question"

    digest: str = ""


class Sending(Facts, frozen=True, kw_only=True):
    """Under a step's writer id and `sent:`: what last went to a destination."""

    kind = "sending"

    # Of the connection, the recipients and the words.
    envelope: str = ""
    # By each file's name: its digest.
    files: dict[str, str] = {}


class Installed(Facts, frozen=True, kw_only=True):
    """The project's functions, as they were last installed."""

    kind = "functions"

    digest: str = field(default="", name="stamp")


F_co = TypeVar("F_co", bound=Facts, covariant=True)
KINDS: dict[str, type[Facts]] = {
    facts.kind: facts
    for facts in (*Tried.__subclasses__(), *Facts.__subclasses__())
    if facts is not Tried
}


@final
class Record(Struct, Generic[F_co], frozen=True):
    """The newest record about a target and an item is the truth about them."""

    target: str
    item: str
    facts: F_co
    # done, superseded, skipped, undone, held or failed.
    outcome: str = "done"
    feed: str = ""
    # Empty in a record that only keeps the books, which history leaves out.
    step: str = ""
    run: str = ""
    rows: int = 0
    # Microseconds since 1970. With 0, it gets the time of its commit.
    at: int = 0

    @property
    def time(self) -> dt.datetime:
        return moment(self.at)


def moment(micros: int) -> dt.datetime:
    return _EPOCH + dt.timedelta(microseconds=micros)


def is_valid(record: Record[Tried], identity: str) -> bool:
    """Dropping a table voids its records. What was skipped before there was one stays skipped."""
    own = record.facts.identity
    return own == identity or (not own and record.outcome != "done")


def known_since(record: Record[LoadedFile]) -> int:
    """When its bytes were first recorded, as far as that bears on rows that were erased."""
    return record.facts.known_since or record.facts.commit or record.at
