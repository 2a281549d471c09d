"""A feed with `runner: job`: one execution of a Cloud Run job, which may work for a day."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bqfeed.errors import Error
from bqfeed.function.handover import Handover
from bqfeed.function.inbox import Hint, Inbox
from bqfeed.function.logs import Log
from bqfeed.function.worker import LEASE_SECONDS, Worker
from bqfeed.project import Project

_OWNER = "job"
# An hour less than jobs.tf allows.
_WORKING_SECONDS = 23 * 3600


def run_job(folder: Path, env: str, feed: str) -> int:
    """Returns the exit status. Markers that it leaves have the next sweep start it again."""
    log, deadline = Log(), time.monotonic() + _WORKING_SECONDS
    try:
        worker = Worker(Project(folder, env, observer=log), log)
        inbox = worker.inbox(feed)
        with _leased(inbox):
            if not inbox.markers():  # a person has started it
                inbox.add(Hint("all"), str(time.time()))
            while (left := worker.drain(feed, inbox, deadline)) and left.due:
                time.sleep(max(left.due - time.time(), 0))
        if not left and inbox.markers():
            Handover(worker).start(feed, inbox, _OWNER)
    except Error as error:
        log.error(error, feed=feed)
        return 1
    return int(left is not None)


@contextmanager
def _leased(inbox: Inbox) -> Iterator[None]:
    leases, ended = [inbox.take_over(_OWNER, time.time() + LEASE_SECONDS)], threading.Event()

    def renew() -> None:
        while not ended.wait(LEASE_SECONDS / 3):
            with suppress(Error):  # two workers at once are still right
                leases.append(inbox.take_over(_OWNER, time.time() + LEASE_SECONDS))

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        ended.set()
        renewing.join()
        if lease := leases[-1]:
            inbox.release(lease)
