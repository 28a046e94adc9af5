"""The chart on a real API server, which validates it, and whose controllers make its pods."""

import json

import pytest
from apiserver import Kubernetes
from chart import LEAST, UNPRIVILEGED, eks_values, needs

from support.waiting import wait_for

pytestmark = needs("helm", "kubectl", "etcd", "kube-apiserver", "kube-controller-manager")


def add_host(kubernetes, name, labels, taints=()):
    metadata = {"name": name, "labels": {"kubernetes.io/arch": "amd64"} | labels}
    host = {"apiVersion": "v1", "kind": "Node", "metadata": metadata}
    kubernetes.kubectl("default", "create", "-f-", given=host)
    # This also takes off the taint that a host has until its kubelet reports.
    change = json.dumps({"spec": {"taints": list(taints)}})
    kubernetes.kubectl("default", "patch", "node", name, "--type=merge", "-p", change)


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as made:
        made.start()
        taint = {"key": "airlock/sandboxes", "value": "true", "effect": "NoSchedule"}
        add_host(made, "invited", {"airlock/sandboxes": "true"}, [taint])
        add_host(made, "other", {})
        yield made


def install(kubernetes, namespace, values, level="privileged"):
    kubernetes.kubectl("default", "create", "namespace", namespace)
    label = f"pod-security.kubernetes.io/enforce={level}"
    kubernetes.kubectl("default", "label", "namespace", namespace, label)
    return kubernetes.install(namespace, values)


def await_pods(kubernetes, namespace, role, count):
    def all_there():
        pods = kubernetes.get(namespace, "pods", f"-l=app.kubernetes.io/component={role}")
        return len(pods) == count and pods

    return wait_for(all_there)


@pytest.mark.parametrize(
    ("name", "values"),
    [("least", LEAST), ("unprivileged", LEAST | {"node": UNPRIVILEGED}), ("eks", eks_values())],
)
def test_it_installs_with_a_node_on_each_invited_host(kubernetes, name, values):
    assert "airlock node ls" in install(kubernetes, name, values)
    control = await_pods(kubernetes, name, "control", 2)
    [node] = await_pods(kubernetes, name, "node", 1)
    assert '"invited"' in json.dumps(node["spec"]["affinity"])
    assert "kube-api-access" not in json.dumps([*control, node])


def test_control_is_admitted_where_only_restricted_pods_are(kubernetes):
    install(kubernetes, "restricted", eks_values(), level="restricted")
    await_pods(kubernetes, "restricted", "control", 2)
    refusals = "--field-selector=reason=FailedCreate,involvedObject.kind=DaemonSet"
    events = wait_for(lambda: kubernetes.get("restricted", "events", refusals))
    assert "violates PodSecurity" in events[0]["message"]


def test_only_nodes_are_sent_to_a_replica_that_is_not_ready(kubernetes):
    install(kubernetes, "unready", LEAST | {"control": {"replicas": 1}})
    [pod] = await_pods(kubernetes, "unready", "control", 1)
    name = pod["metadata"]["name"]
    target = {"kind": "Node", "name": "other"}
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": target}
    kubernetes.kubectl("unready", "create", "-f-", given=binding)
    status = {"phase": "Running", "podIP": "10.77.0.2", "podIPs": [{"ip": "10.77.0.2"}]}
    change = json.dumps({"status": status})
    kubernetes.kubectl("unready", "patch", "pod", name, "--subresource=status", "-p", change)

    def readiness():
        found = {
            (each["metadata"]["labels"]["kubernetes.io/service-name"], each["ports"][0]["port"]): (
                each["endpoints"][0]["conditions"]["ready"]
            )
            for each in kubernetes.get("unready", "endpointslices")
            if each.get("endpoints")
        }
        return len(found) == 2 and found

    assert wait_for(readiness) == {("airlock", 7070): False, ("airlock-replicas", 7071): True}


def test_it_upgrades_and_uninstalls(kubernetes):
    install(kubernetes, "changes", LEAST)
    assert "WARNING" in kubernetes.install("changes", LEAST | {"requireKvm": False})
    [nodes] = kubernetes.get("changes", "daemonsets")
    assert nodes["metadata"]["generation"] == 2
    kubernetes.helm("changes", "uninstall", "airlock")
    kinds = "deployments,daemonsets,services,configmaps,serviceaccounts,networkpolicies,pdb"
    assert kubernetes.get("changes", kinds) == []
