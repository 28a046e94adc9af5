"""Usage: PYTHONPATH=tests/e2e with_postgres.py COMMAND...

Runs the command beside a throw-away PostgreSQL, in a network namespace with no way out, and returns
its exit code. The server's URL is in AIRLOCK_TEST_POSTGRES. The command plays its administrator by
the socket whose descriptor is in AIRLOCK_TEST_POSTGRES_SOCKET: a message names a method of the
launcher, or else is SQL for the superuser, and is answered when that is done.
"""

import os
import signal
import socket
import subprocess
import sys
import threading

from support.postgres import Postgres
from verify.network import isolate


def obey(postgres, orders):
    with orders:
        while order := orders.recv(4096).decode():
            getattr(postgres, order)() if order.isidentifier() else postgres.sql(order)
            orders.send(b".")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Postgres(isolate) as postgres:
        postgres.start()
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        threading.Thread(target=obey, args=(postgres, ours), daemon=True).start()
        environment = os.environ | {
            "AIRLOCK_TEST_POSTGRES": postgres.url(),
            "AIRLOCK_TEST_POSTGRES_SOCKET": str(theirs.fileno()),
        }
        status = subprocess.call(sys.argv[1:], env=environment, pass_fds=[theirs.fileno()])
        if status != 0:
            print(f"The log of PostgreSQL ends:\n{postgres.log_tail()}", file=sys.stderr)
    sys.exit(status)
