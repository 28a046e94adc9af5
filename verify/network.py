"""A network with no way out, and a second namespace on it for hosts."""

import ctypes
import os
import socket
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)


def ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def isolate() -> None:
    """Moves the calling thread, and the threads and processes that it starts from now on."""
    if libc.unshare(CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "make a network namespace")
    ip("link set lo up")


def on_own_thread(function: Callable[[], T]) -> T:
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


class Lan:
    """Joined to the caller's namespace, which isolate() has made, by a veth pair."""

    def __init__(self, own_address: str, device: str = "lan") -> None:
        def make() -> int:
            isolate()
            return os.open("/proc/thread-self/ns/net", os.O_RDONLY)

        self.device, self.namespace = device, on_own_thread(make)
        path = f"/proc/{os.getpid()}/fd/{self.namespace}"
        ip(
            f"link add {device} type veth peer name eth0 netns {path}",
            f"address add {own_address} dev {device}",
            f"link set {device} up",
        )
        self.inside(lambda: ip("link set eth0 up", f"route add {own_address} dev eth0"))

    def close(self) -> None:
        ip(f"link delete {self.device}")
        os.close(self.namespace)

    def inside(self, function: Callable[[], T]) -> T:
        """Calls it in the hosts' namespace. The sockets and processes that it makes stay there."""

        def enter_and_call() -> T:
            if libc.setns(self.namespace, CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), "enter a network namespace")
            return function()

        return on_own_thread(enter_and_call)

    def add_host(self, address: str) -> None:
        self.inside(lambda: ip(f"address add {address} dev eth0"))
        ip(f"route add {address} dev {self.device}")

    def listen(self, address: str, port: int) -> socket.socket:
        return self.inside(lambda: socket.create_server((address, port), backlog=1024))

    def bind_udp(self, address: str, port: int) -> socket.socket:
        udp = self.inside(lambda: socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        udp.bind((address, port))
        return udp
