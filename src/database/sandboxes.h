#pragma once

#include <array>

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
  WallTime time;
  std::string id;
};

struct Listing {
  SandboxFilter filter;
  ListOrder order = ListOrder::newest_first;
  std::optional<Position> after;
  size_t limit = 0;
};

// In the order of their enums.
inline constexpr std::array wanted_names = {"running", "paused", "gone"};
inline constexpr std::array sandbox_state_names = {"starting", "running", "paused", "ended"};

// From three columns, of which this is the first.
Shape shape_in(const Row& row, size_t column);

Result<std::optional<Sandbox>> find_sandbox(Connection& db, const SandboxId& id);
Result<std::optional<Sandbox>> find_sandbox_by_token(Connection& db, const std::string& token);
Result<std::optional<KeyedSandbox>> find_sandbox_by_key(Connection& db, const ProjectId& project,
                                                        const std::string& idempotency_key);

// Those that have started, and are not wanted gone, builders or companions.
Result<std::vector<Sandbox>> list_sandboxes(Connection& db, const ProjectId& project,
                                            const Listing& listing);
Result<std::vector<Sandbox>> list_unended(Connection& db);
Result<std::vector<Sandbox>> list_unended_of(Connection& db, const ProjectId& project);
Result<std::vector<Sandbox>> list_placed_on(Connection& db, const NodeId& node);
// Those that are not as they are wanted, and that no replica has claimed.
Result<std::vector<Sandbox>> list_unsettled(Connection& db);
Result<std::vector<SandboxId>> list_unclaimed_builders(Connection& db);
// Running past its deadline, paused past its retention, or a companion that is to end.
Result<std::vector<Sandbox>> list_overdue(Connection& db, WallTime now);
Result<std::optional<Sandbox>> find_companion(Connection& db, const SandboxId& owner);

Result<Metadata> read_metadata(Connection& db, const SandboxId& id);
// Of each, in their order.
Result<std::vector<Metadata>> read_metadata(Connection& db, const std::vector<Sandbox>& sandboxes);
Result<Environment> read_environment(Connection& db, const SandboxId& id);
Result<std::vector<SandboxEvent>> read_events(Connection& db, const SandboxId& id);

Result<void> add_event(Connection& db, const std::string& id, const std::string& message,
                       WallTime now);

// The changes below add to the sandbox's events. One that does not apply to the sandbox as it
// stands does nothing, so each can be repeated.

// Its project's key must be open.
Result<void> insert_sandbox(Connection& db, const Sandbox& sandbox, const Metadata& metadata,
                            const Environment& environment,
                            const std::optional<Idempotency>& idempotency);

// Stores all that model/transitions.h may change. An empty event is not added. A pause ends its
// companion.
Result<void> update_sandbox(Connection& db, const Sandbox& sandbox, const std::string& event,
                            WallTime now);

// Its life counts from now, so the deadline moves by as long as the start took.
Result<void> record_running(Connection& db, const SandboxId& id, WallTime now);

// Moves every earlier deadline, and end of a retention, to `earliest`.
Result<void> postpone_deadlines(Connection& db, WallTime earliest, WallTime now);

// The first reason stands. A sandbox that never ran gives up its idempotency key. Its companion
// ends too.
Result<void> want_gone(Connection& db, const SandboxId& id, const std::string& reason,
                       WallTime now);

// Also drops the environment, the setup, the network policy and its own secrets, and lets go of
// its checkpoints.
Result<void> record_ended(Connection& db, const SandboxId& id, WallTime now);

// Leaves no trace of the sandbox.
Result<void> erase_sandbox(Connection& db, const SandboxId& id);

// Erases up to `limit` sandboxes that ended before `time`, and says how many.
Result<size_t> erase_ended_before(Connection& db, WallTime time, size_t limit);

}  // namespace airlock::database
