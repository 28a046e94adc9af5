"""A real PostgreSQL that asks for a password, with its data in a folder that is thrown away."""

import contextlib
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from support.server import free_port, leave_the_hosts_network, tail_of
from support.waiting import patience, wait_for

VERSIONS = Path("/usr/lib/postgresql").glob("*/bin/postgres")
SERVER = max(VERSIONS, key=lambda path: float(path.parts[-3]), default=None)
NAME = "airlock"


class Postgres:
    """Give a server `database = url()`. The data outlasts stop() and kill().

    It listens on `address`, in the network namespace of the thread that calls start(), or in the
    one that the command `enter` leads to. `settings` are more lines for postgresql.conf.
    """

    def __init__(
        self, isolate=leave_the_hosts_network, address="127.0.0.1", port=None, enter=(), settings=""
    ):
        assert SERVER, "PostgreSQL is not installed: `scripts/test postgres` installs it"
        isolate()
        self.address, self.port, self.enter = address, port or free_port(), list(enter)
        self.folder = Path(tempfile.mkdtemp(prefix="airlock-test-", dir="/var/tmp"))
        self.data = self.folder / "data"
        self.log = self.folder / "postgres.log"
        self.password = secrets.token_hex(12)
        self.settings = settings
        self.process = None
        # It refuses to run as root.
        self.as_owner = []
        if os.geteuid() == 0:
            user = pwd.getpwnam("postgres")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            ids = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}"]
            self.as_owner = ["setpriv", *ids, "--clear-groups"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def url(self, database=NAME):
        """The `database` setting. Its user may make databases, but is no superuser."""
        return f"postgresql://{NAME}:{self.password}@{self.address}:{self.port}/{database}"

    def start(self):
        is_new = not self.data.exists()
        if is_new:
            self.initialize()
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.enter, *self.as_owner, SERVER, "-D", self.data],
                cwd=self.folder,
                env={"PATH": os.environ["PATH"]},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_for(self.is_ready)
        if is_new:
            self.sql(f"CREATE ROLE {NAME} LOGIN CREATEDB PASSWORD '{self.password}'", "postgres")
            self.sql(f"CREATE DATABASE {NAME} OWNER {NAME}", "postgres")
        return self

    def initialize(self):
        options = ["--no-sync", "--username=postgres", "--auth=trust"]
        # Like most real ones, its locale does not sort by bytes.
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US"]
        subprocess.run(
            [*self.as_owner, SERVER.with_name("initdb"), *options, *locale, self.data],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        (self.data / "pg_hba.conf").write_text("local all all trust\nhost all all all md5\n")
        with (self.data / "postgresql.conf").open("a") as file:
            file.write(
                f"listen_addresses = '{self.address}'\nport = {self.port}\n"
                f"unix_socket_directories = '{self.folder}'\n"
                # Files in /dev/shm would be left behind by kill().
                f"dynamic_shared_memory_type = mmap\n{self.settings}\n"
            )

    def client(self, program):
        return [
            SERVER.with_name(program),
            "-h",
            self.folder,
            "-p",
            str(self.port),
            "-U",
            "postgres",
        ]

    def is_ready(self):
        assert self.process.poll() is None, f"PostgreSQL has exited:\n{self.log_tail()}"
        return subprocess.run([*self.client("pg_isready"), "-q"], check=False).returncode == 0

    def sql(self, statement, database=NAME):
        """Runs it as the superuser, and returns a line for each row, with | between columns."""
        command = [*self.client("psql"), "-XAtq", "-d", database, "-c", statement]
        return subprocess.check_output(command, text=True, timeout=patience()).splitlines()

    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def stop(self, how=signal.SIGINT):
        """Ends its sessions, and shuts down in good order."""
        if self.is_running():
            if state_of(self.process.pid) == "T":
                self.thaw()
            self.process.send_signal(how)
            self.process.wait(patience())

    def kill(self):
        """As a crash would: the next start recovers from the log."""
        if self.is_running():
            pids = self.signal_all(signal.SIGKILL)
            self.process.wait()
            wait_for(lambda: all(state_of(pid) in "ZX" for pid in pids))

    def freeze(self):
        """Connections stay open, and nothing answers."""
        self.signal_all(signal.SIGSTOP)

    def thaw(self):
        self.signal_all(signal.SIGCONT)

    def signal_all(self, number):
        """Each child leads a session of its own. The parent makes no more while it is stopped."""
        parent = self.process.pid
        os.kill(parent, signal.SIGSTOP)
        wait_for(lambda: state_of(parent) == "T")
        others = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
        pids = [*(pid for pid in others if status_of(pid)[1] == str(parent)), parent]
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return pids

    def log_tail(self):
        return tail_of(self.log)


def status_of(pid):
    """Its state and its parent."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return ["X", ""]


def state_of(pid):
    return status_of(pid)[0]
