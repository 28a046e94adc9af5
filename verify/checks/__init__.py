"""Importing these registers their checks. The rows are those of docs/security.md."""

from verify.checks import addresses, changes, host, names, requests

__all__ = ["addresses", "changes", "host", "names", "requests"]
