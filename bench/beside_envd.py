"""Commands and files through E2B's SDK: by Airlock, and by E2B's envd in a sandbox just like it."""

import os
import shlex
import statistics
import subprocess
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import sandboxes
from e2b import Sandbox
from e2b.connection_config import ConnectionConfig
from packaging.version import Version
from rig import Client, Options, ms_since, server, wait_until
from rows import Row, Samples, Target, at_least, at_most, not_run
from wiring import GATEWAY, GUEST, ip_beside

from verify.network import ip, isolate

MIB = 2**20
USER = "user"
BATCH = 10
TRANSFERS = 5
OUTPUT_MIB = 32
UPLOAD_MIB = 16
DOWNLOAD_MIB = 8
CURL_MIB = 128
USUAL_FOLDER = 1000

# Starts what the SDK starts, with nothing between, and prints each time in ms.
OWN_TIMES = f"""
import os, time
arguments, variables = [b"/bin/bash", b"-l", b"-c", b"true"], dict(os.environb)
for _ in range({BATCH}):
    start = time.perf_counter()
    os.waitpid(os.posix_spawn(arguments[0], arguments, variables), 0)
    print((time.perf_counter() - start) * 1000)
"""


def run(sandbox: Sandbox, command: str, user: str = USER) -> str:
    return str(sandbox.commands.run(command, user=user, timeout=600).stdout)


def expect(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} is not what was sent")


def mib_per_second(mib: int, start: float) -> float:
    return mib / (time.perf_counter() - start)


def round_trips(sandbox: Sandbox) -> list[float]:
    own_times = run(sandbox, f"python3 -IS -c {shlex.quote(OWN_TIMES)}")
    own, times = statistics.median(map(float, own_times.split())), []
    for _ in range(BATCH):
        start = time.perf_counter()
        run(sandbox, "true")
        times.append(ms_since(start) - own)
    return times


def command_output(sandbox: Sandbox) -> list[float]:
    start = time.perf_counter()
    output = run(sandbox, "cat text")
    rate = mib_per_second(OUTPUT_MIB, start)
    expect(len(output) == OUTPUT_MIB * MIB, "the output's length")
    return [rate]


def upload(sandbox: Sandbox) -> list[float]:
    contents = os.urandom(UPLOAD_MIB * MIB)
    run(sandbox, "rm -f uploaded; sync")
    start = time.perf_counter()
    sandbox.files.write("uploaded", contents, user=USER)
    rate = mib_per_second(UPLOAD_MIB, start)
    expect(int(run(sandbox, "sync; stat -c %s uploaded")) == len(contents), "the file's size")
    return [rate]


def download(sandbox: Sandbox) -> list[float]:
    start = time.perf_counter()
    contents = sandbox.files.read("random", format="bytes", user=USER)
    rate = mib_per_second(DOWNLOAD_MIB, start)
    expect(len(contents) == DOWNLOAD_MIB * MIB, "the file's size")
    return [rate]


def download_by_curl(sandbox: Sandbox) -> list[float]:
    report = "%{size_download} %{time_total}"
    command = ["curl", "-qfsS", "--noproxy", "*", "-o", os.devnull, "-w", report]
    url = sandbox.download_url("large", user=USER)
    size, seconds = subprocess.check_output([*command, url], timeout=600).split()
    expect(int(size) == CURL_MIB * MIB, "the file's size")
    return [CURL_MIB / float(seconds)]


@dataclass(frozen=True)
class Trial:
    name: str
    unit: str
    target: Target
    attempt: Callable[[Sandbox], list[float]]


TRIALS = [
    Trial("Command round trip, less the command's own time", "ms", at_most(0.25), round_trips),
    Trial("Command output", "MiB/s", at_least(10), command_output),
    Trial("File upload by the SDK, ours synced", "MiB/s", at_least(2), upload),
    Trial("File download by the SDK", "MiB/s", at_least(2), download),
    Trial("File download by curl, uncompressed", "MiB/s", at_least(0.8), download_by_curl),
]


