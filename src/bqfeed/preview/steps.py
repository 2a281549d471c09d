"""Finds the query that a step would run now, and looks at its rows."""

import datetime as dt
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import msgspec
from msgspec import Struct

from bqfeed.errors import ConfigError, QueryError, suggest
from bqfeed.functions import with_functions
from bqfeed.names import fill_table
from bqfeed.patterns import Values
from bqfeed.pending.causes import Cause
from bqfeed.pending.scene import Scene
from bqfeed.pending.schedule import cause_of, slots_from
from bqfeed.pending.watching import Watcher
from bqfeed.preview.profiles import ROWS, Profile, profiles
from bqfeed.project import Project
from bqfeed.ranks import rank
from bqfeed.recipes.expressions import GOOGLESQL
from bqfeed.recipes.transform import Transform
from bqfeed.result import Result, json_of
from bqfeed.run import Request, Run
from bqfeed.schema import TableName
from bqfeed.spec import FILE
from bqfeed.spec.models import Load, Python, Recipe
from bqfeed.spec.resolved import Config, Feed, Step
from bqfeed.sqltext.words import split_last, statements_of, words_of
from bqfeed.steps import kind_of
from bqfeed.steps.recipe.compiling import Compiler

# What may stand before a script's last query, since it changes nothing that lasts.
_HARMLESS = ("DECLARE ", "SET ", "CREATE TEMP", "CREATE OR REPLACE TEMP")
_NOTES = {
    Load: "A load has no SQL. This is its table as it stands.",
    Python: "These are the rows that the function would get. It was not called.",
}


class Stage(Struct, frozen=True):
    """One of a recipe's transforms. They are numbered from 1."""

    number: int
    kind: str
    summary: str
    location: str


class Preview(Struct, kw_only=True):
    feed: str = ""
    step: str = ""
    # The variables that the step uses, as they were filled.
    values: dict[str, str] = {}
    transforms: list[Stage] = []
    # How many of the transforms the rows have been through.
    after: int = 0
    note: str = ""
    sql: str
    row_count: int
    # The first rows, with values as JSON holds them.
    rows: list[list[Any]]
    columns: list[Profile]


def stages(step: Step) -> list[Stage]:
    transforms = step.options.transforms if isinstance(step.options, Recipe) else ()
    return [
        Stage(index + 1, each.kind(), _summary(each), step.locations["transforms", index])
        for index, each in enumerate(transforms)
    ]


def _summary(transform: Transform) -> str:
    options = msgspec.to_builtins(transform)
    del options["transform"]
    is_single = len(transform.__struct_fields__) == 1
    return " ".join(spelled(next(iter(options.values())) if is_single else options).split())


