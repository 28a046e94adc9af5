"""The browser through the API, in its own VM."""

import time

import pytest
from shop import CANARY, HOME, LOOK_ALIKE, PASSWORD, SEED, SUBDOMAIN, UNLISTED, USER, framing, page

from support.lan import only
from support.mcp_client import connect
from support.waiting import patience, wait_for
from verify.search import file_blocks, found_in, memory_blocks

pytestmark = pytest.mark.soak

PASSWORD_FIELD = "[name=password]"
TOKEN = "t0ken5c81b3e0"
SECRETS = {
    "shop-password": {"value": PASSWORD, "kind": "password"},
    "shop-code": {"value": SEED, "kind": "totp"},
    "shop-token": {"value": TOKEN},
}
NETWORK = only(HOME, LOOK_ALIKE, SUBDOMAIN)


class Browser:
    def __init__(self, server, sandbox):
        self.server = server
        self.sandbox = sandbox
        self.path = f"/airlock/v1/sandboxes/{sandbox}/browser"
        self.since = time.time()

    def ask(self, action, **fields):
        return self.server.api("POST", f"{self.path}/{action}", fields, busy=patience(600))

    def do(self, action, **fields):
        return self.ask(action, **fields).expect(200).json

    def go(self, url):
        assert self.do("navigate", url=url, timeout=300)["loaded"]

    def fill(self, secret, selector=PASSWORD_FIELD):
        return self.ask("fill", selector=selector, secret=secret)

    def start(self):
        def is_prepared():
            reply = self.ask("read")
            if reply.status == 503:
                assert reply.json["error_code"] == "template_preparing"
            return reply.status != 503 and reply.expect(200)

        wait_for(is_prepared, 900)

    def companions(self):
        listed = {None, *self.server.sandboxes()}
        return [vm for vm in map(self.server.vm, self.server.vm_ids()) if vm.sandbox not in listed]

    def fills(self):
        """Oldest first."""
        log = self.server.api("GET", f"/airlock/v1/secret-audit?sandbox={self.sandbox}")
        return [
            (each["secret"], each.get("host"), each.get("reason"))
            for each in log.expect(200).json[::-1]
            if each["action"] == "fill"
        ]

    def written_files(self):
        """Since the sandbox was made. The pool's files are read where it is mounted."""
        files = (each for each in self.server.folder.rglob("*") if each.name != "pool.img")
        return [each for each in files if each.is_file() and each.stat().st_mtime >= self.since]


@pytest.fixture(scope="module")
def shared_browser(server):
    for name, secret in SECRETS.items():
        server.api("PUT", f"/airlock/v1/secrets/{name}", secret | {"hosts": [HOME]}).expect(200)
    sandbox = server.create(network=NETWORK, secrets=list(SECRETS))
    yield Browser(server, sandbox)
    server.api("DELETE", f"/sandboxes/{sandbox}")
    for name in SECRETS:
        server.api("DELETE", f"/airlock/v1/secrets/{name}")


@pytest.fixture
def browser(shared_browser, shop):
    shared_browser.start()
    return shared_browser


def test_logs_in_with_a_password_and_a_code_that_it_cannot_read(browser, shop):
    browser.go(f"https://{HOME}/login")
    refs = {each["name"]: each["ref"] for each in browser.do("read")["elements"]}
    browser.do("type", ref=refs["User"], text=USER)
    browser.do("fill", ref=refs["Password"], secret="shop-password")
    browser.do("click", ref=refs["Show password"])
    assert [each.get("value") for each in browser.do("read")["elements"][:2]] == [USER, "[hidden]"]
    picture = browser.ask("screenshot").expect(200)
    assert (picture.headers["Content-Type"], picture.body[1:4]) == ("image/png", b"PNG")

    assert browser.do("click", ref=refs["Log in"])["title"] == "Code"
    browser.fill("shop-code", "[name=code]").expect(200)
    assert browser.do("type", key="Enter")["url"] == f"https://{HOME}/account"
    assert browser.do("read")["text"] == f"Welcome, {USER}"
    assert browser.fills()[-2:] == [("shop-password", HOME, None), ("shop-code", HOME, None)]


@pytest.mark.parametrize(
    ("url", "host"),
    [
        (f"https://{LOOK_ALIKE}/login", LOOK_ALIKE),
        (page(framing(f"https://{LOOK_ALIKE}/login")), LOOK_ALIKE),
        (page(framing(f"https://{SUBDOMAIN}/login")), SUBDOMAIN),
    ],
    ids=["look-alike", "foreign frame", "frame of a subdomain"],
)
def test_another_origin_gets_nothing(browser, shop, url, host):
    browser.go(url)
    assert host in browser.fill("shop-password").expect(403).json["message"]
    assert browser.fills()[-1] == ("shop-password", host, "secret-host")
    browser.do("type", selector=PASSWORD_FIELD, text="control")
    assert wait_for(lambda: shop.typed_at(host)) == ["control"]


def test_only_a_password_goes_in_and_only_to_a_password_field(browser):
    browser.go(f"https://{HOME}/login")
    browser.fill("shop-password", "[name=user]").expect(403)
    browser.fill("shop-token").expect(403)
    assert [reason for _, _, reason in browser.fills()[-2:]] == ["secret-field", "secret-kind"]
    browser.fill("absent").expect(404)
    assert [each["value"] for each in browser.do("read")["elements"][:2]] == ["", ""]


