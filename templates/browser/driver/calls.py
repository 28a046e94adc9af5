"""Serves the host: a connection brings one line of JSON, and is answered with one."""

import asyncio
import contextlib
import json

from .actions import Actions
from .cdp import Cdp, Json
from .errors import Refusal
from .masks import Masks
from .reseed import reseed
from .tabs import Tabs

MAX_CALL_BYTES = 1 << 20
MAX_CALLS = 8
MAX_MESSAGE = 1024
SECONDS_TO_TRANSFER = 120


class Calls:
    def __init__(self, cdp: Cdp, browser_pid: int) -> None:
        self._cdp = cdp
        self._browser_pid = browser_pid
        self._masks = Masks()
        self._actions: Actions | None = None
        self._turn = asyncio.Lock()
        self._calls = 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            line = await asyncio.wait_for(reader.readline(), SECONDS_TO_TRANSFER)
            answer = json.dumps(await self._answer(json.loads(line)), ensure_ascii=False)
            # A page's text may hold half of a surrogate pair.
            writer.write(answer.encode(errors="replace") + b"\n")
            await asyncio.wait_for(writer.drain(), SECONDS_TO_TRANSFER)

    async def _answer(self, call: Json) -> Json:
        self._calls += 1
        try:
            if self._calls > MAX_CALLS:
                raise Refusal("busy", f"the browser has {MAX_CALLS} actions to do already")
            async with asyncio.timeout(call["limit"]), self._turn:
                return await self._perform(call)
        except Refusal as refusal:
            return {"error": refusal.reason, "message": self._masks.hide(str(refusal), MAX_MESSAGE)}
        except TimeoutError:
            return {"error": "timeout", "message": "the page did not answer in time"}
        except Exception as error:  # Only its kind is told, since its text could quote a value.
            return {"error": "internal", "message": f"the driver met a {type(error).__name__}"}
        finally:
            self._calls -= 1

    async def _perform(self, call: Json) -> Json:
        if not self._actions:
            # The template is checkpointed before any call and a companion never is, so this is
            # when a clone comes to life.
            self._cdp.patience = call["limit"]
            await reseed(self._cdp, self._browser_pid)
            tabs = await Tabs.create(self._cdp)
            await tabs.open()
            self._actions = Actions(tabs, self._masks)
        self._cdp.patience = call["patience"]
        return await self._actions.perform(call)
