"""Calls an API from a sandbox, with a bearer token that the sandbox never sees.

Usage: API_TOKEN=... call_api.py https://HOST/PATH

The gateway adds the token to each request to that host, and masks it in replies. So the code in the
sandbox could as well be a model's.
"""

import os
import shlex
import sys
import uuid
from urllib.parse import urlsplit

from e2b import ALL_TRAFFIC, CommandExitException, Sandbox, SandboxNetworkOpts, Secret


def call(url: str, host: str, placeholder: str) -> None:
    network: SandboxNetworkOpts = {
        "allow_out": [host],
        "deny_out": [ALL_TRAFFIC],
        "rules": {host: [{"transform": {"headers": {"Authorization": f"Bearer {placeholder}"}}}]},
    }
    with Sandbox.create(network=network) as sandbox:
        print(sandbox.commands.run(f"curl -sS --fail-with-body {shlex.quote(url)}").stdout)


def main(url: str, token: str) -> None:
    address = urlsplit(url)
    if address.scheme != "https" or not address.hostname or address.port not in (None, 443):
        sys.exit(f"write {url} as https://HOST/PATH")

    secret = Secret.create(f"example-{uuid.uuid4()}", token)
    try:
        call(url, address.hostname, Secret.fill(secret))
    except CommandExitException as failure:
        sys.exit(failure.stderr + failure.stdout)
    finally:
        Secret.destroy(secret.secret_id)


if __name__ == "__main__":
    match sys.argv[1:], os.environ.get("API_TOKEN"):
        case [url], str(token):
            main(url, token)
        case _:
            sys.exit(__doc__)
