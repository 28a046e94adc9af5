"""Usage: python3 -m driver FOLDER [FLAG...]

The folder gets the socket and all that Chromium writes. The flags go to Chromium.
"""

import asyncio
import sys
from pathlib import Path

from .calls import MAX_CALL_BYTES, Calls
from .cdp import Cdp
from .chromium import launch
from .screenshot import capture
from .tabs import Tabs

SAMPLE = "<h1>Airlock</h1><input value=text><button>button</button>"


async def warm_up(cdp: Cdp) -> None:
    """Brings code and fonts into the template's memory, and leaves no renderer behind."""
    tabs = await Tabs.create(cdp)
    tab = await tabs.open()
    await cdp.call(tab.session, "Page.setDocumentContent", frameId=tab.id, html=SAMPLE)
    await capture(tabs, quickly=True)
    await tabs.dispose()


async def serve(folder: Path, cdp: Cdp, browser_pid: int) -> None:
    await warm_up(cdp)
    calls = Calls(cdp, browser_pid)
    server = await asyncio.start_unix_server(calls.serve, folder / "socket", limit=MAX_CALL_BYTES)
    await server.serve_forever()


async def main(folder: Path, flags: list[str]) -> None:
    browser_pid, cdp = await launch(folder, flags)
    tasks = [asyncio.create_task(each) for each in (cdp.run(), serve(folder, cdp, browser_pid))]
    ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    ended.pop().result()
    sys.exit("Chromium has ended")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2:]))
