"""A project's feeds, on a scratch folder and warehouse, with no way out to the network."""

import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from bqfeed.backends import connect
from bqfeed.errors import Error
from bqfeed.functions import install_functions
from bqfeed.names import check_path, match_path
from bqfeed.project import Project
from bqfeed.project_tests.cases import Case
from bqfeed.report import Observer
from bqfeed.run import Request
from bqfeed.runner import Runner
from bqfeed.spec.models import Environment
from bqfeed.spec.resolved import Config
from bqfeed.sqltext.routines import with_libraries


def _offline(config: Config) -> Config:
    """With no fetches, whose files the test gives, and nothing sent."""
    feeds = {}
    for name, feed in config.feeds.items():
        if steps := [step for step in feed.steps if not step.link]:
            options = replace(feed.options, notify=(), expect="")
            feeds[name] = replace(feed, steps=steps, options=options)
    return replace(config, feeds=feeds, environment=Environment())


class Scratch:
    def __init__(self, config: Config, case: Case, folder: Path) -> None:
        self.case = case
        self.folder = folder
        self.project = Project(config.folder, clock=lambda: case.now)
        self.project.config = config = _offline(config)
        self.project.store, self.project.warehouse = connect(
            replace(config, folder=folder), Observer()
        )
        feeds = config.feeds.values()
        self._watching = [each.name for each in feeds if each.is_watching]
        self._others = [p.name for p in feeds if p.schedule or p.name in case.settings.run]
        triggers = [pattern for feed in feeds for pattern in feed.files]
        self._given = case.given
        # The files that set a feed off. All others are there from the start.
        self.events = [
            path for path in self._given if any(match_path(p, path) is not None for p in triggers)
        ]

    def prepare(self) -> None:
        config = self.project.config
        queries = (step.sql for step in config.steps)
        for sql in (*config.functions.values(), *queries):
            with_libraries(sql, self._bring_library)
        if self.case.script.strip():
            # Feeds that have run once take every later table for a new one.
            self.answer()
            self.project.query(self.case.script)
        self.land(*(self._given.keys() - set(self.events)))

    def _bring_library(self, path: str) -> str:
        """It is code, so it comes from the project. The step that lacks one says so."""
        with suppress(Error, FileNotFoundError):
            self._copy(self.project.folder / check_path(path), path)
        return path

    def _copy(self, file: Path, path: str) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, self.folder / path)

    def land(self, *paths: str) -> None:
        for path in paths:
            self._copy(self._given[path], path)

    def answer(self) -> None:
        if self._watching:
            with self.project.working() as run:
                names = frozenset(self._watching)
                install_functions(run)
                Runner(run, Request(feeds=names, among=names)).answer()

    def finish(self) -> None:
        """Schedules come last, so that they see all of the files in every delivery."""
        self.answer()
        if self._others:
            self.project.run(*self._others)
            self.answer()
