#include <array>

#include "database/migrations.h"

namespace airlock::database {
namespace {

// Times are milliseconds since 1970.
constexpr auto accounts_and_sandboxes = R"(
CREATE TABLE organizations (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  created_at BIGINT NOT NULL
);

CREATE TABLE projects (
  id TEXT PRIMARY KEY,
  organization_id TEXT NOT NULL REFERENCES organizations (id),
  name TEXT NOT NULL UNIQUE,
  created_at BIGINT NOT NULL
);

CREATE TABLE api_keys (
  id TEXT PRIMARY KEY,
  project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
  name TEXT NOT NULL,
  hash TEXT NOT NULL UNIQUE,
  hint TEXT NOT NULL,
  created_at BIGINT NOT NULL
);
CREATE INDEX api_keys_by_project ON api_keys (project_id);

CREATE TABLE admin_keys (
  hash TEXT PRIMARY KEY,
  created_at BIGINT NOT NULL
);

CREATE TABLE sandboxes (
  id TEXT PRIMARY KEY,
  project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
  template_id TEXT NOT NULL,
  vcpus BIGINT NOT NULL,
  memory_mib BIGINT NOT NULL,
  disk_mib BIGINT NOT NULL,
  access_token TEXT NOT NULL UNIQUE,
  started_at BIGINT NOT NULL,
  deadline BIGINT,
  wanted TEXT NOT NULL,
  state TEXT NOT NULL,
  epoch BIGINT NOT NULL,
  end_reason TEXT,
  ended_at BIGINT,
  idempotency_key TEXT,
  request_digest TEXT,
  UNIQUE (project_id, idempotency_key)
);
CREATE INDEX running_by_start ON sandboxes (project_id, started_at, id)
  WHERE wanted = 'running' AND state = 'running';
CREATE INDEX running_by_deadline ON sandboxes (deadline)
  WHERE wanted = 'running' AND state = 'running';
CREATE INDEX sandboxes_by_end ON sandboxes (ended_at);

CREATE TABLE sandbox_metadata (
  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
  name TEXT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (sandbox_id, name)
);

CREATE TABLE sandbox_environment (
  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
  name TEXT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (sandbox_id, name)
);

CREATE TABLE sandbox_events (
  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
  number BIGINT NOT NULL,
  happened_at BIGINT NOT NULL,
  message TEXT NOT NULL,
  PRIMARY KEY (sandbox_id, number)
);
)";

constexpr auto networks = R"(
ALTER TABLE projects ADD COLUMN network_ceiling TEXT;
ALTER TABLE projects ADD COLUMN ceiling_revision BIGINT NOT NULL DEFAULT 0;

CREATE TABLE sandbox_networks (
  sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,
  policy TEXT NOT NULL,
  revision BIGINT NOT NULL
);

CREATE TABLE egress_log (
  project_id TEXT NOT NULL,
  number BIGINT NOT NULL,
  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
  decided_at BIGINT NOT NULL,
  allowed BIGINT NOT NULL,
  protocol TEXT NOT NULL,
  host TEXT NOT NULL,
  port BIGINT NOT NULL,
  method TEXT NOT NULL,
  path TEXT NOT NULL,
  reason TEXT NOT NULL,
  repeats BIGINT NOT NULL,
  PRIMARY KEY (project_id, number)
);
CREATE INDEX egress_log_by_sandbox ON egress_log (sandbox_id, number);
)";

constexpr auto checkpoints = R"(
ALTER TABLE projects ADD COLUMN durable BIGINT;

