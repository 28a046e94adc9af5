"""What can be checked with no server."""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest
from cfnlint.decode import cfn_yaml
from chart import CHART, EKS, LEAST, Refused, call, eks_values, needs, pod_of, render

from support import CHECKOUT

pytestmark = needs("helm")


def settings_of(objects, role):
    return tomllib.loads(objects["ConfigMap", f"airlock-{role}"]["data"]["chart.toml"])


def test_helm_finds_no_fault():
    call("helm", "lint", "--strict", CHART, "--values", EKS / "values.yaml")


def test_the_default_tag_is_the_programs_version():
    version = re.search(r"airlock VERSION (\S+)", (CHECKOUT / "CMakeLists.txt").read_text())[1]
    assert pod_of(render(LEAST), "node")["spec"]["containers"][0]["image"].endswith(f":{version}")


def test_emulation_is_refused_by_default():
    assert settings_of(render(LEAST), "node")["require_kvm"] is True


def test_every_missing_value_is_named_at_once():
    with pytest.raises(Refused, match=r"(?s)image\.repository.*existingSecret.*objectStore"):
        render({})


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"requireKVM": False}, "requireKVM"),
        ({"requireKvm": "no"}, "requireKvm"),
        ({"requireKvm": None}, "requireKvm"),
        ({"objectStore": "/mnt/objects"}, "s3://BUCKET"),
        ({"control": {"replicas": 0}}, "replicas"),
        ({"domain": "https://example.com"}, "domain"),
        ({"tlsSecret": "tls"}, "set domain"),
        ({"aws": {"nodeRoleArn": "arn:aws:iam::111122223333:role/a"}}, "or neither"),
        ({"node": {"dataPath": "/"}}, "dataPath"),
        ({"node": {"privileged": False}}, "device plugin"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, said):
    with pytest.raises(Refused, match=said):
        render(LEAST | values)


def test_a_node_gets_neither_the_database_nor_the_key_file():
    objects = render(LEAST)
    for key in ('"database"', '"master.key"'):
        assert key in json.dumps(pod_of(objects, "control"))
        assert key not in json.dumps(pod_of(objects, "node"))


@pytest.mark.parametrize("role", ["control", "node"])
def test_web_identity_takes_the_place_of_keys(role):
    assert "serviceAccountToken" not in json.dumps(pod_of(render(LEAST), role))
    pod = pod_of(render(eks_values()), role)["spec"]
    variables = {each["name"]: each.get("value") for each in pod["containers"][0]["env"]}
    assert variables["AWS_ROLE_ARN"].endswith(f"/{role}")
    assert "AWS_ACCESS_KEY_ID" not in variables
    assert '"audience": "sts.amazonaws.com"' in json.dumps(pod["volumes"])


def test_a_change_of_settings_replaces_only_the_pods_that_read_it():
    before = render(LEAST)
    after = render(LEAST | {"domain": "example.com"})
    assert pod_of(before, "control") != pod_of(after, "control")
    assert pod_of(before, "node") == pod_of(after, "node")
    after = render(LEAST | {"settings": "pool.base = 1"})
    assert pod_of(before, "node") != pod_of(after, "node")


def test_cfn_lint_finds_no_fault_in_the_stack():
    call(Path(sys.executable).with_name("cfn-lint"), "--include-checks=I", "-t", EKS / "stack.yaml")


def test_the_stack_suits_the_chart():
    stack, objects = cfn_yaml.load(str(EKS / "stack.yaml")), render(eks_values())
    resources = {name: each["Properties"] for name, each in stack["Resources"].items()}
    for role in ("control", "node"):
        trust = resources[f"{role.title()}Role"]["AssumeRolePolicyDocument"]["Fn::Sub"][0]
        subject = json.loads(trust)["Statement"][0]["Condition"]["StringEquals"]["${Issuer}:sub"]
        assert subject.split(":")[-1] == pod_of(objects, role)["spec"]["serviceAccountName"]
    hosts, node = resources["SandboxHostGroup"], pod_of(objects, "node")["spec"]
    assert node["nodeSelector"] == {"kubernetes.io/arch": "amd64", **hosts["Labels"]}
    assert [each["Key"] for each in hosts["Taints"]] == [
        each["key"] for each in node["tolerations"]
    ]
    named = re.findall(r"\S # (\w+)$", (EKS / "values.yaml").read_text(), re.MULTILINE)
    assert named
    assert set(named) <= set(stack["Outputs"])
