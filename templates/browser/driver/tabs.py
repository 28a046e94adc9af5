"""Follows Chromium's events: which tabs and frames there are, what is loading, and dialogs."""

import asyncio
import contextlib
import math
import time
from collections import deque
from dataclasses import dataclass, field

from .cdp import Cdp, Json
from .errors import CdpError

WIDTH, HEIGHT = 1280, 720
MAX_TABS = 8
MAX_DIALOGS = 8
# A navigation that a page has asked for may never begin.
SECONDS_TO_BEGIN = 2


@dataclass(eq=False)
class Target:
    """A tab's top frame, or a frame from another site, with the frames that share its renderer."""

    session: str
    id: str  # Also that of its first frame.
    parent: "Target | None"
    # Of a tab: until when each of its frames counts as loading.
    loading: dict[str, float] = field(default_factory=dict)
    has_crashed: bool = False

    @property
    def tab(self) -> "Target":
        return self.parent.tab if self.parent else self

    def check_alive(self) -> None:
        if self.has_crashed:
            raise CdpError("the page has crashed; navigate again")

    def is_loading(self, frame: str) -> bool:
        return self.tab.loading.get(frame, 0) > time.monotonic()


class Tabs:
    """Those of one profile, which is kept in memory. The newest is the one that is driven."""

    def __init__(self, cdp: Cdp, context: str) -> None:
        self.cdp = cdp
        self.accepts_dialogs = False
        self.dialogs: deque[Json] = deque(maxlen=MAX_DIALOGS)
        self._context = context
        self._targets: dict[str, Target] = {}
        cdp.listener = self._hear

    @classmethod
    async def create(cls, cdp: Cdp) -> "Tabs":
        context = (await cdp.call("", "Target.createBrowserContext"))["browserContextId"]
        await cdp.call("", "Browser.setDownloadBehavior", behavior="deny", browserContextId=context)
        tabs = cls(cdp, context)
        tabs._attach_to_new("", "page")
        return tabs

    async def dispose(self) -> None:
        await self.cdp.call("", "Target.disposeBrowserContext", browserContextId=self._context)

    def all(self) -> list[Target]:
        return [each for each in self._targets.values() if not each.parent]

    def targets_in(self, tab: Target) -> list[Target]:
        return [each for each in self._targets.values() if each.tab is tab]

    async def current(self) -> Target:
        return self.all()[-1] if self.all() else await self.open()

    async def open(self) -> Target:
        made = await self.cdp.call(
            "", "Target.createTarget", url="about:blank", browserContextId=self._context
        )
        async with asyncio.timeout(self.cdp.patience):
            while not (found := [tab for tab in self.all() if tab.id == made["targetId"]]):
                await asyncio.sleep(0.02)
        # A navigation that comes before its renderer runs crashes the tab.
        await self.cdp.call(found[0].session, "Page.getFrameTree")
        return found[0]

    def close(self, tab: Target) -> None:
        self.cdp.send("", "Target.closeTarget", targetId=tab.id)
        self._forget(tab.session)

    async def replace(self, hung: Target) -> Target:
        """Its renderer is ended first, or it would be given the site's next page too."""
        with contextlib.suppress(TimeoutError, CdpError):
            hung.check_alive()
            await self.cdp.call(hung.session, "Page.crash")
        tab = await self.open()
        self.close(hung)
        return tab

    def stop_loading(self) -> None:
        """Until a navigation is answered or stopped, Chromium holds back all calls to its tab."""
        for tab in self.all()[-1:]:
            self.cdp.send(tab.session, "Page.stopLoading")
            tab.loading.clear()

    def _attach_to_new(self, session: str, kind: str) -> None:
        self.cdp.send(
            session,
            "Target.setAutoAttach",
            autoAttach=True,
            waitForDebuggerOnStart=True,
            flatten=True,
            filter=[{"type": kind}],
        )

    def _adopt(self, parent: Target | None, session: str, info: Json) -> None:
        send = self.cdp.send
        if parent or (info["type"] == "page" and info.get("browserContextId") == self._context):
            self._targets[session] = Target(session, info["targetId"], parent)
            send(session, "Page.enable")
            send(session, "Page.setInterceptFileChooserDialog", enabled=True)
            self._attach_to_new(session, "iframe")
            if not parent:
                size = {"width": WIDTH, "height": HEIGHT, "deviceScaleFactor": 1}
                send(session, "Emulation.setDeviceMetricsOverride", mobile=False, **size)
                send(session, "Emulation.setFocusEmulationEnabled", enabled=True)
        send(session, "Runtime.runIfWaitingForDebugger")
        for oldest in self.all()[:-MAX_TABS]:
            self.close(oldest)

    def _forget(self, session: str) -> None:
        self.cdp.abandon(session)
        gone = self._targets.pop(session, None)
        for child in [each for each in self._targets.values() if gone and each.parent is gone]:
            self._forget(child.session)

    def _hear(self, session: str, event: str, details: Json) -> None:
        target = self._targets.get(session)
        if event == "Target.attachedToTarget":
            self._adopt(target, details["sessionId"], details["targetInfo"])
        elif event == "Target.detachedFromTarget":
            self._forget(details["sessionId"])
        elif target:
            self._hear_page(target, event, details)

    def _hear_page(self, target: Target, event: str, details: Json) -> None:
        loading, frame = target.tab.loading, details.get("frameId", "")
        match event:
            case "Page.frameRequestedNavigation" if details["disposition"] == "currentTab":
                loading[frame] = max(loading.get(frame, 0), time.monotonic() + SECONDS_TO_BEGIN)
            case "Page.frameStartedLoading":
                loading[frame] = math.inf
            case "Page.frameStoppedLoading" | "Page.frameDetached":
                loading.pop(frame, None)
            case "Inspector.targetCrashed":
                target.has_crashed = True
                self.cdp.abandon(target.session)
            case "Inspector.targetReloadedAfterCrash":
                target.has_crashed = False
            case "Page.javascriptDialogOpening":
                accept = self.accepts_dialogs or details["type"] in ("alert", "beforeunload")
                self.dialogs.append(details | {"accepted": accept})
                self.cdp.send(
                    target.session,
                    "Page.handleJavaScriptDialog",
                    accept=accept,
                    promptText=details.get("defaultPrompt", ""),
                )
