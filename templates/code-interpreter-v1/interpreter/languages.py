"""How each language's kernel is started."""

import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Language:
    name: str
    # The path of a connection file is added to it.
    command: tuple[str, ...]
    # Run before the template's checkpoint, so that no sandbox waits for what it loads.
    warm_up: str


def python_kernel(module: str) -> tuple[str, ...]:
    """Finds this package without a PYTHONPATH that cells would inherit. With -P, a file in the
    working folder cannot stand in for a module that the kernel needs."""
    launch = f"import sys; sys.path.append({str(HERE.parent)!r}); import {module} as k; k.main()"
    return (sys.executable, "-P", "-c", launch, "-f")


def node_kernel(language: str) -> tuple[str, ...]:
    main = HERE.parent / "node-kernel/main.mjs"
    return ("node", "--disable-warning=ExperimentalWarning", str(main), language)


PYTHON = Language(
    "python",
    python_kernel("interpreter.kernels.python"),
    "__import__('interpreter.kernels.warm_up').kernels.warm_up.run()",
)
JAVASCRIPT = Language("javascript", node_kernel("javascript"), "await import('node:fs')")
TYPESCRIPT = Language("typescript", node_kernel("typescript"), "(await import('node:fs')) as {}")
BASH = Language("bash", python_kernel("interpreter.kernels.bash"), "true")

LANGUAGES = (PYTHON, JAVASCRIPT, TYPESCRIPT, BASH)
BY_NAME = {each.name: each for each in LANGUAGES} | {"js": JAVASCRIPT, "ts": TYPESCRIPT}
