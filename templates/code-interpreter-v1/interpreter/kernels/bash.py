"""A Jupyter kernel for bash."""

import shlex
import signal
from typing import Any

from ipykernel.kernelbase import Kernel

from .launch import launch
from .shell import Shell, assignments
from .variables import Variables


class BashKernel(Kernel):
    implementation = "airlock-bash"
    implementation_version = "1"
    banner = "bash"
    language_info = {"name": "bash", "file_extension": ".sh"}  # noqa: RUF012

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._bash: Shell | None = None
        self._variables = Variables()

    def pre_handler_hook(self) -> None:
        # An interrupt goes to the whole process group, and is for bash to act on.
        signal.signal(signal.SIGINT, lambda *_: None)

    def post_handler_hook(self) -> None:
        """Keeps that handler."""

    async def do_execute(self, code: str, *_: Any, **__: Any) -> dict[str, Any]:
        bash = self._running_shell()
        preparation = self._variables.prepare(self.get_parent())
        for assignment in assignments(preparation.changed):
            bash.send(f"export {assignment}")
        for name in preparation.removed:
            bash.send(f"unset -v -- {shlex.quote(name)} || :")
        if preparation.is_new_sandbox:
            bash.send("RANDOM=$SRANDOM")

        status = bash.run(code, preparation.for_this_cell, self._write)
        reply = {"execution_count": self.execution_count}
        if status == 0:
            return reply | {"status": "ok"}
        note = ["The shell has ended, and its variables are lost."] if bash.has_ended() else []
        error = {"ename": "ExitStatus", "evalue": str(status), "traceback": note}
        self._publish("error", error)
        return reply | error | {"status": "error"}

    def _running_shell(self) -> Shell:
        if self._bash and self._bash.has_ended():
            self._bash.close()
            self._bash = None
        if not self._bash:
            self._bash, self._variables = Shell(), Variables()
        return self._bash

    def _write(self, stream: str, text: str) -> None:
        self._publish("stream", {"name": stream, "text": text})

    def _publish(self, kind: str, content: dict[str, Any]) -> None:
        self.send_response(self.iopub_socket, kind, content)


def main() -> None:
    launch(BashKernel)
