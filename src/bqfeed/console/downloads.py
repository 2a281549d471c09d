"""A query's rows, as a file to download."""

import re
import shutil
import tempfile
from typing import IO

from bqfeed.ports import draft_path
from bqfeed.project import Project
from bqfeed.result import text_of, tuples
from bqfeed.spelling import csv_line

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def download(project: Project, sql: str, format: str) -> IO[bytes]:
    """All of it is written first, so that a slow browser does not keep the warehouse."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    with project.stream(sql) as rows:
        if format == "xlsx":
            from bqfeed.exporting.workbooks import write_workbook

            blob, _ = write_workbook(rows, True, project.store, draft_path())
            with project.store.open(blob) as workbook:
                shutil.copyfileobj(workbook, file)
            project.store.delete(blob.path)
        else:
            file.write(csv_line(_inert(field.name) for field in rows.fields).encode())
            file.writelines(csv_line(map(_inert, row)).encode() for row in tuples(rows))
    file.seek(0)
    return file


def _inert(value: object) -> str | None:
    """A spreadsheet would run text that starts like a formula, unless a quote comes before it."""
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"
    return None if value is None else text_of(value)
