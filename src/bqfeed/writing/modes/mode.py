"""What every write mode says of itself, and what it is given to do its work."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from msgspec import Struct

from bqfeed.errors import Error, suggest
from bqfeed.headers import key_of
from bqfeed.ports import Staged, Warehouse
from bqfeed.schema import Field, Table, find
from bqfeed.writing.sources import Origin

if TYPE_CHECKING:
    from bqfeed.columns.inference import ColumnPlan
    from bqfeed.writing.edits import Edits
    from bqfeed.writing.target import Target

_KEY_LETTERS = 2


class Earlier(Struct, frozen=True):
    """An earlier version of a file or result of a query, whose rows are to go."""

    label: str
    rank: str = ""
    commit: int = 0
    path: str = ""
    span: Sequence[str] = ()


class Span(NamedTuple):
    """The least and the greatest of a file's partitions, or of its first key column, as text."""

    type: str
    low: str
    high: str

    def blurred(self) -> Span:
        """A text key may be a person's name, so the ledger gets only its start."""
        cut = _KEY_LETTERS if self.type == "STRING" else None
        return Span(self.type, self.low[:cut], self.high[:cut])


def comparable(type: str, text: str) -> Any:
    return Decimal(text) if type in ("INT64", "NUMERIC") else text


class Vacancy:
    """The partitions or keys that withdrawn files leave to other files."""

    def __init__(
        self,
        type: str,
        texts: Collection[str],
        *,
        are_all: bool = True,
        takes: Callable[[str, str], bool] = lambda rank, path: True,
    ) -> None:
        """With too many to name, `texts` are the least and the greatest.

        `takes` says whether a file is of a source that may fill them.
        """
        self.takes = takes
        self._type, self._are_all = type, are_all
        self._values = sorted(comparable(type, Span(type, t, t).blurred().low) for t in texts)

    def __bool__(self) -> bool:
        return bool(self._values)

    def meets(self, span: Sequence[str]) -> bool:
        """Whether a file with this span, as the ledger has it, may have some of them."""
        if not span or span[0] != self._type:
            return True
        low, high = (comparable(self._type, end) for end in span[1:])
        first = bisect_left(self._values, low)
        return first < len(self._values) and self._values[first if self._are_all else 0] <= high


class Change(Struct):
    plan: ColumnPlan
    # The plan's staged columns, and those that `Target.marks` names.
    staged: Staged
    earlier: Sequence[Earlier] = ()
    # Tells this loading of a file from others of the same path.
    commit: int = 0
    # The condition, in the warehouse's dialect, that marks a delete.
    is_delete: str = "FALSE"
    # Whether a delivery's rank is its path's alone, so that _source_file can stand for it.
    ranks_by_path: bool = False
    # By the number of each staged file. A query's rows have the number 0.
    origins: Mapping[int, Origin] = {}
    # The id of the step, and of all that write its table.
    writer: str = ""
    writers: Collection[str] = ()
    # Files that are to be as if they had never come; and the staged files that are there only
    # to put back what those overwrote.
    withdrawn: Sequence[Earlier] = ()
    helpers: Collection[int] = ()
    # The earlier versions of rewritten files, which stay.
    revised: Sequence[Earlier] = ()
    # The ranks of stored files that are to lose from now on.
    demoted: set[str] = set()
    # Whether it has been found that no key comes twice.
    has_distinct_keys: bool = False

    def name_of(self, key: str, option: str) -> str:
        for field in self.plan.fields:
            if key_of(field.name) == key_of(key):
                return field.name
        names = (field.name for field in self.plan.fields)
        raise Error(f'{option} names "{key}", which is not a column.', hint=suggest(key, names))


class Mode:
    """An instance makes one write."""

    # What a load does, with {} for its files and the table to follow.
    words: ClassVar[str]
    # A write leaves nothing of the one before; or the same write, twice, doubles its rows.
    overwrites: ClassVar[bool] = False
    accumulates: ClassVar[bool] = False
    # A first write whose keys are distinct makes the table just those rows.
    takes_distinct_keys: ClassVar[bool] = False
    # Files are written a whole delivery at a time; or stay where they are, and are one table.
    takes_deliveries: ClassVar[bool] = False
    reads_in_place: ClassVar[bool] = False
    # Rows are matched by key; and what earlier writes said of a key still counts.
    is_keyed: ClassVar[bool] = False
    keeps_log: ClassVar[bool] = False
    # Several sources may each keep their own rows.
    has_sources: ClassVar[bool] = False
    # Rows have valid_from and valid_to.
    has_periods: ClassVar[bool] = False
    # How the name of its side table starts, if it has one. Then each write has a rank.
    side: ClassVar[str] = ""

    def __init__(self, target: Target, change: Change, warehouse: Warehouse) -> None:
        self._target, self.change = target, change
        self._warehouse, self._dialect = warehouse, warehouse.dialect

    def spans(self) -> dict[int, Span]:
        """By the number of each staged file that has one."""
        return {}

    def vacancy(self) -> Vacancy:
        return Vacancy("", ())

    def rivals(self) -> list[tuple[int, Origin]]:
        """Each staged file that loses rows to a stored one only by its name, with that one."""
        return []

    def period_type(self) -> str:
        """Of valid_from and valid_to, if it has those."""
        raise NotImplementedError

    def side_fields(self) -> tuple[Field, ...]:
        return ()

    def run(self, edits: Edits, table: Table, side: Table | None) -> None:
        raise NotImplementedError

    def _shared(self, table: Table) -> dict[str, str]:
        """The quoted names of the staged columns that the table has, each as its own value."""
        fields = (field for field in self.change.staged.fields if find(table.fields, field.name))
        return {name: name for field in fields if (name := self._dialect.name(field.name))}
