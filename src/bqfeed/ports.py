"""What bqfeed needs from a place that keeps files and from one that keeps tables.

`local/` and `gcp/` implement these. They move bytes, run statements and turn their vendor's
failures into `bqfeed.errors`; what a load or a merge means is decided above them.
"""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Protocol

from msgspec import Struct, structs

from bqfeed.dialect import Dialect
from bqfeed.schema import Field, Table, TableName

if TYPE_CHECKING:
    import pyarrow as pa

    from bqfeed.embedded.engine import Engine

# Paths below this folder are bqfeed's own, and match no user's pattern.
PRIVATE = ".bqfeed"
# Files on their way to being published.
DRAFTS = f"{PRIVATE}/drafts/"
# In seconds: when what a crash has left is removed unasked; and when a purge may remove it.
ABANDONED_AFTER, IN_USE_FOR = 24 * 3600, 3600
# The column that numbers each staged row's file.
FILE = "_bqfeed_file"
# Every engine spells and compares these alike.
PLAIN_TYPES = {"INT64", "STRING", "DATE"}

Parameters = Mapping[str, object]
Cell = str | int | dt.datetime | None


def draft_path() -> str:
    return DRAFTS + os.urandom(8).hex()


class Blob(Struct, frozen=True):
    """One version of a file. Its path is as feeds.yaml spells it, with forward slashes."""

    path: str
    size: int
    # Differs after any write, even of the same bytes.
    version: str
    # Seconds since 1970.
    modified: float
    # Its digest, if the store knows that without reading it.
    digest: str = ""
    # A longer checksum, where the digest is too short to tell very many files apart.
    checksum: str = ""
    # What stays the same when it is moved, and is shared by links to it, if the store has that.
    node: str = ""
    # Where it is, if it has been archived.
    place: str = ""

    def is_same(self, other: Blob | None) -> bool:
        """A listing may tell less of a file than a look at it does."""
        return other is not None and (other.path, other.version) == (self.path, self.version)

    @property
    def in_place(self) -> Blob:
        return structs.replace(self, path=self.place, place="") if self.place else self


class Store(Protocol):
    def list(self, prefix: str, *, deep: bool = True) -> Iterator[Blob]:
        """The files whose paths start with `prefix` and, unless `deep`, have no slash after it."""

    def stat(self, path: str) -> Blob | None: ...

    def open(self, blob: Blob) -> BinaryIO:
        """That version's stored bytes, seekable. Raises Conflict if it is gone."""

    def digest(self, blob: Blob, length: int | None = None) -> str:
        """A checksum of the content, or of its first `length` bytes."""

    def is_being_written(self, blob: Blob) -> bool:
        """Whether a program is known to have it open for writing."""

    def put(self, path: str, chunks: Iterable[bytes]) -> Blob:
        """Publish all of the chunks or, if they raise, nothing.

        A file that already has this content is left as it is, with its version.
        """

    def join(self, path: str, parts: Sequence[Blob]) -> Blob:
        """Publish private files, end to end, as one file. The parts are used up."""

    def move(self, blob: Blob, path: str) -> None:
        """Give that version another path. Raises Conflict if it is gone."""

    def delete(self, path: str) -> None:
        """Remove the file if it is there."""

    def on_disk(self, path: str) -> Path | None:
        """Where this process can read or write the file in place, if it can."""


class FileFormat(Struct, frozen=True):
    """How to read or write a file without bqfeed's help. Text is UTF-8."""

    # csv, jsonl, parquet or avro.
    name: str
    delimiter: str = ","
    # Records above the data, the header included.
    skip: int = 0
    gzip: bool = False
    quote: str = '"'
    # How many rows, known to be no data, have another number of fields.
    ragged_rows: int = 0


class Staged(Struct, frozen=True):
    """Rows in the warehouse that no user sees, until the end of the session."""

    # Stands after FROM in the warehouse's dialect, and takes an alias.
    sql: str
    fields: tuple[Field, ...]
    # Unknown for a lazy query.
    rows: int | None = None
    size: int = 0
    # An integer column that numbers the rows as they came in, if that was asked for.
    order: str = ""
    # What a query's rows must be sorted by, each with its direction, if a scan loses their order.
    sort_keys: tuple[tuple[str, str], ...] = ()
    # From `stage` only: how many rows have each value of the column FILE, or 0 without one.
    counts: dict[int, int] = {}
    # The table whose rows these are, all of them and as they are.
    table: TableName | None = None
    # The same rows in this process and in order, if they are few and a query would be a job.
    at_hand: pa.Table | None = None


