"""Who may use the console. Any page in the user's browser can send requests to this computer."""

import hmac
import re

from flask import Flask, Response, abort, redirect, render_template, request
from flask.typing import ResponseReturnValue

_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_COOKIE = "bqfeed_session"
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


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _check_source() -> None:
    """Programs send neither header. Browsers send them, and let no page forge them."""
    origin = request.headers.get("Origin")
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") or (
        origin is not None
        and origin.partition("://")[2].lower() != request.headers.get("Host", "").lower()
    )
    # Other pages run queries, which may cost money, so a link may lead only to the first.
    is_link_home = (request.method, request.path) == ("GET", "/") and (
        request.headers.get("Sec-Fetch-Dest") == "document"
    )
    if is_foreign and not is_link_home:
        abort(403, "Another site cannot use the console.")


def protect(app: Flask, token: str) -> None:
    session = hmac.new(token.encode(), b"session", "sha256").hexdigest()

    @app.before_request
    def admit() -> ResponseReturnValue | None:
        # A site can point its own name at this computer. It cannot have the cookie for ours.
        if not token and not _LOOPBACK_HOST.fullmatch(request.headers.get("Host", "")):
            abort(403, "The console answers only to localhost, unless BQFEED_TOKEN is set.")
        _check_source()
        if (
            not token
            or request.endpoint in ("static", "sign_in")
            or _same(request.headers.get("Authorization", ""), f"Bearer {token}")
            or _same(request.cookies.get(_COOKIE, ""), session)
        ):
            return None
        if "text/html" not in request.headers.get("Accept", ""):
            abort(401, "Send the header Authorization: Bearer TOKEN.")
        return render_template("sign_in.html"), 401

    @app.post("/sign-in")
    def sign_in() -> ResponseReturnValue:
        if not _same(request.form.get("token", "").strip(), token):
            return render_template("sign_in.html", is_wrong=True), 401
        response = redirect("/", 303)
        is_https = request.headers.get("Origin", "").startswith("https:")
        response.set_cookie(_COOKIE, session, httponly=True, samesite="Strict", secure=is_https)
        return response

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        if request.endpoint != "static":
            response.headers["Cache-Control"] = "no-store"
        return response
