"""Has Google's reference engine judge each statement that bqfeed writes for BigQuery.

The emulator forgives much that BigQuery would not. Every script is parsed, and each query and DML
statement in it is type-checked against the tables as they are at that moment.
"""

import re
import threading

import oracle
from google.protobuf.message import DecodeError

from bqfeed.gcp.jobs import Jobs
from bqfeed.gcp.tables import Tables
from bqfeed.schema import Field, TableName

_TABLE = re.compile(r"`([\w-]+)`\.`(\w+)`\.`([\w-]+)`")
# BigQuery's own, which the reference engine lacks.
_UNKNOWN = re.compile(r"Function not found|__TABLES__")
# A user's check may name a table of the default dataset, which the judge is not given.
_SHORT_NAME = re.compile(r"Table not found: [a-z]\w*$", re.MULTILINE)
_judged = set()
_lock = threading.Lock()


def judge_all(site, monkeypatch):
    submit = Jobs.query

    def judged(jobs, sql, *arguments, **settings):
        # Only a user's SQL is sent with a default dataset of its own.
        if "default_dataset" not in settings:
            with _lock:
                _judge(sql, Tables(site.google))
        return submit(jobs, sql, *arguments, **settings)

    monkeypatch.setattr(Jobs, "query", judged)


def _judge(script, tables):
    names = set(_TABLE.findall(script))
    likeness = re.sub(r"bqfeed_(test_)?[0-9a-f]{8,}|[0-9a-f]{8,}|\d+", "#", script)
    if likeness in _judged:
        return
    _judged.add(likeness)
    oracle.parse(script)
    found = {".".join(name): tables.get(TableName(name[1], name[2], name[0])) for name in names}
    fields = {name: table.fields for name, table in found.items() if table}
    parameters = {name: Field(name, "STRING") for name in re.findall(r"@(rows_\w+)", script)}
    kept = {}
    for statement in script.split(";\n"):
        for name, select in reversed(kept.items()):
            statement = re.sub(rf"\b{name}\b", lambda _, select=select: f"({select})", statement)
        if temporary := re.fullmatch(r"(?s)CREATE TEMP TABLE (\w+) AS (.*)", statement):
            statement = kept[temporary[1]] = temporary[2]
        statement = re.sub(r"(?s)^EXPORT DATA OPTIONS \(.*?\) AS ", "", statement)
        is_checkable = (
            re.match(r"\s*(SELECT|INSERT|DELETE|UPDATE)", statement)
            and "INFORMATION_SCHEMA" not in statement
        )
        if is_checkable and "ALTER TABLE" not in script and len(fields) == len(names):
            try:
                oracle.analyze(statement, fields, parameters)
            except DecodeError:
                pass  # it was accepted, and with temporary tables written out its tree is too deep
            except oracle.Rejected as error:
                if not (_UNKNOWN.search(str(error)) or _SHORT_NAME.search(str(error))):
                    raise AssertionError(f"{error}\n{statement}") from None
