"""A feed's unanswered events, and the lease of the one worker that is answering them.

Both are empty objects with metadata. They only save jobs: two workers at once are still right.
"""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Literal

from google.api_core.exceptions import NotFound, PreconditionFailed
from msgspec import Struct

from bqfeed.digest import fingerprint
from bqfeed.gcp.clients import Google
from bqfeed.gcp.failures import reporting
from bqfeed.gcp.store import BucketStore
from bqfeed.ports import PRIVATE

_LARGEST_BATCH = 2000
# Fewer than the connections that Google's client keeps open.
_DELETING_THREADS = 8


class Hint(Struct, frozen=True):
    """Where to look for a feed's work: at one path or table, or everywhere."""

    kind: Literal["path", "table", "all"]
    name: str = ""


class Marker(Struct, frozen=True):
    hint: Hint
    object_name: str
    # Seconds since 1970, as are the times of a lease.
    created: float


class Lease(Struct, frozen=True):
    owner: str
    generation: int
    # Before this there is nothing to do, since files are being gathered.
    due: float = 0
    # How many workers in a row have died with it.
    deaths: int = 0


class Inbox:
    def __init__(self, google: Google, store: BucketStore, feed: str) -> None:
        self._google = google
        path = f"{PRIVATE}/inbox/{fingerprint(feed)}"
        self._address = store.address(path)
        self._bucket, self._start = store.in_bucket(path)
        self._lease = f"{self._start}.lease"

    def add(self, hint: Hint, event_id: str) -> None:
        name = f"{self._start}/{fingerprint(hint, event_id)}"
        self._write(name, {"kind": hint.kind, "name": hint.name}, replacing=0)

    def markers(self) -> list[Marker]:
        with reporting(f"list {self._address}"):
            found = self._bucket.list_blobs(
                prefix=f"{self._start}/",
                max_results=_LARGEST_BATCH,
                fields="items(name,metadata,timeCreated),nextPageToken",
                **self._google.patience,
            )
            return [_marker(blob) for blob in found]

    def remove(self, markers: Sequence[Marker]) -> None:
        with ThreadPoolExecutor(_DELETING_THREADS) as pool:
            list(pool.map(self._delete, (marker.object_name for marker in markers)))

    def claim(self, owner: str, until: float) -> Lease | None:
        """The lease, unless another has it. An owner that comes back, as after a crash, gets it."""
        with reporting(f"read {self._address}"):
            found = self._bucket.get_blob(self._lease, **self._google.patience)
        terms = (found and found.metadata) or {}
        if float(terms.get("until", 0)) > time.time():
            if terms["owner"] != owner:
                return None
            if (due := float(terms["due"])) > time.time():
                return Lease(owner, found.generation, due)
        # One that ends well gives the lease up, or parks it with a time.
        has_died = bool(terms) and not float(terms.get("due", 0))
        deaths = int(terms.get("deaths", 0)) + has_died
        return self.hold(owner, until, deaths=deaths, replacing=found.generation if found else 0)

    def hold(
        self,
        owner: str,
        until: float,
        *,
        due: float = 0,
        deaths: int = 0,
        replacing: int | None = None,
    ) -> Lease | None:
        """Write the lease, whoever has it; or with `replacing`, only over that generation."""
        terms = {"owner": owner, "until": str(until), "due": str(due), "deaths": str(deaths)}
        generation = self._write(self._lease, terms, replacing)
        return Lease(owner, generation, due, deaths) if generation else None

    def take_over(self, owner: str, until: float) -> Lease | None:
        """Hold the lease on behalf of whoever has it. Its count of deaths goes on."""
        with reporting(f"read {self._address}"):
            found = self._bucket.get_blob(self._lease, **self._google.patience)
        terms = (found and found.metadata) or {}
        return self.hold(owner, until, deaths=int(terms.get("deaths", 0)))

    def release(self, lease: Lease) -> None:
        self._delete(self._lease, lease.generation)

    def _write(self, name: str, metadata: dict[str, str], replacing: int | None) -> int:
        """The new generation, or 0 if the object was not as expected."""
        blob = self._bucket.blob(name)
        blob.metadata = metadata
        with reporting(f"write {self._address}"), suppress(PreconditionFailed):
            blob.upload_from_string(b"", if_generation_match=replacing, **self._google.patience)
            return int(blob.generation)
        # A write that is sent again, after its reply was lost, fails on its own first success.
        with reporting(f"read {self._address}"):
            found = self._bucket.get_blob(name, **self._google.patience)
        return int(found.generation) if found and found.metadata == metadata else 0

    def _delete(self, name: str, generation: int | None = None) -> None:
        with reporting(f"tidy {self._address}"), suppress(NotFound, PreconditionFailed):
            self._bucket.blob(name).delete(if_generation_match=generation, **self._google.patience)


def _marker(blob: Any) -> Marker:
    metadata = blob.metadata or {}
    hint = Hint(metadata.get("kind", "all"), metadata.get("name", ""))
    return Marker(hint, blob.name, blob.time_created.timestamp())
