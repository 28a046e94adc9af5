"""Usage: write_layout.py FOLDER TAG LAYER...

Writes an OCI image layout into the new folder. A layer is a .tar or a .tar.gz, the lowest first.
"""

import gzip
import hashlib
import json
import shutil
import sys
from pathlib import Path

MEDIA = "application/vnd.oci.image"
PLATFORM = {"architecture": "amd64", "os": "linux"}
PROCESS = {
    "User": "7070:7070",
    "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
    "Entrypoint": ["airlock"],
    "WorkingDir": "/",
}


def digest_of(path: Path, *, unzipped: bool = False) -> str:
    with gzip.open(path) if unzipped else path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def describe(draft: Path, kind: str) -> dict[str, object]:
    """Gives a new blob its name."""
    digest = digest_of(draft)
    blob = draft.rename(draft.with_name(digest.removeprefix("sha256:")))
    return {"mediaType": f"{MEDIA}.{kind}", "digest": digest, "size": blob.stat().st_size}


def main(folder: Path, tag: str, sources: list[Path]) -> None:
    draft = folder / "blobs/sha256/draft"
    draft.parent.mkdir(parents=True)
    layers, contents = [], []
    for source in sources:
        zipped = source.suffix == ".gz"
        shutil.copyfile(source, draft)
        layers.append(describe(draft, "layer.v1.tar+gzip" if zipped else "layer.v1.tar"))
        contents.append(digest_of(source, unzipped=True) if zipped else layers[-1]["digest"])

    def document(kind: str, fields: dict[str, object]) -> dict[str, object]:
        draft.write_text(json.dumps(fields))
        return describe(draft, f"{kind}.v1+json")

    root = {"type": "layers", "diff_ids": contents}
    config = document("config", {**PLATFORM, "config": PROCESS, "rootfs": root})
    head = {"schemaVersion": 2, "mediaType": f"{MEDIA}.manifest.v1+json"}
    manifest = document("manifest", {**head, "config": config, "layers": layers})
    manifest |= {"platform": PLATFORM, "annotations": {"org.opencontainers.image.ref.name": tag}}
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [manifest]}))
    (folder / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], [Path(each) for each in sys.argv[3:]])
