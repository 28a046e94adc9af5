#pragma once

#include "database/connection.h"
#include "model/account.h"

// Queries on organizations, projects and keys. Call them inside a transaction.
namespace airlock::database {

// Makes its organization too, if that is missing. Code::already_exists if the name is taken.
Result<void> insert_project(Connection& db, const Project& project);
Result<std::optional<Project>> find_project(Connection& db, const std::string& id_or_name);
Result<std::vector<Project>> list_projects(Connection& db);
Result<void> set_durability(Connection& db, const ProjectId& project, std::optional<bool> durable);
// With its keys, secrets and ended sandboxes. Code::conflict if it has any other sandbox.
Result<void> delete_project(Connection& db, const Project& project);

// Only a hash of `secret` is stored.
Result<void> insert_api_key(Connection& db, const ProjectId& project, const ApiKey& key,
                            std::string_view secret);
Result<std::vector<ApiKey>> list_api_keys(Connection& db, const std::optional<ProjectId>& project);
// Code::not_found if there is none.
Result<void> delete_api_key(Connection& db, const ApiKeyId& id);

// Any earlier one stops working.
Result<void> replace_admin_key(Connection& db, std::string_view secret, WallTime now);

Result<std::optional<Caller>> find_caller(Connection& db, std::string_view secret);

}  // namespace airlock::database
