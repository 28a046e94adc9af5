"""E2B's routes into a sandbox, as bytes on the wire."""

import base64
import json
import struct
from urllib.parse import quote

from support.http import Call, request

END_OF_STREAM = 0x02


def frame(message):
    payload = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(payload)) + payload


class Events:
    """A process's stream of events. Nothing is read until it is asked for."""

    def __init__(self, call):
        self.call = call
        self.response = call.connection.getresponse()
        assert self.response.status == 200, self.response.read()
        self.trailer = None
        self.end = None
        self.pid = next(iter(self), {}).get("start", {}).get("pid")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.response.close()
        self.call.connection.close()

    def __iter__(self):
        while self.trailer is None:
            flags, length = struct.unpack(">BI", self._read(5))
            message = json.loads(self._read(length))
            if flags & END_OF_STREAM:
                self.trailer = message
            elif "keepalive" not in message["event"]:
                yield message["event"]

    def _read(self, size):
        data = self.response.read(size)
        if len(data) < size:
            raise ConnectionAbortedError("the stream was cut")
        return data

    def chunks(self):
        """Yields (stream name, bytes), and checks that the end comes last."""
        for event in self:
            assert self.end is None, f"an event after the end: {event}"
            self.end = event.get("end")
            for name, data in event.get("data", {}).items():
                yield name, base64.b64decode(data)
        assert self.end is not None, f"no end, but {self.trailer}"

    def output(self):
        streams = {"stdout": bytearray(), "stderr": bytearray()}
        for name, data in self.chunks():
            streams[name] += data
        return streams["stdout"], streams["stderr"]


class Envd:
    def __init__(self, server, sandbox_id):
        self.url = server.url
        self.token = server.api("GET", f"/sandboxes/{sandbox_id}").json["envdAccessToken"]
        self.headers = {
            "E2b-Sandbox-Id": sandbox_id,
            "E2b-Sandbox-Port": "49983",
            "X-Access-Token": self.token,
        }

    def call(self, method, path, body=None, headers=None):
        return Call(method, self.url + path, body, self.headers | (headers or {}))

    def request(self, method, path, body=None, headers=None):
        return request(method, self.url + path, body, self.headers | (headers or {}))

    def upload(self, path, body):
        content_type = {"Content-Type": "application/octet-stream"}
        return self.request("POST", f"/files?path={quote(path)}", body, content_type)

    def stream(self, method, body, headers=None):
        headers = {"Content-Type": "application/connect+json"} | (headers or {})
        return Events(self.call("POST", f"/process.Process/{method}", body, headers))

    def start(self, command, headers=None):
        process = {"cmd": "/bin/sh", "args": ["-c", command]}
        return self.stream("Start", frame({"process": process}), headers)

    def attach(self, pid):
        return self.stream("Connect", frame({"process": {"pid": pid}}))

    def close_stdin(self, pid):
        self.request("POST", "/process.Process/CloseStdin", {"process": {"pid": pid}}).expect(200)
