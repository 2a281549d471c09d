"""Whether a program is still writing a file."""

import os
import signal
import sys


def is_open_for_writing(path: bytes) -> bool | None:
    """None if it cannot be known: off Linux, on some network disks, or for another user's file."""
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        # Linux refuses a read lease while anyone may write. A writer that comes in this instant
        # has us signalled, and SIGURG, unlike the default, is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return False
