#pragma once

#include "database/connection.h"
#include "model/cluster/node_record.h"

// Queries on the nodes of a cluster and their leases. Call them inside a transaction.
namespace airlock::database {

// By name.
Result<std::vector<NodeRecord>> list_nodes(Connection& db);
Result<std::optional<NodeRecord>> find_node(Connection& db, const NodeId& id);

// An id belongs to the key that it first joined with: any other is Code::forbidden.
Result<void> record_joined(Connection& db, const NodeId& id, const std::string& name,
                           const std::string& public_key, WallTime now);
// Code::not_found if the node has been removed.
Result<Grant> renew_lease(Connection& db, const NodeId& id, const Renewal& renewal,
                          std::chrono::milliseconds lease, WallTime now);
// A replica chooses by what it last saw, so this comes with each placement that it records.
Result<bool> takes_sandboxes(Connection& db, const NodeId& id);
Result<void> set_draining(Connection& db, const NodeId& id, bool draining);
// Whether no sandbox may have a VM there, and nothing there waits to be uploaded.
Result<bool> is_vacant(Connection& db, const NodeId& id);

// Fences the node and takes its sandboxes from it. False if it has renewed since `beat`.
Result<bool> record_lost(Connection& db, const NodeId& id, int64_t beat);
// Of one that is lost, with what is known of its pool.
Result<void> erase_node(Connection& db, const NodeId& id);

}  // namespace airlock::database
