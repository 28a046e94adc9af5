"""One kernel's process, spoken to by Jupyter's protocol."""

import asyncio
import contextlib
import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import zmq
import zmq.asyncio
from jupyter_client.session import Session

from .languages import Language

CHANNELS = {"shell": 1, "iopub": 2, "stdin": 3, "control": 4, "hb": 5}
MAX_UNREAD_MESSAGES = 16
START_SECONDS = 300
INTERRUPTS = 3
SECONDS_PER_INTERRUPT = 5

# Its type and its content.
Message = tuple[str, dict[str, Any]]


class KernelDied(Exception):
    pass


@dataclass(frozen=True)
class Cell:
    code: str
    variables: dict[str, str] = field(default_factory=dict)
    # A silent cell is not counted.
    silent: bool = False


class Kernel:
    """For one caller at a time, who may be cancelled anywhere: `settle` picks up from there."""

    def __init__(self, language: Language, cwd: str, variables: dict[str, str], sockets: Path):
        self._folder = Path(tempfile.mkdtemp(dir=sockets))
        self._session = Session(key=secrets.token_hex().encode())
        try:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *language.command, self._write_connection_file()],
                cwd=cwd,
                env=os.environ | {"PWD": cwd} | variables,
                stdin=subprocess.DEVNULL,
                # All that a cell's children print would pile up in the service's log.
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            shutil.rmtree(self._folder)
            raise KernelDied(f"the kernel could not start: {error}") from error
        self._exit = os.pidfd_open(self._process.pid)
        asyncio.get_running_loop().add_reader(self._exit, self.end)

        self._shell = self._connect("shell", zmq.DEALER)
        self._iopub = self._connect("iopub", zmq.SUB)
        self._iopub.subscribe(b"")
        self._unread: asyncio.Queue[Message] = asyncio.Queue(MAX_UNREAD_MESSAGES)
        self._tasks = [asyncio.create_task(job) for job in (self._listen(), self._drop_replies())]
        self._has_answered = asyncio.Event()
        self._request: str | None = None
        self._has_begun = False
        self.death: str | None = None

    def end(self, reason: str | None = None) -> None:
        """Ends the kernel and what it started. Without a reason, it has ended by itself."""
        if self.death:
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self.death = reason or describe_exit(self._process.wait())
        loop = asyncio.get_running_loop()
        loop.remove_reader(self._exit)
        os.close(self._exit)
        loop.run_in_executor(None, self._process.wait)
        for task in self._tasks:
            task.cancel()
        self._shell.close()
        self._iopub.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._unread.empty():
            self._unread.put_nowait(("wake", {}))

    async def settle(self) -> None:
        """Waits until the kernel is up and idle, and interrupts a cell that was left running."""
        if not self._has_answered.is_set():
            await self._greet()
        for _ in range(INTERRUPTS):
            if self._request is None or self.death:
                break
            with contextlib.suppress(TimeoutError, KernelDied):
                async with asyncio.timeout(SECONDS_PER_INTERRUPT):
                    await self._interrupt()
        if self._request is not None:
            self.end("the kernel ignored an interrupt")
        if self.death:
            raise KernelDied(self.death)

    async def execute(self, cell: Cell, sandbox: dict[str, str]) -> AsyncIterator[Message]:
        content = {
            "code": cell.code,
            "silent": cell.silent,
            "store_history": not cell.silent,
            "allow_stdin": False,
            "stop_on_error": False,
        }
        metadata = {"sandbox_variables": sandbox, "cell_variables": cell.variables}
        self._request = self._send("execute_request", content, metadata)
        self._has_begun = False
        while self._request is not None:
            yield await self._next()

    async def _greet(self) -> None:
        # What a kernel publishes before we have subscribed is lost, so ask until we hear it.
        for _ in range(START_SECONDS):
            self._send("kernel_info_request", {}, {})
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_answered.wait(), 1)
                return
        self.end("the kernel took too long to start")

    async def _interrupt(self) -> None:
        while not self._has_begun and self._request is not None:
            await self._next()
        if self._request is not None and not self.death:
            os.killpg(self._process.pid, signal.SIGINT)
            # While a cell awaits, ipykernel acts on the signal only once something wakes its loop.
            self._send("kernel_info_request", {}, {})
        while self._request is not None:
            await self._next()

    async def _next(self) -> Message:
        if self.death and self._unread.empty():
            raise KernelDied(self.death)
        kind, content = await self._unread.get()
        self._has_begun |= kind == "execute_input"
        if kind == "status" and content["execution_state"] == "idle":
            self._request = None
        return kind, content

    async def _listen(self) -> None:
        while True:
            _, frames = self._session.feed_identities(await self._iopub.recv_multipart())
            try:
                message = self._session.deserialize(frames, content=False)
                # JavaScript's parser refuses NaN and Infinity.
                text = message["content"].decode(errors="replace")
                content = json.loads(text, parse_constant=lambda _: None)
            except (ValueError, TypeError, RecursionError):
                continue
            parent = message["parent_header"].get("msg_id")
            if parent:
                self._has_answered.set()
            if parent and parent == self._request:
                await self._unread.put((message["msg_type"], content))
            # A receive that need not wait lets nothing else run.
            await asyncio.sleep(0)

    async def _drop_replies(self) -> None:
        """They only repeat what is published."""
        while True:
            await self._shell.recv_multipart()

    def _send(self, kind: str, content: dict[str, Any], metadata: dict[str, Any]) -> str:
        if self.death:
            raise KernelDied(self.death)
        message = self._session.msg(kind, content, metadata=metadata)
        self._shell.send_multipart(self._session.serialize(message))
        return str(message["msg_id"])

    def _connect(self, channel: str, kind: int) -> zmq.asyncio.Socket:
        socket = zmq.asyncio.Context.instance().socket(kind)
        socket.linger = 0
        socket.rcvhwm = MAX_UNREAD_MESSAGES
        socket.connect(f"ipc://{self._folder}/socket-{CHANNELS[channel]}")
        return socket

    def _write_connection_file(self) -> Path:
        connection = {
            "transport": "ipc",
            "ip": f"{self._folder}/socket",
            "signature_scheme": "hmac-sha256",
            "key": self._session.key.decode(),
        } | {f"{channel}_port": number for channel, number in CHANNELS.items()}
        path = self._folder / "connection.json"
        path.write_text(json.dumps(connection))
        return path


def describe_exit(status: int) -> str:
    if status == -signal.SIGKILL:
        return "the kernel was killed, perhaps for lack of memory"
    if status < 0:
        return f"the kernel was ended by signal {-status}"
    return f"the kernel exited with status {status}"
