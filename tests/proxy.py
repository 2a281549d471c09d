"""A proxy on loopback in front of an emulator, which counts jobs and injects faults."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

from servers import Server


class Proxy(Server):
    def __init__(self, target):
        super().__init__()
        self._target = urlsplit(target).netloc
        self.jobs = []
        self.bytes_downloaded = 0
        # Given a request, returns None, "lose reply", or the arguments of `refusal`.
        self.fault = lambda request: None
        # Given a request and the JSON of its reply, changes that in place.
        self.amend = None

    def answer(self, request):
        request.job = (
            json.loads(request.body)
            if request.command == "POST" and "/jobs?" in request.path
            else None
        )
        fault = self.fault(request)
        if isinstance(fault, tuple):
            return request.send(*refusal(*fault))
        connection = HTTPConnection(self._target)
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        connection.request(request.command, request.path, request.body, headers)
        reply = connection.getresponse()
        body = reply.read()
        connection.close()
        if request.job and reply.status == 200:
            self.jobs.append(request.job)
        self.bytes_downloaded += len(body) * ("alt=media" in request.path)
        if self.amend and body.startswith(b"{") and "alt=media" not in request.path:
            self.amend(request, document := json.loads(body))
            body = json.dumps(document).encode()
        if fault is None:
            passed = {
                name: value
                for name, value in reply.getheaders()
                if name.lower() not in ("content-length", "transfer-encoding", "date", "server")
            }
            request.send(reply.status, body, passed)


def refusal(status, reason="", message="Injected."):
    error = {"code": status, "message": message, "errors": [{"reason": reason, "message": message}]}
    return status, json.dumps({"error": error}), {"Content-Type": "application/json"}


def sql_of(job):
    return job["configuration"].get("query", {}).get("query", "") if job else ""
