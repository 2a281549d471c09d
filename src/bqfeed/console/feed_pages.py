"""The pages about feeds and their runs."""

from functools import partial

from flask import Blueprint, Response, abort, g, render_template, request
from flask.typing import ResponseReturnValue

from bqfeed.console.charts import SPANS, Chart, rows_over_time
from bqfeed.console.excerpts import excerpt
from bqfeed.console.graph import draw
from bqfeed.console.layout import Drawing
from bqfeed.console.view import current_view
from bqfeed.report import Problem
from bqfeed.spec.resolved import Feed, Step

routes = Blueprint("feeds", __name__)

_MOST_RUNS = 1000


@routes.before_request
def note_pulse() -> None:
    """Taken before the page's facts, so that a change meanwhile is seen as one."""
    g.pulse = current_view().pulse


@routes.get("/pulse")
def pulse() -> Response:
    return Response(g.pulse, mimetype="text/plain")


@routes.get("/problems/count")
def count() -> Response:
    return Response(str(current_view().trouble_count or ""), mimetype="text/plain")


@routes.app_template_global()
def lines_around(feed: str, problem: Problem) -> list[tuple[int, str]]:
    view = current_view()
    # One answer for all, or many held files would crowd out the others.
    known: dict[Problem, list[tuple[int, str]]] = view.remembered("excerpts", dict)
    if problem not in known:
        known[problem] = excerpt(view.project.store, view.feed(feed), problem)
    return known[problem]


@routes.app_template_global()
def step_named(feed_name: str, step_name: str) -> Step | None:
    feed = current_view().config.feeds.get(feed_name)
    return next((step for step in feed.steps if step.name == step_name), None) if feed else None


def _chart(feeds: list[Feed]) -> Chart:
    view, span = current_view(), request.args.get("span", "")
    g.span = span = span if span in SPANS else "day"
    key = "chart", span, *(feed.name for feed in feeds)
    return view.remembered(key, partial(rows_over_time, view.project, feeds, span))


def _drawing() -> Drawing:
    with current_view().project.working() as run:
        return draw(run)


@routes.get("/")
def overview() -> ResponseReturnValue:
    view = current_view()
    if not (view.config.feeds or view.daemon.fault):
        return render_template("new.html")
    with view.project.warehouse.session():
        return render_template(
            "overview.html",
            feeds={feed.feed: feed for feed in view.statuses()},
            drawing=view.remembered("drawing", _drawing),
            chart=_chart(list(view.config.feeds.values())),
            runs=view.runs(most=6),
        )


@routes.get("/feeds/<path:name>")
def feed(name: str) -> str:
    view = current_view()
    feed = view.feed(name)
    with view.project.warehouse.session():
        return render_template(
            "feed.html",
            definition=feed,
            feed=next(status for status in view.statuses() if status.feed == name),
            chart=_chart([feed]),
            runs=view.runs(name, 10),
        )


@routes.get("/runs")
def runs() -> str:
    view, name = current_view(), request.args.get("feed", "")
    feeds = [view.feed(name)] if name else list(view.config.feeds.values())
    most = min(max(request.args.get("most", 50, int), 1), _MOST_RUNS)
    if words := request.args.get("q", "").strip():
        most = _MOST_RUNS
    found = [run for run in view.runs(name, most) if not words or run.mentions(words)]
    more = min(most * 4, _MOST_RUNS) if len(found) == most < _MOST_RUNS else None
    return render_template(
        "runs.html", name=name, runs=found, words=words, more=more, chart=_chart(feeds)
    )


@routes.get("/runs/<id>")
def run(id: str) -> str:
    view = current_view()
    searches = (("", 50), (request.args.get("feed", ""), _MOST_RUNS))
    for found in (run for search in searches for run in view.runs(*search) if run.id == id):
        return render_template("run.html", run=found)
    abort(404, f"The run {id} is not among the latest {_MOST_RUNS:,}.")


@routes.get("/problems")
def problems() -> str:
    feeds = [
        f
        for f in current_view().statuses()
        if f.state not in ("ok", "pending", "paused") or f.near_misses
    ]
    return render_template("problems.html", feeds=feeds, mistakes=current_view().mistakes())
