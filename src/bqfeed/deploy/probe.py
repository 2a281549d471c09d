"""Sends a message through Pub/Sub to the deployed function, which answers with what it runs."""

import base64
import json
import os
import time

from bqfeed.deploy.names import deployment_name
from bqfeed.errors import Error
from bqfeed.gcp.clients import Google
from bqfeed.gcp.services import Services
from bqfeed.manifest import feed_prints, probe_note
from bqfeed.project import Project

# New roles take minutes to reach Pub/Sub.
_SECONDS, _PAUSE = 420, 3


def probe(project: Project) -> None:
    """Raises unless the function answers, and runs these feeds."""
    config, token = project.config, os.urandom(8).hex()
    data = base64.b64encode(json.dumps({"probe": token}).encode()).decode()
    topic = f"/topics/{deployment_name(config)}-ticks:publish"
    Services(Google(config.environment)).ask("pubsub", topic, {"messages": [{"data": data}]})
    note, deadline = probe_note(project.store, token), time.monotonic() + _SECONDS
    while (running := note.read()) is None:
        if time.monotonic() > deadline:
            hint = f"See the log of the function {deployment_name(config)}, and deploy again."
            raise Error("The plan was applied, but the function does not answer.", hint=hint)
        time.sleep(_PAUSE)
    project.store.delete(note.path)
    own = feed_prints(config)
    if changed := [part for part in own if running.get(part) != own[part]]:
        message = f"The function answers, but with another version of {changed[0]}."
        raise Error(message, hint="Its build may have failed: see Cloud Build, and deploy again.")
