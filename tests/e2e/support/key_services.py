"""Key services on loopback: a real Vault, and moto for AWS KMS. Both check the caller's login."""

import contextlib
import json
import os
import secrets
import select
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlencode
from xml.etree import ElementTree

from support.http import BROKEN_CONNECTION, request
from support.server import free_port, leave_the_hosts_network, tail_of
from support.waiting import patience, wait_for

CACHED = "/var/cache/airlock/tools/key-services/bin"
VAULT = shutil.which("vault") or shutil.which("vault", path=CACHED)
MOTO = shutil.which("moto_server") or shutil.which("moto_server", path=CACHED)


class KeyService:
    """It runs inside `with`. Give a server `settings`, or else the variables of login()."""

    def __init__(self, isolate=leave_the_hosts_network):
        assert self.program, f"{type(self).__name__} is missing: `scripts/test kms` installs it"
        isolate()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.undo = {}

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            self.cleanup = cleanup
            self.folder = Path(tempfile.mkdtemp(prefix="airlock-test-", dir="/var/tmp"))
            self.cleanup.callback(shutil.rmtree, self.folder)
            self.start()
            self.cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def launch(self, *arguments):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [self.program, *arguments],
                cwd=self.folder,
                env={
                    "PATH": os.environ["PATH"],
                    "HOME": str(self.folder),
                    "CHECKPOINT_DISABLE": "1",
                },
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.cleanup.callback(self.process.wait)
        self.cleanup.callback(self.process.kill)

    def await_status(self, path, status):
        def answers():
            assert self.process.poll() is None, f"{self.program} has exited:\n{self.log_tail()}"
            with contextlib.suppress(BROKEN_CONNECTION):
                return request("GET", self.url + path).status == status

        wait_for(answers, seconds=120)

    def revoke(self, key, how=None):
        """`how` is "disabled", "deleted" or "denied". The default stops both wrap and unwrap."""
        ways = {"disabled": self.disable, "deleted": self.delete, "denied": self.deny}
        self.undo[key] = ways[how or self.usual_revocation](key)

    def enable(self, key):
        self.undo.pop(key)()

    def log_tail(self):
        return tail_of(self.folder / "log")


