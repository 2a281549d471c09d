"""What Google Cloud's services send, reduced to what it names.

An event comes as a Pub/Sub push, as a CloudEvent in either mode, or bare. Their bodies differ
enough to tell them apart, so headers are never needed.
"""

import base64
import json
import os
import re
from typing import Any, Literal

from msgspec import Struct, ValidationError, convert

from bqfeed.digest import fingerprint
from bqfeed.errors import ConfigError

_TABLE = re.compile(r"projects/([^/]+)/datasets/([^/]+)/tables/([^/$@]+)(?:[$@].*)?")


class Event(Struct, frozen=True):
    kind: Literal["object", "table", "tick", "sweep", "probe", "other"]
    # A gs:// address, project.dataset.table, a feed, or a probe's token.
    name: str = ""
    # The same each time that this event is delivered.
    id: str = ""


class Call(Struct, frozen=True, forbid_unknown_fields=True):
    """A request whose sender waits for the outcome: a person's or, with a step, a workflow's."""

    feed: str
    step: str = ""
    force: bool = False


def read_event(body: object) -> Event:
    data, type = body, ""
    if _at(body, "specversion"):
        data, type = _decoded(_at(body, "data_base64")) or _at(body, "data"), _text(body, "type")
    if isinstance(message := _at(data, "message"), dict):
        event = _of_message(message)
        id = message.get("messageId") or message.get("message_id")
    else:
        event = _of_content(data, type)
        id = _at(data, "id") or _at(data, "insertId")
    return Event(event.kind, event.name, fingerprint(event, id or os.urandom(8).hex()))


def read_call(body: object) -> Call | None:
    """None if it is not a call. An event never has `feed` at its top."""
    if not isinstance(body, dict) or "feed" not in body:
        return None
    try:
        return convert(body, Call, strict=False)
    except ValidationError as error:
        hint = 'Send {"feed": "NAME"}, with "force": true to repeat its latest run.'
        raise ConfigError(f"The request cannot be read: {error}.", hint=hint) from None


def _of_message(message: dict[str, Any]) -> Event:
    bucket, name, change, feed = (
        _text(message, "attributes", key) for key in ("bucketId", "objectId", "eventType", "feed")
    )
    if bucket and name:
        is_written = change == "OBJECT_FINALIZE"
        return Event("object", f"gs://{bucket}/{name}") if is_written else Event("other")
    return Event("tick", feed) if feed else _of_content(_decoded(message.get("data")))


def _of_content(data: object, type: str = "") -> Event:
    if (bucket := _text(data, "bucket")) and (name := _text(data, "name")):
        is_written = not type or type.endswith(".finalized")
        return Event("object", f"gs://{bucket}/{name}") if is_written else Event("other")
    if table := _table_written(_at(data, "protoPayload")):
        return Event("table", table)
    if feed := _text(data, "feed"):
        return Event("tick", feed)
    if token := _text(data, "probe"):
        return Event("probe", token)
    return Event("sweep" if _at(data, "sweep") is True else "other")


def _table_written(audit: object) -> str:
    """See https://docs.cloud.google.com/bigquery/docs/reference/auditlogs."""
    metadata = _at(audit, "metadata")
    creation = _at(metadata, "tableCreation")
    # A table made by tables.insert is still empty.
    is_filled = creation is not None and _at(creation, "reason") != "TABLE_INSERT_REQUEST"
    if is_filled or _at(metadata, "tableDataChange") is not None:
        return _dotted(_text(audit, "resourceName"))
    job = _at(metadata, "jobChange", "job")
    if _at(metadata, "jobChange", "after") == "DONE" and not _at(job, "jobStatus", "errorResult"):
        kinds = ("loadConfig", "queryConfig", "tableCopyConfig")
        return _dotted("".join(_text(job, "jobConfig", kind, "destinationTable") for kind in kinds))
    # In the legacy format a job that succeeded has `error: {}`.
    job = _at(audit, "serviceData", "jobCompletedEvent", "job")
    for kind in () if _at(job, "jobStatus", "error") else ("load", "query", "tableCopy"):
        table = _at(job, "jobConfiguration", kind, "destinationTable")
        if all(parts := [_text(table, key) for key in ("projectId", "datasetId", "tableId")]):
            return _dotted("projects/{}/datasets/{}/tables/{}".format(*parts))
    return ""


def _dotted(resource: str) -> str:
    found = _TABLE.fullmatch(resource)
    return ".".join(found.groups()) if found else ""


def _decoded(text: object) -> object:
    try:
        return json.loads(base64.b64decode(text)) if isinstance(text, str) else None
    except ValueError:
        return None


def _at(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(value: object, *keys: str) -> str:
    found = _at(value, *keys)
    return found if isinstance(found, str) else ""
