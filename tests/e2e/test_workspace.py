"""A local folder in a sandbox: --workspace, diff and apply."""

import json
import os
import re
import shutil
import stat
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support.crashes import await_crashes, kill_the_vmm
from support.http import request
from support.mcp_client import connect
from support.server import AIRLOCK
from support.waiting import patience

LINES = "".join(f"line {number}\n" for number in range(1, 31))


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            (folder / name).symlink_to(content)
        else:
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def tree(folder):
    """Files as text, and links as paths."""
    return {
        str(path.relative_to(folder)): (
            path.readlink() if path.is_symlink() else path.read_bytes().decode("latin-1")
        )
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


class Desk:
    """A user with a home and a folder, and the sandbox that has a copy of it."""

    def __init__(self, server, top):
        self.server, self.top, self.id = server, top, None
        self.folder = top / "my project"
        self.folder.mkdir()
        self.env = dict.fromkeys(["XDG_STATE_HOME", "XDG_CONFIG_HOME", "SUDO_UID"], "")
        self.env["HOME"] = str(top / "home")

    def cli(self, *arguments, env=None, **options):
        return self.server.cli(*arguments, env=self.env | (env or {}), **options)

    def git(self, *arguments, folder=None, **options):
        command = ["git", "-C", folder or self.folder, *arguments]
        return subprocess.check_output(command, env=os.environ | self.env, **options)

    def open(self, files, *flags):
        fill(self.folder, files)
        self.id = self.cli("create", "--workspace", self.folder, *flags).stdout.decode().strip()

    def guest(self, script, sandbox=None):
        return self.cli("exec", sandbox or self.id, "--", "bash", "-ec", script).stdout.decode()

    def diff(self, *paths, **options):
        return json.loads(self.cli("diff", self.id, "--json", *paths, **options).stdout)

    def changes(self, *paths):
        return {each["path"]: each["change"] for each in self.diff(*paths)["changes"]}

    def apply(self, *words, **options):
        return self.cli("apply", self.id, *words, **options)


@pytest.fixture
def desk(server, tmp_path):
    before = server.sandboxes()
    yield Desk(server, tmp_path)
    for each in server.sandboxes() - before:
        server.kill(each)


def test_run_works_on_a_copy_and_apply_brings_the_changes_back(desk):
    files = {
        "long.txt": LINES,
        "windows.txt": "a\r\nb\r\n",
        "no end": "x",
        "old/gone.txt": "bye\n",
        "run.sh": "#!/bin/sh\n",
        "twin/a": "aaa\n",
        "twin/b": "bbb\n",
        "becomes-folder": "file\n",
        "becomes-file/inner": "inner\n",
        "link": Path("long.txt"),
        "~/naïve ☃": "kept\n",
    }
    fill(desk.folder, files | {"empty/.keep": ""})
    (desk.folder / "empty/.keep").unlink()
    (desk.folder / "long.txt").chmod(0o600)
    script = """
        test -d empty; test -O long.txt; pwd
        sed -i 's/line 2$/second/; /line 20/d' long.txt; sed -i s/b/c/ windows.txt
        printf y >>'no end'; rm -r old becomes-*; chmod +x run.sh; mv twin/b twin/a
        mkdir -p new/deep becomes-folder; echo hi >new/deep/file; : >becomes-folder/empty
        echo now >becomes-file; ln -sf run.sh link; exit 4"""
    ran = desk.cli("run", "--workspace", desk.folder, "--", "bash", "-ec", script, expect=4)
    desk.id = re.search(r"airlock diff (\w+)", ran.stderr.decode())[1]
    assert (ran.stdout, tree(desk.folder) == tree(fill(desk.top / "as-it-was", files))) == (
        b"/workspace\n",
        True,
    )

    patch = desk.cli("diff", desk.id).stdout
    assert b"@@ -1,5 +1,5 @@\n line 1\n-line 2\n+second\n line 3\n" in patch
    desk.git("apply", input=patch, folder=desk.top / "as-it-was")
    summary = desk.cli("diff", desk.id, "--summary").stdout.splitlines()
    assert {b"deleted  old/gone.txt", b"modified twin/a", b"added    new/deep/file"} < set(summary)

    assert sorted(desk.apply().stdout.splitlines()) == sorted(summary)
    desk.cli("cp", f"{desk.id}:/workspace", desk.top / "guests")
    assert tree(desk.folder) == tree(desk.top / "guests") == tree(desk.top / "as-it-was")
    modes = [stat.S_IMODE((desk.folder / name).stat().st_mode) for name in ("long.txt", "run.sh")]
    assert modes == [0o600, 0o755]
    assert ((desk.folder / "old").exists(), (desk.folder / "empty").exists()) == (False, True)
    assert desk.cli("diff", desk.id).stdout == b""

    desk.guest(r"echo again >>new/deep/file; printf 'a\0b' >binary")
    assert b"Binary files /dev/null and b/binary differ" in desk.cli("diff", desk.id).stdout
    desk.apply()
    assert [tree(desk.folder)[name] for name in ("new/deep/file", "binary")] == [
        "hi\nagain\n",
        "a\0b",
    ]


def test_what_git_ignores_stays_out_and_does_not_come_back(desk):
    rules = (
        "# a comment\n*.log\n!keep.log\n/top\nbuild/\n!build/back\ndoc/*.txt\n**/cache/**\na/**/z\n"
        "\\#hash\n\\!bang\nspace\\ \ntrailing  \n[x-y]?.tmp\nonly/*\n!only/this\n"
    )
    names = """a.log keep.log sub/b.log sub/keep.log top sub/top build/back sub/build/o other/build
        doc/a.txt doc/deep/a.txt sub/doc/a.txt cache/x sub/cache/deep/x other/cache a/z a/b/c/z a/bz
        #hash !bang space trailing x1.tmp z1.tmp only/this only/that sub/own sub/deep/own own
        sub/back.log .env private from-above sub/anchored anchored"""
    desk.folder = (
        fill(desk.top / "repository", {".gitignore": "from-above\n/inner/anchored"}) / "inner"
    )
    fill(desk.top / "home", {".gitconfig": "[core]\nexcludesFile = ~/mine", "mine": ".env"})
    desk.git("init", "-q", folder=desk.folder.parent)
    fill(desk.folder.parent, {".git/info/exclude": "private"})
    files = dict.fromkeys([*names.split(), "space "], "x")
    desk.open(files | {".gitignore": rules, "sub/.gitignore": "/own\r\n!back.log\r\n"})

    wanted = set(desk.git("ls-files", "-z", "--others", "--exclude-standard").decode().split("\0"))
    assert set(desk.guest(r"find . -type f -printf '%P\0'").split("\0")) == wanted
    assert {"keep.log", "sub/back.log"} < wanted
    assert not {".env", "private", "from-above"} & wanted
    assert desk.changes() == {}

    desk.guest("""printf '!*\nmodules/\nown\n' >.gitignore; mkdir modules
        touch new.log .env modules/x new; echo changed >own""")
    assert desk.changes() == {".gitignore": "modified", "new": "added", "own": "modified"}


def test_under_sudo_the_rules_are_those_of_whoever_typed_it(desk, server):
    home = fill(desk.top / "typist", {".gitconfig": "[core]\nexcludesFile=~/mine", "mine": ".env"})
    fill(desk.top, {"passwd": f"typist:x:4321:4321::{home}:/bin/sh\n"})
    fill(desk.folder, {".env": "secret", "code": "x"})
    script = 'mount --bind passwd /etc/passwd; exec "$0" run --workspace "$1" -- ls -A'
    listed = subprocess.check_output(
        ["unshare", "--mount", "sh", "-ec", script, AIRLOCK, desk.folder],
        cwd=desk.top,
        env=server.local_environment() | desk.env | {"SUDO_UID": "4321"},
        stdin=subprocess.DEVNULL,
        timeout=patience(120),
    )
    assert listed == b"code\n"


def test_a_folder_with_the_records_in_it_is_refused(desk):
    """They say where `apply` writes, so a guest must get at neither them nor the way to them."""
    for name in ("elsewhere", "my project/state"):
        (desk.top / name).mkdir()
    fill(desk.top, {"my project/out": desk.top / "elsewhere", "in": desk.folder / "state"})
    for env in (
        {"HOME": str(desk.folder)},
        {"XDG_STATE_HOME": str(desk.folder / "out")},
        {"XDG_STATE_HOME": str(desk.top / "in")},
    ):
        refused = desk.cli("create", "--workspace", desk.folder, env=env, expect=1)
        assert b"holds the records" in refused.stderr


def test_a_file_that_has_changed_meanwhile_is_left_alone(desk):
    names = ["edited", "deleted-here", "deleted-there", "same", "only-here", "only-there"]
    desk.open(dict.fromkeys(names, "old\n"))
    desk.guest("echo new | tee edited deleted-here same only-there added; rm deleted-there")
    mine = dict.fromkeys(["edited", "deleted-there", "only-here", "added"], "own\n")
    fill(desk.folder, mine | {"same": "new\n"})
    (desk.folder / "deleted-here").unlink()

    conflicts = {"edited", "deleted-here", "deleted-there", "added"}
    assert {each["path"] for each in desk.diff()["changes"] if each["conflict"]} == conflicts
    applied = desk.apply(expect=1)
    assert applied.stdout == b"modified only-there\n"
    left = re.findall(r"did not apply (.*): it has changed here too", applied.stderr.decode())
    assert set(left) == conflicts
    assert tree(desk.folder) == mine | {"same": "new\n", "only-there": "new\n"}


def test_apply_can_be_held_to_what_was_shown_or_to_some_paths(desk):
    desk.open({"a/x": "old\n", "b/x": "old\n"})
    os.chown(desk.folder / "a", 1234, 1234)
    desk.guest("mkdir a/new; echo new | tee a/x a/new/x b/x")
    shown = re.search(r"--exactly (\w+)", desk.cli("diff", desk.id).stderr.decode())[1]
    desk.guest("echo bad >b/x")
    assert b"no longer those" in desk.apply("--exactly", shown, expect=1).stderr
    assert tree(desk.folder) == {"a/x": "old\n", "b/x": "old\n"}

    assert b"c is not in the workspace" in desk.apply("c", expect=1).stderr
    assert b"../a is not in" in desk.apply("../a", expect=1).stderr
    desk.apply(desk.folder / "a", "--exactly", desk.diff("./a/")["fingerprint"])
    assert tree(desk.folder) == {"a/x": "new\n", "a/new/x": "new\n", "b/x": "old\n"}
    assert {path.stat().st_uid for path in desk.folder.glob("a/new/**/*")} == {1234}
    assert desk.changes() == {"b/x": "modified"}


def test_nothing_of_a_hostile_guests_lands_in_git_or_outside(desk):
    outside = fill(desk.top / "outside", {"file": "safe\n"})
    desk.git("init", "-q")
    desk.git("init", "-q", "--bare", "data")
    desk.open({"out": outside, "to-file": outside / "file", "sub/a": "a\n", "swapped/a": "a\n"})
    shutil.rmtree(desk.folder / "swapped")
    fill(desk.folder, {"swapped": outside, "later": outside, "to-git": Path(".git")})
    before = tree(desk.top)
    desk.guest(r"""
        test ! -e .git -a ! -e data
        for git in .git .GIT sub/.git sub/.Git. 'sub/.git ' GIT~1 '.git::$INDEX_ALLOCATION' \
            $'.g\xe2\x80\x8cit' 'a\.git' data later to-git swapped; do
          mkdir -p "$git/hooks"; echo evil | tee "$git/config" "$git/hooks/pre-commit"
        done
        mkdir module bare; echo 'gitdir: ../bare' >module/.git; echo 'ref: refs/heads/a' >bare/HEAD
        ln -s /etc absolute; ln -s ../outside up; ln -s ../../outside sub/up
        ln -s .git/hooks hooks; ln -s sub/top/../outside chained
        ln -s $'bad\xff' garbled; mkfifo fifo; touch $'bad\xff' $'title\e]0;x\a' $'two\nlines'

        rm out to-file; mkdir out; echo mine | tee out/file to-file
        ln -s .. sub/top; printf 'a\e[2J\rb\xc2\x9b\xe2\x80\xae\n' >text; chmod 6777 text""")

    outputs = [desk.cli("diff", desk.id, *flags) for flags in ([], ["--summary"], ["--json"])]
    assert rb"+a\x1b[2J\x0db\xc2\x9b\xe2\x80\xae" in outputs[0].stdout
    outputs.append(desk.apply(expect=1))
    for each in outputs:
        assert not re.search("[\0-\b\v-\x1f\x7f-\x9f\u202e]", (each.stdout + each.stderr).decode())
    for said in [
        ".GIT: it is Git's",
        "up: it is a link that may",
        "later is in the way",
        "garbled: it is a link to a name",
    ]:
        assert said in outputs[-1].stderr.decode()

    after = tree(desk.top)
    changed = {name for name in before | after if before.get(name) != after.get(name)}
    assert {
        name.removeprefix("my project/") for name in changed if not name.startswith("home/")
    } == {*("out", "out/file", "to-file", "sub/top", "text")}
    assert (desk.folder / "text").stat().st_mode & 0o7002 == 0


def test_a_link_that_cannot_be_copied_is_named(desk):
    desk.open({"sub/a": "a\n"})
    desk.guest(r"ln -s $'bad\xff' sub/garbled")
    refused = desk.cli("cp", f"{desk.id}:/workspace", desk.top / "copy", expect=1)
    assert b"the link /workspace/sub/garbled is not UTF-8" in refused.stderr


def test_a_listing_that_lies_writes_nothing(desk, server):
    """A guest's daemon can say anything. Here a proxy says it, as no real folder has such names."""
    lies = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
                body += self.rfile.read(size + 2)[:-2]
            del self.headers["Transfer-Encoding"]
            reply = request(self.command, server.url + self.path, body, dict(self.headers))
            if self.path.endswith("/ListDir") and json.loads(body)["path"] == "/workspace/":
                reply.body = json.dumps({"entries": reply.json["entries"] + lies}).encode()
            self.send_response(reply.status)
            self.end_headers()
            self.wfile.write(reply.body)

        do_POST = do_GET

    desk.open({"sub/a": "a\n"})
    desk.guest("echo evil | sudo tee /escaped sub/a")
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_port}"
        env = {"E2B_API_URL": url, "E2B_API_KEY": server.access["apiKey"]}
        lies[:] = [{"name": "sub", "type": "FILE_TYPE_FILE"}]
        assert b"lists sub twice" in desk.apply(env=env, expect=1).stderr
        lies[:] = [{"name": "huge", "type": "FILE_TYPE_FILE", "size": str(1 << 63)}]
        assert b"over 4" in desk.apply(env=env, expect=1).stderr

        names = ["..", ".", "", "../escaped", "/escaped", "sub/../../escaped", "sub/a", "a\0b"]
        kinds = ["FILE_TYPE_FILE", "FILE_TYPE_DIRECTORY"]
        lies[:] = [{"name": name, "type": kind} for name in names for kind in kinds]
        assert desk.apply(env=env).stderr.count(b"skipped") == len(lies)
        proxy.shutdown()
    assert {name for name in tree(desk.top) if not name.startswith("home/")} == {"my project/sub/a"}


