#pragma once

#include "database/database.h"
#include "model/layout.h"

// A single machine's database may be PostgreSQL, and may become a cluster's. Call these once
// control is open, since they seal what they store.
namespace airlock::cli {

// Makes this data directory the node `local` of that database, unless another one is.
Task<Result<void>> claim_shared_database(database::Database& database, Layout layout);

// Stores what replicas would need to carry on: the keys of `airlock env`, and the authority that
// guests trust.
Task<Result<void>> store_for_replicas(database::Database& database, Layout layout);

}  // namespace airlock::cli
