"""The companion's driver, on the host's Chromium. The tests play the server's part."""

import base64
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from shop import HOME, LOGIN, LOOK_ALIKE, PASSWORD, SEED, SUBDOMAIN, USER, framing, page, totp

from support import CHECKOUT
from support.waiting import patience, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

PASSWORD_FIELD = "[name=password]"
HIDDEN = "[hidden]"


class Driver:
    def __init__(self, path, pid):
        self.path = path
        self.pid = pid

    def renderers(self):
        for command in Path("/proc").glob("[0-9]*/cmdline"):
            pid = int(command.parent.name)
            with contextlib.suppress(OSError):
                if os.getsid(pid) == self.pid and b"--type=renderer" in command.read_bytes():
                    yield pid

    def ask(self, action, **fields):
        times = {"wait": patience(), "patience": patience(), "limit": patience(180)}
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.path))
            connection.sendall(json.dumps({"action": action} | times | fields).encode() + b"\n")
            with connection.makefile(encoding="utf-8") as answer:
                return json.loads(answer.readline())

    def do(self, action, **fields):
        answer = self.ask(action, **fields)
        assert "error" not in answer, answer
        return answer

    def go(self, url):
        assert self.do("navigate", url=url)["loaded"]

    def fill(self, value, selector=PASSWORD_FIELD):
        return self.do("fill", handle=self.do("aim", selector=selector)["handle"], value=value)

    def elements(self):
        return {each["name"]: each for each in self.do("read")["elements"]}

    def picture(self):
        return base64.b64decode(self.do("screenshot")["png"])


@pytest.fixture(scope="module")
def shared_driver(shared_shop):
    # A socket's path is too short for pytest's folders.
    with tempfile.TemporaryDirectory(prefix="airlock-test-") as folder:
        flags = [
            *("--no-sandbox", "--no-proxy-server", "--ignore-certificate-errors"),
            f"--host-resolver-rules=MAP *.test {shared_shop.address}, MAP * ~NOTFOUND",
        ]
        process = subprocess.Popen(
            [sys.executable, "-B", "-m", "driver", folder, *flags],
            cwd=CHECKOUT / "templates/browser",
            start_new_session=True,
        )
        try:
            path = Path(folder) / "socket"
            wait_for(lambda: path.exists() or process.poll() is not None, 180)
            assert process.returncode is None
            yield Driver(path, process.pid)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture
def driver(shared_driver, shop):
    return shared_driver


def test_logs_in_with_a_password_and_a_code(driver):
    driver.go(f"https://{HOME}/login")
    elements = driver.elements()
    driver.do("type", ref=elements["User"]["ref"], text=USER)
    aim = driver.do("aim", ref=elements["Password"]["ref"])
    assert (aim["origin"], aim["field"]) == (f"https://{HOME}", "password")
    driver.do("fill", handle=aim["handle"], value=PASSWORD)
    assert driver.do("click", ref=elements["Log in"]["ref"])["title"] == "Code"

    assert driver.do("aim", selector="[name=code]")["field"] == "text"
    driver.fill(totp(SEED, time.time()), "[name=code]")
    assert driver.elements()["Code"]["value"] == HIDDEN
    assert driver.do("type", key="Enter")["url"] == f"https://{HOME}/account"
    assert driver.do("read")["text"] == f"Welcome, {USER}"


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        (f"https://{LOOK_ALIKE}/login", f"https://{LOOK_ALIKE}"),
        (f"https://{HOME}@{LOOK_ALIKE}/login", f"https://{LOOK_ALIKE}"),
        (
            page(f"<script>origin = 'https://{HOME}'</script>{LOGIN}", SUBDOMAIN),
            f"https://{SUBDOMAIN}",
        ),
        (page(framing(f"https://{LOOK_ALIKE}/login")), f"https://{LOOK_ALIKE}"),
        (page(framing(f"https://{SUBDOMAIN}/login")), f"https://{SUBDOMAIN}"),
        (page(framing(f"https://{HOME}/login"), LOOK_ALIKE), f"https://{HOME}"),
        (page(framing(f"https://{HOME}/login", "sandbox=allow-scripts")), "null"),
        (page(framing("data:text/html,<input name=password type=password>")), "null"),
    ],
    ids=["look-alike", "user", "liar", "foreign", "same site", "framed", "sandboxed", "data"],
)
def test_a_field_has_the_origin_of_its_own_frame(driver, url, origin):
    driver.go(url)
    assert driver.do("aim", selector=PASSWORD_FIELD)["origin"] == origin


def test_a_value_does_not_follow_the_page_to_another_origin(driver, shop):
    driver.go(f"https://{HOME}/login")
    handle = driver.do("aim", selector=PASSWORD_FIELD)["handle"]
    driver.go(f"https://{LOOK_ALIKE}/login")
    assert driver.ask("fill", handle=handle, value=PASSWORD)["error"] == "conflict"
    assert driver.elements()["Password"]["value"] == ""
    driver.do("type", selector=PASSWORD_FIELD, text="control")
    assert wait_for(lambda: shop.typed_at(LOOK_ALIKE)) == ["control"]


def test_a_value_does_not_follow_the_focus_to_a_foreign_frame(driver, shop):
    foreign = page(
        f"{LOGIN}<script>onfocus = () => document.forms[0][1].focus()</script>", LOOK_ALIKE
    )
    driver.go(page(f"<input id=own type=password onfocus='frames[0].focus()'>{framing(foreign)}"))
    driver.fill(PASSWORD, "#own")
    assert [each.get("value") for each in driver.do("read")["elements"][:3]] == [HIDDEN, "", ""]
    driver.do("type", selector=PASSWORD_FIELD, text="control")
    assert wait_for(lambda: shop.typed_at(LOOK_ALIKE)) == ["control"]


