"""Writes deploy/ENV/. It needs no credentials, and sends no request."""

import json
import re
import shutil
from pathlib import Path

from msgspec import Struct

from bqfeed.deploy.grants import Grant, grants_of
from bqfeed.deploy.names import deployment_name
from bqfeed.deploy.needs import Needs
from bqfeed.deploy.requirements import RUNTIME, Requirements
from bqfeed.deploy.settings import settings
from bqfeed.deploy.source import function_source, zipped
from bqfeed.deploy.triggers import Triggers
from bqfeed.deploy.workflow import definition
from bqfeed.errors import ConfigError, reporting_system_errors
from bqfeed.manifest import manifest_of, manifest_path
from bqfeed.project import Project
from bqfeed.spec.project_files import python_files

_TERRAFORM = Path(__file__).parent / "terraform"
_HEADER = "# Written by `bqfeed deploy`, which will overwrite any edit.\n\n"
_IGNORED = "/.terraform/\n/function/\n/function.zip\n/*.tfplan\n/*.tfstate*\n"
# Variables that Cloud Run, the Functions Framework or bqfeed itself go by.
_RESERVED = re.compile(
    r"PORT|THREADS|WORKERS|BQFEED_(TIMEOUT|SOURCE)|K_(SERVICE|REVISION|CONFIGURATION)"
    r"|FUNCTION_(TARGET|SOURCE|SIGNATURE_TYPE)|X_GOOGLE_.*|\d.*"
)


class Deployment(Struct):
    folder: str
    # How its resources' names start.
    name: str
    # The function's account, which reads and writes the data.
    account: str
    grants: list[Grant]
    # Those that must be in Secret Manager before it is applied.
    secrets: list[str]
    warnings: list[str]


def write_deployment(project: Project, *, with_views: bool = False) -> Deployment:
    """Files of the user's own in the folder, Terraform's state among them, are left alone."""
    config = project.config
    if not re.fullmatch(r"\w[\w.-]*", config.env):
        message = f'The environment\'s name, "{config.env}", cannot be that of a folder.'
        raise ConfigError(message, hint="Use letters, digits, _ and -.")
    needs = Needs(project, with_views=with_views)
    for secret in filter(_RESERVED.fullmatch, needs.secrets):
        message = f"A deployed function cannot have a secret called {secret}."
        raise ConfigError(message, hint=f"Rename it, for example to FEED_{secret}.")
    triggers = Triggers(needs)
    grants = grants_of(needs, triggers)
    folder = config.folder / "deploy" / config.env
    with reporting_system_errors():
        kinds = (link.kind for link in config.links.values())
        requirements = Requirements(config.folder if python_files(config) else None, kinds)
        source = function_source(config, str(requirements))
        texts = {file.name: file.read_text("utf-8") for file in _TERRAFORM.glob("*.tf")}
        texts["feeds.tf"] = settings(needs, triggers, grants, RUNTIME, manifest_path(config))
        for key, workflow in triggers.workflows.items():
            texts[f"workflows/{key}.yaml"] = definition(config.feeds[workflow.feed])
        files = {path: (_HEADER + text).encode() for path, text in texts.items()}
        files |= {f"function/{path}": content for path, content in source.items()}
        files["function.zip"] = zipped(source)
        files["manifest.json"] = f"{json.dumps(manifest_of(config), indent=2)}\n".encode()
        files[".gitignore"] = _IGNORED.encode()
        _write(folder, files)
    name = deployment_name(config)
    # A project in a domain, such as example.com:data, has the parts the other way round here.
    domain = ".".join(reversed(config.environment.project.split(":")))
    account = f"{name}-function@{domain}.iam.gserviceaccount.com"
    warnings = [*config.warnings, *needs.warnings, *requirements.warnings]
    return Deployment(str(folder), name, account, grants, sorted(needs.secrets), warnings)


def _write(folder: Path, files: dict[str, bytes]) -> None:
    if (folder / "feeds.tf").exists():
        for own in ("function", "workflows"):
            if (folder / own).exists():
                shutil.rmtree(folder / own)
    elif taken := sorted(path for path in files if (folder / path).exists()):
        message = f"{folder / taken[0]} was not written by bqfeed, and would be overwritten."
        raise ConfigError(message, hint="Move it elsewhere.")
    for path in sorted(files, key=lambda path: path != "feeds.tf"):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(files[path])
