#include "control/secrets/keys.h"

#include "control/lookups.h"
#include "control/parts.h"
#include "database/accounts.h"
#include "database/secret_uses.h"
#include "vault/keyring.h"

namespace airlock::control {
namespace {

using database::Connection;

constexpr std::array state_names = {"active", "unreachable", "locking", "revoked"};

Task<Result<void>> log_change(const Parts& parts, SecretEvent event) {
  event.at = parts.options.now();
  return parts.database->write(
      [event](Connection& db) { return database::add_to_secret_log(db, event); });
}

}  // namespace

Task<Result<Project>> Keys::find(const std::string& project) const {
  return parts_.database->read([project](Connection& db) { return require_project(db, project); });
}

ProjectKey Keys::describe(const Project& project) const {
  const auto [key, state, confirmed_at, trouble] = parts_.keyring->status_of(project.id);
  return {project.name, key, state_names.at(static_cast<size_t>(state)), confirmed_at, trouble};
}

Task<Result<std::vector<ProjectKey>>> Keys::list() {
  CO_TRY_LET(projects, co_await parts_.database->read(&database::list_projects));
  std::vector<ProjectKey> all;
  all.reserve(projects.size());
  for (const Project& project : projects) all.push_back(describe(project));
  co_return all;
}

Task<Result<ProjectKey>> Keys::check(std::string project) {
  CO_TRY_LET(found, co_await find(project));
  co_await parts_.keyring->check(found.id);
  co_return describe(found);
}

Task<Result<ProjectKey>> Keys::rewrap(Caller caller, std::string project,
                                      std::optional<std::string> key) {
  CO_TRY_LET(found, co_await find(project));
  CO_TRY(co_await parts_.keyring->rewrap(found.id, key));
  const ProjectKey described = describe(found);
  CO_TRY(co_await log_change(parts_, {.action = key ? "key-set" : "key-rotate",
                                      .who = caller.name,
                                      .project = found.id.str(),
                                      .secret = described.key}));
  co_return described;
}

Task<Result<void>> Keys::rotate_key_file(Caller caller) {
  CO_TRY(co_await parts_.keyring->rotate_key_file());
  co_return co_await log_change(
      parts_,
      {.action = "key-rotate", .who = caller.name, .secret = std::string(vault::local_key)});
}

Task<Result<ProjectKey>> Keys::set_revoked(std::string project, bool revoked) {
  CO_TRY_LET(found, co_await find(project));
  CO_TRY(co_await parts_.keyring->set_disabled(found.id, revoked));
  co_return describe(found);
}

}  // namespace airlock::control