def test_has_the_sandboxs_policy_as_it_changes_but_not_its_headers(server, browser, shop):
    def hosts_reached():
        return {host for host, *_ in shop.requests}

    browser.go(f"https://{UNLISTED}/login")
    assert "does not allow" in browser.do("read")["text"]
    assert UNLISTED not in hosts_reached()

    rules = {HOME: [{"transform": {"headers": {"X-Rule": "set"}}}]}
    network = f"/sandboxes/{browser.sandbox}/network"
    server.api("PUT", network, only(HOME, UNLISTED, rules=rules)).expect(204)
    try:
        browser.go(f"https://{UNLISTED}/login")
        assert UNLISTED in hosts_reached()
        browser.go(f"https://{HOME}/by-browser")
        server.output(browser.sandbox, f"curl -fsS https://{HOME}/by-sandbox")
    finally:
        server.api("PUT", network, NETWORK).expect(204)
    got = {path: (head["Authorization"], head["X-Rule"]) for _, path, head, _ in shop.requests}
    assert got["/by-browser"] == (None, None)
    assert got["/by-sandbox"] == (f"Bearer {TOKEN}", "set")


def test_the_companion_is_not_listed_and_cannot_be_named(server, browser):
    (companion,) = browser.companions()
    name = companion.sandbox
    for method, path, body in [
        ("GET", f"/sandboxes/{name}", None),
        ("GET", f"/v2/sandboxes/{name}/logs", None),
        ("POST", f"/v2/sandboxes/{name}/connect", {}),
        ("POST", f"/sandboxes/{name}/pause", {}),
        ("POST", f"/sandboxes/{name}/fork", {}),
        ("POST", f"/sandboxes/{name}/snapshots", {}),
        ("PUT", f"/sandboxes/{name}/network", {}),
        ("POST", f"/airlock/v1/sandboxes/{name}/exec", {"command": "true"}),
        ("POST", f"/airlock/v1/sandboxes/{name}/checkpoints", {}),
        ("POST", f"/airlock/v1/sandboxes/{name}/browser/read", {}),
        ("DELETE", f"/sandboxes/{name}", None),
    ]:
        assert server.api(method, path, body).status == 404, path
    assert browser.companions() == [companion]


def test_refuses_by_name_what_it_does_not_do(browser):
    assert "evaluate" in browser.ask("evaluate").expect(400).json["message"]
    assert "url" in browser.ask("navigate", url="file:///etc/passwd").expect(400).json["message"]
    assert "value" in browser.ask("fill", ref="e1", value="a").expect(400).json["message"]
    assert "no visible element" in browser.ask("click", selector="#no").expect(409).json["message"]


def test_a_pause_ends_the_companion_and_stores_no_value(server, browser):
    planted = "pl4nted0b7d52a9"
    server.output(browser.sandbox, f"echo {planted} >planted; sync")
    browser.go(f"https://{HOME}/login")
    browser.fill("shop-password").expect(200)
    (companion,) = browser.companions()
    assert found_in(memory_blocks(companion.pid), CANARY)
    assert not found_in(file_blocks(companion.folder), CANARY)

    server.pause(browser.sandbox).expect(204)
    wait_for(lambda: companion.id not in server.vm_ids() and not companion.folder.exists())
    assert found_in(file_blocks(*browser.written_files()), CANARY, SEED, planted) == {planted}

    assert server.resume(browser.sandbox).status in (200, 201)
    browser.go(f"https://{HOME}/account")
    assert browser.do("read")["text"] == "Who are you?"


def test_a_close_ends_the_companion_and_may_be_repeated(server, browser):
    (companion,) = browser.companions()
    for _ in range(2):
        server.api("DELETE", browser.path).expect(204)
    wait_for(lambda: companion.id not in server.vm_ids())
    assert server.state(browser.sandbox)["state"] == "running"


def test_a_model_logs_in_without_seeing_the_password(server, shop):
    secret = SECRETS["shop-password"] | {"hosts": [HOME]}
    server.api("PUT", "/airlock/v1/secrets/models-password", secret)
    with connect(server, "stdio", allow=HOME, secret="models-password", max_output=1000) as model:
        box = model.create()
        Browser(server, box).start()

        def do(action, **fields):
            return model.text("browser", sandbox=box, action=action, **fields)

        do("navigate", url=f"https://{HOME}/login", timeout=300)
        do("type", selector="[name=user]", text=USER)
        do("fill", selector=PASSWORD_FIELD, secret="models-password")
        do("click", selector="#show")
        text = do("read")
        assert ("[hidden]" in text, CANARY in text) == (True, False)
        (image,) = model.result("browser", sandbox=box, action="screenshot").content
        assert image.mime_type == "image/png"

        do("navigate", url=page("word " * 300 + "last"), timeout=300)
        for offset in range(0, 5000, 900):
            text = do("read", offset=offset)
            if "call again with offset" not in text:
                break
        assert (offset > 0, text.split()[-1]) == (True, "last")
    server.api("DELETE", "/airlock/v1/secrets/models-password")
