"""IPython's kernel, with the sandbox's variables and richer results."""

import contextlib
import os
import random
import ssl
import sys
from collections.abc import Iterator
from typing import Any

from ipykernel.ipkernel import IPythonKernel

from . import images, results
from .launch import launch
from .variables import Variables


def reseed() -> None:
    random.seed()
    ssl.RAND_add(os.urandom(32), 32)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


@contextlib.contextmanager
def environment_with(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    try:
        os.environ.update(variables)
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class PythonKernel(IPythonKernel):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._variables = Variables()
        assert self.shell
        results.install(self.shell.display_formatter)
        images.install()
        sys.path.insert(0, "")

    async def execute_request(self, stream: Any, ident: Any, parent: dict[str, Any]) -> None:
        preparation = self._variables.prepare(parent)
        os.environ.update(preparation.changed)
        for name in preparation.removed:
            os.environ.pop(name, None)
        if preparation.is_new_sandbox:
            reseed()
        with environment_with(preparation.for_this_cell):
            await super().execute_request(stream, ident, parent)


def main() -> None:
    launch(PythonKernel)
