"""The deployed Cloud Run function: one HTTP entry point for events, calls and workflows' steps."""

import json
import os
import time
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import msgspec

from bqfeed.errors import ConfigError, Error, TransientError
from bqfeed.function.handover import Handover
from bqfeed.function.logs import Log, trace
from bqfeed.function.worker import Worker, is_interrupted
from bqfeed.function.workflows import Workflows
from bqfeed.gcp.events import Call, Event, read_call, read_event
from bqfeed.manifest import feed_prints, probe_note
from bqfeed.project import Project
from bqfeed.report import Problem

# The function's time limit, which Terraform sets here too, and the share of it that is for work.
_TIMEOUT_VARIABLE, _DEFAULT_TIMEOUT = "BQFEED_TIMEOUT", 540
_WORKING_SHARE = 8 / 9
# Pub/Sub delivers again after any status but a success. Workflows retry this one.
_OK, _COME_BACK = 200, 503

Answer = tuple[int, object]


class HttpRequest(Protocol):
    """What is used of Flask's request."""

    @property
    def method(self) -> str: ...
    @property
    def headers(self) -> Mapping[str, str]: ...
    def get_data(self) -> bytes: ...


class Function:
    def __init__(self, folder: Path, env: str) -> None:
        self._log = Log()
        self._worker = Worker(Project(folder, env, observer=self._log), self._log)
        self._workflows = Workflows(self._worker)
        self._config = self._worker.config

    def __call__(self, request: HttpRequest) -> tuple[bytes, int, dict[str, str]]:
        timeout = float(os.environ.get(_TIMEOUT_VARIABLE, _DEFAULT_TIMEOUT))
        trace(self._config.environment.project, request.headers.get("X-Cloud-Trace-Context", ""))
        try:
            status, body = self._answer(request, time.monotonic() + timeout * _WORKING_SHARE)
        except Error as error:
            self._log.error(error)
            status, body = _refusal(_status_of(error), error)
        except Exception:
            # As one entry, where Error Reporting looks for it.
            self._log.write("ERROR", traceback.format_exc())
            status, body = _refusal(500, Error("bqfeed failed unexpectedly.", hint="See its log."))
        return msgspec.json.encode(body), status, {"Content-Type": "application/json"}

    def _answer(self, request: HttpRequest, deadline: float) -> Answer:
        if request.method != "POST":
            return _refusal(405, Error('POST {"feed": "NAME"} to run a feed.'))
        try:
            body = json.loads(request.get_data())
        except ValueError:
            raise ConfigError("The request is not JSON.", hint='Send {"feed": "NAME"}.') from None
        if call := read_call(body):
            return self._answer_call(call, deadline)
        return self._answer_event(read_event(body), deadline)

    def _answer_call(self, call: Call, deadline: float) -> Answer:
        if call.step:
            return _OK, self._workflows.take_step(call.feed, call.step, deadline)
        report = self._worker.run(call.feed, deadline, force=call.force)
        status = _COME_BACK if is_interrupted(report) else _OK if report.ok else 500
        return status, {"ok": report.ok, **msgspec.structs.asdict(report)}

    def _answer_event(self, event: Event, deadline: float) -> Answer:
        if event.kind == "probe":
            probe_note(self._worker.project.store, event.name).write(feed_prints(self._config))
        hints = self._worker.hints_for(event)
        if not hints:
            self._log.write("DEBUG", f"No feed takes {event.name or 'this event'}.")
        is_answered = True
        for feed, hint in hints:
            runs_here = self._config.feeds[feed].options.runner == "function"
            runner = self._worker if runs_here else Handover(self._worker)
            try:
                is_answered &= runner.answer(feed, hint, event, deadline)
            except Error as error:  # which must not keep the event from the other feeds
                self._log.error(error, feed=feed)
                is_answered = False
        if is_answered and event.kind in ("sweep", "probe"):
            self._log.write("INFO", f"The {event.kind} has finished.", heartbeat=True)
        feeds = list(dict.fromkeys(feed for feed, _ in hints))
        return _OK if is_answered else _COME_BACK, {"feeds": feeds}


def _status_of(error: Error) -> int:
    if isinstance(error, TransientError):
        return _COME_BACK
    return 400 if isinstance(error, ConfigError) else 500


def _refusal(status: int, error: Error) -> Answer:
    return status, {"ok": False, "problems": [Problem.of(error)]}