def compare(trial: Trial, ours: Sandbox, envd: Sandbox, turns: int) -> Row:
    """They take turns, after one each that has the emulator translate their code."""
    sides = [(ours, Samples()), (envd, Samples())]
    for turn in range(turns + 1):
        for sandbox, samples in sides:
            try:
                values = trial.attempt(sandbox)
                samples.values += values if turn else []
            except Exception:
                traceback.print_exc()
                samples.failures += 1
    return Row(trial.name, trial.unit, sides[0][1], "envd", sides[1][1], trial.target)


def create(client: Client) -> Sandbox:
    return Sandbox.create(
        timeout=3600,
        allow_internet_access=False,
        api_key=client.key,
        api_url=client.url,
        sandbox_url=client.url,
    )


def add_files(sandbox: Sandbox) -> None:
    sandbox.files.write("random", os.urandom(DOWNLOAD_MIB * MIB), user=USER)
    run(sandbox, f"cat {'random ' * (CURL_MIB // DOWNLOAD_MIB)} >large")
    run(sandbox, f"base64 large | head -c {OUTPUT_MIB}M >text; sync")


def start_envd(client: Client, sandbox: Sandbox, program: Path) -> Sandbox:
    """The sandbox's TAP moves to our namespace, so that nothing stands between SDK and envd."""
    ip_beside(sandboxes.Sandbox(client, sandbox.sandbox_id), f"link set tap0 netns {os.getpid()}")
    ip(f"address add {GATEWAY}/30 dev tap0", "link set tap0 up")

    # Without -isnotfc it would poll a metadata address. Its route /init would too, and is not used.
    sandbox.files.write("/usr/bin/envd", program.read_bytes(), user="root")
    version = run(sandbox, "chmod +x /usr/bin/envd; envd -isnotfc -version", "root")
    run(sandbox, "setsid envd -isnotfc >/dev/null 2>&1 &", "root")
    envd = Sandbox(
        sandbox_id=sandbox.sandbox_id,
        sandbox_domain=None,
        envd_version=Version(version),
        envd_access_token=None,
        traffic_access_token=None,
        connection_config=ConnectionConfig(sandbox_url=f"http://{GUEST}:49983"),
    )
    health = ["curl", "-qfs", "--noproxy", "*", "-m", "5", f"{envd.envd_api_url}/health"]
    wait_until(lambda: subprocess.call(health) == 0, "envd")
    return envd


def listing_growth(sandbox: Sandbox) -> Row:
    times = {USUAL_FOLDER: Samples(), 10 * USUAL_FOLDER: Samples()}
    for count in times:
        run(sandbox, f"mkdir {count} && cd {count} && seq -f file-%05g {count} | xargs touch")
    run(sandbox, "sync")
    for turn in range(TRANSFERS + 1):
        for count, samples in times.items():
            start = time.perf_counter()
            listed = len(sandbox.files.list(str(count), user=USER))
            samples.values += [ms_since(start) * 1000 / count] if turn else []
            expect(listed == count, "the number of files")
    usual, large = times.values()
    name = f"Listing a folder of {10 * USUAL_FOLDER:,} files, for each file"
    return Row(name, "µs", large, f"one of {USUAL_FOLDER:,}", usual, at_most(1.1))


def measure(options: Options) -> Iterator[Row]:
    isolate()
    with server(options.folder, warm_vms=0) as client:
        ours = create(client)
        if options.envd is None:
            yield from (not_run(each.name, "needs --envd", each.target) for each in TRIALS)
        else:
            other = create(client)
            add_files(ours)
            add_files(other)
            envd = start_envd(client, other, options.envd)
            batches = max(options.rounds // BATCH, 1)
            for trial in TRIALS:
                turns = batches if trial.attempt is round_trips else TRANSFERS
                yield compare(trial, ours, envd, turns)
            other.kill()
        yield listing_growth(ours)
