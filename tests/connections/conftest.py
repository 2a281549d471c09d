import ssl
import uuid
from contextlib import ExitStack
from email import message_from_bytes, policy
from types import SimpleNamespace

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from connections import rig
from emulators import free_port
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


@pytest.fixture
def mail_server():
    """Starts one with aiosmtpd's options. It refuses gone@, and takes the password "p@ss/word"."""

    def start(**options):
        box = SimpleNamespace(messages=[], url=f"smtp://127.0.0.1:{(port := free_port())}")

        class Handler:
            async def handle_RCPT(self, server, session, envelope, address, _):
                if address.startswith("gone@"):
                    return "550 No such user"
                envelope.rcpt_tos.append(address)
                return "250 OK"

            async def handle_DATA(self, server, session, envelope):
                message = message_from_bytes(envelope.content, policy=policy.default)
                message.recipients = envelope.rcpt_tos
                box.messages.append(message)
                return "250 OK"

        def authenticator(server, session, envelope, mechanism, login):
            return AuthResult(success=login.password == b"p@ss/word", handled=False)

        controller = Controller(
            Handler(),
            "127.0.0.1",
            port,
            server_hostname="localhost",
            authenticator=authenticator,
            **options,
        )
        controller.start()
        stack.callback(controller.stop)
        return box

    with ExitStack() as stack:
        yield start
