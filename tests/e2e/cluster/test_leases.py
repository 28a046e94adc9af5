"""Who may join, and what becomes of a node that cannot renew its lease."""

import secrets
import signal
import time

import pytest

from support.cluster import Node
from support.waiting import eventually, in_parallel, wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.heavy]


def outlast(cluster, began):
    """That nothing happens is no condition to wait for. This is past the lease and the margin."""
    time.sleep(max(0, began + 1.75 * cluster.lease - time.time()))


def test_a_gateway_stops_with_the_lease_though_its_service_is_dead_and_starts_with_the_next(
    cluster, small, beacons
):
    # A node that is killed in a scheduled checkpoint leaves the guest stopped until it is back.
    sandbox = cluster.create(**small, durability="none")
    node = cluster.node_of(sandbox)
    vm = node.vm_of(sandbox)
    gateway = node.gateway_of(vm)
    beacons.await_from(sandbox, node)

    # With both silent, neither is given up.
    in_parallel(lambda each: each.end(signal.SIGKILL), cluster.nodes)
    killed = time.time()
    wait_for(lambda: beacons.since(sandbox, killed))
    outlast(cluster, killed)
    assert not beacons.since(sandbox, killed + 1.2 * cluster.lease)
    assert {vm.pid, gateway} <= node.processes().keys()
    assert {each["state"] for each in cluster.listed_nodes()} == {"silent"}

    node.start()
    beacons.await_from(sandbox, node)
    assert (node.vm_of(sandbox), node.gateway_of(vm)) == (vm, gateway)
    assert cluster.state(sandbox)["crashes"] == 0


def test_a_database_outage_moves_nothing(cluster, small, beacons):
    sandbox = cluster.create(**small)
    node = cluster.node_of(sandbox)
    vm = node.vm_of(sandbox)
    beacons.await_from(sandbox, node)

    cluster.database.crash()
    began = time.time()
    for door in cluster.doors:
        door.api("GET", f"/sandboxes/{sandbox}").expect(503)
    wait_for(lambda: not any(each.is_ready() for each in (*cluster.nodes, *cluster.replicas)))
    outlast(cluster, began)
    assert not beacons.since(sandbox, began + 1.2 * cluster.lease)

    # The other renews first, so this one's last renewal is old and it alone is silent.
    node.process.send_signal(signal.SIGSTOP)
    cluster.database.start()
    cluster.other_than(node).await_state("ready")
    node.process.send_signal(signal.SIGCONT)

    beacons.await_from(sandbox, node)
    state = eventually(lambda: cluster.state(sandbox))
    assert (state["state"], state["node"], state["crashes"]) == ("running", node.id, 0)
    assert node.vm_of(sandbox) == vm
    assert not node.set_aside()


def test_a_node_with_a_wrong_token_cannot_join(cluster):
    stranger = Node(cluster, "stranger")
    try:
        stranger.launch(AIRLOCK_CLUSTER_TOKEN=secrets.token_hex(32))
        wait_for(lambda: "token" in stranger.log_tail(), seconds=300)
        assert not stranger.is_ready()
        assert {each["name"] for each in cluster.listed_nodes()} == {"node-1", "node-2"}
    finally:
        stranger.lose_disk()
