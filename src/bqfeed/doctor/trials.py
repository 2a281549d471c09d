"""Tries on the user's own project what bqfeed relies on and no emulator can show.

All is done in scratch datasets, which go at the end. The queries bill under 1 GB in all.
"""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

from msgspec.structs import replace

from bqfeed.doctor.findings import Complaint, Diagnosis, diagnose
from bqfeed.errors import Conflict, Error
from bqfeed.gcp.clients import Google
from bqfeed.gcp.failures import reporting
from bqfeed.gcp.jobs import Jobs
from bqfeed.gcp.store import BucketStore
from bqfeed.gcp.unload import by_export
from bqfeed.gcp.warehouse import BigQueryWarehouse
from bqfeed.ports import Fence, FileFormat, draft_path
from bqfeed.schema import Field, Table, TableName
from bqfeed.spec.models import Environment

_RIVALS = 3
_LONG_NUMBER = "12345678901234567891"
_TELL_US = "Do not rely on this until bqfeed is mended, and please report it."


class Trials:
    def __init__(self, environment: Environment) -> None:
        self._dataset = f"bqfeed_doctor_{os.urandom(4).hex()}"
        self._environment = replace(environment, state_dataset=self._dataset)
        self._google = Google(self._environment)
        self._store = BucketStore(self._google)
        self._warehouse = self._connect()

    def _connect(self) -> BigQueryWarehouse:
        google = Google(self._environment)
        return BigQueryWarehouse(google, BucketStore(google), self._dataset)

    def diagnoses(self) -> Iterator[Diagnosis]:
        trials = {
            "of rival commits, one gets through, and is seen at once": self._fence,
            "a column keeps its values in a new type": self._retyping,
            "a large JSON file keeps a long number's digits": self._long_numbers,
            "a large CSV file can be loaded as whole lines": self._lines,
            "a large JSON export has values, not quoted text": self._json_export,
            "a dataset's tables can be listed by a query": self._listing,
            "a new label does not count as a write": self._label,
        }
        try:
            with self._warehouse.session({"step": "doctor"}):
                yield from (diagnose(subject, trial) for subject, trial in trials.items())
        finally:
            for name in (self._dataset, f"{self._dataset}_staging"):
                with suppress(Error), reporting(f"remove the dataset {name}"):
                    self._google.bigquery.delete_dataset(
                        name, delete_contents=True, not_found_ok=True
                    )

    def _table(self, name: str, *numbers: int) -> Table:
        with self._warehouse.transaction() as transaction:
            full = TableName(self._dataset, name, self._environment.project)
            table = transaction.create(Table(full, (Field("id", "INT64"), Field("n", "INT64"))))
            transaction.insert(table, [(n, n) for n in numbers]) if numbers else None
        return table

    def _values(self, table: Table) -> list[object]:
        rows = self._warehouse.select(f"SELECT n FROM {self._warehouse.dialect.table(table.name)}")
        return [value for (value,) in rows]

    def _fence(self) -> Complaint:
        table, start = self._table("race"), Barrier(_RIVALS)
        self._warehouse.fence("race")

        def commit(number: int) -> bool:
            warehouse = self._connect()
            start.wait()
            with suppress(Conflict), warehouse.session():
                with warehouse.transaction(Fence("race", 0)) as transaction:
                    transaction.insert(table, [(number, number)])
                return True
            return False

        with ThreadPoolExecutor(_RIVALS) as pool:
            winners = sum(pool.map(commit, range(_RIVALS)))
        # BigQuery may cancel all of them. Alone, one must get through, and the next must not.
        start = Barrier(1)
        winners += commit(_RIVALS)
        glance = self._warehouse.glance(table, ["race"])
        winners += commit(_RIVALS + 1)
        if (winners, stored := len(self._values(table))) != (1, 1):
            return f"{winners} got through, and left {stored} rows.", _TELL_US
        if not glance or (glance.commits["race"], len(glance.rows)) != (1, 1):
            return "A commit was not seen by the next reading of its tables.", _TELL_US
        return None

    def _retyping(self) -> Complaint:
        table = self._table("retyped", 7)
        with self._warehouse.transaction() as transaction:
            transaction.alter(table, [Field("id", "INT64"), Field("n", "STRING")])
        return _unless(self._values(table), ["7"])

    def _loaded(self, content: str, format: FileFormat) -> list[object]:
        blob = self._store.put(draft_path(), [content.encode()])
        try:
            staged = self._warehouse.stage_file(blob, format, [Field("n", "STRING")])
        finally:
            self._store.delete(blob.path)
        select = f"SELECT n FROM {staged.sql} WHERE n != '' ORDER BY n" if staged else ""
        return [value for (value,) in self._warehouse.select(select)] if select else []

    def _long_numbers(self) -> Complaint:
        return _unless(
            self._loaded(f'{{"n": {_LONG_NUMBER}}}\n', FileFormat("jsonl")), [_LONG_NUMBER]
        )

    def _lines(self) -> Complaint:
        lines = ['"a, b" ,c ', 'd,6" nail']
        content = "".join(f"{line}\r\n" for line in ("header", lines[0], "", lines[1]))
        return _unless(self._loaded(content, FileFormat("csv", "\x01", 1, quote="")), lines)

    def _json_export(self) -> Complaint:
        staged, store = self._warehouse.stage_query("SELECT 1 AS n, 'a' AS s", {}), self._store
        jobs, format = Jobs(self._google), FileFormat("jsonl")
        (blob,) = by_export(self._warehouse, jobs, store, staged, format, is_sharded=False)
        try:
            with store.open(blob) as file:
                return _unless(json.load(file), {"n": 1, "s": "a"})
        finally:
            store.delete(blob.path)

    def _listing(self) -> Complaint:
        table = self._table("listed", 1)
        return _unless([each.rows for each in self._warehouse.tables_by_query(table.name)], [1])

    def _label(self) -> Complaint:
        table = self._table("labelled")
        with self._warehouse.transaction() as transaction:
            transaction.label(table, {"tried": "yes"})
        if (after := self._warehouse.table(table.name)) and after.modified != table.modified:
            detail = "It moves the table's time, so it sets off a `table` trigger."
            return detail, "Expect a report to be made again after its table gets a label."
        return None


def _unless(found: object, expected: object) -> Complaint:
    return None if found == expected else (f"Expected {expected}, and got {found}.", _TELL_US)
