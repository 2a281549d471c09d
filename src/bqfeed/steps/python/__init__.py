"""The `python` step: rows through the user's function, a batch at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress

import pyarrow as pa

from bqfeed.arrow import arrow_schema
from bqfeed.errors import Error, reporting_system_errors
from bqfeed.exporting.files import read_in_order
from bqfeed.functions import with_functions
from bqfeed.ports import DRAFTS, Staged, draft_path
from bqfeed.schema import Field, TableName
from bqfeed.spec.models import Python
from bqfeed.spec.resolved import Step
from bqfeed.steps.kind import Job
from bqfeed.steps.python.function import UserFunction, loaded
from bqfeed.steps.python.results import Results
from bqfeed.steps.query import Query
from bqfeed.writing.target import Target


class PythonStep(Query):
    @staticmethod
    def words(step: Step) -> str:
        return f"Writes the table {step.table} with Python code"

    def stage(self, job: Job, target: Target, fills: TableName | None) -> Staged:
        """The results go to a draft file first, so that the types suit every batch of them."""
        run, options, parameters = self.run, self.step.options, job.parameters
        assert isinstance(options, Python)
        results, path = Results(options.call), draft_path()
        with reporting_system_errors(DRAFTS), ExitStack() as stack:
            stack.callback(_discard, job, path)
            with (
                loaded(run.config.folder, options, parameters) as function,
                run.warehouse.session(),
            ):
                with with_functions(run, self.query(job.values)) as sql:
                    source = run.warehouse.stage_query(sql, parameters, lazy=True)
                rows = read_in_order(source, run.warehouse)
                tables = _called(function, rows.fields, rows.batches, options.batch_size)
                draft = run.store.put(path, results.encoded(tables))
            known = (*self.step.declared, *(target.table.fields if target.table else ()))
            file = stack.enter_context(run.store.open(draft))
            return results.stage(
                file, run.warehouse, source=rows.fields, known=known, fills=fills, size=draft.size
            )


KIND = PythonStep


def _discard(job: Job, path: str) -> None:
    with suppress(Error):  # old drafts are cleared away later
        job.run.store.delete(path)


def _called(
    function: UserFunction,
    fields: tuple[Field, ...],
    batches: Iterator[pa.RecordBatch],
    size: int,
) -> Iterator[pa.Table]:
    # The same Arrow types from either back end.
    schema, is_empty = arrow_schema(fields), True
    for batch in batches:
        batch = batch.rename_columns(schema.names).cast(schema)
        for start in range(0, len(batch), size):
            is_empty = False
            yield from function(batch.slice(start, size))
    if is_empty:  # only the function knows the columns of its result
        yield from function(pa.RecordBatch.from_pylist([], schema))