class Vault(KeyService):
    program = VAULT
    usual_revocation = "denied"

    def start(self):
        listener = {"tcp": {"address": f"127.0.0.1:{self.port}", "tls_disable": True}}
        config = {
            "storage": {"inmem": {}},
            "listener": listener,
            "disable_mlock": True,
            "disable_clustering": True,
        }
        (self.folder / "vault.json").write_text(json.dumps(config))
        self.launch("server", "-config=vault.json")
        self.await_status("/v1/sys/health", 501)
        self.root = None
        made = self.admin("sys/init", secret_shares=1, secret_threshold=1)
        self.root, self.share = made["root_token"], made["keys"][0]
        self.unseal()
        self.denied = set()
        self.write_policy()
        self.token = self.make_token()
        self.settings = f'[kms.vault]\naddress = "{self.url}"\ntoken = "{self.token}"\n'

    def admin(self, path, method="POST", **body):
        reply = request(method, f"{self.url}/v1/{path}", body, {"X-Vault-Token": self.root})
        assert reply.status in (200, 204), reply
        return reply.json if reply.body else None

    def unseal(self):
        self.admin("sys/unseal", key=self.share)
        self.await_status("/v1/sys/health", 200)

    def write_policy(self):
        """The least that Airlock needs."""
        paths = {f"+/{action}/*": ["update"] for action in ("encrypt", "decrypt")}
        paths |= {path: ["deny"] for path in self.denied}
        policy = {"path": {path: {"capabilities": may} for path, may in paths.items()}}
        self.admin("sys/policies/acl/airlock", policy=json.dumps(policy))

    def make_token(self, **options):
        made = self.admin("auth/token/create", policies=["airlock"], **options)
        return made["auth"]["client_token"]

    def login(self, token=None):
        return {"VAULT_ADDR": self.url, "VAULT_TOKEN": token or self.token}

    def expired_login(self):
        token = self.make_token(ttl="1s")
        lookup = f"{self.url}/v1/auth/token/lookup-self"
        wait_for(lambda: request("GET", lookup, None, {"X-Vault-Token": token}).status == 403)
        return self.login(token)

    def root_login(self):
        return self.login(self.root)

    @staticmethod
    def path(key, part):
        return key.removeprefix("vault:").replace("/", f"/{part}/")

    def make_key(self, mount="transit"):
        if f"{mount}/" not in self.admin("sys/mounts", "GET")["data"]:
            self.admin(f"sys/mounts/{mount}", type="transit")
        key = f"vault:{mount}/k{secrets.token_hex(6)}"
        self.admin(self.path(key, "keys"), exportable=True, allow_plaintext_backup=True)
        return key

    def unmount(self, mount):
        self.admin(f"sys/mounts/{mount}", "DELETE")

    def rotate(self, key):
        self.admin(self.path(key, "keys") + "/rotate")

    def retire_old_versions(self, key):
        path = self.path(key, "keys")
        latest = self.admin(path, "GET")["data"]["latest_version"]
        self.admin(f"{path}/config", min_decryption_version=latest)

    def disable(self, key):
        """Vault can disable only a key's older versions."""
        self.rotate(key)
        self.retire_old_versions(key)
        return lambda: self.admin(self.path(key, "keys") + "/config", min_decryption_version=1)

    def delete(self, key):
        backup = self.admin(self.path(key, "backup"), "GET")["data"]["backup"]
        self.admin(self.path(key, "keys") + "/config", deletion_allowed=True)
        self.admin(self.path(key, "keys"), "DELETE")
        # This fails if a key of that name has been made since.
        return lambda: self.admin(self.path(key, "restore"), backup=backup)

    def deny(self, key):
        def toggle():
            self.denied ^= {self.path(key, "encrypt"), self.path(key, "decrypt")}
            self.write_policy()

        toggle()
        return toggle

    @contextlib.contextmanager
    def outage(self):
        self.admin("sys/seal")
        try:
            yield
        finally:
            self.unseal()


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to a port, or while it is down hangs up on them."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = port
        self.down = False

    def finish_request(self, near, _):
        if self.down:
            return
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.port)) as far,
        ):
            while ready := select.select([near, far], [], [], patience())[0]:
                if not (data := ready[0].recv(65536)):
                    return
                (far if ready[0] is near else near).sendall(data)


