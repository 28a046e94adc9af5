#include "control/secrets/secrets.h"

#include "control/lookups.h"
#include "control/networks.h"
#include "control/paging.h"
#include "database/accounts.h"
#include "database/database.h"
#include "database/networks.h"
#include "database/sealing.h"
#include "database/secret_uses.h"
#include "database/secrets.h"
#include "model/secrets/terms.h"
#include "vault/totp.h"
#include "vault/uses.h"

namespace airlock::control {
namespace {

using database::Connection;
using database::Owners;
using Mode = SetSecret::Mode;

Result<std::vector<Project>> projects_under(Connection& db, const SecretOwner& owner) {
  if (owner.project)
    return require_project(db, owner.project->str()).map([](auto one) { return std::vector{one}; });
  TRY_LET(all, database::list_projects(db));
  std::erase_if(all, [&](const Project& each) { return each.organization != owner.id; });
  return std::move(all);
}

// The place itself, then the scopes around it.
Result<Owners> owners_of(Connection& db, const Caller& caller, const SecretPlace& place) {
  if (place.organization && place.sandbox) {
    return fail(Code::invalid_argument, "name a sandbox or an organization, not both");
  }
  if (place.organization.has_value() != caller.is_admin()) {
    return fail(
        Code::forbidden,
        "an organization's secrets take the administrator's key, and all others a project's");
  }
  if (place.organization) {
    const SecretOwner owner{Scope::organization, *place.organization};
    TRY_LET(projects, projects_under(db, owner));
    if (!projects.empty()) return Owners{owner};
    return fail(Code::not_found, "no project is in the organization \"{}\"",
                printable(owner.id, 64));
  }
  if (place.sandbox) {
    TRY(find_own_live(db, *caller.project, *place.sandbox));
    return database::owners_around(db, *place.sandbox);
  }
  TRY_LET(project, require_project(db, caller.project->str()));
  return Owners{{Scope::project, project.id.str(), project.id},
                {Scope::organization, project.organization}};
}

// The text is not quoted: it may be a value that was put in the wrong place.
Result<Secret> require_secret(Connection& db, const SecretOwner& owner, const std::string& text) {
  TRY_LET(secret, database::find_secret(db, owner, to_lower(text)));
  if (secret) return std::move(*secret);
  return fail(Code::not_found, "the {} has no secret of that name", to_string(owner.scope));
}

Result<void> log_change(Connection& db, std::string action, const Caller& caller,
                        const Secret& secret, WallTime now) {
  const SecretOwner& owner = secret.owner;
  SecretEvent event{.at = now,
                    .action = std::move(action),
                    .who = caller.name,
                    .project = owner.project ? owner.project->str() : "",
                    .sandbox = owner.scope == Scope::sandbox ? owner.id : ""};
  event.describe(secret);
  return database::add_to_secret_log(db, event);
}

Result<void> raise_revisions(Connection& db, const SecretOwner& owner) {
  if (owner.scope == Scope::sandbox) {
    TRY_LET(sandbox, SandboxId::parse(owner.id));
    return database::raise_revision(db, sandbox);
  }
  TRY_LET(projects, projects_under(db, owner));
  for (const Project& project : projects) TRY(database::raise_revision(db, project.id));
  return ok();
}

// As it stands, or new and of version 0.
Result<Secret> secret_to_set(Connection& db, const SecretOwner& owner, const SetSecret& request,
                             WallTime now) {
  if (request.mode == Mode::update) return require_secret(db, owner, request.name);
  TRY_LET(name, parse_secret_name(request.name));
  TRY_LET(earlier, database::find_secret(db, owner, name));
  if (earlier && request.mode == Mode::either) return std::move(*earlier);
  if (earlier) return fail(Code::already_exists, "the secret {} exists already", name);
  TRY_LET(count, database::count_secrets(db, owner));
  if (count >= max_secrets_per_owner) {
    return fail(Code::too_large, "the {} has {} secrets already", to_string(owner.scope), count);
  }
  return Secret{.id = SecretId::generate(),
                .owner = owner,
                .name = name,
                .spelling = request.name,
                .alias = request.has_alias ? "v2." + random_name(26) : "",
                .created_at = now};
}

struct Stored {
  Secret secret;
  bool reach_changed = false;
};

Result<Stored> store(Connection& db, const Caller& caller, const SetSecret& request, WallTime now) {
  TRY_LET(owners, owners_of(db, caller, request.place));
  const SecretOwner& owner = owners.front();
  TRY(database::check_open(db, owner.project));
  TRY_LET(before, secret_to_set(db, owner, request, now));
  TRY_LET(terms, parse_terms(request.terms, before.terms, owner.scope));
  if (terms.expires_at != before.terms.expires_at && terms.expires_at && *terms.expires_at <= now) {
    return fail(Code::invalid_argument, "expiresAt is in the past: {}",
                to_rfc3339(*terms.expires_at));
  }
  // Without hosts, any rule could send it anywhere.
  const bool was_for_rules = before.version > 0 && before.terms.hosts.empty();
  if (request.mode == Mode::either && terms.hosts.empty() &&
      !(was_for_rules && terms.kind == SecretKind::header)) {
    return fail(Code::invalid_argument, "hosts must name at least one host that the secret is for");
  }
  TRY_LET(value, parse_secret_value(request.value, terms.kind));
  if (terms.kind == SecretKind::totp) TRY(vault::Totp::parse(value));

  Secret secret = before;
  secret.terms = std::move(terms);
  secret.metadata = request.metadata.value_or(before.metadata);
  secret.updated_at = now;
  ++secret.version;
  TRY(check_secret_metadata(secret.metadata));
  // A new host could guess at an earlier value, by what is masked in its replies.
  const bool reach_changed = before.version == 0 || grant_of(secret) != grant_of(before);
  TRY(database::write_secret(db, secret, value,
                             secret.version + 1 - (reach_changed ? 1 : secret_versions_kept)));
  if (reach_changed) TRY(raise_revisions(db, owner));
  TRY(log_change(db, "set", caller, secret, now));
  return Stored{std::move(secret), reach_changed};
}

}  // namespace

Task<Result<void>> Secrets::enforce(const SecretOwner& owner) {
  const auto list = [&](Connection& db) -> Result<std::vector<Sandbox>> {
    TRY_LET(projects, projects_under(db, owner));
    std::vector<Sandbox> affected;
    for (const Project& project : projects) {
      TRY_LET(all, database::list_unended_of(db, project.id));
      for (Sandbox& each : all) {
        if (owner.scope != Scope::sandbox || each.id.str() == owner.id)
          affected.push_back(std::move(each));
      }
    }
    return affected;
  };
  CO_TRY_LET(affected, co_await database_->read(list));
  co_return co_await networks_->enforce_stored(std::move(affected));
}

// Only a secret that exists is named: other text may be a value that was put in the wrong place.
Task<void> Secrets::log_refusal(std::string action, Caller caller, SecretPlace place,
                                std::string id_or_name, Error error) {
  SecretEvent event{
      .at = now_(),
      .action = std::move(action),
      .who = caller.name,
      .refusal = error.code == Code::unavailable ? "secret-unavailable" : "change-refused",
      .project = caller.project ? caller.project->str() : ""};
  // The caller is told of the refusal in any case.
  std::ignore = co_await database_->write([&](Connection& db) {
    if (const auto owners = owners_of(db, caller, place)) {
      if (place.sandbox) event.sandbox = place.sandbox->str();
      if (const auto secret = require_secret(db, owners->front(), id_or_name))
        event.describe(*secret);
    }
    return database::add_to_secret_log(db, event);
  });
}

Task<Result<Secret>> Secrets::set(Caller caller, SetSecret request) {
  auto stored = co_await database_->write(
      [&, now = now_()](Connection& db) { return store(db, caller, request, now); });
  if (!stored) co_await log_refusal("set", caller, request.place, request.name, stored.error());
  CO_TRY(stored);
  if (stored->reach_changed) CO_TRY(co_await enforce(stored->secret.owner));
  co_return std::move(stored->secret);
}

Task<Result<void>> Secrets::remove(Caller caller, SecretPlace place, std::string id_or_name) {
  const auto erase = [&, now = now_()](Connection& db) -> Result<SecretOwner> {
    TRY_LET(owners, owners_of(db, caller, place));
    TRY_LET(secret, require_secret(db, owners.front(), id_or_name));
    TRY(database::erase_secret(db, secret.id));
    TRY(raise_revisions(db, secret.owner));
    TRY(log_change(db, "delete", caller, secret, now));
    return secret.owner;
  };
  const auto owner = co_await database_->write(erase);
  if (!owner) co_await log_refusal("delete", caller, place, id_or_name, owner.error());
  CO_TRY(owner);
  co_return co_await enforce(*owner);
}

Task<Result<Secret>> Secrets::get(Caller caller, SecretPlace place, std::string id_or_name) {
  return database_->read([=](Connection& db) -> Result<Secret> {
    TRY_LET(owners, owners_of(db, caller, place));
    return require_secret(db, owners.front(), id_or_name);
  });
}

Task<Result<std::vector<Secret>>> Secrets::list_visible(Caller caller, SecretPlace place) {
  return database_->read([=](Connection& db) -> Result<std::vector<Secret>> {
    TRY_LET(owners, owners_of(db, caller, place));
    std::vector<Secret> all;
    for (const SecretOwner& owner : owners) {
      TRY_LET(own, database::list_secrets(db, owner));
      all.insert(all.end(), own.begin(), own.end());
    }
    std::ranges::sort(all, [](const Secret& a, const Secret& b) {
      return std::tie(a.name, b.owner.scope) < std::tie(b.name, a.owner.scope);
    });
    return all;
  });
}

Task<Result<SecretPage>> Secrets::list_own(ProjectId project, size_t limit, std::string token) {
  return database_->read([=](Connection& db) -> Result<SecretPage> {
    TRY_LET(after, parse_page(limit, token));
    TRY_LET(found, database::list_secrets(db, {Scope::project, project.str()}, after, limit + 1));
    auto next = cut_to_page(found, limit, &Secret::created_at);
    return SecretPage{std::move(found), std::move(next)};
  });
}

Task<Result<std::string>> Secrets::release_for_fill(Caller caller, SandboxId owner,
                                                    std::string name, std::string origin,
                                                    Field field) {
  CO_TRY_LET(parsed, parse_secret_name(name));
  const vault::Fill fill{owner, caller.name, parsed, std::move(origin), field};
  CO_TRY_LET(outcome, co_await database_->write([&, now = now_()](Connection& db) {
    return find_own_live(db, caller.project.value(), owner).and_then([&](const Sandbox&) {
      return vault::release(db, fill, now);
    });
  }));
  co_return std::move(outcome);
}

Task<Result<std::vector<SecretEvent>>> Secrets::read_log(SecretEventQuery query) {
  return database_->read([query](Connection& db) { return database::read_secret_log(db, query); });
}

}  // namespace airlock::control
