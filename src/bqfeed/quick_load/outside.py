"""An address that is given to `bqfeed load`, as a fetch and its connection."""

import re
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from bqfeed.connections import kind_for
from bqfeed.connections.addresses import scheme_of
from bqfeed.connections.options import ConnectionOptions
from bqfeed.errors import ConfigError, Error
from bqfeed.masking import credentials_in, keep_secret
from bqfeed.spec.decode import options_of
from bqfeed.spec.models import Fetch

_SHEET = re.compile(
    r"(https://docs\.google\.com/spreadsheets)(?:/u/\d+)?(/d/[\w-]{20,})(/(edit|view|preview|htmlview).*|/?)"
)
_SECRET_KEYS = ("key", "passphrase", "secret_key", "session_token")
_SECRET_NAME = re.compile(r"authorization|cookie|key|token|secret|password", re.IGNORECASE)


def is_address(source: str) -> bool:
    return bool(scheme_of(source)) or source.startswith("${")


def export_address(url: str) -> str:
    """A link to a Google Sheet leads to its editor, and this to the tab's rows."""
    if not (found := _SHEET.fullmatch(url)):
        return url
    tab = re.search(r"[?#&]gid=(\d+)", url)
    return f"{found[1]}{found[2]}/export?format=csv{f'&gid={tab[1]}' if tab else ''}"


class Source:
    def __init__(self, address: str, table: str, options: dict[str, Any]) -> None:
        """It takes its own keys out of `options`, and leaves those of the load."""
        address, folder = export_address(address), f"downloads/{table}/"
        self.connection = {
            k: options.pop(k)
            for k in options_of(ConnectionOptions)
            if k in options and k != "headers"
        }
        is_packed = address.partition("?")[0].endswith((".gz", ".zip"))
        keys = options_of(Fetch).keys() - {"name", *["records"] * is_packed}
        own = {key: options.pop(key) for key in list(options) if key in keys}
        try:
            lands = kind_for(scheme_of(address) or self.connection.get("type", "https")).lands
        except Error as error:
            raise ConfigError(error.message, hint=error.hint) from None
        root, path = re.fullmatch(r"((?:[^/]*//)?[^/]*)/?(.*)", address, re.DOTALL).groups()  # type: ignore[union-attr]
        self.fetch: dict[str, Any]
        if lands == "jsonl":
            if self.connection:
                self.connection = {"url": root} | self.connection
            name = _file_name(address) * ("cursor" not in own)
            self.fetch = {"url": address, **own, "to": folder + name}
        elif lands == "files":
            self.connection = {"url": root} | self.connection
            self.fetch = {
                "path": f"{path}*" if path.endswith("/") or not path else path,
                **own,
                "to": folder,
            }
        else:
            # The table there follows the database, unless it has the name that it gets here.
            path, mark, settings = path.partition("?")
            database, _, name = path.partition("/")
            self.connection = {
                "url": f"{root}/{database}".rstrip("/") + mark + settings
            } | self.connection
            named = {} if "query" in own else {"table": name or table.rpartition(".")[2]}
            self.fetch = {**named, **own, "to": folder}
        self.is_database = lands == "parquet"
        # Whether each fetch brings all that there is.
        self.is_whole = "cursor" not in own and not re.search(
            r"(?<!\$)\{|\*", self.fetch.get("url") or self.fetch.get("path", "")
        )
        self._address = address

    def spelled_secrets(self) -> list[str]:
        """Those that are not written as ${NAME}. From now on they are masked."""
        named = {
            **self.fetch.get("headers", {}),
            **self.fetch.get("params", {}),
            **self.connection.get("oauth", {}),
        }
        texts = [
            *map(unquote, credentials_in(self._address)),
            *(self.connection.get(key, "") for key in _SECRET_KEYS),
            *(
                text
                for name, text in named.items()
                if _SECRET_NAME.search(name) and name != "token_url"
            ),
        ]
        found = [text for text in map(str, texts) if text and "${" not in text]
        for text in found:
            keep_secret(text, "***")
            keep_secret(text.rpartition(" ")[2], "***")
        return found


def _file_name(url: str) -> str:
    name = "" if "${" in url else PurePosixPath(unquote(urlsplit(url).path)).name
    return re.sub(r"[^A-Za-z0-9._-]+", "_", name).strip("._") or "download"
