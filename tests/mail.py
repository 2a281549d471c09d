"""A mail server on loopback."""

from contextlib import ExitStack
from email import message_from_bytes, policy
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from emulators import free_port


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
