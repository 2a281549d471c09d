"""Keeps a project running: hears of changes, hands them to lanes, and follows feeds.yaml."""

import copy
import threading
import time
import traceback
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bqfeed.alerts import send_alerts
from bqfeed.backends import connect
from bqfeed.errors import ConfigError, Error, suggest
from bqfeed.names import match_path
from bqfeed.ports import PRIVATE
from bqfeed.project import Project
from bqfeed.report import Observer, Report
from bqfeed.serving.activity import Activity
from bqfeed.serving.folders import FolderWatcher
from bqfeed.serving.lanes import Lane, Request
from bqfeed.serving.polling import Poller
from bqfeed.serving.settling import SettledStore, Settling
from bqfeed.spec import FILE
from bqfeed.spec.graph import sets_off
from bqfeed.spec.resolved import Config, Feed

_SHARED_LANE = ""


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    # How long a file must stay unchanged, where the system cannot say that it was closed.
    settle: float = 2
    # How often to list files and tables. None: wait for events, wherever there are any.
    poll: float | None = None
    cloud_poll: float = 15
    # Each sweep of a cloud environment costs queries, and polling leaves it little to find.
    sweep: float = 300
    cloud_sweep: float = 3600
    alerts: float = 20
    # How often to look at feeds.yaml, and for another command's writes to the local warehouse.
    glance: float = 0.5


def _lane_of(feed: Feed) -> str:
    """A feed that may wait on a server, or that keeps its own time, has a thread to itself."""
    return _SHARED_LANE if feed.is_watching and not feed.downloads else feed.name


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        facts = path.stat()
        return facts.st_mtime_ns, facts.st_size
    return None


def _definition_stamps(config: Config) -> dict[str, object]:
    """Of the files that define the feeds, and of the folders where a function may appear."""
    named = [p for step in config.steps for p in step.project_files]
    folders = [path.rpartition("/")[0] for path in config.functions]
    paths = filter(None, (FILE, *named, *config.functions, *folders))
    return {path: _stamp(config.folder / path) for path in paths}


