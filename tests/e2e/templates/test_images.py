"""Templates from images: Debian from a private registry, and busybox from an archive."""

import json
import os
import subprocess

import pytest
from e2b import BuildException, Template, wait_for_port, wait_for_process, wait_for_url

from support import sdk
from support.builds import Build, run
from support.http import request
from support.images import LOGIN, Image, busybox, debian, tar_of
from support.waiting import eventually, patience

SERVE = "echo $RANDOM$RANDOM >/tmp/index.html; exec httpd -f -p 8000 -h /tmp"


def page_of(server, sandbox):
    host = f"8000-{sandbox}.airlock.localhost:{server.port}"
    return request("GET", server.url, headers={"Host": host}).expect(200).body


def create(server, template, **fields):
    return server.create(templateID=template, network={"allowPublicTraffic": True}, **fields)


def pool_bytes(server):
    subprocess.run(["sync", "-f", server.data / "pool"], check=True)
    usage = os.statvfs(server.data / "pool")
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize


def test_debian_keeps_its_settings_and_shares_its_blocks(works, registries, tmp_path):
    top = tar_of({"opt/bin/hello": "#!/bin/sh\necho hello $GREETED", "etc/.wh.issue": ""})
    settings = {
        "Env": ["PATH=/opt/bin:/usr/bin:/bin", "GREETED=you"],
        "User": "daemon",
        "WorkingDir": "/app",
    }
    registries["registry.test"].push("team/app", "1", Image([debian(), top], settings))
    registries["registry.test"].push("team/other", "1", Image([debian(), tar_of({"other": ""})]))
    (tmp_path / "notes.txt").write_text("copied")

    def build(name, image, password=LOGIN[1], steps=lambda template: template):
        log = []
        template = Template(file_context_path=tmp_path).from_image(image, LOGIN[0], password)
        Template.build(
            steps(template),
            name,
            memory_mb=256,
            on_build_logs=lambda line: log.append(line.message),
        )
        return log

    with pytest.raises(BuildException, match="refused the credentials"):
        build("app", "registry.test/team/app:1", "wrong")
    before = pool_bytes(works)
    build(
        "app",
        "registry.test/team/app:1",
        steps=lambda it: it.copy("notes.txt", "./").run_cmd("hello >said"),
    )
    first = pool_bytes(works) - before

    sandbox = sdk.create(template="app", envs={"GREETED": "me"})
    show = "hello; cat said notes.txt; echo; id -un; pwd; stat -c %U notes.txt"
    assert sdk.run(sandbox, f"{show}; ls /etc/issue ~user/.bashrc || true").stdout.splitlines() == [
        "hello me", "hello you", "copied", "daemon", "/app", "daemon", "/home/user/.bashrc",
    ]  # fmt: skip
    assert sandbox.get_info().name == "app"
    sandbox.kill()

    log = build("other", "registry.test/team/other:1")
    assert (
        log[next(at for at, line in enumerate(log) if line.startswith("layer 1 of")) + 1]
        == "cached"
    )
    disks = [str(each) for each in works.data.glob("pool/checkpoints/*/disk")]
    usage = subprocess.check_output(["btrfs", "filesystem", "du", "--raw", "-s", *disks], text=True)
    exclusive = [int(line.split()[1]) for line in usage.splitlines()[1:]]
    assert first > 80 << 20
    assert max(exclusive) < first / 4


@pytest.fixture(scope="module")
def web(works, tmp_path_factory):
    """From an archive of busybox alone, with a server running in it."""
    archive = Image([busybox()]).save(tmp_path_factory.mktemp("image") / "busybox.tar")
    checks = [
        wait_for_port(8000),
        wait_for_process("httpd"),
        wait_for_url("http://localhost:8000/"),
    ]
    ready = " && ".join(each.get_cmd() for each in checks)
    sizes = ["--memory", "256MiB", "--max-memory", "512MiB", "--disk", "1GiB"]
    works.cli(
        "template",
        "build",
        "web",
        "--image",
        archive,
        *sizes,
        "--start",
        SERVE,
        "--ready",
        ready,
        seconds=600,
    )
    return "web"


