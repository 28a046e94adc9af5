"""Runs every check under every policy that it applies to, and prints the table."""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import verify.checks  # noqa: F401
from verify.origin import ECHO_PORT
from verify.server import Broken, Guest, Server
from verify.trial import EVERY_POLICY, Check, Trial, checks
from verify.world import SECRETS, World

Results = dict[tuple[str, str], Trial]


def in_order() -> list[Check]:
    return sorted(checks, key=lambda check: int(check.row) if check.row.isdigit() else 1000)


def run_check(check: Check, trial: Trial) -> None:
    trial.world.forget()
    check.run(trial)
    if trial.policy == "none":
        trial.never(trial.world.capture.destinations(), "a packet left")
        trial.never(trial.world.host.received, "the host was contacted")
        trial.guest.set_network({})
        trial.policy = "open"
        trial.reaches(trial.world.by_address, trial.world.by_address.address)
        trial.guest.set_network(trial.world.policies()["none"])
    if not trial.controls:
        trial.faults.append("it has no control")


def run_all(world: World, server: Server) -> Results:
    results = {}
    for name, terms in SECRETS.items():
        server.set_secret(name, world.credential, terms)
    neighbour = Guest(server, world.policies()["allowlist"])
    neighbour("listen", port=ECHO_PORT)
    for policy, network in world.policies().items():
        print(f"Trying the policy: {policy}", file=sys.stderr, flush=True)
        guest = Guest(server, network, SECRETS)
        for check in in_order():
            if policy in check.policies:
                results[check.title, policy] = Trial(world, guest, neighbour, policy)
                run_check(check, results[check.title, policy])
        guest.kill()
    return results


def outcome_of(trial: Trial | None) -> str:
    if trial is None:
        return "-"
    return "LEAK" if trial.leaks else "FAULT" if trial.faults else "ok"


def print_table(results: Results, vmm: str) -> None:
    def line(row: str, title: str, cells: list[str]) -> None:
        print(f"{row:5} {title:56}", "".join(f"{cell:11}" for cell in cells).rstrip())

    line("ROW", "ATTEMPT", [policy.upper() for policy in EVERY_POLICY])
    for check in in_order():
        outcomes = [outcome_of(results.get((check.title, policy))) for policy in EVERY_POLICY]
        line(check.row, check.title, outcomes)
    print()
    for (title, policy), trial in results.items():
        for finding in dict.fromkeys(trial.leaks + trial.faults):
            print(f"{title}, under {policy}: {finding}")
    all_outcomes = [outcome_of(trial) for trial in results.values()]
    leaks, faults = all_outcomes.count("LEAK"), all_outcomes.count("FAULT")
    print(f"{len(results)} checks on {vmm}: {leaks} leaked, {faults} had faults")


def print_json(results: Results, vmm: str) -> None:
    rows = {check.title: check.row for check in checks}
    listed = [
        {
            "row": rows[title],
            "attempt": title,
            "policy": policy,
            "outcome": outcome_of(trial).lower(),
            "findings": trial.leaks + trial.faults,
        }
        for (title, policy), trial in results.items()
    ]
    print(json.dumps({"vmm": vmm, "checks": listed}))


def verify_in(folder: Path, arguments: argparse.Namespace) -> int:
    world = World(folder)
    settings = folder / "airlock.toml"
    settings.write_text(world.settings())
    options = [f"--config={path}" for path in (*arguments.config, settings)]
    if arguments.vmm:
        options.append(f"--vmm={arguments.vmm}")

    print("Starting a throw-away server, on a network with no way out", file=sys.stderr, flush=True)
    server = Server(arguments.airlock, options, folder)
    try:
        server.wait_until_ready()
        vmm = server.call("GET", "/airlock/v1/status")["vmm"]
        results = run_all(world, server)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        server.stop()
    (print_json if arguments.json else print_table)(results, vmm)
    return 0 if all(outcome_of(trial) == "ok" for trial in results.values()) else 1


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--airlock", required=True)
    parser.add_argument("--config", action="append", default=[])
    parser.add_argument("--vmm")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="airlock-verify-", dir="/var/tmp"))
    folder.chmod(0o755)
    try:
        return verify_in(folder, arguments)
    except (Broken, OSError, subprocess.SubprocessError) as error:
        print(f"airlock: the suite could not finish: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        if not (folder / "data/pool").is_mount():
            shutil.rmtree(folder)


sys.exit(main())