class Rows(Struct, frozen=True):
    """A query's result, to be read once and inside the session."""

    fields: tuple[Field, ...]
    batches: Iterator[pa.RecordBatch]


class Estimate(Struct, frozen=True):
    fields: tuple[Field, ...]
    # Bytes that the query would be billed for. None where queries are free.
    bytes: int | None = None


class View(Struct, frozen=True):
    # GoogleSQL, and the dataset of the names in it that give none.
    sql: str
    dataset: str


class Fence(Struct, frozen=True):
    """The count of commits that a writer saw, on the tables that share `key`."""

    key: str
    seen: int
    # Whether that count is the writer's own, so that it need only still stand.
    is_own: bool = False


class Glance(Struct, frozen=True):
    commits: dict[str, int]
    rows: list[tuple[object, ...]]


class Transaction(Protocol):
    """Statements that take effect together at the end of the block, or not at all.

    BigQuery cannot make or alter a table inside a transaction, so there `create`, `alter`,
    `drop` and `label` act at once. They raise Conflict if another worker got there first.
    """

    # Once it has committed: the count of commits at its fence, its own included.
    commits: int

    def create(self, table: Table) -> Table:
        """Make an empty table, and its dataset if need be. The result has its identity."""

    def create_external(self, table: Table, paths: Sequence[str], format: FileFormat) -> Table:
        """Make or redefine a table that reads files in place. A path may hold one `*`."""

    def alter(self, table: Table, fields: Sequence[Field], *, emptied: Sequence[str] = ()) -> Table:
        """Give a table these columns, keeping its identity, layout and policies.

        Columns match by name. New ones, and new members of structs, are NULL in old rows; absent
        ones are dropped; stored values are cast to a changed type. The columns in `emptied`
        hold nothing worth keeping, and become NULL in their new type.
        """

    def finish_altering(self, table: Table) -> None:
        """For a table that `is_half_altered`: give each column its name and values again."""

    def drop(self, name: TableName) -> None: ...

    def label(self, table: Table, labels: dict[str, str]) -> None:
        """Add to a table's labels, or change some."""

    def execute(self, statement: str, *, writes: TableName) -> None:
        """An INSERT, UPDATE or DELETE on the table `writes`, in the warehouse's dialect."""

    def keep(self, select: str) -> str:
        """Work out a query now, and return the name that later statements read its rows by."""

    def insert(self, table: Table, rows: Sequence[Sequence[Cell]]) -> None:
        """Add any number of rows, each with a value for every column."""

    def fill(self, table: Table, staged: Staged) -> None:
        """Make the staged rows the table's only rows, and use them up.

        Their columns match the table's by name and type. Others that they have are left out.
        """