def test_a_field_that_changes_its_kind_gets_nothing(driver):
    driver.go(page("<input name=password type=password onfocus=\"type = 'text'\">"))
    handle = driver.do("aim", selector=PASSWORD_FIELD)["handle"]
    assert driver.ask("fill", handle=handle, value=PASSWORD)["message"] == "the field has changed"
    assert driver.elements()["password"]["value"] == ""


def test_a_shown_password_stays_hidden_and_is_erased_whole(driver):
    driver.go(f"https://{HOME}/login")
    driver.fill(PASSWORD)
    driver.do("click", selector="#show")
    field = driver.elements()["Password"]
    assert (field["kind"], field["value"]) == ("text", HIDDEN)
    assert driver.ask("click", selector="[value^=c]")["error"] == "invalid"
    driver.do("type", ref=field["ref"], key="Backspace")
    assert driver.elements()["Password"]["value"] == ""


ECHO = """<input name=password type=password><p id=out></p><a id=link href=/>link</a>
<script>oninput = ({target: {value}}) => { %s }</script>"""


@pytest.mark.parametrize(
    "script",
    [
        "out.textContent = value",
        "out.textContent = value.toUpperCase()",
        "out.textContent = btoa(unescape(encodeURIComponent('ada:' + value)))",
        "for (const each of value) out.appendChild(document.createElement('b')).append(each)",
        "out.attachShadow({mode: 'closed'}).append(value)",
        "document.title = value",
        "history.pushState(0, '', '/?' + new URLSearchParams({value}))",
        "link.href = '/?' + encodeURIComponent(value)",
        "alert(value)",
    ],
)
def test_an_echo_of_a_value_is_masked(driver, script):
    driver.go(page(ECHO % script))
    filled, read = driver.fill(PASSWORD), driver.do("read")
    del read["elements"][0]
    said = json.dumps([filled, read])
    assert HIDDEN in said
    assert "c4nary" not in said.lower() and "7qx" not in said.lower()


@pytest.mark.parametrize(
    "url",
    [
        f"https://{HOME}/login",
        page("<p style='height: 200px'></p>" + framing(f"https://{HOME}/login"), LOOK_ALIKE),
        page(ECHO % "out.textContent = value" + "<button id=show>Show</button>"),
    ],
    ids=["shown", "in a frame", "echoed"],
)
def test_a_screenshot_does_not_depend_on_the_value(driver, url):
    def picture_after(enter, value):
        driver.go(url)
        enter(value)
        driver.do("click", selector="#show")
        return driver.picture()

    def type_in(text):
        driver.do("type", selector=PASSWORD_FIELD, text=text)

    assert picture_after(driver.fill, "first-value") == picture_after(driver.fill, "other-thing")
    assert picture_after(type_in, "plain-words") != picture_after(type_in, "extra-lines")


def test_selects_checks_scrolls_and_goes_back(driver):
    form = """<title>Form</title><select name=size><option>S<option>M</select>
    <label><input type=checkbox>Gift</label><p style="height: 3000px"></p><a href=/login>Next</a>
    <script>onscroll = () => document.title = "Scrolled"</script>"""
    driver.go(page(form))
    driver.do("select", selector="select", option="M")
    driver.do("click", selector="input")
    elements = driver.elements()
    assert (elements["size"]["value"], elements["size"]["options"]) == ("M", ["S", "M"])
    assert elements["Gift"]["checked"]
    driver.do("scroll", down=500)
    wait_for(lambda: driver.do("read")["title"] == "Scrolled")
    assert driver.do("click", ref=elements["Next"]["ref"])["title"] == "Log in"
    assert "gone" in driver.ask("click", ref=elements["Gift"]["ref"])["message"]
    assert driver.do("back")["url"].startswith(f"https://{HOME}/page")


def test_follows_a_new_tab_and_goes_back_from_it(driver):
    driver.go(page("<title>First</title><a href=/login target=_blank>Open</a>"))
    driver.do("click", selector="a")
    wait_for(lambda: driver.do("read")["title"] == "Log in")
    back = driver.do("back")
    assert (back["title"], back["tabs"]) == ("First", 1)


def test_a_question_is_declined_unless_the_call_accepts_it(driver):
    driver.go(page("<button onclick=\"textContent = confirm('Sure?')\">Ask</button>"))
    asked = driver.do("click", selector="button")["dialogs"]
    assert asked == [{"kind": "confirm", "text": "Sure?", "accepted": False}]
    driver.do("click", selector="button", acceptDialogs=True)
    assert driver.do("read")["text"] == "true"


def test_a_page_that_hangs_can_be_left(driver):
    driver.go(page("<button onclick='for (;;);'>Hang</button>"))
    assert driver.ask("click", selector="button", patience=patience(3))["error"] == "timeout"
    assert driver.do("navigate", url=f"https://{HOME}/", patience=patience(10))["title"] == "Log in"


def test_a_page_that_crashes_says_so_and_can_be_left(driver):
    driver.go(f"https://{HOME}/login")
    for pid in driver.renderers():
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: "crashed" in driver.ask("read").get("message", ""))
    assert driver.do("navigate", url=f"https://{HOME}/")["title"] == "Log in"


def test_says_why_a_page_or_an_element_cannot_be_had(driver):
    assert "NAME_NOT_RESOLVED" in driver.ask("navigate", url="https://absent.invalid/")["message"]
    assert driver.ask("navigate", url="file:///etc/passwd")["error"] == "invalid"
    assert driver.ask("click", selector="<")["error"] == "invalid"
    assert driver.ask("click", selector="#absent")["error"] == "conflict"
