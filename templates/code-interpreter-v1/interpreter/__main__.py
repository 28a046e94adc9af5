"""Usage: python3 -m interpreter FOLDER, where the kernels' sockets are to be."""

import asyncio
import logging
import sys
from pathlib import Path

from aiohttp import web

from .contexts import Contexts
from .routes import application

PORT = 49999


async def serve(sockets: Path) -> None:
    contexts = Contexts(sockets)
    runner = web.AppRunner(application(contexts), handler_cancellation=True, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, port=PORT).start()
    await contexts.warm_up()
    await asyncio.Event().wait()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    asyncio.run(serve(Path(sys.argv[1])))
