"""What every kind of connection can do. A package that adds a kind subclasses `Connection`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Literal, Self

from msgspec import Struct

from bqfeed.connections.addresses import Address, parse_address
from bqfeed.connections.options import ConnectionOptions
from bqfeed.errors import Error
from bqfeed.patterns import Pattern, Values

if TYPE_CHECKING:
    import ssl

    from bqfeed.spec.models import Fetch


class Ask(Struct, frozen=True, kw_only=True):
    """What a `fetch` step wants."""

    options: Fetch
    # Its `path` or `url`, with no variable filled yet.
    path: Pattern
    # The project's and the trigger's variables; and `cursor`, unless all rows are wanted.
    values: Values
    # Calls a function, and again after a TransientError.
    persist: Callable[[Callable[[], Any]], Any] = lambda work: work()


class RemoteFile(Struct, frozen=True):
    path: str
    size: int
    # Differs once the file has changed.
    version: str
    # Gives its bytes, or raises if they are not all of that version's. Any thread may call it.
    read: Callable[[], Iterator[bytes]]
    # When it was last written, in seconds since 1970, where a file can be seen half written.
    written: float | None = None


class Enclosure(Struct, frozen=True):
    # Below the folder that it goes to.
    name: str
    size: int
    open: Callable[[], BinaryIO]


class Parcel(Struct, frozen=True, kw_only=True):
    """What a `send` step hands over, with its variables filled."""

    # One folder, or addresses.
    to: Sequence[str]
    files: Sequence[Enclosure] = ()
    # Shards that an earlier sending had, and this one has not.
    withdrawn: Sequence[str] = ()
    subject: str = ""
    text: str = ""


class ReadAgain(Exception):
    """The rows so far are to be thrown away, and `fetch` called once more."""


class Connection:
    """Failures are raised as bqfeed's errors: a TransientError if another try may succeed."""

    # What `fetch` yields: a RemoteFile for each match of the path; for each page, a list of JSON
    # records as bytes; or Arrow batches, of which there is at least one.
    lands: ClassVar[Literal["files", "jsonl", "parquet"] | None] = None
    # What `to` names in a `send` step.
    sends: ClassVar[Literal["folder", "addresses"] | None] = None
    # The keys that it takes besides `url`, and those of them that it needs.
    keys: ClassVar[tuple[str, ...]] = ("options",)
    required: ClassVar[tuple[str, ...]] = ()
    # The extra of bqfeed that installs its library.
    extra: ClassVar[str] = ""

    def __init__(
        self, name: str, options: ConnectionOptions, reveal: Callable[[str], str], timeout: float
    ) -> None:
        """`reveal` fills the secrets in a text. `timeout` is how long a server may be silent."""
        self.name, self.options, self.reveal, self.timeout = name, options, reveal, timeout
        # Closed when the step is done with the connection.
        self.stack = ExitStack()

    def check(self, ask: Ask | None) -> None:
        """Sign in and, for a fetch, look for its source. Nothing is changed there."""
        raise NotImplementedError

    def fetch(self, ask: Ask) -> Iterator[Any]:
        raise NotImplementedError

    def send(self, parcel: Parcel) -> None:
        """No reader may meet half a file. After a crash, it is called again."""
        raise NotImplementedError

    @cached_property
    def address(self) -> Address:
        return parse_address(self.options.url, self.reveal)

    def tls(self) -> ssl.SSLContext:
        import ssl

        try:
            return ssl.create_default_context(cadata=self.reveal(self.options.ca) or None)
        except (ssl.SSLError, TypeError):
            hint = "Give the text of a PEM file, from its BEGIN line to its END line."
            raise Error(f"The `ca` of {self.name} is not a certificate.", hint=hint) from None

    @contextmanager
    def importing(self) -> Iterator[None]:
        try:
            yield
        except ModuleNotFoundError as error:
            raise Error(
                f"The connection {self.name} needs {error.name}, which is not installed.",
                hint=f"Install bqfeed with its extra `{self.extra}`: pip install '.[{self.extra}]'",
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stack.close()
