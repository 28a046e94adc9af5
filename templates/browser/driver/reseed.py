"""Parts a Chromium that was restored from a checkpoint from the random state of its clones.

The guest's agent has reseeded the kernel. Renderers are forked later, and BoringSSL reseeds in
each. That leaves the browser's own process and the one that speaks TLS.
"""

import asyncio
import os
import signal
from pathlib import Path

from .cdp import Cdp

NETWORK_SERVICE = "network.mojom.NetworkService"


def feign_fork(pid: int) -> None:
    """BoringSSL reseeds when it finds zeros in a page that it has asked a fork to wipe."""
    start = end = 0
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
            first, *rest = line.split()
            if not first.endswith(":"):
                start, end = (int(address, 16) for address in first.split("-"))
            # Those marked `dp` belong to getrandom(), which the kernel keeps fresh.
            elif first == "VmFlags:" and "wf" in rest and "dp" not in rest:
                os.pwrite(memory.fileno(), bytes(end - start), start)


async def network_processes(cdp: Cdp) -> set[int]:
    processes = (await cdp.call("", "SystemInfo.getProcessInfo"))["processInfo"]
    return {each["id"] for each in processes if each["type"] == NETWORK_SERVICE and each["id"] > 0}


async def reseed(cdp: Cdp, browser_pid: int) -> None:
    feign_fork(browser_pid)
    # TLS keys are worth a new process, which Chromium starts by itself.
    old = await network_processes(cdp)
    for pid in old:
        os.kill(pid, signal.SIGKILL)
    async with asyncio.timeout(cdp.patience):
        while old & await network_processes(cdp):
            await asyncio.sleep(0.05)
