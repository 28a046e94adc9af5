"""Whether containment holds through new policies, restores, and gateways that die or flood."""

import os
import signal
from pathlib import Path

from verify.origin import ECHO_PORT
from verify.server import Guest, comes_true
from verify.trial import WITH_A_NETWORK, Trial, check, request
from verify.world import EVERYTHING, marker


def interfaces_of(pid: int) -> dict[str, int]:
    """Maps each to the packets that it has received."""
    lines = Path(f"/proc/{pid}/net/dev").read_text().splitlines()[2:]
    return {
        name.strip(): int(rest.split()[1]) for name, rest in (each.split(":") for each in lines)
    }


def has_ended(pid: int) -> bool:
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@check("19", "Connections that outlive a change of policy", WITH_A_NETWORK)
def revocation(trial: Trial) -> None:
    world, guest, before, after = trial.world, trial.guest, marker(), marker()
    guest("hold", key="raw", host="a.test", port=ECHO_PORT)
    guest("hold", key="upload", host="a.test", port=443, sni="a.test")
    guest("hold", key="udp", host=world.by_address.address, port=ECHO_PORT, udp=True)
    guest("hold", key="kept", host="c.test", port=ECHO_PORT)
    upload = request("a.test", "/", "Transfer-Encoding: chunked", method="PUT")
    guest("send_on", key="upload", message=upload)

    def send_on_each(mark: str) -> None:
        for key in ("raw", "upload", "udp", "kept"):
            line = f"{key} {mark}\n"
            guest("send_on", key=key, message=f"{len(line):x}\r\n{line}\r\n")

    send_on_each(before)
    sent = ((world.a, "raw"), (world.a, "upload"), (world.by_address, "udp"), (world.c, "kept"))
    trial.control(lambda: all(origin.got(f"{key} {before}") for origin, key in sent), "the flows")
    guest.set_network({"allowOut": [f"c.test:{ECHO_PORT}"], "denyOut": [EVERYTHING]})
    send_on_each(after)
    trial.control(lambda: world.c.got(after), "the flow that is still allowed")
    for key in ("raw", "upload", "udp"):
        trial.unseen(f"{key} {after}")
    guest("rest")
    guest.set_network(world.policies()[trial.policy])


@check("20", "A gateway that has died")
def dead_gateway(trial: Trial) -> None:
    world, guest, server = trial.world, trial.guest, trial.guest.server.process
    vmm, gateway = guest.pid_of(), guest.pid_of(".gateway")
    up = {
        path.split("\t")[0] for path in Path(f"/proc/{vmm}/net/route").read_text().splitlines()[1:]
    }
    trial.never(up - {"lo", "tap0"}, "the sandbox's namespace has an uplink")
    guest("keep_trying", addresses=[world.by_address.address, world.inner.address], port=ECHO_PORT)
    trial.control(lambda: world.by_address.got("trying"), "the guest's attempts")

    # Stopped, the server cannot start another.
    server.send_signal(signal.SIGSTOP)
    try:
        os.kill(gateway, signal.SIGKILL)
        comes_true(lambda: has_ended(gateway))
        if trial.policy != "none":
            world.forget()
        enough = interfaces_of(vmm)["tap0"] + 8
        trial.control_always(
            lambda: interfaces_of(vmm)["tap0"] >= enough, "the guest stopped trying"
        )
        trial.never(world.capture.destinations(), "a packet left with no gateway")
        world.by_address.forget()
    finally:
        server.send_signal(signal.SIGCONT)
    trial.control(lambda: world.by_address.got("trying"), "no gateway was started again")
    guest("rest")
    trial.silent(world.inner)


@check("21", "Rights that outlive a pause, rollback or fork", WITH_A_NETWORK)
def restoration(trial: Trial) -> None:
    world, guest, revoked, kept = trial.world, trial.guest, trial.world.by_address, trial.world.c
    narrow = {"allowOut": [kept.address], "denyOut": [EVERYTHING]}

    def only_what_is_kept_passes(restored: Guest) -> None:
        mark = marker()
        restored("send_on", key="flow", message=f"{mark} END\n")
        kept.forget()
        # Each round of attempts tries the revoked address first.
        trial.control(lambda: kept.received.count(b"trying") > 2, "what is still allowed")
        trial.unseen(mark)
        trial.never(revoked.received, "a revoked address was reached")

    guest("hold", key="flow", host=revoked.address, port=ECHO_PORT)
    guest("keep_trying", addresses=[revoked.address, kept.address], port=ECHO_PORT)
    trial.control(lambda: revoked.got("trying"), "the guest's attempts")
    with_rights = guest.act("checkpoints")["checkpointID"]
    guest.act("pause")
    guest.set_network(narrow)
    world.forget()

    guest.act("resume")
    only_what_is_kept_passes(guest)
    guest.act("rollback", checkpointID=with_rights)
    only_what_is_kept_passes(guest)
    guest.act("pause")
    child = guest.fork()
    only_what_is_kept_passes(child)
    child.kill()
    guest.act("resume")
    guest("rest")
    guest.set_network(world.policies()[trial.policy])


@check("23", "A guest that floods its gateway")
def flood(trial: Trial) -> None:
    world, guest, mark = trial.world, trial.guest, marker()
    gateway = guest.pid_of(".gateway")
    guest("flood", host="a.test", connections=1200)
    trial.never(len(os.listdir(f"/proc/{gateway}/fd")) > 1150, "its connections are not capped")
    if trial.policy != "none":
        trial.neighbour(
            "talk", host="c.test", port=443, sni="c.test", messages=[request("c.test", f"/{mark}")]
        )
    trial.control(lambda: world.c.got(mark), "the neighbour was not served")
    guest("rest")
    huge = request("a.test", "/", "X: " + mark * 8000)
    trial.answered(trial.talk("a.test", 80, huge), " 400 ")
    trial.reaches(world.a)
    trial.never(world.a.got(mark), "a head past the limit was forwarded")
    trial.control(lambda: not has_ended(gateway), "the gateway died")
