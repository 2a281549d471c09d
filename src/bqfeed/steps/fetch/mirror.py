"""A fetch of files: each that is new or has changed lands under its own name.

A note says which versions have landed. Without it they land again, which changes nothing.
"""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from time import sleep

from bqfeed.connections.addresses import as_segment
from bqfeed.connections.kind import Connection, RemoteFile
from bqfeed.digest import fingerprint
from bqfeed.errors import Error, TransientError
from bqfeed.names import check_path, match_path
from bqfeed.notes import Note
from bqfeed.ports import Blob
from bqfeed.run import OutOfTime
from bqfeed.steps.fetch.errand import Errand, Fetched

_THREADS = 8
# Each of these holds several buffers of an upload.
_LARGE, _LARGE_AT_ONCE = 2 << 20, 2
# In seconds. A `settle` that is longer is not waited for: its files are left to the next fetch.
_LONGEST_WAIT = 10


def fetch(errand: Errand) -> Fetched:
    return _Mirror(errand).fetch()


class _Mirror:
    def __init__(self, errand: Errand) -> None:
        self._errand, self._run = errand, errand.run
        self._pattern = errand.remote.bind(errand.values, as_segment)
        self._folder = errand.remote.folder
        self._to = errand.step.folder(errand.values)
        key = errand.link.options.url, str(self._pattern), self._to
        self._note = Note(errand.run.store, dict[str, str], "mirror", *key)
        self._noted = self._note.read() or {}
        self._versions = {} if errand.is_asked else dict(self._noted)
        self._landed: dict[str, Blob] = {}
        self._unsettled: list[str] = []
        self._large = threading.Semaphore(_LARGE_AT_ONCE)

    def fetch(self) -> Fetched:
        try:
            self._errand.persist(self._copy_news)
        except TransientError:
            if self._landed and self._errand.is_nearly_out_of_time:
                raise OutOfTime from None  # the next call goes on with the rest
            raise
        finally:
            if self._versions != self._noted:
                self._note.write(self._versions)
            self._run.written += sorted(self._landed)
        remark = f"Still being written, and left for later: {', '.join(self._unsettled[:5])}."
        # A slot that has no file of its own stays owed.
        if self._errand.step.reads_by_trigger or self._pattern.is_literal:
            if self._unsettled:
                raise Error(remark)
            if not self._versions:
                raise Error(f"No file on {self._errand.link.name} matches {self._pattern}.")
        size = sum(blob.size for blob in self._landed.values())
        version = fingerprint(self._versions)
        return Fetched(version, len(self._landed), size, remark=remark * bool(self._unsettled))

    def _listed(self, connection: Connection) -> dict[str, RemoteFile]:
        files = connection.fetch(self._errand.ask())
        return {f.path: f for f in files if match_path(self._pattern, f.path) is not None}

    def _copy_news(self, connection: Connection) -> None:
        files = self._listed(connection)
        self._versions = {path: own for path, own in self._versions.items() if path in files}
        news = [file for path, file in files.items() if file.version != self._versions.get(path)]
        news = self._settled(news, connection)
        left = {file.path: file.size for file in news}
        total = sum(left.values())

        def copy(file: RemoteFile) -> None:
            self._copy(file)
            left[file.path] = 0

        pool = ThreadPoolExecutor(_THREADS)
        try:
            with self._run.observer.progress(self._to, total, lambda: total - sum(left.values())):
                # One file that cannot be read does not keep the others away.
                copies = [pool.submit(copy, file) for file in sorted(news, key=lambda f: f.path)]
                for each in copies:
                    if isinstance(error := each.exception(), TransientError):
                        raise error
        except KeyboardInterrupt:
            self._errand.is_stopped = True
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        for each in copies:
            each.result()

    def _settled(self, news: list[RemoteFile], connection: Connection) -> list[RemoteFile]:
        """Those that have been left alone for `settle`. A younger one is watched that long."""
        settle, now = self._errand.options.settle.total_seconds(), time.time()
        waits = {file.path: (file.written or -math.inf) + settle - now for file in news}
        young = {path for path, wait in waits.items() if wait > 0 and settle}
        if young and settle <= _LONGEST_WAIT:
            # The server's clock may be ahead.
            sleep(min(max(waits.values()), settle + 1))
            later = self._listed(connection)
            young = {
                f.path for f in news if f.path not in later or later[f.path].version != f.version
            }
        self._unsettled = sorted(young)
        return [file for file in news if file.path not in young]

    def _copy(self, file: RemoteFile) -> None:
        try:
            path = check_path(self._to + file.path.removeprefix(self._folder))
            path.encode()
        except (Error, UnicodeError):
            hint = "Rename it there, or narrow `path`."
            raise Error(f"No file here can have the name {file.path!a}.", hint=hint) from None
        store = self._run.store
        earlier = store.stat(path) if self._errand.is_asked or file.path in self._noted else None
        with self._large if file.size > _LARGE else nullcontext():
            blob = store.put(path, self._errand.in_time(file.read()))
        self._versions[file.path] = file.version
        if blob != earlier:
            self._landed[path] = blob
