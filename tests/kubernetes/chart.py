"""The Helm chart, as Helm renders it."""

import json
import shutil
import subprocess

import pytest
import yaml

from support import CHECKOUT
from support.waiting import patience

CHART = CHECKOUT / "deploy/helm/airlock"
EKS = CHECKOUT / "deploy/eks"
LEAST = {
    "image": {"repository": "registry.invalid/airlock"},
    "existingSecret": "airlock",
    "objectStore": "s3://airlock/objects",
}
UNPRIVILEGED = {
    "privileged": False,
    "resources": {"limits": {"devices.invalid/kvm": 1, "devices.invalid/tun": 1}},
}


def needs(*programs):
    missing = [each for each in programs if not shutil.which(each)]
    return pytest.mark.skipif(bool(missing), reason=f"not on the PATH: {', '.join(missing)}")


class Refused(Exception):
    pass


def call(*command, given=None):
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, timeout=patience(180), check=False
    )
    if done.returncode != 0:
        raise Refused(done.stderr + done.stdout)
    return done.stdout


def eks_values():
    return yaml.safe_load((EKS / "values.yaml").read_text())


def render(values):
    """Its objects, by kind and name."""
    options = ["--namespace=airlock", "--kube-version=1.34.0", "--values=-"]
    text = call("helm", "template", "airlock", CHART, *options, given=json.dumps(values))
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(text) if o}


def pod_of(objects, role):
    kind = "Deployment" if role == "control" else "DaemonSet"
    return objects[kind, f"airlock-{role}"]["spec"]["template"]
