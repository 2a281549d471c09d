"""Resolves what reaches outside: the connections, and the steps `fetch` and `send`."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import msgspec
from msgspec.structs import replace

from bqfeed.connections import kind_for
from bqfeed.connections.addresses import parse_address, scheme_of
from bqfeed.connections.options import ConnectionOptions, Pages
from bqfeed.errors import Error, suggest
from bqfeed.patterns import Part, Pattern, Values, Variable, Wildcard
from bqfeed.spec.decode import options_of
from bqfeed.spec.models import Fetch, Send
from bqfeed.spec.resolved import SLOT_VARIABLES, Config, Feed, Link, Step
from bqfeed.spec.rules import Mistake
from bqfeed.templates import filled, variables_in

_CURSOR_KEYS = ("cursor", "start", "lookback")
# By what a connection lands: the keys that say where from, of which one is given; and the others.
_FETCH_KEYS = {
    "files": (("path",), ("settle",)),
    "jsonl": (
        ("url", "path"),
        ("headers", "params", "method", "body", "records", "pages", *_CURSOR_KEYS),
    ),
    "parquet": (("table", "query"), _CURSOR_KEYS),
}
_HEADER = re.compile(r"[A-Za-z0-9_-]+")


def _given(options: Any) -> dict[str, Any]:
    given: dict[str, Any] = msgspec.to_builtins(options)
    return given


def link_of(
    name: str, options: ConnectionOptions, own: ConnectionOptions | None, vars: Values
) -> Link:
    """`own` is the environment's."""
    if own:
        fields = options_of(ConnectionOptions)
        options = replace(
            options, **{fields[key].name: getattr(own, fields[key].name) for key in _given(own)}
        )
    options = replace(
        options, url=filled(options.url, vars), endpoint=filled(options.endpoint, vars)
    )
    if not options.url:
        raise Error(f'{name} needs "url".')
    if scheme := scheme_of(options.url):
        parse_address(options.url, lambda _: "1")
    elif not (options.url.startswith("${") and options.type):
        hint = "Write it like sftp://user@host. If the whole url is a secret, add `type: sftp`."
        raise Error("The url does not say what kind of connection this is.", hint=hint)
    return Link(name, kind_for(scheme or options.type.lower()), options)


def of_link(link: Link) -> Iterator[Mistake]:
    given, kind = _given(link.options), link.kind
    for key in given.keys() - {"url", "type", *kind.keys}:
        yield key, f"This kind of connection takes no {key}.", f"It takes {', '.join(kind.keys)}."
    for key in {*kind.required} - given.keys():
        yield "", f'{link.name} needs "{key}".', ""
    if bool(link.options.access_key) != bool(link.options.secret_key):
        yield "", "access_key and secret_key go together.", ""
    yield from _of_headers(link.options.headers)
    if link.options.rate:
        from bqfeed.connections.api import RATE

        if not re.fullmatch(RATE, link.options.rate):
            yield "rate", f'"{link.options.rate}" is not a rate.', "Write it like 10/s or 100/15m."


def _of_headers(headers: dict[str, str]) -> Iterator[Mistake]:
    for header in headers:
        if not _HEADER.fullmatch(header):
            yield "headers", f'"{header}" is not the name of a header.', ""


def link_for(options: Fetch | Send, config: Config) -> Link:
    if not options.connection:
        return Link("", kind_for("https"), ConnectionOptions())
    if not (link := config.links.get(options.connection)):
        hint = suggest(options.connection, config.links) or "Add it under `connections`."
        raise Error(f'There is no connection "{options.connection}".', hint=hint)
    if not (link.kind.lands if isinstance(options, Fetch) else link.kind.sends):
        raise Error(f"The connection {link.name} cannot {options.kind}.")
    return link


def of_fetch(step: Fetch, link: Link) -> Iterator[Mistake]:
    assert link.kind.lands
    sources, others = _FETCH_KEYS[link.kind.lands]
    given = _given(step)
    if not (link.name or step.url):
        yield "", 'fetch needs "url", or a "connection".', ""
        return
    for key in given.keys() - {"name", "connection", "to", "timeout", *sources, *others}:
        yield (
            key,
            f"A fetch from {link.name or 'a url'} takes no {key}.",
            f"It takes {', '.join((*sources, *others))}.",
        )
    count = len(given.keys() & {*sources})
    if count > 1 or not (count or link.kind.lands == "jsonl"):
        yield "", f"A fetch from {link.name or 'a url'} takes one of {', '.join(sources)}.", ""
    yield from _of_headers(step.headers)
    if step.body is not None and step.method != "POST":
        yield "body", "Only a POST has a body.", "Add `method: POST`."
    for key in ("start", "lookback") if not step.cursor else ():
        if key in given:
            yield key, f"{key} needs a `cursor`.", ""
    if step.pages:
        yield from _of_pages(step.pages)
    # As the whole of a parameter, it can be left out.
    partial = [text for text in request_texts(step) if "{cursor}" in text and text != "{cursor}"]
    if step.cursor and partial and not step.start:
        yield "cursor", "{cursor} has no value at the first fetch.", "Give `start`."
    is_folder = step.to.endswith("/") or not PurePosixPath(step.to).suffix
    if (step.cursor or link.kind.lands != "jsonl") and not is_folder:
        yield "to", "This fetch lands several files, so `to` is a folder.", "End it in /."


