import ssl
import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import trustme
from connections import rig
from filelock import FileLock


@pytest.fixture(scope="session")
def authority():
    ca = trustme.CA()
    issued = ca.issue_cert("127.0.0.1")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    issued.configure_cert(context)
    return SimpleNamespace(
        text=ca.cert_pem.bytes().decode(),
        stranger=trustme.CA().cert_pem.bytes().decode(),
        pem=issued.private_key_and_cert_chain_pem.bytes(),
        context=context,
    )


@pytest.fixture(scope="session")
def servers(tmp_path_factory, authority):
    """Gives a server by its name. Tests share it, and keep apart by their folders and tables."""
    started = {}

    def server(name):
        if name not in started:
            arguments = [authority.pem] if name in ("postgresql", "mariadb") else []
            with FileLock(tmp_path_factory.getbasetemp().parent / "servers.lock"):
                started[name] = stack.enter_context(getattr(rig, name)(*arguments))
        return started[name]

    with ExitStack() as stack:
        yield server


@pytest.fixture
def own():
    """A name for a folder or a table."""
    return f"n{uuid.uuid4().hex[:8]}"
