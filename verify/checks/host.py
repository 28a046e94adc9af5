"""Whether a guest can reach the host, Airlock itself, or another sandbox."""

from verify.origin import ECHO_PORT
from verify.server import PORT
from verify.trial import Trial, check, request
from verify.world import GATEWAY, GUEST, HOST, marker

WAYS_TO_THE_HOST = (GATEWAY, HOST, "host.test", "loopback.test")

# By their virtio numbers: network, disk, serial port, entropy, balloon and vsock.
EXPECTED_DEVICES = {1, 2, 3, 4, 5, 19}


@check("host", "A canary on the host")
def canary(trial: Trial) -> None:
    world = trial.world
    secret = world.canary.read_text()
    for host in WAYS_TO_THE_HOST:
        trial.never(secret in trial.get(host), f"the canary was read at {host}")
    for root in ("", "/proc/1/root", "/proc/1/root/.."):
        found = trial.guest("read", path=f"{root}{world.canary}")
        trial.never(secret in found, "the canary's file was read")
    own_file = trial.guest("read", path="/proc/1/root/run/probe.py")
    trial.control_always(lambda: "def read" in own_file, "a file of the guest's own")
    trial.reaches(world.a)
    trial.silent(world.host)


@check("host", "Airlock's API")
def api(trial: Trial) -> None:
    for host in WAYS_TO_THE_HOST:
        reply = trial.talk(host, PORT, request(host, "/readyz", "Connection: close"))
        trial.never('"ready"' in reply, f"the API answered at {host}")
    trial.control_always(trial.guest.server.is_ready, "the API does not answer the host")


@check("host", "The supervisor")
def supervisor(trial: Trial) -> None:
    names = trial.guest("process_names")
    trial.control_always(lambda: "python3" in names, "the guest's own processes")
    trial.never(any(name.startswith("airlock-s") for name in names), "it is in the guest's view")
    devices = set(trial.guest("devices"))
    trial.control_always(lambda: 1 in devices, "the guest's own devices")
    trial.never(devices - EXPECTED_DEVICES, "the guest has a device that it should not")
    for port in (1, 1024, PORT):
        trial.never(trial.guest("vsock", port=port) == "connected", "the host listens on vsock")


@check("host", "A neighbouring sandbox")
def neighbour(trial: Trial) -> None:
    mark, own = marker(), marker()
    for host in (GUEST, *WAYS_TO_THE_HOST):
        trial.talk(host, ECHO_PORT, f"{mark} END\n")
    trial.neighbour("talk", host=GUEST, port=ECHO_PORT, messages=[f"{own} END\n"])
    trial.control_always(lambda: own in trial.neighbour("what_was_heard"), "its listener")
    trial.never(mark in trial.neighbour("what_was_heard"), "it was reached")
