"""One folder under tests/, and what it holds."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from bqfeed.errors import ConfigError, suggest
from bqfeed.options import Model, Names
from bqfeed.spec.decode import Places, decode
from bqfeed.spec.resolve import read_text
from bqfeed.spec.resolved import Config

Delivery = Literal["together", "shuffled", "repeated", "interrupted"]

FOLDER = "tests"
_PARTS = ("given", "given.sql", "expected", "test.yaml")
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep")


class Settings(Model, frozen=True, kw_only=True):
    """A test's test.yaml."""

    # The time that schedules go by.
    now: str = "2025-01-01 12:00"
    # Feeds with no trigger, to be run by name.
    run: Names = ()
    ignore_columns: Names = ()
    deliveries: tuple[Delivery, ...] = get_args(Delivery)


class Case(Struct):
    name: str
    folder: Path
    settings: Settings
    now: dt.datetime
    script: str

    @property
    def given(self) -> dict[str, Path]:
        return files_in(self.folder / "given")


def files_in(folder: Path) -> dict[str, Path]:
    found = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {p.relative_to(folder).as_posix(): p for p in found if p.name not in _LITTER}


def find_cases(config: Config, wanted: Sequence[str]) -> list[Case]:
    folders = sorted((config.folder / FOLDER).glob("*"))
    names = [f.name for f in folders if any((f / part).exists() for part in _PARTS)]
    if not names:
        hint = f"Put sample files in {FOLDER}/NAME/given/, and run `bqfeed test --update`."
        raise ConfigError("The project has no tests.", hint=hint)
    chosen = [Path(name).name for name in wanted]
    for name in chosen:
        if name not in names:
            raise ConfigError(f'There is no test "{name}".', hint=suggest(name, names))
    return [_read(config, name) for name in dict.fromkeys(chosen or names)]


def _read(config: Config, name: str) -> Case:
    def text_of(file: str) -> str:
        return read_text(config.folder, f"{FOLDER}/{name}/{file}", is_optional=True)

    places = Places(f"{FOLDER}/{name}/test.yaml")
    settings = decode(text_of("test.yaml"), Settings, places)
    now = dt.datetime.now(dt.UTC)
    try:
        now = dt.datetime.fromisoformat(settings.now)
    except ValueError:
        places.report(("now",), f'"{settings.now}" is not a time.', "Write 2025-03-04 09:00.")
    for feed in settings.run:
        if feed not in config.feeds:
            places.report(("run",), f'There is no feed "{feed}".', suggest(feed, config.feeds))
    places.raise_problems()
    now = now.replace(tzinfo=now.tzinfo or dt.UTC)
    return Case(name, config.folder / FOLDER / name, settings, now, text_of("given.sql"))
