"""An origin to which sandboxes keep saying their names, and which notes who said what."""

import contextlib
import selectors
import threading
import time
from collections import defaultdict
from dataclasses import dataclass

from support.lan import only
from support.waiting import wait_for

NAME, PORT = "beacons.test", 7000
NETWORK = only(f"{NAME}:{PORT}")

# On a connection that it keeps, and on new ones, since a gateway must stop both.
PROGRAM = f"""#!/bin/sh
say() {{ read -r name </proc/sys/kernel/hostname; echo "$name $1"; }}
while sleep 1; do while say kept; do sleep 0.25; done | nc {NAME} {PORT}; done >/dev/null 2>&1 &
while sleep 1; do say new | timeout 3 nc {NAME} {PORT}; done >/dev/null 2>&1
"""


@dataclass(frozen=True)
class Word:
    at: float
    connection: str
    node: object
    vm: str | None


@dataclass
class Speaker:
    number: int
    node: object
    unread: bytes = b""
    vm: str | None = None


class Beacons:
    def __init__(self, hosts, cluster):
        self.nodes = {node.address: node for node in cluster.nodes}
        self.words = defaultdict(list)
        self.address = hosts.add(NAME)
        self.listener = hosts.lan.listen(self.address, PORT)
        self.accepted = 0
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self):
        """One thread, older connections first: so a word that is read late is not out of order."""
        selector = selectors.DefaultSelector()
        selector.register(self.listener, selectors.EVENT_READ, Speaker(float("inf"), None))
        while True:
            for key, _ in sorted(selector.select(), key=lambda event: event[0].data.number):
                if key.fileobj is self.listener:
                    connection, (address, _) = self.listener.accept()
                    self.accepted += 1
                    speaker = Speaker(self.accepted, self.nodes[address])
                    selector.register(connection, selectors.EVENT_READ, speaker)
                elif not self.read(key.fileobj, key.data):
                    selector.unregister(key.fileobj)
                    key.fileobj.close()

    def read(self, connection, speaker):
        data = b""
        with contextlib.suppress(OSError):
            data = connection.recv(1 << 16)
        *lines, speaker.unread = (speaker.unread + data).split(b"\n")
        for line in lines:
            sandbox, _, kind = line.decode().partition(" ")
            with contextlib.suppress(OSError, ValueError):
                if not speaker.vm:
                    (vm,) = speaker.node.vms_of(sandbox)
                    speaker.vm = vm.id
            self.words[sandbox].append(Word(time.time(), kind, speaker.node, speaker.vm))
        return data

    def since(self, sandbox, moment):
        return [word for word in self.words[sandbox] if word.at > moment]

    def await_from(self, sandbox, node=None):
        """Waits to hear both kinds of connection anew, from that node or from any."""
        now = time.time()

        def is_heard():
            heard = {
                word.connection for word in self.since(sandbox, now) if node in (None, word.node)
            }
            return heard == {"kept", "new"}

        wait_for(is_heard, seconds=120)

    def check_one_copy_at_a_time(self):
        """Once a sandbox has spoken from another VM, the earlier one must never be heard again."""
        for sandbox, words in list(self.words.items()):
            copies = []
            for word in list(words):
                copy = word.node, word.vm
                # With no VM, it was removed before its last words were read.
                if word.vm and copy not in copies[-1:]:
                    assert copy not in copies, f"two copies of {sandbox}: {word} after {copies[-1]}"
                    copies.append(copy)
