"""Starts Chromium. policy.json has the settings that are not flags."""

import asyncio
import os
from pathlib import Path

from .cdp import MAX_MESSAGE_BYTES, Cdp

PROGRAM = "/usr/lib/chromium/chromium"

FEATURES_OFF = (
    # They call home.
    "AutofillServerCommunication",
    "MediaRouter",
    "OptimizationHints",
    "Translate",
    # They keep renderers that no page needs.
    "InitialWebUI",
    "PreloadTopChromeWebUI",
    "SpareRendererForSitePerProcess",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
    "WebUIReloadButton",
    # It would go on showing a document that can no longer be searched for values.
    "PaintHolding",
)

FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--site-per-process",
    "--disable-back-forward-cache",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-field-trial-config",
    "--disable-gpu",
    "--disable-hang-monitor",
    "--disable-quic",
    "--disable-smooth-scrolling",
    "--disable-software-rasterizer",
    "--disable-sync",
    "--mute-audio",
    "--no-pings",
    "--password-store=basic",
    # By default a child gives up on its parent sooner than it can start under emulation.
    "--ipc-connection-timeout=600",
    f"--disable-features={','.join(FEATURES_OFF)}",
)

# Chromium wants the pipes as descriptors 3 and 4. What it prints may quote a page.
WITH_PIPES = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'


async def launch(folder: Path, more_flags: list[str]) -> tuple[int, Cdp]:
    """Gives the browser's pid. It ends when its pipes close."""
    process = await asyncio.create_subprocess_exec(
        *("sh", "-c", WITH_PIPES, "sh", PROGRAM, *FLAGS, *more_flags),
        f"--user-data-dir={folder}/profile",
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=MAX_MESSAGE_BYTES,
        env=os.environ | {"HOME": str(folder), "TMPDIR": str(folder)},
    )
    assert process.stdin and process.stdout
    return process.pid, Cdp(process.stdout, process.stdin)
