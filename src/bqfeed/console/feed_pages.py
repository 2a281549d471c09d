"""The pages about feeds and their runs."""

from functools import partial

from flask import Blueprint, Response, abort, g, render_template, request

from bqfeed.console.charts import SPANS, Chart, rows_over_time
from bqfeed.console.excerpts import excerpt
from bqfeed.console.graph import draw
from bqfeed.console.view import current_view
from bqfeed.report import Problem
from bqfeed.spec.resolved import Pipeline, Task

routes = Blueprint("feeds", __name__)

_MOST_RUNS = 1000


@routes.before_request
def note_pulse() -> None:
    """Taken before the page's facts, so that a change meanwhile is seen as one."""
    g.pulse = current_view().pulse


@routes.get("/pulse")
def pulse() -> Response:
    return Response(g.pulse, mimetype="text/plain")


@routes.app_template_global()
def lines_around(feed: str, problem: Problem) -> list[tuple[int, str]]:
    view = current_view()
    # One answer for all, or many held files would crowd out the others.
    known: dict[Problem, list[tuple[int, str]]] = view.remembered("excerpts", dict)
    if problem not in known:
        known[problem] = excerpt(view.project.store, view.pipeline(feed), problem)
    return known[problem]


@routes.app_template_global()
def task_named(feed: str, step: str) -> Task | None:
    pipeline = current_view().config.pipelines.get(feed)
    return next((task for task in pipeline.tasks if task.name == step), None) if pipeline else None


def _chart(pipelines: list[Pipeline]) -> Chart:
    view, span = current_view(), request.args.get("span", "")
    g.span = span = span if span in SPANS else "day"
    key = "chart", span, *(pipeline.name for pipeline in pipelines)
    return view.remembered(key, partial(rows_over_time, view.project, pipelines, span))


@routes.get("/")
def overview() -> str:
    view = current_view()
    with view.project.warehouse.session():
        return render_template(
            "overview.html",
            feeds={feed.feed: feed for feed in view.statuses()},
            drawing=draw(view.config),
            chart=_chart(list(view.config.pipelines.values())),
            runs=view.runs(most=6),
        )


@routes.get("/feeds/<path:name>")
def feed(name: str) -> str:
    view = current_view()
    pipeline = view.pipeline(name)
    with view.project.warehouse.session():
        return render_template(
            "feed.html",
            pipeline=pipeline,
            feed=next(feed for feed in view.statuses() if feed.feed == name),
            chart=_chart([pipeline]),
            runs=view.runs(name, 10),
        )


@routes.get("/runs")
def runs() -> str:
    view, name = current_view(), request.args.get("feed", "")
    pipelines = [view.pipeline(name)] if name else list(view.config.pipelines.values())
    most = min(max(request.args.get("most", 50, int), 1), _MOST_RUNS)
    found = view.runs(name, most)
    more = min(most * 4, _MOST_RUNS) if len(found) == most < _MOST_RUNS else None
    return render_template("runs.html", name=name, runs=found, more=more, chart=_chart(pipelines))


@routes.get("/runs/<id>")
def run(id: str) -> str:
    view = current_view()
    searches = (("", 50), (request.args.get("feed", ""), _MOST_RUNS))
    for found in (run for search in searches for run in view.runs(*search) if run.id == id):
        return render_template("run.html", run=found)
    abort(404, f"The run {id} is not among the latest {_MOST_RUNS:,}.")


@routes.get("/problems")
def problems() -> str:
    feeds = [feed for feed in current_view().statuses() if feed.held or feed.failed or feed.overdue]
    return render_template("problems.html", feeds=feeds)