def _of_pages(pages: Pages) -> Iterator[Mistake]:
    ways = sum(map(bool, (pages.next, pages.token, pages.number, pages.offset)))
    if ways > 1 or not (ways or pages.most):
        yield "pages", "pages takes one of next, token, number and offset.", ""
    if bool(pages.token) != bool(pages.param):
        yield "pages", "token and param go together.", "Write {token: meta.next, param: after}."


def request_texts(step: Fetch) -> list[str]:
    def within(value: Any) -> list[str]:
        if isinstance(value, dict | list):
            return [
                t
                for each in (value.values() if isinstance(value, dict) else value)
                for t in within(each)
            ]
        return [value] if isinstance(value, str) else []

    return [step.url, step.path, step.table, step.query, *step.params.values(), *within(step.body)]


def of_send(step: Send, link: Link) -> Iterator[Mistake]:
    if link.kind.sends == "folder":
        if len(step.to) != 1:
            yield "to", f"On {link.name}, `to` is one folder.", ""
        for key in ("subject", "text"):
            if getattr(step, key):
                yield key, f"Only a mail has a {key}.", ""
        return
    from bqfeed.connections.smtp import ADDRESS

    for address in step.to or [""]:
        if not (ADDRESS.fullmatch(address) or variables_in(address)):
            yield (
                "to",
                f'"{address}" is not one mail address.',
                "Write [ann@acme.example, bo@acme.example].",
            )
    for key in ("subject", "text"):
        if "${" in getattr(step, key):
            yield key, "A secret cannot go into a mail.", ""


def names_in(*texts: str) -> set[str]:
    return {variable.name for text in texts for variable in variables_in(text)}


def place_landing(step: Step, feed: Feed, to: Pattern, used: set[str]) -> None:
    """Say what a fetch lands, and where. `used` are the variables of its request."""
    options = step.options
    assert isinstance(options, Fetch) and step.link and step.remote
    lands = step.link.kind.lands
    if lands == "jsonl" and not (options.cursor or options.to.endswith("/")):
        step.fetches, step.path = "file", to
        return
    step.to = Pattern([*to.parts, "/"])
    if lands == "files":
        own = step.remote.prefix.rpartition("/")[2]
        rest = step.remote.parts[bool(step.remote.prefix) :]
        step.fetches, step.path = "files", Pattern([*step.to.parts, own, *rest])
        return
    # A cursor goes on from day to day. With none, each value has one file, as a download has.
    shared = {*SLOT_VARIABLES, *feed.dates} if options.cursor else set()
    name: list[Part] = [_name_of(options)]
    for each in feed.variables:
        if each in used - to.names - shared:
            name += ("-", Variable(each, "%Y%m%dT%H%M%S" if each == "run_time" else ""))
    is_series = options.cursor or not (used | to.names) & {*feed.variables}
    name += ("-", Wildcard("*")) if is_series else ()
    folder = (
        piece
        for part in step.to.parts
        for piece in (
            Pattern([part]).loosened().parts
            if isinstance(part, Variable) and part.name in shared
            else [part]
        )
    )
    step.fetches = "series" if is_series else "file"
    step.path = Pattern([*folder, *name, f".{lands}"])


def _name_of(options: Fetch) -> str:
    """Of the table, or of the address's last folder that has no variable or secret."""
    address = re.sub(r"(?i)^https?://[^/]*|\?.*", "", options.url or options.path)
    pieces = [
        piece for piece in (options.table or address).split("/") if piece and "{" not in piece
    ]
    name = re.sub(r"\W+", "_", pieces[-1].removesuffix(".json"), flags=re.ASCII) if pieces else ""
    return name.strip("_") or ("query" if options.query else "records")


def address_of(step: Step) -> Pattern:
    """What tells one sending's destination from another's."""
    options = step.options
    assert isinstance(options, Send) and step.sends
    parts = step.sends.parts
    last = max(
        (at for at, part in enumerate(parts) if isinstance(part, str) and "/" in part), default=None
    )
    name = parts if last is None else (str(parts[last]).rpartition("/")[2], *parts[last + 1 :])
    if step.to:
        return Pattern([f"{options.connection}:", *step.to.parts, "/", *name])
    # Each day's mail is one of its own, if anything in it tells the day.
    told = names_in(*options.to, options.subject, options.text) - Pattern(name).names
    marks = (part for each in sorted(told) for part in (" ", Variable(each)))
    return Pattern([f"{options.connection}:", *name, *marks])
