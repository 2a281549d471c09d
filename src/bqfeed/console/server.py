"""The console's HTTP server."""

import ipaddress
import logging
import secrets
import socket
import threading
from contextlib import suppress
from functools import partial

from waitress.server import create_server

from bqfeed.console.app import create_app
from bqfeed.errors import ConfigError, Error
from bqfeed.serving.daemon import Daemon
from bqfeed.spec.secrets import Secrets

_TOKEN = "BQFEED_TOKEN"
_SHORTEST_TOKEN = 16
_MOST_REQUEST_BYTES = 500 << 20


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _token(daemon: Daemon, host: str) -> str:
    token = ""
    with suppress(Error):
        token = Secrets(daemon.config.folder).get(_TOKEN)
    hint = f"Set {_TOKEN}, for example in .env, to {_SHORTEST_TOKEN} or more random characters."
    if not token and not _is_loopback(host):
        raise ConfigError(f"Other computers could reach {host}, so it needs a token.", hint=hint)
    if token and len(token) < _SHORTEST_TOKEN:
        raise ConfigError(f"{_TOKEN} is too easy to guess.", hint=hint)
    return token


def _current_token(daemon: Daemon, host: str) -> str:
    """If an edit of .env has left no good one, it is one that nobody has."""
    try:
        return _token(daemon, host)
    except ConfigError:
        return secrets.token_urlsafe()


class Console:
    """The port is taken at once, so that a clash is found before any work starts."""

    def __init__(self, daemon: Daemon, host: str, port: int) -> None:
        has_token = bool(_token(daemon, host))
        app = create_app(daemon, partial(_current_token, daemon, host))
        self.stop_questions = app.extensions["bqfeed"].questions.stop_all
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            hint = "If another `bqfeed serve` is running, stop it or choose another --port."
            reason = str(error.strerror).partition(" (")[0]
            message = f"The console cannot listen on {host}, port {port}: {reason}."
            raise ConfigError(message, hint=hint) from None
        shown = {"0.0.0.0": "localhost", "::": "localhost"}.get(host, host)
        self.url = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}/"
        # It signs in whoever opens it. A token that is the user's own is never printed.
        self.link = "" if has_token else f"{self.url}?token={app.extensions['guard'].own_token}"
        # It warns whenever a request has to wait for a thread.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._server = create_server(
            app,
            sockets=[listener],
            threads=8,
            ident="bqfeed",
            max_request_body_size=_MOST_REQUEST_BYTES,
        )

    def start(self) -> None:
        threading.Thread(target=self._server.run, name="bqfeed console", daemon=True).start()

    def close(self, seconds: int) -> bool:
        """Take no more requests, and wait for those in hand. Returns whether they all ended."""
        workers = self._server.task_dispatcher
        workers.shutdown(timeout=seconds)
        return not workers.threads
