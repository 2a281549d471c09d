"""`bqfeed preview`: a step's SQL, its first rows and a profile of each column."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from bqfeed.cli.arguments import add_pairs, count


def add_to(command: Callable[[str, str, str], ArgumentParser]) -> None:
    parser = command(
        "preview",
        "show a step's SQL, first rows and column profiles, and write nothing",
        "graphs --step count --after 2",
    )
    parser.add_argument("feed", metavar="FEED", help="the feed")
    parser.add_argument(
        "--step", default="", metavar="NAME", help="the step (default: its first recipe or query)"
    )
    parser.add_argument(
        "--after",
        type=int,
        metavar="N",
        help="stop after a recipe's Nth transform; 0 is its source",
    )
    parser.add_argument(
        "--rows", type=count, default=10, metavar="N", help="how many rows to show (default: 10)"
    )
    help = "a variable's value (default: that of the latest slot, file or table)"
    add_pairs(parser, "--param", "NAME=VALUE", help)


def main(options: Namespace) -> int:
    from bqfeed.cli import commands
    from bqfeed.cli.display import printable
    from bqfeed.cli.preview_text import lines_of
    from bqfeed.preview import preview_step

    preview = preview_step(
        commands.open_project(options),
        options.feed,
        options.step,
        options.after,
        rows=options.rows,
        values=commands.parameters(options),
    )
    if options.json:
        commands.print_json(preview)
    else:
        print(printable("\n".join(lines_of(preview))))
    return 0
