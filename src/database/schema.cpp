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

constexpr std::array migrations = {Migration{"accounts and sandboxes", accounts_and_sandboxes},
                                   Migration{"networks", networks}};

}  // namespace

std::span<const Migration> schema() { return migrations; }

}  // namespace airlock::database