def test_a_model_works_on_forks_and_the_user_takes_one(desk, server):
    desk.open({"answer": "0\n"}, "--mcp", "lent")
    with connect(server, label="lent") as model:
        assert model.data("list_sandboxes")["sandboxes"][0]["workspace"] == "/workspace"
        (fork,) = model.fork(desk.id)
        model.result("edit_file", sandbox=fork, path="answer", old_text="0", new_text="42")
        model.run(desk.id, "echo 41 >answer")
        desk.cli("apply", fork)
    assert b"changed here too" in desk.apply(expect=1).stderr
    assert tree(desk.folder) == {"answer": "42\n"}

    elsewhere = {"HOME": str(desk.top / "another")}
    assert b"as the user" in desk.apply(env=elsewhere, expect=1).stderr
    desk.guest("sudo rm -r /workspace")
    assert b"/workspace" in desk.apply(expect=1).stderr
    assert tree(desk.folder) == {"answer": "42\n"}


def test_a_new_file_that_is_private_stays_so(desk):
    fill(desk.folder, {"old": "0\n", "mine": "0\n"})
    (desk.folder / "old").chmod(0o640)
    (desk.folder / "mine").chmod(0o600)
    desk.open({})
    desk.guest("umask 077; echo k >key; rm old; echo 1 >old; mv mine moved")
    desk.apply()
    modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in desk.folder.iterdir()}
    assert modes == {"key": 0o600, "old": 0o640, "moved": 0o600}


