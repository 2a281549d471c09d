"""What every way of fetching starts from, and ends with."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from bqfeed.connections.kind import Ask, Connection, ReadAgain
from bqfeed.errors import TransientError, reporting_system_errors
from bqfeed.patterns import Values
from bqfeed.run import Run
from bqfeed.spec.links import connect
from bqfeed.spec.models import Fetch
from bqfeed.spec.resolved import Step
from bqfeed.steps.kind import Job

T = TypeVar("T")
_TIME_TO_RECORD = 20


class Fetched(NamedTuple):
    # Differs whenever what it has landed does.
    version: str
    # How many files are new or changed.
    files: int = 0
    size: int | None = None
    rows: int | None = None
    remark: str = ""


class Errand:
    def __init__(self, run: Run, step: Step, job: Job | None) -> None:
        """A download that is made ahead of its plan has no job."""
        assert isinstance(step.options, Fetch) and step.link and step.path and step.remote
        self.run, self.step, self.job = run, step, job
        self.values: Values = job.values if job else {}
        self.is_asked = bool(job and job.is_asked)
        self.options, self.link, self.remote = step.options, step.link, step.remote
        self.landing = step.path.bind(self.values)
        # A little early, to leave time for recording how it ended.
        left = run.deadline - time.monotonic()
        self._last_moment = run.deadline - min(_TIME_TO_RECORD, left / 4)
        # Ctrl+C reaches only the main thread, which tells the others by this.
        self.is_stopped = False

    def ask(self, cursor: str = "") -> Ask:
        values = {**self.run.config.vars, **self.values} | ({"cursor": cursor} if cursor else {})
        return Ask(options=self.options, path=self.remote, values=values, persist=self.run.persist)

    def persist(self, work: Callable[[Connection], T]) -> T:
        """Do the work outside, with a new connection after each passing failure."""

        def once() -> T:
            seconds = self.options.timeout.total_seconds()
            with connect(self.link, self.run.config, seconds) as connection:
                while True:
                    with suppress(ReadAgain), reporting_system_errors(self.landing):
                        return work(connection)

        self.run.pause()
        return self.run.persist(once)

    @property
    def is_nearly_out_of_time(self) -> bool:
        return time.monotonic() > self._last_moment

    def in_time(self, pieces: Iterable[T]) -> Iterator[T]:
        for piece in pieces:
            if self.is_stopped:
                raise KeyboardInterrupt
            if self.is_nearly_out_of_time:
                hint = "Nothing of it has landed. Ask for less, or give the feed `runner: job`."
                error = TransientError(f"The fetch to {self.landing} ran out of time.", hint=hint)
                error.is_final = True
                raise error
            yield piece

    def as_file(self, batches: Iterable[Any]) -> Iterator[bytes]:
        """The bytes of what a connection's `fetch` gives."""
        if self.link.kind.lands == "jsonl":
            return (b"\n".join([*records, b""]) for records in self.in_time(batches) if records)
        from bqfeed.exporting.parquet import quick_parquet_bytes

        return quick_parquet_bytes(self.in_time(batches))
