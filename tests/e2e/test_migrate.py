"""`airlock migrate`: from SQLite and a folder to PostgreSQL and S3."""

import json
import shutil

import pytest

from support.postgres import Postgres
from support.seaweed import WEED, Seaweed
from support.stores import await_uploads, store_of

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(not WEED, reason="SeaweedFS is not installed")]


def secrets_of(server):
    return json.loads(server.cli("secret", "ls", "--json").stdout)


def test_a_paused_sandbox_and_a_secret_move_to_postgresql_and_s3(empty_server, hosts):
    origin = hosts.add_mock("moved.test")
    server = empty_server.start(hosts.settings(), warm=0)
    server.cli("secret", "set", "TOKEN", "--host", origin.name, stdin=b"hush")
    made = server.cli("create", "--allow", origin.name, "--secret", "TOKEN")
    sandbox = made.stdout.decode().strip()
    server.output(sandbox, "echo in memory >/dev/shm/file")
    server.pause(sandbox).expect(204)
    await_uploads(server, sandbox)
    access, secrets = server.access, secrets_of(server)

    with Postgres() as postgres, Seaweed() as store:
        postgres.start()
        server.variables = store.start().environment()
        settings = f'database = "{postgres.url()}"\nobject_store = "{store.url()}"\n'
        config = server.folder / "new.toml"
        config.write_text(settings)

        def migrate(expect, env=None):
            env = server.variables | (env or {})
            result = server.cli("migrate", "--config", config, expect=expect, env=env)
            said = (result.stdout + result.stderr).decode()
            assert postgres.password not in said
            return said

        assert "airlock stop" in migrate(1)
        server.stop()
        assert "403" in migrate(1, {"AWS_SECRET_ACCESS_KEY": "wrong"})
        aside = store_of(server).rename(server.folder / "objects")
        assert "--objects-from" in migrate(1)
        aside.rename(store_of(server))

        postgres.sql(
            "CREATE TABLE projects (in_the_way TEXT); ALTER TABLE projects OWNER TO airlock"
        )
        assert "projects" in migrate(1)
        assert not (server.data / "state/node-id").exists()
        postgres.sql("DROP TABLE projects")

        database = server.data / "state/airlock.db"
        before = database.read_bytes(), sorted(store_of(server).rglob("*"))
        assert "master.key" in migrate(0)
        assert (database.read_bytes(), sorted(store_of(server).rglob("*"))) == before
        assert (server.data / "state/node-id").read_text() == "local\n"
        names = postgres.sql("SELECT name FROM cluster_values ORDER BY name")
        assert names == ["access", "gateway authority"]
        stored = "".join(postgres.sql("SELECT value FROM cluster_values"))
        assert server.access["adminKey"] not in stored and "PRIVATE KEY" not in stored
        assert "not empty" in migrate(1)

        # So that it all has to come from the new places.
        database.unlink()
        (server.data / "pool.img").unlink(missing_ok=True)
        shutil.rmtree(server.data / "pool")
        shutil.rmtree(store_of(server))
        server.start(settings + hosts.settings(), warm=0)
        assert (server.access, secrets_of(server)) == (access, secrets)
        server.resume(sandbox).expect(201)
        assert server.output(sandbox, "cat /dev/shm/file") == "in memory\n"
        server.output(sandbox, f"curl -sS https://{origin.name}/")
        assert origin.got("Bearer hush")
        assert not database.exists()
        server.clear_and_stop()

        # As another machine would be, which was given the same settings and key file.
        (server.data / "state/node.key").unlink()
        refused = server.cli("serve", "--config", config, expect=1, env=server.variables)
        assert b"another data directory" in refused.stderr
