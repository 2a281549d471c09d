"""The `recipe` step: transforms that run in the warehouse as one query."""

from bqfeed.functions import with_functions
from bqfeed.ports import Staged
from bqfeed.schema import TableName
from bqfeed.steps.each_value import Job
from bqfeed.steps.recipe.compiling import Compiler
from bqfeed.steps.sql import write_rows


def recipe(job: Job) -> None:
    run, compiler = job.run, Compiler(job.run, job.step, job.values)
    statement = compiler.compile()

    def stage(fills: TableName | None) -> Staged:
        with compiler.placing_errors(), with_functions(run, statement) as sql:
            return run.warehouse.stage_query(
                sql, run.parameters(job.values), work=job.occasion, fills=fills
            )

    write_rows(job, stage)
