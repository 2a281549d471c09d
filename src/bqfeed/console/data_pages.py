"""The pages that show rows: tables, a step's preview, and the SQL box."""

import datetime as dt
import time
from itertools import islice

from flask import Blueprint, abort, render_template, request, send_file
from flask.typing import ResponseReturnValue

from bqfeed.console.charts import NUMBERS, chart_of
from bqfeed.console.queries import check_reads_only, download
from bqfeed.console.view import View, current_view
from bqfeed.dialect import Dialect
from bqfeed.errors import Error
from bqfeed.report import Problem
from bqfeed.result import tuples
from bqfeed.schema import Table, TableName
from bqfeed.serving.inventory import tables_of

routes = Blueprint("data", __name__)
routes.add_app_template_global(NUMBERS, "NUMBERS")  # type: ignore[arg-type]

_PREVIEW_ROWS = 25
_MOST_ROWS = 1000


@routes.app_template_filter()
def written(table: Table) -> dt.datetime:
    return dt.datetime.fromtimestamp(table.modified / 1e6, dt.UTC)


def _tables(view: View) -> dict[str, Table]:
    return view.remembered("tables", lambda: tables_of(view.project))


@routes.get("/tables")
def tables() -> str:
    return render_template("tables.html", tables=_tables(current_view()))


@routes.get("/tables/<name>")
def table(name: str) -> str:
    from bqfeed.preview import preview_table

    view = current_view()
    warehouse, wanted = view.project.warehouse, TableName.parse(name, view.config.dataset)
    with warehouse.session():
        if name not in _tables(view) or not (found := warehouse.table(warehouse.locate(wanted))):
            abort(404, f"There is no table {name} yet. A table is made when it is first written.")
        # In the cloud, reading a table costs money, so it waits to be asked for.
        is_wanted = "read" in request.args or not view.config.environment.project
        preview = preview_table(view.project, name, rows=_PREVIEW_ROWS) if is_wanted else None
    return render_template("table.html", name=name, table=found, preview=preview)


@routes.get("/steps/<path:name>/<int:number>")
def step(name: str, number: int) -> str:
    from bqfeed.preview import preview_step, stages

    view = current_view()
    steps = view.feed(name).steps
    if not 1 <= number <= len(steps):
        abort(404, f"The feed {name} has no step {number}.")
    step, after = steps[number - 1], request.args.get("after", type=int)
    transforms = stages(step)
    preview = problem = None
    try:
        preview = preview_step(view.project, name, step.name, after, rows=_PREVIEW_ROWS)
    except Error as error:
        problem = Problem.of(error)
    return render_template(
        "step.html",
        step=step,
        number=number,
        transforms=transforms,
        after=len(transforms) if after is None else after,
        preview=preview,
        problem=problem,
    )


@routes.get("/sql")
def sql() -> str:
    view = current_view()
    names = _tables(view)
    chosen = request.args.get("table", "")
    start = f"SELECT *\nFROM {Dialect().name(chosen)}\nLIMIT 100" if chosen in names else ""
    return render_template("sql.html", sql=start, tables=names)


@routes.post("/sql")
def query() -> ResponseReturnValue:
    view, text, began = current_view(), request.form.get("sql", ""), time.monotonic()
    page = {"sql": text, "tables": _tables(view)}
    try:
        check_reads_only(text)
        if (format := request.form.get("download")) in ("csv", "xlsx"):
            file = download(view.project, text, format)
            return send_file(file, as_attachment=True, download_name=f"rows.{format}")
        with view.project.stream(text) as result:
            rows = list(islice(tuples(result), _MOST_ROWS + 1))
    except Error as error:
        return render_template("sql.html", problem=Problem.of(error), **page), 400
    is_cut = len(rows) > _MOST_ROWS
    return render_template(
        "sql.html",
        fields=result.fields,
        rows=rows[:_MOST_ROWS],
        is_cut=is_cut,
        chart=None if is_cut else chart_of(result.fields, rows),
        seconds=time.monotonic() - began,
        **page,
    )
