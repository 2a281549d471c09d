"""SFTP. One session serves every thread, through an event loop of its own."""

from __future__ import annotations

import os
import posixpath
import re
import threading
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from bqfeed.connections.addresses import as_segment, inside
from bqfeed.connections.kind import Ask, Connection, Enclosure, Parcel, RemoteFile
from bqfeed.errors import Conflict, Error, TransientError
from bqfeed.names import may_hold_matches
from bqfeed.patterns import Pattern

if TYPE_CHECKING:
    import asyncio

    from asyncssh import SFTPClient, SFTPClientFile, SFTPName

T = TypeVar("T")
# asyncssh asks for the blocks of one read or write all at once.
_CHUNK = 2 << 20
# Links can make a circle.
_DEEPEST = 30


class Sftp(Connection):
    lands, sends, extra = "files", "folder", "sftp"
    keys = ("key", "passphrase", "host_key")

    def check(self, ask: Ask | None) -> None:
        folder = ask.path.prefix.rpartition("/")[0] if ask else ""
        self._wait(self._client.stat(self._full(folder)), folder)

    def fetch(self, ask: Ask) -> Iterator[RemoteFile]:
        pattern = ask.path.bind(ask.values, as_segment)
        return self._walk(ask.path.prefix.rpartition("/")[0], pattern)

    def _walk(self, folder: str, pattern: Pattern) -> Iterator[RemoteFile]:
        with self.importing():
            from asyncssh import constants

        for entry in self._wait(self._entries(self._client, folder), folder):
            name, facts = os.fsdecode(entry.filename), entry.attrs
            path = inside(folder, name)
            if facts.type != constants.FILEXFER_TYPE_DIRECTORY:
                size, time = facts.size or 0, facts.mtime or 0
                # The time is cut to whole seconds.
                yield RemoteFile(
                    path, size, f"{size}-{time}", partial(self._read, path, size), time + 1
                )
            elif may_hold_matches(pattern, path) and path.count("/") < _DEEPEST:
                yield from self._walk(path, pattern)

    async def _entries(self, client: SFTPClient, folder: str) -> list[SFTPName[bytes]]:
        """Files and folders, with links followed."""
        from asyncssh import SFTPNoSuchFile, constants

        found = []
        # As bytes, so that one name which is not UTF-8 does not end the listing.
        for entry in await client.readdir(os.fsencode(self._full(folder))):
            name = os.fsdecode(entry.filename)
            if name in (".", "..") or "/" in name:
                continue
            if entry.attrs.type == constants.FILEXFER_TYPE_SYMLINK:
                with suppress(SFTPNoSuchFile):
                    entry.attrs = await client.stat(self._full(inside(folder, name)))
            if entry.attrs.type not in (
                constants.FILEXFER_TYPE_SYMLINK,
                constants.FILEXFER_TYPE_SPECIAL,
            ):
                found.append(entry)
        return found

    def _read(self, path: str, size: int) -> Iterator[bytes]:
        file = None
        for start in range(0, size or 1, _CHUNK):
            file, chunk = self._wait(self._piece(self._client, file, path, start, size), path)
            yield chunk

    async def _piece(
        self, client: SFTPClient, file: SFTPClientFile | None, path: str, start: int, size: int
    ) -> tuple[SFTPClientFile, bytes]:
        """A small file takes one turn of this, since to go between threads is slow."""
        # What one request can bring is not split into blocks, whose end takes another to find.
        blocks = None if size < client.limits.max_read_len else -1
        file = file or await client.open(self._full(path), "rb", block_size=blocks)
        wanted, is_last = min(_CHUNK, size - start), start + _CHUNK >= size
        # One byte more shows whether it has grown.
        chunk: Any = await file.read(wanted + 1 if is_last else wanted, start)
        if is_last or len(chunk) != wanted:
            await file.close()
        if len(chunk) != wanted:
            raise Conflict(f"{path} changed on {self.name} while it was being read.")
        return file, chunk

    def send(self, parcel: Parcel) -> None:
        (folder,) = parcel.to
        for enclosure in parcel.files:
            self._upload(enclosure, inside(folder, enclosure.name))
        for name in parcel.withdrawn:
            self._wait(self._remove(self._client, self._full(inside(folder, name))), name)

    def _upload(self, enclosure: Enclosure, path: str) -> None:
        client, (folder, name) = self._client, posixpath.split(self._full(path))
        draft = inside(folder, f".{name}.{os.urandom(4).hex()}.part")
        self._wait(self._prepare(self._client, folder, name), path)
        try:
            file = self._wait(client.open(draft, "wb"), path)
            with enclosure.open() as source:
                while chunk := source.read(_CHUNK):
                    self._wait(file.write(chunk), path)
            self._wait(file.close(), path)
            self._wait(self._rename(self._client, draft, self._full(path)), path)
        except Error:
            with suppress(Error):
                self._wait(self._remove(self._client, draft), path)
            raise

    async def _prepare(self, client: SFTPClient, folder: str, name: str) -> None:
        """Make the folder, and clear away what a crash has left there."""
        from asyncssh import SFTPPermissionDenied

        if not await client.isdir(folder or "."):
            return await client.makedirs(folder, exist_ok=True)
        with suppress(SFTPPermissionDenied):  # a drop box may not be listed
            for other in map(os.fsdecode, await client.listdir(os.fsencode(folder or "."))):
                if re.fullmatch(rf"\.{re.escape(name)}\.[0-9a-f]{{8}}\.part", other):
                    await self._remove(client, inside(folder, other))
        return None

    async def _rename(self, client: SFTPClient, draft: str, path: str) -> None:
        from asyncssh import SFTPOpUnsupported

        try:
            await client.posix_rename(draft, path)
        except SFTPOpUnsupported:  # SFTP's own rename overwrites nothing
            await self._remove(client, path)
            await client.rename(draft, path)

    async def _remove(self, client: SFTPClient, path: str) -> None:
        from asyncssh import SFTPNoSuchFile

        with suppress(SFTPNoSuchFile):
            await client.remove(path)

    def _full(self, path: str) -> str:
        return inside(self.address.path, path) or "."

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        import asyncio

        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        self.stack.callback(loop.close)
        self.stack.callback(thread.join)
        self.stack.callback(loop.call_soon_threadsafe, loop.stop)
        return loop

    @cached_property
    def _client(self) -> SFTPClient:
        with self.importing():
            import asyncssh

        address, known = self.address, self.reveal(self.options.host_key).split()
        seen: list[str] = []

        class Client(asyncssh.SSHClient):
            def validate_host_public_key(self, _: str, __: str, ___: int, key: Any) -> bool:
                seen.append(key.get_fingerprint("sha256"))
                return seen[-1] in (each.rstrip("=,") for each in known)

        async def connect() -> SFTPClient:
            try:
                link = await asyncssh.connect(
                    address.host,
                    address.port or 22,
                    username=address.user,
                    password=address.password or None,
                    client_keys=self._keys(),
                    client_factory=Client,
                    # Nothing of this computer's own SSH is used: no keys, hosts, agent or settings.
                    known_hosts=([], [], []),
                    agent_path=None,
                    config=None,
                    x509_trusted_certs=None,
                    gss_host=None,
                    # The library's first choice, ChaCha20, is several times as slow in it.
                    encryption_algs="^aes256-gcm@openssh.com,aes128-gcm@openssh.com",
                    keepalive_interval=self.timeout / 3,
                    connect_timeout=self.timeout,
                )
            except asyncssh.HostKeyNotVerifiable:
                fault = "is not its `host_key`" if known else "is not known"
                raise Error(
                    f"The key of {address.host}, {' '.join(seen[-1:])}, {fault}.",
                    hint="Ask its owner whether that is their key. If so, give it as `host_key`.",
                ) from None
            self.stack.callback(lambda: self._wait(_closed(link), ""))
            return await link.start_sftp_client(path_errors="surrogateescape")

        return self._wait(connect(), "")

    def _keys(self) -> Any:
        import asyncssh

        if not self.options.key:
            return None
        # A key that is kept on one line has \n for its line breaks.
        text = self.reveal(self.options.key).replace("\\n", "\n")
        try:
            return [asyncssh.import_private_key(text, self.reveal(self.options.passphrase) or None)]
        except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError) as error:
            hint = "Give the key's text and not its file's name, and any `passphrase`."
            raise Error(f"The `key` of {self.name} cannot be read: {error}.", hint=hint) from None

    def _wait(self, work: Awaitable[T], path: str) -> T:
        import asyncio

        import asyncssh

        async def limited() -> T:
            async with asyncio.timeout(self.timeout):
                return await work

        place = f"{path or 'The folder'} on {self.name}"
        try:
            return asyncio.run_coroutine_threadsafe(limited(), self._loop).result()
        except asyncssh.PermissionDenied:
            hint = "Check the user in its `url`, and the `key` or the password."
            raise Error(f"{self.name} refused to sign {self.address.user} in.", hint=hint) from None
        except asyncssh.SFTPNoSuchFile:
            hint = "Paths start at the folder that the user signs in to."
            raise Error(f"{place} does not exist.", hint=hint) from None
        except TimeoutError:
            message = f"{self.name} was silent for {self.timeout:g} s."
            raise TransientError(message, hint="If it is slow, raise `timeout`.") from None
        except (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.SFTPBadMessage):
            raise TransientError(f"The connection to {self.name} was lost.") from None
        except asyncssh.SFTPError as error:
            hint = "Ask its owner about this user's rights and room there."
            raise Error(f"{place} cannot be used: {error.reason}.", hint=hint) from None
        except (asyncssh.Error, OSError) as error:
            raise TransientError(f"{self.name} cannot be reached: {error}.") from None


async def _closed(link: Any) -> None:
    link.abort()
    await link.wait_closed()


KIND = Sftp
