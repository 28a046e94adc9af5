"""The guest answers, and can end the culprit, whatever its workload has taken."""

import pytest

from support.sdk import run, start
from support.waiting import patience, wait_for


@pytest.fixture
def victim(create):
    return create()


def assert_answers(sandbox):
    sandbox.files.write("probe", "answer")
    assert sandbox.files.read("probe") == "answer"
    assert sandbox.get_metrics()


def test_it_answers_while_every_cpu_is_taken(victim):
    command = "for n in {1..32}; do (while :; do :; done) & done; : >began; wait"
    hog = start(victim, command, timeout=0)
    wait_for(lambda: victim.files.exists("began"), seconds=180)
    assert_answers(victim)
    assert hog.kill()
    assert run(victim, "echo alive").stdout == "alive\n"


@pytest.mark.heavy
def test_a_command_that_takes_all_memory_is_killed_and_told_why(server, victim):
    bystander = start(victim, "sleep 9999", timeout=0)
    result = server.exec(victim.sandbox_id, "exec tail /dev/zero", timeout=patience(180))
    assert (result["outOfMemory"], result["timedOut"], result["exitCode"]) == (True, False, 137)
    assert_answers(victim)
    assert bystander.kill()


@pytest.mark.heavy
def test_it_answers_while_every_pid_is_taken(victim):
    victim.files.write(
        "hog.c",
        """#include <fcntl.h>
        #include <unistd.h>
        int main(void) {
          int full = open("full", O_WRONLY | O_CREAT, 0644);
          for (;;) {
            int child = fork();
            if (child == 0) return pause();
            if (child < 0) write(full, "x", 1), sleep(1);
          }
        }""",
    )
    run(victim, "gcc -w -static hog.c -o hog && touch full")
    hog = start(victim, "exec ./hog", user="root", cwd="/home/user", timeout=0)
    wait_for(lambda: victim.files.read("full"), seconds=300)
    assert_answers(victim)
    assert hog.kill()
    wait_for(lambda: len(victim.files.list("/proc")) < 300)
    assert run(victim, "echo alive").stdout == "alive\n"