ALTER TABLE sandboxes ADD COLUMN pause_on_timeout TEXT;
ALTER TABLE sandboxes ADD COLUMN auto_resume BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN paused_retention_s BIGINT;
ALTER TABLE sandboxes ADD COLUMN durable BIGINT NOT NULL DEFAULT 1;
ALTER TABLE sandboxes ADD COLUMN pause_contents TEXT NOT NULL DEFAULT 'full';
ALTER TABLE sandboxes ADD COLUMN pause_needs_health BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN pause_wakes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN pause_reason TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN pause_deadline_counts BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN expires_at BIGINT;
ALTER TABLE sandboxes ADD COLUMN head TEXT;
ALTER TABLE sandboxes ADD COLUMN rollback_to TEXT;
ALTER TABLE sandboxes ADD COLUMN born_from TEXT;
ALTER TABLE sandboxes ADD COLUMN stopped_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN crashes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN crashes_in_a_row BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN crashed_at BIGINT;
ALTER TABLE sandboxes ADD COLUMN crash_reason TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN trouble TEXT NOT NULL DEFAULT '';
DROP INDEX running_by_start;
CREATE INDEX unended_by_start ON sandboxes (project_id, started_at, id) WHERE wanted <> 'gone';
CREATE INDEX sandboxes_by_expiry ON sandboxes (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX sandboxes_by_head ON sandboxes (head) WHERE head IS NOT NULL;
CREATE INDEX sandboxes_by_birth ON sandboxes (born_from) WHERE born_from IS NOT NULL;
CREATE INDEX sandboxes_by_rollback ON sandboxes (rollback_to) WHERE rollback_to IS NOT NULL;

-- A row outlives its sandbox and its project, until the node has removed the files.
CREATE TABLE checkpoints (
  id TEXT PRIMARY KEY,
  project_id TEXT NOT NULL,
  sandbox_id TEXT NOT NULL,
  contents TEXT NOT NULL,
  cause TEXT NOT NULL,
  state TEXT NOT NULL,
  in_history BIGINT NOT NULL DEFAULT 0,
  number BIGINT NOT NULL DEFAULT 0, -- Orders a sandbox's own, whatever the clock does.
  taken_at BIGINT NOT NULL,
  stopped_us BIGINT NOT NULL DEFAULT 0,
  added_bytes BIGINT NOT NULL DEFAULT 0,
  guest_answered BIGINT NOT NULL DEFAULT 1,
  runtime TEXT,
  durable BIGINT NOT NULL,
  uploaded_at BIGINT
);
CREATE INDEX checkpoints_by_sandbox ON checkpoints (sandbox_id, number);
CREATE INDEX checkpoints_by_state ON checkpoints (state, in_history);

CREATE TABLE snapshots (
  id TEXT PRIMARY KEY,
  project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
  name TEXT,
  checkpoint_id TEXT NOT NULL REFERENCES checkpoints (id),
  sandbox_id TEXT NOT NULL,
  vcpus BIGINT NOT NULL,
  memory_mib BIGINT NOT NULL,
  disk_mib BIGINT NOT NULL,
  environment TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  UNIQUE (project_id, name)
);
CREATE INDEX snapshots_by_checkpoint ON snapshots (checkpoint_id);
)";

constexpr auto archives = R"(
CREATE TABLE archive_keys (
  scope TEXT PRIMARY KEY,
  wrapped TEXT NOT NULL
);

-- Its id is its checkpoint's, which it outlives until it is collected.
CREATE TABLE archives (
  id TEXT PRIMARY KEY,
  manifest_key TEXT NOT NULL,
  is_template BIGINT NOT NULL,
  root TEXT,
  begun_at BIGINT NOT NULL,
  complete BIGINT NOT NULL DEFAULT 0,
  sent_bytes BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE packs (
  key TEXT PRIMARY KEY,
  stored BIGINT NOT NULL DEFAULT 0,
  damaged BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX packs_unstored ON packs (key) WHERE stored = 0;
CREATE INDEX packs_damaged ON packs (key) WHERE damaged = 1;

CREATE TABLE pins (
  archive TEXT NOT NULL REFERENCES archives (id) ON DELETE CASCADE,
  pack TEXT NOT NULL REFERENCES packs (key),
  PRIMARY KEY (archive, pack)
);
CREATE INDEX pins_by_pack ON pins (pack);

CREATE TABLE chunks (
  name TEXT PRIMARY KEY,
  pack TEXT NOT NULL REFERENCES packs (key) ON DELETE CASCADE,
  start BIGINT NOT NULL,
  length BIGINT NOT NULL
);
CREATE INDEX chunks_by_pack ON chunks (pack);

-- Objects that nothing refers to, until the store has removed them.
CREATE TABLE garbage (
  key TEXT PRIMARY KEY
);
)";

// Sandboxes that were made when no port could be reached do not become public.
constexpr auto previews = R"(
ALTER TABLE sandboxes ADD COLUMN previews_public BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN previews_loopback BIGINT NOT NULL DEFAULT 1;
ALTER TABLE sandboxes ADD COLUMN previews_host TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN previews_https_ports TEXT NOT NULL DEFAULT ''; -- "443,8443"
)";

