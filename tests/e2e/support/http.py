"""HTTP with no SDK in between: nothing is retried, decoded or checked on the way."""

import contextlib
import http.client
import json
from dataclasses import dataclass
from urllib.parse import urlsplit

from support.waiting import patience

BROKEN_CONNECTION = (ConnectionError, http.client.HTTPException)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def expect(self, status):
        assert self.status == status, f"{self.status}: {self.body[:500]!r}"
        return self


class Call:
    """A request that has been sent. A dict or list is sent as JSON, an iterator in chunks.

    `busy` is for how many seconds the server may rightly say nothing.
    """

    def __init__(self, method, url, body=None, headers=None, busy=0):
        address = urlsplit(url)
        assert address.hostname == "127.0.0.1"
        headers = {name: value for name, value in (headers or {}).items() if value is not None}
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
            headers.setdefault("Content-Type", "application/json")
        target = address.path + (f"?{address.query}" if address.query else "")
        self.connection = http.client.HTTPConnection(address.netloc, timeout=patience(120) + busy)
        self.connection.connect()
        # A server that refuses a request early may have said why.
        with contextlib.suppress(ConnectionError):
            self.connection.request(method, target, body, headers)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def reply(self):
        response = self.connection.getresponse()
        return Reply(response.status, response.headers, response.read())


def request(method, url, body=None, headers=None):
    with Call(method, url, body, headers) as call:
        return call.reply()
