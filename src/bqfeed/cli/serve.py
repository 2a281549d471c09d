"""`bqfeed serve`: run the feeds continuously, with the web console."""

import os
import signal
import sys
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

_GRACE_SECONDS = 8


def port(text: str) -> int:
    if not 0 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


def seconds(text: str) -> float:
    if not 0.05 <= float(text.removesuffix("s")) <= 86400:
        raise ValueError(text)
    return float(text.removesuffix("s"))


def add_to(command: Callable[[str, str, str], ArgumentParser]) -> None:
    serve = command("serve", "run the feeds continuously, with the web console", "--port 8765")
    serve.add_argument(
        "--port", type=port, default=8765, metavar="N", help="the console's port (default: 8765)"
    )
    serve.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="where the console listens; beyond this computer it needs the secret BQFEED_TOKEN",
    )
    serve.add_argument(
        "--settle",
        type=seconds,
        default=2.0,
        metavar="SECONDS",
        help="how long a file must stay unchanged if its closing cannot be seen (default: 2)",
    )
    serve.add_argument(
        "--poll",
        type=seconds,
        metavar="SECONDS",
        help="list the files this often, as a network folder needs (default in the cloud: 15)",
    )


def main(options: Namespace) -> int:
    from bqfeed.cli.commands import open_project
    from bqfeed.cli.log import Log
    from bqfeed.console.server import Console
    from bqfeed.serving.daemon import Daemon, Timing

    log = Log(as_json=options.json)
    project = open_project(options, needs_feeds=False)
    daemon = Daemon(project, log, Timing(settle=options.settle, poll=options.poll))
    console = Console(daemon, options.host, options.port)
    signalled = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: signalled.set())
    daemon.start()
    console.start()
    log.notice(f"The console is at {console.url}. Press Ctrl+C to stop.")
    if console.link:
        log.notice(f"To set up and change feeds there, open {console.link}")
    # On Windows, only a wait with a limit can be interrupted.
    while not signalled.wait(1):
        pass
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    console.stop_questions()
    has_ended = daemon.stop(_GRACE_SECONDS)
    is_console_idle = console.close(1)
    log.notice(
        "Stopped." if has_ended else "Stopped. What was not finished is left for the next run."
    )
    if not (has_ended and is_console_idle):
        # A thread that is inside the engine would abort the interpreter's own exit.
        sys.stdout.flush()
        os._exit(0)
    return 0
