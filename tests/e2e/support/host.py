"""What the kernel says, as opposed to Airlock's own records."""

import re
from pathlib import Path

GONE = (FileNotFoundError, ProcessLookupError)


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


# Several servers may share a host, and a leaked process is by definition in nobody's records. So a
# server is started with its own value of a limit that Linux no longer uses. Every descendant
# inherits it, through any change of parent, user, namespace or program.
def marking(mark):
    return ["prlimit", f"--locks={mark}"]


def marked_processes(mark):
    """Maps pid to name. A zombie counts only if its parent, which should reap it, is marked too."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if re.search(rf"^Max file locks +{mark} ", (folder / "limits").read_text(), re.M):
                found[int(folder.name)] = status_of(folder.name)
        except GONE:
            continue
    return {
        pid: status["Name"]
        for pid, status in found.items()
        if not status["State"].startswith("Z") or int(status["PPid"]) in found
    }
