"""One opened file, as the columns that it has and the ways to read them."""

from __future__ import annotations

import glob
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bqfeed.columns.own import LINE
from bqfeed.dialect import Dialect
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import Engine
from bqfeed.errors import DataError
from bqfeed.ports import FileFormat
from bqfeed.reading.contents import Contents
from bqfeed.remedies import Hint, adding
from bqfeed.schema import Field
from bqfeed.spec.models import Load

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_AS_LITERALS = 256 << 10
FAULTS_TOLD = 5
NOT_SHOWN = "(not shown)"


class Source(ABC):
    """Its queries give the fields as the columns c0, c1 and so on.

    There are three routes. The careful one reads through Python, knows each row's line, and
    has the last word on what a file holds. The quick one is the embedded engine's own reader,
    over many files at once. On the direct one, the warehouse reads the file by itself.
    """

    # The decimal mark that its numbers have, if the format says; and the one that is usual.
    decimal = "."
    usual_decimal = "."
    # What its positions count.
    unit = "line"
    # Whether a column may be left out merely because none of the rows has a value for it.
    is_sparse = False
    # Whether the careful route has its first rows sooner than the quick one.
    is_quicker_at_top = False

    def __init__(self, contents: Contents, options: Load) -> None:
        self.contents = contents
        self.options = options
        self.fields: tuple[Field, ...] = ()
        # Equal among files that one quick scan can read. None: it has no quick route.
        self.layout: Hashable = None
        # The bad rows that are left out, by line: why, and the row as it was written.
        self.rejected: dict[int, tuple[DataError, str]] = {}
        # Rows up to this line are in the table already.
        self.after_line = 0
        # The file that its fields were taken from, if their types are only a guess.
        self.model: Source | None = None

    @property
    def remark(self) -> str:
        """What its user should hear of how it was read."""
        return ""

    @abstractmethod
    def careful(self, engine: Engine) -> Iterator[str]:
        """Queries with the column LINE too. Each can be run until the next is asked for."""

    def twin(self, contents: Contents) -> Source | None:
        """A source for a file of the same format that starts alike, made with less work."""
        return None

    def on_disk(self) -> Path | None:
        return self.contents.on_disk(as_text=True)

    def quick(self, paths: Sequence[Path], strict: Collection[int]) -> str:
        """A query over files of this layout, with their positions in the column `file_index`.

        It may leave the spaces around the values of the columns in `strict`.
        """
        raise NotImplementedError

    def typed(self, types: Mapping[tuple[str, ...], str]) -> Source:
        """One whose quick route gives some of these scalars in their types already, if that saves
        time. Its query fails at a value that this might change."""
        return self

    def direct(self) -> tuple[FileFormat, tuple[Field, ...]] | None:
        """How the warehouse would read the file, and into which fields, if it can."""
        return None

    def give_up_direct(self) -> bool:
        """After the direct route has failed. False if `direct` has another way to try."""
        return True

    def in_place(self) -> FileFormat | None:
        """How an external table would read the file, if one can."""
        return direct[0] if (direct := self.direct()) else None

    def examine(self, engine: Engine) -> None:
        """Settle the fields from the whole file, once the direct route is given up."""
        return

    def from_direct(self, dialect: Dialect, table: str) -> str:
        """A query over what the warehouse read. It fails if the careful route might differ."""
        columns = (f"{dialect.name(field.name)} AS c{i}" for i, field in enumerate(self.fields))
        return f"SELECT {', '.join(columns)} FROM {table}"

    def reject(self, line: int, problem: DataError, raw: str = "") -> None:
        """Leave out a bad row. With too many, reading goes on only to find the next few."""
        self.rejected[line] = problem, raw
        self.layout = None
        if len(self.rejected) >= self.options.max_bad_records + FAULTS_TOLD:
            raise self.faults(are_all=False)

    @property
    def has_too_many_faults(self) -> bool:
        return len(self.rejected) > self.options.max_bad_records

    def faults(self, *, are_all: bool) -> DataError:
        """The first that is one too many, with those after it."""
        most = self.options.max_bad_records
        problems = [self.rejected[line][0] for line in sorted(self.rejected)]
        first, *others = problems[most : most + FAULTS_TOLD]
        advice = [f"The file has more than {most} bad rows." if most else "", first.hint]
        remedies = dict.fromkeys(each for problem in (first, *others) for each in problem.remedies)
        if are_all:
            label = "To load the other rows, and keep these in a table of rejects"
            remedies[adding(label, max_bad_records=len(problems))] = None
        error = self.error(first.message, [*advice, *remedies], first.line)
        error.others = tuple(f"And at {self.unit} {e.line:,}: {e.message}" for e in others)
        return error

    def shown(self, text: str) -> str:
        """A row's text for a message or a reject, unless it may hold what must not be stored."""
        return NOT_SHOWN if self.options.withholds else text

    def error(self, message: str, hint: Hint = "", line: int = 0) -> DataError:
        error = self.contents.error(message, hint, line)
        error.location = error.location.replace(", line ", f", {self.unit} ")
        return error

    def skips(self, line: int, raw: str) -> bool:
        """Whether to leave out a row. A rejected one's text is kept."""
        if line in self.rejected:
            self.rejected[line] = self.rejected[line][0], raw
            return True
        return line <= self.after_line

    def without_null_words(self, dialect: Dialect, text: str) -> str:
        if not (words := self.options.null_values):
            return text
        return f"CASE WHEN {text} NOT IN ({dialect.texts(words)}) THEN {text} END"


def views(engine: Engine, chunks: Iterable[pa.Table]) -> Iterator[str]:
    """A name for each chunk in turn."""
    for chunk in chunks:
        with engine.view(f"_bqfeed_chunk_{id(chunk)}", chunk) as name:
            yield name


def lent(
    engine: Engine, lines: list[int], texts: Mapping[str, list[str]], size: int
) -> Iterator[str]:
    """Gives, once, what stands after FROM for these columns and LINE. `size` is their text's."""
    if size <= _MOST_AS_LITERALS:
        # Importing Arrow takes more time and memory than reading a small file.
        columns = [f"unnest({DUCKDB.text_list(cells)}) AS {name}" for name, cells in texts.items()]
        yield f"(SELECT {', '.join(columns)}, unnest(CAST('{lines}' AS BIGINT[])) AS {LINE})"
        return
    import pyarrow as pa

    schema = pa.schema(dict.fromkeys(texts, pa.string()) | {LINE: pa.int64()})
    yield from views(engine, [pa.table([*texts.values(), lines], schema=schema)])


def path_list(paths: Sequence[Path]) -> str:
    return DUCKDB.text_list([glob.escape(os.fsencode(path).decode()) for path in paths])
