"""Importing these registers their checks. The rows are those of docs/security.md."""

from verify.checks import addresses, changes, credentials, host, names, requests

__all__ = ["addresses", "changes", "credentials", "host", "names", "requests"]
