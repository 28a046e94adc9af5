"""Usage: web_app.py ADDRESS PORT [PEM]

Runs in a guest, for previews to reach.
"""

import base64
import hashlib
import json
import os
import socket
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WEBSOCKET_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
# Hundreds of threads that all polled would take the whole of an emulated CPU.
POLLING = threading.Lock()


class App(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def begin(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def talk(self):
        """Says what Host it saw, then sends one short message back."""
        key = self.headers["Sec-WebSocket-Key"] + WEBSOCKET_SALT
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.begin(101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=accept)
        host = self.headers["Host"].encode()
        self.wfile.write(bytes([0x81, len(host)]) + host)
        size, mask = self.rfile.read(2)[1] & 0x7F, self.rfile.read(4)
        text = bytes(byte ^ mask[at % 4] for at, byte in enumerate(self.rfile.read(size)))
        self.wfile.write(bytes([0x81, size]) + text + b"\x88\x00")
        self.rfile.read(6)
        self.close_connection = True

    def stream(self):
        """Its second line waits for a file."""
        self.begin(200, Transfer_Encoding="chunked")
        self.wfile.write(b"4\r\none\n\r\n")
        with POLLING:
            while not os.path.exists(self.path.split("?")[1]):
                time.sleep(0.05)
        self.wfile.write(b"4\r\ntwo\n\r\n0\r\n\r\n")

    def answer(self):
        if self.headers["Upgrade"] == "silence":
            self.begin(101, Upgrade="silence", Connection="Upgrade")
            time.sleep(9999)
        elif "Upgrade" in self.headers:
            self.talk()
        elif self.path.startswith("/stream?"):
            self.stream()
        elif self.path == "/cut":
            self.begin(200, Transfer_Encoding="chunked")
            self.wfile.write(b"4\r\none\n\r\n")
            self.close_connection = True
        elif self.path == "/babble":
            self.wfile.write(b"SSH-2.0\r\n\r\n")
        else:
            seen = {"method": self.command, "path": self.path, "headers": dict(self.headers)}
            body = self.read_body() if self.path == "/echo" else json.dumps(seen).encode()
            self.begin(200, Content_Length=len(body), Set_Cookie="a=b")
            self.wfile.write(b"" if self.command == "HEAD" else body)

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.answer
        raise AttributeError(name)


if __name__ == "__main__":
    address, port, *identity = sys.argv[1:]
    ThreadingHTTPServer.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
    ThreadingHTTPServer.request_queue_size = 512
    server = ThreadingHTTPServer((address, int(port)), App)
    if identity:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(identity[0])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    os.close(1)
    server.serve_forever()
