"""What a cluster says was lost, and whether that covers all that is missing."""

import re
from dataclasses import dataclass
from datetime import datetime

from support.waiting import wait_for


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp()


@dataclass(frozen=True)
class Loss:
    after: float
    told_at: float


def stated_losses(cluster, sandbox):
    reply = cluster.api("GET", f"/v2/sandboxes/{sandbox}/logs?search=is%20lost").expect(200)
    return {
        Loss(seconds_of(match[1]), seconds_of(each["timestamp"]))
        for each in reply.json["logs"]
        if (match := re.search(r"what it did after (\S+) is lost", each["message"]))
    }


def uploaded_state_at(cluster, sandbox):
    moment = cluster.state(sandbox)["uploadedStateAt"]
    return seconds_of(moment) if moment else 0


def await_upload_since(cluster, sandbox, moment):
    wait_for(lambda: uploaded_state_at(cluster, sandbox) > moment, seconds=300)
