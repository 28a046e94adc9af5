#pragma once

#include "database/sandboxes.h"
#include "model/secrets/grants.h"
#include "model/secrets/names.h"

// Queries on secrets, their values and whom they are attached to. Call them inside a transaction.
namespace airlock::database {

// Narrowest first: the sandbox, its project and its organization. Empty if there is no sandbox.
using Owners = std::vector<SecretOwner>;
Result<Owners> owners_around(Connection& db, const SandboxId& sandbox);

Result<std::optional<Secret>> find_secret(Connection& db, const SecretOwner& owner,
                                          const std::string& name_or_public_id);
Result<std::optional<Secret>> find_narrowest(Connection& db, const Owners& owners,
                                             const std::string& name);
Result<size_t> count_secrets(Connection& db, const SecretOwner& owner);
// Newest first.
Result<std::vector<Secret>> list_secrets(Connection& db, const SecretOwner& owner,
                                         const std::optional<Position>& after = {},
                                         size_t limit = max_secrets_per_owner);

// Stores `value` as its version, and drops those before `oldest_kept`.
Result<void> write_secret(Connection& db, const Secret& secret, std::string_view value,
                          int64_t oldest_kept);
Result<void> erase_secret(Connection& db, const SecretId& id);
// Newest first, and at least one.
Result<std::vector<std::string>> read_values(Connection& db, const Secret& secret);

Result<std::vector<Attachment>> read_attachments(Connection& db, const SandboxId& sandbox);
Result<void> write_attachments(Connection& db, const SandboxId& sandbox,
                               const std::vector<Attachment>& all);
// Those, and one for each secret of the sandbox's own scope that they leave out.
Result<std::vector<Attachment>> read_usable(Connection& db, const SandboxId& sandbox);

// What its gateway may borrow.
Result<Grants> read_grants(Connection& db, const SandboxId& sandbox, const egress::Policy& policy);

}  // namespace airlock::database
