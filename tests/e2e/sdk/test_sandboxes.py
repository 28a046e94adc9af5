import asyncio
import os
from datetime import UTC, datetime, timedelta

import pytest
from e2b import (
    AsyncSandbox,
    AuthenticationException,
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxQuery,
    TimeoutException,
)

from support.sdk import run
from support.waiting import patience, wait_for


def test_the_main_example_works(server):
    s = Sandbox.create()
    s.files.write("a.py", "print(6 * 7)")
    assert s.commands.run("python3 a.py").stdout == "42\n"
    assert s.kill()


def test_the_async_sdk_runs_commands_at_once_and_streams_a_watch(server):
    async def main():
        s = await AsyncSandbox.create(timeout=patience(300), request_timeout=patience())
        seen = asyncio.Queue()
        watch = await s.files.watch_dir("/home/user", seen.put_nowait, timeout=patience())
        await s.files.write("a.txt", "42")
        while (await asyncio.wait_for(seen.get(), patience())).name != "a.txt":
            pass
        await watch.stop()
        runs = [s.commands.run(f"cat a.txt; echo {n}", timeout=patience()) for n in range(4)]
        assert [r.stdout for r in await asyncio.gather(*runs)] == [f"42{n}\n" for n in range(4)]
        assert await s.kill()

    asyncio.run(main())


def test_a_killed_sandbox_is_gone_for_the_very_next_call(create):
    s = create()
    assert s.is_running()
    assert s.kill()
    assert not s.is_running()
    assert not s.kill()
    with pytest.raises(SandboxNotFoundException):
        s.get_info()
    with pytest.raises(SandboxNotFoundException):
        Sandbox.connect(s.sandbox_id)
    with pytest.raises(TimeoutException):
        run(s, "true")


def test_connect_reaches_the_same_sandbox(sandbox, folder):
    sandbox.files.write(f"{folder}/a", "mine")
    again = Sandbox.connect(sandbox.sandbox_id, request_timeout=patience())
    assert run(again, f"cat {folder}/a").stdout == "mine"


def test_a_listing_filters_by_metadata_and_pages_newest_first(create):
    tag = {"odd key&=%": f"é &=%20 {os.urandom(4).hex()}"}
    made = [create(metadata=tag | {"n": str(n)}).sandbox_id for n in range(3)]

    pages = Sandbox.list(SandboxQuery(metadata=tag), limit=2)
    assert [each.sandbox_id for each in pages.next_items()] == [made[2], made[1]]
    assert [each.sandbox_id for each in pages.next_items()] == [made[0]]
    assert not pages.has_next

    (only,) = Sandbox.list(SandboxQuery(metadata=tag | {"n": "1"})).next_items()
    assert (only.sandbox_id, only.metadata) == (made[1], tag | {"n": "1"})
    assert (only.state, only.template_id, only.memory_mb) == ("running", "base", 1024)


def test_connecting_only_extends_a_deadline_but_set_timeout_also_shortens_it(create):
    s = create(timeout=10_000)
    info = s.get_info()
    assert abs((info.end_at - info.started_at).total_seconds() - 10_000) < patience()

    s.connect(timeout=5)
    assert s.get_info().end_at == info.end_at
    s.connect(timeout=20_000)
    assert s.get_info().end_at >= info.started_at + timedelta(seconds=19_999)
    s.set_timeout(5_000)
    assert s.get_info().end_at <= datetime.now(UTC) + timedelta(seconds=5_001)


def test_a_sandbox_ends_at_its_deadline_and_no_sooner(create):
    s = create()
    earliest = datetime.now(UTC) + timedelta(seconds=1.9)
    s.set_timeout(2)
    wait_for(lambda: not s.is_running())
    assert datetime.now(UTC) >= earliest
    with pytest.raises(SandboxNotFoundException):
        s.get_info()


def test_metrics_describe_the_guest(sandbox):
    sample = wait_for(sandbox.get_metrics)[-1]
    assert sample.cpu_count == sandbox.get_info().cpu_count
    assert 0 <= sample.cpu_used_pct <= 100
    assert 0 < sample.mem_used < sample.mem_total <= 1 << 30
    assert 0 < sample.disk_used < sample.disk_total <= 10 << 30


def test_a_wrong_key_and_an_unknown_template_are_refused(create):
    with pytest.raises(AuthenticationException):
        create(api_key="e2b_" + "0" * 40)
    with pytest.raises(SandboxException, match="no-such-template"):
        create(template="no-such-template")
