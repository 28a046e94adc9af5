"""Output and files arrive byte for byte, and whoever reads slowly pays for it alone."""

import random
import zlib
from pathlib import Path

import pytest

from support import host
from support.envd import Envd
from support.sdk import is_alive, run
from support.waiting import eventually, wait_for

MiB = 1 << 20


class PeakGrowth:
    def __init__(self, server):
        self.pid = server.process.pid
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")  # Resets the peak.
        self.before = host.memory_mib(self.pid, "VmRSS")

    def mib(self):
        return host.memory_mib(self.pid, "VmHWM") - self.before


def test_output_is_exact_and_the_end_comes_last(sandbox, envd, folder):
    data = random.Random(2).randbytes(3 * MiB + 1)
    sandbox.files.write(f"{folder}/data", data)
    with envd.start(f"cd {folder}; cat data >&2 & cat data; wait; exit 5") as events:
        assert events.output() == (data, data)
    assert (events.end["exitCode"], events.end["exited"], events.trailer) == (5, True, {})


def test_a_slow_reader_stops_the_program_and_costs_the_server_nothing(server, sandbox, envd):
    size = 96 * MiB
    growth = PeakGrowth(server)
    with envd.start(f"exec head -c {size} /dev/zero") as events:
        counts = []

        def has_stalled():
            counts.append(
                int(run(sandbox, f"awk '/wchar/ {{print $2}}' /proc/{events.pid}/io").stdout)
            )
            return counts[-1] > 0 and counts[-4:] == [counts[-1]] * 4

        wait_for(has_stalled)
        assert counts[-1] < size / 3
        assert sum(data.count(0) for _, data in events.chunks()) == size
    assert growth.mib() < 16


def test_a_listener_that_hangs_up_or_never_reads_does_not_stall_the_others(envd):
    size = 32 * MiB
    with (
        envd.start(f"cat; head -c {size} /dev/zero") as hangs_up,
        envd.attach(hangs_up.pid) as never_reads,
        envd.attach(hangs_up.pid) as reads,
    ):
        hangs_up.__exit__()
        envd.close_stdin(reads.pid)
        assert len(reads.output()[0]) == size
        assert reads.end.get("exitCode", 0) == 0

        # It must not take a part of the output for the whole.
        with pytest.raises((AssertionError, ConnectionError)):
            never_reads.output()


def test_every_listener_gets_all_of_the_output(envd):
    with envd.start("cat; seq 20000") as first, envd.attach(first.pid) as second:
        envd.close_stdin(first.pid)
        expected = "".join(f"{n}\n" for n in range(1, 20001)).encode()
        assert first.output()[0] == second.output()[0] == expected


def test_a_command_whose_client_left_runs_on_to_its_end(sandbox, envd, folder):
    with envd.start(f"cat; head -c {8 * MiB} /dev/zero && touch {folder}/done") as events:
        pass
    envd.close_stdin(events.pid)
    wait_for(lambda: sandbox.files.exists(f"{folder}/done"))


def test_a_timeout_ends_a_command_even_after_its_client_left(sandbox, envd):
    with envd.start("sleep 9999", {"Connect-Timeout-Ms": "2000"}) as events:
        pass
    assert events.pid
    wait_for(lambda: not is_alive(sandbox, events.pid))


def test_an_upload_that_is_cut_short_leaves_the_old_file(sandbox, envd, folder):
    sandbox.files.write(f"{folder}/file", "old")
    headers = {"Content-Type": "application/octet-stream", "Content-Length": str(64 * MiB)}
    with envd.call("POST", f"/files?path={folder}/file", bytes(16 * MiB), headers):
        pass

    def is_as_it_was():
        assert run(sandbox, "ls -A; head -c 9 file", cwd=folder).stdout == "file\nold"

    eventually(is_as_it_was)


def test_a_range_of_a_file_can_be_read(sandbox, envd, folder):
    sandbox.files.write(f"{folder}/file", "0123456789")
    reply = envd.request("GET", f"/files?path={folder}/file", headers={"Range": "bytes=2-4"})
    assert reply.expect(206).body == b"234"


@pytest.mark.heavy
@pytest.mark.parametrize("mib", [128, pytest.param(2048, marks=pytest.mark.soak)])
def test_a_large_file_in_and_out_grows_the_server_by_less_than_32_mib(server, create, capsys, mib):
    envd = Envd(server, create().sandbox_id)
    block = random.Random(3).randbytes(MiB)
    sent = received = 0

    def blocks():
        nonlocal sent
        for n in range(mib):
            numbered = n.to_bytes(8) + block[8:]
            sent = zlib.crc32(numbered, sent)
            yield numbered

    growth = PeakGrowth(server)
    envd.upload("big", blocks()).expect(200)
    inwards = growth.mib()
    with envd.call("GET", "/files?path=big") as call:
        response = call.connection.getresponse()
        while data := response.read(MiB):
            received = zlib.crc32(data, received)
    with capsys.disabled():
        print(f"\nThe server grew by {inwards:.1f} MiB on the way in, {growth.mib():.1f} in all.")
    assert received == sent
    assert growth.mib() < 32