// A setup is JSON, or empty for the default.
constexpr auto templates = R"(
ALTER TABLE sandboxes ADD COLUMN template_name TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN is_builder BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN setup TEXT NOT NULL DEFAULT '';
ALTER TABLE snapshots ADD COLUMN setup TEXT NOT NULL DEFAULT '';

CREATE TABLE templates (
  id TEXT PRIMARY KEY,
  project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
  name TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  updated_at BIGINT NOT NULL,
  builds BIGINT NOT NULL DEFAULT 0,
  spawns BIGINT NOT NULL DEFAULT 0,
  last_spawned_at BIGINT,
  UNIQUE (project_id, name)
);

CREATE TABLE builds (
  id TEXT PRIMARY KEY,
  template_id TEXT NOT NULL REFERENCES templates (id) ON DELETE CASCADE,
  status TEXT NOT NULL,
  vcpus BIGINT NOT NULL,
  memory_mib BIGINT NOT NULL,
  disk_mib BIGINT NOT NULL,
  max_vcpus BIGINT,
  max_memory_mib BIGINT,
  spare_disk_mib BIGINT NOT NULL,
  tags TEXT NOT NULL, -- That it was declared with: "default,v1"
  created_at BIGINT NOT NULL,
  finished_at BIGINT,
  failed_step TEXT,
  failure TEXT,
  disk TEXT REFERENCES checkpoints (id),
  environment TEXT NOT NULL DEFAULT '',
  setup TEXT NOT NULL DEFAULT ''
);
CREATE INDEX builds_by_template ON builds (template_id, created_at);
CREATE INDEX builds_by_disk ON builds (disk) WHERE disk IS NOT NULL;

CREATE TABLE template_tags (
  template_id TEXT NOT NULL REFERENCES templates (id) ON DELETE CASCADE,
  name TEXT NOT NULL,
  build_id TEXT NOT NULL REFERENCES builds (id) ON DELETE CASCADE,
  created_at BIGINT NOT NULL,
  PRIMARY KEY (template_id, name)
);
CREATE INDEX template_tags_by_build ON template_tags (build_id);

CREATE TABLE build_sizes (
  build_id TEXT NOT NULL REFERENCES builds (id) ON DELETE CASCADE,
  vcpus BIGINT NOT NULL,
  memory_mib BIGINT NOT NULL,
  checkpoint_id TEXT NOT NULL REFERENCES checkpoints (id),
  made_at BIGINT NOT NULL,
  PRIMARY KEY (build_id, vcpus, memory_mib)
);
CREATE INDEX build_sizes_by_checkpoint ON build_sizes (checkpoint_id);

CREATE TABLE build_logs (
  build_id TEXT NOT NULL REFERENCES builds (id) ON DELETE CASCADE,
  number BIGINT NOT NULL,
  logged_at BIGINT NOT NULL,
  level TEXT NOT NULL,
  step TEXT NOT NULL,
  message TEXT NOT NULL,
  PRIMARY KEY (build_id, number)
);

