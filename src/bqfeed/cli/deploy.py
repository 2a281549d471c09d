"""`bqfeed deploy`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from bqfeed.errors import ConfigError

if TYPE_CHECKING:
    from bqfeed.deploy.deployment import Deployment
    from bqfeed.deploy.grants import Grant
    from bqfeed.project import Project

_OWN_PLACES = {
    "function": "the function",
    "sources": "the buckets of functions' source",
    "repository": "the function's image repository",
}
_ENDINGS = {
    "written": "Nothing in the cloud was touched. Add --apply to see the plan and deploy.",
    "applied": "Deployed. The function has answered a message.",
    "unchanged": "The deployment is up to date.",
    "destroyed": "The deployment is gone. Its buckets, datasets, secrets and state are kept.",
    "declined": "Nothing was applied. Answer yes, or add --yes, to apply the plan.",
}


def add_to(command: Callable[[str, str, str], ArgumentParser]) -> None:
    deploy = command(
        "deploy", "write Terraform that runs the feeds on Google Cloud", "--env prod --apply"
    )
    deploy.add_argument(
        "--views",
        action="store_true",
        help="ask BigQuery what the views read, and grant that too, as --apply does",
    )
    deploy.add_argument(
        "--apply", action="store_true", help="show OpenTofu's or Terraform's plan, and apply it"
    )
    deploy.add_argument(
        "--destroy", action="store_true", help="remove the deployment; buckets and datasets stay"
    )
    deploy.add_argument("--yes", action="store_true", help="apply the plan without asking")


def cloud_project(options: Namespace) -> Project:
    from bqfeed.cli.commands import open_project

    project = open_project(options)
    if not project.config.environment.project:
        hint = "Name with --env one that has `project`, `location` and `storage` in feeds.yaml."
        raise ConfigError(f"The environment {options.env} is not on Google Cloud.", hint=hint)
    return project


def main(options: Namespace) -> int:
    import msgspec

    from bqfeed.cli.commands import print_json
    from bqfeed.cli.display import printable

    if options.yes and not (options.apply or options.destroy):
        raise ConfigError("--yes answers the question that --apply asks.", hint="Add --apply.")
    if options.apply and options.destroy:
        raise ConfigError("--apply and --destroy undo each other.", hint="Give one of them.")
    project = cloud_project(options)
    # Only now, since they need Google's libraries, whose absence open_project explains.
    from bqfeed.deploy.deployment import write_deployment

    deployment = write_deployment(project, with_views=options.views or options.apply)
    if not (options.json or options.destroy):
        print(printable(_described(deployment, project.config.environment.project)), flush=True)
    for warning in deployment.warnings:
        print(printable(f"Warning: {warning}"), file=sys.stderr)
    is_carried_out = options.apply or options.destroy
    outcome = _carry_out(project, Path(deployment.folder), options) if is_carried_out else "written"
    if options.json:
        fields = msgspec.structs.asdict(deployment)
        print_json({"ok": outcome != "declined", "outcome": outcome, **fields})
    print(_ENDINGS[outcome], file=sys.stderr)
    return int(outcome == "declined")


def _carry_out(project: Project, folder: Path, options: Namespace) -> str:
    from bqfeed.deploy.agents import summon_agents
    from bqfeed.deploy.apply import apply, find_program
    from bqfeed.deploy.probe import probe
    from bqfeed.deploy.state import keep_remotely

    program = find_program()
    init = keep_remotely(project.config, folder)

    def go_ahead() -> bool:
        if (is_agreed := options.yes or _confirm()) and not options.destroy:
            summon_agents(project.config)
        return is_agreed

    outcome = apply(program, folder, go_ahead, init, destroys=options.destroy)
    if outcome == "declined" or options.destroy:
        return outcome if outcome == "declined" else "destroyed"
    print("Waiting for the function to answer a message.", file=sys.stderr, flush=True)
    probe(project)
    return outcome


def _confirm() -> bool:
    print("Apply this plan? Type yes: ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() == "yes"


def _described(deployment: Deployment, project: str) -> str:
    lines = [f"Wrote {deployment.folder}, which grants:"]
    made = [grant for grant in deployment.grants if not grant.is_for_owner]
    for to, grants in groupby(made, key=lambda grant: grant.to):
        lines += ["", f"To the {to}" + (f" ({deployment.account})" if to == "function" else "")]
        lines += map(_line, grants)
    if asked := [grant for grant in deployment.grants if grant.is_for_owner]:
        lines += ["", f"Ask the owners to grant {deployment.account}", *map(_line, asked)]
    if deployment.secrets:
        lines += ["", "These secrets must be in Secret Manager. Each command reads a value:"]
        lines += (
            f"  gcloud secrets create {name} --project={project} --data-file=-"
            for name in deployment.secrets
        )
    return "\n".join(lines)


def _line(grant: Grant) -> str:
    place = _OWN_PLACES.get(grant.kind, f"{grant.kind} {grant.resource}")
    return f"  {grant.role} on {place}: {grant.reason}"
