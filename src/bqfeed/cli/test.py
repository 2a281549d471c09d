"""`bqfeed test`: the project's own tests."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from bqfeed.errors import reporting_system_errors

if TYPE_CHECKING:
    from bqfeed.project_tests.running import CaseResult

_ADVICE = {
    "together": "- is expected and missing; + is there instead. If the change is meant: --update.",
    "shuffled": "The result depends on the order in which files come. Type the columns with\n"
    "  `columns`, order a merge with `sequence_by`, and have an export read only its own day.",
    "repeated": "The result depends on whether files come together, one by one or twice.",
    "interrupted": "A step that is cut short runs again, so a script must be safe to repeat.",
}


def add_to(command: Callable[[str, str, str], ArgumentParser]) -> None:
    summary = "run the project's tests, also under shuffled, repeated and interrupted delivery"
    test = command("test", summary, "first_week --update")
    test.add_argument("tests", nargs="*", metavar="TEST", help="only these folders of tests/")
    test.add_argument(
        "--update", action="store_true", help="write the expected files from what the feeds make"
    )
    test.add_argument("--seed", type=int, default=0, metavar="N", help="try another shuffle")


def main(options: Namespace) -> int:
    from bqfeed.cli.commands import open_project, print_json
    from bqfeed.cli.display import printable
    from bqfeed.project_tests.cases import find_cases
    from bqfeed.project_tests.running import run_case

    config, verdicts = open_project(options).config, []
    with reporting_system_errors():
        for case in find_cases(config, options.tests):
            verdicts.append(run_case(config, case, update=options.update, seed=options.seed))
            if not options.json:
                print(printable("\n".join(_lines(verdicts[-1]))), flush=True)
    failed = sum(verdict.failed is not None for verdict in verdicts)
    if options.json:
        print_json({"ok": not failed, "tests": verdicts})
    else:
        print(f"{len(verdicts) - failed} passed, {failed} failed.")
    return int(bool(failed))


def _lines(verdict: CaseResult) -> Iterator[str]:
    yield from (f"updated  {path}" for path in verdict.updated)
    if verdict.failed is None:
        yield f"passed   {verdict.test}  ({', '.join(verdict.passed)})"
        return
    yield f"FAILED   {verdict.test}  (delivery: {verdict.failed})"
    if verdict.order:
        yield f"  The files came as: {', '.join(verdict.order[:20])}"
    for difference in verdict.differences:
        yield f"  {difference.subject}:"
        yield from (f"    {line}" for line in difference.lines)
    if any(each.subject.startswith("expected/") for each in verdict.differences) or verdict.passed:
        yield f"  {_ADVICE[verdict.failed]}"
