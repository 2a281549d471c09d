"""Who may use the console. Any page in the user's browser can send requests to this computer."""

import hmac
import re
import secrets
import time
from collections.abc import Callable

from flask import Flask, Response, abort, g, redirect, render_template, request
from flask.typing import ResponseReturnValue

_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_SESSION_SECONDS = 12 * 3600
# For the forms of those who may not edit, which are all small.
_MOST_FORM_BYTES = 1 << 20
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, our own forms would be sent with "Origin: null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: Flask, token: Callable[[], str]) -> None:
        """While `token` gives one, all needs it. Otherwise only editing does, and `own_token`."""
        self._token, self.own_token = token, secrets.token_urlsafe(24)
        # By a cookie's value: when it ends, and the token that it was given for.
        self._sessions: dict[str, tuple[float, str]] = {}
        app.before_request(self._admit)
        app.after_request(_add_headers)
        app.add_url_rule("/sign-in", "sign_in", self._sign_in, methods=["POST"])
        app.add_url_rule("/sign-out", "sign_out", self._sign_out, methods=["POST"])

    def _admit(self) -> ResponseReturnValue | None:
        token = g.token = self._token()
        # A site can point its own name at this computer. It cannot have the cookie for ours.
        if not token and not _LOOPBACK_HOST.fullmatch(request.headers.get("Host", "")):
            abort(403, "The console answers only to localhost, unless BQFEED_TOKEN is set.")
        is_page = (
            request.method == "GET"
            and request.headers.get("Sec-Fetch-Dest", "document") == "document"
        )
        if is_page and "token" in request.args:
            return self._session_for(request.args["token"], request.script_root + request.path)
        if _is_foreign():
            if not (is_page and "Sec-Fetch-Dest" in request.headers):
                abort(403, "Another site cannot use the console.")
            # Other pages run queries, which may cost money, so those wait for a click of our own.
            if request.path != "/":
                return render_template("continue.html", page=_asked_page())
        ends, given = self._sessions.get(request.cookies.get(_cookie(), ""), (0, ""))
        g.has_session = time.time() < ends and given == (token or self.own_token)
        bearer = request.headers.get("Authorization", "")
        g.may_edit = g.has_session or _same(bearer, f"Bearer {token or self.own_token}")
        if not g.may_edit:
            request.max_content_length = _MOST_FORM_BYTES
        is_open = not token or request.endpoint in ("static", "sign_in")
        return None if is_open else editors_only()

    def _session_for(self, given: str, page: str) -> ResponseReturnValue:
        token = g.token or self.own_token
        # Anything else could lead to another site.
        page = page if re.fullmatch(r"/(?![/\\])[!-~]*", page) else "/"
        if not _same(given.strip(), token):
            return render_template("sign_in.html", page=page, is_wrong=True), 401
        now, session = time.time(), secrets.token_urlsafe()
        living = {key: own for key, own in self._sessions.items() if own[0] > now}
        self._sessions = living | {session: (now + _SESSION_SECONDS, token)}
        response = redirect(page, 303)
        schemes = request.headers.get("Origin", ""), request.headers.get("X-Forwarded-Proto", "")
        is_https = any(scheme.startswith("https") for scheme in schemes)
        response.set_cookie(
            _cookie(), session, _SESSION_SECONDS, httponly=True, samesite="Lax", secure=is_https
        )
        return response

    def _sign_in(self) -> ResponseReturnValue:
        return self._session_for(request.form.get("token", ""), request.form.get("page", ""))

    def _sign_out(self) -> ResponseReturnValue:
        self._sessions.pop(request.cookies.get(_cookie(), ""), None)
        response = redirect("/", 303)
        response.delete_cookie(_cookie())
        return response


def editors_only() -> ResponseReturnValue | None:
    """For a blueprint's `before_request`."""
    if g.may_edit:
        return None
    if "text/html" not in request.headers.get("Accept", ""):
        abort(401, "Send the header Authorization: Bearer TOKEN.")
    return render_template("sign_in.html", page=_asked_page()), 401


def _asked_page() -> str:
    """A form cannot be sent again, so that leads back to its page."""
    if request.method == "GET":
        return re.sub(r"^/+", "/", request.url.removeprefix(request.host_url[:-1]))
    return re.sub(r"^\w+://[^/]*", "", request.headers.get("Referer", "/"))


def _cookie() -> str:
    """A browser shares cookies between ports, and each port may have a console."""
    return "_".join(["bqfeed_session", *re.findall(r":(\d+)$", request.headers.get("Host", ""))])


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _is_foreign() -> bool:
    """Programs send neither header. Browsers send them, and let no page forge them."""
    origin = request.headers.get("Origin")
    return request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") or (
        origin is not None
        and origin.partition("://")[2].lower() != request.headers.get("Host", "").lower()
    )


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response
