"""Keeps Terraform's state in a bucket of its own, where a second laptop or a CI job finds it."""

import re
from pathlib import Path

from bqfeed.deploy.names import deployment_name
from bqfeed.digest import fingerprint
from bqfeed.gcp.clients import Google
from bqfeed.gcp.resources import own_bucket_has_objects
from bqfeed.spec.resolved import Config

_FILE = "backend.tf"
_MARK = "# Written by bqfeed. To keep the state elsewhere, remove this line and edit the rest.\n"
_BACKEND = re.compile(r'^\s*(backend\s+"|cloud\s*\{)', re.MULTILINE)


def keep_remotely(config: Config, folder: Path) -> list[str]:
    """Returns the arguments for `init`. A backend of the user's own is left alone."""
    texts = (file.read_text("utf-8") for file in folder.glob("*.tf"))
    if any(_BACKEND.search(text) and _MARK not in text for text in texts):
        return []
    environment = config.environment
    name = f"{deployment_name(config)}-state-{fingerprint(environment.project)[:12]}"
    has_state = own_bucket_has_objects(Google(environment), name)
    backend = f'terraform {{\n  backend "gcs" {{\n    bucket = "{name}"\n  }}\n}}\n'
    (folder / _FILE).write_text(f"{_MARK}\n{backend}", "utf-8")
    # A state in the folder is moved there, but never over one that is there already.
    return ["-reconfigure"] if has_state else ["-migrate-state", "-force-copy"]
