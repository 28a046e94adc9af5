"""Usage: with_seaweed.py COMMAND...

Runs the command beside a throw-away SeaweedFS, in a network namespace with no way out, and returns
its exit code. The command gets the AWS credentials of the bucket `airlock`, and its endpoint in
AIRLOCK_TEST_S3.
"""

import os
import signal
import subprocess
import sys

from support.seaweed import Seaweed
from verify.network import isolate

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Seaweed(isolate) as store:
        others = {k: v for k, v in os.environ.items() if not k.startswith("AWS_")}
        environment = others | store.start().environment() | {"AIRLOCK_TEST_S3": store.endpoint}
        status = subprocess.run(sys.argv[1:], env=environment, check=False).returncode
        if status != 0:
            print(f"SeaweedFS's log ends:\n{store.log_tail()}", file=sys.stderr)
    sys.exit(status)
