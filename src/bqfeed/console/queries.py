"""What the SQL box accepts, and its rows as a file."""

import re
import shutil
import tempfile
from typing import IO

from bqfeed.errors import Error
from bqfeed.ports import draft_path
from bqfeed.project import Project
from bqfeed.result import text_of, tuples
from bqfeed.spelling import csv_line
from bqfeed.sqltext.words import words_of

_READING = re.compile(
    r"(\(|SELECT|WITH|FROM|DECLARE|SET|CREATE( OR REPLACE)? TEMP(ORARY)? FUNCTION)( |$)"
)
# In pipe syntax, a query can end by writing.
_PIPED_WRITE = re.compile(r"\| > (CREATE|INSERT|EXPORT)\b")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def check_reads_only(sql: str) -> None:
    """A guard against slips. What the console may do at all is set by its user's grants."""
    text = " ".join(word.keyword if word.keyword[:1] != "`" else "name" for word in words_of(sql))
    statements = [statement.strip() for statement in text.split(";") if statement.strip()]
    if not statements:
        raise Error("There is no query to run.", hint="Try SELECT * FROM and a table's name.")
    if _PIPED_WRITE.search(text) or not all(map(_READING.match, statements)):
        hint = "Start with SELECT or WITH. To change a table, use `bqfeed query` in a terminal."
        raise Error("The SQL box only reads.", hint=hint)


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