def spelled(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {spelled(item)}" for key, item in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def preview_table(project: Project, table: str, *, rows: int = 10) -> Preview:
    name = TableName.parse(table, project.config.dataset)
    with project.working() as run:
        return _look(run, f"SELECT * FROM {GOOGLESQL.table(name)}", {}, rows)


def preview_step(
    project: Project,
    feed_name: str,
    step_name: str = "",
    after: int | None = None,
    *,
    rows: int = 10,
    values: Values | None = None,
) -> Preview:
    """The rows of a step, or those of a recipe `after` so many transforms.

    The default step is the first recipe, or else the first that has a query. Variables that
    `values` leaves out are those of the latest slot, file or table.
    """
    feed, step = _find(project.config, feed_name, step_name)
    transforms = stages(step)
    if after is not None and not 0 <= after <= len(transforms):
        hint = f"Give 0 for its source, or up to {len(transforms)}." if transforms else ""
        raise ConfigError(f'The step "{step.name}" has no transform {after}.', hint=hint)
    billed = step.maximum_bytes_billed
    with project.working() as run, run.warehouse.session(maximum_bytes_billed=billed):
        values = _values(run, feed, step, values or {})
        kind = kind_of(step)(run, step)
        placing: AbstractContextManager[None] = nullcontext()
        with _explaining(step):
            if transforms:
                compiler = Compiler(kind, values)
                sql, placing = compiler.compile(after), compiler.placing_errors()
            elif step.files:
                table = fill_table(step.tables[0], values, run.config.dataset)
                sql = f"SELECT * FROM {GOOGLESQL.table(table)}"
            else:
                sql = kind.query(values)
            with placing:
                preview = _look(run, sql, values, rows)
    preview.feed, preview.step, preview.transforms = feed_name, step.name, transforms
    preview.values = {name: str(value) for name, value in values.items()}
    preview.after = len(transforms) if after is None else after
    preview.note = _NOTES.get(type(step.options), "")
    return preview


def _find(config: Config, feed_name: str, step_name: str) -> tuple[Feed, Step]:
    feed = config.feed(feed_name)
    chosen = [feed.step(step_name)] if step_name else feed.steps
    if not (with_rows := [step for step in chosen if not step.link]):
        raise ConfigError(
            "A fetch or a sending has no rows to preview.", hint="Choose a step that has."
        )
    return feed, min(
        with_rows, key=lambda step: (step.options.kind != "recipe", step.options.kind == "load")
    )


def _values(run: Run, feed: Feed, step: Step, given: Values) -> Values:
    known = [*feed.variables, *run.config.vars]
    for name in given.keys() - set(known):
        raise ConfigError(f'There is no variable "{name}" here.', hint=suggest(name, known))
    wanted = [name for name in step.uses if name not in given]
    if not wanted:
        return given
    if not feed.is_watching:
        slots = slots_from(feed, run.now, backwards=True) if feed.schedule else None
        causes = [cause_of(next(slots) if slots else run.now.astimezone(dt.UTC), feed.timezone)]
    elif not (causes := _causes(run, feed)):
        message = f"Nothing matches the trigger yet, so {{{wanted[0]}}} has no value."
        raise ConfigError(message, hint=f"Give one with --param {wanted[0]}=VALUE.")
    latest = max(causes, key=lambda cause: rank(cause.values, cause.item))
    return {**{name: latest.values[name] for name in wanted if name in latest.values}, **given}


def _causes(run: Run, feed: Feed) -> list[Cause]:
    every_day = Request(days=(dt.date.min, dt.date.max))
    return Watcher(Scene(run, every_day), feed).look((), is_whole=True).causes


@contextmanager
def _explaining(step: Step) -> Iterator[None]:
    try:
        yield
    except QueryError as error:
        if not error.location.startswith(FILE):
            error.location = ", ".join(filter(None, (step.location, error.location)))
        if error.is_missing_object and not error.hint:
            error.hint = "If a feed makes it, `bqfeed run` that feed first."
        raise


def _look(run: Run, sql: str, values: Values, rows: int) -> Preview:
    before, query = split_last(sql)
    starts = (" ".join(word.keyword for word in words[:4]) for words, _ in statements_of(before))
    is_query = any(word.keyword in ("SELECT", "WITH", "FROM", "(") for word in words_of(query)[:1])
    if not (is_query and all(start.startswith(_HARMLESS) for start in starts)):
        hint = "`bqfeed check` tests it without running it."
        raise ConfigError("This step is a script that writes, so it has no preview.", hint=hint)

    def ask(script: str) -> Result:
        with run.warehouse.session(), with_functions(run, script) as ready:
            return Result(run.warehouse.query(ready, run.parameters(values)))

    sample = ask(_limited(before, query, rows))
    if any(field.name == "f0_" for field in sample.fields):
        # Only a result names the columns that have no name. A UNION takes its first query's.
        names = ", ".join(f"NULL AS {GOOGLESQL.name(field.name)}" for field in sample.fields)
        query = f"SELECT {names} FROM UNNEST([0]) WHERE FALSE UNION ALL ({query}\n)"

    def ask_about_rows(select: str) -> list[tuple[Any, ...]]:
        return list(ask(f"{before} WITH {ROWS} AS ({query}\n) {select}"))

    count, columns = profiles(sample.fields, ask_about_rows)
    first = [list(map(json_of, row, sample.fields)) for row in sample][:rows]
    return Preview(sql=sql, row_count=count, rows=first, columns=columns)


def _limited(before: str, query: str, rows: int) -> str:
    """The query's first rows, in its own order, and with its lines where they were."""
    depth, has_limit = 0, False
    for word in words_of(query):
        depth += (word.keyword == "(") - (word.keyword == ")")
        has_limit = has_limit or (depth == 0 and word.keyword in ("LIMIT", "|"))
    query = f"SELECT * FROM ({query})" if has_limit else query
    return f"{before}{query}\nLIMIT {rows}"
