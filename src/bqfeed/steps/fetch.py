"""The `fetch` step: a download, published whole and only if it differs from what is there."""

from __future__ import annotations

import datetime as dt
import gzip
import hashlib
import io
import logging
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote

import httpx
from msgspec import Struct
from msgspec.structs import replace

from bqfeed.errors import Error, TransientError, reporting_system_errors
from bqfeed.notes import Note
from bqfeed.patterns import Pattern, Secret, Values
from bqfeed.pending.parts import destination_of
from bqfeed.ports import Blob
from bqfeed.run import Run
from bqfeed.spec.models import Fetch
from bqfeed.spec.resolved import Step
from bqfeed.spec.secrets import Secrets
from bqfeed.steps.kind import Job, Kind

_MOST_REDIRECTS = 10
# 202 says that the file is being prepared.
_TRANSIENT_STATUSES = {202, 408, 425, 429, 500, 502, 503, 504}
# A server that asks for a longer wait is tried again by a later run.
_LONGEST_WAIT = 300
_TIME_TO_RECORD = 20
_HINTS = {
    401: "Check the credentials in `headers`.",
    403: "Check the credentials in `headers`, and that they may read this address.",
    404: "Check the `url`.",
}


class Validators(Struct, omit_defaults=True):
    """What to send so that the server can answer "not modified", and when that is safe."""

    request: str
    version: str
    headers: dict[str, str] = {}


class _Unavailable(Exception):
    """Carries a transient failure past the retries."""


class FetchStep(Kind):
    tries_again = True

    def __init__(self, run: Run, step: Step) -> None:
        super().__init__(run, step)
        # How a download ended that was made ahead of its plan.
        self._ahead: tuple[Blob, bool] | Error | None = None

    @staticmethod
    def words(step: Step) -> str:
        """The address is left out, since it may hold a key."""
        return f"Downloads a file to {step.path}"

    def look_ahead(self) -> bool:
        try:
            self._ahead = self._download({})
        except Error as error:
            self._ahead = error
        return isinstance(self._ahead, tuple) and not self._ahead[1]

    def tell_unchanged(self) -> None:
        assert isinstance(self._ahead, tuple)
        blob, self._ahead = self._ahead[0], None
        self.run.tell(self.step, "unchanged", target=blob.path, bytes=blob.size)

    def perform(self, job: Job) -> None:
        run, ahead, self._ahead = self.run, self._ahead, None
        if isinstance(ahead, Error):
            raise ahead
        blob, is_changed = ahead or self._download(job.values)
        job.plan.recall()
        is_known = any(each.facts.label == blob.version for each in job.plan.earlier(job.work))
        commit = 0 if is_known else run.ledger.next_commit()
        records = job.records(commit=commit, size=blob.size, label=blob.version)
        run.ledger.add(records if is_changed else (replace(r, step="") for r in records))
        job.tell("done" if is_changed else "unchanged", bytes=blob.size)

    def _download(self, values: Values) -> tuple[Blob, bool]:
        """The file, and whether it has changed."""
        run, path = self.run, str(destination_of(self.run, self.step, values))
        # The file that is about to be written over may be all that shows a slot to be loaded.
        run.ledger.flush()
        run.pause()
        download, earlier = _Download(run, self.step, values, path), run.store.stat(path)
        try:
            with reporting_system_errors(path):
                blob = run.persist(lambda: download.save(earlier))
        except _Unavailable as error:
            raise error.args[0] from None
        if blob != earlier:
            run.written.append(blob.path)
        return blob, blob != earlier


KIND = FetchStep


