"""An alert as each kind of webhook wants it. The address is a secret, so no message holds it."""

import html
import re
from contextlib import closing

import msgspec

from bqfeed.alerts.memory import Alert
from bqfeed.alerts.wording import words_of
from bqfeed.connections.urls import url_of
from bqfeed.connections.web import Request, Silent, Web
from bqfeed.errors import Error
from bqfeed.spec.resolved import Config
from bqfeed.spec.secrets import Secrets

_SECONDS = 10
_MOST_IN_DISCORD = 2000
_TEAMS_HOSTS = (".webhook.office.com", ".logic.azure.com", ".api.powerplatform.com")


def post(address: str, alert: Alert, feed: str, config: Config) -> None:
    url = url_of(Secrets(config.folder).reveal(address), "It")
    body = msgspec.json.encode(payload(url.host or "", alert, feed, config.env))
    request = Request(url, "POST", body, {"Content-Type": "application/json; charset=UTF-8"})
    try:
        with closing(Web(url, shown="It", timeout=_SECONDS)) as web:
            status = web.status(request)
    except Error as error:  # its words are about a fetch, and may name the host
        fault = f"was silent for {_SECONDS} s" if isinstance(error, Silent) else "cannot be reached"
        raise Error(f"It {fault}.") from None
    if not 200 <= status < 300:
        raise Error(f"It answered {status}.")


def payload(host: str, alert: Alert, feed: str, env: str) -> dict[str, object]:
    text = _text(alert, feed, env)
    if host == "chat.googleapis.com":
        # Chat reads <users/all> as a mention, and has no escape for the bracket.
        return {"text": text.replace("<", "<\N{ZERO WIDTH SPACE}")}
    if re.fullmatch(r"(\w+\.)?discord(app)?\.com", host):
        shown = text if len(text) <= _MOST_IN_DISCORD else f"{text[: _MOST_IN_DISCORD - 5]}…\n```"
        return {"content": shown, "allowed_mentions": {"parse": []}}
    if host.endswith(_TEAMS_HOSTS):
        return _teams_card(text)
    # Slack reads <!channel> as one, and asks for these three escapes alone.
    message = {"text": html.escape(text, quote=False)}
    if host == "hooks.slack.com":
        return {**message, "unfurl_links": False}
    return {
        **message,
        "id": alert.id,
        "event": alert.event,
        "feed": feed,
        "env": env,
        "count": alert.count,
        "problems": [trouble.problem for trouble in alert.troubles],
    }


def _teams_card(text: str) -> dict[str, object]:
    """A TextRun is shown as it is written, where a TextBlock would be read as Markdown."""
    lines = (line for line in text.splitlines() if line != "```")
    body = [
        {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]} for line in lines
    ]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": body}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def _text(alert: Alert, feed: str, env: str) -> str:
    headline, details = words_of(alert, feed, env)
    # In a block, a file's own text is not taken for formatting. Backticks would end the block.
    block = details.replace("`", "'")
    return f"{headline}\n```\n{block}\n```"
