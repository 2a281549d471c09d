"""Google's failures as bqfeed's, each with its remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException

import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError, RetryError
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, TransportError
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse

from bqfeed.errors import Conflict, Error, QueryError, TooManyPartitions, TransientError

# https://docs.cloud.google.com/bigquery/docs/error-messages
_TRANSIENT_REASONS = {
    *("backendError", "internalError", "rateLimitExceeded"),
    *("jobBackendError", "jobInternalError", "jobRateLimitExceeded"),
}
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_LOST_RACE = re.compile(
    "aborted due to concurrent update|Could not serialize access|Too many DML statements"
    " outstanding"
)
_BROKEN_CONNECTION = (
    ConnectionError,
    HTTPException,
    DataCorruption,
    TransportError,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    urllib3.exceptions.HTTPError,
)
# The first whose pattern is in the message gives the role.
_ROLES = (
    (r"bigquery\.jobs\.", "roles/bigquery.jobUser on the project"),
    (
        r"bigquery\.datasets\.create",
        "roles/bigquery.user on the project, or create the dataset yourself",
    ),
    (
        r"bigquery\.(tables|routines)\.(get|list)|permission to query",
        (
            "roles/bigquery.dataViewer on the dataset, or roles/bigquery.dataEditor if feeds write"
            " to it"
        ),
    ),
    (r"bigquery\.", "roles/bigquery.dataEditor on the dataset"),
    (r"storage\.buckets\.get", "roles/storage.bucketViewer on the bucket"),
    (r"storage\.objects\.(get|list)", "roles/storage.objectViewer on the bucket"),
    (r"storage\.objects\.", "roles/storage.objectUser on the bucket"),
)
_SIGN_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."


def _facts(error: BaseException) -> tuple[int, str, str]:
    """The status, the reason and the message."""
    if isinstance(error, InvalidResponse):
        return error.response.status_code, "", error.response.text
    if not isinstance(error, GoogleAPICallError):
        return 0, "", str(error)
    detail = next((entry for entry in error.errors or () if isinstance(entry, dict)), {})
    message = detail.get("message") or re.sub(r"^[A-Z]+ https?://\S+ ", "", error.message)
    return int(error.code or 0), detail.get("reason", ""), message


def is_transient(error: Exception) -> bool:
    status, reason, _ = _facts(error)
    return (
        isinstance(error, _BROKEN_CONNECTION)
        or status in _TRANSIENT_STATUSES
        or reason in _TRANSIENT_REASONS
    )


@contextmanager
def reporting(action: str) -> Iterator[None]:
    try:
        yield
    except RetryError as error:
        raise TransientError(
            f"Google Cloud kept failing to {action}: {_facts(error.cause)[2]}"
        ) from error
    except _BROKEN_CONNECTION as error:
        raise TransientError(f"Google Cloud could not be reached to {action}: {error}") from error
    except DefaultCredentialsError as error:
        raise Error(
            "There are no Google Cloud credentials on this machine.", hint=_SIGN_IN
        ) from error
    except GoogleAuthError as error:
        raise Error(
            f"Google Cloud refused the credentials: {error.args[0]}", hint=_SIGN_IN
        ) from error
    except (GoogleAPICallError, InvalidResponse) as error:
        raise failure(action, *_facts(error)) from error


def failure(action: str, status: int, reason: str, message: str) -> Error:
    """For a refused request or, with no status, for a job that failed."""
    plain = f"Google Cloud could not {action}: {message}"
    # The limit on a table's updates comes as a 400 from inside a script.
    is_too_quick = "Exceeded rate limits" in message
    if status in _TRANSIENT_STATUSES or reason in _TRANSIENT_REASONS or is_too_quick:
        return TransientError(plain)
    if status == 412 or _LOST_RACE.search(message):
        return Conflict(f"Another worker got there first: {message}")
    if reason == "bytesBilledLimitExceeded" or "limit for bytes billed" in message:
        return Error(message, hint="Narrow the query, or raise maximum_bytes_billed.")
    if "many partitions" in message:
        hint = "One delivery may cover 4,000. Split it, or make them larger with `partition_by`."
        return TooManyPartitions(plain, hint=hint)
    if hint := _remedy(status, reason, message):
        return Error(plain, hint=hint)
    if reason in ("invalidQuery", "invalid", "notFound", "duplicate") and action == "run a query":
        text, place = re.fullmatch(r"(?s)(.*?)(?: at \[(\d+:\d+)\])?", message).groups()  # type: ignore[union-attr]
        place = "line {}, column {}".format(*place.split(":")) if place else ""
        hint = "If it exists, the environment's `location` must be the dataset's."
        return QueryError(text, location=place, hint=hint if "in location" in message else "")
    return Error(plain)


def _remedy(status: int, reason: str, message: str) -> str:
    if status == 401:
        return _SIGN_IN
    if "streaming buffer" in message:
        return "Rows that were streamed in cannot be changed for half an hour. It is tried again."
    if reason == "quotaExceeded":
        return "The quota refills through the day. `batch_window` on the feed makes fewer jobs."
    if reason == "accessNotConfigured" or "has not been used in project" in message:
        return "Run `gcloud services enable bigquery.googleapis.com storage.googleapis.com`."
    if status == 403 or reason == "accessDenied":
        roles = (role for pattern, role in _ROLES if re.search(pattern, message))
        return next((f"Grant this account {role}." for role in roles), "")
    if "different locations" in message:
        return "Keep the buckets and datasets in the environment's `location`."
    return ""
