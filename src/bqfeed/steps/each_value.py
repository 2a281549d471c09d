"""Runs a step other than `load` once for each distinct value of the variables that it uses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.dialect import Dialect
from bqfeed.digest import fingerprint
from bqfeed.errors import Conflict, DataError, Error, OutOfMemory, TransientError
from bqfeed.ledger import Detail, Record, Scope, Snapshot
from bqfeed.names import fill_path, fill_table, split_table
from bqfeed.patterns import Values, rank
from bqfeed.report import Outcome, Problem
from bqfeed.run import Run
from bqfeed.schema import Field, TableName
from bqfeed.spec.models import Checked, Fetch, Writes
from bqfeed.spec.resolved import Step
from bqfeed.sqltext.words import names_in
from bqfeed.triggers.cause import Cause, Wave, stamp_of
from bqfeed.writing.target import Target, fence_key, is_valid


class Job(Struct):
    """The step's work for one value of its variables."""

    run: Run
    step: Step
    values: Values
    causes: list[Cause]
    # The table or path, or "" for a script.
    destination: str = ""
    table: TableName | None = None
    # Read under the fence, just before the work.
    snapshot: Snapshot | None = None
    target: Target | None = None

    @property
    def spelled(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.values.items()}

    @property
    def latest_item(self) -> str:
        return f"latest:{self.destination}"

    @property
    def repeat_item(self) -> str:
        """Names these values of an appending query. With no variables, each slot is its own."""
        slots = [cause.item for cause in self.causes if cause.kind == "slot" and not self.values]
        return f"values:{fingerprint(self.destination, self.step.trigger, self.spelled, slots)}"

    @property
    def occasion(self) -> str:
        """The same for every worker that takes up this job from the same state."""
        causes = [
            (cause.item, cause.stamp, cause.commit, cause.is_forced and self.run.id)
            for cause in self.causes
        ]
        return fingerprint(self.step.key, causes, self.snapshot and self.snapshot.fence)

    def records(self, outcome: str, rows: int = 0, **facts: Any) -> list[Record]:
        facts = {"identity": self.target.identity if self.target else ""} | facts
        detail = Detail(
            context=self.step.definition, destination=self.destination, values=self.spelled, **facts
        )
        step, records = self.step, []
        for cause in self.causes:
            version = cause.blob.version if cause.blob else ""
            own = replace(detail, stamp=cause.stamp, commit=cause.commit, version=version)
            records.append(
                self.run.record(step, step.key, cause.item, cause.kind, outcome, own, rows)
            )
        if outcome == "done" and overwrites(self.step):
            note = {"rank": rank(self.values), "item": self.causes[-1].item}
            detail = Detail(identity=detail.identity, note=note)
            records.append(Record(step.key, self.latest_item, "note", "done", detail=detail))
        return records

    def check(self, rows: str, fields: Sequence[Field], count: int) -> None:
        """Raise if these rows, which stand after FROM, fail the step's `checks`."""
        from bqfeed.writing.checks import failed_checks

        run, options = self.run, self.step.options
        assert isinstance(options, Checked) and options.checks
        parameters = run.parameters(self.values)
        if failures := failed_checks(
            options.checks, rows, fields, run.warehouse, parameters, counts={0: count}
        ):
            raise Error(failures[0], hint=f"{self.destination} is left as it was.")

    def tell(self, outcome: Outcome = "done", **facts: Any) -> None:
        self.run.tell(self.step, outcome, target=self.destination, values=self.spelled, **facts)


def overwrites(step: Step) -> bool:
    options = step.options
    return bool(step.path) or (
        isinstance(options, Writes) and bool(options.table) and options.write_mode == "replace"
    )


def source_query(step: Step, values: Values, dataset: str) -> str:
    """The step's query, or one for all of its `from` table."""
    if not step.source_table:
        return step.sql
    return f"SELECT * FROM {Dialect().table(fill_table(step.source_table, values, dataset))}"


def standing_scope(run: Run, step: Step) -> Scope:
    """What the step will ask of the ledger, whatever its causes."""
    is_fixed = overwrites(step) and (step.path or step.tables[0]).is_literal
    return Scope.of(_job(run, step, {}, []).latest_item) if is_fixed else Scope()


def identities(run: Run, step: Step, names: Iterable[TableName]) -> dict[TableName, str]:
    """Of those of the step's tables that exist."""
    wanted = set(names)
    if len(wanted) > 3:
        start = run.warehouse.locate(split_table(step.tables[0], run.config.dataset)[0])
        return {table.name: table.identity for table in run.warehouse.tables(start)}
    return {name: table.identity for name in wanted if (table := run.warehouse.table(name))}


def _job(run: Run, step: Step, values: Values, causes: list[Cause]) -> Job:
    job = Job(run, step, values, causes)
    if step.path:
        job.destination = fill_path(step.path, values)
    elif getattr(step.options, "table", ""):
        job.table = run.warehouse.locate(fill_table(step.tables[0], values, run.config.dataset))
        job.destination = str(job.table)
    return job


