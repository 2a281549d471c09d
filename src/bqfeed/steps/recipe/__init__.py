"""The `recipe` step: transforms that run in the warehouse as one query."""

from bqfeed.functions import with_functions
from bqfeed.patterns import Values
from bqfeed.ports import Estimate, Staged
from bqfeed.schema import TableName
from bqfeed.spec.resolved import Step
from bqfeed.steps.kind import Job
from bqfeed.steps.query import Query
from bqfeed.steps.recipe.compiling import Compiler
from bqfeed.writing.target import Target


class RecipeStep(Query):
    @staticmethod
    def words(step: Step) -> str:
        return f"Writes the table {step.table} with a recipe"

    def estimate(self, values: Values) -> tuple[str, Estimate]:
        return Compiler(self, values, may_read=False).check()

    def stage(self, job: Job, target: Target, fills: TableName | None) -> Staged:
        compiler = Compiler(self, job.values)
        statement = compiler.compile()
        with compiler.placing_errors(), with_functions(self.run, statement) as sql:
            return self.run.warehouse.stage_query(
                sql, job.parameters, work=job.occasion, fills=fills
            )


KIND = RecipeStep
