"""Each folder of src/ includes only itself and the folders before it, and only net/ uses Beast."""

import os
import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "src"

ORDER = [
    "base",
    "model",
    "supervisor",
    "channel",
    "guest",
    "net",
    "vmm",
    "storage",
    "gateway",
    "node",
    "database",
    "vault",
    "control",
    "api",
    "cluster",
    "cli",
]

# A network may stand between control and a node, so this is all of node/ that they may share.
NODE_SEAM = ("node/service.h", "node/archive_service.h")

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def fault(folder: str, header: str) -> str | None:
    header = os.path.normpath(header)
    target = header.split("/")[0]
    if target == "..":
        return "includes are written from src/"
    if header.startswith("boost/beast") and folder != "net":
        return "only net/ may include Beast"
    if target == "node" and folder not in ("node", "cli") and header not in NODE_SEAM:
        return f"a node is reached only through {' and '.join(NODE_SEAM)}"
    if target in ORDER and ORDER.index(target) > ORDER.index(folder):
        return f"{target}/ comes after {folder}/"
    return None


def faults_in(root: Path) -> list[str]:
    found = []
    for path in sorted([*root.rglob("*.h"), *root.rglob("*.cpp")]):
        name = path.relative_to(root)
        for header in INCLUDE.findall(path.read_text(encoding="utf-8")):
            # The system has a net/ of its own: <net/if.h>.
            is_systems = header.startswith("net/") and not (root / header).exists()
            if not is_systems and (why := fault(name.parts[0], header)):
                found.append(f"{name} includes {header}: {why}")
    return found


def test_every_folder_has_a_place_in_the_order() -> None:
    folders = {path.name for path in SOURCE.iterdir() if path.is_dir()}
    assert "base" in folders
    assert folders <= set(ORDER)


def test_the_sources_keep_to_the_order() -> None:
    assert faults_in(SOURCE) == []


def test_each_kind_of_fault_is_found(tmp_path: Path) -> None:
    files = {
        "net/server.h": "#include <boost/beast/http.hpp>\n",
        "model/a.h": '#include "base/id.h"\n#include <net/if.h>\n#include "net/server.h"\n',
        "api/b.cpp": '#include <boost/beast.hpp>\n#include "../cli/main.h"\n',
        "control/c.h": '#include "node/service.h"\n#include "node/pool.h"\n',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)

    assert [line.split(":")[0] for line in faults_in(tmp_path)] == [
        "api/b.cpp includes boost/beast.hpp",
        "api/b.cpp includes ../cli/main.h",
        "control/c.h includes node/pool.h",
        "model/a.h includes net/server.h",
    ]