class Daemon:
    def __init__(self, project: Project, listener: Observer, timing: Timing) -> None:
        self.activity = Activity(listener)
        # Why the feeds.yaml on disk is not the one in use, if it is not.
        self.fault: Error | None = None
        self._timing = timing
        self._project = self._read(project)
        self._is_local = project.store.on_disk(FILE) is not None
        self._editing = threading.Lock()
        self._stirred = threading.Event()
        self._ended = threading.Event()
        self._settling = Settling(project.store, timing.settle, self._stirred)
        self._lanes: dict[str, Lane] = {}
        self._threads: list[threading.Thread] = []
        self._watcher: FolderWatcher | None = None
        self._poller = Poller(self.open_project())
        self._alerter = self.open_project()
        self._definition = self._edited = _definition_stamps(self.config)
        self._reloaded = time.monotonic()
        self._warehouse_stamp: object = None

    @property
    def config(self) -> Config:
        return self._project.config

    def _read(self, project: Project) -> Project:
        return Project(project.folder, project.config.env, observer=self.activity)

    def open_project(self) -> Project:
        """One more Project, for one more thread, with the feeds that are in use."""
        project = copy.copy(self._project)
        # Waiting for another of our own threads is nothing to tell of.
        project.store, project.warehouse = connect(project.config, Observer())
        return project

    def request(self, feed: str, work: Request) -> Future[Report]:
        """Have the feed's own thread do some work, after what it has in hand."""
        feeds = self.config.feeds
        if feed not in feeds or not (lane := self._lanes.get(_lane_of(feeds[feed]))):
            raise ConfigError(f'There is no feed "{feed}".', hint=suggest(feed, feeds))
        return lane.request(feed, work)

    def edit(self, change: Callable[[Project], None]) -> None:
        """Change the project's files, one caller at a time, and go by them at once."""
        with self._editing:
            change(self.open_project())
            self._definition = _definition_stamps(self.config)
            self._reload(is_edit=True)

    def start(self) -> None:
        self._arrange()
        timing, is_local = self._timing, self._is_local
        self._spawn(self._dispatch)
        self._repeat(self._sweep, timing.sweep if is_local else timing.cloud_sweep)
        self._repeat(self._check_alerts, timing.alerts)
        self._repeat(self._poll, timing.poll or (timing.settle if is_local else timing.cloud_poll))
        if is_local:
            self._repeat(self._glance_at_warehouse, timing.glance)

    def stop(self, seconds: float) -> bool:
        """Start no more work, and wait for what is in hand. Returns whether it all ended."""
        self._ended.set()
        self._stirred.set()
        deadline = time.monotonic() + seconds
        for lane in self._lanes.values():
            lane.stop()
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        if self._watcher:
            self._watcher.stop()
        return not any(thread.is_alive() for thread in self._threads)

    def _spawn(self, work: Callable[[], None]) -> None:
        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()

    def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        def loop() -> None:
            while not self._ended.wait(seconds):
                self._guarded(chore)

        self._spawn(loop)

    def _guarded(self, chore: Callable[[], None]) -> None:
        try:
            chore()
        except (Error, OSError) as error:
            self.activity.notice(str(error))
        except Exception:  # one bad turn must not end the service
            self.activity.notice(traceback.format_exc())

    def _arrange(self) -> None:
        """Give each feed its lane, watch its folders, and have it catch up."""
        groups: dict[str, list[Feed]] = {}
        for feed in self.config.feeds.values():
            groups.setdefault(_lane_of(feed), []).append(feed)
        lanes = {}
        for key, own in groups.items():
            # What a feed sets off is done in the same run, unless that has a lane of its own.
            among = [feed.name for feed in (*own, *groups.get(_SHARED_LANE, ()))]
            project = self.open_project()
            if self._is_local:
                project.store = SettledStore(project.store, self._settling)
            if lane := self._lanes.get(key):
                lane.assign(project, own, among)
            else:
                lane = Lane(project, own, among, self.activity, self._pass_on)
                self._threads = [*filter(threading.Thread.is_alive, self._threads), lane.thread]
                lane.thread.start()
            lanes[key] = lane
        for key in self._lanes.keys() - lanes.keys():
            self._lanes[key].stop()
        self._lanes = lanes
        self._poller = Poller(self.open_project())
        self._alerter = self.open_project()
        self._watch()

    def _watch(self) -> None:
        if self._watcher:
            self._watcher.stop()
        self._watcher = None
        if self._is_local and self._timing.poll is None:
            patterns = [each for p in self.config.feeds.values() for each in p.files]
            watcher = FolderWatcher(self.config.folder, patterns, self._settling, self._sweep)
            try:
                watcher.start()
                self._watcher = watcher
            except OSError as error:
                watcher.stop()
                self.activity.notice(
                    f"The folders cannot be watched ({error}), so they are listed."
                )
        self._sweep()

    def _hint(self, **hints: Collection[str]) -> None:
        for lane in self._lanes.values():
            lane.hint(**hints)

    def _sweep(self) -> None:
        self._hint(feeds=self.config.feeds)

    def _pass_on(self, report: Report) -> None:
        """Wake the feeds that a run set off and that were not its own to do."""
        config = self.config
        feeds = config.feeds.values()
        worked = {result.feed for result in report.results if result.outcome == "done"}
        later = [p for p in feeds if p.is_watching and _lane_of(p) != _SHARED_LANE]
        first = [p for p in feeds if p.name in worked]
        self._hint(feeds=[p.name for p in later if any(sets_off(f, p, config) for f in first)])

    def _dispatch(self) -> None:
        glanced = time.monotonic()
        while not self._ended.is_set():
            self._stirred.wait(min(self._settling.seconds_to_next(), self._timing.glance))
            self._stirred.clear()
            self._guarded(self._release_files)
            if time.monotonic() - glanced >= self._timing.glance and not self._ended.is_set():
                glanced = time.monotonic()
                with self._editing:
                    self._guarded(self._follow_edits)

    def _release_files(self) -> None:
        ready, missed = self._settling.release()
        # A marker that came before one of its files was whole has to be answered again.
        unserved = [
            feed.name
            for feed in self.config.feeds.values()
            for step in feed.steps
            if feed.is_watching and step.files and not step.takes_trigger
            if any(match_path(step.files.loosened(), path) is not None for path in missed)
        ]
        if ready:
            self._hint(paths=ready, feeds=unserved)

    def _follow_edits(self) -> None:
        if self._watcher and self._watcher.has_lost_a_folder():
            self._watch()
        # An editor may be halfway through saving, so an edit has to stand for two glances.
        stamps, before = _definition_stamps(self.config), self._edited
        self._edited = stamps
        is_edit = stamps != self._definition
        # The cure for a fault may be a file that the old feeds.yaml does not name.
        is_due = self.fault and time.monotonic() - self._reloaded > self._timing.settle
        if stamps == before and (is_edit or is_due):
            self._definition, self._reloaded = stamps, time.monotonic()
            self._reload(is_edit=is_edit)

    def _reload(self, *, is_edit: bool) -> None:
        try:
            if not (self.config.folder / FILE).exists():
                raise ConfigError(f"{FILE} is gone.")
            self._project = self._read(self._project)
        except Error as error:
            if is_edit:
                self.fault = error
                self.activity.notice(f"{error}\nThe feeds go on as they were before the edit.")
                self.activity.changed()
            return
        self.fault = None
        # The stamps from before the reading stand, or an edit made during it would be missed.
        self._definition = self._edited = {
            path: self._definition.get(path, stamp)
            for path, stamp in _definition_stamps(self.config).items()
        }
        self._arrange()
        self.activity.notice(f"Reloaded {FILE}.")
        self.activity.changed()

    def _poll(self) -> None:
        if self._watcher:
            return
        if (paths := self._poller.changed_files()) is None:
            self._sweep()  # one listing, where hints would ask for every file by name
        elif self._is_local:
            for path in paths:
                self._settling.written(path)
        else:
            self._hint(paths=paths)
        if not self._is_local:
            self._hint(tables=self._poller.changed_tables())

    def _glance_at_warehouse(self) -> None:
        """Another command's write to a table shows only in the warehouse's files."""
        files = sorted((self.config.folder / PRIVATE).glob("warehouse.duckdb*"))
        if (stamp := [*map(_stamp, files)]) != self._warehouse_stamp:
            self._warehouse_stamp = stamp
            self.activity.changed()
            self._hint(tables=self._poller.changed_tables())

    def _check_alerts(self) -> None:
        """Silence is no event, and neither is a webhook's coming back."""
        with self._alerter.working() as run:
            send_alerts(run, (), is_unattended=True, everywhere=True)
