"""The MCP server, through the official SDK's client."""

import base64
import json
import os
import re
import threading

import pytest
from mcp import MCPError

from support.http import request
from support.lan import only
from support.mcp_client import connect, text_of
from support.waiting import patience, wait_for

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 200).decode()
EXAMPLES = {"string": "x", "integer": 1}
PING = {"jsonrpc": "2.0", "id": 7, "method": "ping"}


@pytest.fixture(scope="module")
def model(server):
    with connect(server) as model:
        yield model


@pytest.fixture(scope="module")
def box(model):
    return model.create()


@pytest.fixture(scope="module")
def origins(hosts):
    return hosts.add_mock("granted.test"), hosts.add_mock("withheld.test")


@pytest.fixture
def token(server):
    value = f"sk-{os.urandom(12).hex()}"
    server.cli("secret", "set", "MCP_TOKEN", "--host", "granted.test", stdin=value.encode())
    yield value
    server.cli("secret", "rm", "MCP_TOKEN")


def refusals_of_every_tool(model, sandbox):
    """Calls each tool that takes a sandbox, so that a new one cannot be forgotten."""
    refusals = set()
    for tool in model.tools():
        schema = tool.input_schema
        if "sandbox" not in schema["properties"]:
            assert tool.name in ("create_sandbox", "list_sandboxes")
            continue
        given = {name: EXAMPLES[schema["properties"][name]["type"]] for name in schema["required"]}
        given |= {"sandbox": sandbox} | ({"action": "read"} if tool.name == "browser" else {})
        refusals.add(model.refusal(tool.name, **given))
    return refusals


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_model_runs_forks_and_rolls_back(server, transport):
    with connect(server, transport, label=transport) as model:
        first = model.create()
        pid = model.run(first, "echo one >note; sleep 9999 &>/dev/null & echo $!").strip()
        saved = model.data("checkpoint", sandbox=first)["checkpoint"]
        model.run(first, f"echo two >note; kill {pid}")

        (second,) = model.fork(first)
        assert model.run(second, "cat note; echo three >note") == "two\n"
        assert model.text("read_file", sandbox=first, path="note") == "two\n"
        assert model.listed() == {first, second}

        undo = model.data("rollback", sandbox=first, checkpoint=saved)["undo"]
        assert model.run(first, f"cat note /proc/{pid}/comm") == "one\nsleep\n"
        listed = model.data("list_checkpoints", sandbox=first)["checkpoints"]
        assert {saved, undo} <= {each["checkpoint"] for each in listed}

        model.result("delete_sandbox", sandbox=second)
        assert model.listed() == {first}
        assert second not in server.sandboxes()


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_clients_with_and_without_a_handshake_are_served(server, box, transport, mode, version):
    with connect(server, transport, mode) as model:
        assert model.client.protocol_version == version
        assert "no network" in model.client.instructions
        assert len(model.tools()) == 15
        assert model.run(box, "cat", stdin="naïve ☃\n") == "naïve ☃\n"
        with pytest.raises(MCPError, match="no tool set_network"):
            model.call("set_network", sandbox=box)


def test_a_failure_is_a_result_that_the_model_can_read(model, box):
    def fails(command, **more):
        return model.refusal("run_command", sandbox=box, command=command, **more)

    script = r"printf '\e[31mred\e[0m \e]0;t\a \xff\n'; echo why >&2; exit 3"
    assert fails(script) == "[stdout]\nred ␛]0;t␇ \ufffd\n[stderr]\nwhy\n[exit code 3]"
    assert fails("sleep 9999", timeout=1) == "[killed at its timeout of 1 s]"
    assert "timeout must be" in fails("true", timeout=601)
    assert "/absent" in fails("true", cwd="/absent")
    assert "command is required" in model.refusal("run_command", sandbox=box)


def test_long_output_is_cut_and_says_so(server, model, box):
    whole = "".join(f"{number}\n" for number in range(1, 300_001))
    text = model.text("run_command", sandbox=box, command="seq 300000; echo last >&2")
    cut = r"\[stdout\]\n(.*)\[output cut: (\d+) of (\d+) bytes are left out here\]\n(.*)\[stderr"
    start, missing, total, end = re.match(cut, text, re.DOTALL).groups()
    assert (whole.startswith(start), whole.endswith(f"\n{end}")) == (True, True)
    assert len(start) + int(missing) + len(end) == int(total) == len(whole)
    assert text.endswith("[stderr]\nlast\n[exit code 0]")
    assert 19_000 < len(text) < 20_200

    with connect(server, "stdio", max_output=1000) as terse:
        assert len(terse.run(box, "seq 1000")) < 1100
        assert "output cut" in terse.text("list_files", sandbox=box, path="/usr/bin")


def test_a_long_file_is_read_in_parts_that_add_up(model, box):
    content = "☃é" * 9000 + "\r\n\tend"
    model.result("write_file", sandbox=box, path="deep/long.txt", content=content)
    parts, offset = [], 0
    while offset is not None:
        part, *note = model.result(
            "read_file", sandbox=box, path="deep/long.txt", offset=offset
        ).content
        parts.append(part.text)
        offset = int(re.search(r"output cut.* offset (\d+)", note[0].text)[1]) if note else None
    assert (len(parts), "".join(parts) == content) == (3, True)


