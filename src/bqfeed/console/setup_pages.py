"""Setting up: a feed from a file, a link or a connection; a report; a connection."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import FileStorage

from bqfeed.console.change_pages import review
from bqfeed.console.data_pages import known_tables
from bqfeed.console.guard import editors_only
from bqfeed.console.view import current_view
from bqfeed.editing import new_feeds
from bqfeed.editing.proposals import Proposal, check_landing
from bqfeed.editing.trials import Outcome, Reading, Trial
from bqfeed.errors import ConfigError, Error
from bqfeed.names import is_passed_over, match_path
from bqfeed.remedies import Remedy
from bqfeed.report import Problem
from bqfeed.templates import filled

routes = Blueprint("setup", __name__)
routes.before_request(editors_only)

_MOST_READINGS = 4
_SECONDS = 10


@dataclass
class Setup:
    """Each answer to a doubt makes another, so that Back takes it back."""

    trial: Trial
    reading: Reading
    name: str


def _uploaded() -> tuple[str, FileStorage]:
    file = request.files.get("file")
    name = PurePosixPath((file.filename or "" if file else "").replace("\\", "/")).name
    if not (file and name) or is_passed_over(name) or "\0" in name or len(name.encode()) > 200:
        raise ConfigError("Choose a file of data, with an ordinary name.")
    return name, file


@routes.get("/new")
def start() -> str:
    return render_template("new.html")


@routes.post("/new")
def choose() -> ResponseReturnValue:
    view, form = current_view(), request.form
    trial, reading = Trial(view.daemon.open_project()), Reading()
    try:
        if "link" in form:
            reading.fetch = new_feeds.fetch_from_link(form["link"])
            name = reading.fetch["to"]
        elif "connection" in form:
            name = form.get("what", "")
            reading.fetch = new_feeds.fetch_from_connection(view.config, form["connection"], name)
        else:
            name, file = _uploaded()
            trial.take(name, file.stream)
    except Error as error:
        return render_template("new.html", problem=Problem.of(error)), 400
    name = new_feeds.slug(PurePosixPath(name).stem).strip("0123456789_") or "data"
    return redirect(url_for("setup.shape", id=view.keep(Setup(trial, reading, name))), 303)


def _readings(setup: Setup) -> tuple[Outcome, list[tuple[Remedy, Outcome]]]:
    """What it comes to; and if it stops, what each remedy would lead to."""
    outcome = setup.trial.read(setup.reading)
    edits = [each for each in (outcome.problem.remedies if outcome.problem else ()) if each.edit]
    mended = ((each, setup.reading.mended(outcome.step, each)) for each in edits[:_MOST_READINGS])
    return outcome, [(remedy, setup.trial.read(reading)) for remedy, reading in mended]


def _shape_page(id: str, problem: Problem | None = None) -> str:
    view = current_view()
    setup = view.kept(id, Setup)
    outcome, readings = view.ask(id, lambda _: _readings(setup))
    return render_template(
        "shape.html", setup=setup, outcome=outcome, readings=readings, problem=problem
    )


@routes.get("/new/<id>")
def shape(id: str) -> str:
    return _shape_page(id)


@routes.post("/new/<id>")
def answer(id: str) -> ResponseReturnValue:
    view = current_view()
    setup = view.kept(id, Setup)
    if (number := request.form.get("reading", type=int)) is not None:
        outcome, readings = _readings(setup)
        if not 0 <= number < len(readings):
            abort(400, "There is no such reading.")
        mended = Setup(
            setup.trial, setup.reading.mended(outcome.step, readings[number][0]), setup.name
        )
        return redirect(url_for("setup.shape", id=view.keep(mended)), 303)
    try:
        proposal = new_feeds.new_feed(view.project, setup.trial, setup.reading, request.form)
        return review(proposal, request.path, setup.trial)
    except Error as error:
        return _shape_page(id, Problem.of(error)), 400


@routes.post("/feeds/<path:name>/files")
def deliver(name: str) -> ResponseReturnValue:
    view, (own, file) = current_view(), _uploaded()
    patterns = view.feed(name).files
    paths = ((p, p.folder + own) for p in patterns)
    path = next((path for p, path in paths if match_path(p, path) is not None), None)
    if path is None:
        raise ConfigError(
            f"{name} takes {' and '.join(map(str, patterns))}, and not {own}.",
            hint="Rename the file.",
        )
    check_landing(view.project, path)
    view.project.store.put(path, iter(lambda: file.stream.read(1 << 20), b""))
    view.daemon.request(name, lambda project: project.run(name))
    return redirect(url_for("feeds.feed", name=name, did="started"), 303)


def _try_new_connections(proposal: Proposal) -> None:
    """With the passwords that were typed, and no other secret."""
    project = current_view().project
    proposal.check(project)

    def reveal(text: str) -> str:
        return filled(text, {}, lambda name: proposal.secrets[name[2:-1]])

    for name, link in project.edited(proposal.after).config.links.items():
        if name not in project.config.links:
            with link.kind(name, link.options, reveal, _SECONDS) as opened:
                opened.check(None)


@routes.route("/reports/new", methods=["GET", "POST"])
def report() -> ResponseReturnValue:
    problem = None
    if request.method == "POST":
        try:
            proposal = new_feeds.new_report(current_view().project, request.form)
            _try_new_connections(proposal)
            return review(proposal, url_for("setup.report", table=request.form.get("table")))
        except Error as error:
            problem = Problem.of(error)
    return render_template(
        "report.html", tables=known_tables(), problem=problem
    ), 400 if problem else 200


@routes.route("/connections/new", methods=["GET", "POST"])
def connection() -> ResponseReturnValue:
    problem, project = None, current_view().project
    if request.method == "POST":
        try:
            proposal = Proposal.on(
                project, f"Add the connection {(name := new_feeds.name_in(request.form))}"
            )
            new_feeds.add_connection(proposal, project, name, request.form)
            _try_new_connections(proposal)
            return review(proposal, request.path)
        except Error as error:
            problem = Problem.of(error)
    return render_template("connection.html", problem=problem), 400 if problem else 200
