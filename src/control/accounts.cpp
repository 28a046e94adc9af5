#include "control/accounts.h"

#include "control/console_sessions.h"
#include "control/lookups.h"
#include "database/accounts.h"
#include "database/database.h"
#include "database/quotas.h"
#include "database/replicas.h"
#include "model/access.h"
#include "vault/keyring.h"

namespace airlock::control {
namespace {

using database::Connection;

Result<Project> add_project(Connection& db, std::string name, std::string organization,
                            WallTime now) {
  TRY(check_account_name("name", name));
  TRY(check_account_name("organization", organization));
  Project project{.id = ProjectId::generate(),
                  .name = std::move(name),
                  .organization = std::move(organization),
                  .created_at = now};
  TRY(database::insert_project(db, project));
  return project;
}

Result<IssuedKey> issue_key(Connection& db, const Project& project, std::string name,
                            WallTime now) {
  TRY(check_key_name(name));
  std::string key = generate_api_key();
  ApiKey record{.id = ApiKeyId::generate(),
                .project = project.name,
                .name = std::move(name),
                .hint = hint_of_key(key),
                .created_at = now};
  TRY(database::insert_api_key(db, project.id, record, key));
  return IssuedKey{std::move(record), std::move(key)};
}

Result<BootstrapKeys> ensure_keys(Connection& db, BootstrapKeys keys, WallTime now) {
  const std::string name(default_account_name);
  TRY_LET(existing, database::find_project(db, name));
  TRY_LET(project, existing ? Result<Project>(*existing) : add_project(db, name, name, now));

  // Earlier keys of the project stay: they may be in use though the file that held them is lost.
  TRY_LET(user, database::find_caller(db, keys.api_key));
  if (!user || user->project != project.id) {
    TRY_LET(issued, issue_key(db, project, "airlock env", now));
    keys.api_key = issued.key;
  }

  TRY_LET(admin, database::find_caller(db, keys.admin_key));
  if (!admin || !admin->is_admin()) {
    keys.admin_key = generate_admin_key();
    TRY(database::replace_admin_key(db, keys.admin_key, now));
  }
  return keys;
}

}  // namespace

Accounts::Accounts(std::shared_ptr<database::Database> database,
                   std::shared_ptr<vault::Keyring> keyring, Clock now)
    : database_(std::move(database)), keyring_(std::move(keyring)), now_(std::move(now)) {}

Task<Result<BootstrapKeys>> Accounts::bootstrap(BootstrapKeys known) {
  auto keys = co_await database_->write(
      [&, now = now_()](Connection& db) { return ensure_keys(db, known, now); });
  CO_TRY(co_await keyring_->follow_projects());
  co_return keys;
}

Task<Result<BootstrapKeys>> Accounts::bootstrap_shared() {
  CO_TRY_LET(text, co_await database_->write([now = now_()](Connection& db) {
    return database::update_shared_value(
        db, "access", [&](std::optional<std::string> kept) -> Result<std::string> {
          const Access known = parse_access(kept.value_or("")).value_or(Access{});
          TRY_LET(keys, ensure_keys(db, {known.api_key, known.admin_key}, now));
          return serialize(Access{.api_key = keys.api_key, .admin_key = keys.admin_key});
        });
  }));
  CO_TRY_LET(access, parse_access(text));
  CO_TRY(co_await keyring_->follow_projects());
  co_return BootstrapKeys{access.api_key, access.admin_key};
}

Task<Result<Caller>> Accounts::authenticate(std::string key) {
  if (key.starts_with(console_token_prefix)) {
    const ConsoleSessions sessions(database_, now_);
    CO_TRY_LET(session, co_await sessions.find(key));
    CO_TRY(co_await keyring_->follow(session.caller.project));
    co_return std::move(session.caller);
  }
  CO_TRY_LET(caller, co_await database_->read(
                         [&](Connection& db) { return database::find_caller(db, key); }));
  if (!caller) co_return fail(Code::unauthenticated, "the API key is unknown, or has been revoked");
  CO_TRY(co_await keyring_->follow(caller->project));
  co_return std::move(*caller);
}

Task<Result<Project>> Accounts::create_project(std::string name,
                                               std::optional<std::string> organization) {
  auto project = co_await database_->write([&, now = now_()](Connection& db) {
    return add_project(db, name, organization.value_or(std::string(default_account_name)), now);
  });
  CO_TRY(co_await keyring_->follow_projects());
  co_return project;
}

Task<Result<std::vector<Project>>> Accounts::list_projects() {
  return database_->read(&database::list_projects);
}

Task<Result<void>> Accounts::set_durability(std::string project, std::optional<bool> durable) {
  return database_->write([project, durable](Connection& db) -> Result<void> {
    TRY_LET(found, require_project(db, project));
    return database::set_durability(db, found.id, durable);
  });
}

Task<Result<QuotaReport>> Accounts::quota_of(std::string project) {
  return database_->read([project](Connection& db) -> Result<QuotaReport> {
    TRY_LET(found, require_project(db, project));
    TRY_LET(quota, database::read_quota(db, found.id));
    TRY_LET(used, database::read_usage(db, found.id));
    TRY_LET(stored, database::read_stored_mib(db, found.id));
    return QuotaReport{quota, used, stored};
  });
}

Task<Result<void>> Accounts::set_quota(std::string project, Quota quota) {
  return database_->write([project, quota](Connection& db) -> Result<void> {
    TRY_LET(found, require_project(db, project));
    return database::write_quota(db, found.id, quota);
  });
}

Task<Result<void>> Accounts::delete_project(std::string project) {
  CO_TRY(co_await database_->write([&](Connection& db) -> Result<void> {
    TRY_LET(found, require_project(db, project));
    return database::delete_project(db, found);
  }));
  co_return co_await keyring_->follow_projects();
}

Task<Result<IssuedKey>> Accounts::create_key(std::string project, std::string name) {
  return database_->write([project, name, now = now_()](Connection& db) -> Result<IssuedKey> {
    TRY_LET(found, require_project(db, project));
    return issue_key(db, found, name, now);
  });
}

Task<Result<std::vector<ApiKey>>> Accounts::list_keys(std::optional<std::string> project) {
  return database_->read([project](Connection& db) -> Result<std::vector<ApiKey>> {
    if (!project) return database::list_api_keys(db, std::nullopt);
    TRY_LET(found, require_project(db, *project));
    return database::list_api_keys(db, found.id);
  });
}

Task<Result<void>> Accounts::revoke_key(ApiKeyId id) {
  return database_->write([id](Connection& db) { return database::delete_api_key(db, id); });
}

}  // namespace airlock::control
