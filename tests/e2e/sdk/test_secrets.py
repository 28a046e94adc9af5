import os

import e2b
import pytest

from support.sdk import run

pytestmark = pytest.mark.newest_sdk


@pytest.fixture
def name(server):
    name = f"key-{os.urandom(4).hex()}"
    yield name
    e2b.Secret.destroy(name)


def test_a_secret_is_made_updated_listed_and_destroyed_and_never_read(server, name):
    made = e2b.Secret.create(name.upper(), "first-value", {"team": "a"})
    assert (made.name, made.version, made.metadata) == (name, 1, {"team": "a"})
    assert made.secret_id.startswith("sec_")
    assert e2b.Secret.fill(made) == e2b.Secret.fill(name)
    with pytest.raises(e2b.SecretException, match="409"):
        e2b.Secret.create(name, "again")

    updated = e2b.Secret.update(made.secret_id, "second-value")
    assert (updated.secret_id, updated.version) == (made.secret_id, 2)
    assert e2b.Secret.get_info(name).metadata == {"team": "a"}
    assert e2b.Secret.update(name, "third-value", {}).metadata == {}
    assert e2b.Secret.get_info(name, include_placeholder=False).placeholder is None
    for path in ("/secrets", f"/secrets/{name}", f"/airlock/v1/secrets/{name}"):
        body = server.api("GET", path).expect(200).body
        # Airlock's own route gives the name as it was typed.
        assert name.encode() in body.lower() and b"-value" not in body

    other = e2b.Secret.create(f"{name}-2", "other-value")
    pages, listed = e2b.Secret.list(limit=1), []
    while pages.has_next:
        listed += [each.name for each in pages.next_items()]
    assert [each for each in listed if each.startswith(name)] == [other.name, name]

    assert e2b.Secret.destroy(other.secret_id)
    assert not e2b.Secret.destroy(other.secret_id)
    assert not e2b.Secret.exists(other.name)
    with pytest.raises(e2b.SecretNotFoundException):
        e2b.Secret.update(other.name, "too late")


def test_a_value_with_a_line_break_is_refused(name):
    with pytest.raises(e2b.SecretException, match="value holds a line break"):
        e2b.Secret.create(name, "a\r\nHost: b.test")
    assert not e2b.Secret.exists(name)


def test_a_rule_fills_in_a_secret_by_its_name_or_by_its_random_placeholder(create, hosts, name):
    origin = hosts.add_mock("keyed.test")

    def setting(header, value):
        return {"rules": {"keyed.test": [{"transform": {"headers": {header: value}}}]}}

    def call(url="https://keyed.test"):
        origin.forget()
        return run(sandbox, f"curl -sS -w '%{{http_code}}' {url}").stdout

    e2b.Secret.create(name, "first-value")
    sandbox = create(network=setting("X-Key", f"<{e2b.Secret.fill(name)}>"))
    assert call().endswith("200") and origin.got("X-Key: <first-value>\r\n")
    e2b.Secret.update(name, "second-value")
    assert call().endswith("200") and origin.got("X-Key: <second-value>\r\n")
    assert call("http://keyed.test").endswith("200") and not origin.got("X-Key")
    assert "-value" not in repr(sandbox.get_info())

    # Its name no longer stands for it.
    e2b.Secret.destroy(name)
    hidden = e2b.Secret.create(name, "third-value", randomized_placeholder=True)
    assert hidden.placeholder.startswith("${e2b.secrets.v2.")
    assert name in (refusal := call()) and refusal.endswith("403") and not origin.requests
    sandbox.update_network(setting("X-Key", e2b.Secret.fill(hidden)))
    assert call().endswith("200") and origin.got("X-Key: third-value\r\n")
    e2b.Secret.update(name, "fourth-value")
    assert e2b.Secret.get_info(name).placeholder == hidden.placeholder
    assert call().endswith("200") and origin.got("X-Key: fourth-value\r\n")

    for header in ("Host", "Content-Length", "Transfer-Encoding"):
        with pytest.raises(e2b.SandboxException, match=f'"{header}" is not one that can be set'):
            sandbox.update_network(setting(header, hidden.placeholder))
