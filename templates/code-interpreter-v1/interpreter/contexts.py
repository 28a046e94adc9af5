"""Contexts: each runs one cell at a time, and outlives its kernels."""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from . import events
from .kernel import Cell, Kernel, KernelDied
from .languages import LANGUAGES, Language
from .sandbox import sandbox_variables

HOME = "/home/user"
MAX_CONTEXTS = 64
MAX_CELLS_IN_LINE = 64

Emit = Callable[[events.Event], Awaitable[None]]


class TooMany(Exception):
    pass


class Context:
    def __init__(self, language: Language, cwd: str, sockets: Path) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self._sockets = sockets
        self._kernel: Kernel | None = None
        self._turn = asyncio.Lock()
        self._cells_in_line = 0
        self._recoveries: set[asyncio.Task[None]] = set()
        self._is_closed = False

    @contextlib.asynccontextmanager
    async def place_in_line(self) -> AsyncIterator[None]:
        if self._cells_in_line >= MAX_CELLS_IN_LINE:
            raise TooMany(f"{MAX_CELLS_IN_LINE} executions already wait for this context")
        self._cells_in_line += 1
        try:
            yield
        finally:
            self._cells_in_line -= 1

    async def start(self) -> None:
        async with self._turn:
            await self._idle_kernel()

    async def restart(self) -> None:
        if self._kernel:
            self._kernel.end("the context was restarted")
        await self.start()

    def close(self) -> None:
        self._is_closed = True
        if self._kernel:
            self._kernel.end("the context was removed")

    async def execute(self, cell: Cell, emit: Emit) -> None:
        """If it is cancelled or `emit` fails, the cell is interrupted."""
        async with self._turn:
            try:
                kernel = await self._idle_kernel()
                async for message in kernel.execute(cell, await sandbox_variables()):
                    if event := events.from_message(*message):
                        await emit(event)
            except KernelDied as death:
                self._recover_soon()
                await emit(events.error("KernelDied", f"{death}; its variables are lost"))
            except BaseException:
                self._recover_soon()
                raise

    def _recover_soon(self) -> None:
        async def recover() -> None:
            with contextlib.suppress(KernelDied):
                await self.start()

        task = asyncio.create_task(recover())
        self._recoveries.add(task)
        task.add_done_callback(self._recoveries.discard)

    async def _idle_kernel(self) -> Kernel:
        if self._kernel:
            try:
                await self._kernel.settle()
                return self._kernel
            except KernelDied as death:
                logging.info("%s context %s: %s", self.language.name, self.id, death)
        variables = await sandbox_variables()
        if self._is_closed:
            raise KernelDied("the context was removed")
        self._kernel = Kernel(self.language, self.cwd, variables, self._sockets)
        await self._kernel.settle()
        return self._kernel


class Contexts:
    def __init__(self, sockets: Path) -> None:
        self._sockets = sockets
        self._defaults: dict[Language, Context] = {}
        self.by_id: dict[str, Context] = {}
        self.is_warm = False

    def default(self, language: Language) -> Context:
        context = self._defaults.get(language)
        if context is None or context.id not in self.by_id:
            context = self._defaults[language] = self._add(language, HOME)
        return context

    async def create(self, language: Language, cwd: str) -> Context:
        context = self._add(language, cwd)
        try:
            await context.start()
        except BaseException:
            self.remove(context)
            raise
        return context

    def remove(self, context: Context) -> None:
        self.by_id.pop(context.id, None)
        context.close()

    async def warm_up(self) -> None:
        failures = []

        async def check(event: events.Event) -> None:
            if event["type"] == "error":
                logging.error("a warm-up failed: %s", event)
                failures.append(event)

        for language in LANGUAGES:
            await self.default(language).execute(Cell(language.warm_up, silent=True), check)
        self.is_warm = not failures

    def _add(self, language: Language, cwd: str) -> Context:
        if len(self.by_id) >= MAX_CONTEXTS:
            raise TooMany(f"there are {MAX_CONTEXTS} contexts already: remove one")
        context = Context(language, cwd, self._sockets)
        self.by_id[context.id] = context
        return context
