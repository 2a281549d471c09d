"""Runs OpenTofu or Terraform on a deployment: the plan first, and then exactly that plan."""

import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from bqfeed.errors import ConfigError, Error

_PLAN = "bqfeed.tfplan"
_STDERR = 2
# What `plan -detailed-exitcode` returns when there are changes.
_HAS_CHANGES = 2
_HINTS = {
    "init": "It needs the network once, to download Google's provider.",
    "plan": "If it found no credentials, run `gcloud auth application-default login`.",
    "apply": "What it made is kept. New APIs and roles take minutes to settle, so try once more.",
}


def find_program() -> str:
    if program := shutil.which("tofu") or shutil.which("terraform"):
        return program
    hint = "Install OpenTofu (https://opentofu.org) or Terraform, 1.7 or later."
    raise ConfigError("--apply needs `tofu` or `terraform` on PATH.", hint=hint)


def apply(
    program: str, folder: Path, confirm: Callable[[], bool], init: Sequence[str], *, destroys: bool
) -> Literal["applied", "unchanged", "declined"]:
    def run(command: str, *arguments: str) -> int:
        line = [program, command, "-input=false", *arguments]
        process = subprocess.Popen(line, cwd=folder, stdin=subprocess.DEVNULL, stdout=_STDERR)
        try:
            status = process.wait()
        except KeyboardInterrupt:
            process.wait()  # it got the signal too, and must not be killed while it saves its state
            raise
        if status and (command, status) != ("plan", _HAS_CHANGES):
            message = f"`{Path(program).name} {command}` failed, for the reason above."
            raise Error(message, hint=_HINTS[command])
        return status

    run("init", *init)
    try:
        if not run("plan", "-detailed-exitcode", *["-destroy"] * destroys, f"-out={_PLAN}"):
            return "unchanged"
        if not confirm():
            return "declined"
        run("apply", _PLAN)
        return "applied"
    finally:
        (folder / _PLAN).unlink(missing_ok=True)
