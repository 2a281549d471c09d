"""What people and other programs can start. The daemon does the work, in the feed's own thread."""

from concurrent.futures import Future, wait

import msgspec
from flask import Blueprint, Response, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from bqfeed.console.view import current_view
from bqfeed.errors import ConfigError
from bqfeed.project import Project
from bqfeed.report import Report

routes = Blueprint("actions", __name__)

_BUTTON_WAIT = 3
_LONGEST_WAIT = 600


def _flag(name: str, default: bool) -> bool:
    text = request.args.get(name, str(default)).lower()
    if text not in ("true", "false", "1", "0"):
        abort(400, f"{name} is true or false.")
    return text in ("true", "1")


@routes.post("/feeds/<path:name>/run")
def run(name: str) -> ResponseReturnValue:
    current_view().feed(name)
    force, waits = _flag("force", True), _flag("wait", False)
    future = current_view().daemon.request(name, lambda project: project.run(name, force=force))
    return respond(name, future, waits)


@routes.post("/feeds/<path:name>/<any(retry, skip):action>")
def mend(name: str, action: str) -> ResponseReturnValue:
    """One file or piece of work if the form names it, or else all of the feed's troubles."""
    current_view().feed(name)
    what, waits = request.values.get("path") or name, _flag("wait", False)
    action_of = Project.retry if action == "retry" else Project.skip
    is_button = "page" in request.form

    def work(project: Project) -> Report:
        try:
            return action_of(project, what, feed=name)
        except ConfigError:
            if not is_button:
                raise
            return Report("")  # it was mended after its page was drawn

    return respond(name, current_view().daemon.request(name, work), waits)


def respond(name: str, future: Future[Report], waits: bool = False) -> ResponseReturnValue:
    page = request.form.get("page")
    wait([future], _BUTTON_WAIT if page else _LONGEST_WAIT if waits else 0)
    report = future.result() if future.done() and (page or waits) else None
    if page == "problems":
        return redirect(url_for("feeds.problems", did=_news(report)), 303)
    if page:
        return redirect(url_for("feeds.feed", name=name, did=_news(report)), 303)
    if report is None:
        body, status = {"feed": name, "started": True}, 202
    else:
        body, status = (
            {"ok": report.ok, **msgspec.structs.asdict(report)},
            200 if report.ok else 500,
        )
    return Response(msgspec.json.encode(body), status, mimetype="application/json")


def _news(report: Report | None) -> str:
    """A key into the page's own sentences, so that no link can put words on it."""
    if report is None:
        return "started"
    outcomes = {result.outcome for result in report.results} - {"unchanged"}
    if not report.run:
        return "mended"
    if outcomes & {"held", "failed"} or not (outcomes or report.ok):
        return "trouble"
    return "skipped" if outcomes == {"skipped"} else "done" if outcomes else "nothing"
