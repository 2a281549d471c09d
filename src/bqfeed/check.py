"""`check`: the pending work, with its SQL tested and priced."""

from msgspec import Struct

from bqfeed.errors import QueryError
from bqfeed.patterns import Value, Values
from bqfeed.report import Problem, StepResult
from bqfeed.run import Run
from bqfeed.spec.resolved import SLOT_VARIABLES, Feed, Step
from bqfeed.status import FeedStatus, status
from bqfeed.steps import kind_of


class Check(Struct):
    feeds: list[FeedStatus]
    warnings: list[str]
    # Queries that the warehouse rejects.
    problems: list[Problem]
    # In a cloud environment: whether what is deployed is behind the project.
    deployment: str = ""


def check(run: Run) -> Check:
    report = Check(status(run, list(run.config.feeds)), list(run.config.warnings), [])
    for found in report.feeds:
        feed = run.config.feeds[found.feed]
        for step in (step for step in feed.steps if step.sql or step.source_table):
            pending = [result for result in found.pending if result.step == step.name]
            for result in pending:
                _estimate(run, step, _made_up(run, feed) | dict(result.parameters), result, report)
            # With nothing pending, the query is still tested, if its variables have types.
            if not (pending or (feed.each and step.uses)):
                _estimate(run, step, _made_up(run, feed), None, report)
    return report


def price(run: Run, work: list[StepResult]) -> None:
    """Give each result the bytes that its query would bill, where queries are billed."""
    for result in work if run.config.environment.project else ():
        feed = run.config.feeds[result.feed]
        for step in feed.steps:
            if step.name == result.step and (step.sql or step.source_table):
                _estimate(run, step, result.parameters, result, Check([], [], []))


def _made_up(run: Run, feed: Feed) -> dict[str, Value]:
    if not feed.is_watching:
        return dict(zip(SLOT_VARIABLES, (run.now.date(), run.now), strict=True))
    values: dict[str, Value] = {}
    for variable in (v for pattern in (*feed.files, *feed.tables) for v in pattern.variables):
        moment = run.now.replace(tzinfo=None) if "%H" in variable.format else run.now.date()
        values[variable.name] = moment if variable.format else "0"
    return values


def _estimate(
    run: Run, step: Step, values: Values, result: StepResult | None, report: Check
) -> None:
    kind = kind_of(step)(run, step)
    if result and not {*step.uses} <= values.keys():
        return
    sql = kind.query(values)
    try:
        sql, estimate = kind.estimate(values)
        if result:
            result.billed = estimate.bytes
    except QueryError as error:
        problem = Problem.of(error, step.location)
        # An earlier step, or the installing of `functions`, may yet make what it lacks.
        if not error.is_missing_object:
            if problem not in report.problems:
                report.problems.append(problem)
        elif result and str(problem) not in report.warnings:
            report.warnings.append(str(problem))
    if result:
        result.sql = sql
