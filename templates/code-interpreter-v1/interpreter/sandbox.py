"""What the guest's agent knows of the sandbox."""

import asyncio
import contextlib

AGENT = "\0airlock/environment"
ANSWER_SECONDS = 30


async def sandbox_variables() -> dict[str, str]:
    """Never cached: between any two calls this process may have been cloned."""
    async with asyncio.timeout(ANSWER_SECONDS):
        try:
            reader, writer = await asyncio.open_unix_connection(AGENT)
        except ConnectionRefusedError:
            return {}
        with contextlib.closing(writer):
            records = (await reader.read()).decode(errors="replace").split("\0")
    pairs = (record.partition("=") for record in records)
    return {name: value for name, _, value in pairs if name}