def test_an_edit_that_is_copied_in_and_applied_is_no_conflict(desk):
    desk.open({"notes": "0\n"})
    fill(desk.folder, {"notes": "mine\n"})
    desk.cli("cp", desk.folder / "notes", f"{desk.id}:/workspace/")
    desk.apply("notes")
    desk.guest("echo more >>notes")
    desk.apply()
    assert tree(desk.folder) == {"notes": "mine\nmore\n"}


def test_a_fork_starts_from_what_had_been_applied_when_it_was_made(desk):
    desk.open({"edited": "0\n", "reverted": "0\n", "later": "0\n"})
    desk.guest("echo 1 | tee edited reverted scratch")
    desk.apply()
    fork = desk.cli("fork", desk.id).stdout.decode().strip()
    desk.guest("echo 1 >later")
    desk.apply("/workspace/later")

    desk.id = fork
    assert desk.changes() == {}
    for lie in ("echo -n ../x >$mark", "seq 99999 >$mark", "rm $mark; mkdir $mark"):
        liar = desk.cli("fork", fork).stdout.decode().strip()
        desk.guest(f"sudo mark=/var/lib/airlock/last-apply sh -c '{lie}'", liar)
        assert desk.cli("diff", liar).stdout == b""
        desk.server.kill(liar)
    desk.guest("echo 2 >edited; echo 0 >reverted; rm scratch")
    desk.apply()
    assert tree(desk.folder) == {"edited": "2\n", "reverted": "0\n", "later": "1\n"}