def test_busybox_gets_a_user_and_bash_and_its_server_is_already_running(works, web):
    first, second = create(works, web), create(works, web)
    assert page_of(works, first) == page_of(works, second)
    show = "id -un; pwd; echo ${BASH_VERSION:+bash}; df -m / | awk 'NR == 2 {print int($2 / 100)}'"
    assert works.output(first, show).split() == ["user", "/home/user", "bash", "9"]


def test_a_boot_from_the_disk_runs_the_start_command_again(works, web):
    (fork,) = works.api(
        "POST", f"/sandboxes/{create(works, web)}/fork", {"timeout": patience(600)}
    ).json
    sandbox = fork["sandbox"]["sandboxID"]
    before = page_of(works, sandbox)
    works.pause(sandbox, memory=False).expect(204)
    works.resume(sandbox).expect(201)
    assert eventually(lambda: page_of(works, sandbox)) != before


def test_another_size_gets_its_own_checkpoint_once(works, web):
    def create_sized(template, memory):
        body = {"templateID": template, "memoryMB": memory, "network": {"allowPublicTraffic": True}}
        return eventually(
            lambda: works.api("POST", "/airlock/v1/sandboxes", body).expect(201), 600
        ).json["sandboxID"]

    def memory_of(sandbox):
        return int(works.output(sandbox, "grep MemTotal /proc/meminfo").split()[1]) // 1024

    first, second = create_sized(web, 384), create_sized(web, 384)
    assert 256 < memory_of(first) <= 384
    assert page_of(works, first) == page_of(works, second) != page_of(works, create(works, web))
    refused = works.api("POST", "/v2/sandboxes", {"templateID": web, "memoryMB": 640}).expect(400)
    assert "from 256 to 512" in refused.json["message"]
    assert 1024 < memory_of(create_sized("base", 1280)) <= 1280


def test_rebuilding_or_deleting_harms_no_sandbox_and_a_pool_follows_demand(works, web):
    def listed():
        return {
            each["names"][0]: each
            for each in json.loads(works.cli("template", "ls", "--json").stdout)
        }

    def build(name, word):
        steps = [{"type": "USER", "args": ["user"]}, run(f"echo {word} >version")]
        return (
            Build.declare(works, name, diskSizeMB=2048)
            .start(fromTemplate=web, steps=steps)
            .succeed()
        )

    build("child:v1", "one")
    assert (
        "it has: v1"
        in works.api("POST", "/v2/sandboxes", {"templateID": "child"}).expect(404).json["message"]
    )
    works.cli("template", "tag", "child:v1", "default")
    warm = works.status()["warmVms"]
    old = create(works, "child")
    assert works.status()["warmVms"] == warm
    paused = create(works, "child")
    eventually(lambda: check_warm(works, warm + 1))
    hits = works.status()["poolHits"]
    assert page_of(works, create(works, "child")) == page_of(works, old)
    assert works.status()["poolHits"] == hits + 1
    assert works.output(old, "df -m / | awk 'NR == 2 {print int($2 / 100)}'") == "19\n"
    works.pause(paused).expect(204)

    build("child", "two")
    assert works.output(create(works, "child"), "cat version") == "two\n"
    heir = Build.declare(works, "child:heir")
    heir.start(fromTemplate="child", dockerfile=True, steps=[run("id -un; false")])
    assert heir.fail()["message"].endswith("\nuser")
    assert listed()["child"]["tags"] == ["default", "v1"]
    works.cli("template", "rm", "child")
    works.cli("template", "prune")
    assert "child" not in listed()
    works.api("POST", "/v2/sandboxes", {"templateID": "child:v1"}).expect(404)
    works.resume(paused).expect(201)
    assert works.output(old, "cat version") == works.output(paused, "cat version") == "one\n"
    works.clear()
    eventually(lambda: check_warm(works, warm))


def check_warm(server, count):
    assert server.status()["warmVms"] == count
