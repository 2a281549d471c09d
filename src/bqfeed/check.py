"""`check`: the pending work, with its SQL tested and priced."""

from msgspec import Struct

from bqfeed.errors import QueryError
from bqfeed.patterns import Values
from bqfeed.reach import made_up, try_connections
from bqfeed.report import Problem, StepResult
from bqfeed.run import Run
from bqfeed.spec.resolved import Step
from bqfeed.status import FeedStatus, status
from bqfeed.steps import kind_of


class Check(Struct):
    feeds: list[FeedStatus]
    warnings: list[str]
    # Queries that the warehouse rejects, and connections that fail.
    problems: list[Problem]
    # In a cloud environment: whether what is deployed is behind the project.
    deployment: str = ""
    # The connections that work.
    reached: list[str] = []


def check(run: Run) -> Check:
    report = Check(status(run, list(run.config.feeds)), list(run.config.warnings), [])
    for found in report.feeds:
        feed = run.config.feeds[found.feed]
        for step in (step for step in feed.steps if step.sql or step.source_table):
            pending = [result for result in found.pending if result.step == step.name]
            for result in pending:
                _estimate(
                    run, step, made_up(feed, run.now) | dict(result.parameters), result, report
                )
            # With nothing pending, the query is still tested, if its variables have types.
            if not (pending or (feed.each and step.uses)):
                _estimate(run, step, made_up(feed, run.now), None, report)
    return report


def add_reaches(run: Run, report: Check) -> None:
    run.pause()
    reaches = list(try_connections(run.config))
    for reach in reaches:
        if reach.error and reach.is_tried:
            report.problems.append(Problem.of(reach.error, reach.location))
        elif reach.error:
            report.warnings.append(
                f"The connection {reach.connection} was not tried. {reach.error}"
            )
    report.reached = sorted(run.config.links.keys() - {r.connection for r in reaches if r.error})


def price(run: Run, work: list[StepResult]) -> None:
    """Give each result the bytes that its query would bill, where queries are billed."""
    for result in work if run.config.environment.project else ():
        feed = run.config.feeds[result.feed]
        for step in feed.steps:
            if step.name == result.step and (step.sql or step.source_table):
                _estimate(run, step, result.parameters, result, Check([], [], []))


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
