"""Google's other services, of which bqfeed asks only a few things, by their REST addresses."""

import os
from functools import cached_property
from typing import Any

import requests
from google.api_core.exceptions import from_http_response
from google.auth.transport.requests import AuthorizedSession

from bqfeed.errors import Error
from bqfeed.gcp.clients import Google
from bqfeed.gcp.failures import reporting

_EMULATOR_VARIABLE = "BQFEED_SERVICES_EMULATOR_HOST"


class Services:
    def __init__(self, google: Google) -> None:
        self._google = google

    @cached_property
    def _session(self) -> requests.Session:
        if os.environ.get("BIGQUERY_EMULATOR_HOST") and not os.environ.get(_EMULATOR_VARIABLE):
            raise Error("The emulators do not have this service.")
        credentials = self._google.options(_EMULATOR_VARIABLE)["credentials"]
        return AuthorizedSession(credentials)  # type: ignore[no-untyped-call]

    def ask(self, service: str, path: str, body: object = None, version: str = "v1") -> Any:
        """A GET or, with a body, a POST, on a path below the project. None if nothing is there."""
        emulator = os.environ.get(_EMULATOR_VARIABLE)
        host = f"{emulator}/{service}" if emulator else f"https://{service}.googleapis.com"
        url = f"{host}/{version}/projects/{self._google.environment.project}{path}"
        with reporting(f"ask {service}"):
            method, seconds = "GET" if body is None else "POST", self._google.patience["timeout"]
            response = self._session.request(method, url, json=body, timeout=seconds)
            if response.status_code == 404:
                return None
            if not response.ok:
                raise from_http_response(response)  # type: ignore[no-untyped-call]
            return response.json()