CREATE TABLE build_cache (
  project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
  key TEXT NOT NULL,
  checkpoint_id TEXT NOT NULL REFERENCES checkpoints (id),
  used_at BIGINT NOT NULL,
  PRIMARY KEY (project_id, key)
);
CREATE INDEX build_cache_by_checkpoint ON build_cache (checkpoint_id);
CREATE INDEX build_cache_by_use ON build_cache (project_id, used_at);
)";

constexpr auto secrets = R"(
ALTER TABLE archive_keys ADD COLUMN wrapped_by TEXT NOT NULL DEFAULT 'local';
ALTER TABLE projects ADD COLUMN key_revoked_at BIGINT;
ALTER TABLE sandboxes ADD COLUMN companion_of TEXT;
CREATE INDEX sandboxes_by_companion ON sandboxes (companion_of) WHERE companion_of IS NOT NULL;

CREATE TABLE secrets (
  id TEXT PRIMARY KEY,
  scope TEXT NOT NULL,
  owner TEXT NOT NULL, -- An organization's name, or the id of a project or a sandbox.
  project_id TEXT REFERENCES projects (id) ON DELETE CASCADE,
  name TEXT NOT NULL,
  spelling TEXT NOT NULL,
  alias TEXT NOT NULL,
  version BIGINT NOT NULL,
  terms TEXT NOT NULL,
  metadata TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  updated_at BIGINT NOT NULL,
  UNIQUE (scope, owner, name)
);
CREATE INDEX secrets_by_project ON secrets (project_id, alias);

CREATE TABLE secret_values (
  secret_id TEXT NOT NULL REFERENCES secrets (id) ON DELETE CASCADE,
  version BIGINT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (secret_id, version)
);

CREATE TABLE sandbox_secrets (
  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
  typed TEXT NOT NULL, -- "NAME" or "VARIABLE=NAME"
  PRIMARY KEY (sandbox_id, typed)
);

CREATE TABLE secret_rates (
  secret_id TEXT NOT NULL REFERENCES secrets (id) ON DELETE CASCADE,
  rate TEXT NOT NULL,
  counted TEXT NOT NULL, -- The organization, project or sandbox whose uses these are.
  began_at BIGINT NOT NULL,
  uses BIGINT NOT NULL,
  PRIMARY KEY (secret_id, rate, counted)
);
CREATE INDEX secret_rates_by_counted ON secret_rates (counted);

-- Rows are only ever added, and outlive all that they name.
CREATE TABLE secret_log (
  number BIGINT PRIMARY KEY,
  happened_at BIGINT NOT NULL,
  action TEXT NOT NULL,
  who TEXT NOT NULL,
  refusal TEXT NOT NULL,
  project_id TEXT NOT NULL,
  sandbox_id TEXT NOT NULL,
  secret TEXT NOT NULL,
  secret_id TEXT NOT NULL,
  scope TEXT NOT NULL,
  version BIGINT NOT NULL,
  host TEXT NOT NULL,
  port BIGINT NOT NULL,
  method TEXT NOT NULL,
  path TEXT NOT NULL
);
CREATE INDEX secret_log_by_project ON secret_log (project_id, number);
CREATE INDEX secret_log_by_sandbox ON secret_log (sandbox_id, number);
)";

constexpr auto cluster = R"(
ALTER TABLE sandboxes ADD COLUMN node_id TEXT;
UPDATE sandboxes SET node_id = 'local'
  WHERE ended_at IS NULL AND (wanted <> 'paused' OR state <> 'paused');
CREATE INDEX sandboxes_by_node ON sandboxes (node_id) WHERE node_id IS NOT NULL;
CREATE INDEX sandboxes_unsettled ON sandboxes (started_at) WHERE ended_at IS NULL AND
  (wanted <> state OR rollback_to IS NOT NULL OR (state = 'running' AND node_id IS NULL) OR
   (state = 'paused' AND node_id IS NOT NULL));
