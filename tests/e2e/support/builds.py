"""Builds through E2B's routes, with no SDK in between."""

import hashlib
from dataclasses import dataclass

from support.http import request
from support.server import Server
from support.waiting import wait_for


def run(command, *user):
    return {"type": "RUN", "args": [command, *user]}


@dataclass
class Build:
    server: Server
    template: str
    id: str

    @classmethod
    def declare(cls, server, name, **fields):
        body = {"name": name, "memoryMB": 256} | fields
        declared = server.api("POST", "/v3/templates", body).expect(202).json
        return cls(server, declared["templateID"], declared["buildID"])

    def upload(self, archive):
        key = hashlib.sha256(archive).hexdigest()
        link = self.server.api("GET", f"/templates/{self.template}/files/{key}").expect(201).json
        if not link["present"]:
            request("PUT", link["url"], archive).expect(200)
        return key

    def start(self, **recipe):
        self.server.api("POST", f"/v2/templates/{self.template}/builds/{self.id}", recipe).expect(
            202
        )
        return self

    def status(self):
        path = f"/templates/{self.template}/builds/{self.id}/status?limit=1000"
        return self.server.api("GET", path).expect(200).json

    def log(self):
        return self.status()["logs"]

    def end(self):
        wait_for(lambda: self.status()["status"] != "building", seconds=600)
        return self.status()

    def succeed(self):
        status = self.end()
        assert status["status"] == "ready", status.get("reason")
        return self

    def fail(self):
        status = self.end()
        assert status["status"] == "error"
        return status["reason"]