class Moto(KeyService):
    """Its keys are in memory, so an outage is the work of a relay in front of it."""

    program = MOTO
    usual_revocation = "disabled"
    region = "eu-west-1"

    def start(self):
        self.launch("--host", "127.0.0.1", "--port", str(self.port))
        self.await_status("/moto-api/data.json", 200)
        self.relay = self.cleanup.enter_context(Relay(self.port))
        threading.Thread(target=self.relay.serve_forever, daemon=True).start()
        self.cleanup.callback(self.relay.shutdown)
        self.endpoint = f"http://127.0.0.1:{self.relay.server_address[1]}"

        self.iam("CreateUser")
        needed = ["kms:DescribeKey", "kms:Encrypt", "kms:Decrypt"]
        self.iam("PutUserPolicy", PolicyName="airlock", PolicyDocument=self.policy("Allow", needed))
        self.access = self.make_access_key()
        self.settings = (
            f'[kms.aws]\nregion = "{self.region}"\nendpoint = "{self.endpoint}"\n'
            f'access_key_id = "{self.access[0]}"\nsecret_access_key = "{self.access[1]}"\n'
        )

    @staticmethod
    def policy(effect, actions):
        statement = {"Effect": effect, "Action": actions, "Resource": "*"}
        return json.dumps({"Version": "2012-10-17", "Statement": [statement]})

    def admin(self, service, body, headers):
        """moto checks the signature of every request but this next one."""
        scope = f"AWS4-HMAC-SHA256 Credential=admin/20260101/{self.region}/{service}/aws4_request,"
        self.check_after(b"inf")
        try:
            return request("POST", self.url, body, headers | {"Authorization": scope}).expect(200)
        finally:
            self.check_after(b"0")

    def check_after(self, requests):
        url = f"{self.url}/moto-api/reset-auth"
        request("POST", url, requests, {"Content-Type": "text/plain"}).expect(200)

    def iam(self, action, **fields):
        body = urlencode(
            {"Action": action, "Version": "2010-05-08", "UserName": "airlock"} | fields
        )
        reply = self.admin("iam", body, {"Content-Type": "application/x-www-form-urlencoded"})
        return ElementTree.fromstring(reply.body)

    def kms(self, action, **fields):
        kind = "application/x-amz-json-1.1"
        headers = {"X-Amz-Target": f"TrentService.{action}", "Content-Type": kind}
        return self.admin("kms", fields, headers)

    def make_access_key(self):
        made = self.iam("CreateAccessKey")
        return [made.findtext(f".//{{*}}{name}") for name in ("AccessKeyId", "SecretAccessKey")]

    def login(self, access=None):
        key_id, secret = access or self.access
        return {
            "AWS_REGION": self.region,
            "AWS_ENDPOINT_URL_KMS": self.endpoint,
            "AWS_ACCESS_KEY_ID": key_id,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_SESSION_TOKEN": "",
        }

    def expired_login(self):
        """moto's logins never expire, so this one is deleted."""
        access = self.make_access_key()
        self.iam("DeleteAccessKey", AccessKeyId=access[0])
        return self.login(access)

    def web_identity_login(self):
        """A role that may use the keys and the bucket "airlock". moto takes any token for it."""
        role = f"r{secrets.token_hex(6)}"
        trust = {
            "Effect": "Allow",
            "Principal": {"Federated": "issuer.test"},
            "Action": "sts:AssumeRoleWithWebIdentity",
        }
        document = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
        made = self.iam("CreateRole", RoleName=role, AssumeRolePolicyDocument=document)
        may = self.policy("Allow", ["kms:*", "s3:*"])
        self.iam("PutRolePolicy", RoleName=role, PolicyName="airlock", PolicyDocument=may)
        (self.folder / "token").write_text("a.web.token\n")
        # Unlike AWS, it would want the call to STS signed, so that next one goes unchecked.
        self.check_after(b"inf")
        request("PUT", f"{self.url}/airlock")
        self.check_after(b"1")
        return {
            "AWS_REGION": self.region,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_STS": self.url,
            "AWS_ROLE_ARN": made.findtext(".//{*}Arn"),
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(self.folder / "token"),
        }

    def make_key(self):
        return "aws:" + self.kms("CreateKey").json["KeyMetadata"]["Arn"]

    def on_key(self, action, key, **fields):
        self.kms(action, KeyId=key.rpartition("/")[2], **fields)

    def make_alias(self, key):
        alias = f"alias/a{secrets.token_hex(6)}"
        self.kms("CreateAlias", AliasName=alias, TargetKeyId=key.rpartition("/")[2])
        return f"aws:{alias}"

    def move_alias(self, alias, key):
        name = alias.removeprefix("aws:")
        self.kms("UpdateAlias", AliasName=name, TargetKeyId=key.rpartition("/")[2])

    def rotate(self, key):
        """moto notes it, and keeps the key's material."""
        self.on_key("RotateKeyOnDemand", key)

    def disable(self, key):
        self.on_key("DisableKey", key)
        return lambda: self.on_key("EnableKey", key)

    def delete(self, key):
        def undo():
            self.on_key("CancelKeyDeletion", key)
            self.on_key("EnableKey", key)

        self.on_key("ScheduleKeyDeletion", key, PendingWindowInDays=7)
        return undo

    def deny(self, key):
        def put(effect):
            policy = self.policy(effect, ["kms:*"])
            self.on_key("PutKeyPolicy", key, PolicyName="default", Policy=policy)

        put("Deny")
        return lambda: put("Allow")

    @contextlib.contextmanager
    def outage(self):
        self.relay.down = True
        try:
            yield
        finally:
            self.relay.down = False
