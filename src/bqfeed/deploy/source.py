"""The function's source: an entry point, bqfeed itself, the project and pinned requirements."""

import io
import zipfile
from pathlib import Path

from bqfeed.spec.project_files import project_files
from bqfeed.spec.resolved import Config

_PACKAGE = Path(__file__).parent.parent
# Examples hold data, and the console's pages are served only by `bqfeed serve`.
_LEFT_OUT = ("examples", "console")
_MAIN = '''\
"""The entry point of the Cloud Run function. Written by `bqfeed deploy`."""

from functools import cache
from pathlib import Path
from threading import Lock

# Requests that come together at a cold start must still share one worker.
_STARTING = Lock()


@cache
def _function():
    # Not at the top, where the server's parent process would pay for the imports too.
    from bqfeed.function import Function

    return Function(Path(__file__).parent / "project", {env!r})


def handle(request):
    with _STARTING:
        function = _function()
    return function(request)
'''
_JOB = '''\
"""The entry point of the Cloud Run jobs. Written by `bqfeed deploy`."""

import sys
from pathlib import Path

from bqfeed.function.job import run_job

sys.exit(run_job(Path(__file__).parent / "project", {env!r}, sys.argv[1]))
'''


def function_source(config: Config, requirements: str) -> dict[str, bytes]:
    files = {f"project/{path}": content for path, content in project_files(config).items()}
    for file in _PACKAGE.rglob("*"):
        parts = file.relative_to(_PACKAGE).parts
        is_own = not any(part == "__pycache__" or part.startswith(".") for part in parts)
        if file.is_file() and is_own and parts[0] not in _LEFT_OUT and file.suffix != ".tf":
            files["/".join(["bqfeed", *parts])] = file.read_bytes()
    files["main.py"] = _MAIN.format(env=config.env).encode()
    files["job.py"] = _JOB.format(env=config.env).encode()
    files["requirements.txt"] = requirements.encode()
    return dict(sorted(files.items()))


def zipped(files: dict[str, bytes]) -> bytes:
    """The same bytes for the same files, so that Terraform rebuilds only after a change."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in files.items():
            entry = zipfile.ZipInfo(path)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # Unix, and readable
            archive.writestr(entry, content)
    return buffer.getvalue()
