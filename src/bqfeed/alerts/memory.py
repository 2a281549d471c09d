"""What is remembered of a feed between runs. It is a note, so reading it takes no query."""

import datetime as dt
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import msgspec
from msgspec import Struct

from bqfeed.notes import Note
from bqfeed.ports import Store
from bqfeed.report import Problem

Concern = Literal["failed", "held", "overdue"]

_EDITING = threading.Lock()


class Finding(Struct, frozen=True):
    kind: Concern
    problem: Problem


class Alert(Struct, frozen=True):
    id: str
    # A fingerprint of the webhook as feeds.yaml spells it.
    webhook: str
    event: Concern | Literal["recovered"]
    # The first few, and how many there are.
    troubles: list[Finding]
    count: int
    # How many others the feed has.
    remaining: int


class AlertState(Struct, omit_defaults=True):
    # When data was first expected of the feed, and when some last came.
    since: dt.datetime | None = None
    arrived: dt.datetime | None = None
    # What has been announced and is not over yet.
    standing: dict[str, Finding] = {}
    # Written before anything is sent, so that a crash loses no alert.
    unsent: list[Alert] = []
    # Until when a worker has them in hand, and when they were last refused.
    claimed_until: dt.datetime | None = None
    refused_at: dt.datetime | None = None


def recall(store: Store, feed: str) -> AlertState:
    return Note(store, AlertState, "alerts", feed).read() or AlertState()


@contextmanager
def editing(store: Store, feed: str) -> Iterator[AlertState]:
    """The block must not wait for the warehouse, which a thread that waits for it may hold."""
    with _EDITING:
        memory = recall(store, feed)
        before = msgspec.json.encode(memory)
        yield memory
        if msgspec.json.encode(memory) != before:
            Note(store, AlertState, "alerts", feed).write(memory)
