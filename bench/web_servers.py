"""HTTP servers on loopback that answer from memory, so that a timing is the client's."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cache
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

# The status, headers and body.
Reply = tuple[int, dict[str, str], bytes]


@contextmanager
def _serving(answer: Callable[[str, str], Reply]) -> Iterator[str]:
    """Gives its address. `answer` takes the path and the Range header."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            status, headers, body = answer(self.path, self.headers.get("Range", ""))
            self.send_response_only(status)
            for name, value in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def handle(self) -> None:
            with suppress(ConnectionError):  # a client may drop the requests that it made ahead
                super().handle()

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def paged(records: list[Any], size: int, delay: float) -> AbstractContextManager[str]:
    """/number takes `page`, from 1. /token takes as `after` what it gave in meta.next."""
    pages = [json.dumps(records[at : at + size]).encode() for at in range(0, len(records), size)]

    def answer(path: str, _: str) -> Reply:
        query = dict(parse_qsl(urlsplit(path).query))
        number = int(query.get("page") or query.get("after") or 1)
        token = str(number + 1) if number < len(pages) else None
        meta = json.dumps({"next": token} if path.startswith("/token") else {}).encode()
        data = pages[number - 1] if number <= len(pages) else b"[]"
        time.sleep(delay)
        return 200, {"Content-Type": "application/json"}, b'{"data": %s, "meta": %s}' % (data, meta)

    return _serving(answer)


def replayed(endpoint: str, headers: dict[str, str]) -> AbstractContextManager[str]:
    """For a bucket that no longer changes. moto takes 10 ms of processor for each request."""

    @cache
    def answer(path: str, part: str) -> Reply:
        with closing(HTTPConnection(urlsplit(endpoint).netloc)) as link:
            link.request("GET", path, headers=headers | ({"Range": part} if part else {}))
            reply = link.getresponse()
            kept = ("Content-Type", "Content-Range", "Date", "ETag", "Last-Modified")
            own = {name: reply.headers[name] for name in kept if name in reply.headers}
            return reply.status, own, reply.read()

    return _serving(answer)
