"""Usage: with_server.py COMMAND...

Runs the command with the E2B variables of a throw-away server, and returns its exit code.
"""

import signal
import subprocess
import sys

from support.server import Server

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Server() as server:
        environment = server.local_environment() | server.start("[lifecycle]").sdk_environment()
        status = subprocess.run(sys.argv[1:], env=environment, check=False).returncode
        if status != 0:
            print(f"The server's log ends:\n{server.log_tail()}", file=sys.stderr)
    sys.exit(status)