def test_a_fork_cannot_turn_a_conflict_that_was_shown_into_a_change(desk):
    desk.open({"a": "0\n"})
    desk.guest("echo 1 >a")
    desk.apply()
    desk.id = desk.cli("fork", desk.id).stdout.decode().strip()
    fill(desk.folder, {"a": "0\n"})
    desk.guest("echo 2 >a")
    shown = desk.diff()
    assert shown["changes"][0]["conflict"]
    desk.guest("sudo rm /var/lib/airlock/last-apply")
    assert b"no longer" in desk.apply("--exactly", shown["fingerprint"], expect=1).stderr
    assert tree(desk.folder) == {"a": "0\n"}


def test_an_apply_with_nothing_to_do_still_tells_the_forks(desk):
    desk.open({"a": "0\n"})
    desk.guest("echo 1 >a")
    checkpoint = desk.server.checkpoint(desk.id)
    desk.apply()
    desk.server.roll_back(desk.id, checkpoint).expect(200)
    assert b"nothing to apply" in desk.apply().stderr
    desk.id = desk.cli("fork", desk.id).stdout.decode().strip()
    desk.guest("echo 2 >a")
    desk.apply()
    assert tree(desk.folder) == {"a": "2\n"}


@pytest.mark.heavy
def test_what_a_crash_takes_from_the_guest_is_never_applied(desk, server):
    def crash(number):
        kill_the_vmm(server, desk.id)
        await_crashes(server, desk.id, number)

    desk.open({"old": "0\n"})
    crash(1)
    assert desk.changes() == {}
    desk.guest("echo 1 >>old; echo precious >new")
    desk.apply()
    crash(2)
    assert desk.guest("cat old new") == "0\n1\nprecious\n"
    assert desk.changes() == {}


def test_a_folder_that_cannot_be_copied_leaves_no_sandbox(desk, server, sandbox):
    before = server.sandboxes()
    desk.git("init", "-q")
    with (desk.folder / "huge").open("wb") as sparse:
        sparse.truncate(5 << 30)
    for name, cause in [
        ("absent", "No such"),
        ("huge", "Not a dir"),
        (".git", "Git's"),
        ("", "past 4"),
    ]:
        refused = desk.cli("create", "--workspace", desk.folder / name, expect=1)
        assert cause in refused.stderr.decode()
    (desk.folder / "huge").unlink()
    refused = desk.cli("run", "-u", "absent", "--workspace", desk.folder, "--", "true", expect=125)
    assert b"absent" in refused.stderr
    assert server.sandboxes() == before
    assert b"has no workspace" in desk.cli("diff", sandbox.sandbox_id, expect=1).stderr