class _Download:
    def __init__(self, run: Run, step: Step, values: Values, path: str) -> None:
        assert isinstance(step.options, Fetch) and step.url
        self._run, self._path, self._options = run, path, step.options
        secrets = Secrets(run.config.folder)
        url = step.url.bind(values, _as_segment)
        # Messages show the address with its secrets' names, and never with a password.
        self._shown = re.sub(r"(?<=://)[^/?#]*@", "", str(url))
        self._has_secret_url = any(isinstance(part, Secret) for part in url.parts)
        self._url = str(
            Pattern(secrets.get(p.name) if isinstance(p, Secret) else p for p in url.parts)
        )
        self._headers = {name: secrets.reveal(text) for name, text in self._options.headers.items()}
        for name, value in self._headers.items():
            if not re.fullmatch(r"[\t -~]*", value):
                raise Error(
                    f"The header {name} holds a line break or a character that is not ASCII."
                )
        self._note = Note(run.store, Validators, "download", path)
        # Slow to work out, so that the note does not help to guess a secret.
        request = repr((self._url, self._headers)).encode()
        digest = hashlib.pbkdf2_hmac("sha256", request, path.encode(), 50_000)
        self._request = digest[:8].hex()

    def save(self, earlier: Blob | None) -> Blob:
        run, known = self._run, self._note.read()
        is_ours = (
            known and earlier and (known.request, known.version) == (self._request, earlier.version)
        )
        conditions = known.headers if known and is_ours else {}
        with self._reporting_faults(), self._response(conditions) as response:
            if response.status_code == 304 and earlier and conditions:
                return earlier
            self._check(response)
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdecimal() else None
            with run.observer.progress(self._path, total, lambda: response.num_bytes_downloaded):
                blob = run.store.put(self._path, self._in_time(_body(response)))
        self._note.write(Validators(self._request, blob.version, _conditions(response.headers)))
        return blob

    def _in_time(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """It stops a little early, to leave time for recording the failure."""
        deadline = self._run.deadline
        last = deadline - min(_TIME_TO_RECORD, (deadline - time.monotonic()) / 4)
        for chunk in chunks:
            if time.monotonic() > last:
                hint = "Any earlier download is left as it was. Ask for less at a time."
                error = TransientError(f"The download of {self._shown} ran out of time.", hint=hint)
                raise _Unavailable(error)
            yield chunk

    @contextmanager
    def _response(self, conditions: dict[str, str]) -> Iterator[httpx.Response]:
        timeout = self._options.timeout.total_seconds()
        with unlogged(), httpx.Client(timeout=timeout, headers={"User-Agent": "bqfeed"}) as client:
            url, headers = httpx.URL(self._url), self._headers
            for _ in range(_MOST_REDIRECTS + 1):
                request = client.build_request("GET", url, headers=headers | conditions)
                with closing(client.send(request, stream=True)) as response:
                    if not response.next_request:
                        yield response
                        return
                    onward = response.next_request.url
                if url.scheme == "https" and onward.scheme != "https":
                    raise Error(
                        f"{self._shown} redirects from HTTPS to an address that is not safe."
                    )
                # httpx would pass on every header but Authorization, and any may hold a key.
                if onward.host != url.host or onward.port != url.port:
                    headers = {
                        name: value
                        for name, value in headers.items()
                        if name.lower() in ("accept", "user-agent")
                        and "${" not in self._options.headers[name]
                    }
                elif url.userinfo and not onward.userinfo:
                    onward = onward.copy_with(userinfo=url.userinfo)
                url = onward
        raise Error(f"{self._shown} redirects more than {_MOST_REDIRECTS} times.")

    def _check(self, response: httpx.Response) -> None:
        status = response.status_code
        if status in (200, 203):
            return
        message = (
            f"{self._shown} answered {status} {httpx.codes.get_reason_phrase(status)}".strip() + "."
        )
        if status not in _TRANSIENT_STATUSES:
            raise Error(
                message,
                hint=f"{_HINTS.get(status, '')} Any earlier download is left as it was.".strip(),
            )
        error = TransientError(message, wait=_seconds(response.headers.get("Retry-After", "")))
        if error.wait > _LONGEST_WAIT:
            error.hint = f"It asks to be left alone for {error.wait:.0f} s."
            raise _Unavailable(error)
        raise error

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        """httpx's own words and tracebacks may quote the address, so neither is passed on."""
        failure: Error | None = None
        try:
            yield
        except httpx.TimeoutException:
            seconds = self._options.timeout.total_seconds()
            failure = TransientError(
                f"{self._shown} was silent for {seconds:g} s.",
                hint="If it is slow, raise `timeout`.",
            )
        except httpx.ConnectError as error:
            is_certificate = "CERTIFICATE_VERIFY_FAILED" in str(error)
            reason = (
                "its certificate is not trusted"
                if is_certificate
                else "no connection could be made"
            )
            detail = "" if self._has_secret_url else f" ({error})"
            failure = (Error if is_certificate else TransientError)(
                f"{self._shown} cannot be reached: {reason}{detail}."
            )
        except (
            httpx.InvalidURL,
            httpx.UnsupportedProtocol,
            httpx.LocalProtocolError,
            UnicodeError,
        ):
            failure = Error(f"{self._shown} is not a valid http:// or https:// address.")
        except (httpx.HTTPError, EOFError, gzip.BadGzipFile, zlib.error):
            failure = TransientError(
                f"The download of {self._shown} was cut short.",
                hint="Any earlier download is left as it was.",
            )
        if failure:
            raise failure from None


def _body(response: httpx.Response) -> Iterator[bytes]:
    """httpx would stop after the first member of a gzip, and not notice one that is cut short."""
    if response.headers.get("Content-Encoding", "").strip().lower() not in ("gzip", "x-gzip"):
        return response.iter_bytes()
    unpacked = gzip.GzipFile(fileobj=io.BufferedReader(_Chunks(response.iter_raw())))
    return iter(lambda: unpacked.read(1 << 17), b"")


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or next(self._chunks, b"")
        size = min(len(rest), len(buffer))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def _as_segment(value: str) -> str:
    if value in (".", ".."):
        raise Error(f'"{value}" cannot be part of an address.')
    return quote(value, safe="")


@contextmanager
def unlogged() -> Iterator[None]:
    """httpx logs each address, and httpcore the headers, for any program that listens."""
    loggers = [
        logging.getLogger(name) for name in ("httpx", "httpcore.connection", "httpcore.http11")
    ]

    def never(_: logging.LogRecord) -> bool:
        return False

    for logger in loggers:
        logger.addFilter(never)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(never)


def _conditions(headers: httpx.Headers) -> dict[str, str]:
    if (tag := headers.get("ETag", "")) and tag.isascii():
        return {"If-None-Match": tag}
    with suppress(KeyError, TypeError, ValueError):
        # A file can change twice within the second that its time names.
        age = parsedate_to_datetime(headers["Date"]) - parsedate_to_datetime(
            headers["Last-Modified"]
        )
        if age > dt.timedelta(seconds=1):
            return {"If-Modified-Since": headers["Last-Modified"]}
    return {}


def _seconds(retry_after: str) -> float:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(TypeError, ValueError):
        return max(
            (parsedate_to_datetime(retry_after) - dt.datetime.now(dt.UTC)).total_seconds(), 0
        )
    return 0
