"""The project's files that its feeds need. Nothing else is deployed, so no data or .env can be."""

import ast
import posixpath
from collections.abc import Iterator
from pathlib import Path

from bqfeed.errors import ConfigError
from bqfeed.spec import FILE
from bqfeed.spec.models import Python
from bqfeed.spec.resolved import Config


def project_files(config: Config) -> dict[str, bytes]:
    paths = {FILE, *config.functions}
    for feed in config.feeds.values():
        for step in feed.steps:
            paths.update(_inside(path, step.location) for path in step.project_files)
    return {path: (config.folder / path).read_bytes() for path in paths} | python_files(config)


def python_files(config: Config) -> dict[str, bytes]:
    """The modules that `python` steps call, with all of the project's that they import."""
    names = [
        step.options.call.partition(":")[0]
        for feed in config.feeds.values()
        for step in feed.steps
        if isinstance(step.options, Python)
    ]
    found: dict[str, bytes] = {}
    while names:
        for file in _files_of(config.folder, names.pop().partition(".")[0]):
            if (path := file.relative_to(config.folder).as_posix()) not in found:
                found[path] = file.read_bytes()
                names += _imports(found[path], path)
    return found


def _inside(path: str, location: str) -> str:
    plain = posixpath.normpath(path.replace("\\", "/"))
    if plain.startswith("../") or Path(path).is_absolute():
        message = f"{path} is outside the project's folder, so it cannot be deployed."
        raise ConfigError(message, location=location, hint="Move it in, or link to it from there.")
    return plain


def _files_of(folder: Path, name: str) -> list[Path]:
    module = folder / f"{name}.py"
    return [module] if module.is_file() else sorted((folder / name).rglob("*.py"))


def _imports(source: bytes, path: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise ConfigError(f"{error.msg}.", location=f"{path}:{error.lineno}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
