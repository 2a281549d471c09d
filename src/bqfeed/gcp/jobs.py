"""Starts BigQuery jobs under ids of our own, so that a lost reply never starts one twice."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
from google.api_core.exceptions import Conflict as AlreadyExists
from google.api_core.exceptions import Forbidden, GoogleAPICallError, NotFound
from google.cloud import bigquery

from bqfeed.errors import Error, TransientError
from bqfeed.gcp.clients import Google
from bqfeed.gcp.failures import failure, reporting
from bqfeed.gcp.tables import api_fields, fields_of
from bqfeed.ports import Rows
from bqfeed.schema import Table

# A page is parsed into Python objects many times its size.
_PAGE_ROWS = 5000

# How many earlier jobs for the same work are looked at before one is started under a fresh id.
_ATTEMPTS = 20

Job = bigquery.QueryJob | bigquery.LoadJob | bigquery.ExtractJob


def new_id() -> str:
    return f"bqfeed_{os.urandom(12).hex()}"


class Jobs:
    def __init__(self, google: Google) -> None:
        self._google = google
        self.billed = 0
        self.is_interrupted = False
        self.labels: Mapping[str, str] = {}
        self.maximum_bytes_billed: int | None = google.environment.maximum_bytes_billed
        # For bqfeed's own statements, once a user's expression in them may name a table.
        self.default_dataset: str | None = None
        # Texts that any statement may name as parameters.
        self.texts: dict[str, str] = {}

    @property
    def has_time(self) -> bool:
        return self._google.seconds_left > 2

    def _labelled(self) -> dict[str, str]:
        return {
            f"bqfeed_{key}": re.sub(r"[^a-z0-9_-]", "_", text.lower())[:63]
            for key, text in self.labels.items()
        }

    def query(self, sql: str, job_id: str = "", **settings: Any) -> bigquery.QueryJob:
        texts = ((name, text) for name, text in list(self.texts.items()) if f"@{name}" in sql)
        parameters = [bigquery.ScalarQueryParameter(name, "STRING", text) for name, text in texts]
        own = {"query_parameters": parameters, "default_dataset": self.default_dataset}
        given = {name: value for name, value in (own | settings).items() if value}
        config = bigquery.QueryJobConfig(labels=self._labelled(), use_query_cache=False, **given)
        if self.maximum_bytes_billed:
            config.maximum_bytes_billed = int(self.maximum_bytes_billed)

        def start(job_id: str) -> bigquery.QueryJob:
            return self._google.bigquery.query(
                sql, config, job_id, job_retry=None, **self._google.patience
            )

        if config.dry_run:
            with reporting("run a query"):
                return start(new_id())
        job = self._run(job_id or new_id(), start, "run a query")
        assert isinstance(job, bigquery.QueryJob)
        self.billed += job.total_bytes_billed or 0
        return job

    def load(self, address: str, table: str, job_id: str, **settings: Any) -> None:
        config = bigquery.LoadJobConfig(labels=self._labelled(), **settings)
        client = self._google.bigquery
        self._run(
            job_id,
            lambda job_id: client.load_table_from_uri(
                address, table, job_id, job_config=config, **self._google.patience
            ),
            f"load {address}",
        )

    def extract(self, table: str, address: str, **settings: Any) -> None:
        config = bigquery.ExtractJobConfig(labels=self._labelled(), **settings)  # type: ignore[no-untyped-call]
        client, patience = self._google.bigquery, self._google.patience
        self._run(
            new_id(),
            lambda job_id: client.extract_table(
                table, address, job_id, job_config=config, **patience
            ),
            f"export {table}",
        )

    def id_for(self, work: str, is_usable: Callable[[str], bool] = lambda job_id: True) -> str:
        """The id under which this work is running, has been done, or is to be started.

        `is_usable` says whether what a finished job left is still there.
        """
        for attempt in range(_ATTEMPTS if work else 0):
            job_id = f"bqfeed_{work}_{attempt}"
            try:
                job = self.find(job_id)
            except Error as error:
                if isinstance(error.__cause__, Forbidden):  # jobUser reads only its own jobs
                    continue
                raise
            if job is None or job.state != "DONE" or (not job.error_result and is_usable(job_id)):
                return job_id
        return new_id()

    def all_rows(self, table: Table, most: int) -> list[tuple[Any, ...]] | None:
        """By one request of tabledata.list, which is no job. None if there are more."""
        schema = [bigquery.SchemaField.from_api_repr(field) for field in api_fields(table.fields)]
        with reporting(f"read {table.name}"):
            client, patience = self._google.bigquery, self._google.patience
            result = client.list_rows(str(table.name), schema, page_size=most, **patience)
            # Two pages could be of two versions of the table.
            rows = [tuple(row) for row in next(iter(result.pages), ())]
            return None if result.next_page_token else rows

    def rows(self, job: bigquery.QueryJob) -> Iterator[tuple[Any, ...]]:
        with reporting("read a query's rows"):
            result = job.result(page_size=_PAGE_ROWS, job_retry=None, **self._google.patience)
            yield from map(tuple, result)

    def stream(self, job: bigquery.QueryJob) -> Rows:
        with reporting("read a query's rows"):
            return self._paged(
                job.result(page_size=_PAGE_ROWS, job_retry=None, **self._google.patience)
            )

    def listed(self, table: str, count: int) -> Rows:
        """tabledata.list, which is no query and is not billed."""
        with reporting(f"read {table}"):
            client, patience = self._google.bigquery, self._google.patience
            return self._paged(
                client.list_rows(table, max_results=count, page_size=_PAGE_ROWS, **patience)
            )

    def _paged(self, result: Any) -> Rows:
        def batches() -> Iterator[pa.RecordBatch]:
            with reporting("read a query's rows"):
                yield from result.to_arrow_iterable() if result.schema else ()

        return Rows(fields_of(result.schema), batches())

    def find(self, job_id: str) -> Job | None:
        with reporting("look up a job"), suppress(NotFound):
            job: Any = self._google.bigquery.get_job(job_id, **self._google.patience)
            return job  # type: ignore[no-any-return]
        return None

    def _run(self, job_id: str, start: Callable[[str], Job], action: str) -> Job:
        with reporting(action):
            try:
                job = start(job_id)
            except GoogleAPICallError as error:
                # An earlier request, whose reply was lost, or another worker may have started it.
                found = None if isinstance(error, Forbidden) else self.find(job_id)
                if found is None and isinstance(error, AlreadyExists):
                    raise TransientError(
                        f"The job {job_id} exists, but cannot be read yet."
                    ) from error
                if found is None:
                    raise
                job = found
            pause = 0.02
            while job.state != "DONE":
                if self.is_interrupted:
                    job.cancel(**self._google.patience)
                    raise KeyboardInterrupt
                if self._google.seconds_left < pause:
                    raise TransientError(
                        f"The job {job_id} is still running at the deadline.",
                        hint="The next run picks it up.",
                    )
                time.sleep(pause)
                pause = min(pause * 1.5, 2)
                job.reload(**self._google.patience)
        if result := job.error_result:
            raise failure(action, 0, result.get("reason", ""), result.get("message", ""))
        return job
