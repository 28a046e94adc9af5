"""Any replica serves any request, and limits hold across them."""

import base64
import time
from collections import Counter
from urllib.parse import urlsplit

import pytest

from support import host
from support.builds import Build
from support.envd import Envd
from support.lan import only
from support.mcp_client import connect
from support.waiting import eventually, in_parallel, wait_for
from support.web_console import link_of, sign_in

pytestmark = [pytest.mark.cluster, pytest.mark.heavy]

CREATE = "/airlock/v1/sandboxes"
THROW_AWAY = {"durability": "none"}


def create_at_once(doors, fields):
    return in_parallel(lambda door: door.api("POST", CREATE, fields | THROW_AWAY), doors)


def statuses(replies):
    for reply in replies:
        assert reply.status == 201 or int(reply.headers["Retry-After"]) > 0, reply
    return Counter(reply.status for reply in replies)


def test_a_template_is_built_with_each_request_at_another_replica(cluster, small_build, small):
    logs = [Build(door, small_build.template, small_build.id).log() for door in cluster.doors]
    assert logs[0] == logs[1] and any("built" in line for line in logs[0])

    # A replica takes a moment to learn that a drain is lifted.
    def create_on(node):
        sandbox = cluster.clear().create(**small)
        assert cluster.node_of(sandbox) is node
        return sandbox

    for node in cluster.nodes:
        other = cluster.other_than(node)
        cluster.admin("PUT", f"/nodes/{other.name}/drain").expect(204)
        other.await_state("drained")
        sandbox = eventually(lambda node=node: create_on(node))
        assert cluster.output(sandbox, "cat /built; pidof beacon | wc -l") == "built\n1\n"
        cluster.kill(sandbox)
        cluster.admin("DELETE", f"/nodes/{other.name}/drain").expect(204)
        other.await_state("ready")


def test_a_stream_takes_its_input_from_another_replica_and_outlives_its_own(cluster, small):
    sandbox = cluster.doors[0].create(**small | THROW_AWAY)
    first, second = (Envd(door, sandbox) for door in cluster.doors)

    def send(envd, pid, text):
        body = {"process": {"pid": pid}, "input": {"stdin": base64.b64encode(text).decode()}}
        envd.request("POST", "/process.Process/SendInput", body).expect(200)

    with first.start("cat; exit 5") as started:
        send(second, started.pid, b"one")
        assert next(started.chunks()) == ("stdout", b"one")
        with second.attach(started.pid) as attached:
            cluster.replicas[0].crash()
            # By the address that they share, of which every other call has to pass over the dead.
            either = Envd(cluster, sandbox)
            send(either, started.pid, b"two")
            either.close_stdin(started.pid)
            assert attached.output() == (b"two", b"")
            assert attached.end["exitCode"] == 5


def test_a_slow_reader_stops_the_program_and_costs_the_replica_nothing(cluster, small):
    size = 64 << 20
    sandbox = cluster.create(**small | THROW_AWAY)
    replica = cluster.replicas[0].process.pid
    before = host.memory_mib(replica, "RssAnon")
    with Envd(cluster.doors[0], sandbox).start(f"exec head -c {size} /dev/zero") as events:
        counts = []

        def has_stalled():
            counts.append(int(cluster.output(sandbox, f"grep wchar /proc/{events.pid}/io")[6:]))
            return counts[-1] > 0 and counts[-4:] == [counts[-1]] * 4

        wait_for(has_stalled)
        assert host.memory_mib(replica, "RssAnon") - before < 16


@pytest.mark.parametrize("quota", [{"sandboxes": 2}, {"vcpus": 2}, {"memoryMB": 512}], ids=min)
def test_a_quota_holds_against_creates_at_both_replicas_at_once(cluster, small, quota):
    path = "/projects/default/quota"
    cluster.doors[0].admin("PUT", path, quota).expect(204)
    replies = create_at_once(cluster.doors * 3, small)
    assert statuses(replies) == {201: 2, 429: 4}
    assert cluster.doors[1].admin("GET", path).expect(200).json["used"].items() >= quota.items()

    # A paused sandbox leaves its share, and needs one to resume.
    paused = min(cluster.sandboxes())
    cluster.doors[0].pause(paused).expect(204)
    assert statuses(create_at_once(cluster.doors, small)) == {201: 1, 429: 1}
    assert statuses([cluster.doors[1].resume(paused)]) == {429: 1}


