"""Each command: translate the request, call Project, present the result."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from bqfeed.cli import display
from bqfeed.cli.overviews import (
    plan_text,
    show_check,
    show_history,
    show_path_check,
    show_status,
    show_tables,
)
from bqfeed.errors import ConfigError, Error, InvalidProject, reporting_system_errors
from bqfeed.project import Project
from bqfeed.report import Problem, Report
from bqfeed.spec import FILE
from bqfeed.spec.decode import option_value, variable_value
from bqfeed.spec.resolve import read_text

if TYPE_CHECKING:
    from bqfeed.mending.erase import Erasure


def open_project(options: Namespace, *, needs_feeds: bool = True) -> Project:
    if needs_feeds and Path(options.folder).is_dir() and not Path(options.folder, FILE).exists():
        hint = "Start a project with `bqfeed init`, or name its folder with -C."
        raise ConfigError(f"There is no {FILE} in {Path(options.folder).resolve()}.", hint=hint)
    return Project(options.folder, options.env, observer=display.Terminal(is_quiet=options.json))


def print_json(value: Any) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def show_error(error: Error, options: Namespace) -> None:
    print(display.printable(str(error)), file=sys.stderr)
    if options.json:
        problems = error.problems if isinstance(error, InvalidProject) else [error]
        print_json({"ok": False, "problems": [Problem.of(problem) for problem in problems]})


def _finish(report: Report, options: Namespace) -> int:
    if options.json:
        print_json({"ok": report.ok, **msgspec.structs.asdict(report)})
    elif not report.results:
        print("Nothing to do.")
    if report.waiting:
        print(
            f"Still held or failed from earlier runs: {report.waiting:,}. See `bqfeed status`.",
            file=sys.stderr,
        )
    if report.outdated:
        print(
            f"Outdated: {display.counted(report.outdated, 'result')}. `bqfeed redo` does that work"
            " again, and `bqfeed skip` accepts it.",
            file=sys.stderr,
        )
    if report.blocked:
        print(f"Waiting for other feeds: {report.blocked:,}. See `bqfeed status`.", file=sys.stderr)
    return 0 if report.ok else 1


def _assignments(pairs: list[str], flag: str) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise ConfigError(f'{flag} takes NAME=VALUE, not "{pair}".')
    return dict(pair.split("=", 1) for pair in pairs)


def parameters(options: Namespace) -> dict[str, Any]:
    given = _assignments(options.param, "--param")
    return {name: variable_value(text) for name, text in given.items()}


def init(options: Namespace) -> int:
    from bqfeed.cli.starter import write_example

    with reporting_system_errors(options.folder):
        files = write_example(options.example, Path(options.folder))
    if options.json:
        print_json({"files": files})
    else:
        print("\n".join(f"Wrote {file}" for file in files))
        print("Next: `bqfeed run`, then `bqfeed status`.", file=sys.stderr)
    return 0


def load(options: Namespace) -> int:
    keys: dict[str, Any] = {"mode": options.mode} if options.mode else {}
    keys |= {key: option_value(value) for key, value in _assignments(options.set, "--set").items()}
    for reserved in keys.keys() & {
        "source",
        "table",
        "save",
        "schedule",
        "every",
        "from",
        "to",
        "url",
        "path",
        "connection",
    }:
        raise ConfigError(f"--set cannot give {reserved}.")
    for name, mark, value in (header.partition(":") for header in options.header):
        if not mark:
            raise ConfigError("--header takes 'Name: value'.")
        keys.setdefault("headers", {})[name.strip()] = value.strip()
    when = {"schedule": options.schedule, "every": options.every}
    project = open_project(options, needs_feeds=False)
    report = project.load(options.source, options.table, save=options.save, **when, **keys)
    if options.save:
        saved = f"Saved as the feed {options.save} in {FILE}."
        saved += " `bqfeed run` does whatever has fallen due."
        print(saved if report.ok else "Nothing was saved.", file=sys.stderr)
    return _finish(report, options)


def run(options: Namespace) -> int:
    return _finish(open_project(options).run(*options.feeds, force=options.force), options)


def retry(options: Namespace) -> int:
    return _finish(open_project(options).retry(*options.what), options)


def skip(options: Namespace) -> int:
    return _finish(open_project(options).skip(*options.what), options)


def _confirmed(text: str, options: Namespace) -> bool:
    print(display.printable(text), file=sys.stderr if options.json else sys.stdout, flush=True)
    if not (options.yes or sys.stdin.isatty()):
        raise ConfigError("Nothing was changed.", hint="Add --yes to go ahead unasked.")
    if not options.yes:
        print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return bool(options.yes or sys.stdin.readline().strip().lower() in ("y", "yes"))


def redo(options: Namespace) -> int:
    report = open_project(options).redo(
        *options.what,
        first=options.first,
        last=options.last,
        confirm=lambda work: _confirmed(plan_text("To be done again:", work), options),
    )
    return _finish(report, options)


def undo(options: Namespace) -> int:
    report = open_project(options, needs_feeds=False).undo(
        *options.paths, confirm=lambda work: _confirmed(plan_text("To be undone:", work), options)
    )
    return _finish(report, options)


def erase(options: Namespace) -> int:
    def confirm(erasure: "Erasure") -> bool:
        beyond = (f"  {line}" for line in erasure.out_of_reach)
        lines = plan_text("To be erased:", erasure.work), "Out of its reach:", *beyond
        return _confirmed("\n".join(lines), options)

    project = open_project(options, needs_feeds=False)
    return _finish(project.erase(options.table, options.where, confirm=confirm), options)


def tables(options: Namespace) -> int:
    found = open_project(options, needs_feeds=False).tables(options.table)
    print_json({"tables": found}) if options.json else show_tables(found)
    return 0


def sample(options: Namespace) -> int:
    rows = open_project(options).sample(
        options.table,
        options.source,
        rows=options.rows,
        confirm=lambda text: _confirmed(text, options),
    )
    print_json({"rows": rows}) if options.json else print(
        f"Copied {display.counted(rows, 'row')} of {options.table}."
    )
    return 0


def backfill(options: Namespace) -> int:
    report = open_project(options).backfill(
        options.feed, options.first, options.last, force=options.force
    )
    return _finish(report, options)


def query(options: Namespace) -> int:
    from bqfeed.cli.rows import print_rows

    if options.file:
        sql = read_text(Path(), options.file)
    elif options.sql != "-":
        sql = options.sql
    elif sys.stdin.isatty():
        hint = "Give it as an argument, with --file, or on standard input."
        raise ConfigError("There is no SQL to run.", hint=hint)
    else:
        try:
            sql = sys.stdin.buffer.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ConfigError("The SQL is not UTF-8 text.", hint="Save it as UTF-8.") from None
    stream = open_project(options, needs_feeds=False).stream(sql, **parameters(options))
    with stream as rows, reporting_system_errors("standard output"):
        print_rows(rows, "json" if options.json else options.format)
    return 0


def status(options: Namespace) -> int:
    feeds = open_project(options).status(*options.feeds)
    print_json({"feeds": feeds}) if options.json else show_status(
        feeds, with_pending=bool(options.feeds)
    )
    return int(any(feed.state not in ("ok", "pending", "paused") for feed in feeds))


def history(options: Namespace) -> int:
    results = open_project(options, needs_feeds=False).history(*options.feeds, runs=options.runs)
    print_json({"results": results}) if options.json else show_history(results, options.files)
    return 0


def check(options: Namespace) -> int:
    project = open_project(options)
    if options.path:
        answer = project.check_path(options.path)
        print_json(answer) if options.json else show_path_check(answer)
        return 0
    report = project.check()
    if options.json:
        print_json({"ok": not report.problems, **msgspec.structs.asdict(report)})
    else:
        show_check(report)
    for text in [f"Warning: {text}" for text in report.warnings] + list(map(str, report.problems)):
        print(display.printable(text), file=sys.stderr)
    return 2 if report.problems else 0


def schema(options: Namespace) -> int:
    from bqfeed.spec.json_schema import json_schema

    print_json(json_schema())
    return 0
