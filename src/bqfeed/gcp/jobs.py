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

from bqfeed.errors import TransientError
from bqfeed.gcp.clients import Google
from bqfeed.gcp.failures import failure, reporting
from bqfeed.gcp.tables import fields_of
from bqfeed.ports import Rows

# A page is parsed into Python objects many times its size.
_PAGE_ROWS = 5000

Job = bigquery.QueryJob | bigquery.LoadJob


def new_id() -> str:
    return f"bqfeed_{os.urandom(12).hex()}"


class Jobs:
    def __init__(self, google: Google) -> None:
        self._google = google
        self.billed = 0
        self.labels: Mapping[str, str] = {}
        self.maximum_bytes_billed: int | None = google.environment.maximum_bytes_billed

    def _labelled(self) -> dict[str, str]:
        return {
            f"bqfeed_{key}": re.sub(r"[^a-z0-9_-]", "_", text.lower())[:63]
            for key, text in self.labels.items()
        }

    def query(self, sql: str, job_id: str = "", **settings: Any) -> bigquery.QueryJob:
        config = bigquery.QueryJobConfig(labels=self._labelled(), use_query_cache=False, **settings)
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

    def rows(self, job: bigquery.QueryJob) -> list[tuple[Any, ...]]:
        with reporting("read a query's rows"):
            return [tuple(row) for row in job.result(job_retry=None, **self._google.patience)]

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
