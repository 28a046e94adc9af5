"""Drives one Chromium for the host, and hides the values that were filled in."""
