"""The command line's grammar. The reference page is made from it."""

import argparse
import datetime as dt
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn, get_args

from bqfeed.errors import suggest
from bqfeed.spec import Mode

EXAMPLES = Path(__file__).parent.parent / "examples"
# Commands that have a module to themselves, with `add_to` and `main`.
OWN_MODULES = ("serve", "preview", "test", "doctor", "deploy")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n  See `{self.prog} --help`.\n")

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            self.error(f'"{value}" is not a choice here. {suggest(value, action.choices)}')


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("bqfeed", version("bqfeed"))
        parser.exit()


def date(text: str) -> dt.date:
    return dt.date.fromisoformat(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def add_pairs(parser: argparse.ArgumentParser, flag: str, metavar: str, help: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=help)


def _add_shared(parser: argparse.ArgumentParser, **defaults: Any) -> None:
    """They may stand before or after the command, so a command gives them no defaults."""
    quiet: dict[str, Any] = {"default": argparse.SUPPRESS}
    parser.add_argument(
        "-C", dest="folder", metavar="DIR", help="the project's folder (default: this one)", **quiet
    )
    parser.add_argument("--env", metavar="NAME", help="the environment (default: local)", **quiet)
    parser.add_argument("--json", action="store_true", help="print the result as JSON", **quiet)
    parser.set_defaults(**defaults)


def parser() -> argparse.ArgumentParser:
    root = _Parser(
        prog="bqfeed",
        description="Event-driven data feeds in and out of BigQuery. Start with `bqfeed init`.",
        epilog=("Exit status: 0 done; 1 work is held or failed; 2 bad usage or configuration."),
    )
    _add_shared(root, folder=".", env="local", json=False)
    root.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = root.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"Example: bqfeed {name} {example}",
        )
        _add_shared(added)
        return added

    init = command("init", "write a project that runs at once", "&& bqfeed run")
    examples = sorted(path.name for path in EXAMPLES.iterdir() if path.is_dir())
    init.add_argument(
        "example",
        nargs="?",
        default="orders",
        choices=examples,
        metavar="EXAMPLE",
        help=f"one of {', '.join(examples)} (default: orders)",
    )

    load = command(
        "load",
        "load a file, a pattern or an address into a table, with no YAML",
        'https://example.com/prices.csv prices --save prices --every "day 06:00"',
    )
    load.add_argument(
        "source",
        metavar="SOURCE",
        help="a path, a pattern such as 'sales/*.csv', or an https, sftp, s3 or database address",
    )
    load.add_argument("table", metavar="TABLE", help="table or dataset.table")
    modes = get_args(Mode)
    load.add_argument(
        "--mode",
        choices=modes,
        metavar="MODE",
        help=f"one of {', '.join(modes)} (default: append; but replace for a whole database"
        " table, or a saved fixed address)",
    )
    keys = "encoding=windows-1252 or 'columns={zip: STRING}'"
    add_pairs(
        load,
        "--set",
        "KEY=VALUE",
        f"any other key of the load, its fetch or its connection, such as {keys}",
    )
    add_pairs(load, "--header", "'NAME: VALUE'", "a header for the request; it may hold ${SECRET}")
    load.add_argument(
        "--save", default="", metavar="NAME", help="if it works, keep it in feeds.yaml as this feed"
    )
    load.add_argument(
        "--every",
        default="",
        metavar="WHEN",
        help="run the saved feed every hour, 'day 06:00' or the like",
    )
    load.add_argument("--schedule", default="", metavar="CRON", help="the same in cron, in UTC")

    check = command(
        "check",
        "validate the project, and show its pending work with SQL and cost",
        "landing/orders.csv",
    )
    check.add_argument(
        "path", nargs="?", metavar="PATH", help="say which feed takes this file, or why none does"
    )

    run = command("run", "do all that is pending, and all that this sets off", "orders --force")
    run.add_argument("feeds", nargs="*", metavar="FEED", help="only these, and what they set off")
    run.add_argument(
        "--force",
        action="store_true",
        help="repeat the latest slot, table or file; loads still take only pending files",
    )

    query = command("query", "run GoogleSQL", "'SELECT COUNT(*) FROM orders'")
    query.add_argument(
        "sql",
        nargs="?",
        default="-",
        metavar="SQL",
        help="a query or a script (default: standard input)",
    )
    query.add_argument("--file", metavar="PATH", help="read the SQL from a file")
    query.add_argument(
        "--format",
        choices=("table", "csv", "jsonl"),
        default="table",
        help="how to print the rows (default: table)",
    )
    add_pairs(query, "--param", "NAME=VALUE", "a value for @NAME, typed as in `vars`")

    status = command("status", "show each feed's state, and all that needs attention", "orders")
    status.add_argument(
        "feeds",
        nargs="*",
        metavar="FEED",
        help="only these, with their pending work and its reasons",
    )

    history = command("history", "show past runs and their files", "orders --files")
    history.add_argument("feeds", nargs="*", metavar="FEED", help="only these")
    history.add_argument(
        "--runs", type=count, default=20, metavar="N", help="how many runs (default: 20)"
    )
    history.add_argument("--files", action="store_true", help="list each file")

    for name, summary in (
        ("retry", "try held files and failed runs again"),
        ("skip", "record held files, failed runs and outdated work as done"),
    ):
        either = command(name, summary, "landing/orders.csv")
        either.add_argument(
            "what", nargs="*", metavar="FEED|PATH", help="only these; a path may hold *"
        )

    redo = command("redo", "do work again, by today's feeds.yaml", "report --from 2025-01-01")
    redo.add_argument(
        "what",
        nargs="*",
        metavar="FEED|TABLE|PATH",
        help="all of their work (default: all that is outdated)",
    )
    redo.add_argument("--from", dest="first", type=date, metavar="DATE", help="the first day")
    redo.add_argument("--to", dest="last", type=date, metavar="DATE", help="the last day")

    undo = command(
        "undo", "take files out of their tables, as if they had never come", "landing/orders.csv"
    )
    undo.add_argument("paths", nargs="+", metavar="PATH", help="a loaded file; it may hold *")

    erase = command(
        "erase",
        "remove rows, and every copy that bqfeed keeps of them",
        "customers --where 'id = 7'",
    )
    erase.add_argument("table", metavar="TABLE", help="table or dataset.table")
    erase.add_argument("--where", required=True, metavar="CONDITION", help="which rows")

    tables = command("tables", "list the tables, and where each comes from", "orders")
    tables.add_argument(
        "table", nargs="?", default="", metavar="TABLE", help="only this, with its columns"
    )

    sample = command(
        "sample", "copy some rows of a cloud table to the laptop", "orders --from prod"
    )
    sample.add_argument("table", metavar="TABLE", help="table or dataset.table")
    sample.add_argument(
        "--from", dest="source", required=True, metavar="ENV", help="the environment that has it"
    )
    sample.add_argument(
        "--rows", type=count, default=1000, metavar="N", help="how many (default: 1000)"
    )
    for asking in (redo, undo, erase, sample):
        asking.add_argument("--yes", action="store_true", help="do not ask first")

    backfill = command(
        "backfill",
        "run a feed for past slots, tables or files",
        "report --from 2025-01-01 --to 2025-01-31",
    )
    backfill.add_argument("feed", metavar="FEED", help="the feed")
    backfill.add_argument(
        "--from", dest="first", type=date, required=True, metavar="DATE", help="the first day"
    )
    backfill.add_argument(
        "--to", dest="last", type=date, required=True, metavar="DATE", help="the last day"
    )
    backfill.add_argument("--force", action="store_true", help="also repeat the days that are done")

    for name in OWN_MODULES:
        import_module(f"bqfeed.cli.{name}").add_to(command)
    command("schema", "print the JSON Schema of feeds.yaml, for editors", "> feeds.schema.json")
    return root