def test_a_quota_of_storage_counts_a_paused_sandbox(cluster, small):
    path = "/projects/default/quota"
    sandbox = cluster.doors[0].create(**small | THROW_AWAY)
    cluster.pause(sandbox).expect(204)
    used = cluster.admin("GET", path).expect(200).json["used"]["storageMB"]
    cluster.admin("PUT", path, {"storageMB": used}).expect(204)
    assert statuses(create_at_once(cluster.doors, small)) == {429: 2}
    cluster.kill(sandbox)
    cluster.doors[1].create(**small | THROW_AWAY)


def test_the_replicas_share_one_rate_of_creates(cluster, small):
    cluster.admin("PUT", "/projects/default/quota", {"createsPerSecond": 1}).expect(204)

    # On a busy host the two may be judged in different seconds. With a rate each, both always pass.
    def one_is_refused():
        cluster.clear()
        time.sleep(1.1)
        assert statuses(create_at_once(cluster.doors, small)) == {201: 1, 429: 1}

    eventually(one_is_refused)


def test_a_full_cluster_says_when_to_try_again_and_a_secrets_rate_holds_across_it(cluster, hosts):
    origin = hosts.add_mock("metered.test")
    secret = {"value": "sk-metered", "hosts": ["metered.test"], "rateLimits": ["5/h"]}
    cluster.api("PUT", "/airlock/v1/secrets/metered", secret).expect(200)
    fields = {"network": only("metered.test"), "secrets": ["metered"]}
    assert statuses(create_at_once(cluster.doors * 3, fields)) == {201: 4, 429: 2}

    # One sandbox on each node, and each node with a replica of its own to ask.
    askers = {cluster.node_of(each): each for each in cluster.sandboxes()}
    for node, replica in zip(cluster.nodes, cluster.replicas, strict=True):
        node.keep_from_calling(replica)
    # A renewal finds the other replica. The first may have been under way already.
    for _ in range(2):
        in_parallel(lambda node: node.await_renewal(), cluster.nodes)
    curl = "curl -sS -w '%{http_code} ' " + "-o /dev/null https://metered.test " * 4
    answers = in_parallel(lambda node: cluster.output(askers[node], curl), cluster.nodes)
    assert Counter(" ".join(answers).split()) == {"200": 5, "429": 3}
    assert origin.requests == origin.received.count(b"sk-metered") == 5


def test_with_no_node_to_take_it_a_create_is_told_when_to_try_again(cluster):
    for node in cluster.nodes:
        cluster.admin("PUT", f"/nodes/{node.name}/drain").expect(204)
        node.await_state("drained")
    assert statuses(create_at_once(cluster.doors, {})) == {503: 2}


def test_a_consoles_link_works_once_and_its_session_holds_at_every_replica(cluster):
    first, second = cluster.doors
    link = link_of(first.admin("POST", "/console/links").expect(201).json["url"])
    replies = in_parallel(lambda door: sign_in(door, link), cluster.doors * 3)
    assert sorted(reply.status for reply in replies) == [201] + [401] * 5
    (token,) = (reply.json["token"] for reply in replies if reply.status == 201)
    for door in cluster.doors:
        nodes = door.api("GET", "/airlock/v1/console/nodes", key=token).expect(200).json
        assert {node.id for node in cluster.nodes} <= {each["id"] for each in nodes}
    second.api("DELETE", "/airlock/v1/console/session", key=token).expect(204)
    first.api("GET", "/v2/sandboxes", key=token).expect(401)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_replicas_take_turns_at_a_models_requests(cluster, mode):
    ports = [urlsplit(door.url).port for door in cluster.doors]
    with connect(cluster.doors[0], mode=mode, ports=ports) as model:
        box = model.create()
        model.result("write_file", sandbox=box, path="note", content="kept\n")
        assert [model.run(box, "cat note") for _ in ports] == ["kept\n"] * 2
