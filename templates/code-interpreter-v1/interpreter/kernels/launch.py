"""Runs a kernel that is built on ipykernel."""

import zmq
from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel
from traitlets.config import Config

MAX_UNSENT_MESSAGES = 64


class App(IPKernelApp):
    def _bind_socket(self, s: "zmq.Socket[bytes]", port: int) -> int:
        if s.type == zmq.XPUB:
            # Left alone, it would drop what a slow client has not read, even the end of a cell.
            s.setsockopt(zmq.XPUB_NODROP, 1)
            s.setsockopt(zmq.SNDHWM, MAX_UNSENT_MESSAGES)
        return int(super()._bind_socket(s, port))


def launch(kernel: type[Kernel]) -> None:
    config = Config()
    # Neither colours nor a history on disk, and output goes to the client alone.
    config.InteractiveShell.colors = "nocolor"
    config.HistoryManager.enabled = False
    config.IPKernelApp.quiet = True
    App.launch_instance(kernel_class=kernel, config=config)
