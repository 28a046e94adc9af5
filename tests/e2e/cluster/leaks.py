"""What a cluster holds once it has no sandbox: on its nodes, in its database and in its store."""

import json

from scripts.lib.local_cluster import BUCKET

OBJECTS = f"/buckets/{BUCKET}/objects/"
OF_TEMPLATES = """SELECT disk FROM builds WHERE disk IS NOT NULL
    UNION SELECT checkpoint_id FROM build_sizes UNION SELECT checkpoint_id FROM build_cache"""
NEEDED_OBJECTS = f"""WITH needed AS (SELECT * FROM archives WHERE id IN ({OF_TEMPLATES}))
    SELECT manifest_key FROM needed UNION SELECT pack FROM pins JOIN needed ON id = archive"""


def stored_objects(store, folder):
    path = f"{folder}/?limit=100000"
    status, body = store.fetch(store.FILER, "GET", path, Accept="application/json")
    assert status == 200
    found = set()
    for entry in json.loads(body)["Entries"] or ():
        path, is_folder = entry["FullPath"], entry["Mode"] >> 31
        found |= stored_objects(store, path) if is_folder else {path.removeprefix(OBJECTS)}
    return found


def is_built_in(checkpoint):
    manifest = checkpoint / "manifest.json"
    return manifest.exists() and not {"root", "sandbox"} & json.loads(manifest.read_text()).keys()


def check_nothing_leaks(cluster):
    """Only the warm VMs may be there, and what templates need."""
    query, status = cluster.database.query, cluster.status()
    assert not cluster.sandboxes(), "sandboxes are listed"
    assert not query("SELECT id FROM sandboxes WHERE ended_at IS NULL"), "sandboxes have not ended"
    assert (status["sandboxes"], status["memoryAdmittedMB"]) == (0, 0), "memory is admitted"
    # One replica always holds the duty of the cluster's own rounds.
    assert query("SELECT subject FROM claims") == ["duty"], "claims are left"
    assert len(query("SELECT id FROM replicas")) == len(cluster.replicas), "replicas are left"

    needed = set(query(OF_TEMPLATES))
    assert set(query("SELECT id FROM checkpoints")) == needed, "checkpoints are recorded"
    for node in cluster.nodes:
        node.check_vms([], warm=1, has_cgroups=status["cgroupLimits"])
        folders = (node.data / "pool/checkpoints").iterdir()
        names = {each.name for each in folders if not is_built_in(each)}
        assert names <= needed, f"checkpoints are left on {node}"

    objects = stored_objects(cluster.store, f"{OBJECTS}projects")
    left = objects - set(query(NEEDED_OBJECTS))
    assert not left, f"objects are left in the store: {sorted(left)}"
