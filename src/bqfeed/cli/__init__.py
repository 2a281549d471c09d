"""The `bqfeed` command. Results go to stdout, and everything else to stderr."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from bqfeed.cli.arguments import OWN_MODULES, parser
from bqfeed.errors import ConfigError, Error, reporting_system_errors

_STOPPED = 130


def run_command(arguments: Sequence[str]) -> int:
    """Returns the exit status: 0 done, 1 a failure or a held file, 2 bad usage or configuration."""
    try:
        with reporting_system_errors("standard output"):
            try:
                return _dispatch(parser().parse_args(arguments))
            finally:
                sys.stdout.flush()
    except KeyboardInterrupt:
        print("Stopped. What was not finished is left for the next run.", file=sys.stderr)
        return _STOPPED
    except (BrokenPipeError, Error) as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 141
        print(error, file=sys.stderr)
        return 1


def _dispatch(options: Namespace) -> int:
    from bqfeed.cli import commands

    name = options.command
    handle = (
        import_module(f"bqfeed.cli.{name}").main if name in OWN_MODULES else getattr(commands, name)
    )
    try:
        return int(handle(options))
    except Error as error:
        commands.show_error(error, options)
        return 2 if isinstance(error, ConfigError) else 1


def main() -> None:
    # Start-up makes many objects that live to the end, and collecting among them wastes its time.
    gc.set_threshold(200_000)
    # Arrow's own allocator keeps tens of megabytes that it no longer uses.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    status = run_command(sys.argv[1:])
    if status == _STOPPED:
        # All is tidied, but Python would wait for the answers that other threads have asked for.
        os._exit(status)
    gc.freeze()
    sys.exit(status)
