"""The `fetch` step: whatever is outside becomes files, each published whole."""

from msgspec.structs import replace

from bqfeed.errors import Error
from bqfeed.run import Run
from bqfeed.spec.resolved import Step
from bqfeed.steps.fetch.errand import Errand, Fetched
from bqfeed.steps.kind import Job, Kind


class FetchStep(Kind):
    def __init__(self, run: Run, step: Step) -> None:
        super().__init__(run, step)
        # How a fetch ended that was made ahead of its plan.
        self._ahead: Fetched | Error | None = None

    @staticmethod
    def words(step: Step) -> str:
        """The address is left out, since it may hold a key."""
        assert step.link
        if step.link.name:
            return f"Fetches from {step.link.name} to {step.path}"
        return f"Downloads a file to {step.path}"

    def look_ahead(self) -> bool:
        try:
            self._ahead = self._fetch(None)
        except Error as error:
            self._ahead = error
        return isinstance(self._ahead, Fetched) and not self._ahead.files

    def tell_unchanged(self) -> None:
        assert isinstance(self._ahead, Fetched)
        fetched, self._ahead = self._ahead, None
        self.run.tell(self.step, "unchanged", target=str(self.step.path), bytes=fetched.size)

    def perform(self, job: Job) -> None:
        run, ahead, self._ahead = self.run, self._ahead, None
        if isinstance(ahead, Error):
            raise ahead
        fetched = ahead or self._fetch(job)
        job.plan.recall()
        is_known = any(each.facts.label == fetched.version for each in job.plan.earlier(job.work))
        commit = 0 if is_known else run.ledger.next_commit()
        records = job.records(
            commit=commit, size=fetched.size or 0, label=fetched.version, rows=fetched.rows or 0
        )
        records = records if fetched.files else [replace(r, step="") for r in records]
        # Only a file that others write over needs its record at once. The rest go with the load's.
        (run.ledger.add if self.step.fetches == "file" else run.ledger.defer)(records)
        job.tell(
            "done" if fetched.files else "unchanged",
            bytes=fetched.size,
            rows=fetched.rows,
            files=fetched.files if self.step.fetches == "files" else 0,
            reason=fetched.remark,
        )

    def _fetch(self, job: Job | None) -> Fetched:
        # Each is imported only when it is needed, with its libraries.
        if self.step.fetches == "files":
            from bqfeed.steps.fetch.mirror import fetch
        elif self.step.fetches == "series":
            from bqfeed.steps.fetch.series import fetch
        else:
            from bqfeed.steps.fetch.download import fetch
        # A file that is about to be written over may be all that shows a slot to be loaded.
        if self.step.fetches != "series":
            self.run.ledger.flush()
        return fetch(Errand(self.run, self.step, job))


KIND = FetchStep
