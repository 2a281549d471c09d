"""Mail, through a server that passes it on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bqfeed.connections.kind import Ask, Connection, Parcel
from bqfeed.errors import Error, TransientError

if TYPE_CHECKING:
    from email.message import EmailMessage
    from smtplib import SMTP

ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`|~-]+@[\w-]+(\.[\w-]+)*", re.ASCII)
# In base64 this is the 25 MB that Gmail and most others take.
_MOST_ATTACHED = 18_000_000
_TLS_PORT, _SUBMISSION_PORT = 465, 587


class Smtp(Connection):
    sends = "addresses"
    keys, required = ("from", "ca"), ("from",)

    def check(self, ask: Ask | None) -> None:
        with self._session():
            pass

    def send(self, parcel: Parcel) -> None:
        from email.utils import parseaddr

        for address in parcel.to:
            if not ADDRESS.fullmatch(address):
                raise Error(f'"{address}" is not one mail address.')
        message = self._message(parcel)
        with self._session() as server:
            # All are asked about first, so that nobody gets it twice because another was refused.
            self._expect(server.mail(parseaddr(message["From"])[1]), "the sender")
            for address in parcel.to:
                self._expect(server.rcpt(address), address)
            self._expect(server.data(message.as_bytes()), "the message")

    def _message(self, parcel: Parcel) -> EmailMessage:
        from email import policy, utils
        from email.message import EmailMessage
        from mimetypes import guess_type

        if (size := sum(file.size for file in parcel.files)) > _MOST_ATTACHED:
            raise Error(
                f"The files have {size / 1e6:.0f} MB, and a mail takes {_MOST_ATTACHED / 1e6:.0f}.",
                hint="Export to .csv.gz, or send them by SFTP or S3.",
            )
        message = EmailMessage(policy.SMTP.clone(cte_type="7bit"))
        message["From"], message["To"] = self.reveal(self.options.sender), ", ".join(parcel.to)
        message["Subject"] = _one_line(parcel.subject)
        message["Date"], message["Auto-Submitted"] = utils.formatdate(), "auto-generated"
        domain = utils.parseaddr(message["From"])[1].rpartition("@")[2]
        message["Message-ID"] = utils.make_msgid(domain=domain)
        message.set_content(parcel.text)
        for file in parcel.files:
            type, packing = guess_type(file.name)
            main, _, sub = (type if type and not packing else "application/octet-stream").partition(
                "/"
            )
            with file.open() as stream:
                name = _one_line(file.name.replace("/", "_"))
                message.add_attachment(stream.read(), main, sub, filename=name)
        return message

    def _expect(self, reply: tuple[int, bytes], what: str) -> None:
        if reply[0] not in (250, 251):
            raise self._refusal(*reply, what)

    def _refusal(self, code: int, words: bytes | str, what: str) -> Error:
        text = words if isinstance(words, str) else words.decode(errors="replace")
        message = f"{self.name} refused {what}: {code} {_one_line(text)}"
        return TransientError(message) if code < 500 else Error(message, hint="Nothing was sent.")

    @contextmanager
    def _session(self) -> Iterator[SMTP]:
        import smtplib
        import ssl
        from contextlib import closing, suppress

        address = self.address
        is_wrapped = address.scheme == "smtps" or address.port == _TLS_PORT
        place = address.host, address.port or (_TLS_PORT if is_wrapped else _SUBMISSION_PORT)
        try:
            with closing(
                smtplib.SMTP_SSL(*place, "localhost", timeout=self.timeout, context=self.tls())
                if is_wrapped
                else smtplib.SMTP(*place, "localhost", self.timeout)
            ) as server:
                self._sign_in(server, is_wrapped)
                yield server
                with suppress(OSError):  # the message has been taken
                    server.quit()
        except ssl.SSLCertVerificationError as error:
            message = f"The certificate of {address.host} is not trusted: {error.verify_message}."
            raise Error(message, hint="For a private authority, give its `ca`.") from None
        except smtplib.SMTPAuthenticationError as error:
            raise self._refusal(error.smtp_code, "", "the user and password") from None
        except smtplib.SMTPResponseException as error:
            raise self._refusal(error.smtp_code, error.smtp_error, "the message") from None
        except (smtplib.SMTPNotSupportedError, UnicodeError):
            hint = "Check the user and password in its `url`."
            raise Error(f"{self.name} does not take this way of signing in.", hint=hint) from None
        except OSError as error:
            raise TransientError(f"{self.name} cannot be reached: {error}.") from None

    def _sign_in(self, server: SMTP, is_wrapped: bool) -> None:
        address = self.address
        server.ehlo_or_helo_if_needed()
        if not is_wrapped and server.has_extn("starttls"):
            server.starttls(context=self.tls())
            server.ehlo_or_helo_if_needed()
        elif not (is_wrapped or address.is_loopback):
            hint = "Use the server's port 587, or smtps:// and port 465."
            raise Error(f"{self.name} offers no TLS, so nothing is sent to it.", hint=hint)
        if address.user:
            server.login(address.user, address.password)


def _one_line(text: str) -> str:
    """Python would decode an encoded word in a header's value, line breaks and all."""
    return re.sub(r"[\s\x00-\x1f\x85]+", " ", text).strip().replace("=?", "= ?")


KIND = Smtp
