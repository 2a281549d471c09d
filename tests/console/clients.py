"""The console without a browser."""

import html
import re
from contextlib import contextmanager

from serving.daemons import serving

from bqfeed.console.app import create_app

PAGE = {"Accept": "text/html"}


@contextmanager
def console(site, token=""):
    """`token` is one, or a function that gives the current one."""
    with serving(site) as daemon:
        app = create_app(daemon, token if callable(token) else lambda: token)
        client = app.test_client()
        client.daemon, client.link = daemon, f"/?token={app.extensions['guard'].own_token}"
        yield client


def words(response):
    assert response.status_code in (200, 400), response.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def answered(client, response):
    """Follows redirects, and waits for a page that takes a while."""
    address = response.request.full_path
    while response.status_code in (202, 303):
        address = response.headers.get("Location", address)
        response = client.get(address, headers=PAGE)
    return response


def sent(client, address, **form):
    return answered(client, client.post(address, data=form, headers=PAGE))
