"""The pages that show data: tables, a step's preview, and what became of a file."""

import datetime as dt
from functools import partial

from flask import Blueprint, abort, render_template, request

from bqfeed.console.view import current_view
from bqfeed.errors import Error
from bqfeed.report import Problem
from bqfeed.schema import NUMBER_TYPES, Table, TableName
from bqfeed.serving.inventory import tables_of

routes = Blueprint("data", __name__)
routes.add_app_template_global(NUMBER_TYPES, "NUMBERS")  # type: ignore[arg-type]

_PREVIEW_ROWS = 25


@routes.app_template_filter()
def written(table: Table) -> dt.datetime:
    return dt.datetime.fromtimestamp(table.modified / 1e6, dt.UTC)


def known_tables() -> dict[str, Table]:
    view = current_view()
    return view.remembered("tables", lambda: tables_of(view.project))


@routes.get("/tables")
def tables() -> str:
    return render_template("tables.html", tables=known_tables())


@routes.get("/tables/<name>")
def table(name: str) -> str:
    from bqfeed.preview import preview_table

    view = current_view()
    warehouse, wanted = view.project.warehouse, TableName.parse(name, view.config.dataset)
    with warehouse.session():
        if name not in known_tables() or not (found := warehouse.table(warehouse.locate(wanted))):
            abort(404, f"There is no table {name} yet. A table is made when it is first written.")
    # In the cloud, reading a table costs money, so it waits to be asked for.
    is_wanted = "read" in request.args or not view.config.environment.project
    look = partial(preview_table, table=name, rows=_PREVIEW_ROWS)
    preview = view.ask(("table", name, found.modified), look) if is_wanted else None
    runs = (run for run in view.runs() if run.wrote(str(found.name)))
    return render_template(
        "table.html", name=name, table=found, preview=preview, run=next(runs, None)
    )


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
        preview = view.ask(
            (step, after), lambda own: preview_step(own, name, step.name, after, rows=_PREVIEW_ROWS)
        )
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


@routes.get("/files/<path:path>")
def file(path: str) -> str:
    from bqfeed.tracing import trace

    with current_view().project.working() as run:
        found = trace(run, path)
    if not found.loads:
        abort(404, f"No feed has taken a file {path}.")
    return render_template("file.html", path=path, trace=found)
