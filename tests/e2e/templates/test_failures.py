"""Builds that go wrong, and what a build may reach."""

import gzip
import signal
import tarfile

from support.builds import Build, run
from support.http import request
from support.images import tar_of
from support.lan import SERVER
from support.waiting import eventually, wait_for


def start(server, name, *steps, **recipe):
    return Build.declare(server, name).start(fromImage="busybox", steps=list(steps), **recipe)


def test_a_failed_step_is_named_with_its_output_and_steps_are_behind_the_gateway(works, hosts):
    allowed, denied = hosts.add_mock("allowed.test"), hosts.add_mock("denied.test")
    works.cli("project", "ceiling", "default", "--allow", "allowed.test")
    try:
        fetch = "printf '\\033[31mfetching\\033[0m\\n'; wget -q -O /dev/null http://{}.test/".format
        reason = start(
            works, "broken", run(fetch("allowed")), run(fetch("denied") + " || exit 7")
        ).fail()
    finally:
        works.admin("PUT", "/projects/default/ceiling", {}).expect(204)
    assert reason["step"] == "2"
    headline, *output = reason["message"].splitlines()
    assert "step 2 (RUN printf" in headline
    assert headline.endswith("exit status 7")
    assert output[0] == "fetching"
    assert (allowed.requests, denied.requests) == (1, 0)
    works.api("POST", "/v2/sandboxes", {"templateID": "broken"}).expect(404)


def test_the_servers_own_public_address_is_no_registry(works):
    build = Build.declare(works, "inward").start(fromImage=f"{SERVER}:5000/app")
    assert "one of the server's own" in build.fail()["message"]


def test_the_start_and_ready_commands_are_enforced(works):
    never = start(
        works, "never", startCmd="sleep 999", readyCmd="echo not yet; false", readyTimeout=10
    )
    dies = start(works, "dies", startCmd="echo no such port >&2; exit 3", readyCmd="false")
    assert never.fail()["step"] == dies.fail()["step"] == "finalize"
    assert "did not succeed within 10 s: exit status 1\nnot yet" in never.fail()["message"]
    assert "the start command failed: exit status 3\nno such port" in dies.fail()["message"]


def test_archives_that_escape_or_swell_are_refused(works):
    huge = tarfile.TarInfo("zeros")
    huge.size = 7 << 30
    swelling = Build.declare(works, "swells", diskSizeMB=512)
    swelling.start(
        fromArchive={"layers": [swelling.upload(gzip.compress(huge.tobuf() + bytes(64 << 20)))]}
    )
    escaping = Build.declare(works, "escapes")
    copy = {
        "type": "COPY",
        "args": [".", "/to"],
        "filesHash": escaping.upload(tar_of({"../etc/passwd": ""})),
    }
    escaping.start(fromImage="busybox", steps=[copy])
    assert "the archive swells past the" in swelling.fail()["message"]
    assert "points outside the archive's root" in escaping.fail()["message"]


def test_a_template_that_is_not_built_hides_no_built_in_one(works):
    Build.declare(works, "default/docker")
    assert works.api("GET", "/v2/templates/docker").expect(200).json["builtIn"]
    works.api("DELETE", "/templates/default%2Fdocker").expect(204)


def test_an_upload_url_is_good_for_one_name(works):
    url = works.api("GET", "/templates/base/files/one").expect(201).json["url"]
    for other in (url.replace("/one?", "/two?"), url.split("?")[0], url[:-1] + "x"):
        request("PUT", other, b"x").expect(403)
    request("PUT", url, headers={"Content-Length": str(17 << 30)}).expect(413)
    assert not works.api("GET", "/templates/base/files/one").json["present"]


def test_builds_queue_and_neither_a_delete_nor_a_crash_leaves_their_vms(works):
    def check_vms(count):
        assert works.status()["sandboxes"] == count

    first, second, third = (
        start(works, f"slow{n}", run(f"echo begun; sleep 999{n}")) for n in range(3)
    )
    wait_for(lambda: "begun" in first.log() and "begun" in second.log(), seconds=300)
    assert third.log() == ["waiting for other builds"]
    assert works.sandboxes() == set()
    works.api("DELETE", "/templates/slow0").expect(204)
    wait_for(lambda: len(third.log()) > 1)

    works.end(signal.SIGKILL)
    works.start_again()
    for each in (second, third):
        assert "the server was stopped during the build" in each.fail()["message"]
    eventually(lambda: check_vms(0))
