"""The `sql` step: a script, or a query whose rows go to a table."""

from bqfeed.functions import with_functions
from bqfeed.ports import Staged
from bqfeed.schema import TableName
from bqfeed.spec.resolved import Step
from bqfeed.steps.kind import Job
from bqfeed.steps.query import Query
from bqfeed.writing.target import Target


class SqlStep(Query):
    @staticmethod
    def words(step: Step) -> str:
        if step.table:
            return f"Writes the table {step.table} with a query"
        return f"Runs a script on {', '.join(map(str, step.tables))}".removesuffix(" on ")

    def stage(self, job: Job, target: Target, fills: TableName | None) -> Staged:
        with with_functions(self.run, self.step.sql) as sql:
            return self.run.warehouse.stage_query(
                sql, job.parameters, work=job.occasion, fills=fills
            )

    def perform(self, job: Job) -> None:
        if self.step.table:
            return super().perform(job)
        run = self.run
        job.claim()
        with with_functions(run, self.step.sql) as sql:
            # A last query may be there for its ERROR or its assertion, so it is read to its end.
            for _ in run.warehouse.query(sql, job.parameters, work=job.occasion).batches:
                pass
        run.ledger.add(job.records(commit=run.ledger.next_commit()))
        run.written += (run.table_name(table, {}) for table in self.step.tables)
        return job.tell()


KIND = SqlStep