class EachValue:
    def __init__(self, run: Run, step: Step, perform: Callable[[Job], None]) -> None:
        """`perform` does a job, and records and tells that."""
        self._run, self._step, self._perform = run, step, perform
        sources = step.sql, step.source_table or "", step.expressions, *step.joined.values()
        self._reads = names_in(" ".join(map(str, sources)))
        self._through: list[Cause] = []

    def __call__(self, wave: Wave) -> list[Cause]:
        """Returns the causes for which the step is now done."""
        run, step = self._run, self._step
        is_unrecorded = isinstance(step.options, Fetch) and all(
            cause.is_new for cause in wave.causes
        )
        snapshot = Snapshot(Scope(), (), None) if is_unrecorded else run.ledger.recall(wave.scope)
        jobs, refused = self._jobs(wave.causes, snapshot)
        existing = identities(run, step, (job.table for job in jobs if job.table))
        for job, error in refused:
            if self._keep_pending(job, snapshot, ""):
                self._fail(job, error, snapshot)
        jobs = [
            job
            for job in jobs
            if self._keep_pending(job, snapshot, existing.get(job.table, "") if job.table else "")
        ]
        greatest = {job.destination: job for job in jobs}
        for job in jobs:
            if run.is_dry:
                job.tell("pending", parameters=job.values)
            elif overwrites(step) and greatest[job.destination] is not job:
                self._supersede(job)
            else:
                self._work(job, snapshot if is_unrecorded else None)
        return self._through

    def _jobs(
        self, causes: list[Cause], snapshot: Snapshot
    ) -> tuple[list[Job], list[tuple[Job, Error]]]:
        """From the least values to the greatest; and those whose values make no destination."""
        run, step = self._run, self._step
        groups: dict[tuple[Any, ...], list[Cause]] = {}
        for cause in causes:
            if cause.blob and not cause.stamp:
                record = snapshot.latest.get((step.key, cause.item))
                cause = replace(cause, stamp=stamp_of(cause.blob, record, run.store))
            groups.setdefault(tuple(cause.values[name] for name in step.uses), []).append(cause)
        jobs, refused = [], []
        for key, group in groups.items():
            values = dict(zip(step.uses, key, strict=True))
            try:
                jobs.append(_job(run, step, values, group))
            except Error as error:
                refused.append((Job(run, step, values, group), error))
        return sorted(jobs, key=lambda job: rank(job.values)), refused

    def _keep_pending(self, job: Job, snapshot: Snapshot, identity: str) -> bool:
        """Leave in the job only the causes that are pending, and say whether any is."""
        run, step, pending = self._run, self._step, []
        for cause in job.causes:
            record = snapshot.latest.get((step.key, cause.item))
            is_current = (
                record
                and is_valid(record, identity)
                and record.detail.stamp == cause.stamp
                and record.detail.commit >= cause.commit
            )
            if not (record and is_current) or (cause.is_forced and record.run != run.id):
                pending.append(cause)
            elif record.outcome not in ("held", "failed"):
                self._let_through(
                    job,
                    [cause],
                    is_overtaken=record.outcome == "superseded"
                    or self._is_overtaken(job, snapshot),
                )
            elif run.tries_again(record, step.definition):
                pending.append(cause)
            else:
                run.leave(record)
        job.causes = pending
        return bool(pending)

    def _is_overtaken(self, job: Job, snapshot: Snapshot) -> bool:
        note = snapshot.latest.get((self._step.key, job.latest_item))
        return note is not None and note.detail.note["rank"] > rank(job.values)

    def _let_through(
        self, job: Job, causes: Iterable[Cause], *, is_overtaken: bool = False
    ) -> None:
        lost = (
            {job.table.table.lower()}
            if is_overtaken and job.table and overwrites(self._step)
            else set()
        )
        self._through += (replace(cause, overtaken=cause.overtaken | lost) for cause in causes)

    def _supersede(self, job: Job) -> None:
        self._run.ledger.add(job.records("superseded"))
        job.tell("superseded")
        self._let_through(job, job.causes, is_overtaken=True)

    def _work(self, job: Job, known: Snapshot | None) -> None:
        run, step = self._run, self._step
        run.start_step()
        snapshot = known
        try:
            with run.warehouse.session():
                snapshot = job.snapshot = known or self._claim(job)
                if not (
                    known
                    or self._keep_pending(job, snapshot, job.target.identity if job.target else "")
                ):
                    return None
                # A table that holds a later delivery cannot answer for this one.
                if self._is_overtaken(job, snapshot) or all(
                    cause.overtaken & self._reads for cause in job.causes
                ):
                    return self._supersede(job)
                self._perform(job)
            self._let_through(job, job.causes)
        except Error as error:
            # A download has had its tries. Other transient failures start the feed again.
            if isinstance(error, Conflict | OutOfMemory) or (
                isinstance(error, TransientError) and not isinstance(step.options, Fetch)
            ):
                raise
            self._fail(job, error, snapshot)

    def _claim(self, job: Job) -> Snapshot:
        run = self._run
        scope = Scope.of(job.latest_item, job.repeat_item, *(cause.item for cause in job.causes))
        if job.table:
            job.target = Target(job.table, self._step, scope, run.warehouse, run.ledger)
            return job.target.snapshot
        is_shared = self._step.options.kind == "export"
        return run.ledger.read(scope, fence_key(job.destination) if is_shared else "")

    def _fail(self, job: Job, error: Error, snapshot: Snapshot | None) -> None:
        run, step = self._run, self._step
        problem = Problem.of(error, step.location)
        if run.is_dry:
            return job.tell("failed", problems=[problem])
        outcome: Outcome = "held" if isinstance(error, DataError) else "failed"
        records: Mapping[tuple[str, str], Record] = snapshot.latest if snapshot else {}
        failures = max(
            (r.detail.failures for c in job.causes if (r := records.get((step.key, c.item)))),
            default=0,
        )
        is_transient = isinstance(error, TransientError)
        job.tell(outcome, problems=[problem], transient=is_transient)
        with suppress(Error):  # unrecorded work is still pending, and the failure has been told
            failed = job.records(
                outcome, problem=problem, failures=failures + 1, is_transient=is_transient
            )
            # Under the fence, so as not to hide another worker's success.
            run.ledger.add(failed, snapshot.fence if snapshot else None)
