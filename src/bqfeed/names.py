"""Paths and table names from feeds.yaml, filled with values that may come from a file's name."""

import re
from collections.abc import Iterable, Iterator

from bqfeed.errors import Error
from bqfeed.patterns import Pattern, Value, Values, Wildcard
from bqfeed.ports import PRIVATE, Blob, Store
from bqfeed.schema import TableName

# Files that a program is still writing, or keeps for itself.
_PASSED_OVER = re.compile(
    r"(^|/)(\.|~\$|_temporary/|_SUCCESS$|Thumbs\.db$|desktop\.ini$)"
    r"|(^|/)(_(delta_log|spark_metadata|symlink_format_manifest)/|_(started|committed)_\w+$)"
    r"|(^|/)_(common_)?metadata$|_\$folder\$$"
    r"|(\.(part|partial|filepart|tmp|crdownload|swp)|~|/)$",
    re.IGNORECASE,
)
_TABLE_PART = re.compile(r"[\w-]+")


def check_path(path: str) -> str:
    segments = path.split("/")
    if {"", ".", ".."} & set(segments) or segments[0] == PRIVATE or re.search(r"[\\\0]|://", path):
        hint = "Write it like landing/orders.csv: relative, with forward slashes and no dots alone."
        raise Error(f'"{path}" is not a path inside the project\'s storage.', hint=hint)
    return path


def fill_path(pattern: Pattern, values: Values) -> str:
    return check_path(str(pattern.bind(values)))


def fill_table(pattern: Pattern, values: Values, dataset: str) -> TableName:
    def checked(text: str) -> str:
        if not _TABLE_PART.fullmatch(text):
            hint = "A variable in a table's name may hold letters, digits, _ and - only."
            raise Error(f'"{text}" cannot be part of the table name {pattern}.', hint=hint)
        return text

    return TableName.parse(str(pattern.bind(values, checked)), dataset)


def table_pattern(name: str) -> Pattern:
    """For a name in SQL, where a last * stands for a series of tables."""
    return Pattern([name[:-1], Wildcard("*")] if name.endswith("*") else [name])


def split_table(pattern: Pattern, dataset: str) -> tuple[TableName, Pattern]:
    """The start that all matching tables share, and the pattern for the table's own name."""
    start = TableName.parse(pattern.prefix, dataset)
    return start, Pattern([start.table, *pattern.parts[1 if pattern.prefix else 0 :]])


def is_passed_over(path: str) -> bool:
    return bool(_PASSED_OVER.search(path))


def match_path(pattern: Pattern, path: str) -> dict[str, Value] | None:
    """Like `pattern.match`, but only a pattern that spells out a temporary name takes one."""
    values = pattern.match(path)
    if values is not None and is_passed_over(path):
        spelled = {found[0].strip("/").lower() for found in _PASSED_OVER.finditer(str(pattern))}
        if any(found[0].strip("/").lower() not in spelled for found in _PASSED_OVER.finditer(path)):
            return None
    return values


def matching_files(
    store: Store, pattern: Pattern, among: Iterable[str] | None = None
) -> Iterator[tuple[Blob, dict[str, Value]]]:
    """The files that match, with their variables. With `among`, nothing is listed."""
    if among is None and pattern.is_literal:
        among = [pattern.prefix]
    if among is None:
        blobs: Iterable[Blob | None] = store.list(pattern.prefix, deep=pattern.is_deep)
    else:
        blobs = (store.stat(path) for path in among if pattern.match(path) is not None)
    for blob in blobs:
        if blob and (values := match_path(pattern, blob.path)) is not None:
            yield blob, values


def may_hold_matches(pattern: Pattern, folder: str) -> bool:
    is_hidden = folder.rpartition("/")[2].startswith(".") and not pattern.prefix.startswith(folder)
    return not is_hidden and pattern.overlaps(Pattern([f"{folder}/", Wildcard("**")]))