CREATE INDEX running_by_project ON sandboxes (project_id) WHERE wanted = 'running';
CREATE INDEX builders ON sandboxes (started_at) WHERE is_builder = 1 AND wanted <> 'gone';
CREATE INDEX builds_under_way ON builds (created_at) WHERE status = 'building';

ALTER TABLE checkpoints ADD COLUMN machine TEXT NOT NULL DEFAULT '';
CREATE INDEX checkpoints_by_project ON checkpoints (project_id);
CREATE INDEX checkpoints_not_uploaded ON checkpoints (id) WHERE uploaded_at IS NULL;

-- The nodes that may have a checkpoint in their pools.
CREATE TABLE copies (
  checkpoint_id TEXT NOT NULL REFERENCES checkpoints (id) ON DELETE CASCADE,
  node_id TEXT NOT NULL,
  PRIMARY KEY (checkpoint_id, node_id)
);
CREATE INDEX copies_by_node ON copies (node_id);
INSERT INTO copies (checkpoint_id, node_id) SELECT id, 'local' FROM checkpoints;

CREATE INDEX archives_of_templates ON archives (begun_at) WHERE is_template = 1;
CREATE INDEX archives_by_root ON archives (root) WHERE root IS NOT NULL;
CREATE INDEX revoked_projects ON projects (id) WHERE key_revoked_at IS NOT NULL;

ALTER TABLE archive_keys ADD COLUMN disabled BIGINT NOT NULL DEFAULT 0;

-- A single machine has no row in these four.
CREATE TABLE nodes (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL,
  public_key TEXT NOT NULL,
  address TEXT NOT NULL DEFAULT '',
  status TEXT NOT NULL DEFAULT '',
  beat BIGINT NOT NULL DEFAULT 0,
  lease_ms BIGINT NOT NULL DEFAULT 0,
  seen_at BIGINT NOT NULL,
  draining BIGINT NOT NULL DEFAULT 0,
  leaving BIGINT NOT NULL DEFAULT 0,
  fenced BIGINT NOT NULL,
  lost BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE replicas (
  id TEXT PRIMARY KEY,
  beat BIGINT NOT NULL
);

CREATE TABLE claims (
  subject TEXT PRIMARY KEY,
  replica_id TEXT NOT NULL
);

CREATE TABLE cluster_values (
  name TEXT PRIMARY KEY,
  value TEXT NOT NULL
);

CREATE TABLE quotas (
  project_id TEXT PRIMARY KEY REFERENCES projects (id) ON DELETE CASCADE,
  sandboxes BIGINT,
  vcpus BIGINT,
  memory_mib BIGINT,
  storage_mib BIGINT,
  creates_per_second BIGINT,
  creates_paid_until_us BIGINT NOT NULL DEFAULT 0
);
)";

constexpr auto console = R"(
-- A row is a sign-in link until that is used. It has one of key_id and admin_hash: its maker.
CREATE TABLE console_sessions (
  hash TEXT PRIMARY KEY,
  is_link BIGINT NOT NULL,
  project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
  key_id TEXT REFERENCES api_keys (id) ON DELETE CASCADE,
  admin_hash TEXT REFERENCES admin_keys (hash) ON DELETE CASCADE,
  expires_at BIGINT NOT NULL
);
CREATE INDEX console_sessions_by_project ON console_sessions (project_id);
CREATE INDEX console_sessions_by_expiry ON console_sessions (expires_at);
)";

constexpr std::array migrations = {Migration{"accounts and sandboxes", accounts_and_sandboxes},
                                   Migration{"networks", networks},
                                   Migration{"checkpoints", checkpoints},
                                   Migration{"archives", archives},
                                   Migration{"previews", previews},
                                   Migration{"templates", templates},
                                   Migration{"secrets", secrets},
                                   Migration{"cluster", cluster},
                                   Migration{"console", console}};

}  // namespace

std::span<const Migration> schema() { return migrations; }

}  // namespace airlock::database
