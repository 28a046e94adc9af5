#pragma once

#include "database/connection.h"
#include "model/sandbox.h"

// Queries on sandboxes. Call them inside a transaction.
namespace airlock::database {

struct Idempotency {
  std::string key;
  std::string request_digest;
};

struct KeyedSandbox {
  Sandbox sandbox;
  std::string request_digest;
};

// A place in the order of a listing.
struct Position {
  WallTime started_at;
  SandboxId id;
};

struct Listing {
  SandboxFilter filter;
  ListOrder order = ListOrder::newest_first;
  std::optional<Position> after;
  size_t limit = 0;
};

Result<std::optional<Sandbox>> find_sandbox(Connection& db, const SandboxId& id);
Result<std::optional<Sandbox>> find_sandbox_by_token(Connection& db, const std::string& token);
Result<std::optional<KeyedSandbox>> find_sandbox_by_key(Connection& db, const ProjectId& project,
                                                        const std::string& idempotency_key);

Result<std::vector<Sandbox>> list_running(Connection& db, const ProjectId& project,
                                          const Listing& listing);
Result<std::vector<Sandbox>> list_unended(Connection& db);
Result<std::vector<Sandbox>> list_overdue(Connection& db, WallTime now);

Result<Metadata> read_metadata(Connection& db, const SandboxId& id);
Result<Environment> read_environment(Connection& db, const SandboxId& id);
Result<std::vector<SandboxEvent>> read_events(Connection& db, const SandboxId& id);

Result<void> add_event(Connection& db, const std::string& id, const std::string& message,
                       WallTime now);

// The changes below add to the sandbox's events. One that does not apply to the sandbox as it
// stands does nothing, so each can be repeated.

Result<void> insert_sandbox(Connection& db, const Sandbox& sandbox, const Metadata& metadata,
                            const Environment& environment,
                            const std::optional<Idempotency>& idempotency);

// Its life counts from now, so the deadline moves by as long as the start took.
Result<void> record_running(Connection& db, const SandboxId& id, WallTime now);

Result<void> set_deadline(Connection& db, const SandboxId& id, WallTime deadline, WallTime now);

// Moves every earlier deadline to `earliest`.
Result<void> postpone_deadlines(Connection& db, WallTime earliest, WallTime now);

// The first reason stands. A sandbox that never ran gives up its idempotency key.
Result<void> want_gone(Connection& db, const SandboxId& id, const std::string& reason,
                       WallTime now);

// Also drops the environment and the network policy, which may hold secrets.
Result<void> record_ended(Connection& db, const SandboxId& id, WallTime now);

// Leaves no trace of the sandbox.
Result<void> erase_sandbox(Connection& db, const SandboxId& id);

// Erases up to `limit` sandboxes that ended before `time`, and says how many.
Result<size_t> erase_ended_before(Connection& db, WallTime time, size_t limit);

}  // namespace airlock::database
