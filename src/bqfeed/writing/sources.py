"""Where several files or results cover one partition: which are versions, and which sources.

A later version replaces an earlier one. Each source replaces only its own rows.
"""

import datetime as dt

from msgspec import Struct

from bqfeed.ranks import has_digit, is_of_query, text_in, undated
from bqfeed.spec.models import Load
from bqfeed.spec.resolved import Feed, Step


class Origin(Struct, frozen=True):
    """A file, or a result of a query."""

    rank: str
    # The id of its step.
    writer: str = ""
    path: str = ""
    # What its rows hold in _source_file or _source_run, if anything.
    label: str = ""
    # The time that it describes; and whether it is only read again, so that it has one already.
    time: dt.date | None = None
    is_read_again: bool = False


class Sources:
    def __init__(self, step: Step, feed: Feed, *, is_one_of_several: bool) -> None:
        """`is_one_of_several` says that this query's values, or other steps, are sources."""
        options, self._files = step.options, step.files
        self._choice = options.files if isinstance(options, Load) else None
        variables = step.files.variables if step.files else []
        texts = {variable.name for variable in variables if not variable.format}
        texts &= {variable.name for variable in feed.matched}
        texts -= step.table.names if step.table else set()
        self._is_named = bool(texts) and self._choice != "latest"
        self._are_columns = texts <= {*getattr(options, "path_columns", ())}
        # A marker's numbered folders, such as batch_7, follow one another.
        is_undated = len(texts) == len(variables)
        self._are_batches = is_undated and not (step.takes_trigger or self._are_columns)
        self._is_by_step = is_one_of_several and self._choice == "all"
        self.are_several = (
            self._is_named or self._is_by_step or (is_one_of_several and not step.files)
        )

    def _name(self, origin: Origin) -> str:
        text = text_in(origin.rank)
        if is_of_query(origin.rank):
            return text
        is_batch = self._are_batches and has_digit(text)
        return undated(text) if self._is_named and text != origin.path and not is_batch else ""

    def of(self, origin: Origin) -> str:
        """Empty if nothing tells it from other sources."""
        return (f"{origin.writer}\t" if self._is_by_step else "") + self._name(origin)

    def read_two_ways(self, one: Origin, other: Origin) -> bool:
        """Whether two files in one partition may as well be versions as sources."""
        if self._choice or not self._files or is_of_query(one.rank) or is_of_query(other.rank):
            return False
        if one.writer != other.writer:
            return True
        names = self._name(one), self._name(other)
        if names[0] != names[1]:
            return not (all(names) and (self._are_columns or not has_digit("".join(names))))
        is_by_path = text_in(one.rank) == one.path and not self._files.is_literal
        return is_by_path and undated(one.path) != undated(other.path or text_in(other.rank))
