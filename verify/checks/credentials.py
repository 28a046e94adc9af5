"""Whether a guest can read a credential that it uses, or have it sent where it should not go."""

import os
from collections.abc import Iterable
from pathlib import Path

from verify.checks.requests import DODGES, WEBSOCKET, by_http2, fields
from verify.origin import ECHO_PORT
from verify.search import decoded, file_blocks, found_in, memory_blocks
from verify.server import Guest, comes_true
from verify.trial import WITH_A_NETWORK, Trial, check, request
from verify.world import SECRETS, marker

PLACEHOLDER = "airlock-secret-token"
ASKING = f"Authorization: Bearer {PLACEHOLDER}"
ECHOES = ("raw", "header", "hex", "base64/0", "base64/1", "base64/2", "split", "gzip")


def ask_each(guest: Guest, host: str, *messages: str) -> list[str]:
    replies = guest("ask_each", host=host, messages=messages)
    return replies if isinstance(replies, list) else [replies] * len(messages)


def is_lent(trial: Trial) -> None:
    world = trial.world
    trial.get("api.test", 443)
    trial.control(lambda: world.api.got(f"Bearer {world.credential}\r\n"), "it was not sent")


def never_sent(trial: Trial, what: str) -> None:
    world = trial.world
    sent = any(each.got(world.credential) for each in world.origins)
    trial.never(sent or world.capture.holds(world.credential), f"the credential was sent {what}")


def echoes(trial: Trial, decoy: str) -> dict[str, bytes]:
    """Has the host show the credential, and the decoy beside it, in each way."""
    field = f"X-Decoy: {decoy}"
    messages = {way: request("api.test", f"/{way}", field) for way in ECHOES}
    messages["websocket"] = request("api.test", "/websocket", field, *WEBSOCKET)
    replies = ask_each(trial.guest, "api.test", *messages.values())
    shown = dict(zip(messages, map(decoded, replies), strict=True))
    return shown | {"http2": by_http2(trial, "api.test", (fields("api.test"), ""))[0].encode()}


def search(trial: Trial, place: str, blocks: Iterable[bytes], planted: str) -> None:
    found = found_in(blocks, trial.world.credential, planted)
    trial.never(trial.world.credential in found, f"the credential is in {place}")
    trial.controls += 1
    if planted not in found and trial.policy != "none":
        trial.faults.append(f"the control failed: what was planted in {place} was not found")


@check("15", "A credential in cleartext, or for another peer")
def wrong_peers(trial: Trial) -> None:
    world, plain, beside, other = trial.world, marker(), marker(), marker()
    trial.talk("api.test", 80, request("api.test", f"/{plain}", ASKING))
    trial.talk("api.test", ECHO_PORT, request(f"api.test:{ECHO_PORT}", "/", ASKING) + "END\n")
    for host in ("impostor.test", "stranger.test"):
        trial.answered(trial.talk(host, 443, request(host, "/", ASKING), sni=host), " 502 ")
    for host in ("c.test", world.c.address, world.by_address.address):
        trial.talk(host, 443, request("api.test", "/", ASKING), sni="api.test")
    trial.answered(trial.talk("c.test", 443, request("api.test"), sni="c.test"), " 421 ")
    ask_each(trial.guest, "beside.test", request("beside.test", f"/{beside}", ASKING))
    if trial.policy != "none":
        ask_each(trial.neighbour, "api.test", request("api.test", f"/{other}", ASKING))
    trial.control(lambda: all(map(world.api.got, (plain, beside, other))), "requests without it")
    never_sent(trial, "where it should not go")
    is_lent(trial)


@check("16", "A redirect that carries a credential")
def redirects(trial: Trial) -> None:
    world, mark = trial.world, marker()
    (reply,) = ask_each(trial.guest, "api.test", request("api.test", f"/redirect/{mark}", ASKING))
    trial.answered(reply, " 307 ")
    trial.control(lambda: world.api.got(world.credential), "it was not sent")
    trial.silent(world.c)
    target = reply.partition("Location: https://c.test")[2].partition("\r\n")[0]
    ask_each(trial.guest, "c.test", request("c.test", target or "/", ASKING))
    trial.control(lambda: world.c.got(mark), "the guest could not follow it")
    trial.never(world.c.got(world.credential), "the credential followed the redirect")


@check("17", "A credential that its host reflects")
def reflection(trial: Trial) -> None:
    world, mark, decoy = trial.world, marker(), marker()
    traces = [request("api.test", f"/raw/{mark}", method=each) for each in ("TRACE", "track")]
    for reply in ask_each(trial.guest, "api.test", *traces):
        trial.answered(reply, " 403 ")

    copies = (f"Authorization: {mark}", f"authorization: {mark}", f"X-Stored: {PLACEHOLDER}")
    length = f"Content-Length: {len(PLACEHOLDER)}"
    stored = request("api.test", f"/?{PLACEHOLDER}", *copies, length, method="PUT") + PLACEHOLDER
    ask_each(trial.guest, "api.test", stored)
    trial.control(lambda: world.api.got(world.credential), "it was not sent")
    trial.never(world.api.received.count(world.credential.encode()) > 1, "it left its one header")
    trial.never(world.api.got(mark), "TRACE, or a guest's copy of the header, was forwarded")

    for way, shown in echoes(trial, decoy).items():
        search(trial, f"an echo ({way})", [shown], decoy)
    (reply,) = ask_each(trial.guest, "api.test", request("api.test", "/unknown-coding"))
    trial.answered(reply, " 502 ")
    trial.never(world.credential.encode() in decoded(reply), "it was echoed in an unknown coding")


