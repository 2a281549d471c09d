"""How a request gets to its server, and what it takes along."""

import base64
import select
import socket
import zlib

import pytest
from connections.projects import fetching, ids
from servers import Server, Web

ONE, TWO = '[{"id": 1}]', '[{"id": 2}]'


class Gateway(Server):
    """A proxy that answers plain requests itself, and makes tunnels on loopback."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def answer(self, request):
        self.seen.append((request.command, request.path, request.headers["Proxy-Authorization"]))
        if request.command != "CONNECT":
            return request.send(200, TWO)
        with socket.create_connection(("127.0.0.1", int(request.path.split(":")[1]))) as far:
            request.send(200)
            other = {far: request.connection, request.connection: far}
            while data := (ready := select.select([*other], [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)
        return None


def test_the_environments_proxy_is_used_unless_the_host_is_exempt(local, web, monkeypatch):
    fetching(local, {"url": web.url}, {"path": "a"}, mode="replace")
    web.serve("/a", ONE)
    with Gateway() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("http://", "me:p%40ss@"))
        local.run("f")
        assert ids(local) == [2]
        monkeypatch.setenv("no_proxy", "other.example, 127.0.0.1")
        local.run("f")
    login = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert (ids(local), proxy.seen) == ([1], [("GET", f"{web.url}/a", login)])
    assert web.requests[0].headers["Proxy-Authorization"] is None


def test_https_goes_through_a_tunnel_with_the_environments_trust(local, authority, monkeypatch):
    local.write("authority.pem", authority.text)
    with Web(tls=authority.context) as web, Gateway() as proxy:
        web.serve("/a", ONE)
        monkeypatch.setenv("https_proxy", proxy.url)
        fetching(local, {"url": web.url}, {"path": "a"})
        assert "not trusted" in local.trouble("f")
        monkeypatch.setenv("SSL_CERT_FILE", str(local.folder / "authority.pem"))
        local.run("f")
    assert (ids(local), {command for command, *_ in proxy.seen}) == ([1], {"CONNECT"})


def test_a_proxy_that_cannot_be_used_is_named(local, web, monkeypatch):
    fetching(local, {"url": web.url.replace("http", "https")}, {"path": "a"})
    monkeypatch.setenv("all_proxy", "socks5://me:s3cr3t@127.0.0.1:1")
    said = local.trouble("f")
    assert "proxy is not a valid" in said and "s3cr3t" not in said


def test_a_cookie_goes_back_to_its_host_only(local, web):
    with Web("127.0.0.2") as other:
        web.serve("/a", (302, "", {"Location": "/b", "Set-Cookie": "visit=7"}))
        web.serve("/b", (302, "", {"Location": other.serve("/c", ONE)}))
        fetching(local, {"url": web.url}, {"path": "a"})
        local.run("f")
    assert [r.headers["Cookie"] for r in web.requests + other.requests] == [None, "visit=7", None]


@pytest.mark.parametrize(("status", "body"), [(303, b""), (307, b'{"q":1}')])
def test_a_redirect_says_whether_the_body_goes_again(local, web, status, body):
    web.serve("/a", (status, "", {"Location": "/é".encode().decode("latin-1")}))
    web.serve("/%C3%A9", ONE)
    fetching(local, {"url": web.url}, {"path": "a", "method": "POST", "body": {"q": 1}})
    local.run("f")
    assert (ids(local), web.requests[1].body) == ([1], body)


@pytest.mark.parametrize(
    "link",
    [
        '</z>; rel="last", </b?f=x,y;z>; rel="next"',
        '</z>; title="<rel>, next"; rel=prev,<b>;REL=Next',
        '</b>; type="application/json"; rel="next last"',
    ],
)
def test_the_next_page_is_found_among_other_links(local, web, link):
    web.serve("/a", (200, ONE, {"Link": link}))
    web.serve("/b", TWO)
    fetching(local, {"url": web.url}, {"path": "a"})
    local.run("f")
    assert ids(local) == [1, 2]


def test_an_address_keeps_its_meaning_and_a_packed_body_is_unpacked(local, web):
    web.serve("/a%20b", (200, zlib.compress(ONE.encode()), {"Content-Encoding": "deflate"}))
    fetching(local, {"url": web.url}, {"path": "a b?share=5%&name=x%20y&city=Köln"})
    local.run("f")
    assert ids(local) == [1]
    assert web.requests[0].path == "/a%20b?share=5%25&name=x%20y&city=K%C3%B6ln"
