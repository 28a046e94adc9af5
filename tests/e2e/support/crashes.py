"""Ending a sandbox's VM, and waiting for its recovery."""

import os
import signal

from support.waiting import wait_for


def kill_the_vmm(server, sandbox):
    os.kill(server.vm_of(sandbox).pid, signal.SIGKILL)


def await_crashes(server, sandbox, count):
    def state():
        now = server.state(sandbox)
        return now["crashes"] == count and now["state"] in ("running", "paused") and now

    return wait_for(state, seconds=120)
