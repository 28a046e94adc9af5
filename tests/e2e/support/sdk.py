"""The Python SDK, with waits that suit a slow host."""

from e2b import Sandbox

from support.waiting import patience, wait_for


def create(**options):
    return Sandbox.create(**{"timeout": patience(1800), "request_timeout": patience()} | options)


def run(sandbox, command, **options):
    return sandbox.commands.run(command, **{"timeout": patience()} | options)


def start(sandbox, command, **options):
    return run(sandbox, command, background=True, **options)


def is_alive(sandbox, pid):
    return sandbox.files.exists(f"/proc/{pid}")


def read_pid(sandbox, path):
    """Waits for a command to write one."""
    return int(wait_for(lambda: sandbox.files.exists(path) and sandbox.files.read(path)))
