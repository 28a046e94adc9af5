"""Usage: asset_name.py TEMPLATES NAME

Prints the folder of the cache in which `airlock prepare` leaves that recipe's result, by the rule
of src/supervisor/assets.cpp.
"""

import hashlib
import sys
from pathlib import Path


def contents(path: Path) -> bytes:
    if not path.is_dir():
        return hashlib.sha256(path.read_bytes()).digest()
    return b"".join(
        each.name.encode() + contents(each)
        for each in sorted(path.iterdir())
        if not each.name.startswith(".") and each.name not in ("__pycache__", "node_modules")
    )


if __name__ == "__main__":
    templates, name = Path(sys.argv[1]), sys.argv[2]
    shared = b"" if name == "runtime" else (templates / "common.sh").read_bytes()
    print(f"{name}-{hashlib.sha256(contents(templates / name) + shared).hexdigest()[:12]}")
