"""`bqfeed doctor`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable


def add_to(command: Callable[[str, str, str], ArgumentParser]) -> None:
    doctor = command(
        "doctor",
        "try the connections, and look for what would stop a deployment",
        "--env prod --deep",
    )
    doctor.add_argument(
        "--deep",
        action="store_true",
        help="also try what bqfeed relies on, in scratch datasets; it bills under 1 GB",
    )


def main(options: Namespace) -> int:
    from bqfeed.cli.commands import open_project, print_json
    from bqfeed.cli.deploy import cloud_project
    from bqfeed.cli.display import printable
    from bqfeed.doctor import examine

    project, diagnoses = open_project(options), []
    if not project.config.links:
        project = cloud_project(options)
    for each in examine(project, deep=options.deep):
        diagnoses.append(each)
        if not options.json:
            lines = filter(None, (f"{each.state:<8} {each.subject}", each.detail, each.remedy))
            print(printable("\n  ".join(lines)), flush=True)
    is_well = all(each.state != "problem" for each in diagnoses)
    # With no answer at all, as without credentials, nothing has been shown.
    is_well &= any(each.state == "ok" for each in diagnoses)
    if options.json:
        print_json({"ok": is_well, "diagnoses": diagnoses})
    return int(not is_well)
