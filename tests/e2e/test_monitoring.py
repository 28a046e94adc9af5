"""Metrics, request ids and the log."""

import json
import re
import subprocess

from support import CHECKOUT
from support.crashes import kill_the_vmm
from support.http import request
from support.waiting import eventually, wait_for

ALERTS = CHECKOUT / "deploy/prometheus/alerts.yml"


def page_of(server):
    return server.api("GET", "/airlock/v1/metrics").expect(200).body.decode()


def samples_of(server):
    lines = [line.rsplit(" ", 1) for line in page_of(server).splitlines() if line[0] != "#"]
    return {series: float(value) for series, value in lines}


def promtool(*arguments, stdin=None):
    result = subprocess.run(
        ["promtool", *arguments], input=stdin, capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stdout


def test_promtool_finds_nothing_and_the_manual_names_every_metric(server, sandbox):
    sandbox.commands.run("true")
    page = page_of(server)
    promtool("check", "metrics", stdin=page)
    promtool("check", "rules", ALERTS)
    served = set(re.findall(r"^# TYPE (airlock_\w+)", page, re.MULTILINE))
    manual = (CHECKOUT / "docs/operations.md").read_text()
    assert set(re.findall(r"`(airlock_[a-z_]+)`", manual)) == served
    assert set(re.findall(r"airlock_\w+", ALERTS.read_text())) <= served
    assert samples_of(server)['airlock_sandboxes{state="running"}'] >= 1


def test_metrics_take_any_key_and_hold_no_text_of_a_clients(server, sandbox):
    url = f"{server.url}/airlock/v1/metrics"
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "B"}):
        request("GET", url, headers=headers).expect(401)
    for key in ("apiKey", "adminKey"):
        reply = request("GET", url, headers={"Authorization": f"bearer {server.access[key]}"})
        assert reply.expect(200).headers["Content-Type"].startswith("text/plain; version=0.0.4")
    server.api("POST", "/airlock/v1/metrics").expect(405)

    for _ in range(2):  # In a cluster, once to each replica.
        server.api("MARKED", "/marked")
    for path in ("/sandboxes/marked", "/process.Process/marked", "/airlock/v1/secrets/marked"):
        server.api("GET", path)
    for page in (page_of(server), page_of(server)):
        assert "marked" not in page.lower()
        assert sandbox.sandbox_id not in page


def test_every_answer_has_an_id_which_may_be_the_clients(server):
    def id_of(given=None, path="/airlock/v1/status"):
        return server.api("GET", path, headers={"X-Request-Id": given}).headers["X-Request-Id"]

    mine = "0f8fad5b-d9cb-469f-a165-70867728950e"
    assert id_of(mine) == id_of(mine, "/no/route") == mine
    made = {id_of(), id_of(), id_of('a "b'), id_of("a" * 129), id_of(path="/health")}
    assert len(made) == 5
    assert all(re.fullmatch(r"[a-z0-9]{20}", each) for each in made)


def test_the_log_and_the_metrics_say_why_each_sandbox_stopped(
    start_server, spare_server, monkeypatch
):
    monkeypatch.setitem(spare_server.variables, "AIRLOCK_LOG_FORMAT", "json")
    earlier = spare_server.log.stat().st_size if spare_server.log.exists() else 0
    server = start_server(warm=0)

    def log():
        return [json.loads(line) for line in server.log.read_bytes()[earlier:].splitlines()]

    def story_of(sandbox):
        own = [each for each in log() if each.get("sandbox") == sandbox and "event" in each]
        return [f"{each['event']} {each['cause']}" for each in own]

    reply = server.api("POST", "/airlock/v1/sandboxes?token=hush", {}).expect(201)
    sandbox = reply.json["sandboxID"]
    server.pause(sandbox).expect(204)
    assert samples_of(server)['airlock_sandboxes{state="paused"}'] == 1
    server.resume(sandbox).expect(201)
    kill_the_vmm(server, sandbox)
    wait_for(lambda: "crashed vm_died" in story_of(sandbox))
    server.kill(sandbox)
    brief = server.create(timeout=1)
    wait_for(lambda: story_of(brief) == ["started request", "ended timeout"])
    server.api("GET", f"/sandboxes/{server.access['adminKey']}")

    story = [each for each in story_of(sandbox) if each != "resumed recovery"]
    assert story == [
        *("started request", "paused request", "resumed request"),
        *("crashed vm_died", "ended request"),
    ]
    (create,) = (each for each in log() if each.get("request_id") == reply.headers["X-Request-Id"])
    assert (create["method"], create["route"]) == ("POST", "/airlock/v1/sandboxes")
    assert (create["status"], create["sandbox"]) == (201, sandbox)
    assert create["duration_ms"] > 0
    assert all(each.keys() >= {"time", "level", "message"} for each in log())
    assert not any(secret in str(log()) for secret in ("hush", server.access["adminKey"]))

    def check_metrics():
        samples = samples_of(server)
        events = 'airlock_sandbox_events_total{{event="{}",cause="{}"}}'.format
        assert samples[events("started", "request")] == 2
        assert samples[events("ended", "timeout")] == samples[events("crashed", "vm_died")] == 1
        assert samples[events("paused", "idle")] == 0
        assert samples['airlock_step_duration_seconds_count{step="start"}'] == 2
        pause = 'method="POST",route="/sandboxes/{}/pause"'
        assert samples[f'airlock_http_requests_total{{{pause},code="204"}}'] == 1
        assert samples['airlock_sandboxes{state="running"}'] == 0

    eventually(check_metrics)
    promtool("check", "metrics", stdin=page_of(server))

    second = server.cli("serve", "--log-format", "json", "--listen", "127.0.0.1:0", expect=1)
    assert "already running" in json.loads(second.stderr)["message"]
    assert b"text or json" in server.cli("serve", "--log-format", "xml", expect=1).stderr
