"""The console as a WSGI application."""

from collections.abc import Callable

import msgspec
from flask import Flask, Response, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from bqfeed.console import (
    actions,
    change_pages,
    data_pages,
    feed_pages,
    mend_pages,
    recipe_pages,
    setup_pages,
    sql_pages,
    wording,
)
from bqfeed.console.guard import Guard
from bqfeed.console.questions import Unanswered
from bqfeed.console.view import View
from bqfeed.errors import ConfigError, Error
from bqfeed.report import Problem
from bqfeed.serving.daemon import Daemon


def create_app(daemon: Daemon, token: Callable[[], str] = str) -> Flask:
    app = Flask(__name__)
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(wording.FILTERS)
    app.jinja_env.globals["view"] = app.extensions["bqfeed"] = View(daemon)
    app.extensions["guard"] = Guard(app, token)
    for module in (
        *(feed_pages, data_pages, sql_pages, actions),
        *(change_pages, setup_pages, mend_pages, recipe_pages),
    ):
        app.register_blueprint(module.routes)
    app.register_error_handler(HTTPException, _refusal)
    app.register_error_handler(Error, _failure)
    app.register_error_handler(Unanswered, _waiting)
    return app


def _waiting(error: Unanswered) -> ResponseReturnValue:
    return render_template("waiting.html", question=error.question), 202


def _refusal(error: HTTPException) -> ResponseReturnValue:
    return _problem_page(Problem(error.description or error.name), error.code or 500)


def _failure(error: Error) -> ResponseReturnValue:
    return _problem_page(Problem.of(error), 400 if isinstance(error, ConfigError) else 500)


def _problem_page(problem: Problem, status: int) -> ResponseReturnValue:
    if "text/html" not in request.headers.get("Accept", ""):
        body = msgspec.json.encode({"ok": False, "problems": [problem]})
        return Response(body, status, mimetype="application/json")
    # Whoever is refused is not told even the project's name.
    page = "refused.html" if status in (401, 403) else "error.html"
    return render_template(page, problem=problem, status=status), status
