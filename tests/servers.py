"""A web server on loopback whose answers a test sets."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Server:
    """Calls `answer(request)` for each request. `request.send(status, body, headers)` replies."""

    def __init__(self, host="127.0.0.1", tls=None):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                owner.answer(self)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = handle_any

            def send(self, status, body=b"", headers=None):
                body = body.encode() if isinstance(body, str) else body
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((host, 0), Handler)
        self._server.handle_error = lambda *_: None  # a client that hangs up is part of some tests
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Web(Server):
    def __init__(self, host="127.0.0.1", tls=None):
        super().__init__(host, tls)
        self.requests = []
        self._answers = {}

    def serve(self, path, *answers):
        """Each is a body, the arguments of `send`, or a function. The last one repeats."""
        self._answers[path] = list(answers)
        return self.url + path

    def answer(self, request):
        self.requests.append(
            SimpleNamespace(path=request.path, headers=request.headers, body=request.body)
        )
        answers = self._answers.get(request.path.partition("?")[0], [(404,)])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if callable(answer):
            answer(request)
        else:
            request.send(*(answer if isinstance(answer, tuple) else (200, answer)))