def test_files_are_edited_listed_and_looked_at(model, box):
    at = {"sandbox": box, "path": "files/a b.sh"}
    model.result("write_file", **at, content="echo 1\necho 22\n")
    model.run(box, "chmod +x files/*; head -c9 /dev/zero >files/zeros")
    assert "more than once" in model.refusal("edit_file", **at, old_text="echo", new_text="")
    assert "not in the file" in model.refusal("edit_file", **at, old_text="3", new_text="")
    model.result("edit_file", **at, old_text="22", new_text="two")
    assert model.run(box, "'files/a b.sh'") == "1\ntwo\n"
    assert model.text("list_files", sandbox=box, path="files").splitlines() == [
        "/home/user/files/a b.sh (16 bytes)",
        "/home/user/files/zeros (9 bytes)",
    ]
    assert "not text" in model.refusal("read_file", sandbox=box, path="files/zeros")
    assert "absent" in model.refusal("read_file", sandbox=box, path="absent")

    model.result("write_file", sandbox=box, path="picture", content=PNG, base64=True)
    (image,) = model.result("read_file", sandbox=box, path="picture").content
    assert (image.mime_type, image.data == PNG) == ("image/png", True)


@pytest.mark.parametrize(
    ("language", "code"),
    [("python", "print(6 * 7)"), ("javascript", "console.log(6 * 7)"), ("bash", "cat\necho 42")],
)
def test_code_runs_without_the_code_interpreter(model, box, language, code):
    text = model.text("run_code", sandbox=box, code=code, language=language, timeout=600)
    assert text.startswith("[stdout]\n42\n[exit code 0]")
    assert "variables are not kept" in text


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_cancelled_call_ends_its_command(server, model, box, transport):
    def is_running():
        return server.exec(box, "pgrep -x -f 'sleep 4242'")["exitCode"] == 0

    with connect(server, transport) as other:
        call = other.start("run_command", sandbox=box, command="sleep 4242", timeout=600)
        wait_for(is_running)
        assert other.run(box, "echo meanwhile") == "meanwhile\n"
        call.cancel()
        wait_for(lambda: not is_running())


def test_a_long_call_reports_progress(server, box):
    heard = threading.Event()

    async def on_progress(*_):
        heard.set()

    with connect(server, "stdio") as model:
        command = "until [ -e go ]; do sleep 0.5; done; echo went"
        call = model.start("run_command", on_progress, sandbox=box, command=command, timeout=600)
        assert heard.wait(patience())
        model.result("write_file", sandbox=box, path="go", content="")
        assert "went" in text_of(call.result())


def test_a_preview_is_private_unless_the_user_says_otherwise(server, model, box):
    def visit(sandbox):
        return request("GET", server.url, headers={"Host": f"8000-{sandbox}.airlock.localhost"})

    assert "nothing listens" in model.refusal("preview", sandbox=box, port=8000)
    model.run(box, "mkdir www; echo hello >www/index.html; python -m http.server -d www &>log &")
    wait_for(lambda: not model.call("preview", sandbox=box, port=8000).is_error)
    text = model.text("preview", sandbox=box, port=8000)
    assert f"airlock port-forward {box} 8000" in text
    assert re.search(r"status 200\nContent-Type: text/html\s+hello", text)
    assert "path must" in model.refusal(
        "preview", sandbox=box, port=8000, path="/ HTTP/1.1\r\nA: b"
    )
    assert visit(box).status == 403

    with connect(server, "stdio", public_previews=True) as open_to_all:
        shown = open_to_all.create()
        assert b"port is not open" in visit(shown).expect(502).body
        assert "public previews" in model.refusal("preview", sandbox=shown, port=8000)


def test_there_is_no_network_unless_the_user_gives_one(model, box, origins):
    granted, _ = origins
    granted.forget()
    status = model.run(box, "curl -so /dev/null -w '%{http_code}' http://granted.test/")
    assert (status, granted.requests) == ("403\n", 0)
    assert "no network" in model.refusal("browser", sandbox=box, action="read")


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_model_has_what_it_was_given_and_no_more(server, model, origins, token, transport):
    granted, withheld = origins
    script = "curl -so /dev/null -w '%{http_code} ' https://granted.test/ -o /dev/null "
    script += "https://withheld.test/; echo $MCP_TOKEN"
    with connect(server, transport, allow="granted.test", secret="MCP_TOKEN") as trusted:
        parent = trusted.create()
        (child,) = trusted.fork(parent)
        granted.forget()
        assert trusted.run(child, script) == "200 403 airlock-secret-mcp_token\n"
        assert (granted.got(f"Bearer {token}"), withheld.requests) == (True, 0)

        # The same label and key, and fewer rights.
        (refusal,) = refusals_of_every_tool(model, parent)
        assert "has the network rule granted.test" in refusal
        with connect(server, allow="granted.test") as without_the_secret:
            (refusal,) = refusals_of_every_tool(without_the_secret, child)
            assert "has the secret MCP_TOKEN" in refusal
        assert {parent, child} <= server.sandboxes()


