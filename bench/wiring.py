"""Reaches into a sandbox's network namespace, to put a peer on the same footing as Airlock."""

import subprocess

from sandboxes import Sandbox

# Every guest has the same two.
GUEST = "169.254.0.21"
GATEWAY = "169.254.0.22"


def ip_beside(sandbox: Sandbox, *commands: str) -> None:
    """Runs `ip` in the network namespace of the sandbox's VMM."""
    command = ["nsenter", f"--net=/proc/{sandbox.pids()[0]}/ns/net", "ip", "-batch", "-"]
    subprocess.run(command, input="\n".join(commands), text=True, check=True)
