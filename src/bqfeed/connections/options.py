"""What feeds.yaml may say of a connection, and of an API's pages."""

from typing import Annotated

from msgspec import field

from bqfeed.options import Model, doc


class OAuth(Model, frozen=True, kw_only=True):
    """How an API's access token is obtained: by client credentials, or by a refresh token."""

    token_url: Annotated[str, doc("Where tokens are given out.")]
    client_id: Annotated[str, doc("The name of your app there.")]
    client_secret: Annotated[str, doc("Its secret.")] = ""
    refresh_token: Annotated[str, doc("For an API that acts on a person's behalf.")] = ""
    scope: Annotated[str, doc("The rights to ask for, with spaces between them.")] = ""
    params: Annotated[dict[str, str], doc("Other fields of the request, such as `audience`.")] = {}


class ConnectionOptions(Model, frozen=True, kw_only=True):
    """A place outside. Any value may hold `${SECRET}`."""

    url: Annotated[str, doc("Its address, with any user and password. Required.")] = ""
    type: Annotated[str, doc("Such as `postgresql`, if the whole `url` is a secret.")] = ""
    ca: Annotated[str, doc("The text of a certificate to trust, for a private authority.")] = ""
    key: Annotated[str, doc("SFTP: the text of the private key.")] = ""
    passphrase: Annotated[str, doc("SFTP: what unlocks `key`.")] = ""
    host_key: Annotated[str, doc("SFTP: the server's fingerprint, `SHA256:...`.")] = ""
    access_key: Annotated[str, doc("S3: the key's id. A public bucket needs none.")] = ""
    secret_key: Annotated[str, doc("S3: the key's secret.")] = ""
    session_token: Annotated[str, doc("S3: for a temporary key.")] = ""
    region: Annotated[str, doc("S3: the bucket's, if it is not `us-east-1`.")] = ""
    endpoint: Annotated[str, doc("S3: the address of a service other than Amazon's.")] = ""
    headers: Annotated[dict[str, str], doc("API: sent with every request to this host.")] = {}
    oauth: Annotated[OAuth | None, doc("API: how to get an access token.")] = None
    rate: Annotated[str, doc("API: the most requests, such as `10/s` or `100/15m`.")] = ""
    sender: Annotated[str, doc("Mail: the sender's address.")] = field(default="", name="from")
    options: Annotated[dict[str, str], doc("For a kind that another package adds.")] = {}


class Pages(Model, frozen=True, kw_only=True):
    """How to ask an API for its next page. Give one of `next`, `token`, `number` and `offset`."""

    next: Annotated[str, doc("Where a page has the next one's address, such as `links.next`.")] = ""
    token: Annotated[str, doc("Where a page has the token for the next one.")] = ""
    param: Annotated[str, doc("The parameter that takes that token.")] = ""
    number: Annotated[str, doc("The parameter that numbers the pages, from 1.")] = ""
    offset: Annotated[str, doc("The parameter that says how many records to pass over.")] = ""
    most: Annotated[int, doc("Stops after so many pages, though there are more.", ge=1)] | None = (
        None
    )
