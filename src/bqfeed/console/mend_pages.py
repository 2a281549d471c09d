"""Putting things right: a remedy, `undo` and `redo`. Each shows its effect first."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

import msgspec
from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bqfeed.console.actions import respond
from bqfeed.console.change_pages import review
from bqfeed.console.guard import editors_only
from bqfeed.console.view import current_view
from bqfeed.editing.proposals import Proposal
from bqfeed.editing.trials import READING_KEYS, Reading, Trial
from bqfeed.project import Project
from bqfeed.remedies import Remedy
from bqfeed.report import Report, StepResult
from bqfeed.schema import TableName
from bqfeed.spec.editing import add_edit, step_in
from bqfeed.spec.models import Load

routes = Blueprint("mending", __name__)
routes.before_request(editors_only)

# A larger file is not read only to show how it would be.
_MOST_TRIED = 200 << 20
_WORDS = {
    "skip": "The file is recorded as dealt with, and no table changes.",
    "retry": "The file is loaded as it is.",
    "query": "This statement is run, and the file is tried again:",
}


@dataclass
class Command:
    title: str
    feed: str
    # As on the command line.
    name: str
    argument: str

    def plan(self, project: Project) -> list[StepResult]:
        shown: list[StepResult] = []

        def decline(work: list[StepResult]) -> bool:
            shown.extend(work)
            return False

        if self.name in ("undo", "redo"):
            self.run(project, decline)
        return shown

    def run(self, project: Project, confirm: Callable[[list[StepResult]], bool] = bool) -> Report:
        what = filter(None, [self.argument])
        if self.name in ("undo", "redo"):
            return (project.undo if self.name == "undo" else project.redo)(*what, confirm=confirm)
        if self.name == "query":
            project.query(self.argument)
            return project.retry(self.feed)
        return (project.skip if self.name == "skip" else project.retry)(*what, feed=self.feed)


def _asking(command: Command) -> ResponseReturnValue:
    return redirect(url_for("mending.show", id=current_view().keep(command)), 303)


@routes.post("/feeds/<path:name>/<any(undo, redo):action>")
def again(name: str, action: str) -> ResponseReturnValue:
    """A `redo` that names nothing is of all that is outdated."""
    current_view().feed(name)
    what = request.form.get("path", "")
    title = f"{'Take back' if action == 'undo' else 'Do again:'} {what or 'all outdated work'}"
    return _asking(Command(title, name, action, what))


@routes.post("/feeds/<path:name>/remedy")
def remedy(name: str) -> ResponseReturnValue:
    view, form = current_view(), request.form
    troubles = (each for feed in view.statuses() if feed.feed == name for each in feed.troubles)
    found = (
        (trouble, each)
        for trouble in troubles
        for each in trouble.problems[0].remedies
        if (trouble.work, each.edit or each.command) == (form["work"], form["remedy"])
    )
    if not (chosen := next(found, None)):
        return redirect(url_for("feeds.problems", did="mended"), 303)
    if chosen[1].edit:
        return _edit(*chosen)
    _, verb, argument, *_ = shlex.split(chosen[1].command)
    return _asking(Command(chosen[1].label, name, verb, argument))


def _edit(trouble: StepResult, remedy: Remedy) -> ResponseReturnValue:
    view = current_view()
    project, steps = view.daemon.open_project(), view.feed(trouble.feed).steps
    index, step = next((at, each) for at, each in enumerate(steps) if each.name == trouble.step)
    proposal = Proposal.on(project, remedy.label, trouble.feed)
    if (
        project.edited(proposal.before).config.feeds.keys() != view.config.feeds.keys()
        or view.daemon.fault
    ):
        abort(409, "feeds.yaml has just been edited. Look at the problem again.")
    with proposal.editing() as document:
        add_edit(step_in(document, trouble.feed, index), remedy.edit)
    origin = url_for("feeds.problems")
    blob = project.store.stat(trouble.paths[0]) if trouble.paths else None
    options = project.edited(proposal.after).config.feeds[step.feed].steps[index].options
    # Columns that are hashed or wrapped would be shown as the table never has them.
    if (
        not (blob and blob.size <= _MOST_TRIED and isinstance(options, Load))
        or options.hash
        or options.envelope
    ):
        return review(proposal, origin)
    trial = Trial(project)
    with project.store.open(blob) as file:
        trial.take(PurePosixPath(blob.path).name, file)
    given = msgspec.to_builtins(options, enc_hook=int)
    reading = Reading(load={key: given[key] for key in READING_KEYS if key in given})
    with project.working() as run:
        table = run.table(TableName.parse(trouble.target, ""))
    # One file's values, by themselves, might take other types than the table has.
    stored = (f for f in (table.fields if table else ()) if not (f.fields or f.name[0] == "_"))
    reading.load["columns"] = {field.name: field.type_text for field in stored} | options.columns
    return review(proposal, origin, trial, reading)


@routes.get("/commands/<id>")
def show(id: str) -> str:
    view = current_view()
    command = view.kept(id, Command)
    plan = command.plan(view.project)
    return render_template(
        "command.html", command=command, plan=plan, words=_WORDS.get(command.name)
    )


@routes.post("/commands/<id>")
def carry_out(id: str) -> ResponseReturnValue:
    view = current_view()
    command = view.kept(id, Command)
    return respond(command.feed, view.daemon.request(command.feed, command.run))
