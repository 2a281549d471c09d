"""The function's requirements: the versions that bqfeed runs with here, and the project's own."""

import re
import sys
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, distribution, packages_distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from bqfeed.connections.kind import Connection
from bqfeed.errors import ConfigError
from bqfeed.spec.resolve import read_text

FILE = "requirements.txt"
# The same Python as here, since the pinned versions are known to exist for it.
_MINOR = min(sys.version_info.minor, 14)
RUNTIME = f"python3{_MINOR}"
_PLATFORM = {
    "python_version": f"3.{_MINOR}",
    "python_full_version": f"3.{_MINOR}.99",
    "implementation_name": "cpython",
    "platform_python_implementation": "CPython",
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
}
# BigQuery runs JavaScript itself.
_LOCAL_ONLY = {"mini-racer"}


class Requirements:
    def __init__(self, folder: Path | None, kinds: Iterable[type[Connection]] = ()) -> None:
        """With a `folder`, also those of its requirements.txt. `kinds` are of its connections."""
        self._lines: dict[str, str] = {}
        self._seen: set[tuple[str, str]] = set()
        own = _needed_by("bqfeed", "gcp")
        self._add(r for r in own if canonicalize_name(r.name) not in _LOCAL_ONLY)
        self._add([Requirement("functions-framework>=3.10,<4")])
        for kind in kinds:
            self._add(_needed_for(kind))
        self.warnings: list[str] = []
        if folder and (folder / FILE).exists():
            for requirement in _read(folder):
                self._add_users(requirement)

    def __str__(self) -> str:
        return "".join(f"{line}\n" for _, line in sorted(self._lines.items()))

    def _add(self, requirements: Iterable[Requirement]) -> None:
        for requirement in requirements:
            # bqfeed comes along as source, though a kind of connection may ask for it.
            if (name := canonicalize_name(requirement.name)) == "bqfeed":
                continue
            if not (version := _installed(name)):
                self._lines.setdefault(name, _without_marker(requirement))
                continue
            self._lines[name] = f"{name}=={version.partition('+')[0]}"
            for extra in ("", *sorted(requirement.extras)):
                if (name, extra) not in self._seen:
                    self._seen.add((name, extra))
                    self._add(_needed_by(name, extra))

    def _add_users(self, requirement: Requirement) -> None:
        name = canonicalize_name(requirement.name)
        version = _installed(name)
        if version and not requirement.url and requirement.specifier.contains(version, True):
            return self._add([requirement])
        if name in self._lines:
            message = f"{FILE} asks for {requirement}, but bqfeed runs with {self._lines[name]}."
            raise ConfigError(message, hint=f"Run `pip install -r {FILE}`, or loosen that line.")
        self._lines[name] = _without_marker(requirement)
        self.warnings.append(f"{name} is not installed here as {FILE} asks, so it is not pinned.")


def _needed_for(kind: type[Connection]) -> list[Requirement]:
    package = kind.__module__.partition(".")[0]
    if package != "bqfeed":
        return [Requirement(name) for name in packages_distributions().get(package, ())]
    return [own for own in _needed_by("bqfeed", kind.extra) if own not in _needed_by("bqfeed", "")]


def _installed(name: str) -> str:
    try:
        return distribution(name).version
    except PackageNotFoundError:
        return ""


def _applies(requirement: Requirement, extra: str = "") -> bool:
    return not requirement.marker or requirement.marker.evaluate(_PLATFORM | {"extra": extra})


def _needed_by(name: str, extra: str) -> list[Requirement]:
    listed = map(Requirement, distribution(name).requires or ())
    return [requirement for requirement in listed if _applies(requirement, extra)]


def _without_marker(requirement: Requirement) -> str:
    requirement.marker = None
    return str(requirement)


def _read(folder: Path) -> list[Requirement]:
    found = []
    for number, line in enumerate(read_text(folder, FILE).splitlines(), 1):
        text = re.sub(r"(^|\s)(#|--hash=).*|\\$", "", line).strip()
        place = f"{FILE}:{number}"
        try:
            requirement = Requirement(text) if text else None
        except InvalidRequirement:
            hint = "Write one package a line, such as `shapely==2.1.2`, with no options or paths."
            raise ConfigError("This line cannot be deployed.", location=place, hint=hint) from None
        # bqfeed comes along as source. A package of that name on PyPI would be a stranger's.
        if not requirement or canonicalize_name(requirement.name) == "bqfeed":
            continue
        if requirement.url and not re.match(r"(git\+)?https://[^/@]+/", requirement.url):
            message = "The function can install only from an https address with no password."
            raise ConfigError(message, location=place, hint="Copy the code into the project.")
        if _applies(requirement):
            found.append(requirement)
    return found
