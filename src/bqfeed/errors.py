"""Every failure that bqfeed reports. An exception's type says whether trying again can help."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bqfeed.masking import masked

if TYPE_CHECKING:
    from bqfeed.remedies import Hint

ONLY_READS = "The console only reads. To change a table, use `bqfeed query` in a terminal."
SYSTEM_HINTS = {
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Make room on the disk, then run it again."
    ),
    **dict.fromkeys(
        (errno.EACCES, errno.EPERM, errno.EROFS),
        "Give this user access to it and its folder, then run it again.",
    ),
}


class Error(Exception):
    """What went wrong, where, and what to do about it."""

    def __init__(self, message: str, *, location: str = "", hint: Hint = "") -> None:
        advice = [hint] if isinstance(hint, str) else hint
        self.message, self.location = masked(message), location
        self.hint = masked(" ".join(each for each in advice if each and isinstance(each, str)))
        self.remedies = tuple(each for each in advice if not isinstance(each, str))
        super().__init__(self.message)

    def __str__(self) -> str:
        text = f"{self.location}  {self.message}" if self.location else self.message
        return "\n  ".join(map(str, filter(None, (text, self.hint, *self.remedies))))


class ConfigError(Error):
    """The project, or the way that it was called, is wrong. No work was started."""


class InvalidProject(ConfigError):
    """Every problem that was found in feeds.yaml."""

    def __init__(self, problems: Sequence[Error]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = list(problems)


class DataError(Error):
    """Rows cannot be stored as they are. Their file is held until it or its step changes."""

    def __init__(self, message: str, *, path: str = "", line: int = 0, hint: Hint = "") -> None:
        location = f"{path}, line {line}" if line else path
        super().__init__(message, location=location, hint=hint)
        self.path = path
        self.line = line
        # The file's next few faults, each with its place.
        self.others: tuple[str, ...] = ()


class QueryError(Error):
    """The warehouse rejected a statement, for its text or for a value that it met."""

    @property
    def is_missing_object(self) -> bool:
        """Whether it is about a table, dataset or function that does not exist."""
        signs = ("not found", "does not match any table", "no table", "there is no function")
        return any(sign in self.message.lower() for sign in signs)


class TooManyPartitions(Error):
    """One statement cannot write them all. Fewer files at a time may pass."""


class TransientError(Error):
    """The same work may succeed if it is tried again."""

    def __init__(self, message: str, *, hint: str = "", wait: float = 0) -> None:
        super().__init__(message, hint=hint)
        self.wait = wait
        # Whether this run has tried enough.
        self.is_final = False


class Conflict(TransientError):
    """A table or file changed under the work, which must start again from a fresh look."""


class InUse(Error):
    """Another program has the warehouse's file open."""


class OutOfMemory(TransientError):
    """The embedded engine needs more than it was given."""


@contextmanager
def reporting_system_errors(path: object = "") -> Iterator[None]:
    """Raise the system's failures as bqfeed's. A failed write names no file, so `path` does."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        place = error.filename2 or error.filename or path
        message = f"{error.strerror or error}{f': {place}' if place else ''}."
        hint = SYSTEM_HINTS.get(error.errno or 0, "Put that right, then run it again.")
        raise Error(message, hint=hint) from error


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint that names the closest choice, or all of them if none is close."""
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word.casefold(), by_folded, n=1):
        return f'Closest match: "{by_folded[close[0]]}".'
    return f"Choose from: {', '.join(by_folded.values())}." if by_folded else ""
