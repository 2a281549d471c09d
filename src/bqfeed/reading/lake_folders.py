"""Folders as Spark and Hive write them."""

import re
from urllib.parse import unquote

from bqfeed.errors import DataError
from bqfeed.headers import clean
from bqfeed.ports import Store
from bqfeed.remedies import adding

_PARTITION = re.compile(r"([^\W\d]\w*)=([^/]*)")
_NULL = "__HIVE_DEFAULT_PARTITION__"
_PADDED = ("month", "day", "hour", "minute", "week")


def partition_values(path: str) -> dict[str, str | None]:
    """What the file's key=value folders say."""
    found = (_PARTITION.fullmatch(folder) for folder in path.split("/")[:-1] if "=" in folder)
    values: dict[str, str | None] = {}
    for key, text in (each.groups() for each in found if each):
        value = unquote(text)
        # Or month=09 would be text, and month=10 a number.
        value = (
            str(int(value)) if key.lower() in _PADDED and re.fullmatch("[0-9]{2}", value) else value
        )
        values[clean(key)] = None if value in (_NULL, "") else value
    return values


class Logs:
    """In these table formats a log says which files count, and the others stay in the folder."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._found: dict[str, bool] = {}

    def check(self, path: str) -> None:
        folders = path.split("/")[:-1]
        while folders and (_PARTITION.fullmatch(folders[-1]) or folders[-1] == "_change_data"):
            folders.pop()
        root = "".join(f"{folder}/" for folder in folders)
        logs = {"a Delta": f"{root}_delta_log/"}
        if folders[-1:] == ["data"]:
            logs["an Iceberg"] = f"{root.removesuffix('data/')}metadata/"
        for kind, prefix in logs.items():
            if prefix not in self._found:
                names = (blob.path for blob in self._store.list(prefix))
                self._found[prefix] = any(
                    re.search(r"(\d{20}|\.metadata)\.json$", n) for n in names
                )
            if self._found[prefix]:
                hint = (
                    "Its folder keeps the files of rows that were changed or deleted, too."
                    " Export the table to plain Parquet.",
                    adding(
                        "If rows are only ever added, and files never rewritten", format="parquet"
                    ),
                )
                raise DataError(
                    f"It is part of {kind} table, whose log bqfeed does not read.",
                    path=path,
                    hint=hint,
                )
