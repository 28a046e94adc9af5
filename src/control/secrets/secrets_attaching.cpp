// The calls of Secrets that say which of them a sandbox may use.

#include "control/lookups.h"
#include "control/networks.h"
#include "control/secrets/secrets.h"
#include "database/database.h"
#include "database/networks.h"
#include "database/secret_uses.h"
#include "database/secrets.h"

namespace airlock::control {
namespace {

using database::Connection;

std::set<std::string> names_of(const std::vector<Attachment>& attachments) {
  std::set<std::string> names;
  for (const Attachment& each : attachments) names.insert(each.name);
  return names;
}

Result<void> check_attachable(const std::optional<Secret>& secret, const std::string& name) {
  if (!secret) {
    return fail(Code::invalid_argument, "there is no secret {}: make it with `airlock secret set`",
                name);
  }
  if (!secret->terms.hosts.empty()) return ok();
  return fail(Code::invalid_argument,
              "the secret {} has no hosts of its own, so only a rule can name it", name);
}

}  // namespace

Result<void> take_on_attachments(Connection& db, const Sandbox& sandbox,
                                 const std::vector<Attachment>& all, const std::string& who,
                                 WallTime now) {
  TRY_LET(earlier, database::read_attachments(db, sandbox.id));
  TRY_LET(owners, database::owners_around(db, sandbox.id));
  const auto before = names_of(earlier);
  const auto after = names_of(all);
  std::vector<std::string> changed;
  std::ranges::set_symmetric_difference(before, after, std::back_inserter(changed));
  for (const auto& name : changed) {
    TRY_LET(secret, database::find_narrowest(db, owners, name));
    if (after.contains(name)) TRY(check_attachable(secret, name));
    SecretEvent event{.at = now,
                      .action = after.contains(name) ? "attach" : "detach",
                      .who = who,
                      .project = sandbox.project.str(),
                      .sandbox = sandbox.id.str(),
                      .secret = name};
    if (secret) event.describe(*secret);
    TRY(database::add_to_secret_log(db, event));
  }
  return database::write_attachments(db, sandbox.id, all);
}

Task<Result<std::vector<Attachment>>> Secrets::attachments_of(ProjectId project, SandboxId id) {
  return database_->read([project, id](Connection& db) -> Result<std::vector<Attachment>> {
    TRY(find_own_live(db, project, id));
    return database::read_attachments(db, id);
  });
}

Task<Result<void>> Secrets::replace_attachments(Caller caller, SandboxId id,
                                                std::vector<Attachment> all) {
  const auto change = [&, now = now_()](Connection& db) -> Result<Sandbox> {
    TRY_LET(sandbox, find_own_live(db, caller.project.value(), id));
    TRY(take_on_attachments(db, sandbox, all, caller.name, now));
    TRY(database::raise_revision(db, id));
    return std::move(sandbox);
  };
  const auto sandbox = co_await database_->write(change);
  const SecretPlace place{.sandbox = id};
  if (!sandbox) co_await log_refusal("attach", caller, place, "", sandbox.error());
  CO_TRY(sandbox);
  co_return co_await networks_->enforce_stored(std::vector{*sandbox});
}

Task<Result<std::vector<std::string>>> Secrets::warnings_for(SandboxId id) {
  return database_->read([id](Connection& db) -> Result<std::vector<std::string>> {
    TRY_LET(rights, database::read_rights(db, id));
    TRY_LET(grants, database::read_grants(db, id, rights.policy));
    return warnings(rights, grants);
  });
}

}  // namespace airlock::control
