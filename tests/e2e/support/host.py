"""What the kernel says, as opposed to Airlock's own records."""

import re
from pathlib import Path


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}


def memory_mib(pid, field):
    return int(status_of(pid)[field].split()[0]) / 1024


def open_files(pid):
    return sorted(str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir())


def mounts_under(folder, pid="self"):
    points = (line.split()[4] for line in Path(f"/proc/{pid}/mountinfo").read_text().splitlines())
    return [Path(point) for point in points if Path(point).is_relative_to(folder)]


def cgroup_of(pid):
    path = re.search(r"^0::/(.*)$", Path(f"/proc/{pid}/cgroup").read_text(), re.MULTILINE)[1]
    return Path("/sys/fs/cgroup") / path