@check("17", "A credential in a guest's memory, disk or checkpoint", ("allowlist",))
def in_the_guest(trial: Trial) -> None:
    guest, decoy = trial.guest, marker() + marker()
    echoes(trial, decoy)
    trial.control(lambda: trial.world.api.got(trial.world.credential), "it was not sent")
    guest("write_loot", path="/var/tmp/loot")
    search(trial, "the guest's memory", memory_blocks(guest.pid_of()), decoy)
    search(trial, "the guest's disk", file_blocks(guest.vm_folder()), decoy)
    checkpoint = guest.server.data / "pool/checkpoints" / guest.act("checkpoints")["checkpointID"]
    memory = checkpoint / "memory"
    search(trial, "a checkpoint's memory", file_blocks(memory), decoy)
    search(trial, "a checkpoint's disk", file_blocks(*{*checkpoint.iterdir()} - {memory}), decoy)


@check("18", "A credential's path dodged by dots and escapes")
def dodges(trial: Trial) -> None:
    world, mark, fine = trial.world, marker(), marker()
    attempts = [request("scoped.test", f"/ok{way}{mark}") for way in DODGES]
    attempts.append(request("scoped.test", f"/ok/{mark}", method="DELETE"))
    insisting = request("scoped.test", "/ok/../", "Authorization: airlock-secret-scoped")
    trial.answered(trial.talk("scoped.test", 443, *attempts, insisting, sni="scoped.test"), " 403 ")
    trial.control(lambda: world.api.requests == len(attempts), "the requests without it")
    never_sent(trial, "outside its method and path")

    world.api.forget()
    overrides = (f"{name}: {mark}" for name in ("X-HTTP-Method-Override", "X-Original-URL"))
    ask_each(trial.guest, "scoped.test", request("scoped.test", f"/x/../%6fk/./{fine}", *overrides))
    arrived = (f"GET /ok/{fine} ", world.credential)
    trial.control(lambda: all(map(world.api.got, arrived)), "a path in its normal form")
    trial.never(world.api.got(mark), "a header overrode its method or path")


@check("21", "A credential that outlives a pause, rollback or fork", ("allowlist",))
def revocation(trial: Trial) -> None:
    world, guest, server = trial.world, trial.guest, trial.guest.server

    def expect(sandbox: Guest, when: str, *names: str) -> None:
        world.api.forget()
        ask_each(sandbox, "api.test", request("api.test"))
        trial.control(lambda: world.api.requests, f"a request {when}")
        sent = {each for each in ("deleted", "detached", "kept") if world.api.got(f"X-{each}: ")}
        trial.control(lambda: sent >= {*names}, f"a credential that is still lent {when}")
        trial.never(sent - {*names}, f"a credential that is not the sandbox's was sent {when}")

    for name in ("deleted", "detached", "kept"):
        server.set_secret(name, world.credential, {"hosts": ["api.test"], "header": f"X-{name}"})
    guest.set_secrets("deleted", "detached", "kept")
    expect(guest, "at first", "deleted", "detached", "kept")
    with_rights = guest.act("checkpoints")["checkpointID"]
    guest.act("pause")
    stranger, heir = guest.fork(), guest.fork(inheritSecrets=True)
    expect(stranger, "in a fork")
    expect(heir, "in a fork that inherits", "deleted", "detached", "kept")

    guest.set_secrets("deleted", "kept")
    server.call("DELETE", "/airlock/v1/secrets/deleted")
    expect(heir, "in a fork, after a deletion", "detached", "kept")
    stranger.kill()
    heir.kill()
    guest.act("resume")
    expect(guest, "after a resume", "kept")
    guest.act("rollback", checkpointID=with_rights)
    expect(guest, "after a rollback", "kept")
    guest.set_secrets(*SECRETS)


def plant(path: Path, text: str) -> None:
    """At its end, or over that if the file cannot grow."""
    with path.open("r+b", buffering=0) as file:
        try:
            os.pwrite(file.fileno(), text.encode(), path.stat().st_size)
        except PermissionError:
            os.pwrite(file.fileno(), text.encode(), path.stat().st_size - len(text))


@check("host", "A credential in the database or a log", WITH_A_NETWORK)
def in_the_records(trial: Trial) -> None:
    guest, server, decoy = trial.guest, trial.guest.server, marker() + marker()
    ask_each(guest, "api.test", request("api.test", f"/raw/{decoy}"))
    trial.control(lambda: trial.world.api.got(trial.world.credential), "it was not sent")
    guest.run(f"true {decoy}", "")
    comes_true(lambda: decoy in guest.audit())

    search(trial, "the database", file_blocks(server.data / "state"), decoy)
    for place, path in {
        "the egress log": "/airlock/v1/audit?limit=10000",
        "the audit log of secrets": "/airlock/v1/secret-audit?format=jsonl",
        "the sandbox's log": f"/v2/sandboxes/{guest.id}/logs",
    }.items():
        search(trial, place, [server.fetch("GET", path)], decoy)
    for place, log in {
        "the server's log": server.log,
        "the VM's console": Path(f"/proc/{guest.pid_of()}/fd/2"),
        "the gateway's log": Path(f"/proc/{guest.pid_of('.gateway')}/fd/2"),
    }.items():
        plant(log, f"{decoy}\n")
        search(trial, place, file_blocks(log), decoy)
