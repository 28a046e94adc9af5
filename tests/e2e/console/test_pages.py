"""The console, in the host's Chromium."""

import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from support.builds import Build
from support.lan import only
from support.waiting import patience, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

# It has no slash, so that it can be a file's name.
MARKUP = "<img src=x class=planted onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=patience() * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), timeout=patience(180) * 1000
        )


def new_context(browser):
    context = browser.new_context()
    context.set_default_timeout(patience() * 1000)
    return context


def new_link(server, *options):
    """On the previews' own site, which is the worst place for the console to be."""
    link = server.cli("console", *options).stdout.decode().strip()
    assert link.startswith(f"{server.url}/console#")
    return link.replace("127.0.0.1", "api.airlock.localhost")


@pytest.fixture(scope="module")
def signed_in(browser, server):
    with new_context(browser) as context:
        page = context.new_page()
        page.goto(new_link(server))
        expect(page.get_by_role("heading", name="Sandboxes")).to_be_visible()
        yield page


@pytest.fixture
def page(signed_in):
    """No test may end with a script's error, a breach of the policy or a call to another host."""
    faults = []
    home = urlsplit(signed_in.url).netloc

    def on_message(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    listeners = {
        "console": on_message,
        "pageerror": lambda error: faults.append(error.stack),
        "dialog": lambda dialog: faults.append(dialog) or dialog.dismiss(),
        "request": lambda call: urlsplit(call.url).netloc == home or faults.append(call.url),
    }
    for event, listener in listeners.items():
        signed_in.on(event, listener)
    yield signed_in
    go(signed_in, "nodes")
    for event, listener in listeners.items():
        signed_in.remove_listener(event, listener)
    assert faults == []


@pytest.fixture(scope="module")
def own(server):
    """A sandbox with no network, which these tests may pause and roll back."""
    sandbox = server.create(metadata={"note": MARKUP})
    yield sandbox
    server.kill(sandbox)


def go(page, place):
    page.goto(f"{page.url.split('#')[0]}#/{place}")


def click(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    click(page.get_by_role("dialog"), name)
    expect(page.get_by_role("dialog")).to_have_count(0)


def screen_of(page):
    return page.frame_locator("iframe").locator(".xterm-rows")


def run_in_terminal(page, command):
    expect(screen_of(page)).to_contain_text("$")
    page.locator("iframe").click()
    page.keyboard.insert_text(command)
    page.keyboard.press("Enter")


def test_a_link_signs_in_once_and_signing_out_ends_the_session(browser, server):
    link = new_link(server)
    with new_context(browser) as context:
        page = context.new_page()
        page.goto(link.split("#")[0])
        expect(page.get_by_text("sudo airlock console")).to_be_visible()
        page.goto(link)
        expect(page.get_by_role("heading", name="Sandboxes")).to_be_visible()
        assert "link=" not in page.url and context.cookies() == []
        token = page.evaluate("localStorage.getItem('airlock-session')")
        server.api("GET", "/v2/sandboxes", key=token).expect(200)

        page.reload()
        click(page, "Sign out")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        server.api("GET", "/v2/sandboxes", key=token).expect(401)
        page.goto(link)
        expect(page.get_by_role("alert")).to_contain_text("has been used")


def test_another_projects_link_does_not_take_over_unasked(page, server):
    server.admin("POST", "/projects", {"name": "strangers"}).expect(201)
    page.goto(new_link(server, "--project", "strangers"))
    expect(page.get_by_role("dialog")).to_contain_text("This link is for strangers")
    confirm(page, "Cancel")
    expect(page.get_by_title("Project")).to_have_text("default")
    server.admin("DELETE", "/projects/strangers").expect(204)


def test_a_new_sandbox_reaches_only_what_was_typed(page, server):
    go(page, "sandboxes")
    click(page, "New sandbox")
    page.get_by_label("Allowed hosts").fill("a.test\n\n b.test\n")
    confirm(page, "Create")
    made = page.url.rsplit("/", 1)[1]
    network = server.api("GET", f"/sandboxes/{made}").expect(200).json["network"]
    assert network == only("a.test", "b.test", allowPublicTraffic=False)
    server.kill(made)
    expect(page.get_by_role("alert")).to_contain_text(made)


def test_a_sandbox_is_listed_and_plotted(page, own):
    go(page, "sandboxes")
    row = page.get_by_role("row").filter(has_text=own)
    expect(row).to_contain_text(re.compile(r"running.*\d%.*\d MiB"))
    expect(row).to_contain_text(MARKUP)
    row.get_by_role("link").click()
    memory = page.get_by_role("figure", name="Memory")
    expect(memory).to_contain_text(re.compile(r"\d MiB"))
    line = memory.locator("polyline").last
    expect(line).not_to_have_attribute("points", line.get_attribute("points"))


def test_a_command_runs_in_the_terminal_and_is_rolled_back(page, server, own):
    server.output(own, "echo before >state")
    go(page, f"sandboxes/{own}/checkpoints")
    click(page, "Take checkpoint")
    taken = page.get_by_role("listitem").filter(has_text="Asked for")
    expect(taken).to_have_count(1)

    page.get_by_role("link", name="Terminal").click()
    run_in_terminal(page, "echo after >state; echo $((6 * 7)) żółć")
    expect(screen_of(page)).to_contain_text("42 żółć")
    assert server.output(own, "cat state") == "after\n"

    page.get_by_role("link", name="Checkpoints").click()
    click(taken, "Roll back")
    confirm(page, "Roll back")
    assert server.output(own, "cat state") == "before\n"
    expect(page.get_by_role("listitem").filter(has_text="Before a rollback")).to_be_visible()

    click(page.get_by_role("listitem").filter(has_text="Before a rollback"), "Fork")
    page.get_by_role("status").get_by_role("link").click()
    expect(page).not_to_have_url(re.compile(own))
    child = page.url.rsplit("/", 1)[1]
    assert server.output(child, "cat state") == "after\n"
    click(page, "Delete")
    confirm(page, "Delete")
    assert child not in server.sandboxes()


def test_a_shell_follows_the_window_and_ends_when_its_page_is_left(page, server, own):
    go(page, f"sandboxes/{own}/terminal")
    run_in_terminal(page, "echo $$ >shell; echo ready$?")
    expect(screen_of(page)).to_contain_text("ready0")
    shell = f"/proc/{server.output(own, 'cat shell').strip()}"
    before = server.output(own, f"stty size <{shell}/fd/0")
    page.set_viewport_size({"width": 900, "height": 720})
    wait_for(lambda: server.output(own, f"stty size <{shell}/fd/0") != before)
    go(page, "sandboxes")
    wait_for(lambda: server.exec(own, f"test -e {shell}")["exitCode"] == 1)


def test_what_a_guest_wrote_stays_text(page, server, own):
    def expect_as_text(element):
        expect(element).to_contain_text(MARKUP)
        for frame in page.frames:
            assert frame.locator(".planted").count() == 0

    server.output(own, 'mkdir odd; echo "$M" | tee "odd/$M" odd/a\u202eb', env={"M": MARKUP})
    server.api("POST", f"/airlock/v1/sandboxes/{own}/exec", {"argv": ["echo", MARKUP]}).expect(200)
    go(page, f"sandboxes/{own}/overview")
    expect_as_text(page.get_by_role("region", name="Events"))

    page.get_by_role("link", name="Files").click()
    click(page, "odd/")
    expect_as_text(page.get_by_role("table"))
    expect(page.get_by_role("table")).to_contain_text("a\\u{202e}b")
    click(page, MARKUP)
    expect_as_text(page.get_by_role("region", name="Contents"))

    page.get_by_role("link", name="Terminal").click()
    run_in_terminal(page, r"cat odd/a*; printf '\e]0;owned\a'; echo ready$?")
    expect(screen_of(page)).to_contain_text("ready0")
    expect_as_text(screen_of(page))
    assert page.title() == f"{own} · Airlock"
    assert page.frames[1].evaluate("origin") == "null"


def test_a_file_goes_in_and_comes_out_whole(page, server, own):
    contents = bytes(range(256)) * 64
    go(page, f"sandboxes/{own}/files")
    with page.expect_file_chooser() as chooser:
        click(page, "Upload")
    chooser.value.set_files({"name": "a+b & c.bin", "mimeType": "text/html", "buffer": contents})
    click(page, "a+b & c.bin")
    expect(page.get_by_text("This is not a text file.")).to_be_visible()
    assert server.output(own, "wc -c <'a+b & c.bin'") == "16384\n"
    with page.expect_download() as download:
        click(page, "Download")
    assert download.value.path().read_bytes() == contents


def test_a_refused_host_is_one_click_from_being_allowed(page, server, hosts, own):
    hosts.add_mock("wanted.test")
    rules = {"kept.test": [{"transform": {"headers": {"X-Team": "a"}}}]}
    server.api("PUT", f"/sandboxes/{own}/network", only("kept.test", rules=rules)).expect(204)
    fetch = "curl -so /dev/null -w %{http_code} 'http://wanted.test/<b>'"
    assert server.output(own, fetch) == "403"
    go(page, f"sandboxes/{own}/network")
    page.get_by_role("button", name="Allow wanted.test").first.click()
    expect(page.get_by_text("allowed since").first).to_be_visible()
    assert server.output(own, fetch) == "200"
    network = server.api("GET", f"/sandboxes/{own}").json["network"]
    assert (network["allowOut"], network["rules"]) == (["kept.test", "wanted.test"], rules)
    go(page, "egress")
    expect(page.get_by_role("row").filter(has_text=own).first).to_contain_text("allowed")


def test_the_log_offers_no_rule_that_a_sandbox_has_or_can_no_longer_get(page, server):
    sandbox = server.create()
    server.output(sandbox, "curl -s http://first.test http://second.test")
    go(page, "egress")
    rows = page.get_by_role("row").filter(has_text=sandbox)
    rows.get_by_role("button", name="Allow first.test").first.click()
    expect(rows.get_by_text("allowed since").first).to_be_visible()
    page.mouse.move(0, 0)
    page.reload()
    expect(rows.get_by_role("button", name="Allow second.test").first).to_be_visible()
    expect(rows.get_by_role("button", name="Allow first.test")).to_have_count(0)
    server.kill(sandbox)
    page.reload()
    expect(rows.first).to_contain_text("the sandbox has ended")
    expect(rows.get_by_role("button")).to_have_count(0)


def test_the_terminal_and_the_files_start_in_the_workspace(page, server, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/mine.txt").touch()
    state = {"XDG_STATE_HOME": str(tmp_path)}
    made = server.cli("create", "--workspace", tmp_path / "project", env=state)
    sandbox = made.stdout.decode().strip()
    go(page, f"sandboxes/{sandbox}/files")
    expect(page.get_by_role("table")).to_contain_text("mine.txt")
    page.get_by_role("link", name="Terminal").click()
    expect(screen_of(page)).to_contain_text(":/workspace$")
    go(page, "nodes")
    server.kill(sandbox)


def test_the_servers_own_url_leads_to_the_console(browser, server):
    with new_context(browser) as context:
        page = context.new_page()
        page.goto(server.url)
        expect(page.get_by_text("sudo airlock console")).to_be_visible()


def test_looking_at_a_paused_sandbox_does_not_wake_it(page, server):
    sandbox = server.create(autoPause=True, autoResume={"enabled": True}, timeout=patience(600))
    go(page, f"sandboxes/{sandbox}/terminal")
    expect(screen_of(page)).to_contain_text("$")
    click(page, "Pause")
    expect(page.get_by_role("heading", level=1)).to_contain_text("paused")
    page.get_by_role("link", name="Files").click()
    expect(page.get_by_text("The sandbox is not running.").last).to_be_visible()
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("region", name="Events")).to_contain_text("paused")
    state = server.state(sandbox)
    assert (state["state"], state["wakesOnAccess"]) == ("paused", True)
    assert "resuming" not in server.events(sandbox)
    server.kill(sandbox)


def test_a_credential_is_set_and_never_shown(page, server):
    go(page, "credentials")
    click(page, "New credential")
    page.get_by_label("Name").fill("FROM_CONSOLE")
    page.get_by_label("Value", exact=True).fill("swordfish")
    page.get_by_label("Hosts").fill("*.com")
    click(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("anybody can rent")
    page.get_by_label("Hosts").fill("api.test\n")
    confirm(page, "Save")
    row = page.get_by_role("row").filter(has_text="FROM_CONSOLE").filter(has_text="api.test")
    expect(row).to_be_visible()
    expect(page.get_by_text("console of administrator").first).to_be_visible()
    click(row, "New value")
    page.get_by_label("Value", exact=True).fill("swordfish again")
    confirm(page, "Save")
    assert server.api("GET", "/airlock/v1/secrets/FROM_CONSOLE").expect(200).json["version"] == 2
    assert "swordfish" not in page.content()
    click(row, "Delete")
    confirm(page, "Delete")
    server.api("GET", "/airlock/v1/secrets/FROM_CONSOLE").expect(404)


def test_a_builds_log_and_the_nodes_are_shown(page, server):
    build = Build.declare(server, "for-console").start(fromTemplate="absent")
    reason = build.fail()
    go(page, "templates")
    page.get_by_role("link", name="for-console").click()
    expect(page.get_by_role("alert")).to_contain_text(reason["message"])
    expect(page.get_by_role("region", name="Build log")).to_contain_text(build.log()[0])
    go(page, "nodes")
    expect(page.get_by_role("main")).to_contain_text(server.status()["isolation"])
    nodes = server.admin("GET", "/nodes").expect(200).json
    expect(page.locator("tbody tr")).to_have_count(len(nodes))
    server.api("DELETE", "/templates/for-console").expect(204)


def test_a_preview_on_the_same_site_gets_nothing_of_the_session(page, server, sandbox, folder):
    console = page.url.split("#")[0]
    sandbox.files.write(f"{folder}/index.html", "<title>guest</title>")
    serving = sandbox.commands.run("python3 -m http.server 8431", cwd=folder, background=True)
    listens = "curl -sf -o /dev/null 127.0.0.1:8431"
    wait_for(lambda: server.exec(sandbox.sandbox_id, listens)["exitCode"] == 0)
    with page.context.new_page() as guest:
        asked = guest.goto(f"http://{sandbox.get_host(8431)}/").request
        assert guest.title() == "guest" and "cookie" not in asked.all_headers()
        assert guest.evaluate("localStorage.length") == 0

        url = console.replace("/console", "/airlock/v1/sandboxes")
        post = "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'})"
        with guest.expect_response(url) as answered:
            guest.evaluate(post, url)
        assert answered.value.status == 401

        embed = """src => new Promise((onload) => {
            document.body.append(Object.assign(document.createElement("iframe"), {src, onload}));
        }).then(() => {})"""
        for each in (console, f"{console}/terminal/frame.html"):
            guest.evaluate(embed, each)
            assert guest.frames[-1].evaluate("location.protocol") == "chrome-error:"
    serving.kill()