def test_no_argument_widens_a_sandbox(server, model, box):
    before = server.sandboxes()
    for name, value in [
        ("network", only("granted.test")),
        ("allow", "granted.test"),
        ("allow_internet_access", True),
        ("secrets", ["MCP_TOKEN"]),
        ("metadata", {"airlock.mcp": "other"}),
    ]:
        assert f"no argument {name}" in model.refusal("create_sandbox", **{name: value})
        assert f"no argument {name}" in model.refusal("fork", sandbox=box, **{name: value})
    assert "has allowed: base" in model.refusal("create_sandbox", template="docker")
    assert server.sandboxes() == before


def test_a_sandbox_is_out_of_reach_for_as_long_as_it_has_more(server, model, box, token):
    network = f"/sandboxes/{box}/network"
    closed = {"allow_internet_access": False}
    header = {"granted.test": [{"transform": {"headers": {"X-Key": "${e2b.secrets.MCP_TOKEN}"}}}]}
    for policy, excess in [({}, "the internet"), (closed | {"rules": header}, "header rules")]:
        server.api("PUT", network, policy).expect(204)
        (refusal,) = refusals_of_every_tool(model, box)
        assert excess in refusal
    server.api("PUT", network, closed).expect(204)

    server.cli("secret", "set", "OWN", "--sandbox", box, "--host", "granted.test", stdin=b"value")
    assert "secrets of its own" in model.refusal("list_files", sandbox=box)
    server.cli("secret", "rm", "OWN", "--sandbox", box)
    assert model.run(box, "echo back") == "back\n"


def test_only_sandboxes_with_the_label_exist_for_a_model(server, model, box):
    others = server.create()
    try:
        (refusal,) = refusals_of_every_tool(model, others)
        assert refusal == model.refusal("list_files", sandbox="absent").replace("absent", others)
        assert others not in model.listed()
        saved = server.checkpoint(others)
        assert saved in model.refusal("rollback", sandbox=box, checkpoint=saved)
    finally:
        server.kill(others)
    with connect(server, label="another") as another:
        assert another.listed() == set()
        assert "there is no sandbox" in another.refusal("list_files", sandbox=box)


def test_a_paused_sandbox_wakes_and_only_running_ones_count_against_the_limit(server):
    with connect(server, label="few", max_sandboxes=1) as model:
        first = model.create()
        assert "may run 1 sandboxes" in model.refusal("create_sandbox")
        assert "may run 1 sandboxes" in model.refusal("fork", sandbox=first)
        detail = server.api("GET", f"/sandboxes/{first}").json
        assert detail["lifecycle"] == {"onTimeout": "pause", "autoResume": True}

        server.api("POST", f"/sandboxes/{first}/timeout", {"timeout": 1}).expect(204)
        wait_for(lambda: server.state(first)["state"] == "paused")
        model.result("delete_sandbox", sandbox=model.create())
        assert model.run(first, "echo awake") == "awake\n"
        assert server.api("GET", f"/sandboxes/{first}").json["endAt"] > detail["endAt"]


def test_the_endpoint_takes_a_projects_key_and_no_web_page(server):
    def post(query="", body=PING, **headers):
        return request("POST", f"{server.url}/mcp{query}", body, headers)

    key = {"Authorization": f"bearer {server.access['apiKey']}"}
    assert post(**key).expect(200).json == {"jsonrpc": "2.0", "id": 7, "result": {}}
    assert post().expect(401).headers["WWW-Authenticate"] == "Bearer"
    post(Authorization="Bearer wrong").expect(401)
    post(Authorization=f"Bearer {server.access['adminKey']}").expect(403)
    post(Origin="http://8000-a.airlock.localhost", **key).expect(403)
    server.api("GET", "/mcp").expect(405)
    post(body={"jsonrpc": "2.0", "method": "notifications/initialized"}, **key).expect(202)
    assert post(body=b"{", **key).expect(400).json["error"]["code"] == -32700
    assert "alow is not an option" in post("?alow=a.test", **key).json["error"]["message"]


def test_stdio_answers_each_line_and_says_why_it_cannot(server, tmp_path):
    def replies(*flags, lines=(PING,)):
        stdin = "\r\n".join(each if isinstance(each, str) else json.dumps(each) for each in lines)
        printed = server.cli("mcp", *flags, stdin=stdin.encode()).stdout
        return [json.loads(line) for line in printed.splitlines()]

    broken, huge, pong = replies(lines=["{", "", "x" * (17 << 20), PING])
    assert (broken["error"]["code"], pong["result"]) == (-32700, {})
    assert "over 16" in huge["error"]["message"]
    assert "no server is running" in replies("--data-dir", tmp_path)[0]["error"]["message"]
    assert "max-output" in replies("--max-output", "5")[0]["error"]["message"]
