"""The gateway as a process: its jail, its cost, and its life beside the server's."""

import os
import re
import signal
import time
from pathlib import Path

from support import host
from support.lan import only
from support.waiting import eventually, in_background, patience, wait_for
from verify.origin import ECHO_PORT

FIRST_JAILED_UID = 0x70000000


def test_a_gateway_is_jailed_and_small_and_has_no_key_of_the_authority(server, make, a):
    sandbox = make(only("a.test"))
    assert server.audit(sandbox) == []
    vm = server.vm_of(sandbox)
    pid = server.gateway_of(vm)
    status = host.status_of(pid)
    assert status["Uid"].split() == status["Gid"].split() == [str(FIRST_JAILED_UID + pid)] * 4
    assert {int(value, 16) for name, value in status.items() if name.startswith("Cap")} == {0}
    assert (status["Seccomp"], status["NoNewPrivs"], status["Groups"]) == ("2", "1", "")
    assert os.listdir(f"/proc/{pid}/root") == []
    assert [file for file in host.open_files(pid) if str(server.data) in file] == [
        str(vm.folder / "names")
    ]
    for kind in ("mnt", "pid", "ipc", "uts"):
        others = {os.readlink(f"/proc/{each}/ns/{kind}") for each in (server.process.pid, vm.pid)}
        assert os.readlink(f"/proc/{pid}/ns/{kind}") not in others
    assert host.memory_mib(pid, "RssAnon") < 3

    assert server.output(sandbox, "curl -sS https://a.test") == "a.test END\n"
    key = (server.data / "state/ca.pem").read_bytes().splitlines()[2]
    with open(f"/proc/{pid}/mem", "rb") as memory:
        maps = Path(f"/proc/{pid}/maps").read_text()
        for start, end in re.findall(r"^(\w+)-(\w+) rw", maps, re.MULTILINE):
            memory.seek(int(start, 16))
            assert key not in memory.read(int(end, 16) - int(start, 16))


def test_a_gateway_that_is_killed_comes_back_with_its_rights_and_names(server, make, a, b):
    sandbox = make(only("a.test", "b.test"))
    address = server.output(sandbox, "getent hosts b.test").split()[0]
    vm = server.vm_of(sandbox)
    first = server.gateway_of(vm)
    os.kill(first, signal.SIGKILL)

    def serves():
        assert server.gateway_of(vm) != first
        assert server.output(sandbox, "curl -sS https://a.test") == "a.test END\n"

    eventually(serves)
    by_old_address = f"curl -sS --resolve b.test:443:{address} https://b.test"
    assert server.output(sandbox, by_old_address) == "b.test END\n"


def test_a_gateway_that_does_not_acknowledge_a_change_is_replaced(server, make, a):
    sandbox = make(only("a.test"))
    server.output(sandbox, "curl -sS http://a.test")
    stuck = server.gateway_of(server.vm_of(sandbox))
    os.kill(stuck, signal.SIGSTOP)
    server.api("PUT", f"/sandboxes/{sandbox}/network", only()).expect(204)
    assert stuck not in server.processes()

    def refuses():
        assert "does not allow" in server.output(sandbox, "curl -sS http://a.test")

    eventually(refuses)


def test_a_kill_waits_for_the_last_decisions_of_a_gateway_that_is_held_up(server, make):
    sandbox = make(only("a.test"))
    gateway = server.gateway_of(server.vm_of(sandbox))
    server.exec(sandbox, "curl -sS http://last.test")
    os.kill(gateway, signal.SIGSTOP)
    killed = in_background(server.kill, sandbox)
    wait_for(lambda: sandbox not in server.sandboxes())
    time.sleep(0.4)  # The stall.
    os.kill(gateway, signal.SIGCONT)
    killed.result(patience())
    wait_for(lambda: b"last.test" in server.cli("audit", "--sandbox", sandbox).stdout)


def test_a_change_cuts_only_the_http2_stream_that_it_revokes(server, make, web):
    sandbox = make(only("web.test"))
    script = """
const session = require("http2").connect("https://web.test");
const events = session.request({ ":path": "/events" }).on("error", () => {});
events.once("data", () => require("fs").writeFileSync("begun", ""));
const upload = session.request({ ":path": "/inspect", ":method": "PUT" });
upload.write("before");
events.on("close", () => upload.end("after"));
upload.on("data", (reply) => { console.log(JSON.parse(reply).size); session.close(); });
"""
    result = in_background(lambda: server.output(sandbox, "node -", stdin=script))
    wait_for(lambda: server.exec(sandbox, "test -e begun")["exitCode"] == 0)
    server.api("PUT", f"/sandboxes/{sandbox}/network", only("web.test/inspect")).expect(204)
    assert result.result(patience()) == "11\n"


def test_connections_outlive_the_server_and_a_later_change_cuts_them(start_server, hosts, a):
    server = start_server(hosts.settings(), warm=0)
    sandbox = server.create(network=only(f"a.test:443,{ECHO_PORT}"))
    ticking = f"while echo tick; do sleep 0.1; done >/dev/tcp/a.test/{ECHO_PORT}; touch cut"
    server.output(sandbox, f"(trap '' PIPE; {ticking}) &>/dev/null &")
    wait_for(lambda: a.got("tick"))
    gateway = server.gateway_of(server.vm_of(sandbox))

    server.end(signal.SIGKILL)
    a.forget()
    wait_for(lambda: a.got("tick"))
    server.start_again()
    assert server.gateway_of(server.vm_of(sandbox)) == gateway
    assert server.output(sandbox, "curl -sS https://a.test; ls") == "a.test END\n"
    server.api("PUT", f"/sandboxes/{sandbox}/network", only("a.test")).expect(204)
    wait_for(lambda: server.output(sandbox, "ls") == "cut\n")

    # One that dies while no server runs is made again, with the rights that were stored.
    server.end(signal.SIGKILL)
    os.kill(gateway, signal.SIGKILL)
    server.start_again()

    def serves():
        assert server.output(sandbox, "curl -sS https://a.test") == "a.test END\n"

    eventually(serves)
    server.assert_holds_only([sandbox])


def test_bandwidth_is_limited_each_way(start_server, hosts, web):
    server = start_server(hosts.settings('bandwidth = "1MiB"'), warm=0)
    sandbox = server.create(allow_internet_access=True)
    for request in ("'http://web.test/zeros?mib=3'", "-T file http://web.test/inspect"):
        began = time.monotonic()
        server.output(sandbox, f"truncate -s 3M file; curl -sSf -o /dev/null {request}")
        # No host is so slow that this fails.
        assert time.monotonic() - began > 2.5