class Warehouse(Protocol):
    """Methods are called inside a session. `sql` is a user's GoogleSQL; a `select` is bqfeed's
    own, in `dialect`, or in the embedded engine's where the method says so."""

    dialect: Dialect
    # How many bytes of files the embedded engine may have in temporary copies. None: no limit.
    scratch_bytes: int | None
    # Reading so many rows costs about as much as one more query.
    rows_worth_a_query: int
    # Whether others must wait while a session uses it.
    is_exclusive: bool

    @property
    def billed(self) -> int | None:
        """The bytes that its queries have been billed for so far. None where they are free."""

    def session(
        self,
        labels: Mapping[str, str] = ...,
        *,
        maximum_bytes_billed: int | None = None,
        deadline: float = ...,
    ) -> AbstractContextManager[object]:
        """Hold what the work needs, and remove what it staged. Sessions may nest.

        No waiting goes on past the `deadline`, which is by time.monotonic.
        """

    def only_read(self) -> None:
        """From now on, `query` and `estimate` refuse whatever would change a table or a file."""

    def interrupt(self) -> None:
        """From any thread: have the query in hand raise KeyboardInterrupt, if there is one."""

    def apart(self) -> AbstractContextManager[object]:
        """Outside any session: read the tables as they are now, and hold up no writer."""

    def open_ahead(self) -> None:
        """In a session that is about to need it: get ready, while the caller does other things."""

    def pause(self) -> None:
        """Let other processes use the warehouse until it is next needed. Nothing may be staged."""

    def purge(self) -> None:
        """Let no rows linger that were staged earlier, or that this session deletes."""

    def engine(self) -> Engine:
        """The embedded engine whose queries `stage` takes."""

    def locate(self, name: TableName) -> TableName:
        """The table's one full name, which every other method expects."""

    def table(self, name: TableName) -> Table | None: ...

    def tables(self, prefix: TableName) -> Sequence[Table]:
        """The dataset's tables whose names start so. Their fields and layout may be left out."""

    def view(self, name: TableName) -> View | None:
        """None unless the name is a view's."""

    def select(self, select: str) -> list[tuple[object, ...]]:
        """The rows of a small result of scalars, never from a cache."""

    def each_row(self, select: str) -> Iterator[tuple[object, ...]]:
        """As `select`, for a result of any size. Nothing else may be asked until it has ended."""

    def query(self, sql: str, parameters: Parameters, *, work: str = "") -> Rows:
        """Run a query or a script. The rows are its last statement's.

        `work` names the occasion, so that a worker that comes back does not start it again.
        """

    def estimate(self, sql: str, parameters: Parameters) -> Estimate:
        """Check a query without running it."""

    def expression(self, sql: str, fields: Sequence[Field], parameters: Parameters) -> str:
        """An expression over these unqualified columns, as it is written in `dialect`."""

    def stage(
        self,
        selects: Iterable[str],
        fields: Sequence[Field],
        *,
        fills: TableName | None = None,
        ordered: bool = False,
        size: int = 0,
        only_file: int | None = None,
        varied: Collection[str] = (),
    ) -> Staged:
        """Stage the rows of the embedded engine's queries, of which there is at least one.

        Each is run to its end before the next is asked for. `fills` names the table that they
        are likely to fill. With `ordered`, the result's `order` names an integer column.
        `size` is about how many bytes they are. `only_file` is their FILE, if all have the same.
        `varied` names text columns whose values seldom repeat.
        """

    def stage_select(self, select: str) -> Staged: ...

    def stage_query(
        self,
        sql: str,
        parameters: Parameters,
        *,
        work: str = "",
        fills: TableName | None = None,
        lazy: bool = False,
    ) -> Staged:
        """Stage a query's rows. It may follow statements such as CREATE TEMP FUNCTION.

        `lazy` rows are read once, keep the query's ORDER BY, and need not be worked out till then.
        `work` names the occasion, so that a worker that comes back can take up its running query.
        """

    def as_staged(self, table: Table) -> Staged | None:
        """A table that is to be unloaded as it is, if that needs no copy of it."""

    def stage_file(self, blob: Blob, format: FileFormat, fields: Sequence[Field]) -> Staged | None:
        """Have the warehouse read a file by itself, into exactly these fields.

        None if it cannot, or rejects the file. Raises Conflict if the file was overwritten.
        """

    def read(self, select: str) -> Rows:
        """Stream a result of any size, in its order."""

    def head(self, table: Table, count: int) -> Rows:
        """Some of an ordinary table's rows, at no cost."""

    def unload(
        self, staged: Staged, format: FileFormat, *, is_sharded: bool
    ) -> tuple[list[Blob], int]:
        """Write rows, in their order, to private files that are each whole; and count them.

        There is exactly one file unless `is_sharded`. `format.skip` asks for a header.
        """

    def glance(self, table: Table, fences: Collection[str]) -> Glance | None:
        """The counts at these fences, and then all of a table's rows; if that saves a job."""

    def fence(self, key: str) -> str:
        """A scalar expression for the count of commits under this key, to read with the ledger."""

    def transaction(self, fence: Fence | None = None) -> AbstractContextManager[Transaction]:
        """Raises Conflict, with no rows written, if the fence has moved on since it was seen."""
