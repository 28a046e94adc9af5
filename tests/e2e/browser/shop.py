"""A site to log in to. Its look-alikes serve the same pages, and all report what is typed."""

import base64
import hmac
import html
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

HOME = "shop.test"
LOOK_ALIKE = "shop.test.sh0p.test"
SUBDOMAIN = "pages.shop.test"
UNLISTED = "unlisted.test"
NAMES = (HOME, LOOK_ALIKE, SUBDOMAIN, UNLISTED)

USER = "ada"
CANARY = "c4nary9f2e61d7"  # Which no encoding of a form or a URL changes.
PASSWORD = f"{CANARY} & pa55/wörd-7Qx"
SEED = "MNQW4YLSPEWXGZLFMQWTOULYFU2DEMJX"

HEAD = """<!doctype html><meta charset=utf-8><link rel=icon href="data:,">
<style>* { font-family: monospace; caret-color: transparent } iframe { width: 600px }</style>"""

LOGIN = """<title>Log in</title><form method=post action=/login>
<label>User <input name=user></label>
<label>Password <input name=password type=password size=30></label>
<button type=button id=show onclick="password.type = 'text'">Show password</button>
<button id=submit>Log in</button></form>
<script>oninput = (event) => navigator.sendBeacon("/typed", event.target.value)</script>"""

CODE = """<title>Code</title><form method=post action=/code>
<label>Code <input name=code inputmode=numeric></label></form>"""


def totp(seed, at):
    digest = hmac.digest(base64.b32decode(seed), int(at // 30).to_bytes(8), "sha1")
    start = digest[-1] & 15
    return f"{(int.from_bytes(digest[start : start + 4]) & 0x7FFFFFFF) % 10**6:06}"


def page(body, host=HOME):
    """The URL of a page with that HTML."""
    return f"https://{host}/page?html={quote(body, safe='')}"


def framing(url, attributes=""):
    return f'<iframe {attributes} src="{html.escape(url)}"></iframe>'


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.shop.requests.append((self.headers["Host"], self.path, self.headers, ""))
        url = urlsplit(self.path)
        if url.path == "/account":
            self.answer(f"Welcome, {USER}" if self.has_passed("code") else "Who are you?")
        else:
            self.answer(dict(parse_qsl(url.query)).get("html", LOGIN))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.shop.requests.append((self.headers["Host"], self.path, self.headers, body))
        form = dict(parse_qsl(body))
        # An emulated browser takes its time between a fill and a click.
        codes = [totp(SEED, time.time() - 30 * steps) for steps in range(6)]
        if self.path == "/login" and form == {"user": USER, "password": PASSWORD}:
            self.answer(CODE, {"Set-Cookie": "passed=password; Secure"})
        elif self.path == "/code" and self.has_passed("password") and form.get("code") in codes:
            self.answer("", {"Set-Cookie": "passed=code; Secure", "Location": "/account"}, 303)
        else:
            self.answer("Wrong")

    def has_passed(self, step):
        return self.headers["Cookie"] == f"passed={step}"

    def answer(self, text, headers=None, status=200):
        body = (HEAD + text).encode()
        self.send_response(status)
        common = {"Content-Type": "text/html", "Content-Length": str(len(body))}
        for name, value in (common | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Shop:
    def __init__(self, hosts):
        self.address = hosts.add(*NAMES)
        self.requests = []
        server = ThreadingHTTPServer((self.address, 443), Handler, bind_and_activate=False)
        server.socket.close()
        server.socket = hosts.authority.server_context(*NAMES).wrap_socket(
            hosts.lan.listen(self.address, 443), server_side=True, do_handshake_on_connect=False
        )
        server.shop = self
        # Chromium opens connections that it never uses.
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def typed_at(self, host):
        return [body for at, path, _, body in self.requests if (at, path) == (host, "/typed")]
