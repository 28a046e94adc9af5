import os
import threading
import time
from concurrent.futures import Future

SLOWDOWN = float(os.environ.get("AIRLOCK_TEST_SLOWDOWN", "1"))


def patience(seconds=60):
    """How long to wait for what should come far sooner."""
    return round(seconds * SLOWDOWN)


def wait_for(condition, seconds=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + patience(seconds)
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition.__qualname__}"
        time.sleep(0.05)
    return value


def eventually(check, seconds=60):
    """Repeats a function until its assertions hold."""
    deadline = time.monotonic() + patience(seconds)
    while True:
        try:
            return check()
        except (AssertionError, FileNotFoundError, ProcessLookupError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def in_background(function, *arguments):
    """Unlike an executor's, its thread cannot keep a failed test from ending."""
    future = Future()

    def work():
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def in_parallel(function, items, seconds=180):
    futures = [in_background(function, item) for item in items]
    return [future.result(patience(seconds)) for future in futures]
