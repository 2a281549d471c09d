"""What every kind of step can do, and how all but a load do their work: one part at a time."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from bqfeed.dialect import Dialect
from bqfeed.digest import fingerprint
from bqfeed.errors import DataError, Error, TransientError
from bqfeed.functions import install_functions, with_functions
from bqfeed.ledger.records import Facts, Part, Record
from bqfeed.names import fill_table
from bqfeed.patterns import Values
from bqfeed.pending.parts import PartPlan, destination_of
from bqfeed.pending.scene import Entry, Plan
from bqfeed.pending.work import spelled
from bqfeed.ports import Estimate, Fence
from bqfeed.report import Outcome, Problem
from bqfeed.run import Run
from bqfeed.schema import Field
from bqfeed.spec.models import Checked
from bqfeed.spec.resolved import Step
from bqfeed.writing.checks import failed_checks

# After so many, a passing failure is left alone for a while, like any other.
_QUICK_TRIES = 3
_LONGEST_WAIT = 24 * 3600


class Job:
    """A piece of due work, in hand."""

    def __init__(self, plan: PartPlan, entry: Entry) -> None:
        self.plan, self.entry, self.work = plan, entry, entry.work
        self.run, self.step, self.values = plan.run, plan.step, entry.work.values
        self.parameters = self.run.parameters(self.values)
        self.fence: Fence | None = None

    def claim(self, key: str = "") -> None:
        """Raises Conflict if another worker has been at this work since it was judged."""
        self.fence = self.run.ledger.claim(key, self.plan.scope(self.work))

    def take_turn(self) -> None:
        assert self.fence
        self.fence = self.run.ledger.take_turn(self.fence)

    @property
    def is_asked(self) -> bool:
        """Whether a person wants it done again."""
        request = self.plan.scene.request
        is_forced = any(cause.is_forced for cause in self.plan.causes)
        return is_forced or self.work.id in request.redone or self.work.id in request.retried

    @property
    def occasion(self) -> str:
        """The same for every worker that takes up this job from the same state."""
        request = self.plan.scene.request
        is_asked = request.is_forced or request.redone or request.retried
        # A script has no fence, but each earlier doing of its work has left a record.
        ledger = self.run.ledger
        last = ledger.done(Part, *self.work.id)
        state = self.fence or (last and last.at), ledger.table.created().identity
        return fingerprint(self.work, state, bool(is_asked) and self.run.id)

    def records(self, outcome: str = "done", **facts: Any) -> list[Record[Facts]]:
        return self.plan.records(self.entry, outcome, **facts)

    def check(self, rows: str, fields: Sequence[Field], count: int) -> None:
        """Raise if these rows, which stand after FROM, fail the step's `checks`."""
        options = self.step.options
        assert isinstance(options, Checked) and options.checks
        if failures := failed_checks(
            options.checks, rows, fields, self.run.warehouse, self.parameters, counts={0: count}
        ):
            raise Error(failures[0], hint=f"{self.work.output} is left as it was.")

    def tell(self, outcome: Outcome = "done", **facts: Any) -> None:
        values = spelled(self.values)
        self.run.tell(self.step, outcome, target=self.work.output, values=values, **facts)


class Kind:
    def __init__(self, run: Run, step: Step) -> None:
        self.run, self.step = run, step

    @staticmethod
    def words(step: Step) -> str:
        """What the step does, for people."""
        raise NotImplementedError

    def perform(self, job: Job) -> None:
        """Do a job, and record and tell that."""
        raise NotImplementedError

    def retract(self, job: Job) -> None:
        """Take away the result of a job whose files were undone, and record and tell that."""
        raise NotImplementedError

    def look_ahead(self) -> bool:
        """Do what it can with no word to the ledger. Returns whether that has changed nothing."""
        return True

    def tell_unchanged(self) -> None:
        """After `look_ahead`, if no step has found anything new."""

    def query(self, values: Values) -> str:
        """The step's query, or one for all of its `from` table. Empty if it has neither."""
        if not self.step.source_table:
            return self.step.sql
        name = fill_table(self.step.source_table, values, self.run.config.dataset)
        return f"SELECT * FROM {Dialect().table(name)}"

    def estimate(self, values: Values) -> tuple[str, Estimate]:
        """Its SQL, tested without being run."""
        run, sql = self.run, self.query(values)
        with run.warehouse.session(), with_functions(run, sql) as ready:
            return sql, run.warehouse.estimate(ready, run.parameters(values))

    def carry_out(self, plan: Plan) -> bool:
        """Returns whether it has tried all of the due work."""
        assert isinstance(plan, PartPlan)
        for entry in plan.entries:
            if entry.verdict.is_news:
                job = Job(plan, entry)
                self.run.ledger.defer(job.records("superseded"))
                job.tell("superseded")
            elif entry.verdict.kind == "due":
                self._try(Job(plan, entry))
        return True

    def _try(self, job: Job) -> None:
        run = self.run
        run.start_step()
        try:
            with run.warehouse.session():
                destination_of(run, self.step, job.values)
                if self.step.statements:
                    install_functions(run)
                if unsettled := job.plan.holdings.before(job.work):
                    run.ledger.add(unsettled)
                (self.retract if job.work.is_retracted else self.perform)(job)
        except Error as error:
            # One that has not had its own tries starts the feed again.
            if isinstance(error, TransientError) and not error.is_final:
                raise
            self._fail(job, error)

    def _fail(self, job: Job, error: Error) -> None:
        ledger, problem = self.run.ledger, Problem.of(error, self.step.location)
        outcome: Outcome = "held" if isinstance(error, DataError) else "failed"
        with suppress(Error):
            job.plan.recall()
        last = ledger.latest(Part, *job.work.id)
        failures = last.facts.failures + 1 if last else 1
        wait = min(round(error.wait), _LONGEST_WAIT) if isinstance(error, TransientError) else 0
        is_transient = isinstance(error, TransientError) and not wait and failures < _QUICK_TRIES
        job.tell(outcome, problems=[problem], transient=is_transient)
        with suppress(Error):  # unrecorded work is still pending, and the failure has been told
            failed = job.records(
                outcome, problem=problem, failures=failures, is_transient=is_transient, wait=wait
            )
            # Under the fence, so as not to hide another worker's success.
            ledger.add(failed, job.fence)
