import contextlib
import socket

from support.waiting import in_background


def relay(address, port):
    """Lets pods reach a server that listens on loopback. Returns the listener."""
    listener = socket.create_server((address, port))

    def pour(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def carry(client):
        with client, socket.create_connection(("127.0.0.1", port)) as server:
            answers = in_background(pour, server, client)
            pour(client, server)
            answers.result()

    def accept():
        while True:
            in_background(carry, listener.accept()[0])

    in_background(accept)
    return listener
