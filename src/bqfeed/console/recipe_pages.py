"""The recipe editor."""

from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bqfeed.console.change_pages import review
from bqfeed.console.data_pages import known_tables
from bqfeed.console.guard import editors_only
from bqfeed.console.questions import Unanswered
from bqfeed.console.transform_forms import controls, entry_in
from bqfeed.console.view import current_view
from bqfeed.digest import fingerprint
from bqfeed.editing.new_feeds import name_in
from bqfeed.editing.offers import offers_for
from bqfeed.editing.recipes import SAMPLE, Draft, Entry, marks
from bqfeed.errors import Error, InvalidProject
from bqfeed.preview import Preview
from bqfeed.preview.steps import spelled
from bqfeed.report import Problem
from bqfeed.spec.models import Recipe, transform_kinds

routes = Blueprint("recipes", __name__)
routes.before_request(editors_only)
routes.add_app_template_filter(spelled, "spelled")
# In the order of its keys, which tojson would sort.
routes.add_app_template_filter(lambda value: msgspec.json.encode(value).decode(), "json")


@routes.post("/recipes")
def start() -> ResponseReturnValue:
    view, form = current_view(), request.form
    if "table" in form:
        if form["table"] not in known_tables():
            abort(404, "There is no such table.")
        draft = Draft(view.project, form["table"].removeprefix(f"{view.config.dataset}."))
    else:
        step = next(
            (each for each in view.feed(form["feed"]).steps if each.name == form["step"]), None
        )
        if not (step and isinstance(step.options, Recipe)):
            abort(404, "There is no such recipe.")
        draft = Draft(view.project, step.options.source, step)
    return redirect(url_for("recipes.editor", id=view.keep(draft)), 303)


def _preview(id: str, draft: Draft, entries: list[Entry]) -> Preview:
    """Kept for as long as the draft, so that each change costs one look at the rows."""
    key = id, draft.is_sampled, fingerprint(entries)
    if key not in draft.previews:
        draft.previews[key] = current_view().ask(key, partial(draft.preview, entries=entries))
    return draft.previews[key]


def _problem(error: Error) -> Problem:
    """Its place is in a feeds.yaml that nobody has seen."""
    first = error.problems[0] if isinstance(error, InvalidProject) else error
    return Problem(first.message, hint=first.hint)


def _page(
    id: str,
    at: int,
    form: Entry | None = None,
    replaces: bool = False,
    problem: Problem | None = None,
) -> str:
    """The rows after `at` transforms. A `form` is for the next, which it adds or `replaces`."""
    view = current_view()
    draft, preview, changed, offers = view.kept(id, Draft), None, {}, {}
    try:
        preview = _preview(id, draft, draft.entries[:at])
    except Error as error:
        problem = problem or _problem(error)
    names = [column.name for column in preview.columns] if preview else []
    if preview and at:
        with suppress(Error):
            changed = marks(_preview(id, draft, draft.entries[: at - 1]), preview)
    if preview and (column := request.args.get("column", "")) in names:
        offers = offers_for(preview, column, view.config.functions)
    return render_template(
        "recipe.html",
        id=id,
        draft=draft,
        at=at,
        preview=preview,
        marks=changed,
        offers=offers,
        form=form,
        controls=form and list(controls(form, names)),
        replaces=replaces,
        problem=problem,
        kinds=transform_kinds(),
        sample=SAMPLE,
        is_partial=preview and draft.is_sampled and _preview(id, draft, []).row_count >= SAMPLE,
    )


def _place(draft: Draft) -> int:
    return min(max(request.values.get("at", len(draft.entries), int), 0), len(draft.entries))


def _entry_in_request() -> Entry:
    """As an offer has it: its kind, and its options in JSON."""
    if (kind := request.values.get("kind", "")) not in transform_kinds():
        abort(400, "There is no such transform.")
    try:
        return Entry(
            kind, msgspec.json.decode(request.values.get("options", "{}"), type=dict[str, Any])
        )
    except msgspec.DecodeError:
        abort(400, "The options are not JSON.")


@routes.get("/recipes/<id>")
def editor(id: str) -> str:
    draft = current_view().kept(id, Draft)
    at = _place(draft)
    if "edit" in request.args and at < len(draft.entries):
        return _page(id, at, draft.entries[at], replaces=True)
    return _page(id, at, _entry_in_request() if "kind" in request.args else None)


@routes.post("/recipes/<id>")
def change(id: str) -> ResponseReturnValue:
    draft, action = current_view().kept(id, Draft), request.form.get("action", "")
    at, entries = _place(draft), draft.entries
    if action in ("add", "replace"):
        entry = _entry_in_request()
        entry = entry if "options" in request.form else entry_in(entry.kind, request.form)
        try:
            with suppress(Unanswered):
                _preview(id, draft, [*entries[:at], entry])
        except Error as error:
            return _page(id, at, entry, action == "replace", _problem(error)), 400
        draft.splice(at, at + (action == "replace"), entry)
        return redirect(url_for("recipes.editor", id=id, at=at + 1), 303)
    if action == "remove":
        draft.splice(at, at + 1)
    elif action == "swap":
        draft.splice(at, at + 2, *reversed(entries[at : at + 2]))
    elif action == "back":
        draft.take_back()
    elif action == "all":
        draft.is_sampled = False
    elif action == "save":
        try:
            return review(draft.proposal("" if draft.step else name_in(request.form)), request.path)
        except Error as error:
            return _page(id, len(entries), problem=_problem(error)), 400
    return redirect(url_for("recipes.editor", id=id), 303)
