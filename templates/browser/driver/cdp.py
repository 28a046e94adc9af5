"""The DevTools protocol on a pair of pipes: JSON messages, each ended by a NUL."""

import asyncio
import itertools
import json
from collections.abc import Callable
from typing import Any

from .errors import CdpError

Json = dict[str, Any]
Listener = Callable[[str, str, Json], None]  # A session's id, an event's name, its parameters.

MAX_MESSAGE_BYTES = 64 << 20


class Cdp:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.patience = 600.0  # Seconds for one answer. Each call of the host sets it.
        self.listener: Listener = lambda *_: None
        self._reader = reader
        self._writer = writer
        self._ids = itertools.count(1)
        self._waiting: dict[int, tuple[str, asyncio.Future[Json]]] = {}

    def send(self, session: str, method: str, **parameters: object) -> int:
        """For when the answer is of no interest. The session "" is the browser's own."""
        message: Json = {"id": next(self._ids), "method": method, "params": parameters}
        if session:
            message["sessionId"] = session
        self._writer.write(json.dumps(message).encode() + b"\0")
        return int(message["id"])

    async def call(self, session: str, method: str, **parameters: object) -> Json:
        async with asyncio.timeout(self.patience):
            return await self.call_without_deadline(session, method, **parameters)

    async def call_without_deadline(self, session: str, method: str, **parameters: object) -> Json:
        number = self.send(session, method, **parameters)
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._waiting[number] = (session, answer)
        try:
            message = await answer
        finally:
            del self._waiting[number]
        if "error" in message:
            raise CdpError(f"the browser says: {message['error'].get('message')}")
        result: Json = message["result"]
        return result

    def abandon(self, session: str) -> None:
        """Chromium never answers the calls that a closed session had open."""
        for owner, answer in self._waiting.values():
            if owner == session and not answer.done():
                answer.set_result({"error": {"message": "the page has gone"}})

    async def run(self) -> None:
        """Returns when Chromium has ended."""
        while (message := await self._receive()) is not None:
            if "method" in message:
                self.listener(message.get("sessionId", ""), message["method"], message["params"])
            elif (waiting := self._waiting.get(message.get("id", 0))) and not waiting[1].done():
                waiting[1].set_result(message)

    async def _receive(self) -> Json | None:
        """A message that is too long is dropped, and its call times out."""
        too_long = False
        while True:
            try:
                data = await self._reader.readuntil(b"\0")
            except asyncio.IncompleteReadError:
                return None
            except asyncio.LimitOverrunError as error:
                await self._reader.readexactly(error.consumed)
                too_long = True
            else:
                return {} if too_long else dict(json.loads(data[:-1].decode(errors="replace")))
