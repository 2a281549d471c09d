"""The SQL box. Each query gets an address of its own, so that Back and Download mean that one."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from flask import (
    Blueprint,
    Response,
    abort,
    redirect,
    render_template,
    request,
    send_file,
    url_for,
)
from flask.typing import ResponseReturnValue

from bqfeed.console.charts import chart_of
from bqfeed.console.data_pages import known_tables
from bqfeed.console.downloads import download
from bqfeed.console.questions import Unanswered
from bqfeed.console.view import current_view
from bqfeed.dialect import Dialect
from bqfeed.errors import Error
from bqfeed.project import Project
from bqfeed.report import Problem
from bqfeed.result import tuples
from bqfeed.schema import Field
from bqfeed.sqltext.words import words_of

routes = Blueprint("sql", __name__)

_MOST_ROWS = 1000


@dataclass
class Query:
    sql: str


@routes.get("/sql")
def box() -> str:
    names, chosen = known_tables(), request.args.get("table", "")
    start = f"SELECT *\nFROM {Dialect().name(chosen)}\nLIMIT 100" if chosen in names else ""
    return render_template("sql.html", sql=start, tables=names)


@routes.post("/sql")
def ask() -> ResponseReturnValue:
    return redirect(url_for("sql.answer", id=current_view().keep(Query(request.form["sql"]))), 303)


def _first_rows(sql: str, project: Project) -> tuple[tuple[Field, ...], list[Any]]:
    if not words_of(sql):
        raise Error("There is no query to run.", hint="Try SELECT * FROM and a table's name.")
    with project.stream(sql) as result:
        return result.fields, list(islice(tuples(result), _MOST_ROWS + 1))


@routes.get("/sql/<id>")
def answer(id: str) -> ResponseReturnValue:
    view = current_view()
    sql = view.kept(id, Query).sql
    question = view.questions.ask(id, partial(_first_rows, sql))
    show = partial(render_template, "sql.html", id=id, sql=sql)
    try:
        fields, rows = question.answer()
    except Unanswered:
        return show(question=question, tables={}), 202
    except Error as error:
        return show(problem=Problem.of(error), tables=known_tables()), 400
    is_cut = len(rows) > _MOST_ROWS
    return show(
        tables=known_tables(),
        fields=fields,
        rows=rows[:_MOST_ROWS],
        is_cut=is_cut,
        chart=f"A chart takes at most {_MOST_ROWS:,} rows." if is_cut else chart_of(fields, rows),
        seconds=question.seconds,
    )


@routes.get("/sql/<id>/rows.<any(csv, xlsx):format>")
def rows(id: str, format: str) -> ResponseReturnValue:
    view = current_view()
    sql = view.kept(id, Query).sql
    question = view.questions.ask((id, format), lambda project: download(project, sql, format))
    try:
        file = question.answer()
    except Error:
        view.questions.forget(question)
        raise
    view.questions.forget(question)
    return send_file(file, as_attachment=True, download_name=f"rows.{format}")


@routes.get("/questions/<id>")
def progress(id: str) -> Response:
    """Whoever asks is still waiting for it."""
    question = current_view().questions.find(id)
    is_running = question and not question.is_answered(0.5)
    return Response("waiting" if is_running else "ended", mimetype="text/plain")


@routes.post("/questions/<id>/stop")
def stop(id: str) -> ResponseReturnValue:
    question = current_view().questions.find(id) or abort(404, "That has ended.")
    question.is_stopped = True
    question.ended.wait(3)
    return redirect(back(), 303)


def back() -> str:
    """The page whose form was sent."""
    return "/" + request.form.get("back", "").lstrip("/\\\t\r\n ")
